#include "tools/support/chat/reply_form.h"

#include <algorithm>
#include <utility>

#include "tools/support/files/characters.h"
#include "tools/support/schema/assembler.h"
#include "tools/support/schema/translate.h"

namespace shears {
namespace {

using schema::kEnd;
using schema::kNever;
using schema::Node;

class ReplyGrammar {
 public:
  explicit ReplyGrammar(const std::string& source)
      : effort_(source), grammar_(effort_), languages_(effort_) {}

  std::vector<std::byte> reply(const ReplyDemands& demands, const ReplyForm& form) {
    const bool is_free = !demands.must_call && demands.schema == nullptr;
    const std::string_view trigger = form.calls == nullptr ? "" : form.calls->trigger;
    const Node calls = form.calls == nullptr ? kNever : calls_of(demands, *form.calls);
    Node answer = kNever;
    if (!is_free) {
      answer = grammar_.text(trigger, calls);
      if (!demands.must_call) {
        answer = grammar_.either(answer, value_of(*demands.schema, demands.schema_source));
      }
    } else {
      answer = form.calls_lead ? text_led_by(trigger, calls) : text_until(trigger, calls, true);
    }
    if (form.thought == nullptr) return assemble(grammar_, answer);

    const auto& [open, close] = *form.thought;
    const Node thought = text_until(close, is_free ? answer : spaced("\n", answer), is_free);
    if (form.starts_in_thought) return assemble(grammar_, thought);
    if (!is_free) return assemble(grammar_, grammar_.either(grammar_.text(open, thought), answer));
    return assemble(grammar_, form.calls_lead ? text_led_by(trigger, calls, open, thought)
                                              : text_until(trigger, calls, true, open, thought));
  }

  std::vector<std::byte> names_and_arguments(const ReplyDemands& demands) {
    return assemble(grammar_, any_tool(demands, "", schema::kJson, kEnd));
  }

  std::vector<std::string> warnings;

 private:
  Node value_of(const schema::Json& json, const std::string& source,
                const schema::Notation& notation = schema::kJson,
                schema::Types types = schema::kAnyType) {
    auto [value, more] = translate(json, source, grammar_, languages_, notation, types);
    if (warnings.empty()) warnings = std::move(more);
    return value;
  }

  // A space or a newline in `pattern` stands for up to two of either.
  Node spaced(std::string_view pattern, Node next) {
    for (size_t i = pattern.size(); i-- > 0;) {
      const bool is_space = pattern[i] == ' ' || pattern[i] == '\n';
      next = is_space ? grammar_.pattern("|[ \n]|[ \n][ \n]", next)
                      : grammar_.text(pattern.substr(i, 1), next);
    }
    return next;
  }

  Node any_tool(const ReplyDemands& demands, std::string_view after_name,
                const schema::Notation& notation, Node next) {
    Node any = kNever;
    for (const auto& [name, parameters, source] : demands.tools) {
      const Node arguments = value_of(*parameters, source, notation, schema::kObject);
      const Node rest = spaced(after_name, grammar_.call(arguments, next));
      any = grammar_.either(any, grammar_.text(name, rest));
    }
    return any;
  }

  // All that follows the trigger.
  Node calls_of(const ReplyDemands& demands, const CallSyntax& syntax) {
    const Node after = grammar_.declare();
    const Node call = spaced(
        syntax.before_name,
        any_tool(demands, syntax.after_name, *syntax.arguments, spaced(syntax.after_call, after)));
    const bool goes_on = demands.may_call_several && !syntax.separator.empty();
    // With nothing left to choose, the reply ends at once.
    const Node close = spaced(syntax.close, goes_on ? spaced("\n", kEnd) : kEnd);
    grammar_.define(after,
                    grammar_.either(close, goes_on ? spaced(syntax.separator, call) : kNever));
    return spaced(syntax.open, call);
  }

  // Any byte, and then `next_of(byte)`.
  template <class NextOf>
  Node any_byte(NextOf next_of) {
    Node any = kNever;
    for (size_t low = 0, end = 1; low < 256; low = end++) {
      const Node next = next_of(static_cast<char>(low));
      while (end < 256 && next_of(static_cast<char>(end)) == next) ++end;
      const Node run =
          grammar_.bytes(static_cast<uint8_t>(low), static_cast<uint8_t>(end - 1), next);
      any = grammar_.either(any, run);
    }
    return any;
  }

  // Any text up to the first `marker`, and then `next`. Or `other` at once, and then
  // `after_other`.
  Node text_until(std::string_view marker, Node next, bool may_end, std::string_view other = {},
                  Node after_other = kNever) {
    std::vector<Node> matched(marker.size() + 1, next);  // By the marker's bytes that have come.
    for (size_t size = 0; size < marker.size(); ++size) matched[size] = grammar_.declare();
    const auto after = [&](std::string_view text, Node on_other) {
      const Node onward = any_byte([&](char byte) {
        if (on_other != kNever && byte == other[text.size()]) return on_other;
        return matched[overlap_of(std::string(text) + byte, marker)];
      });
      return grammar_.either(onward, may_end ? kEnd : kNever);
    };
    for (size_t size = 0; size < marker.size(); ++size)
      grammar_.define(matched[size], after(marker.substr(0, size), kNever));
    Node start = other.empty() ? matched[0] : after_other;
    for (size_t size = other.size(); size-- > 0;) start = after(other.substr(0, size), start);
    return start;
  }

  // Any text, unless it starts with `marker` after any white space, or with `other` at once.
  Node text_led_by(std::string_view marker, Node next, std::string_view other = {},
                   Node after_other = kNever) {
    const Node free = grammar_.declare();
    grammar_.define(free, grammar_.either(grammar_.bytes(0, 255, free), kEnd));
    const Node blank = grammar_.declare();
    grammar_.define(blank, rest_of({{marker, next}}, blank, free));
    return other.empty() ? blank : rest_of({{marker, next}, {other, after_other}}, blank, free);
  }

  // White space leads to `blank`, and any other byte that goes on with no marker to `free`.
  using Markers = std::vector<std::pair<std::string_view, Node>>;
  Node rest_of(const Markers& markers, Node blank, Node free) {
    if (markers.empty()) return free;
    if (markers[0].first.empty()) return markers[0].second;
    std::vector<Node> onward(256, free);
    for (const char space : kAsciiSpaces) onward[static_cast<uint8_t>(space)] = blank;
    for (const auto& taken : markers) {
      Markers alive;
      for (const auto& [text, next] : markers) {
        if (text.starts_with(taken.first[0])) alive.emplace_back(text.substr(1), next);
      }
      onward[static_cast<uint8_t>(taken.first[0])] = rest_of(alive, free, free);
    }
    return grammar_.either(any_byte([&](char byte) { return onward[static_cast<uint8_t>(byte)]; }),
                           kEnd);
  }

  schema::Effort effort_;
  schema::Grammar grammar_;
  schema::Languages languages_;
};

}  // namespace

Schema compile_reply(const ReplyDemands& demands, ReplyForm& form) {
  const std::string source = demands.tools.empty() ? demands.schema_source : "tools";
  if (form.calls != nullptr) {
    if (demands.schema != nullptr && !demands.must_call && form.calls->trigger.starts_with('{')) {
      throw Failure(demands.schema_source +
                    ": this model writes its tool calls as bare JSON, so "
                    "they cannot be told from a reply under a schema; send one or the other");
    }
    form.calls_lead = form.calls->leads || demands.schema != nullptr;
    if (form.calls->arguments->is_untyped_at(1)) {
      form.argument_types = ReplyGrammar(source).names_and_arguments(demands);
    }
  }
  ReplyGrammar grammar(source);
  std::vector<std::byte> automaton = grammar.reply(demands, form);
  return {.shown = "", .automaton = std::move(automaton), .warnings = std::move(grammar.warnings)};
}

}  // namespace shears
