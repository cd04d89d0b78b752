cmake_minimum_required(VERSION 3.22)
project(shears VERSION 0.1.0 LANGUAGES CXX
        DESCRIPTION "A language-model runtime that states its memory and never takes more")

option(SHEARS_TOOLS "Build the shears program" ${PROJECT_IS_TOP_LEVEL})
option(SHEARS_TESTS "Build the tests" OFF)
option(SHEARS_ONEDNN "Offer oneDNN for float prompts, on x86 where it is installed" ON)
option(SHEARS_WERROR "Treat compiler warnings as errors" OFF)

set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_EXTENSIONS OFF)

# Only an explicit fma is fused, so that rounding never depends on how a loop was compiled.
add_compile_options(-ffp-contract=off -Wall -Wextra -Wpedantic -Wshadow -Wconversion
                    -Wno-sign-conversion $<$<BOOL:${SHEARS_WERROR}>:-Werror>)

# For a shared library that `target` loads only when it needs it: defines `macro` as the name to load.
function(shears_load_late target macro library headers)
  file(REAL_PATH ${library} file)
  cmake_path(GET file FILENAME name)
  if(NOT name MATCHES "^(.+\\.so(\\.[0-9]+)?)")
    message(FATAL_ERROR "${file} is not a shared library")
  endif()
  target_compile_definitions(${target} PRIVATE ${macro}="${CMAKE_MATCH_1}")
  target_include_directories(${target} SYSTEM PRIVATE ${headers})
  target_link_libraries(${target} PRIVATE ${CMAKE_DL_LIBS})
endfunction()

add_library(shears_runtime STATIC)
target_include_directories(shears_runtime PUBLIC ${PROJECT_SOURCE_DIR})
target_compile_options(shears_runtime PRIVATE -fno-exceptions -fno-rtti)

add_subdirectory(kernels)
add_subdirectory(models)
add_subdirectory(runtime)
if(SHEARS_TOOLS OR SHEARS_TESTS)
  add_subdirectory(tools/convert)
endif()
if(SHEARS_TOOLS)
  add_subdirectory(tools)
endif()
if(SHEARS_TESTS)
  enable_testing()
  add_subdirectory(tests)
endif()
