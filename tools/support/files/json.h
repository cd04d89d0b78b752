// The one place where JSON is parsed and written.
#pragma once

#include <cstdint>
#include <filesystem>
#include <memory>
#include <nlohmann/json_fwd.hpp>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "tools/support/program/limits.h"

namespace shears {

// Each throws a Failure, which `source` opens, for text that is not JSON or nests too deep.
nlohmann::json parse_json(std::string_view text, const std::string& source);
// Objects keep their order. They are searched from end to end, so their size is bounded too.
nlohmann::ordered_json parse_ordered_json(std::string_view text, const std::string& source);

enum class JsonStyle {
  one_line,
  indented,
  indented_ascii,  // No string in it can drive a terminal.
};

// Bytes of a string that are not UTF-8 become U+FFFD, so no file or model can make it throw.
std::string dump_json(const nlohmann::json& json, JsonStyle style = JsonStyle::one_line);
std::string dump_json(const nlohmann::ordered_json& json, JsonStyle style = JsonStyle::one_line);

// Of an object that was parsed. A name that it repeats counts each time.
size_t count_members(std::string_view object);

// A value in a document, which it keeps alive. Every error names the file, the field and its value.
// A field that is missing reads as null, and so does every field of null. Asking for a value as
// another type than it has throws a Failure.
class JsonValue {
 public:
  // `source` opens each message about the document, which must be an object.
  static JsonValue parse(std::string_view text, const std::string& source);
  static JsonValue read(const std::filesystem::path& path);
  // An empty object if there is no such file.
  static JsonValue read_optional(const std::filesystem::path& path);

  const std::string& source() const;
  bool is_null() const;
  bool is_string() const;
  bool is_array() const;

  JsonValue operator[](const std::string& key) const;
  JsonValue otherwise(const JsonValue& fallback) const { return is_null() ? fallback : *this; }
  std::vector<JsonValue> elements(size_t max = limits::kJsonElements) const;
  std::vector<std::string> keys() const;

  const std::string& string() const;
  uint64_t integer() const;  // Not negative.
  uint64_t integer(uint64_t fallback) const { return is_null() ? fallback : integer(); }
  double real(double fallback) const;
  bool boolean(bool fallback) const;

  // Refuses any value but null and the one that `json` spells, as asking for `feature`.
  void require(std::string_view json, const std::string& feature) const;
  // Throws "FILE: FIELD is VALUE; REASON".
  [[noreturn]] void refuse(const std::string& reason) const;

 private:
  struct Document;

  JsonValue(std::shared_ptr<const Document> document, const nlohmann::json* node, std::string field)
      : document_(std::move(document)), node_(node), field_(std::move(field)) {}

  std::shared_ptr<const Document> document_;
  const nlohmann::json* node_;  // Null if the field is missing.
  std::string field_;
};

}  // namespace shears
