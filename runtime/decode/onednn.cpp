#include "runtime/decode/onednn.h"

#ifdef SHEARS_LIBDNNL
#include <dnnl.h>

#include <atomic>

#include "runtime/base/system/shared_library.h"
#include "runtime/base/system/team.h"
#endif

namespace shears {

#ifdef SHEARS_LIBDNNL

namespace {

// Null until it is loaded. Linking the library would cost every run 2 MiB of resident memory.
std::atomic<decltype(&dnnl_sgemm)> loaded_sgemm;

}  // namespace

Status check_built_with_onednn() { return {}; }

Status load_onednn() {
  const Result<void*> function = load_function(SHEARS_LIBDNNL, "dnnl_sgemm");
  if (!function.ok())
    return fail(Code::unsupported, "cannot load oneDNN: %s", function.status().message());
  loaded_sgemm = reinterpret_cast<decltype(&dnnl_sgemm)>(*function);
  return {};
}

bool onednn_multiply(const FloatProduct& job) {
  const auto sgemm = loaded_sgemm.load();
  if (sgemm == nullptr) return false;
  const SerialScope serial;
  const auto dim = [](size_t size) { return static_cast<dnnl_dim_t>(size); };
  return sgemm('N', 'N', dim(job.rows), dim(job.columns), dim(job.depth), 1, job.left,
               dim(job.left_stride), job.right, dim(job.columns), job.accumulate ? 1 : 0,
               job.output, dim(job.output_stride)) == dnnl_success;
}

#else

Status check_built_with_onednn() { return fail(Code::unsupported, "this build leaves out oneDNN"); }

Status load_onednn() { return check_built_with_onednn(); }

bool onednn_multiply(const FloatProduct& /*job*/) { return false; }

#endif

}  // namespace shears
