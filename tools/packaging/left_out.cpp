// Stands in for parts of libraries that a static program would hold and never use. Each is named by
// a part that it does use, so the linker could not drop it. These definitions are weak: should a
// library bring in its own for another reason, that one counts.

using Nothing = void*;

// NOLINTBEGIN(bugprone-reserved-identifier,readability-identifier-naming): the libraries' names
#define SHEARS_LEAVE_OUT(name) \
  extern "C" [[gnu::weak]] Nothing name() { return nullptr; }

// OpenMP's offloading to accelerators, which would also need dlopen.
SHEARS_LEAVE_OUT(goacc_profiling_initialize)
SHEARS_LEAVE_OUT(goacc_runtime_initialize)
SHEARS_LEAVE_OUT(gomp_target_task_fn)

// PCRE2's interpreter needs these only for a pattern that its JIT has compiled.
#ifndef SHEARS_PCRE2_JIT
SHEARS_LEAVE_OUT(pcre2_jit_match_8)
SHEARS_LEAVE_OUT(_pcre2_jit_check_exec_8)
SHEARS_LEAVE_OUT(_pcre2_jit_free_8)
SHEARS_LEAVE_OUT(_pcre2_jit_get_size_8)
#endif

// Without it, the message for an uncaught exception has the type's mangled name.
extern "C" [[gnu::weak]] char* __cxa_demangle(const char*, char*, void*, int* status) {
  *status = -1;
  return nullptr;
}
// NOLINTEND(bugprone-reserved-identifier,readability-identifier-naming)
