// Calls of the C API, whose failures are thrown as the program's own.
#pragma once

#include <string>

#include "runtime/include/shears.h"
#include "tools/support/program/failure.h"
#include "tools/support/program/interrupt.h"

namespace shears {

struct PromptTooLong : Failure {
  using Failure::Failure;
};

// `subject` opens the message, as for a Status.
inline void check(const shears_error& error, std::string_view subject = {}) {
  if (error.code == SHEARS_OK) return;
  if (error.code == SHEARS_CANCELLED) throw Interrupted();
  if (error.code == SHEARS_END_OF_POSITIONS) {
    throw PromptTooLong(std::string("the prompt is too long: ") + error.message);
  }
  if (error.code == SHEARS_CACHE_FULL) {
    throw PromptTooLong(std::string("the prompt does not fit: ") + error.message +
                        "; raise -c or change --policy");
  }
  throw Failure(std::string(subject) + (subject.empty() ? "" : ": ") + error.message);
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

inline shears_statistics statistics_of(const shears_conversation* conversation) {
  auto statistics = sized<shears_statistics>();
  call(shears_get_statistics, conversation, &statistics);
  return statistics;
}

inline double speed(uint64_t tokens, double seconds) {
  return seconds > 0 ? static_cast<double>(tokens) / seconds : 0;
}

inline shears_sampler_options default_sampler() {
  shears_sampler_options options;
  shears_sampler_defaults(&options, sizeof(options));
  return options;
}

}  // namespace shears
