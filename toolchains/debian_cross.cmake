# Linux on `triple`, with Debian's cross compiler and multiarch libraries. Programs run under `qemu`,
# as the CPU that $QEMU_CPU names.
set(CMAKE_SYSTEM_NAME Linux)
set(CMAKE_C_COMPILER ${triple}-gcc)
set(CMAKE_CXX_COMPILER ${triple}-g++)
set(CMAKE_LIBRARY_ARCHITECTURE ${triple})
set(ENV{PKG_CONFIG_LIBDIR} /usr/lib/${triple}/pkgconfig:/usr/share/pkgconfig)

# The loader must get the libc that it was built with, and not the multiarch one.
set(CMAKE_CROSSCOMPILING_EMULATOR ${qemu} -L /usr/${triple} -E LD_LIBRARY_PATH=/usr/${triple}/lib)
