#include "tools/server/fields.h"

#include <algorithm>
#include <cmath>
#include <nlohmann/json.hpp>

#include "tools/server/http_error.h"
#include "tools/support/files/json.h"
#include "tools/support/program/failure.h"

namespace shears {
namespace {

// Some clients write 64 as 64.0.
std::optional<int64_t> whole_number_in(const Fields::Json& value) {
  if (value.is_number_float()) {
    const auto real = value.get<double>();
    if (real != std::trunc(real) || std::abs(real) >= 0x1p53) return std::nullopt;
    return static_cast<int64_t>(real);
  }
  const bool too_large = value.is_number_unsigned() && value.get<uint64_t>() > INT64_MAX;
  if (!value.is_number_integer() || too_large) return std::nullopt;
  return value.get<int64_t>();
}

}  // namespace

Fields::Fields(const Json& object, std::string path) : object_(&object), path_(std::move(path)) {
  if (object.is_object()) return;
  throw HttpError(400, "invalid_type", (path_.empty() ? "the body" : path_) + " must be an object",
                  path_);
}

const Fields::Json* Fields::find(const char* name) {
  known_.emplace_back(name);
  const auto found = object_->find(name);
  return found == object_->end() || found->is_null() ? nullptr : &*found;
}

const Fields::Json& Fields::require(const char* name) {
  if (const Json* value = find(name)) return *value;
  refuse(name, "is missing", "missing_required_parameter");
}

const std::string& Fields::text(const char* name) {
  const Json& value = require(name);
  if (!value.is_string()) refuse(name, "must be a string");
  return value.get_ref<const std::string&>();
}

std::string Fields::optional_text(const char* name) {
  return find(name) == nullptr ? "" : text(name);
}

size_t Fields::array(const char* name, size_t max) {
  const Json* value = find(name);
  if (value == nullptr) return 0;
  if (!value->is_array()) refuse(name, "must be an array");
  if (value->size() > max)
    refuse(name, "has more than the limit of " + std::to_string(max) + " elements");
  return value->size();
}

std::optional<Fields> Fields::object(const char* name) {
  const Json* value = find(name);
  return value == nullptr ? std::nullopt : std::optional(Fields(*value, path_of(name)));
}

Fields Fields::element(const char* name, size_t index) {
  return {(*object_)[name][index], path_of(name) + "[" + std::to_string(index) + "]"};
}

bool Fields::boolean(const char* name, bool fallback) {
  const Json* value = find(name);
  if (value == nullptr) return fallback;
  if (!value->is_boolean()) refuse(name, "must be true or false");
  return value->get<bool>();
}

float Fields::real(const char* name, float fallback, int min, int max) {
  const Json* value = find(name);
  if (value == nullptr) return fallback;
  if (value->is_number() && value->get<double>() >= min && value->get<double>() <= max) {
    return value->get<float>();
  }
  refuse(name, "must be a number from " + std::to_string(min) + " to " + std::to_string(max));
}

int64_t Fields::integer(const char* name, int64_t fallback, int64_t min, int64_t max) {
  const Json* value = find(name);
  if (value == nullptr) return fallback;
  const std::optional<int64_t> number = whole_number_in(*value);
  if (number && *number >= min && *number <= max) return *number;
  refuse(name, "must be an integer from " + std::to_string(min) + " to " + std::to_string(max));
}

void Fields::ignore(std::initializer_list<const char*> names) {
  known_.insert(known_.end(), names.begin(), names.end());
}

void Fields::allow_only(const char* name, std::initializer_list<const char*> neutral) {
  const Json* value = find(name);
  const auto is_it = [&](const char* json) { return parse_ordered_json(json, name) == *value; };
  if (value == nullptr || std::ranges::any_of(neutral, is_it)) return;
  refuse(name, std::string("is not supported, other than as ") + *neutral.begin(),
         "unsupported_parameter");
}

void Fields::finish() const {
  for (const auto& [name, value] : object_->get_ref<const Json::object_t&>()) {
    if (value.is_null() || std::ranges::count(known_, name) > 0) continue;
    refuse(Printable(name).c_str(), "is not supported", "unsupported_parameter");
  }
}

void Fields::refuse(std::string_view name, const std::string& why, const char* code) const {
  throw HttpError(400, code, path_of(name) + " " + why, path_of(name));
}

std::string Fields::path_of(std::string_view name) const {
  return path_ + (path_.empty() ? "" : ".") + std::string(name);
}

Fields::Json parse_body(std::string_view body) {
  try {
    return parse_ordered_json(body, "the body");
  } catch (const Failure& failure) {
    throw HttpError(400, "invalid_json", failure.what());
  }
}

}  // namespace shears
