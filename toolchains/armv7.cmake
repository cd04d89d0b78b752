# 32-bit ARM Linux with hard floats and NEON. The kernels alone use VFPv4, where the core has it.
set(CMAKE_SYSTEM_PROCESSOR armv7l)
set(triple arm-linux-gnueabihf)
set(qemu qemu-arm)
set(CMAKE_CXX_FLAGS_INIT -mfpu=neon)
include(${CMAKE_CURRENT_LIST_DIR}/debian_cross.cmake)
