#include "tools/support/program/flags.h"

#include <CLI/CLI.hpp>
#include <algorithm>
#include <charconv>
#include <cstdio>
#include <map>
#include <sstream>

#include "runtime/base/status.h"
#include "tools/support/program/failure.h"

namespace shears {
namespace {

std::string quoted(const std::string& text) {
  return std::string("'") + Printable(text).c_str() + "'";
}

std::string shortest(float value) {
  std::ostringstream text;
  text << value;
  return text.str();
}

size_t parse_count(const std::string& text, size_t min, size_t max) {
  const auto limit = static_cast<int64_t>(std::min<uint64_t>(max, INT64_MAX));
  return static_cast<size_t>(parse_integer(text, static_cast<int64_t>(min), limit));
}

// CLI11 allows one letter after a single dash, so it knows "-ctk" as "--ctk".
std::string respelled(const std::string& name) {
  return name.size() > 2 && name[0] == '-' && name[1] != '-' ? "-" + name : name;
}

std::string wrapped(const std::string& text, size_t indent) {
  constexpr size_t kColumns = 100;
  std::string lines;
  size_t column = indent;
  for (const std::string& word : CLI::detail::split(text, ' ')) {
    if (column > indent) {
      const bool fits = column + 1 + word.size() <= kColumns;
      lines += fits ? " " : "\n" + std::string(indent, ' ');
      column = fits ? column + 1 : indent;
    }
    lines += word;
    column += word.size();
  }
  return lines;
}

void print_help(const std::string& command, const std::string& description,
                const std::vector<Flags::Flag>& flags) {
  constexpr int kIndent = 32;
  std::printf("Usage: shears %s [options]", command.c_str());
  for (const Flags::Flag& flag : flags) {
    if (flag.names[0] != '-') std::printf(" %s", flag.value_name.c_str());
  }
  std::printf("\n\n%s\n", description.c_str());
  std::string section;
  for (const Flags::Flag& flag : flags) {
    if (flag.section != section) std::printf("\n%s:\n", flag.section.c_str());
    section = flag.section;
    std::string label = "  ";
    if (flag.names[0] == '-') label += CLI::detail::find_and_replace(flag.names, ",", ", ") + " ";
    label += flag.value_name;
    if (label.size() >= kIndent) label += "\n" + std::string(kIndent, ' ');
    std::printf("%-*s%s\n", kIndent, label.c_str(), wrapped(flag.help, kIndent).c_str());
  }
}

}  // namespace

int64_t parse_integer(const std::string& text, int64_t min, int64_t max) {
  int64_t value = 0;
  const char* end = text.data() + text.size();
  const auto [stop, error] = std::from_chars(text.data(), end, value);
  if (error == std::errc() && stop == end && value >= min && value <= max) return value;
  const std::string range = max == INT64_MAX
                                ? "of at least " + std::to_string(min)
                                : "from " + std::to_string(min) + " to " + std::to_string(max);
  throw UsageError(quoted(text) + " is not a whole number " + range);
}

uint64_t parse_bytes(const std::string& text) {
  double value = 0;
  const char* end = text.data() + text.size();
  const auto [stop, error] = std::from_chars(text.data(), end, value, std::chars_format::fixed);
  std::string unit(stop, end);
  for (char& c : unit) c = static_cast<char>(std::toupper(static_cast<unsigned char>(c)));

  double scale = unit.empty() || unit == "B" ? 1 : 0;
  double power = 1;
  for (const std::string prefix : {"K", "M", "G", "T"}) {
    power *= 1024;
    if (unit == prefix || unit == prefix + "B" || unit == prefix + "IB") scale = power;
  }
  const double bytes = value * scale;
  if (error == std::errc() && bytes >= 1 && bytes < 0x1p63) return static_cast<uint64_t>(bytes);
  throw UsageError(quoted(text) + " is not a size such as 64M, 1.5G or 1000000");
}

void unescape(std::string& text) {
  constexpr std::string_view kLetters = "nrt'\"\\";
  constexpr std::string_view kMeanings = "\n\r\t'\"\\";
  for (size_t i = 0; i + 1 < text.size(); ++i) {
    const size_t letter = text[i] == '\\' ? kLetters.find(text[i + 1]) : std::string::npos;
    if (letter != std::string::npos) text.replace(i, 2, 1, kMeanings[letter]);
  }
}

void Flags::custom(std::string names, std::string value_name, std::string help,
                   std::function<void(const std::string&)> set, bool repeats) {
  flags_.push_back({std::move(names), std::move(value_name), std::move(help), section_,
                    std::move(set), repeats});
}

void Flags::note_use(bool& given) {
  flags_.back().set = [set = flags_.back().set, &given](const std::string& value) {
    set(value);
    given = true;
  };
}

void Flags::toggle(std::string names, bool& target, std::string help) {
  custom(std::move(names), "", std::move(help), [&target](const std::string&) { target = true; });
}

void Flags::text(std::string names, std::string value_name, std::string& target, std::string help) {
  if (!target.empty()) help += " (default: " + target + ")";
  custom(std::move(names), std::move(value_name), std::move(help),
         [&target](const std::string& value) { target = value; });
}

void Flags::text(std::string names, std::string value_name, std::optional<std::string>& target,
                 std::string help) {
  custom(std::move(names), std::move(value_name), std::move(help),
         [&target](const std::string& value) { target = value; });
}

void Flags::count(std::string names, size_t& target, size_t min, size_t max, std::string help) {
  help += " (default: " + std::to_string(target) + ")";
  custom(std::move(names), "N", std::move(help),
         [=, &target](const std::string& value) { target = parse_count(value, min, max); });
}

void Flags::count(std::string names, std::optional<size_t>& target, size_t min, size_t max,
                  std::string help) {
  custom(std::move(names), "N", std::move(help),
         [=, &target](const std::string& value) { target = parse_count(value, min, max); });
}

std::vector<std::string> Flags::split_at_commas(const std::string& text) {
  std::vector<std::string> parts;
  std::istringstream stream(text + ",");
  for (std::string part; std::getline(stream, part, ',');) parts.push_back(part);
  return parts;
}

void Flags::counts(const std::string& names, std::vector<size_t>& target, std::string help) {
  if (target.size() == 1) help += " (default: " + std::to_string(target[0]) + ")";
  list(names, "N", target, help,
       [](const std::string& part) { return parse_count(part, 0, INT32_MAX); });
}

void Flags::real(std::string names, float& target, float min, float max, std::string help) {
  help += " (default: " + shortest(target) + ")";
  custom(std::move(names), "X", std::move(help), [=, &target](const std::string& value) {
    const char* end = value.data() + value.size();
    const auto [stop, error] = std::from_chars(value.data(), end, target);
    if (error == std::errc() && stop == end && target >= min && target <= max) return;
    throw UsageError(quoted(value) + " is not a number from " + shortest(min) + " to " +
                     shortest(max));
  });
}

bool Flags::parse(const std::string& command, const std::string& description,
                  std::span<const char* const> arguments) {
  arguments_ = arguments;
  CLI::App app;
  app.allow_extras();
  std::map<std::string, const Flag*> by_name;
  std::vector<const CLI::Option*> options;
  for (const Flag& flag : flags_) {
    std::vector<std::string> names = CLI::detail::split(flag.names, ',');
    for (std::string& name : names) {
      if (name[0] == '-') by_name[name] = &flag;
      name = respelled(name);
    }
    const std::string joined = CLI::detail::join(names);
    CLI::Option* option = flag.value_name.empty() ? app.add_flag(joined) : app.add_option(joined);
    options.push_back(flag.names[0] == '-' ? option->take_all() : option);
  }

  // Only names are respelled: a flag's value may look like a flag.
  std::vector<std::string> words(arguments.begin(), arguments.end());
  for (size_t i = 0; i < words.size() && words[i] != "--"; ++i) {
    const auto found = by_name.find(words[i]);
    if (found != by_name.end()) {
      words[i] = respelled(words[i]);
      const Flag& flag = *found->second;
      if (!flag.value_name.empty()) ++i;
      // A shell turns -f *.txt into one name and many files.
      const bool takes_more = flag.repeats && flag.value_name == "FILE";
      if (takes_more && i + 1 < words.size() && !words[i + 1].starts_with('-')) {
        words.insert(words.begin() + static_cast<ptrdiff_t>(i + 1), found->first);
      }
    } else if (respelled(words[i]) != words[i] && std::isalpha(words[i][2] & 0xff) != 0) {
      throw UsageError(std::string("there is no flag ") + Printable(words[i]).c_str());
    }
  }

  try {
    app.parse(std::vector<std::string>(words.rbegin(), words.rend()));
  } catch (const CLI::CallForHelp&) {
    print_help(command, description, flags_);
    return false;
  } catch (const CLI::ParseError& error) {
    throw UsageError(error.what());
  }
  for (const std::string& extra : app.remaining()) {
    if (extra == "--") continue;
    throw UsageError((extra.starts_with('-') ? "there is no flag " : "unexpected argument ") +
                     std::string(Printable(extra).c_str()));
  }

  for (size_t i = 0; i < flags_.size(); ++i) {
    const Flag& flag = flags_[i];
    try {
      if (options[i]->count() > 1 && !flag.repeats && !flag.value_name.empty()) {
        throw UsageError("it may be given only once");
      }
      for (const std::string& value : options[i]->results()) flag.set(value);
    } catch (const UsageError& error) {
      throw UsageError(CLI::detail::find_and_replace(flag.names, ",", "/") + ": " + error.what());
    }
  }
  return true;
}

}  // namespace shears
