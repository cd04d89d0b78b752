// The flags of every command that runs a model. They become wishes for the library's resolver, and
// its answers are put back into their words.
#pragma once

#include <cstdint>
#include <filesystem>
#include <optional>
#include <string>
#include <vector>

#include "tools/support/engine/request.h"
#include "tools/support/files/input_file.h"
#include "tools/support/program/flags.h"

namespace shears {

// What a command needs of an engine, beside what the flags say.
struct Needs {
  size_t workload = SHEARS_FOR_PROMPT;
  size_t conversations = 1;
  uint64_t buffer_bytes = 0;  // What the command itself may hold.
  TurnStyle turns{};
  std::vector<std::string> questions{};  // As lead_to_question() gives them.
  bool ask_after = false;
  bool recalls = true;
  std::string state_path{};  // Of a state that will be loaded, and should lose nothing.
};

// The arguments of shears_engine_resolve. They point into their EngineFlags and their Needs.
struct ResolverInput {
  std::vector<const char*> questions;
  shears_wishes wishes;
  shears_engine_options options;
  std::string format_warning{};
};

class EngineFlags {
 public:
  // All four of these parts.
  void declare(Flags& flags);
  void declare_model(Flags& flags);
  void declare_cache(Flags& flags);
  void declare_history(Flags& flags);
  void declare_machine(Flags& flags);

  // Throws unless this CPU can run the --isa given. Without this call, that flag is passed over.
  void choose_kernels();

  // Finds the model as -m says, by download or conversion if need be.
  ModelHandle open_model() const;
  EngineHandle create_engine(const shears_model* model, const Needs& needs) const;
  // Whether --reasoning off changes the chat format, as that engine would note.
  bool turns_reasoning_off(const shears_model* model, const Needs& needs) const;

  // The two ends of create_engine(), for commands that resolve options in another way. The second
  // throws the resolver's error, or prints its notes.
  ResolverInput input_for(const shears_model* model, const Needs& needs) const;
  void report(const shears_model* model, const ResolverInput& input, const shears_error& error,
              const shears_resolution& resolution) const;

  const std::string& model_name() const { return model_; }
  bool limits_memory() const { return memory_.has_value(); }
  size_t keep() const { return keep_; }

  // As the flags set them. A command may change these before it makes an engine.
  shears_engine_options options = sized<shears_engine_options>();

 private:
  void choose_profile(const shears_model* model, shears_engine_options& chosen) const;

  std::string model_;
  const char* isa_ = nullptr;
  size_t keep_ = 0;
  std::optional<size_t> history_;
  bool drafts_ = true;
  std::string profile_ = "auto";  // Or uniform, late or a path.
  std::optional<uint64_t> kv_memory_;
  std::optional<uint64_t> memory_;
  mutable std::shared_ptr<const MappedFile> profile_file_;
  mutable std::vector<ChosenFormat> formats_;
  mutable bool advised_ = false;
};

// The names that an option of the C API takes, with commas between them.
std::string option_names(const char* option);
bool is_option_name(const char* option, const std::string& value);

// Where `calibrate` leaves a model's profile, and `auto` looks first. Nothing if there is no cache.
std::optional<std::filesystem::path> cached_profile_path(const shears_model* model);

// For messages: "1048576 bytes (1.0 MiB)".
std::string exact_size(uint64_t bytes);
// What a user can do when this machine has no room. It ends the message that says so.
std::string advice_on_room(const shears_resolution& resolution);

}  // namespace shears
