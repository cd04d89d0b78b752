# Programs that are copied to a device: static, and as small as they can be without being slower.
set(CMAKE_FIND_LIBRARY_SUFFIXES .a)
add_compile_options(-ffunction-sections -fdata-sections)

add_library(shears_left_out OBJECT EXCLUDE_FROM_ALL ${CMAKE_CURRENT_LIST_DIR}/left_out.cpp)
if(SHEARS_PCRE2_JIT)
  target_compile_definitions(shears_left_out PRIVATE SHEARS_PCRE2_JIT)
endif()

function(shears_link_statically program)
  target_link_libraries(${program} PRIVATE shears_left_out)
  target_link_options(${program} PRIVATE -static LINKER:--gc-sections $<$<CONFIG:Release>:-s>)
endfunction()
