// The text that a conversation is to read, a piece at a time: that of a flag, of files or of a
// pipe.
#pragma once

#include <array>
#include <cstdint>
#include <cstdio>
#include <deque>
#include <memory>
#include <optional>
#include <span>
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
  // Of several files, each stands under its name.
  Document(std::span<const std::string> paths, const TextInputOptions& options);

  // Passes over the start of the text if it is the marked one. Otherwise read() starts from the
  // beginning. Since a pipe cannot go back, what was compared then comes from a temporary file.
  bool skip_if_it_starts_with(const TextMark& start);
  // Throws a Failure if all files are empty, or one does not start as a text. It takes nothing.
  void require_text();
  // The next piece, valid until the next call. It is empty only at the end.
  std::string_view read(uint64_t max_bytes = UINT64_MAX);

  bool has_ended() const { return has_ended_; }
  // That of all that was read or passed over.
  TextMark mark() const { return {bytes_, hash_.value()}; }
  bool has_files() const { return !files_.empty(); }
  // Both count the bytes of its files as they are stored. The total is 0 if it is not known.
  uint64_t bytes_read() const;
  uint64_t total_bytes() const;

 private:
  struct File {
    File(std::string given, const TextInputOptions& options)
        : path(std::move(given)), input(std::in_place, path, options) {}

    std::string path;
    std::optional<TextInput> input;
    std::string heading;
    bool is_headed = false;
    std::string_view first_piece;  // If it was looked at, and not yet read.
  };

  std::string_view next_piece();

  std::string_view text_;
  TextInputOptions options_;
  std::deque<File> files_;
  size_t file_ = 0;
  bool is_checked_ = false;
  std::string_view piece_;  // What is left of the last.
  std::unique_ptr<std::FILE, int (*)(std::FILE*)> compared_{nullptr, std::fclose};
  std::array<char, 4096> replayed_{};
  bool has_ended_ = false;
  uint64_t bytes_ = 0;
  Hash hash_;
};

}  // namespace shears
