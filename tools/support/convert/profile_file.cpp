#include "tools/support/convert/profile_file.h"

#include "runtime/base/hash.h"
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

uint64_t checksum_of(std::span<const TensorSource> tensors) {
  Hash hash;
  for (const TensorSource& tensor : tensors) {
    std::vector<std::byte> bytes(row_bytes(tensor.type, tensor.columns));
    for (size_t row = 0; row < tensor.rows; ++row) {
      tensor.read_row(row, bytes);
      hash.add(bytes);
    }
  }
  return hash.value();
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

  const bool learned = !data.retention.empty();
  Metadata metadata = {{"general.type", std::string(kType)},
                       {kVersionKey, learned ? kVersion : 1},
                       {kFingerprintKey, fingerprint_of(model)},
                       {kHorizonsKey, horizons}};
  if (learned) {
    tensors.push_back(tensor_of(kSensitivity, data.sensitivity));
    tensors.push_back(tensor_of(kSummary, data.summary));
    tensors.push_back(tensor_of(kRetention, data.retention));
    if (!data.value_bits.empty()) tensors.push_back(tensor_of(kValueBits, data.value_bits));
    metadata[kChecksumKey] = checksum_of(tensors);
  }
  std::vector<std::byte> file;
  write_gguf(metadata, tensors, [&](std::span<const std::byte> bytes) {
    file.insert(file.end(), bytes.begin(), bytes.end());
  });
  return file;
}

}  // namespace shears
