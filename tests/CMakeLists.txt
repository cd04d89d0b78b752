find_path(DOCTEST_INCLUDE_DIR doctest/doctest.h REQUIRED)
find_package(Threads REQUIRED)

add_library(test_support STATIC
  support/main.cpp
  support/naive_decoder.cpp
  support/plain_head.cpp
  support/temp_folder.cpp
  support/test_engine.cpp
  support/tiny_model.cpp
)
target_include_directories(test_support SYSTEM PUBLIC ${DOCTEST_INCLUDE_DIR})
target_compile_definitions(test_support PUBLIC DOCTEST_CONFIG_SUPER_FAST_ASSERTS)
target_link_libraries(test_support PUBLIC shears_runtime shears_writer)

if(SHEARS_TOOLS)
  find_package(nlohmann_json REQUIRED)
  add_executable(launcher support/launcher.cpp)
  # A test that runs the shears program links this.
  add_library(run_program STATIC support/run_program.cpp)
  target_compile_definitions(run_program PRIVATE SHEARS_LAUNCHER="$<TARGET_FILE:launcher>"
                                                 SHEARS_PROGRAM="$<TARGET_FILE:shears>")
  target_link_libraries(run_program PUBLIC test_support Threads::Threads)
  # Such a test spends its time in the program, so optimizing it would only slow the build.
  target_compile_options(run_program INTERFACE -O0)
  add_dependencies(run_program launcher shears)
endif()

# shears_run(NAME [ENVIRONMENT VARIABLE=VALUE...] COMMAND ...) adds one entry to ctest.
function(shears_run name)
  cmake_parse_arguments(PARSE_ARGV 1 arg "" "" "ENVIRONMENT;COMMAND")
  add_test(NAME ${name} COMMAND ${arg_COMMAND})
  set_tests_properties(${name} PROPERTIES SKIP_RETURN_CODE 77 TIMEOUT 1800
                                          ENVIRONMENT "${arg_ENVIRONMENT}")
endfunction()

# shears_test(NAME SOURCES... [LINK LIBRARIES...] [EACH_ISA]) adds one doctest program to ctest. With
# EACH_ISA it runs once for each table of kernels, and is skipped for those that the CPU lacks.
function(shears_test name)
  cmake_parse_arguments(PARSE_ARGV 1 arg EACH_ISA "" LINK)
  add_executable(${name}_test ${arg_UNPARSED_ARGUMENTS})
  target_link_libraries(${name}_test PRIVATE test_support ${arg_LINK})
  if(NOT arg_EACH_ISA)
    shears_run(${name} COMMAND ${name}_test)
    return()
  endif()
  foreach(kernels scalar ${SHEARS_VECTOR_KERNELS})
    shears_run(${name}.${kernels} ENVIRONMENT SHEARS_TEST_KERNELS=${kernels} COMMAND ${name}_test)
  endforeach()
  # The reference is the same plain code on every CPU, and slow to emulate.
  if(CMAKE_CROSSCOMPILING)
    set_tests_properties(${name}.scalar PROPERTIES LABELS full)
  endif()
endfunction()

shears_test(kernels kernels/attention_test.cpp kernels/dispatch_test.cpp kernels/products_test.cpp
            kernels/vectors_test.cpp EACH_ISA)
add_test(NAME isa_symbols COMMAND ${CMAKE_COMMAND} -DNM=${CMAKE_NM}
         "-DOBJECTS=$<TARGET_OBJECTS:shears_isa>" -P ${CMAKE_CURRENT_SOURCE_DIR}/kernels/isa_symbols.cmake)
add_test(NAME prefetches COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/kernels/prefetches.sh ${CMAKE_OBJDUMP}
         "$<TARGET_OBJECTS:shears_isa>" COMMAND_EXPAND_LISTS)
shears_test(cache runtime/cache/budget_test.cpp runtime/cache/policy_test.cpp
            runtime/cache/profile_test.cpp EACH_ISA)
target_compile_definitions(cache_test PRIVATE SHEARS_FIXTURES="${CMAKE_CURRENT_SOURCE_DIR}/fixtures")
shears_test(decode runtime/decode/decoder_test.cpp runtime/decode/engine_test.cpp
            runtime/decode/questions_test.cpp runtime/decode/same_bits_test.cpp EACH_ISA)

# A sanitizer brings its own allocator and shadow memory, and does not run under QEMU.
if(NOT CMAKE_CXX_FLAGS MATCHES "-fsanitize")
  set(unsanitized TRUE)
  add_library(allocation_counter SHARED support/allocations.cpp)
  target_include_directories(allocation_counter PRIVATE ${PROJECT_SOURCE_DIR})
  shears_test(no_allocation runtime/decode/no_allocation_test.cpp LINK allocation_counter EACH_ISA)
endif()

# Older CPUs must choose their own kernels, and meet no newer instruction on the way.
if(unsanitized AND avx2 IN_LIST SHEARS_VECTOR_KERNELS)
  find_program(QEMU_X86 qemu-x86_64 REQUIRED)
  set(cpus Nehalem Haswell)
  set(choices scalar avx2)
  foreach(cpu kernels IN ZIP_LISTS cpus choices)
    set(qemu ${QEMU_X86} -cpu ${cpu},-check)
    shears_run(dispatch.${cpu} ENVIRONMENT SHEARS_EXPECTED_KERNELS=${kernels}
               COMMAND ${qemu} $<TARGET_FILE:kernels_test> --source-file=*dispatch*)
    shears_run(decode.${cpu} COMMAND ${qemu} $<TARGET_FILE:decode_test>)
    set_tests_properties(decode.${cpu} PROPERTIES LABELS full)
  endforeach()
endif()

shears_test(base runtime/base/arena_test.cpp runtime/base/status_test.cpp runtime/base/team_test.cpp)
shears_test(host runtime/base/host_test.cpp)
shears_test(model runtime/model/gguf_test.cpp runtime/model/model_test.cpp
            tools/convert/quantize_test.cpp)

shears_test(text runtime/text/chat_format_test.cpp runtime/text/encoder_test.cpp
            runtime/text/output_text_test.cpp runtime/text/sampler_test.cpp
            runtime/text/tokenizer_test.cpp LINK Threads::Threads)
set(SHEARS_VOCABULARIES ${PROJECT_SOURCE_DIR}/../shared/data/vocab
    CACHE PATH "A folder with llama.cpp's ggml-vocab-* test files")
shears_test(vocabulary_cases runtime/text/vocabulary_cases_test.cpp)
target_compile_definitions(vocabulary_cases_test
                           PRIVATE SHEARS_VOCABULARIES="${SHEARS_VOCABULARIES}")

if(SHEARS_TOOLS)
  shears_test(run_program support/run_program_test.cpp LINK run_program)
  shears_test(convert tools/convert/convert_test.cpp tools/convert/refusals_test.cpp
              tools/convert/tiny_folder.cpp tools/commands/convert_test.cpp
              tools/commands/inspect_test.cpp LINK shears_tools run_program)
  shears_test(tokenize tools/commands/tokenize_test.cpp tools/text/text_input_test.cpp
              LINK run_program shears_tools)

  shears_test(eval tools/eval/choices_test.cpp tools/eval/command_test.cpp
              tools/eval/haystack_test.cpp tools/eval/paired_test.cpp tools/eval/report_test.cpp
              tools/eval/tasks_test.cpp LINK run_program shears_tools)
  shears_test(analyze tools/analyze/analyzer_test.cpp tools/analyze/command_test.cpp
              tools/analyze/page_test.cpp LINK run_program shears_tools)

  shears_test(commands tools/commands/measuring_test.cpp tools/commands/run_test.cpp
              LINK run_program nlohmann_json::nlohmann_json)
  shears_test(calibrate tools/calibrate/calibration_test.cpp tools/commands/calibrate_test.cpp
              LINK run_program shears_tools)
  if(unsanitized)
    shears_test(memory tools/commands/memory_test.cpp LINK run_program nlohmann_json::nlohmann_json)
    target_compile_definitions(memory_test
                               PRIVATE SHEARS_ALLOCATION_COUNTER="$<TARGET_FILE:allocation_counter>")
    add_dependencies(memory_test allocation_counter)
    # A peak includes the file's pages that the system maps during loading, so keep the machine quiet.
    set_tests_properties(memory PROPERTIES RUN_SERIAL ON)

    set(SHEARS_BOOKS ${PROJECT_SOURCE_DIR}/../shared/data/texts
        CACHE PATH "A folder with books of PG-19, as pg19-ID.txt")
    shears_test(real_model real/end_to_end_test.cpp LINK run_program nlohmann_json::nlohmann_json)
    shears_test(real_books real/books_test.cpp LINK run_program nlohmann_json::nlohmann_json)
    set_tests_properties(real_books PROPERTIES LABELS full)
    foreach(test real_model_test real_books_test)
      target_compile_definitions(${test} PRIVATE SHEARS_TEST_CACHE="${PROJECT_BINARY_DIR}/models"
                                                 SHEARS_BOOKS="${SHEARS_BOOKS}")
    endforeach()
  endif()

  find_package(OpenSSL REQUIRED)
  find_package(PkgConfig REQUIRED)
  pkg_check_modules(httplib REQUIRED IMPORTED_TARGET cpp-httplib)
  shears_test(hub tools/hub/download_test.cpp tools/hub/mock_hub.cpp tools/hub/resolve_test.cpp
              tools/hub/safetensors_test.cpp tools/convert/tiny_folder.cpp
              LINK run_program shears_tools OpenSSL::SSL PkgConfig::httplib)

  find_package(Python3 3.10 REQUIRED COMPONENTS Interpreter)
  add_test(NAME layering COMMAND Python3::Interpreter ${CMAKE_CURRENT_SOURCE_DIR}/layering_test.py)
  add_test(NAME compare
           COMMAND Python3::Interpreter ${CMAKE_CURRENT_SOURCE_DIR}/tools/compare_test.py)
endif()
