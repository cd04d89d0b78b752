# Makes one build serve both the fuzzer and the tests under sanitizers, in the least time. Only code
# that loops over weights or bytes is optimized, and the rest shares precompiled headers.
foreach(target shears_runtime shears_writer shears_loops shears_tools)
  target_compile_options(${target} PRIVATE -fsanitize=fuzzer-no-link
                         -fsanitize-coverage-ignorelist=${CMAKE_CURRENT_LIST_DIR}/uncovered.txt)
endforeach()

# The tools compare strings, which libFuzzer sees anyway.
target_compile_options(shears_loops PRIVATE -fno-sanitize-coverage=trace-cmp)
target_compile_options(shears_tools PRIVATE -fno-sanitize-coverage=trace-cmp)

# Unrolled tiles would take twice as long to compile.
target_compile_options(shears_isa PRIVATE -O1 -fno-unroll-loops -Wno-pass-failed
                       "SHELL:-mllvm -pragma-unroll-threshold=0" "SHELL:-mllvm -unroll-threshold=0")
foreach(target shears_runtime shears_writer shears_loops test_support)
  target_compile_options(${target} PRIVATE -O1)
endforeach()

target_precompile_headers(shears_tools PRIVATE ${SHEARS_COMMON_HEADERS})
