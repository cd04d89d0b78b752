# Only these files get ISA flags. They are optimized in every build type, because flattening is what
# keeps their instructions out of shared functions, and for the same reason stay out of LTO.
add_library(shears_isa OBJECT tables.h)
set_target_properties(shears_isa PROPERTIES POSITION_INDEPENDENT_CODE ON LINKER_LANGUAGE CXX)
target_include_directories(shears_isa PRIVATE ${PROJECT_SOURCE_DIR})
target_include_directories(shears_isa SYSTEM PRIVATE ${XSIMD_INCLUDE_DIR})
target_compile_options(shears_isa PRIVATE -O2 -fno-lto -fno-exceptions -fno-rtti -fno-math-errno)
# UBSan would take many minutes to instrument their unrolled tiles, and so would ASan's check of
# scopes, which moves every tile from registers to the stack. Its checks of bounds still apply.
if(CMAKE_CXX_FLAGS MATCHES "-fsanitize")
  target_compile_options(shears_isa PRIVATE -fno-sanitize=undefined
                         -fno-sanitize-address-use-after-scope)
endif()

set(names "")
macro(shears_isa name)
  target_sources(shears_isa PRIVATE isa/${name}.cpp)
  set_source_files_properties(isa/${name}.cpp PROPERTIES COMPILE_OPTIONS "${ARGN}")
  list(APPEND names ${name})
endmacro()

if(SHEARS_FOR_x86_64)
  set(avx2 -mavx2 -mfma -mf16c)
  # Not every CPU with AVX2 has prefetchw, so there a prefetch for writing is one for reading.
  set(avx512 ${avx2} -mavx512f -mavx512cd -mavx512dq -mavx512bw -mavx512vl -mprfchw)
  shears_isa(avx2 ${avx2})
  shears_isa(avxvnni ${avx2} -mavxvnni)
  shears_isa(avx512bw ${avx512})
  shears_isa(avx512vnni ${avx512} -mavx512vnni)
elseif(SHEARS_FOR_aarch64)
  # GCC's first scheduling pass makes full tiles spill, and the Cortex-A55 loads a pair of vectors
  # more slowly than two. Renaming lets the second pass do more, but spoils neon's own order.
  if(CMAKE_CXX_COMPILER_ID STREQUAL "GNU")
    target_compile_options(shears_isa PRIVATE -fno-schedule-insns -moverride=tune=no_ldp_stp_qregs)
    set(renaming -frename-registers)
  endif()
  shears_isa(neon)
  shears_isa(dotprod -march=armv8.2-a+dotprod ${renaming})
  shears_isa(i8mm -march=armv8.2-a+dotprod+i8mm)
elseif(SHEARS_FOR_arm)
  shears_isa(armv7 -march=armv7-a -mfpu=neon-vfpv4 $<$<CXX_COMPILER_ID:GNU>:-mfp16-format=ieee>)
  set(names neon)
else()
  message(WARNING "Shears has vector kernels only for x86-64 and ARM, so this build will be slow")
endif()
set(SHEARS_VECTOR_KERNELS ${names} PARENT_SCOPE)

target_sources(shears_runtime PRIVATE codes.cpp dispatch.cpp panels.cpp planes.cpp reference.cpp
               $<TARGET_OBJECTS:shears_isa>)
