cmake_minimum_required(VERSION 3.22)
project(shears VERSION 0.2.0 LANGUAGES NONE
        DESCRIPTION "A language-model runtime that states its memory and never takes more")

include(CMakeDependentOption)
option(SHEARS_TOOLS "Build the shears program and the C example" ${PROJECT_IS_TOP_LEVEL})
option(SHEARS_TESTS "Build the tests" OFF)
option(SHEARS_FUZZ "Build the fuzzer too, as the preset sanitize does" OFF)
option(SHEARS_INSTALL "Make rules to install and to package" ${PROJECT_IS_TOP_LEVEL})
option(SHEARS_WHEEL "Build what a Python wheel holds, as pyproject.toml does" OFF)
option(SHEARS_STATIC "Link programs statically, and build no shared library" OFF)
option(SHEARS_OPENMP "Run on several threads, where the compiler has OpenMP" ON)
option(SHEARS_PCRE2_JIT "Let PCRE2 generate code for the tokenizer's pattern" ON)
cmake_dependent_option(SHEARS_ONEDNN "Offer oneDNN for float prompts, on x86 where it is installed"
                       ${PROJECT_IS_TOP_LEVEL} "NOT SHEARS_STATIC" OFF)
cmake_dependent_option(SHEARS_DOWNLOADS "Let the program download models, with libcurl and OpenSSL"
                       ON "NOT SHEARS_STATIC" OFF)
option(SHEARS_UNITY "Compile each folder as one unit, which takes a third of the time" ON)
option(SHEARS_WERROR "Treat compiler warnings as errors" OFF)

# Someone who runs pip may have no compiler, and is told so along with all else that is missing.
if(SHEARS_WHEEL AND NOT CMAKE_CXX_COMPILER)
  include(CheckLanguage)
  check_language(CXX)
endif()
if(CMAKE_CXX_COMPILER OR NOT SHEARS_WHEEL)
  enable_language(CXX)
else()
  unset(CMAKE_CXX_COMPILER CACHE) # So that the next attempt looks again.
endif()
include(tools/packaging/dependencies.cmake)

set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_CXX_VISIBILITY_PRESET hidden)
set(CMAKE_VISIBILITY_INLINES_HIDDEN ON)

# A parent project chooses its own launcher. The settings let ccache keep precompiled headers, and
# share objects between the folders under build.
find_program(SHEARS_CCACHE ccache)
if(SHEARS_CCACHE AND PROJECT_IS_TOP_LEVEL AND NOT DEFINED CMAKE_CXX_COMPILER_LAUNCHER)
  set(CMAKE_CXX_COMPILER_LAUNCHER env CCACHE_SLOPPINESS=pch_defines,time_macros
      CCACHE_BASEDIR=${PROJECT_SOURCE_DIR} ${SHEARS_CCACHE})
  add_compile_options("$<$<COMPILE_LANG_AND_ID:CXX,Clang>:SHELL:-Xclang -fno-pch-timestamp>")
endif()

# The compiler knows its target better than a toolchain file or the kernel names it.
include(CheckCXXSymbolExists)
foreach(processor x86_64 aarch64 arm)
  check_cxx_symbol_exists(__${processor}__ "" SHEARS_FOR_${processor})
endforeach()

# Only an explicit fma is fused, so that rounding never depends on how a loop was compiled.
add_compile_options(-fno-fast-math -ffp-contract=off -Wall -Wextra -Wpedantic -Wshadow -Wconversion
                    -Wno-sign-conversion -Wno-psabi $<$<BOOL:${SHEARS_WERROR}>:-Werror>)
# GCC takes each file of a unity build for a header.
add_compile_options($<$<COMPILE_LANG_AND_ID:CXX,GNU>:-Wno-subobject-linkage>)
add_compile_definitions(SHEARS_VERSION="${PROJECT_VERSION}")
if(CMAKE_SIZEOF_VOID_P EQUAL 4)
  add_compile_definitions(_FILE_OFFSET_BITS=64)
endif()
if(SHEARS_STATIC)
  set(CMAKE_FIND_LIBRARY_SUFFIXES .a)
  add_compile_options(-ffunction-sections -fdata-sections)
endif()
if(SHEARS_FOR_arm)
  # The linker assumes pages of 4 KiB, but a 64-bit kernel, as on a Raspberry Pi 5, has larger ones.
  add_link_options(LINKER:-z,max-page-size=65536)
endif()

# For a shared library that `target` loads only when it needs it: defines `macro` as the name to load.
function(shears_load_late target macro library headers)
  file(REAL_PATH ${library} file)
  cmake_path(GET file FILENAME name)
  if(NOT name MATCHES "^(.+\\.so(\\.[0-9]+)?)")
    message(FATAL_ERROR "${file} is not a shared library")
  endif()
  set(name ${CMAKE_MATCH_1})
  if(SHEARS_WHEEL)
    # auditwheel copies only what is linked. So the target loads an empty stub that links the library.
    string(TOLOWER ${macro} stub)
    file(CONFIGURE OUTPUT stub.cpp CONTENT "")
    add_library(${stub} MODULE ${CMAKE_CURRENT_BINARY_DIR}/stub.cpp)
    target_link_libraries(${stub} PRIVATE -Wl,--no-as-needed ${library})
    install(TARGETS ${stub} DESTINATION shears/lib)
    set(name lib${stub}.so)
  endif()
  target_compile_definitions(${target} PRIVATE ${macro}="${name}")
  target_include_directories(${target} SYSTEM PRIVATE ${headers})
  target_link_libraries(${target} PRIVATE ${CMAKE_DL_LIBS})
endfunction()

# shears_add_folders(TARGET FOLDERS... [EXCEPT REGEXES...]) gives a target the sources under folders.
# Most of a file's time goes into the standard headers, so each folder is compiled as one unit. A
# file that is excepted here and added later joins its folder's unit.
function(shears_add_folders target)
  cmake_parse_arguments(PARSE_ARGV 1 arg "" "" EXCEPT)
  foreach(folder IN LISTS arg_UNPARSED_ARGUMENTS)
    file(GLOB_RECURSE sources CONFIGURE_DEPENDS ${folder}/*.cpp)
    string(MAKE_C_IDENTIFIER ${folder} group)
    set_source_files_properties(${sources} TARGET_DIRECTORY ${target} PROPERTIES UNITY_GROUP ${group})
    foreach(pattern IN LISTS arg_EXCEPT)
      list(FILTER sources EXCLUDE REGEX "(${pattern})\\.cpp$")
    endforeach()
    target_sources(${target} PRIVATE ${sources})
  endforeach()
  set_target_properties(${target} PROPERTIES UNITY_BUILD ${SHEARS_UNITY} UNITY_BUILD_MODE GROUP)
endfunction()

# For code in which no command spends its time, since -O1 compiles it much sooner.
function(shears_optimize_lightly target)
  if(CMAKE_CXX_FLAGS_RELEASE MATCHES "-O[23]")
    target_compile_options(${target} PRIVATE $<$<CONFIG:Release>:-O1>)
  endif()
endfunction()

# What the tools and the tests precompile.
set(SHEARS_COMMON_HEADERS <algorithm> <chrono> <cmath> <filesystem> <fstream> <functional> <map>
    <memory> <optional> <random> <set> <span> <sstream> <thread> <variant> <nlohmann/json.hpp>)

# The library with its C++ headers, for the program and the tests. Others link shears::static or
# shears::shared, which hold the same objects.
add_library(shears_runtime STATIC)
set_target_properties(shears_runtime PROPERTIES POSITION_INDEPENDENT_CODE ON)
target_include_directories(shears_runtime PUBLIC ${PROJECT_SOURCE_DIR})
target_compile_options(shears_runtime PRIVATE -fno-exceptions)
if(NOT CMAKE_CXX_FLAGS MATCHES "-fsanitize") # UBSan checks virtual calls by their type information.
  target_compile_options(shears_runtime PRIVATE -fno-rtti)
  # A caller's thread may have a stack of only 128 KiB, as musl's do. Sanitizers enlarge frames.
  target_compile_options(shears_runtime PRIVATE -Wframe-larger-than=40960)
endif()

add_subdirectory(kernels)
add_subdirectory(models)
add_subdirectory(runtime)
include(tools/packaging/libraries.cmake)
if(SHEARS_TOOLS OR SHEARS_TESTS)
  add_subdirectory(tools/support/convert)
endif()
if(SHEARS_TOOLS)
  add_subdirectory(tools)
  if(SHEARS_WHEEL)
    include(tools/packaging/wheel.cmake)
  else()
    add_subdirectory(examples)
  endif()
  if(SHEARS_STATIC)
    foreach(program shears generate)
      target_link_options(${program} PRIVATE -static LINKER:--gc-sections $<$<CONFIG:Release>:-s>)
    endforeach()
  endif()
endif()
if(SHEARS_INSTALL)
  include(tools/packaging/install.cmake)
endif()
if(SHEARS_TESTS)
  enable_testing()
  add_subdirectory(tests)
endif()
if(SHEARS_FUZZ)
  include(tests/fuzz/instrument.cmake)
endif()
