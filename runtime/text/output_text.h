// Turns the pieces of generated tokens into text that is safe to show, and finds stop strings.
#pragma once

#include <span>
#include <string_view>

#include "runtime/base/arena.h"
#include "runtime/base/state_file.h"
#include "runtime/base/status.h"

namespace shears {

// Only whole UTF-8 characters come out, with U+FFFD for bytes that make none. Text that may be the
// start of a stop string is held until that is settled. The result does not depend on how the bytes
// were divided into pieces.
class OutputText {
 public:
  explicit OutputText(Arena& arena);
  // Starts a reply. `stops` are copied. A failure changes nothing.
  Status reset(std::span<const std::string_view> stops = {});
  // Starts another, with the same stops.
  void restart();
  void copy_from(const OutputText& other);
  static Status validate(std::span<const std::string_view> stops);
  static Status validate_count(size_t stops);

  // Takes a Tokenizer::piece() and gives the text that is now settled, valid until the next call.
  // After the `last` piece, no stop string can still come.
  std::string_view push(std::string_view piece, bool last = false);
  // Gives all that is still held, at the end of a reply.
  std::string_view flush();

  bool is_part_of_a_stop(std::string_view text) const;
  // Whether a stop string came. Neither it nor anything after it is ever given.
  bool stopped() const;

  // What is held is saved only if a reply is `under_way`.
  void save(StateWriter& out, bool under_way) const;
  void load(StateReader& in);

 private:
  struct State;

  void drop_given_text();
  void push_byte(char byte);
  void append(std::string_view character);
  size_t undecided_bytes() const;
  std::string_view give(size_t size);

  State* state_;
};

}  // namespace shears
