# shears::static and shears::shared: the runtime's objects behind its C header.
get_target_property(dependencies shears_runtime LINK_LIBRARIES)
list(FILTER dependencies EXCLUDE REGEX "^::@") # CMake's marks of the folders that named them.

# A program in C is linked without the C++ library, unless it is named.
set(SHEARS_CXX_LIBRARIES ${CMAKE_CXX_IMPLICIT_LINK_LIBRARIES})
list(FILTER SHEARS_CXX_LIBRARIES INCLUDE REGEX "^(stdc\\+\\+|c\\+\\+|m)$")
list(REMOVE_DUPLICATES SHEARS_CXX_LIBRARIES)

# Once installed, each library is known by its name, and by its folder only if the linker would not
# look there.
set(SHEARS_LINK_FLAGS ${dependencies} ${SHEARS_CXX_LIBRARIES})
list(TRANSFORM SHEARS_LINK_FLAGS REPLACE "^(-l|.*/lib)([^/.]+)[^/]*$" "\\2")
list(TRANSFORM SHEARS_LINK_FLAGS REPLACE "^[^-].*" "-l\\0")
foreach(library IN LISTS dependencies)
  cmake_path(GET library PARENT_PATH folder)
  if(folder AND NOT folder IN_LIST CMAKE_CXX_IMPLICIT_LINK_DIRECTORIES)
    list(PREPEND SHEARS_LINK_FLAGS -L${folder})
  endif()
endforeach()

# shears_library(KIND STATIC|SHARED FILE_NAME) makes shears::KIND.
function(shears_library kind type name)
  add_library(shears_${kind} ${type} $<TARGET_OBJECTS:shears_runtime> $<TARGET_OBJECTS:shears_isa>)
  add_library(shears::${kind} ALIAS shears_${kind})
  set_target_properties(shears_${kind} PROPERTIES OUTPUT_NAME ${name} EXPORT_NAME ${kind}
                        LINKER_LANGUAGE CXX LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR})
  target_include_directories(shears_${kind}
                             INTERFACE $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/runtime/include>)
  if(type STREQUAL "SHARED")
    target_link_options(shears_${kind} PRIVATE
                        LINKER:--version-script=${CMAKE_CURRENT_FUNCTION_LIST_DIR}/exports.map)
    # The interface only ever grows, so its number stays.
    set_target_properties(shears_${kind} PROPERTIES VERSION ${PROJECT_VERSION} SOVERSION 0)
  endif()
endfunction()

shears_library(static STATIC shears)
target_link_libraries(shears_static INTERFACE
                      "$<BUILD_INTERFACE:${dependencies};${SHEARS_CXX_LIBRARIES}>"
                      "$<INSTALL_INTERFACE:${SHEARS_LINK_FLAGS}>")

if(NOT SHEARS_STATIC)
  shears_library(shared SHARED shears)
  target_link_libraries(shears_shared PRIVATE ${dependencies})
  if(NOT SHEARS_INSTALL)
    set_target_properties(shears_shared PROPERTIES EXCLUDE_FROM_ALL ON)
  endif()
endif()
