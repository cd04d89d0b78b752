# The GGUF writer needs only the runtime, so that tests can make models without the program.
add_library(shears_writer STATIC describe.cpp gguf_writer.cpp profile_file.cpp quantize.cpp)
target_link_libraries(shears_writer PUBLIC shears_runtime)
set_target_properties(shears_writer PROPERTIES UNITY_BUILD ${SHEARS_UNITY})
