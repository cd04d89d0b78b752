# The man page and the shells' completions. They are made from the help of the program just built,
# so a cross build runs it in the toolchain's emulator.
find_package(Python3 3.10 COMPONENTS Interpreter)
if(NOT Python3_Interpreter_FOUND)
  message(STATUS "This build leaves out the man page and completions, which need Python 3.10")
  return()
endif()
set(launcher "")
if(CMAKE_CROSSCOMPILING)
  set(launcher ${CMAKE_CROSSCOMPILING_EMULATOR})
  list(POP_FRONT launcher emulator)
  find_program(SHEARS_EMULATOR NAMES ${emulator} NO_CMAKE_FIND_ROOT_PATH)
  if(NOT SHEARS_EMULATOR)
    message(STATUS "This build leaves out the man page and completions, which need an emulator")
    return()
  endif()
  list(PREPEND launcher ${SHEARS_EMULATOR})
endif()

set(manual ${PROJECT_BINARY_DIR}/manual)
set(generator ${PROJECT_SOURCE_DIR}/tools/make_manual.py)
file(GLOB generator_parts ${PROJECT_SOURCE_DIR}/tools/scripts/manual/*.py)
add_custom_command(OUTPUT ${manual}/shears.1 ${manual}/shears.bash ${manual}/_shears
                   COMMAND Python3::Interpreter -B ${generator} ${manual} ${launcher}
                           $<TARGET_FILE:shears>
                   DEPENDS shears ${generator} ${generator_parts} VERBATIM)
add_custom_target(shears_manual ALL DEPENDS ${manual}/shears.1)

install(FILES ${manual}/shears.1 DESTINATION ${CMAKE_INSTALL_MANDIR}/man1)
install(FILES ${manual}/shears.bash RENAME shears
        DESTINATION ${CMAKE_INSTALL_DATADIR}/bash-completion/completions)
install(FILES ${manual}/_shears DESTINATION ${CMAKE_INSTALL_DATADIR}/zsh/site-functions)
set(CPACK_PRE_BUILD_SCRIPTS ${CMAKE_CURRENT_LIST_DIR}/debian_layout.cmake)
