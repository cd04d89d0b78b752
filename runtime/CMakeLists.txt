shears_add_folders(shears_runtime base model cache text decode conversation api)

# A binary for a device keeps small all that runs only at set-up, or once a call.
if(SHEARS_STATIC)
  get_target_property(seldom shears_runtime SOURCES)
  list(FILTER seldom INCLUDE REGEX
       "/(api/|model/|base/(host|mapped|new|state)|cache/(budget|cache_state|profile|slot)|decode/(conversation|engine_setup|finger|weights)|text/(chat|own|turns|vocab))")
  set_source_files_properties(${seldom} TARGET_DIRECTORY shears_runtime
                              PROPERTIES COMPILE_OPTIONS $<$<CONFIG:Release>:-Os>)
endif()

# Found by file name, which also works in a multiarch cross build. It does not show in our headers.
find_path(PCRE2_INCLUDE_DIR pcre2.h REQUIRED)
find_library(PCRE2_LIBRARY pcre2-8 REQUIRED)
target_include_directories(shears_runtime SYSTEM PRIVATE ${PCRE2_INCLUDE_DIR})
target_link_libraries(shears_runtime PRIVATE ${PCRE2_LIBRARY})
if(SHEARS_PCRE2_JIT)
  target_compile_definitions(shears_runtime PRIVATE SHEARS_PCRE2_JIT)
endif()

find_package(Threads REQUIRED)
target_link_libraries(shears_runtime PRIVATE ${CMAKE_THREAD_LIBS_INIT})
if(SHEARS_OPENMP)
  find_package(OpenMP COMPONENTS CXX)
endif()
if(SHEARS_OPENMP AND OpenMP_CXX_FOUND)
  # By name, since CMake's OpenMP target names the shared library even in a static link.
  separate_arguments(flags NATIVE_COMMAND ${OpenMP_CXX_FLAGS})
  target_compile_options(shears_runtime PRIVATE ${flags})
  foreach(name IN LISTS OpenMP_CXX_LIB_NAMES)
    cmake_path(GET OpenMP_${name}_LIBRARY PARENT_PATH folder)
    if(folder IN_LIST CMAKE_CXX_IMPLICIT_LINK_DIRECTORIES)
      target_link_libraries(shears_runtime PRIVATE -l${name})
    else()
      target_link_libraries(shears_runtime PRIVATE ${OpenMP_${name}_LIBRARY})
    endif()
  endforeach()
else()
  message(STATUS "This build leaves out OpenMP, so Shears runs on one thread")
endif()

# By file name too: Debian's CMake package for oneDNN asks for OpenCL.
if(SHEARS_ONEDNN AND SHEARS_FOR_x86_64 AND SHEARS_OPENMP AND OpenMP_CXX_FOUND)
  find_path(DNNL_INCLUDE_DIR dnnl.h)
  find_library(DNNL_LIBRARY dnnl)
  if(DNNL_INCLUDE_DIR AND DNNL_LIBRARY)
    shears_load_late(shears_runtime SHEARS_LIBDNNL ${DNNL_LIBRARY} ${DNNL_INCLUDE_DIR})
  else()
    message(STATUS "oneDNN was not found, so this build leaves it out")
  endif()
endif()
