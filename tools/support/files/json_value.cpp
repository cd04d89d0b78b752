#include "tools/support/files/json_value.h"

#include <cmath>
#include <nlohmann/json.hpp>

#include "tools/support/files/input_file.h"
#include "tools/support/files/json_text.h"
#include "tools/support/program/failure.h"

namespace shears {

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
  if (!is_null() && *node_ != nlohmann::json::parse(json)) refuse("Shears lacks " + feature);
}

void JsonValue::refuse(const std::string& reason) const {
  const Printable value(node_ == nullptr ? "missing" : node_->dump());
  throw Failure(source() + ": " + Printable(field_).c_str() + " is " + value.c_str() + "; " +
                reason);
}

}  // namespace shears
