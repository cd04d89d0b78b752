// Errors as values: a code and a message in fixed storage, so that failing never allocates.
#pragma once

#include <array>
#include <cstdint>
#include <cstdio>
#include <cstring>
#include <functional>
#include <optional>
#include <string_view>
#include <utility>

namespace shears {

enum class Code : uint8_t {
  ok,
  bad_argument,      // The caller asked for something impossible.
  bad_file,          // A file is damaged, or is not what it should be.
  unsupported,       // A sound file needs a feature that this build or machine lacks.
  io,                // The system refused to open or read something.
  out_of_memory,     // The plan does not fit.
  cache_full,        // The cache has no room, and its policy is never to evict.
  not_finite,        // The model computed NaN or infinity.
  cancelled,         // The caller asked for the work to stop.
  busy,              // The engine is in another call.
  cannot_pin,        // The pins leave no room, or come too late.
  end_of_positions,  // The model has learned positions, and all are used.
  other_model,       // A saved state is of another model,
  other_options,     // or of a cache with another layout.
  paused,            // The call has reached its read limit.
  beyond_history,
};

class [[nodiscard]] Status {
 public:
  Status() { message_[0] = '\0'; }

  bool ok() const { return code_ == Code::ok; }
  Code code() const { return code_; }
  const char* message() const { return message_.data(); }

 private:
  friend Status fail(Code code, const char* format, ...);

  Code code_ = Code::ok;
  std::array<char, 383> message_;
};

// An error whose message names the thing, the value found and the value expected.
[[gnu::format(printf, 2, 3)]] Status fail(Code code, const char* format, ...);

// Code::io, in the system's words for an errno.
Status fail_with(int error);

// A value, or the error that prevented it.
template <class T>
class [[nodiscard]] Result {
 public:
  Result(T value) : value_(std::move(value)) {}
  Result(const Status& error) : status_(error) {}

  // A value too large to copy on a small stack is made here, filled in, and then kept or dropped.
  explicit Result(std::in_place_t /*tag*/) : value_(std::in_place) {}
  void keep_if(const Status& status) {
    status_ = status;
    if (!status.ok()) value_.reset();
  }

  bool ok() const { return value_.has_value(); }
  const Status& status() const { return status_; }

  T& operator*() { return *value_; }
  const T& operator*() const { return *value_; }
  T* operator->() { return &*value_; }
  const T* operator->() const { return &*value_; }

 private:
  std::optional<T> value_;
  Status status_;
};

// A number of bytes in the unit that suits it, such as "368.5 MiB".
class SizeText {
 public:
  explicit SizeText(uint64_t bytes);
  const char* c_str() const { return text_.data(); }

 private:
  std::array<char, 24> text_{};
};

// A string from a file, shortened and escaped so that a message may quote it to a terminal.
class Printable {
 public:
  explicit Printable(std::string_view text);
  const char* c_str() const { return text_.data(); }

 private:
  std::array<char, 96> text_{};
};

// The names of a table's rows, joined so that an error can say what is supported.
class NameList {
 public:
  // `name` is the member that names a row.
  template <class Table, class Member>
  NameList(const Table& table, Member name) {
    for (const auto& row : table) {
      const size_t used = std::strlen(text_.data());
      std::snprintf(&text_[used], text_.size() - used, "%s%s", used > 0 ? ", " : "",
                    std::invoke(name, row));
    }
  }

  const char* c_str() const { return text_.data(); }

 private:
  std::array<char, 192> text_{};
};

}  // namespace shears

// Returns from the enclosing function if `expression`, a Status, is an error.
#define SHEARS_TRY(expression)                                            \
  do {                                                                    \
    if (::shears::Status tried = (expression); !tried.ok()) return tried; \
  } while (false)

// Declares `name` as the value of `expression`, a Result, or returns its error.
#define SHEARS_LET(name, expression)                      \
  auto name##_result = (expression);                      \
  if (!name##_result.ok()) return name##_result.status(); \
  auto& name = *name##_result  // NOLINT(bugprone-macro-parentheses): it is a declarator
