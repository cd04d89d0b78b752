// The C API's options, as the runtime takes them.
#pragma once

#include "runtime/decode/options.h"
#include "runtime/include/shears.h"
#include "runtime/text/sampler.h"

namespace shears {

// `given` may be null. The result may point to its profile.
Result<EngineOptions> engine_options(const shears_model* model, const shears_engine_options* given);

SamplerOptions sampler_options(const shears_sampler_options& given);

}  // namespace shears
