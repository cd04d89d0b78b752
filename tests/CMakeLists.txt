find_package(Threads REQUIRED)
find_package(Python3 3.10 REQUIRED COMPONENTS Interpreter)
set(SHEARS_BOOKS ${PROJECT_SOURCE_DIR}/../shared/data/texts
    CACHE PATH "A folder with books of PG-19, as pg19-ID.txt")

# A sanitizer brings its own allocator and shadow memory, and does not run under QEMU.
if(NOT CMAKE_CXX_FLAGS MATCHES "-fsanitize")
  set(unsanitized TRUE)
endif()
if(SHEARS_TOOLS AND NOT CMAKE_CROSSCOMPILING)
  set(runs_program TRUE)
endif()

# The CPUs that QEMU stands in for, and the kernels that each must choose. Only the first of a cross
# build is tried on every run; the others are labelled full.
if(SHEARS_FOR_x86_64 AND unsanitized)
  find_program(QEMU_X86 qemu-x86_64 REQUIRED)
  set(cpus Haswell Nehalem)
  set(choices avx2 scalar)
elseif(SHEARS_FOR_aarch64 AND CMAKE_CROSSCOMPILING)
  set(cpus cortex-a76 cortex-a53 max)
  set(choices dotprod neon i8mm)
elseif(SHEARS_FOR_arm AND CMAKE_CROSSCOMPILING)
  set(cpus cortex-a7)
  set(choices neon)
endif()

# Under emulation, only the kernels are tested on every run.
if(CMAKE_CROSSCOMPILING)
  set(full_if_emulated FULL)
endif()

add_library(test_support STATIC)
shears_add_folders(test_support support EXCEPT "/main|allocations|launcher|run_program.*|write_.*")
shears_optimize_lightly(test_support)
target_include_directories(test_support SYSTEM PUBLIC ${DOCTEST_INCLUDE_DIR})
target_compile_definitions(test_support PUBLIC DOCTEST_CONFIG_SUPER_FAST_ASSERTS
                                               SHEARS_FIXTURES="${CMAKE_CURRENT_SOURCE_DIR}/fixtures")
target_link_libraries(test_support PUBLIC shears_runtime shears_writer Threads::Threads)

# Tests spend their time in the library, so optimizing them would only slow the build. They share
# the precompiled headers of this target.
add_library(test_main OBJECT support/main.cpp)
target_link_libraries(test_main PRIVATE test_support)
target_compile_options(test_main PRIVATE -O0)
target_precompile_headers(test_main PRIVATE ${SHEARS_COMMON_HEADERS} <doctest/doctest.h>)
function(shears_test_flags target)
  target_compile_options(${target} PRIVATE -O0)
  target_precompile_headers(${target} REUSE_FROM test_main)
endfunction()

if(runs_program)
  find_package(nlohmann_json REQUIRED)
  add_executable(launcher support/launcher.cpp)
  # The tests of the tools link this.
  add_library(run_program STATIC support/run_program.cpp tools/support/convert/tiny_folder.cpp)
  set_target_properties(run_program PROPERTIES UNITY_BUILD ${SHEARS_UNITY})
  shears_test_flags(run_program)
  target_compile_definitions(run_program PRIVATE SHEARS_LAUNCHER="$<TARGET_FILE:launcher>"
                                                 SHEARS_PROGRAM="$<TARGET_FILE:shears>")
  target_link_libraries(run_program PUBLIC test_support shears_tools)
  add_dependencies(run_program launcher shears)
endif()

# shears_run(NAME [FULL] [ENVIRONMENT VARIABLE=VALUE...] COMMAND ...) adds one entry to ctest.
function(shears_run name)
  cmake_parse_arguments(PARSE_ARGV 1 arg FULL "" "ENVIRONMENT;COMMAND")
  add_test(NAME ${name} COMMAND ${arg_COMMAND})
  set_tests_properties(${name} PROPERTIES SKIP_RETURN_CODE 77 TIMEOUT 3000
                       ENVIRONMENT "${arg_ENVIRONMENT}" FAIL_REGULAR_EXPRESSION "test cases: +0 ")
  if(arg_FULL)
    set_tests_properties(${name} PROPERTIES LABELS full)
  endif()
endfunction()

# shears_run_on_cpus(NAME [FULL] COMMAND ...) adds one for each emulated CPU.
function(shears_run_on_cpus name)
  foreach(cpu kernels IN ZIP_LISTS cpus choices)
    shears_run(${name}.${cpu} ${full} ENVIRONMENT QEMU_CPU=${cpu} SHEARS_EXPECTED_KERNELS=${kernels}
               ${ARGN})
    set(full FULL)
  endforeach()
endfunction()

# shears_test(NAME PATTERNS... [LINK LIBRARIES...] [EACH_ISA [HAS_SLOW]]) builds the doctest program
# NAME_test, as one unit, from the files that match and that no earlier program took. Each
# FOLDER/FILE_test.cpp becomes the ctest entry FOLDER.FILE.
#
# With EACH_ISA the whole program runs instead, once for each table of kernels and on each emulated
# CPU. There and under sanitizers, HAS_SLOW labels its suite "slow" as full. Under sanitizers only
# the first table is not labelled so, except in the tests of the kernels themselves.
function(shears_test name)
  cmake_parse_arguments(PARSE_ARGV 1 arg "EACH_ISA;HAS_SLOW" "" LINK)
  file(GLOB_RECURSE sources CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR}
       ${arg_UNPARSED_ARGUMENTS})
  list(REMOVE_ITEM sources ${taken})
  if(NOT sources)
    return()
  endif()
  set(taken ${taken} ${sources} PARENT_SCOPE)
  add_executable(${name}_test ${sources})
  set_target_properties(${name}_test PROPERTIES UNITY_BUILD ${SHEARS_UNITY} UNITY_BUILD_BATCH_SIZE 0)
  target_link_libraries(${name}_test PRIVATE test_main test_support ${arg_LINK})
  if(arg_EACH_ISA AND unsanitized)
    target_compile_options(${name}_test PRIVATE -O1) # They compute, and under emulation.
  else()
    shears_test_flags(${name}_test)
  endif()
  if(NOT arg_EACH_ISA)
    foreach(source IN LISTS sources)
      if(source MATCHES "([^/]+)/([^/]+)_test\\.cpp$")
        shears_run(${CMAKE_MATCH_1}.${CMAKE_MATCH_2} ${full_if_emulated}
                   COMMAND ${name}_test --source-file=*/${source})
      endif()
    endforeach()
    return()
  endif()

  set(emulated ${name}_test)
  if(NOT CMAKE_CROSSCOMPILING)
    set(emulated ${QEMU_X86} $<TARGET_FILE:${name}_test>)
    foreach(kernels ${SHEARS_VECTOR_KERNELS} scalar)
      set(on_table ENVIRONMENT SHEARS_TEST_KERNELS=${kernels} COMMAND ${name}_test)
      if(kernels STREQUAL "avxvnni" AND NOT name STREQUAL "kernels")
        # It differs from avx2 only in products, which the tests of the kernels cover.
        shears_run(${name}.${kernels} FULL ${on_table})
      elseif(arg_HAS_SLOW AND NOT unsanitized)
        shears_run(${name}.${kernels} ${full} ${on_table} --test-suite-exclude=slow)
        shears_run(${name}_slow.${kernels} FULL ${on_table} --test-suite=slow)
      else()
        shears_run(${name}.${kernels} ${full} ${on_table})
      endif()
      if(NOT unsanitized AND NOT name STREQUAL "kernels")
        set(full FULL)
      endif()
    endforeach()
  endif()
  if(arg_HAS_SLOW)
    shears_run_on_cpus(${name}_slow FULL COMMAND ${emulated} --test-suite=slow)
    list(APPEND emulated --test-suite-exclude=slow)
  endif()
  set(full_unless_kernels FULL)
  if(name STREQUAL "kernels" AND CMAKE_CROSSCOMPILING)
    set(full_unless_kernels "")
  endif()
  shears_run_on_cpus(${name} ${full_unless_kernels} COMMAND ${emulated})
endfunction()

# These files have programs of their own, or none in this build.
set(taken runtime/text/vocabulary_cases_test.cpp tools/support/convert/tiny_folder.cpp)
if(NOT unsanitized)
  list(APPEND taken runtime/decode/no_allocation_test.cpp tools/cli/faults_test.cpp
       tools/cli/limits_test.cpp tools/cli/memory_test.cpp)
endif()

shears_test(kernels kernels/*.cpp EACH_ISA)
add_test(NAME isa_symbols COMMAND ${CMAKE_COMMAND} -DNM=${CMAKE_NM}
         "-DOBJECTS=$<TARGET_OBJECTS:shears_isa>" -P ${CMAKE_CURRENT_SOURCE_DIR}/kernels/isa_symbols.cmake)
add_test(NAME prefetches COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/kernels/prefetches.sh ${CMAKE_OBJDUMP}
         "$<TARGET_OBJECTS:shears_isa>" COMMAND_EXPAND_LISTS)

if(unsanitized)
  add_library(allocation_counter SHARED support/allocations.cpp)
  set_target_properties(allocation_counter PROPERTIES CXX_VISIBILITY_PRESET default)
  target_include_directories(allocation_counter PRIVATE ${PROJECT_SOURCE_DIR})
  shears_test(no_allocation runtime/decode/no_allocation_test.cpp LINK allocation_counter EACH_ISA)
endif()
shears_test(cache runtime/cache/*.cpp EACH_ISA)
shears_test(decode runtime/decode/*.cpp EACH_ISA HAS_SLOW)
shears_test(model runtime/model/*.cpp tools/support/convert/quantize_test.cpp)

# shears_test_folders(ROOT [LINK LIBRARIES...]) makes a program of each folder that still has tests.
macro(shears_test_folders root)
  file(GLOB_RECURSE files CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR} ${root}/*_test.cpp)
  foreach(file IN LISTS files)
    cmake_path(GET file PARENT_PATH folder)
    cmake_path(GET folder FILENAME name)
    shears_test(${name} ${folder}/*.cpp ${ARGN})
  endforeach()
endmacro()
shears_test_folders(runtime)

set(SHEARS_VOCABULARIES ${PROJECT_SOURCE_DIR}/../shared/data/vocab
    CACHE PATH "A folder with llama.cpp's ggml-vocab-* test files")
set(SHEARS_TEMPLATES ${PROJECT_SOURCE_DIR}/../shared/data/chat-templates
    CACHE PATH "A folder with published chat templates, as *.jinja")
add_executable(vocabulary_cases_test runtime/text/vocabulary_cases_test.cpp)
target_link_libraries(vocabulary_cases_test PRIVATE test_main test_support)
shears_test_flags(vocabulary_cases_test)
foreach(name gpt-2 starcoder llama-spm llama-bpe qwen2 qwen35 gemma-4 phi-3 refact)
  shears_run(vocabulary_cases.${name} ${full_if_emulated}
             ENVIRONMENT SHEARS_VOCABULARIES=${SHEARS_VOCABULARIES}
             COMMAND vocabulary_cases_test --test-case=${name})
endforeach()

if(SHEARS_TOOLS)
  add_executable(write_tiny_model support/write_tiny_model.cpp)
  target_link_libraries(write_tiny_model PRIVATE test_support)
  target_compile_options(write_tiny_model PRIVATE -O0)
  add_custom_command(OUTPUT tiny.gguf COMMAND write_tiny_model tiny.gguf DEPENDS write_tiny_model)
  add_custom_target(tiny_model ALL DEPENDS tiny.gguf)

  # Programs in C, each built against the headers of its own release and against today's.
  enable_language(C)
  function(shears_abi_test name source library folder)
    add_executable(abi_${name}_test abi/${source}.c)
    target_compile_features(abi_${name}_test PRIVATE c_std_11)
    target_include_directories(abi_${name}_test BEFORE PRIVATE ${folder})
    target_compile_definitions(abi_${name}_test PRIVATE SHEARS_HEADER="${folder}/shears.h"
                               SHEARS_FIXTURES="${CMAKE_CURRENT_SOURCE_DIR}/fixtures")
    target_link_libraries(abi_${name}_test PRIVATE ${library})
    if(NOT unsanitized) # The library needs the sanitizers' runtime for C++.
      set_target_properties(abi_${name}_test PROPERTIES LINKER_LANGUAGE CXX)
    endif()
    add_dependencies(abi_${name}_test tiny_model)
    file(MAKE_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR}/abi_${name})
    shears_run(abi.${name} ${full_if_emulated} COMMAND abi_${name}_test tiny.gguf abi_${name}${ARGN})
  endfunction()
  set(current ${PROJECT_SOURCE_DIR}/runtime/include)
  set(frozen ${CMAKE_CURRENT_SOURCE_DIR}/abi/0.2)
  shears_abi_test(frozen every_name shears::static ${CMAKE_CURRENT_SOURCE_DIR}/abi/0.1 /state)
  shears_abi_test(current every_name shears::static ${current} /state)
  foreach(age frozen current)
    shears_abi_test(runtime_${age} 0.2/runtime shears::static ${${age}})
    if(TARGET shears::support)
      shears_abi_test(support_${age} 0.2/support shears::support ${${age}})
    endif()
  endforeach()
endif()

if(SHEARS_TOOLS AND SHEARS_STATIC AND CMAKE_CROSSCOMPILING)
  list(GET CMAKE_CROSSCOMPILING_EMULATOR 0 emulator)
  set(host ${PROJECT_SOURCE_DIR}/build/test)
  shears_run_on_cpus(static_programs FULL
                     COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/devices/static_programs.sh
                     ${PROJECT_BINARY_DIR} ${emulator} ${CMAKE_READELF})
  shears_run_on_cpus(real_model FULL COMMAND ${Python3_EXECUTABLE} -B
                     ${CMAKE_CURRENT_SOURCE_DIR}/devices/real_model_test.py ${emulator}
                     $<TARGET_FILE:shears> ${host}/shears ${host}/models ${SHEARS_BOOKS}/pg19-3754.txt)
  if(SHEARS_FOR_aarch64)
    shears_run(pipelines FULL
               COMMAND ${PROJECT_SOURCE_DIR}/tools/arm_pipelines.py --build ${PROJECT_BINARY_DIR})
  endif()
endif()

if(runs_program AND unsanitized AND SHEARS_INSTALL)
  set(scripts ${CMAKE_CURRENT_SOURCE_DIR}/packaging)
  set(trees ${PROJECT_SOURCE_DIR} ${PROJECT_BINARY_DIR})
  shears_run(installed COMMAND ${scripts}/installed.sh ${trees})
  shears_run(fetched FULL COMMAND ${scripts}/fetched.sh ${trees})
  shears_run(fetched.firmware FULL COMMAND ${scripts}/fetched.sh ${trees}
             --toolchain ${scripts}/firmware.cmake -DSHEARS_OPENMP=OFF -DSHEARS_PCRE2_JIT=OFF)
endif()

if(runs_program)
  find_package(OpenSSL REQUIRED)
  find_package(PkgConfig REQUIRED)
  pkg_check_modules(httplib REQUIRED IMPORTED_TARGET cpp-httplib)
  shears_test(hub tools/support/hub/*.cpp LINK run_program OpenSSL::SSL PkgConfig::httplib)
  shears_test(cli tools/cli/*.cpp support/run_program_test.cpp LINK run_program)
  shears_test(lab tools/lab/*.cpp LINK run_program)
  shears_test_folders(tools LINK run_program)

  # Debian's packages serve only its own Python, which need not be the first on the path.
  execute_process(COMMAND /usr/bin/python3 -c "import jsonschema" RESULT_VARIABLE failed ERROR_QUIET)
  set(validating_python "$<IF:$<BOOL:${failed}>,${Python3_EXECUTABLE},/usr/bin/python3>")
  set(tiny_file ${CMAKE_CURRENT_BINARY_DIR}/tiny.gguf)
  shears_run(schema_outputs COMMAND ${validating_python}
             ${CMAKE_CURRENT_SOURCE_DIR}/tools/support/schema/outputs_test.py $<TARGET_FILE:shears>
             ${tiny_file} -t 1 --temp 1000 --top-k 0 --top-p 1 --min-p 0)
  # shears_script(NAME PYTHON FOLDER [FULL] [ENVIRONMENT ...]) runs FOLDER/NAME_test.py on the program
  # and the tiny model. NAME may go on after a dot, for another way to run the same script.
  function(shears_script name python folder)
    set(here ${CMAKE_CURRENT_SOURCE_DIR})
    string(REGEX REPLACE "\\..*" "" script ${name})
    shears_run(${name} ${ARGN} ENVIRONMENT SHEARS_PROGRAM=$<TARGET_FILE:shears>
               SHEARS_MODEL=${tiny_file} SHEARS_UNSANITIZED=${unsanitized}
               PYTHONPATH=${here}/${folder}:${here}/tools/cli:${here}/real:${PROJECT_BINARY_DIR}/python
               PYTHONDONTWRITEBYTECODE=1
               COMMAND ${python} -B -m unittest --verbose ${script}_test)
  endfunction()
  file(GLOB scripts CONFIGURE_DEPENDS tools/cli/*_test.py tools/server/*_test.py)
  list(FILTER scripts EXCLUDE REGEX "/server/(clients|ollama|openai|page|tools)_test\\.py$")
  foreach(script IN LISTS scripts)
    if(script MATCHES "([^/]+)/([^/]+)_test\\.py$")
      shears_script(${CMAKE_MATCH_2} Python3::Interpreter tools/${CMAKE_MATCH_1})
    endif()
  endforeach()
  shears_script(tools ${validating_python} tools/server)
  shears_script(page Python3::Interpreter tools/server FULL)
  if(TARGET shears_manual)
    shears_script(man_page Python3::Interpreter tools/scripts/manual)
    shears_script(shell_completion Python3::Interpreter tools/scripts/manual)
  endif()

  set(SHEARS_CLIENTS_PYTHON ${PROJECT_SOURCE_DIR}/build/clients/bin/python
      CACHE FILEPATH "A Python that has the packages openai, ollama and pydantic")
  set(SHEARS_ALL_CLIENTS_PYTHON ${PROJECT_SOURCE_DIR}/build/all-clients/bin/python
      CACHE FILEPATH "A Python that has the clients of tests/tools/server/clients_test.py")
  # shears_client_script(NAME PYTHON FOLDER INSTALLER ...) is shears_script, or a skip if there is no PYTHON.
  function(shears_client_script name python folder installer)
    if(EXISTS ${python})
      shears_script(${name} ${python} ${folder} ${ARGN})
    else()
      shears_run(${name} ${ARGN}
                 COMMAND sh -c "echo 'SKIPPED: ${installer} installs what it needs' && exit 77")
    endif()
  endfunction()
  shears_client_script(openai ${SHEARS_CLIENTS_PYTHON} tools/server tools/test.sh)
  shears_client_script(ollama ${SHEARS_CLIENTS_PYTHON} tools/server tools/test.sh)

  if(unsanitized)
    target_compile_definitions(cli_test
                               PRIVATE SHEARS_ALLOCATION_COUNTER="$<TARGET_FILE:allocation_counter>")
    add_dependencies(cli_test allocation_counter)
    # A peak includes the file's pages that the system maps during loading, so keep the machine quiet.
    set_tests_properties(cli.limits cli.memory PROPERTIES RUN_SERIAL ON LABELS quiet)

    shears_test(real real/*_test.cpp LINK run_program)
    target_compile_definitions(real_test PRIVATE SHEARS_BOOKS="${SHEARS_BOOKS}"
      SHEARS_PULL="'${Python3_EXECUTABLE}' '${CMAKE_CURRENT_SOURCE_DIR}/real/hub.py' '$<TARGET_FILE:shears>'")
    set_tests_properties(real.books real.end_to_end
                         PROPERTIES ENVIRONMENT SHEARS_CACHE=${PROJECT_BINARY_DIR}/models)
    set_tests_properties(real.books PROPERTIES LABELS full)
    shears_run(long_chat FULL ENVIRONMENT SHEARS_CACHE=${PROJECT_BINARY_DIR}/models COMMAND
               Python3::Interpreter -B ${CMAKE_CURRENT_SOURCE_DIR}/real/long_chat_test.py
               $<TARGET_FILE:shears>)
    shears_script(parity.real Python3::Interpreter tools/server FULL
                  ENVIRONMENT SHEARS_CACHE=${PROJECT_BINARY_DIR}/models
                              SHEARS_REAL_MODEL=HuggingFaceTB/SmolLM2-135M-Instruct)
    shears_client_script(clients ${SHEARS_ALL_CLIENTS_PYTHON} tools/server "tools/test.sh --full" FULL
                         ENVIRONMENT SHEARS_CACHE=${PROJECT_BINARY_DIR}/models)

    # The Python package, laid out as in a wheel. A sanitizer's runtime would have to be loaded first.
    set(package ${PROJECT_BINARY_DIR}/python/shears)
    file(REMOVE_RECURSE ${package})
    file(MAKE_DIRECTORY ${package})
    file(GLOB modules CONFIGURE_DEPENDS ${PROJECT_SOURCE_DIR}/tools/python/shears/*.py)
    foreach(module IN LISTS modules)
      cmake_path(GET module FILENAME name)
      file(CREATE_LINK ${module} ${package}/${name} SYMBOLIC)
    endforeach()
    foreach(folder bin lib)
      file(CREATE_LINK ${PROJECT_BINARY_DIR} ${package}/${folder} SYMBOLIC)
    endforeach()
    foreach(script abi chats examples functions messages threads)
      shears_client_script(${script}.python ${SHEARS_CLIENTS_PYTHON} python tools/test.sh)
    endforeach()
    shears_client_script(how_to ${SHEARS_CLIENTS_PYTHON} real tools/test.sh FULL
                         ENVIRONMENT SHEARS_CACHE=${PROJECT_BINARY_DIR}/models)
    shears_run(how_to.marks ENVIRONMENT PYTHONPATH=${CMAKE_CURRENT_SOURCE_DIR}/real:${CMAKE_CURRENT_SOURCE_DIR}/tools/cli
               COMMAND Python3::Interpreter -B -m unittest --verbose how_to_test.MarksTest)
    shears_client_script(examples.real ${SHEARS_CLIENTS_PYTHON} python tools/test.sh FULL
                         ENVIRONMENT SHEARS_CACHE=${PROJECT_BINARY_DIR}/models SHEARS_REAL_MODELS=1)

    # It takes too long even for the full tests. docs/reliability.md says how to run it.
    add_executable(million_tokens real/million_tokens.cpp)
    target_link_libraries(million_tokens PRIVATE shears_tools allocation_counter)
    shears_optimize_lightly(million_tokens)
  endif()

  shears_run(nfc COMMAND Python3::Interpreter ${CMAKE_CURRENT_SOURCE_DIR}/runtime/text/nfc_test.py
             $<TARGET_FILE:shears>)
  if(unsanitized)
    add_executable(write_chat support/write_chat.cpp)
    target_link_libraries(write_chat PRIVATE shears_tools)
    target_compile_options(write_chat PRIVATE -O0)
    shears_run(published_templates COMMAND ${validating_python} -B
               ${CMAKE_CURRENT_SOURCE_DIR}/tools/support/template/published_test.py
               $<TARGET_FILE:write_chat> ${SHEARS_TEMPLATES})
  endif()

  add_subdirectory(fuzz)

  foreach(script manual layering tools/scripts/compare tools/scripts/harness)
    cmake_path(GET script FILENAME name)
    shears_run(${name}
               COMMAND Python3::Interpreter -B ${CMAKE_CURRENT_SOURCE_DIR}/${script}_test.py --verbose)
  endforeach()
endif()

# A first run knows no times, so the longest tests are marked to start first.
get_property(longest DIRECTORY PROPERTY TESTS)
list(FILTER longest INCLUDE REGEX
     "^(clients|decode|real|long_chat|fetched|connections|kernels\\.|cli\\.(families|run)|hub\\.download)")
set_tests_properties(${longest} PROPERTIES COST 100)

# Under sanitizers each of these takes a quarter of a minute or more.
if(NOT unsanitized)
  set_tests_properties(api.drafts api.fitting api.history PROPERTIES LABELS full)
endif()
