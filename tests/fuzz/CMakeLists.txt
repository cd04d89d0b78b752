# Other builds only list it, for the linter.
add_executable(fuzzer EXCLUDE_FROM_ALL ../tools/support/convert/tiny_folder.cpp)
shears_add_folders(fuzzer .)
set_target_properties(fuzzer PROPERTIES UNITY_BUILD_MODE BATCH UNITY_BUILD_BATCH_SIZE 0)
target_link_libraries(fuzzer PRIVATE test_support shears_tools)
if(NOT SHEARS_FUZZ)
  return()
endif()
set_target_properties(fuzzer PROPERTIES EXCLUDE_FROM_ALL OFF)
target_link_options(fuzzer PRIVATE -fsanitize=fuzzer)

# A few seconds of each, from the seeds. tools/fuzz.sh runs them for longer.
set(targets calls convert gguf profile schema state template text)
set(counts 300 300 1500 1500 500 300 500 500)
foreach(target runs IN ZIP_LISTS targets counts)
  shears_run(fuzz.${target} COMMAND fuzzer ${target} -seed=1 -runs=${runs} -verbosity=0)
endforeach()
