# Finds the headers that this build needs. If any are missing, it names all of their packages at
# once, with the command that installs them.
set(missing "")

# shears_need(VARIABLE HEADER DEBIAN_PACKAGE) sets the variable to the header's folder. Headers are
# found by name, since some of the libraries' CMake packages reject a cross build.
macro(shears_need variable header package)
  find_path(${variable} ${header})
  if(NOT ${variable})
    list(APPEND missing ${package})
  endif()
endmacro()

if(NOT CMAKE_CXX_COMPILER_LOADED)
  list(APPEND missing g++)
endif()
shears_need(PCRE2_INCLUDE_DIR pcre2.h libpcre2-dev)
shears_need(UTF8PROC_INCLUDE_DIR utf8proc.h libutf8proc-dev)
shears_need(XSIMD_INCLUDE_DIR xsimd/xsimd.hpp libxsimd-dev)
if(SHEARS_TOOLS)
  shears_need(CLI11_HEADER_DIR CLI/CLI.hpp libcli11-dev)
  shears_need(JSON_HEADER_DIR nlohmann/json.hpp nlohmann-json3-dev)
endif()
if(SHEARS_TOOLS AND SHEARS_DOWNLOADS)
  shears_need(CURL_INCLUDE_DIR curl/curl.h libcurl4-openssl-dev)
  shears_need(OPENSSL_INCLUDE_DIR openssl/evp.h libssl-dev)
endif()
# Any other build leaves out the server or line editing instead.
if(SHEARS_WHEEL)
  shears_need(HTTP_PARSER_INCLUDE_DIR http_parser.h libhttp-parser-dev)
  shears_need(EDIT_INCLUDE_DIR histedit.h libedit-dev)
endif()
if(SHEARS_TESTS)
  shears_need(DOCTEST_INCLUDE_DIR doctest/doctest.h doctest-dev)
endif()

if(missing)
  list(JOIN missing " " missing)
  message(FATAL_ERROR "Shears cannot be built, because packages are missing. On Debian, Ubuntu or "
                      "Raspberry Pi OS, install them with:\n  sudo apt install ${missing}\n")
endif()
