#include "tools/support/convert/convert.h"

#include <cmath>
#include <vector>

#include "runtime/base/pages.h"
#include "runtime/base/utf8.h"
#include "runtime/model/model.h"
#include "runtime/text/tokenizer.h"
#include "tools/support/convert/checkpoint.h"
#include "tools/support/convert/config.h"
#include "tools/support/convert/describe.h"
#include "tools/support/convert/gguf_writer.h"
#include "tools/support/convert/quantize.h"
#include "tools/support/convert/tokenizer_json.h"
#include "tools/support/files/output_file.h"
#include "tools/support/program/console.h"
#include "tools/support/program/failure.h"
#include "tools/support/program/interrupt.h"

namespace shears {
namespace {

// It is called for each row of the GGUF tensor, in order.
using RowReader = std::function<void(size_t row, std::span<float> values)>;

std::string checkpoint_name(const Architecture& architecture, const TensorPlace& place) {
  const std::string prefix = spec_of(place.role).per_layer ? architecture.checkpoint.layers +
                                                                 std::to_string(place.layer) + "."
                                                           : "";
  return prefix + architecture.find(place.role)->checkpoint_name +
         (place.is_bias ? ".bias" : ".weight");
}

WeightType type_for(const TensorSpec& spec, const CheckpointLayout& layout, WeightType requested) {
  if (spec.is_vector() || spec.role == Role::positions) return WeightType::f32;
  if (spec.per_layer || !is_quantized(requested)) return requested;
  // Errors in these reach the logits directly, so four bits cost far more here than elsewhere.
  return layout.float_embedding ? WeightType::f16 : WeightType::q8_0;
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

// A row is spread over the whole of the stored tensor, so that is held until the last.
RowReader columns_of(const StoredTensor& stored, size_t rows) {
  return [stored, rows, all = std::vector<float>()](size_t row, std::span<float> values) mutable {
    if (row == 0) {
      all.resize(rows * values.size());
      stored.read_row(0, all);
    }
    for (size_t i = 0; i < values.size(); ++i) values[i] = all[i * rows + row];
    if (row + 1 == rows) all = std::vector<float>();
  };
}

// In a checkpoint RoPE turns rows i and i + head_size / 2 of a head together.
RowReader paired_rows_of(const StoredTensor& stored, size_t head_size) {
  return [=](size_t row, std::span<float> values) {
    const size_t in_head = row % head_size;
    stored.read_row(row - in_head + in_head / 2 + in_head % 2 * (head_size / 2), values);
  };
}

RowReader rows_of(const StoredTensor& stored, size_t first, float addend) {
  return [=](size_t row, std::span<float> values) {
    stored.read_row(first + row, values);
    for (size_t i = 0; addend != 0 && i < values.size(); ++i) values[i] += addend;
  };
}

TensorSource take_tensor(Checkpoint& checkpoint, const ModelConfig& config,
                         const TensorPlace& place, WeightType requested) {
  const Architecture& architecture = *config.architecture;
  const CheckpointLayout& layout = architecture.checkpoint;
  const TensorSpec spec = place.spec();
  const size_t columns = config.shape.size_of(spec.columns, place.layer);
  const size_t rows = config.shape.size_of(spec.rows, place.layer);
  const size_t unused = place.role == Role::positions ? layout.unused_positions : 0;
  const bool transposed = layout.transposed && spec.per_layer && !spec.is_vector();
  const bool paired = architecture.positions == Positions::rope_interleaved &&
                      (place.role == Role::query || place.role == Role::key);
  const bool is_gain = spec.is_vector() && !place.is_bias;

  using Sizes = std::vector<uint64_t>;
  const StoredTensor stored = checkpoint.take(checkpoint_name(architecture, place),
                                              spec.is_vector() ? Sizes{columns}
                                              : transposed     ? Sizes{columns, rows}
                                                               : Sizes{unused + rows, columns});
  const RowReader read = transposed ? columns_of(stored, rows)
                         : paired
                             ? paired_rows_of(stored, config.shape.head_size)
                             : rows_of(stored, unused, is_gain && layout.gains_less_one ? 1 : 0);
  const WeightType type = type_for(spec, layout, requested);
  return {GgufName(place).c_str(), type, columns, rows,
          [=](size_t row, std::span<std::byte> bytes) {
            std::vector<float> values(columns);
            read(row, values);
            check_values(stored, values, type);
            encode_row(type, values, bytes);
          }};
}

TensorSource rope_divisors_of(const Shape& shape) {
  const size_t pairs = shape.head_size / 2;
  return {GgufName({Role::rope_divisors}).c_str(), WeightType::f32, pairs, 1,
          [pairs, divisors = *shape.rope->divisors](size_t, std::span<std::byte> bytes) {
            encode_row(WeightType::f32, std::span(divisors).first(pairs), bytes);
          }};
}

// Throws unless the checkpoint has just the tensors that `config` implies. Their values are read,
// and checked, only as they are written.
std::vector<TensorSource> take_tensors(Checkpoint checkpoint, const ModelConfig& config,
                                       WeightType type) {
  const Architecture& architecture = *config.architecture;
  // Fine-tuning can untie the output without a change to config.json, so a stored one is kept.
  const bool tied = config.tied && !checkpoint.has(checkpoint_name(architecture, {Role::output}));
  std::vector<TensorSource> tensors;
  for_each_tensor(architecture, config.shape, tied, [&](const TensorPlace& place) {
    tensors.push_back(place.role == Role::rope_divisors
                          ? rope_divisors_of(config.shape)
                          : take_tensor(checkpoint, config, place, type));
  });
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

Status check_runnable(const char* path) {
  SHEARS_LET(model, Model::open(path));
  SHEARS_LET(vocabulary, Vocabulary::read(model.gguf()));
  Arena measuring;
  const Tokenizer measured(measuring, vocabulary);
  SHEARS_LET(block, Block::take(measuring.used().value()));
  Arena arena(block.bytes());
  return Tokenizer(arena, vocabulary).build(vocabulary);
}

void convert_folder(const std::filesystem::path& folder, const std::filesystem::path& output,
                    WeightType type, const std::string& name) {
  check_model_folder(folder);
  const JsonValue config_json = JsonValue::read(folder / "config.json");
  const ModelConfig config = read_config(config_json);
  Metadata metadata = describe_model(*config.architecture, config.shape, type,
                                     read_tokenizer(folder, config_json, config.shape.vocabulary));
  const std::string title =
      name.empty() ? std::filesystem::canonical(folder).filename().string() : name;
  // A folder's name may be any bytes, and GGUF's strings are UTF-8.
  if (valid_utf8_size(title) == title.size()) metadata["general.name"] = title;
  const std::vector<TensorSource> tensors = take_tensors(Checkpoint(folder), config, type);

  OutputFile file(output);
  write_with_progress(metadata, tensors, file);
  check(check_runnable(file.sync().c_str()), folder.string());
  throw_if_interrupted();
  file.commit();
}

}  // namespace shears
