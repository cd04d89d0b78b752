// A command's flags, as a table that binds each name to a variable.
#pragma once

#include <cstdint>
#include <cstdlib>
#include <functional>
#include <optional>
#include <span>
#include <string>
#include <vector>

namespace shears {

// Names are listed with commas: "-c,--ctx-size". A name without dashes is a positional argument.
// Several letters may follow one dash, as in llama.cpp's "-ctk". The value that a variable has when
// it is added is shown as its default.
class Flags {
 public:
  struct Flag {
    std::string names;
    std::string value_name;  // Empty for a switch.
    std::string help;
    std::string section;
    std::function<void(const std::string&)> set;  // It throws UsageError for a bad value.
    bool repeats = false;
  };

  // Later flags are listed under `title`.
  void section(std::string title) { section_ = std::move(title); }

  void toggle(std::string names, bool& target, std::string help);
  void text(std::string names, std::string value_name, std::string& target, std::string help);
  void text(std::string names, std::string value_name, std::optional<std::string>& target,
            std::string help);
  void count(std::string names, size_t& target, size_t min, size_t max, std::string help);
  void count(std::string names, std::optional<size_t>& target, size_t min, size_t max,
             std::string help);
  void real(std::string names, float& target, float min, float max, std::string help);
  // Values with commas between them, which replace those that `target` has.
  template <class T, class Parse>
  void list(const std::string& names, const std::string& value_name, std::vector<T>& target,
            const std::string& help, Parse parse_part) {
    custom(names, value_name + ",...", help, [&target, parse_part](const std::string& value) {
      target.clear();
      for (const std::string& part : split_at_commas(value)) target.push_back(parse_part(part));
    });
  }
  void counts(const std::string& names, std::vector<size_t>& target, std::string help);
  void custom(std::string names, std::string value_name, std::string help,
              std::function<void(const std::string&)> set, bool repeats = false);
  // Sets `given` if the flag that was added last is used.
  void note_use(bool& given);

  // Sets the variables, or throws UsageError. Returns false if it printed the help instead.
  bool parse(const std::string& command, const std::string& description,
             std::span<const char* const> arguments);
  // Those that were parsed.
  std::span<const char* const> arguments() const { return arguments_; }

 private:
  static std::vector<std::string> split_at_commas(const std::string& text);

  std::string section_ = "Options";
  std::vector<Flag> flags_;
  std::span<const char* const> arguments_;
};

// Each throws UsageError unless all of `text` is such a value.
int64_t parse_integer(const std::string& text, int64_t min, int64_t max);
uint64_t parse_bytes(const std::string& text);  // "64M", "1.5G" or plain bytes.

// Resolves \n, \r, \t and a backslash before a quote or another backslash.
void unescape(std::string& text);

// An environment variable's value, or `fallback` if it is unset or empty.
inline std::string setting(const char* variable, const std::string& fallback = "") {
  const char* value = std::getenv(variable);
  return value != nullptr && *value != '\0' ? value : fallback;
}

}  // namespace shears
