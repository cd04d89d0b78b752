// Settings that come from environment variables.
#pragma once

#include <cstdlib>
#include <string>

namespace shears {

// The variable's value, or `fallback` if it is unset or empty.
inline std::string setting(const char* variable, const std::string& fallback = "") {
  const char* value = std::getenv(variable);
  return value != nullptr && *value != '\0' ? value : fallback;
}

}  // namespace shears
