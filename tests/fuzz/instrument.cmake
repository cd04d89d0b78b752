# Makes one build serve both the fuzzer and the tests under sanitizers, in the least time. Only code
# that loops over weights or bytes is optimized, and the rest shares precompiled headers.
foreach(target shears_runtime shears_writer shears_tools)
  target_compile_options(${target} PRIVATE -fsanitize=fuzzer-no-link
                         -fsanitize-coverage-allowlist=${CMAKE_CURRENT_LIST_DIR}/covered.txt)
endforeach()

# The tools compare strings, which libFuzzer sees anyway.
target_compile_options(shears_tools PRIVATE -fno-sanitize-coverage=trace-cmp)

# Unrolled tiles would take twice as long to compile.
target_compile_options(shears_isa PRIVATE -O1 -fno-unroll-loops -Wno-pass-failed
                       "SHELL:-mllvm -pragma-unroll-threshold=0" "SHELL:-mllvm -unroll-threshold=0")
target_compile_options(shears_runtime PRIVATE -O1)
target_compile_options(shears_writer PRIVATE -O1)
get_target_property(busy shears_tools SOURCES)
list(FILTER busy INCLUDE REGEX "/files/|/convert/tensor_sources")
set_source_files_properties(${busy} TARGET_DIRECTORY shears_tools
                            PROPERTIES COMPILE_OPTIONS -O1 SKIP_PRECOMPILE_HEADERS ON)

set(headers <algorithm> <array> <atomic> <bitset> <chrono> <cmath> <memory> <optional> <span> <variant>)
target_precompile_headers(shears_runtime PRIVATE ${headers})
set(headers ${SHEARS_COMMON_HEADERS})
target_precompile_headers(shears_tools PRIVATE ${headers})
target_precompile_headers(shears-serve PRIVATE ${headers})
target_precompile_headers(fuzzer REUSE_FROM test_main)
