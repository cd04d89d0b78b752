#include "tools/support/convert/profile_file.h"

#include "runtime/cache/profile.h"
#include "tools/support/convert/gguf_writer.h"
#include "tools/support/convert/quantize.h"

namespace shears {
namespace {

TensorSource tensor_of(std::string name, const ErrorTable& table) {
  return {std::move(name), WeightType::bf16, table.front().size(), table.size(),
          [&table](size_t row, std::span<std::byte> bytes) {
            encode_row(WeightType::bf16, table[row], bytes);
          }};
}

}  // namespace

std::vector<std::byte> profile_file(const Model& model, const ProfileData& data) {
  using namespace profile_format;
  std::vector<int32_t> horizons;
  std::vector<TensorSource> tensors;
  for (const auto& [horizon, table] : data.curves) {
    horizons.push_back(static_cast<int32_t>(horizon));
    tensors.push_back(tensor_of(kCurvesPrefix + std::to_string(horizon), table));
  }
  tensors.push_back(tensor_of(kRounding, data.rounding));

  const Metadata metadata = {{"general.type", std::string(kType)},
                             {kVersionKey, kVersion},
                             {kFingerprintKey, fingerprint_of(model)},
                             {kHorizonsKey, horizons}};
  std::vector<std::byte> file;
  write_gguf(metadata, tensors, [&](std::span<const std::byte> bytes) {
    file.insert(file.end(), bytes.begin(), bytes.end());
  });
  return file;
}

}  // namespace shears
