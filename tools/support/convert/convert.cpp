#include "tools/support/convert/convert.h"

#include <cmath>
#include <vector>

#include "runtime/base/system/pages.h"
#include "runtime/base/utf8.h"
#include "runtime/model/model.h"
#include "runtime/text/tokenizer.h"
#include "tools/support/convert/checkpoint.h"
#include "tools/support/convert/config.h"
#include "tools/support/convert/describe.h"
#include "tools/support/convert/generation_json.h"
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

bool is_parameter(StoredAs stored) {
  return stored == StoredAs::parameter || stored == StoredAs::logarithm;
}

std::string checkpoint_name(const Architecture& architecture, const TensorPlace& place) {
  const FamilyTensor& tensor = *architecture.find(place.role);
  const std::string prefix =
      place.spec().per_layer() ? architecture.checkpoint.layers + std::to_string(place.layer) + "."
                               : "";
  const char* ending = is_parameter(tensor.stored) ? "" : place.is_bias ? ".bias" : ".weight";
  return prefix + tensor.checkpoint_name + ending;
}

WeightType type_for(const TensorSpec& spec, const CheckpointLayout& layout, WeightType requested) {
  if (!spec.is_matrix() || spec.role == Role::positions) return WeightType::f32;
  if (spec.per_layer() || !is_quantized(requested)) return requested;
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

// A checkpoint has the value heads of one key head side by side, and in GGUF the key heads take
// turns. This gives the checkpoint's index for one of GGUF, along a dimension of that extent.
size_t index_by_key_heads(const DeltaNet& net, Extent extent, size_t index) {
  const size_t first = extent == Extent::delta_inputs ? 2 * net.keys() : 0;
  const size_t size = extent == Extent::delta_heads ? 1 : net.head_size;
  const bool has_heads = first > 0 || size == 1 || extent == Extent::delta_values;
  if (!has_heads || index < first) return index;
  const size_t head = (index - first) / size;
  const size_t stored =
      head % net.key_heads * (net.value_heads / net.key_heads) + head / net.key_heads;
  return first + stored * size + (index - first) % size;
}

RowReader delta_rows_of(const StoredTensor& stored, const DeltaNet& net, const TensorSpec& spec,
                        bool logarithms) {
  return [=](size_t row, std::span<float> values) {
    std::vector<float> read(values.size());
    stored.read_row(index_by_key_heads(net, spec.rows, row), read);
    for (size_t i = 0; i < values.size(); ++i) {
      const float value = read[index_by_key_heads(net, spec.columns, i)];
      values[i] = logarithms ? -std::exp(value) : value;
    }
  };
}

// `rows` are those of the stored tensor.
std::vector<uint64_t> stored_shape(const TensorSpec& spec, size_t rows, size_t columns,
                                   bool transposed) {
  if (spec.is_vector()) return {columns};
  if (!spec.is_matrix()) return {rows, 1, columns};
  if (transposed) return {columns, rows};
  return {rows, columns};
}

TensorSource take_tensor(Checkpoint& checkpoint, const ModelConfig& config,
                         const TensorPlace& place, WeightType requested) {
  const Architecture& architecture = *config.architecture;
  const CheckpointLayout& layout = architecture.checkpoint;
  const TensorSpec spec = place.spec();
  const size_t columns = config.shape.size_of(spec.columns, place.layer);
  const size_t rows = config.shape.size_of(spec.rows, place.layer);
  const StoredAs how = architecture.find(place.role)->stored;
  const bool is_half = how == StoredAs::first_half || how == StoredAs::second_half;
  // The stored tensor has this many other rows.
  const size_t unused = place.role == Role::positions ? layout.unused_positions
                        : is_half                     ? rows
                                                      : 0;
  const bool transposed = layout.transposed && spec.per_layer() && spec.is_matrix();
  const StoredTensor stored = checkpoint.take(
      checkpoint_name(architecture, place), stored_shape(spec, unused + rows, columns, transposed));

  const bool less_one =
      layout.gains_less_one && spec.is_vector() && !place.is_bias && how == StoredAs::alike;
  RowReader read = rows_of(stored, how == StoredAs::first_half ? 0 : unused, less_one ? 1 : 0);
  if (transposed) {
    read = columns_of(stored, rows);
  } else if (spec.scope == Scope::delta_net) {
    read = delta_rows_of(stored, config.shape.delta_net, spec, how == StoredAs::logarithm);
  } else if (architecture.positions == Positions::rope_interleaved &&
             (place.role == Role::query || place.role == Role::key)) {
    read = paired_rows_of(stored, config.shape.head_size);
  }
  const WeightType type = type_for(spec, layout, requested);
  return {GgufName(place, &architecture).c_str(), type, columns, rows,
          [=](size_t row, std::span<std::byte> bytes) {
            std::vector<float> values(columns);
            read(row, values);
            check_values(stored, values, type);
            encode_row(type, values, bytes);
          }};
}

TensorSource rope_divisors_of(const Shape& shape, Role role) {
  const size_t pairs = shape.rope_pairs();
  const RopeDivisors divisors =
      role == Role::long_rope_divisors ? shape.rope->long_rope->divisors : *shape.rope->divisors;
  return {GgufName({role}).c_str(), WeightType::f32, pairs, 1,
          [pairs, divisors](size_t, std::span<std::byte> bytes) {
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
    tensors.push_back(place.spec().columns == Extent::rope_pairs
                          ? rope_divisors_of(config.shape, place.role)
                          : take_tensor(checkpoint, config, place, type));
  });
  // Published checkpoints have these even for the layers that share keys and values.
  for (size_t layer = config.shape.unshared_layers(); layer < config.shape.layers; ++layer) {
    for (const Role role : {Role::key, Role::value, Role::key_norm}) {
      checkpoint.pass_over(checkpoint_name(architecture, {role, layer}));
    }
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
  metadata.merge(read_recommended_sampling(folder));
  const std::vector<TensorSource> tensors = take_tensors(Checkpoint(folder), config, type);

  OutputFile file(output);
  write_with_progress(metadata, tensors, file);
  check(check_runnable(file.sync().c_str()), folder.string());
  throw_if_interrupted();
  file.commit();
}

}  // namespace shears
