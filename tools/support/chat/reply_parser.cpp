#include "tools/support/chat/reply_parser.h"

#include <algorithm>
#include <array>
#include <nlohmann/json.hpp>
#include <optional>
#include <random>
#include <utility>

#include "runtime/text/automaton.h"
#include "tools/support/files/characters.h"
#include "tools/support/files/json.h"
#include "tools/support/program/failure.h"

namespace shears {
namespace {

using schema::Notation;

std::string json_string(std::string_view text) {
  return dump_json(nlohmann::ordered_json(std::string(text)));
}

std::string new_call_id(const CallSyntax& syntax) {
  constexpr std::string_view kDigits =
      "0123456789abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ";
  std::random_device random;
  std::string id(syntax.has_short_ids ? 9 : 24, ' ');
  for (char& digit : id) digit = kDigits[random() % kDigits.size()];
  return syntax.has_short_ids ? id : "call_" + id;
}

// Reads one call, as far as it has come, and writes its arguments as JSON. A longer text only adds
// to that JSON. Each function returns false where the text ends, or is not what it should be.
class CallReader {
 public:
  CallReader(std::string_view text, const Notation& notation) : text_(text), notation_(notation) {}

  // `spaces` are the bytes of the pattern that stand for any white space.
  bool skip(std::string_view pattern, std::string_view spaces = " \n") {
    std::string_view rest = text_;
    for (const char byte : pattern) {
      if (spaces.find(byte) != spaces.npos) {
        rest = trimmed_start(rest);
      } else if (rest.starts_with(byte)) {
        rest.remove_prefix(1);
      } else {
        return false;
      }
    }
    text_ = rest;
    return true;
  }

  // Empty until its end has come.
  std::string_view take_name() { return take_until(text_.find_first_of(kNameEnds)); }

  // `types` is the form's argument_types.
  bool arguments(std::string_view name, std::span<const std::byte> types) {
    if (!types.empty()) {
      types_ = unwrap(Automaton::parse(types));
      types_->advance(state_, name);
    }
    return object(0);
  }

  std::string_view rest() const { return text_; }

  std::string json;

 private:
  std::string_view take_until(size_t end) {
    const std::string_view taken = text_.substr(0, end == text_.npos ? 0 : end);
    text_.remove_prefix(taken.size());
    return taken;
  }
  bool skip_mark(std::string_view mark) { return skip(mark, " "); }
  bool put(std::string_view more) {
    json += more;
    return true;
  }

  bool value(size_t depth) {
    if (depth > limits::kValueDepth) return false;
    if (notation_.is_untyped_at(depth)) return untyped_value();
    const schema::Quotes* quotes = notation_.quotes_at(depth);
    if (quotes != nullptr && skip(quotes->open, "")) return raw_string(quotes->close);
    if (text_.starts_with('"')) return string();
    if (text_.starts_with('[')) return array(depth);
    return text_.starts_with('{') ? object(depth) : word();
  }

  bool object(size_t depth) {
    const schema::Punctuation& marks = notation_.punctuation_at(depth);
    if (!skip_mark(marks.open)) return false;
    put("{");
    if (skip_mark(marks.close.substr(1))) return put("}");
    while (skip_mark(marks.before_name) && name(marks.colon) && value(depth + 1)) {
      if (skip_mark(marks.close)) return put("}");
      // Until something follows it, a comma may be the start of the closing mark.
      if (!skip_mark(marks.comma) || marks.close.substr(1).starts_with(text_)) return false;
      put(",");
    }
    return false;
  }

  bool name(std::string_view colon) {
    if (text_.starts_with('"')) return string() && skip_mark(colon) && put(":");
    const std::string_view bare = take_until(text_.find(colon[0]));
    return !bare.empty() && skip_mark(colon) && put(json_string(bare) + ":");
  }

  bool array(size_t depth) {
    skip("[ ");
    put("[");
    if (skip("]")) return put("]");
    while (value(depth + 1)) {
      if (skip(" ]")) return put("]");
      if (!skip(", ")) return false;
      put(",");
    }
    return false;
  }

  bool string() {
    size_t end = 1;
    while (end < text_.size() && text_[end] != '"') end += text_[end] == '\\' ? 2 : 1;
    const bool is_whole = end < text_.size();
    return put(take_until(std::min(end + 1, text_.size()))) && is_whole;
  }

  bool raw_string(std::string_view close) {
    const size_t end = text_.find(close);
    put(json_string(take_until(end == text_.npos ? text_.size() - overlap_of(text_, close) : end)));
    if (end == text_.npos) json.pop_back();
    return skip(close, "");
  }

  // A number, or a word such as true.
  bool word() {
    const std::string_view word = take_until(text_.find_first_of(" \t\r\n,)]}"));
    const auto* known = std::ranges::find(schema::kPythonWords, word, &schema::PythonWord::python);
    return !word.empty() && put(known == std::end(schema::kPythonWords) ? word : known->json);
  }

  // It is a string, unless it is another value that the tool takes here.
  bool untyped_value() {
    const std::string_view raw = take_until(text_.find(notation_.quotes.close));
    if (!skip(notation_.quotes.close, "")) return false;
    const std::string ended = std::string(raw) + ' ';
    CallReader other(ended, schema::kJson);
    const bool is_other = !raw.starts_with('"') && other.value(1) && other.rest() == " ";
    const std::string as_string = json_string(raw);
    if (!is_other || !types_) return put(is_other ? other.json : as_string);
    // Where the two belong to different branches, the reply's automaton has taken the string's.
    const Onward after_other = onward_from(other.json);
    const Onward after_string = onward_from(as_string);
    return put(after_string == Onward{} || after_string == after_other ? other.json : as_string);
  }

  // The instructions that a comma and a closing brace lead to after a value, if they may follow it.
  using Onward = std::array<std::optional<uint16_t>, 2>;
  Onward onward_from(const std::string& value) {
    types_->advance(state_, std::string_view(json).substr(std::exchange(checked_, json.size())));
    const auto after = [&](char next) -> std::optional<uint16_t> {
      Automaton::State state = state_;
      if (!types_->advance(state, value + next)) return std::nullopt;
      return state.frame.instruction;
    };
    return {after(','), after('}')};
  }

  std::string_view text_;
  const Notation& notation_;
  std::optional<Automaton> types_;
  Automaton::State state_;
  size_t checked_ = 0;  // The bytes of the JSON that have led to that state.
};

}  // namespace

size_t Reply::size() const {
  size_t bytes = reasoning.size() + content.size();
  for (const ToolCall& call : calls)
    bytes += call.id.size() + call.name.size() + call.arguments.size();
  return bytes;
}

void Reply::append(const Reply& piece) {
  reasoning += piece.reasoning;
  content += piece.content;
  for (const ToolCall& call : piece.calls) {
    if (calls.empty() || calls.back().index != call.index) {
      calls.push_back(call);
    } else {
      calls.back().arguments += call.arguments;
      calls.back().is_whole = call.is_whole;
    }
  }
}

ReplyParser::ReplyParser(const ReplyForm& form)
    : form_(form),
      phase_(form.thought == nullptr  ? Phase::answer
             : form.starts_in_thought ? Phase::thought
                                      : Phase::start),
      drops_spaces_(phase_ == Phase::thought) {}

Reply ReplyParser::push(std::string_view text, bool last) {
  rest_ += text;
  Reply piece;
  for (bool more = true; more;) {
    if (drops_spaces_) rest_.erase(0, rest_.find_first_not_of(kAsciiSpaces));
    drops_spaces_ = drops_spaces_ && rest_.empty();
    more = phase_ == Phase::start     ? read_start(last)
           : phase_ == Phase::thought ? read_thought(last, piece)
           : phase_ == Phase::answer  ? read_answer(last)
           : phase_ == Phase::text    ? read_text(last, piece)
                                      : read_call(piece);
  }
  return piece;
}

bool ReplyParser::is_within_call() const {
  if (phase_ != Phase::calls || given_.is_whole) return false;
  const std::string_view separator = form_.calls->separator;
  return calls_ == 0 || (!separator.empty() && CallReader(rest_, schema::kJson).skip(separator));
}

// As for the automaton, a reply that may have calls is a thought only from its first byte.
bool ReplyParser::read_start(bool last) {
  const std::string_view open = form_.thought->open;
  const std::string_view start = form_.calls == nullptr ? trimmed_start(rest_) : rest_;
  drops_spaces_ = start.starts_with(open);
  if (!drops_spaces_ && open.starts_with(start) && !last) return false;
  if (drops_spaces_) rest_.erase(0, rest_.size() - start.size() + open.size());
  phase_ = drops_spaces_ ? Phase::thought : Phase::answer;
  return true;
}

bool ReplyParser::read_thought(bool last, Reply& piece) {
  if (!read_until(form_.thought->close, last, piece.reasoning)) return false;
  drops_spaces_ = true;
  phase_ = Phase::answer;
  return true;
}

bool ReplyParser::read_answer(bool last) {
  phase_ = Phase::text;
  if (form_.calls == nullptr || !form_.calls_lead) return true;
  const std::string_view trigger = form_.calls->trigger;
  const std::string_view start = trimmed_start(rest_);
  if (start.starts_with(trigger)) {
    rest_.erase(0, rest_.size() - start.size() + trigger.size());
    phase_ = Phase::calls;
  } else if (trigger.starts_with(start) && !last) {
    phase_ = Phase::answer;
  }
  return phase_ != Phase::answer;
}

bool ReplyParser::read_text(bool last, Reply& piece) {
  if (form_.calls == nullptr || form_.calls_lead) {
    piece.content += std::exchange(rest_, {});
    return false;
  }
  if (!read_until(form_.calls->trigger, last, piece.content)) return false;
  phase_ = Phase::calls;
  return true;
}

// The white space before the marker is dropped.
bool ReplyParser::read_until(std::string_view marker, bool last, std::string& out) {
  const size_t found = rest_.find(marker);
  const bool is_found = found != rest_.npos;
  size_t end = is_found ? found : rest_.size() - (last ? 0 : overlap_of(rest_, marker));
  if (is_found || !last) end = trimmed_end(std::string_view(rest_).substr(0, end)).size();
  out.append(rest_, 0, end);
  rest_.erase(0, is_found ? found + marker.size() : end);
  return is_found;
}

// It reads the call from its start each time, which takes far less than a token does.
bool ReplyParser::read_call(Reply& piece) {
  const CallSyntax& syntax = *form_.calls;
  CallReader reader(rest_, *syntax.arguments);
  if (calls_ > 0 && syntax.separator.empty()) return false;
  if (!reader.skip(calls_ == 0 ? syntax.open : syntax.separator) ||
      !reader.skip(syntax.before_name)) {
    return false;
  }
  const std::string_view name = reader.take_name();
  if (name.empty()) return false;

  ToolCall more{.index = calls_};
  if (given_.name.empty()) {
    more.id = new_call_id(syntax);
    more.name = given_.name = name;
  }
  more.is_whole = reader.skip(syntax.after_name) && reader.arguments(name, form_.argument_types);
  more.arguments = reader.json.substr(std::min(given_.arguments.size(), reader.json.size()));
  given_.arguments += more.arguments;
  given_.is_whole = more.is_whole;
  if (!more.name.empty() || !more.arguments.empty()) piece.calls.push_back(std::move(more));
  if (!given_.is_whole || !reader.skip(syntax.after_call)) return false;

  rest_.erase(0, rest_.size() - reader.rest().size());
  given_ = {};
  ++calls_;
  return true;
}

}  // namespace shears
