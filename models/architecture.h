// What a family of models is made of, as plain data. docs/models.md shows how to add one.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <span>

#include "models/tensors.h"

namespace shears {

enum class NormType : uint8_t { rms, layer };
enum class Activation : uint8_t { silu, gelu, relu };  // GELU is the form with tanh.

enum class Positions : uint8_t {
  rope_interleaved,  // In a GGUF file, RoPE turns channels 2i and 2i + 1 of a head together,
  rope_neox,         // or i and i + head_size / 2, as it does in every checkpoint.
  learned,
};

inline constexpr bool kWithBias = true;

struct FamilyTensor {
  constexpr FamilyTensor(Role its_role, const char* name, bool with_bias = false)
      : role(its_role), has_bias(with_bias), checkpoint_name(name) {}

  Role role;
  bool has_bias;
  // Without the layer's prefix, and without ".weight" or ".bias". Null if it is computed.
  const char* checkpoint_name;
};

// The value that transformers gives to a field that a config.json leaves out.
struct ConfigDefault {
  const char* field;
  double value;
};

// How a Hugging Face folder holds the family.
struct CheckpointLayout {
  std::array<const char*, 2> model_types{};  // The values of model_type in config.json.
  std::span<const ConfigDefault> defaults{};
  const char* layers = "model.layers.";  // What precedes a layer's number.
  bool gains_less_one = false;           // Whether a norm multiplies by one more than it stores.
  bool transposed = false;               // Whether a layer's matrices are [input][output].
  size_t unused_positions = 0;           // The rows that precede that of position 0.
  bool float_embedding = false;          // Whether even 8 bits are too few for it.
};

// The defaults are Llama's.
struct Architecture {
  const char* gguf_name;  // The value of general.architecture.
  CheckpointLayout checkpoint;
  std::span<const FamilyTensor> tensors{};
  const Architecture* also = nullptr;  // A family whose other tensors it has too.

  NormType norm = NormType::rms;
  Activation activation = Activation::silu;
  Positions positions = Positions::rope_interleaved;
  bool scales_embedding = false;  // By the square root of the width.

  // For files that do not say. Zero means no such layer.
  size_t unrotated_period = 0;  // Every n-th layer has no RoPE.
  size_t global_period = 0;     // Every n-th layer sees past the sliding window, if there is one.
  double window_rope_base = 0;  // Zero if layers with a window are turned like the others.

  // Null if the family has no such tensor.
  constexpr const FamilyTensor* find(Role role) const {
    for (const FamilyTensor& tensor : tensors) {
      if (tensor.role == role) return &tensor;
    }
    return also == nullptr ? nullptr : also->find(role);
  }
};

}  // namespace shears
