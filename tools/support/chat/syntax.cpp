#include "tools/support/chat/syntax.h"

#include <nlohmann/json.hpp>

#include "tools/support/files/characters.h"

namespace shears {
namespace {

using schema::Notation;

constexpr ThoughtSyntax kThoughtSyntaxes[] = {{"<think>", "</think>"},
                                              {"<|channel>thought\n", "<channel|>"},
                                              {"[THINK]", "[/THINK]"},
                                              {"<seed:think>", "</seed:think>"}};

// (city="Oslo", days=2)
constexpr Notation kPython{.outermost = {.open = "( ", .colon = "=", .close = " )"},
                           .bare_name_depth = 1};

// {city:<|"|>Oslo<|"|>,days:2}
constexpr Notation kGemmaValues{.bare_name_depth = SIZE_MAX,
                                .raw_string_depth = SIZE_MAX,
                                .quotes = {R"(<|"|>)", R"(<|"|>)", R"(<\|"\|>)"},
                                .sorts_names = true};

// <parameter=city>, Oslo and </parameter>, each on a line.
constexpr Notation kTags{.outermost = {">\n", "<parameter=", ">\n", "\n", "\n</function>"},
                         .bare_name_depth = 1,
                         .raw_string_depth = 1,
                         .quotes = {"", "\n</parameter>", "\n</parameter>"}};

constexpr CallSyntax json_list(const char* name, std::string_view trigger, bool has_short_ids) {
  return {.name = name,
          .sign = trigger,
          .trigger = trigger,
          .open = " [",
          .before_name = R"({"name": ")",
          .after_name = R"(", "arguments": )",
          .after_call = "}",
          .separator = ", ",
          .close = "]",
          .has_short_ids = has_short_ids};
}

constexpr CallSyntax kCallSyntaxes[] = {
    {.name = "hermes",
     .sign = "<tool_call>",
     .trigger = "<tool_call>",
     .before_name = "\n{\"name\": \"",
     .after_name = R"(", "arguments": )",
     .after_call = "}\n</tool_call>",
     .separator = "\n<tool_call>"},
    {.name = "qwen3.5",
     .sign = "<parameter=",
     .trigger = "<tool_call>",
     .before_name = "\n<function=",
     .arguments = &kTags,
     .after_call = "\n</tool_call>",
     .separator = "\n<tool_call>"},
    {.name = "gemma4",
     .sign = "<|tool_call>",
     .trigger = "<|tool_call>",
     .before_name = "call:",
     .arguments = &kGemmaValues,
     .after_call = "<tool_call|>",
     .separator = "<|tool_call>"},
    {.name = "lfm2",
     .sign = "List of tools: ",
     .trigger = "<|tool_call_start|>",
     .open = "[",
     .arguments = &kPython,
     .separator = ", ",
     .close = "]<|tool_call_end|>"},
    {.name = "ministral",
     .sign = "[ARGS]",
     .trigger = "[TOOL_CALLS]",
     .after_name = "[ARGS]",
     .separator = "[TOOL_CALLS]",
     .has_short_ids = true},
    json_list("mistral", "[TOOL_CALLS]", /*has_short_ids=*/true),
    json_list("granite3", "<|tool_call|>", /*has_short_ids=*/false),
    {.name = "llama3",
     .sign = R"("parameters": dictionary)",
     .trigger = R"({"name":)",
     .before_name = R"( ")",
     .after_name = R"(", "parameters": )",
     .after_call = "}",
     .leads = true}};

// Only a comma keeps the space after it.
void write_mark(std::string_view mark, jinja::StringBuilder& out) {
  out.append(mark.starts_with(',') || mark.find(' ') == mark.npos ? mark : trimmed(mark));
}

void write_arguments(const Notation& notation, const nlohmann::ordered_json& arguments,
                     jinja::Origin origin, jinja::StringBuilder& out) {
  const auto as_json = [](const auto& json) {
    return jinja::to_json(jinja::from_json(json, jinja::kNoOrigin), {});
  };
  if (notation.is_json()) {
    out.append(as_json(arguments), origin);
    return;
  }
  const schema::Punctuation& marks = notation.outermost;
  write_mark(marks.open, out);
  for (auto member = arguments.begin(); member != arguments.end(); ++member) {
    if (member != arguments.begin()) write_mark(marks.comma, out);
    out.append(marks.before_name).append(member.key(), origin);
    write_mark(marks.colon, out);
    if (member->is_string() && notation.quotes_at(1) != nullptr) {
      out.append(notation.quotes.open).append(member->get_ref<const std::string&>(), origin);
    } else if (member->is_boolean() || member->is_null()) {
      out.append(jinja::to_text(jinja::from_json(*member, origin)), origin);
    } else {
      out.append(as_json(*member), origin);
    }
    if (member->is_string() || notation.is_untyped_at(1)) out.append(notation.quotes.close);
  }
  write_mark(marks.close.substr(arguments.empty() ? 1 : 0), out);
}

}  // namespace

std::span<const ThoughtSyntax> thought_syntaxes() { return kThoughtSyntaxes; }
std::span<const CallSyntax> call_syntaxes() { return kCallSyntaxes; }

void write_call(const CallSyntax& syntax, bool is_first, std::string_view name,
                const nlohmann::ordered_json& arguments, jinja::Origin origin,
                jinja::StringBuilder& out) {
  if (is_first) out.append(syntax.trigger).append(trimmed(syntax.open));
  if (!is_first) out.append(syntax.separator);
  out.append(syntax.before_name).append(name, origin).append(syntax.after_name);
  write_arguments(*syntax.arguments, arguments, origin, out);
  out.append(syntax.after_call);
}

}  // namespace shears
