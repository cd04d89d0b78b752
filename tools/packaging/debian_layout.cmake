# cpack runs this on the files that it is about to pack. Debian compresses man pages, and its zsh
# looks for a package's completions in a folder of its own.
if(CPACK_GENERATOR STREQUAL "DEB")
  set(share ${CPACK_TEMPORARY_DIRECTORY}${CPACK_PACKAGING_INSTALL_PREFIX}/share)
  execute_process(COMMAND gzip -9n ${share}/man/man1/shears.1 COMMAND_ERROR_IS_FATAL ANY)
  file(RENAME ${share}/zsh/site-functions ${share}/zsh/vendor-completions)
endif()
