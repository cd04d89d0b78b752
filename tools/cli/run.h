// What the ways of `shears run` share: one prompt (run.cpp), one for each line (lines.cpp), --skim
// and --summarize.
#pragma once

#include "tools/cli/prompt_flags.h"
#include "tools/support/engine/progress_sink.h"
#include "tools/support/engine/prompt_cache.h"

namespace shears {

struct RunFlags {
  PromptFlags prompt;
  std::optional<size_t> parallel;
  PromptCacheFlags cache;
  bool json = false;
  bool logprobs = false;
  EngineFlags engine;
};

// Reads the system prompt and a document into the first conversation, or takes as much of them as
// it can from --prompt-cache.
class Opening {
 public:
  // It checks the file, so that a mistake shows before a model is loaded.
  explicit Opening(const RunFlags& given)
      : given_(given), saved_(given.cache.open(StateNote::Kind::run)) {}

  // Finds out first whether the state serves this document, since only then may it shape the cache.
  EngineHandle create_engine(const shears_model* model, Needs needs, Document& document);
  // The request that reads them. It must be made before read() is called, which allocates nothing
  // unless there is a state.
  void prepare(const Needs& needs, Request::Goal goal);
  // Returns how many tokens came from the saved state.
  uint64_t read(const EngineHandle& engine, Scheduler& scheduler, Sink& sink);
  // A save that fails only warns, so that the reading still gets its reply. Call this after that.
  void throw_if_unsaved() const;

 private:
  uint64_t script(bool reasoning_off) const;
  void load(shears_conversation* conversation);

  const RunFlags& given_;
  std::optional<StateNote> saved_;
  bool same_script_ = false;
  bool resumes_ = false;
  StateFiles files_;
  Document* document_ = nullptr;
  Request request_;
  bool unsaved_ = false;
};

// Clears the first conversation, and gives a request whose user's turn starts with `text`.
Request request_about(const RunFlags& given, const EngineHandle& engine, std::string_view text);

void run_on_lines(RunFlags& given);
void run_skimming(RunFlags& given);
void run_summarizing(RunFlags& given);

}  // namespace shears
