#include "tools/support/files/json_text.h"

#include <array>
#include <nlohmann/json.hpp>

#include "runtime/base/limits.h"
#include "tools/support/program/failure.h"

namespace shears {
namespace {

// Printing and comparing recurse, so the bounds are checked before anything is built. Returns
// the number of members that the outermost object spells out.
size_t check_bounds(std::string_view text, const std::string& source, size_t max_members) {
  std::array<size_t, limits::kJsonDepth + 1> members{};  // Of each object that is open.
  size_t depth = 0;
  bool in_string = false;
  for (size_t i = 0; i < text.size(); ++i) {
    const char c = text[i];
    // The parser would take it for the end.
    if (c == '\0') throw Failure(source + ": this is not valid JSON: it has a NUL byte");
    if (c == '"') in_string = !in_string;
    if (in_string) {
      if (c == '\\') ++i;
    } else if (c == '[' || c == '{') {
      if (++depth > limits::kJsonDepth) {
        throw Failure(source + ": the JSON is nested deeper than the limit of " +
                      std::to_string(limits::kJsonDepth));
      }
      members[depth] = 0;
    } else if (c == ']' || c == '}') {
      if (depth > 0) --depth;
    } else if (c == ':' && ++members[depth] > max_members) {
      throw Failure(source + ": an object has more members than the limit of " +
                    std::to_string(max_members));
    }
  }
  return members[1];
}

// The parser's message, without its code in front or the raw input that it quotes.
std::string reason_of(const nlohmann::json::exception& error) {
  std::string_view text = error.what();
  text.remove_prefix(text.find("] ") + 2);
  return std::string(text.substr(0, std::min(text.find("; last read"), text.find(" parsing '"))));
}

template <class Json>
Json parse(std::string_view text, const std::string& source, size_t max_members) {
  check_bounds(text, source, max_members);
  try {
    return Json::parse(text);
  } catch (const nlohmann::json::exception& error) {
    throw Failure(source + ": this is not valid JSON: " + reason_of(error));
  }
}

}  // namespace

nlohmann::json parse_json(std::string_view text, const std::string& source) {
  return parse<nlohmann::json>(text, source, SIZE_MAX);
}

nlohmann::ordered_json parse_ordered_json(std::string_view text, const std::string& source) {
  return parse<nlohmann::ordered_json>(text, source, limits::kOrderedMembers);
}

size_t count_members(std::string_view object) { return check_bounds(object, "", SIZE_MAX); }

}  // namespace shears
