// Small models with seeded random weights, which a test may edit before it writes them.
//
//   const std::vector<std::byte> file = TinyModel({.type = WeightType::q8_0}).bytes();
//   const Result<Model> model = Model::view(file);
#pragma once

#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <map>
#include <string>
#include <vector>

#include "models/architectures.h"
#include "runtime/cache/profile.h"
#include "runtime/model/shape.h"
#include "tools/support/convert/gguf_writer.h"
#include "tools/support/convert/profile_file.h"
#include "tools/support/program/failure.h"

namespace shears {

// The vocabulary is three control tokens, the 256 bytes, as many of a few dozen English merges
// (" the", "ing", ...) as fit, and then unused tokens. No BOS is added to a text.
inline constexpr uint32_t kTinyEndOfText = 0;  // <|endoftext|>
inline constexpr uint32_t kTinyTurnStart = 1;  // <|im_start|>, the BOS
inline constexpr uint32_t kTinyTurnEnd = 2;    // <|im_end|>, the EOS
inline constexpr uint32_t kTinyFirstByte = 3;  // Byte b is token kTinyFirstByte + b.
inline constexpr size_t kTinyMinVocabulary = kTinyFirstByte + 256;

inline constexpr Shape kTinyShape = {
    .layers = 2,
    .width = 64,
    .feed_forward = 96,
    .heads = 4,
    .kv_heads = 2,
    .head_size = 16,
    .vocabulary = 301,
    .trained_context = 256,
    .norm_epsilon = 1e-5F,
    .rope = Rope{.base = 10000},
};

// A shape that has rows of whole blocks of `type`.
constexpr Shape tiny_shape_for(WeightType type) {
  Shape shape = kTinyShape;
  if (format_of(type).block_columns == kLongBlockColumns) {
    shape.width = shape.feed_forward = kLongBlockColumns;
    shape.head_size = kLongBlockColumns / shape.heads;
  }
  return shape;
}

struct TinyOptions {
  const Architecture* architecture = &kLlama;
  Shape shape = kTinyShape;
  WeightType type = WeightType::f32;           // Of the matrices.
  std::map<Role, WeightType> role_types = {};  // Exceptions to `type`.
  bool tied = true;
  bool chat_template = true;  // ChatML, with no default system prompt.
  uint32_t seed = 1;          // One seed and shape give the same floats, whatever the types.
};

// A model of each family, with every feature that the family can have.
std::vector<TinyOptions> tiny_families();
TinyOptions tiny_family(const Architecture& architecture);

struct TinyTensor {
  float& at(size_t row, size_t column) { return values.at(row * columns + column); }

  std::string name;
  WeightType type = WeightType::f32;
  size_t columns = 0;
  size_t rows = 0;
  // [rows][columns], before they are rounded to `type`. If that is not encodable, the file has
  // other random values of the same size.
  std::vector<float> values;
};

// Attention is peaked, and each layer's branches are about as large as the stream that they join,
// so a fault in the use of any tensor shows in the logits.
struct TinyModel {
  explicit TinyModel(const TinyOptions& options = {});

  // Throws if there is none, as for the output of a tied model.
  TinyTensor& tensor(Role role, size_t layer = 0, bool is_bias = false);

  // The GGUF file. Nothing is checked, so edits can make it a bad one.
  std::vector<std::byte> bytes() const;
  void save(const std::filesystem::path& path) const;

  Metadata metadata;
  std::vector<TinyTensor> tensors;
};

// Its output matrix is large enough to be cut into planes. Most tokens are words of four letters.
TinyModel wide_vocabulary_model(TinyOptions options = {});

// Models of a few kilobytes, for tests that load thousands.

// It has the features of `options`, the least sizes, and a dozen tokens. Gemma's are
// those of SentencePiece.
TinyModel minimal_model(TinyOptions options);

// Profiles whose errors are made up.

// Head h loses `needs[h]` squared over its slots, so the best shares are as the needs are.
inline ProfileData made_errors(const std::vector<float>& needs,
                               std::initializer_list<size_t> horizons) {
  ProfileData data{.curves = {}, .rounding = ErrorTable(needs.size(), {0, 0})};
  for (const size_t horizon : horizons) {
    for (const float need : needs) {
      std::vector<float>& row = data.curves[horizon].emplace_back();
      for (size_t i = 0; i < curve_points(horizon); ++i) {
        row.push_back(need * need / static_cast<float>(kMinBudget << i));
      }
    }
  }
  return data;
}

// The same with all that version 2 adds. The guesses span a few orders of magnitude.
ProfileData with_retention(ProfileData data, size_t head_size);

struct MadeProfile {
  MadeProfile(const Model& model, const ProfileData& data)
      : file(profile_file(model, data)), profile(unwrap(Profile::parse(file, model))) {}

  std::vector<std::byte> file;
  Profile profile;
};

}  // namespace shears
