// The flag that chooses what safetensors weights are converted to.
#pragma once

#include <strings.h>

#include <optional>
#include <string>

#include "kernels/weight_types.h"
#include "runtime/base/status.h"
#include "tools/support/convert/quantize.h"
#include "tools/support/hub/resolve.h"
#include "tools/support/program/failure.h"
#include "tools/support/program/flags.h"

namespace shears {

inline void add_type_flag(Flags& flags, std::optional<WeightType>& type) {
  const std::string names = NameList(kEncodableFormats, &WeightFormat::name).c_str();
  const auto set = [&type, names](const std::string& name) {
    for (size_t i = 0; i < kEncodableFormats.size(); ++i) {
      if (strcasecmp(name.c_str(), kEncodableFormats[i].name) != 0) continue;
      type = static_cast<WeightType>(i);
      return;
    }
    throw UsageError(std::string("'") + Printable(name).c_str() + "' is not one of " + names);
  };
  flags.custom("--type,--outtype", "TYPE",
               "What to convert the weights to: " + names +
                   " (default: " + format_of(kDefaultWeightType).name + ")",
               set);
}

}  // namespace shears
