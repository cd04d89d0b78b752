// Mutations that know the formats of GGUF and JSON.
#include <algorithm>

#include "runtime/model/gguf.h"
#include "tests/fuzz/target.h"
#include "tests/support/gguf_fields.h"

namespace shears::fuzz {
namespace {

std::span<std::byte> writable(std::string& file) { return std::as_writable_bytes(std::span(file)); }

size_t padded(size_t bytes) {
  return (bytes + kGgufAlignment - 1) / kGgufAlignment * kGgufAlignment;
}

// The tensors' data moves with the header's end.
void mutate_string(std::string& file, const GgufField& length, size_t header_bytes) {
  const auto size = static_cast<size_t>(length.get(writable(file)));
  std::string text = file.substr(length.offset + length.size, size);
  mutate_bytes(text, 32);
  std::string header = file.substr(0, header_bytes);
  header.replace(length.offset + length.size, size, text);
  length.set(writable(header), text.size());
  header.resize(padded(header.size()));
  file.replace(0, padded(header_bytes), header);
}

void mutate_number(std::string& file, const GgufField& field, Random& random) {
  const uint64_t sound = field.get(writable(file));
  std::string bytes = file.substr(field.offset, field.size);
  mutate_bytes(bytes, 0);
  file.replace(field.offset, bytes.size(), bytes);
  const uint64_t values[] = {field.get(writable(file)), below(48, random),
                             uint64_t{1} << below(8 * field.size, random),
                             one_of(boundary_values(field, sound), random)};
  field.set(writable(file), one_of(values, random));
}

}  // namespace

void mutate_gguf(std::string& file, Random& random) {
  if (!Gguf::parse(bytes_of(file)).ok()) return mutate_bytes(file, 8);
  const std::vector<GgufField> fields = gguf_fields(bytes_of(file));
  // Most fields describe tensors, and few changes to those get far.
  const GgufField field = fields[below(1 + below(fields.size(), random), random)];
  if (field.kind != GgufField::Kind::length) return mutate_number(file, field, random);
  const GgufField& last = fields.back();
  const uint64_t tail = last.kind == GgufField::Kind::length ? last.get(writable(file)) : 0;
  mutate_string(file, field, last.offset + last.size + static_cast<size_t>(tail));
}

namespace {

constexpr std::string_view kValues =
    R"(null true false 0 1 2 3 7 16 32 64 255 256 65535 65536 -1 -0.0 0.5 -2.75 1e-7 1e15 1e38 )"
    R"(1e308 5e-324 2147483648 4294967295 4294967328 999999999999999999 9223372036854775807 )"
    R"(-9223372036854775808 18446744073709551615 "" "\u0000" "\ud83d\ude00\"\n" [] [0,1] [[]] )"
    R"([{},true] {} {"a":{}})";

std::string one_word(std::string_view words, Random& random) {
  const size_t start = words.rfind(' ', below(words.size(), random)) + 1;
  return std::string(words.substr(start, words.find(' ', start) - start));
}

// Where the value or member at `start` ends.
size_t end_of(std::string_view text, size_t start) {
  size_t depth = 0;
  bool in_string = false;
  for (size_t i = start; i < text.size(); ++i) {
    const char c = text[i];
    if (c == '"') in_string = !in_string;
    if (in_string) {
      if (c == '\\') ++i;
    } else if (c == '[' || c == '{') {
      ++depth;
    } else if (c == ',' || c == ']' || c == '}') {
      if (depth == 0) return i;
      if (c != ',') --depth;
    }
  }
  return text.size();
}

// The place after one of `marks`, or the start.
size_t after_one_of(std::string_view marks, std::string_view text, Random& random) {
  return text.find_last_of(marks, below(text.size(), random)) + 1;
}

std::string new_value(std::string_view text, std::string_view old, std::string_view words,
                      Random& random) {
  switch (below(6, random)) {
    case 0:
      return '"' + one_word(words, random) + '"';
    case 1: {
      const size_t start = after_one_of(":", text, random);
      return std::string(text.substr(start, end_of(text, start) - start));
    }
    case 2: {
      const std::string list = '[' + std::string(old) + ',' + one_word(kValues, random) + ']';
      return "{\"" + one_word(words, random) + "\":" + std::string(below(2, random) ? old : list) +
             '}';
    }
    case 3: {
      std::string value(old);
      mutate_bytes(value, 8);
      return value;
    }
    default:
      return one_word(kValues, random);
  }
}

}  // namespace

void mutate_json(std::string& text, std::string_view words, Random& random) {
  if (text.empty()) text = R"({"a":0})";
  const size_t action = below(4, random);
  if (action == 0) {
    const size_t start = after_one_of("{", text, random);
    const bool is_alone = end_of(text, start) == start;
    text.insert(start, '"' + one_word(words, random) +
                           "\":" + new_value(text, "{}", words, random) + (is_alone ? "" : ","));
  } else if (action == 1) {
    const size_t start = after_one_of(",", text, random);
    if (start == 0) return;
    const std::string item = text.substr(start - 1, end_of(text, start) - start + 1);
    text.replace(start - 1, item.size(), below(4, random) == 0 ? item + item : "");
  } else {
    const size_t start = after_one_of(":[", text, random);
    const std::string old = text.substr(start, end_of(text, start) - start);
    text.replace(start, old.size(), new_value(text, old, words, random));
  }
}

}  // namespace shears::fuzz
