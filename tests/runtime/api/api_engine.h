// An engine on a tiny model, through the C API alone.
#pragma once

#include <doctest/doctest.h>

#include <memory>
#include <string>
#include <vector>

#include "runtime/base/system/team.h"
#include "runtime/include/shears.h"
#include "tests/support/mentions.h"
#include "tests/support/tested_kernels.h"
#include "tests/support/tiny_model.h"
#include "tools/support/engine/api.h"

namespace shears {

// The arguments are all but the last.
template <class Function, class... Arguments>
void succeeds(Function function, Arguments... arguments) {
  shears_error error;
  const shears_code code = function(arguments..., &error);
  REQUIRE_MESSAGE(code == SHEARS_OK, std::string(error.message));
}

template <class Function, class... Arguments>
void fails(shears_code code, const std::string& message, Function function,
           Arguments... arguments) {
  shears_error error;
  CHECK(function(arguments..., &error) == code);
  CHECK(error.code == code);
  check_mentions(error.message, message);
}

inline shears_engine_options small_options() {
  auto options = sized<shears_engine_options>();
  options.conversations = 2;
  options.threads = 1;
  options.chunk = 24;
  options.isa = tested_kernels().name;
  options.budget = 64;
  options.question_tokens = 128;
  return options;
}

inline shears_engine_options fixed_heads(shears_engine_options options = small_options()) {
  options.sharing = "uniform";
  return options;
}

struct ApiModel {
  explicit ApiModel(const TinyModel& tiny = TinyModel()) : file(tiny.bytes()) {
    succeeds(shears_model_open_memory, file.data(), file.size(), &model);
  }
  ApiModel(const ApiModel&) = delete;
  ~ApiModel() { shears_model_close(model); }

  std::vector<std::byte> file;
  shears_model* model = nullptr;
};

struct ApiEngine {
  explicit ApiEngine(const shears_model* model, shears_engine_options options = small_options()) {
    options.threads = std::min(options.threads, max_threads());  // A build may lack OpenMP.
    succeeds(shears_engine_create, model, &options, nullptr, 0, &engine);
    first = shears_engine_conversation(engine, 0);
    second = shears_engine_conversation(engine, 1);
  }
  ApiEngine(const ApiEngine&) = delete;
  ~ApiEngine() { shears_engine_destroy(engine); }

  shears_engine* engine = nullptr;
  shears_conversation* first;
  shears_conversation* second;
};

inline void feed(shears_conversation* conversation, std::string_view text, unsigned flags = 0) {
  succeeds(shears_feed_text, conversation, text.data(), text.size(), flags);
}

inline std::vector<float> logits_of(shears_conversation* conversation) {
  const float* logits = nullptr;
  succeeds(shears_logits, conversation, &logits);
  return {logits, logits + kTinyShape.vocabulary};
}

inline std::string prose(size_t bytes) {
  std::string text;
  while (text.size() < bytes) text += "the naïve thing went " + std::to_string(text.size()) + "\n";
  return text;
}

inline void cancel_after_each_chunk(shears_conversation* conversation) {
  const auto cancel = [](void* own) { shears_cancel(static_cast<shears_conversation*>(own)); };
  succeeds(shears_set_progress, conversation, +cancel, conversation);
}

}  // namespace shears
