// How a command ends early. main() turns each of these into a message and an exit status.
#pragma once

#include <stdexcept>
#include <string>
#include <utility>

#include "runtime/base/status.h"

namespace shears {

// Bad input or a failed operation: exit status 1.
struct Failure : std::runtime_error {
  using std::runtime_error::runtime_error;
};

// Wrong flags: exit status 2.
struct UsageError : std::runtime_error {
  using std::runtime_error::runtime_error;
};

// Throws a Failure if `status` is an error. `subject`, usually a path, opens the message.
inline void check(const Status& status, std::string_view subject = {}) {
  if (status.ok()) return;
  throw Failure(std::string(subject) + (subject.empty() ? "" : ": ") + status.message());
}

template <class T>
T unwrap(Result<T> result, std::string_view subject = {}) {
  check(result.status(), subject);
  return std::move(*result);
}

}  // namespace shears
