cmake_minimum_required(VERSION 3.22)
project(generate LANGUAGES C)

# Within Shears's own build, or after FetchContent, the target is already there.
if(NOT TARGET shears::static)
  find_package(shears 0.1 REQUIRED)
endif()

add_executable(generate generate.c)
target_compile_features(generate PRIVATE c_std_11)
target_link_libraries(generate PRIVATE shears::static)
