// How each family of models marks its thoughts and its tool calls, as data.
#pragma once

#include <nlohmann/json_fwd.hpp>
#include <span>
#include <string_view>

#include "tools/support/schema/notation.h"
#include "tools/support/template/value.h"

namespace shears {

struct ThoughtSyntax {
  std::string_view open;
  std::string_view close;
};

// Calls are written so, and end the reply:
//
//   trigger open  before_name NAME after_name ARGUMENTS after_call  [separator ...]  close
//
// After the trigger, a space or a newline in these stands for optional white space.
struct CallSyntax {
  const char* name;
  std::string_view sign;  // What shows it in a template that writes no calls itself.
  std::string_view trigger;
  std::string_view open{};
  std::string_view before_name{};
  std::string_view after_name{};
  const schema::Notation* arguments = &schema::kJson;
  std::string_view after_call{};
  std::string_view separator{};  // Without one, a reply has one call.
  std::string_view close{};
  bool leads = false;          // The trigger counts only at the start of a reply.
  bool has_short_ids = false;  // Its templates refuse any id but nine letters and digits.
};

// The first of each is the most common, and serves a model that has none of its own.
std::span<const ThoughtSyntax> thought_syntaxes();
std::span<const CallSyntax> call_syntaxes();

// The bytes that may follow a tool's name in any syntax, and so cannot be part of one.
inline constexpr std::string_view kNameEnds = " \t\r\n\"\\(){}<>[]";

// Writes one call, with its `trigger` and `open` if it is the first, but without `close`. The name
// and the arguments, which are an object, get that origin.
void write_call(const CallSyntax& syntax, bool is_first, std::string_view name,
                const nlohmann::ordered_json& arguments, jinja::Origin origin,
                jinja::StringBuilder& out);

}  // namespace shears
