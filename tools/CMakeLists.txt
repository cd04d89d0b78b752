find_package(CLI11 REQUIRED)
find_package(nlohmann_json REQUIRED)

# All of the program but main(), so that tests can link it.
add_library(shears_tools STATIC server/serve_flags.cpp)
shears_add_folders(shears_tools cli lab
                   support/chat support/convert support/engine support/files support/hub support/program
                   support/schema support/template
                   EXCEPT "onednn_shapes|line_editor|files/digest"
                          "convert/(describe|gguf_writer|quantize|profile_file)"
                          "hub/(connection|pull|repository)")
target_link_libraries(shears_tools PUBLIC shears_runtime shears_writer nlohmann_json::nlohmann_json
                                   PRIVATE CLI11::CLI11 ${UTF8PROC_LIBRARY})
target_include_directories(shears_tools SYSTEM PRIVATE ${UTF8PROC_INCLUDE_DIR})

if(SHEARS_DOWNLOADS)
  find_package(OpenSSL 3 REQUIRED COMPONENTS Crypto)
  # By file name, since some of its CMake packages give only a target.
  find_library(CURL_LIBRARY curl REQUIRED)
  target_sources(shears_tools PRIVATE support/hub/connection.cpp support/hub/pull.cpp
                                      support/hub/repository.cpp)
  shears_load_late(shears_tools SHEARS_LIBCURL ${CURL_LIBRARY} ${CURL_INCLUDE_DIR})
endif()
if(NOT SHEARS_STATIC)
  find_package(OpenSSL 3 COMPONENTS Crypto)
  find_path(EDIT_INCLUDE_DIR histedit.h)
  find_library(EDIT_LIBRARY edit)
endif()
if(OpenSSL_FOUND)
  target_sources(shears_tools PRIVATE support/files/digest.cpp)
  shears_load_late(shears_tools SHEARS_LIBCRYPTO ${OPENSSL_CRYPTO_LIBRARY} ${OPENSSL_INCLUDE_DIR})
endif()
if(EDIT_INCLUDE_DIR AND EDIT_LIBRARY)
  target_sources(shears_tools PRIVATE cli/line_editor.cpp)
  shears_load_late(shears_tools SHEARS_LIBEDIT ${EDIT_LIBRARY} ${EDIT_INCLUDE_DIR})
else()
  message(STATUS "This build leaves out libedit, so shears chat has no line editing")
endif()

# The loops over weights, bytes and logits keep the build's own level of optimization.
get_target_property(sources shears_tools SOURCES)
set(loops ${sources})
list(FILTER loops INCLUDE REGEX
     "/(convert/.*|files/.*|measure/.*|analyzer|error_meter|retention)\\.cpp$")
list(FILTER loops EXCLUDE REGEX digest) # It needs the definitions of shears_tools.
list(REMOVE_ITEM sources ${loops})
add_library(shears_loops OBJECT ${loops})
target_link_libraries(shears_loops PRIVATE shears_runtime nlohmann_json::nlohmann_json)
set_target_properties(shears_loops PROPERTIES UNITY_BUILD ${SHEARS_UNITY} UNITY_BUILD_MODE GROUP)
set_property(TARGET shears_tools PROPERTY SOURCES ${sources} $<TARGET_OBJECTS:shears_loops>)
set_source_files_properties(server/serve_flags.cpp PROPERTIES UNITY_GROUP cli)
shears_optimize_lightly(shears_tools)

add_executable(shears main.cpp)
target_link_libraries(shears PRIVATE shears_tools)
set_target_properties(shears PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR})

if(NOT SHEARS_STATIC)
  add_subdirectory(server)

  # shears::support: the support code behind its C header, and the whole runtime with it.
  shears_library(support SHARED shears-support)
  shears_add_folders(shears_support support/api)
  shears_optimize_lightly(shears_support)
  target_link_libraries(shears_support PRIVATE shears_tools)
  target_include_directories(shears_support PRIVATE ${PROJECT_SOURCE_DIR}/runtime/include
                             INTERFACE $<BUILD_INTERFACE:${CMAKE_CURRENT_SOURCE_DIR}/support/api>)
  set_target_properties(shears_tools shears_loops shears_writer
                        PROPERTIES POSITION_INDEPENDENT_CODE ON)
endif()

if(SHEARS_TESTS AND SHEARS_ONEDNN AND SHEARS_FOR_x86_64)
  add_executable(onednn_shapes lab/onednn_shapes.cpp)
  target_link_libraries(onednn_shapes PRIVATE shears_tools)
  shears_optimize_lightly(onednn_shapes)
endif()
