// The C API in C++: its failures are thrown, and its handles are owned.
#pragma once

#include <memory>
#include <string>
#include <vector>

#include "runtime/include/shears.h"
#include "tools/support/program/failure.h"

namespace shears {

struct ApiError : Failure {
  ApiError(shears_code error_code, const std::string& message)
      : Failure(message), code(error_code) {}

  bool is_too_long() const { return code == SHEARS_END_OF_POSITIONS || code == SHEARS_CACHE_FULL; }

  shears_code code;
};

// `subject` opens the message, as for a Status.
inline void check(const shears_error& error, std::string_view subject = {}) {
  if (error.code == SHEARS_OK) return;
  const std::string message = error.message;
  if (error.code == SHEARS_END_OF_POSITIONS) {
    throw ApiError(error.code, "the prompt is too long: " + message);
  }
  if (error.code == SHEARS_CACHE_FULL) {
    throw ApiError(error.code,
                   "the prompt does not fit: " + message + "; raise -c or change --policy");
  }
  throw ApiError(error.code, std::string(subject) + (subject.empty() ? "" : ": ") + message);
}

// The arguments are all but the last, which is the result.
template <class Function, class... Arguments>
shears_error attempt(Function function, Arguments... arguments) {
  shears_error error;
  function(arguments..., &error);
  return error;
}

template <class Function, class... Arguments>
void call(Function function, Arguments... arguments) {
  check(attempt(function, arguments...));
}

template <class Struct>
Struct sized() {
  Struct made{};
  made.size = sizeof(made);
  return made;
}

inline shears_model_info info_of(const shears_model* model) {
  auto info = sized<shears_model_info>();
  call(shears_model_get_info, model, &info);
  return info;
}

inline shears_statistics statistics_of(const shears_conversation* conversation) {
  auto statistics = sized<shears_statistics>();
  call(shears_get_statistics, conversation, &statistics);
  return statistics;
}

// With the spelling of a control token.
inline std::string_view spelling_of(const shears_engine* engine, shears_token token) {
  size_t size = 0;
  const char* bytes = shears_token_spelling(engine, token, &size);
  return {bytes, size};
}

inline std::vector<shears_token> tokens_of(shears_engine* engine, std::string_view text,
                                           unsigned flags) {
  size_t count = 0;
  call(shears_tokenize, engine, text.data(), text.size(), flags, nullptr, size_t{0}, &count);
  std::vector<shears_token> tokens(count);
  call(shears_tokenize, engine, text.data(), text.size(), flags, tokens.data(), count, &count);
  return tokens;
}

inline double speed(uint64_t tokens, double seconds) {
  return seconds > 0 ? static_cast<double>(tokens) / seconds : 0;
}

using ModelHandle = std::unique_ptr<shears_model, void (*)(shears_model*)>;

// An engine, with what was settled for it. Its model must outlive it.
struct EngineHandle {
  shears_engine* get() const { return engine.get(); }
  // Null after the last.
  shears_conversation* conversation(size_t index = 0) const {
    return shears_engine_conversation(get(), index);
  }
  bool has_note(size_t note) const { return (resolution.notes & note) != 0; }

  std::unique_ptr<shears_engine, void (*)(shears_engine*)> engine;
  shears_engine_options options;
  shears_resolution resolution;
  shears_plan plan;
};

}  // namespace shears
