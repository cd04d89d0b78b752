// An object in a request, read so that every error names the field, and no field goes unnoticed.
#pragma once

#include <cstdint>
#include <initializer_list>
#include <nlohmann/json_fwd.hpp>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace shears {

// A field that is null counts as missing. Each function throws HttpError for a wrong value.
class Fields {
 public:
  using Json = nlohmann::ordered_json;

  // `path` names the object, which must outlive this. It is empty for the whole body.
  Fields(const Json& object, std::string path);

  const Json& json() const { return *object_; }
  std::string path_of(std::string_view name) const;

  // Null if it is missing.
  const Json* find(const char* name);
  const Json& require(const char* name);
  const std::string& text(const char* name);
  // Empty if it is missing.
  std::string optional_text(const char* name);
  // Its number of elements, which is 0 if it is missing.
  size_t array(const char* name, size_t max = SIZE_MAX);
  std::optional<Fields> object(const char* name);
  Fields require_object(const char* name) { return {require(name), path_of(name)}; }
  // The element of the field's array, as an object.
  Fields element(const char* name, size_t index);
  bool boolean(const char* name, bool fallback);
  float real(const char* name, float fallback, int min, int max);
  int64_t integer(const char* name, int64_t fallback, int64_t min, int64_t max);

  // For those that change no result.
  void ignore(std::initializer_list<const char*> names);
  // For a feature that we lack: only values that ask for nothing pass, each spelled in JSON.
  void allow_only(const char* name, std::initializer_list<const char*> neutral);
  // Refuses any field that was not asked for.
  void finish() const;

  [[noreturn]] void refuse(std::string_view name, const std::string& why,
                           const char* code = "invalid_value") const;

 private:
  const Json* object_;
  std::string path_;
  std::vector<std::string_view> known_;
};

// Throws HttpError.
Fields::Json parse_body(std::string_view body);

}  // namespace shears
