// The text that a conversation is to read, a piece at a time: that of a flag, a file or a pipe.
#pragma once

#include <array>
#include <cstdint>
#include <cstdio>
#include <memory>
#include <optional>
#include <string>
#include <string_view>

#include "runtime/base/hash.h"
#include "tools/support/files/text_input.h"

namespace shears {

// Stands for the start of a text.
struct TextMark {
  bool operator==(const TextMark&) const = default;

  uint64_t bytes = 0;
  uint64_t hash = Hash().value();
};

class Document {
 public:
  // `text` must outlive it.
  explicit Document(std::string_view text) : text_(text), piece_(text) {}
  Document(const std::string& path, const TextInputOptions& options)
      : path_(path), options_(options) {
    input_.emplace(path, options);
  }

  // Passes over the start of the text if it is the marked one. Otherwise read() starts from the
  // beginning. Since a pipe cannot go back, what was compared then comes from a temporary file.
  bool skip_if_it_starts_with(const TextMark& start);
  // Throws a Failure if a file is empty, or does not start as a text. It takes nothing.
  void require_text();
  // The next piece, valid until the next call. It is empty only at the end.
  std::string_view read(uint64_t max_bytes = UINT64_MAX);

  bool has_ended() const { return has_ended_; }
  // That of all that was read or passed over.
  TextMark mark() const { return {bytes_, hash_.value()}; }
  // Null for the text of a flag.
  const TextInput* input() const { return input_ ? &*input_ : nullptr; }

 private:
  std::string_view text_;
  std::string path_;
  TextInputOptions options_;
  std::optional<TextInput> input_;
  std::string_view piece_;  // What is left of the input's last.
  std::unique_ptr<std::FILE, int (*)(std::FILE*)> compared_{nullptr, std::fclose};
  std::array<char, 4096> replayed_{};
  bool has_ended_ = false;
  uint64_t bytes_ = 0;
  Hash hash_;
};

}  // namespace shears
