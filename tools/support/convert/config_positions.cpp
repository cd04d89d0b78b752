#include "tools/support/convert/config_positions.h"

#include <algorithm>
#include <cmath>
#include <numbers>

namespace shears {
namespace {

// Slow pairs of channels are slowed by the whole factor, fast ones not at all, and those between
// by a share.
void read_llama3_scaling(const JsonValue& rope, Shape& shape) {
  const double factor = rope["factor"].real(8);
  const double slow = rope["low_freq_factor"].real(1);
  const double fast = rope["high_freq_factor"].real(4);
  const double context = rope["original_max_position_embeddings"].real(8192);
  if (factor < 1) rope["factor"].refuse("expected at least 1");
  for (size_t pair = 0; pair < shape.head_size / 2; ++pair) {
    const double exponent = static_cast<double>(2 * pair) / static_cast<double>(shape.head_size);
    const double turns = context * std::pow(shape.rope_base, -exponent) / (2 * std::numbers::pi);
    const double kept = turns >= fast ? 1 : turns <= slow ? 0 : (turns - slow) / (fast - slow);
    shape.rope_divisors[pair] = static_cast<float>(1 / ((1 - kept) / factor + kept));
  }
}

void read_rope(const ConfigFields& config, const JsonValue& rope, Shape& shape) {
  rope["partial_rotary_factor"]
      .otherwise(config["partial_rotary_factor"])
      .require("1", "partial RoPE");
  config["rope_interleaved"].require("false", "a reader for interleaved RoPE");
  shape.rope_base = rope["rope_theta"].real(config.real("rope_theta", 10000));
  const JsonValue type = rope["rope_type"].otherwise(rope["type"]);
  if (type.is_null() || type.string() == "default") {
    rope["factor"].require("1", "RoPE scaling without a type");
  } else if (type.string() == "linear") {
    shape.rope_scale = rope["factor"].real(1);
  } else if (type.string() == "llama3") {
    read_llama3_scaling(rope, shape);
  } else {
    type.refuse("Shears lacks this RoPE scaling, and has linear and llama3");
  }
}

// Those layers whose element of `list` is marked.
template <class Marked>
LayerSet read_layer_list(const JsonValue& list, size_t layers, Marked marked) {
  const std::vector<JsonValue> elements = list.elements();
  if (elements.size() < layers) list.refuse("expected an element for each layer");
  LayerSet set;
  for (size_t layer = 0; layer < layers; ++layer) set[layer] = marked(elements[layer]);
  return set;
}

LayerSet read_unrotated(const ConfigFields& config, size_t usual_period, size_t layers) {
  if (const JsonValue list = config["no_rope_layers"]; !list.is_null()) {
    return read_layer_list(list, layers, [](const JsonValue& rope) { return rope.integer() == 0; });
  }
  return every_nth_layer(config.size("no_rope_layer_interval", usual_period), layers);
}

LayerSet read_windowed(const ConfigFields& config, size_t usual_period, size_t layers) {
  if (const JsonValue list = config["layer_types"]; !list.is_null()) {
    return read_layer_list(list, layers, [](const JsonValue& type) {
      if (type.string() == "sliding_attention") return true;
      type.require(R"("full_attention")", "this kind of layer");
      return false;
    });
  }
  const size_t first = std::min(config.size("max_window_layers", 0), layers);
  return every_nth_layer(1, layers) & ~every_nth_layer(1, first) &
         ~every_nth_layer(config.size("sliding_window_pattern", usual_period), layers);
}

void read_window(const ConfigFields& config, const Architecture& architecture,
                 const JsonValue& rope, Shape& shape) {
  const JsonValue type = config["model_type"];
  // Llama's code in transformers has no window, whatever its config says.
  if (type.is_string() && type.string() == "llama") return;
  const size_t window = config.size("sliding_window", 0);
  const LayerSet layers = read_windowed(config, architecture.global_period, shape.layers);
  if (window == 0 || layers.none() || !config.boolean("use_sliding_window", true)) return;
  if (architecture.window_rope_base > 0) {
    rope["rope_type"].require(R"("default")", "RoPE scaling in layers with a window");
    shape.window_rope_base =
        rope["rope_theta"].real(config.real("rope_local_base_freq", architecture.window_rope_base));
  } else if (window >= shape.trained_context) {
    return;
  }
  shape.window = window;
  shape.windowed = layers;
}

}  // namespace

// Newer versions of transformers write rope_parameters in place of rope_scaling and rope_theta.
void read_positions(const ConfigFields& config, const Architecture& architecture, Shape& shape) {
  const JsonValue rope = config["rope_scaling"].otherwise(config["rope_parameters"]);
  if (architecture.window_rope_base == 0) {
    rope["full_attention"].require("null", "RoPE that differs by layer for this family");
  }
  read_rope(config, rope["full_attention"].otherwise(rope), shape);
  if (architecture.unrotated_period > 0) {
    shape.unrotated = read_unrotated(config, architecture.unrotated_period, shape.layers);
  }
  read_window(config, architecture, rope["sliding_attention"], shape);
}

}  // namespace shears
