// The flags of every command that runs a model, and the options that they come to.
#pragma once

#include <cstdint>
#include <optional>
#include <string>

#include "runtime/decode/options.h"
#include "runtime/model/model.h"
#include "tools/support/engine/profile_choice.h"
#include "tools/support/program/flags.h"

namespace shears {

// Finds a model as -m does, by download or conversion if need be, and checks it.
Model open_model(const std::string& name);

class EngineFlags {
 public:
  // All three of these parts.
  void declare(Flags& flags);
  void declare_model(Flags& flags);
  void declare_cache(Flags& flags);
  void declare_machine(Flags& flags);

  // Throws unless this CPU can run the --isa given.
  void choose_kernels();

  const std::string& model_name() const { return model_; }
  Model open_model() const { return shears::open_model(model_); }

  // What a prompt needs room for.
  struct Needs {
    size_t system_tokens = 0;
    size_t spare_pins = 0;  // For pins that come later, unless --max-pinned is given.
    size_t question_tokens = 0;
    size_t copies = 0;          // Further conversations.
    uint64_t buffer_bytes = 0;  // What the command itself may hold.
    ChatChoice chat{};
    bool is_short = false;  // Then the default cache has fewer slots, and finer ones.
  };

  // The options, with the model's profile, room for pins, and a cache that fits --memory. They are
  // valid while this exists.
  EngineOptions options_for(const Model& model, const Needs& needs) const;
  EngineOptions options_for(const Model& model) const;

  // One `parts`th of the budget that the flags suggest, up to `max`.
  size_t share_of_budget(const Model& model, size_t parts, size_t max) const;
  bool limits_memory() const { return memory_.has_value(); }
  size_t keep() const { return keep_; }

  // A command may change these before it calls options_for().
  EngineOptions options;

 private:
  void fit_memory(const Model& model, EngineOptions& fitted, uint64_t buffer_bytes) const;
  void advise(const Shape& shape, const CacheOptions& cache) const;

  std::string model_;
  std::string isa_;
  size_t keep_ = 0;
  ProfileChoice profile_;
  std::optional<uint64_t> memory_;
  mutable bool advised_ = false;
};

}  // namespace shears
