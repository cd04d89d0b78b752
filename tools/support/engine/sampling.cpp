#include "tools/support/engine/sampling.h"

#include <algorithm>
#include <array>

#include "runtime/api/options.h"
#include "runtime/base/limits.h"
#include "runtime/text/output_text.h"

namespace shears {

Status Sampling::validate() const {
  SHEARS_TRY(sampler_options(options).validate());
  return OutputText::validate(std::vector<std::string_view>(stops.begin(), stops.end()));
}

void Sampling::apply_to(shears_conversation* conversation) const {
  std::array<const char*, limits::kStopStrings> texts{};
  std::ranges::transform(stops, texts.begin(), &std::string::c_str);
  shears_sampler_options with_stops = options;
  with_stops.stops = texts.data();
  with_stops.stop_count = stops.size();
  call(shears_set_sampler, conversation, &with_stops);
}

}  // namespace shears
