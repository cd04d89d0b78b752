# x86-64 Linux with musl, as on Alpine and OpenWrt. Zig's Clang brings musl and libc++, but no
# OpenMP. `toolchains/install.sh musl` fills the folder below.
cmake_path(SET musl NORMALIZE ${CMAKE_CURRENT_LIST_DIR}/../build/musl-root)
set(CMAKE_C_COMPILER ${musl}/bin/zig cc -target x86_64-linux-musl)
set(CMAKE_CXX_COMPILER ${musl}/bin/zig c++ -target x86_64-linux-musl)
set(CMAKE_CXX_COMPILER_LAUNCHER "") # Zig has a cache of its own.
set(CMAKE_EXE_LINKER_FLAGS_INIT -fsanitize=undefined) # Zig instruments what it compiles with -O0.
set(CMAKE_DISABLE_PRECOMPILE_HEADERS ON)

# No header of glibc may be found.
set(CMAKE_FIND_ROOT_PATH ${musl})
set(CMAKE_FIND_ROOT_PATH_MODE_INCLUDE ONLY)
set(CMAKE_FIND_ROOT_PATH_MODE_LIBRARY ONLY)
