#include "tools/support/files/line_input.h"

#include <array>
#include <utility>

#include "runtime/base/utf8.h"
#include "tools/support/program/limits.h"

namespace shears {

LineInput::LineInput(const std::string& path) : input_(path), decoder_(input_) {
  text_.reserve(limits::kLineBytes);
}

std::optional<Line> LineInput::next(int milliseconds) {
  if (std::exchange(given_, false)) {
    text_.clear();
    problem_.clear();
    decoder_.forget_guess();
  }
  while (!given_ && !ended_ && input_.ready(1, milliseconds)) {
    if (!std::exchange(started_, true)) decoder_.start();
    given_ = take_character();
  }
  if (!given_) return std::nullopt;
  return Line{problem_.empty() ? std::string_view(text_) : "", problem_};
}

bool LineInput::take_character() {
  const bool after_carriage_return = std::exchange(after_carriage_return_, false);
  std::optional<char32_t> character;
  try {
    character = decoder_.next();
  } catch (const Undecodable& error) {
    if (problem_.empty()) problem_ = error.what();
    decoder_.skip();
    return false;
  }
  ended_ = !character;
  if (ended_) return !text_.empty() || !problem_.empty();
  after_carriage_return_ = *character == '\r';
  if (*character == '\r' || *character == '\n') return *character == '\r' || !after_carriage_return;

  std::array<char, kUtf8Bytes> bytes{};
  const size_t size = write_utf8(*character, bytes.data());
  if (text_.size() + size <= limits::kLineBytes) {
    text_.append(bytes.data(), size);
  } else if (problem_.empty()) {
    problem_ =
        "the line is longer than the limit of " + std::to_string(limits::kLineBytes) + " bytes";
  }
  return false;
}

}  // namespace shears
