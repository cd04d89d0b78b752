find_package(PkgConfig)
find_package(OpenSSL 3 COMPONENTS Crypto)
find_package(Threads REQUIRED)
if(PkgConfig_FOUND)
  pkg_check_modules(httplib IMPORTED_TARGET cpp-httplib)
endif()
if(NOT httplib_FOUND OR NOT OpenSSL_FOUND)
  message(STATUS "This build leaves out shears serve, which needs cpp-httplib and OpenSSL")
  return()
endif()

add_executable(shears-serve
  connection.cpp
  digest.cpp
  exchange.cpp
  feed.cpp
  fields.cpp
  job.cpp
  listener.cpp
  main.cpp
  metrics.cpp
  request.cpp
  response.cpp
  routes.cpp
  scheduler.cpp
  seat.cpp
  transcript.cpp
)
target_link_libraries(shears-serve PRIVATE shears_tools PkgConfig::httplib OpenSSL::Crypto
                                           Threads::Threads)
set_target_properties(shears-serve PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR})
