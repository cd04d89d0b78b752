// The fields of a config.json by Llama's names for them, with the defaults of the model's family.
#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <utility>

#include "runtime/model/shape.h"
#include "tools/support/files/json_value.h"

namespace shears {

class ConfigFields {
 public:
  ConfigFields(JsonValue json, const Architecture& architecture)
      : json_(std::move(json)), defaults_(architecture.checkpoint.defaults) {}

  JsonValue operator[](const std::string& field) const {
    for (const auto& [usual, other] : kOtherNames) {
      if (field == usual && !json_[other].is_null()) return json_[other];
    }
    return json_[field];
  }

  std::optional<double> default_of(std::string_view field) const {
    for (const ConfigDefault& row : defaults_) {
      if (row.field == field) return row.value;
    }
    return {};
  }

  // The family's default comes before `fallback`. With neither, a missing field throws.
  size_t size(const std::string& field, std::optional<size_t> fallback = {}) const {
    if (const std::optional<double> own = default_of(field)) fallback = static_cast<size_t>(*own);
    return to_size(fallback ? (*this)[field].integer(*fallback) : (*this)[field].integer());
  }
  double real(const std::string& field, double fallback) const {
    return (*this)[field].real(default_of(field).value_or(fallback));
  }
  bool boolean(const std::string& field, bool fallback) const {
    return (*this)[field].boolean(default_of(field).value_or(fallback ? 1 : 0) != 0);
  }

 private:
  static constexpr std::pair<const char*, const char*> kOtherNames[] = {
      {"num_hidden_layers", "n_layer"},       {"hidden_size", "n_embd"},
      {"intermediate_size", "n_inner"},       {"intermediate_size", "ffn_dim"},
      {"num_attention_heads", "n_head"},      {"max_position_embeddings", "n_positions"},
      {"rms_norm_eps", "layer_norm_epsilon"}, {"hidden_act", "hidden_activation"},
      {"hidden_act", "activation_function"},
  };

  JsonValue json_;
  std::span<const ConfigDefault> defaults_;
};

}  // namespace shears
