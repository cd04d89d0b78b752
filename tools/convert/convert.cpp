#include "tools/convert/convert.h"

#include <cmath>
#include <string>
#include <vector>

#include "runtime/base/mapped_file.h"
#include "tools/cli/console.h"
#include "tools/cli/failure.h"
#include "tools/cli/interrupt.h"
#include "tools/convert/checkpoint.h"
#include "tools/convert/config.h"
#include "tools/convert/describe.h"
#include "tools/convert/output_file.h"
#include "tools/convert/quantize.h"
#include "tools/convert/runnable.h"
#include "tools/convert/tokenizer_json.h"

namespace shears {
namespace {

std::string checkpoint_name(const Architecture& architecture, const TensorSpec& spec,
                            size_t layer) {
  const std::string prefix =
      is_per_layer(spec.role) ? architecture.checkpoint_layers + std::to_string(layer) + "." : "";
  return prefix + spec.checkpoint_name + ".weight";
}

WeightType type_for(const TensorSpec& spec, WeightType requested) {
  if (spec.is_vector()) return WeightType::f32;
  // Errors in these reach the logits directly, so four bits cost far more here than elsewhere.
  if (spec.rows == Extent::vocabulary && is_quantized(requested)) return WeightType::q8_0;
  return requested;
}

// In a checkpoint RoPE turns rows i and i + head_size / 2 of a head together. GGUF puts each such
// pair side by side.
size_t checkpoint_row(Role role, size_t row, size_t head_size) {
  if (role != Role::query && role != Role::key) return row;
  const size_t in_head = row % head_size;
  return row - in_head + in_head / 2 + in_head % 2 * (head_size / 2);
}

void check_values(const StoredTensor& tensor, std::span<const float> values, WeightType type) {
  // The largest bf16 and the largest f16, in which quantized blocks keep their scales too.
  const bool wide = type == WeightType::f32 || type == WeightType::bf16;
  const float limit = wide ? 0x1.fep127F : 65504;
  for (const float value : values) {
    if (std::abs(value) <= limit) continue;
    if (!std::isfinite(value)) tensor.refuse("holds NaN or infinity; the checkpoint is damaged");
    tensor.refuse("holds " + std::to_string(value) + ", too large for " + format_of(type).name +
                  "; convert to bf16 or f32");
  }
}

TensorSource take_tensor(Checkpoint& checkpoint, const ModelConfig& config,
                         const TensorPlace& place, WeightType requested) {
  const TensorSpec& spec = place.spec;
  const size_t columns = config.shape.size_of(spec.columns);
  const size_t rows = config.shape.size_of(spec.rows);
  const WeightType type = type_for(spec, requested);
  const StoredTensor stored = checkpoint.take(
      checkpoint_name(*config.architecture, spec, place.layer),
      spec.is_vector() ? std::vector<uint64_t>{columns} : std::vector<uint64_t>{rows, columns});
  const auto read_row = [=](size_t row, std::span<std::byte> bytes) {
    std::vector<float> values(columns);
    stored.read_row(checkpoint_row(spec.role, row, config.shape.head_size), values);
    check_values(stored, values, type);
    encode_row(type, values, bytes);
  };
  return {GgufName(spec, place.layer).c_str(), type, columns, rows, read_row};
}

std::vector<TensorSource> take_tensors(Checkpoint checkpoint, const ModelConfig& config,
                                       WeightType type) {
  const Architecture& architecture = *config.architecture;
  // Fine-tuning can untie the output without a change to config.json, so a stored one is kept.
  const bool tied = config.tied && !checkpoint.has(checkpoint_name(
                                       architecture, *architecture.find(Role::output), 0));
  std::vector<TensorSource> tensors;
  for (const TensorPlace& place : list_tensors(architecture, config.shape.layers, tied)) {
    tensors.push_back(take_tensor(checkpoint, config, place, type));
  }
  checkpoint.check_all_taken();
  return tensors;
}

void write_with_progress(const Metadata& metadata, std::span<const TensorSource> tensors,
                         OutputFile& file) {
  Progress progress;
  const uint64_t total = data_bytes(tensors);
  const SizeText total_text(total);
  uint64_t written = 0;
  write_gguf(metadata, tensors, [&](std::span<const std::byte> bytes) {
    throw_if_interrupted();
    file.write(bytes);
    written += bytes.size();
    progress.show(written, total, "converting to %s of GGUF", total_text.c_str());
  });
}

}  // namespace

void convert_folder(const std::filesystem::path& folder, const std::filesystem::path& output,
                    WeightType type) {
  check_model_folder(folder);
  const JsonValue config_json = JsonValue::read(folder / "config.json");
  const ModelConfig config = read_config(config_json);
  const Metadata metadata =
      describe_model(*config.architecture, config.shape, type,
                     read_tokenizer(folder, config_json, config.shape.vocabulary));
  const std::vector<TensorSource> tensors = take_tensors(Checkpoint(folder), config, type);

  OutputFile file(output);
  write_with_progress(metadata, tensors, file);
  const MappedFile written = unwrap(MappedFile::open(file.sync().c_str()), output.string());
  check(check_runnable(written.bytes()), folder.string());
  throw_if_interrupted();
  file.commit();
}

}  // namespace shears
