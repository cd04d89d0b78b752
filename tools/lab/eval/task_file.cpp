#include "tools/lab/eval/task_file.h"

#include "runtime/base/limits.h"
#include "tools/support/files/characters.h"
#include "tools/support/program/console.h"
#include "tools/support/program/failure.h"

namespace shears {
namespace {

[[noreturn]] void refuse_length(const std::string& what, size_t limit) {
  throw Failure(what + " is longer than the limit of " + SizeText(limit).c_str());
}

}  // namespace

std::string_view read_within_limit(TextInput& input) {
  const std::string_view piece = input.read();
  if (input.bytes_read() > limits::kTaskBytes) refuse_length(input.name(), limits::kTaskBytes);
  return piece;
}

TaskFile::TaskFile(const std::string& path) : input_(path) {
  skip_blanks();
  if (peek() == kEnd) throw Failure(name() + " is empty");
  is_json_ = peek() == '{' || peek() == '[';
}

char TaskFile::peek() {
  if (piece_.empty()) piece_ = read_within_limit(input_);
  return piece_.empty() ? kEnd : piece_.front();
}

char TaskFile::take() {
  const char byte = peek();
  if (byte != kEnd) piece_.remove_prefix(1);
  if (byte == '\n') ++line_number_;
  return byte;
}

void TaskFile::take_into(Line& line) {
  if (line.text.size() == limits::kItemBytes) {
    refuse_length(line.place + ": this item", limits::kItemBytes);
  }
  if (peek() != kEnd) line.text += take();
}

void TaskFile::skip_blanks() {
  while (kAsciiSpaces.find(peek()) != std::string_view::npos) take();
}

bool TaskFile::skip(char wanted) {
  skip_blanks();
  return peek() == wanted && take() == wanted;
}

std::optional<TaskFile::Line> TaskFile::next_line() {
  if (skip(kEnd)) return std::nullopt;
  Line line{place(), ""};
  while (peek() != kEnd && peek() != '\n') take_into(line);
  return line;
}

// It only finds the end: the parser says what is wrong on the way there.
TaskFile::Line TaskFile::read_object() {
  Line object{place(), ""};
  bool in_string = false;
  for (int depth = 0; peek() != kEnd && (depth > 0 || object.text.empty());) {
    const char byte = peek();
    take_into(object);
    if (byte == '"') in_string = !in_string;
    if (in_string && byte == '\n') break;
    if (in_string && byte == '\\') take_into(object);
    if (!in_string) depth += (byte == '{' ? 1 : 0) - (byte == '}' ? 1 : 0);
  }
  return object;
}

std::optional<JsonValue> TaskFile::next_record() {
  in_array_ = in_array_ || skip('[');
  skip(',');
  in_array_ = in_array_ && !skip(']');
  if (skip(kEnd)) {
    if (in_array_) throw Failure(name() + " is cut off: its array has no end");
    if (records_ == 0) throw Failure(name() + " has no items");
    return std::nullopt;
  }
  ++records_;
  if (peek() != '{') {
    const Line line = *next_line();
    throw Failure(line.place + ": found '" + Printable(line.text).c_str() +
                  "'; expected a JSON object");
  }
  const Line object = read_object();
  return JsonValue::parse(object.text, object.place);
}

}  // namespace shears
