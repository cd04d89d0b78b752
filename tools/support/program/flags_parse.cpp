// Reads a command line with CLI11, which is slow to compile and so is included only here.
#include <CLI/CLI.hpp>
#include <cstdio>
#include <map>

#include "tools/support/program/failure.h"
#include "tools/support/program/flags.h"

namespace shears {
namespace {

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
      if (!found->second->value_name.empty()) ++i;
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
    throw UsageError(
        (extra.starts_with('-') ? "there is no flag " : "nothing takes the argument ") +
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
