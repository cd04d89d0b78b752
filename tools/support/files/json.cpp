#include "tools/support/files/json.h"

#include <array>
#include <cmath>
#include <nlohmann/json.hpp>

#include "tools/support/files/characters.h"
#include "tools/support/files/input_file.h"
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

// Names what people and Python often write, and JSON lacks. `byte` counts from 1.
const char* hint_at(std::string_view text, size_t byte) {
  const std::string_view rest = text.substr(std::min(byte - 1, text.size()));
  if (rest.starts_with("//") || rest.starts_with("/*") || rest.starts_with('#'))
    return "; JSON has no comments";
  if (rest.starts_with("```")) return "; remove the Markdown fence around it";
  if (rest.starts_with("NaN") || rest.starts_with("Infinity"))
    return "; JSON has no NaN or Infinity";
  const bool after_comma = trimmed(text.substr(0, text.size() - rest.size())).ends_with(',');
  const bool closes = rest.starts_with('}') || rest.starts_with(']');
  return after_comma && closes ? "; remove the comma before it" : "";
}

template <class Json>
Json parse(std::string_view text, const std::string& source, size_t max_members) {
  check_bounds(text, source, max_members);
  try {
    return Json::parse(text);
  } catch (const nlohmann::json::parse_error& error) {
    throw Failure(source + ": this is not valid JSON: " + reason_of(error) +
                  hint_at(text, error.byte));
  } catch (const nlohmann::json::exception& error) {
    throw Failure(source + ": this is not valid JSON: " + reason_of(error));
  }
}

template <class Json>
std::string dump(const Json& json, JsonStyle style) {
  return json.dump(style == JsonStyle::one_line ? -1 : 2, ' ', style == JsonStyle::indented_ascii,
                   Json::error_handler_t::replace);
}

}  // namespace

nlohmann::json parse_json(std::string_view text, const std::string& source) {
  return parse<nlohmann::json>(text, source, SIZE_MAX);
}

nlohmann::ordered_json parse_ordered_json(std::string_view text, const std::string& source) {
  return parse<nlohmann::ordered_json>(text, source, limits::kOrderedMembers);
}

std::string dump_json(const nlohmann::json& json, JsonStyle style) { return dump(json, style); }

std::string dump_json(const nlohmann::ordered_json& json, JsonStyle style) {
  return dump(json, style);
}

size_t count_members(std::string_view object) { return check_bounds(object, "", SIZE_MAX); }

struct JsonValue::Document {
  Document(nlohmann::json json, std::string name)
      : root(std::move(json)), source(std::move(name)) {}

  nlohmann::json root;
  std::string source;
};

JsonValue JsonValue::parse(std::string_view text, const std::string& source) {
  const auto document = std::make_shared<Document>(parse_json(text, source), source);
  if (!document->root.is_object()) {
    throw Failure(source + ": the JSON is of the type " + document->root.type_name() +
                  "; expected an object");
  }
  return {document, &document->root, ""};
}

JsonValue JsonValue::read(const std::filesystem::path& path) {
  return parse(read_text_file(path), path.string());
}

JsonValue JsonValue::read_optional(const std::filesystem::path& path) {
  return is_present(path) ? read(path) : parse("{}", path.string());
}

const std::string& JsonValue::source() const { return document_->source; }
bool JsonValue::is_null() const { return node_ == nullptr || node_->is_null(); }
bool JsonValue::is_string() const { return node_ != nullptr && node_->is_string(); }
bool JsonValue::is_array() const { return node_ != nullptr && node_->is_array(); }

JsonValue JsonValue::operator[](const std::string& key) const {
  if (!is_null() && !node_->is_object()) refuse("expected an object");
  const nlohmann::json* child = !is_null() && node_->contains(key) ? &(*node_)[key] : nullptr;
  return {document_, child, field_.empty() ? key : field_ + "." + key};
}

std::vector<JsonValue> JsonValue::elements(size_t max) const {
  if (!is_array()) refuse("expected an array");
  if (node_->size() > max) refuse("the limit is " + std::to_string(max) + " elements");
  std::vector<JsonValue> list;
  list.reserve(node_->size());
  for (const nlohmann::json& element : *node_) {
    list.push_back({document_, &element, field_ + "[" + std::to_string(list.size()) + "]"});
  }
  return list;
}

std::vector<std::string> JsonValue::keys() const {
  if (is_null() || !node_->is_object()) refuse("expected an object");
  std::vector<std::string> list;
  list.reserve(node_->size());
  for (const auto& member : node_->items()) list.push_back(member.key());
  return list;
}

const std::string& JsonValue::string() const {
  if (!is_string()) refuse("expected a string");
  return node_->get_ref<const std::string&>();
}

uint64_t JsonValue::integer() const {
  if (!is_null() && node_->is_number_unsigned()) return node_->get<uint64_t>();
  // Python writes one that came from a division as 4096.0.
  const double value = !is_null() && node_->is_number_float() ? node_->get<double>() : -1;
  if (value >= 0 && value < 0x1p53 && value == std::floor(value))
    return static_cast<uint64_t>(value);
  refuse("expected a whole number of at least 0");
}

double JsonValue::real(double fallback) const {
  if (is_null()) return fallback;
  if (!node_->is_number()) refuse("expected a number");
  return node_->get<double>();
}

bool JsonValue::boolean(bool fallback) const {
  if (is_null()) return fallback;
  if (!node_->is_boolean()) refuse("expected true or false");
  return node_->get<bool>();
}

void JsonValue::require(std::string_view json, const std::string& feature) const {
  if (!is_null() && *node_ != parse_json(json, feature)) refuse("Shears lacks " + feature);
}

void JsonValue::refuse(const std::string& reason) const {
  const Printable value(node_ == nullptr ? "missing" : dump_json(*node_));
  throw Failure(source() + ": " + Printable(field_).c_str() + " is " + value.c_str() + "; " +
                reason);
}

}  // namespace shears
