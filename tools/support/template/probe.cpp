#include "tools/support/template/probe.h"

#include <algorithm>
#include <cinttypes>
#include <cstdio>

#include "runtime/base/hash.h"
#include "runtime/base/utf8.h"
#include "tools/support/program/failure.h"
#include "tools/support/program/limits.h"

namespace shears {
namespace {

using Spoken = std::vector<SpokenTurn>;
using Gaps = std::vector<std::string>;  // The text before each message, and after the last.

// ---- Running the template

// Each letter of `speakers` is a turn of the system, the user or the assistant. A message is a mark
// that no template has, with `inside` in its middle and `padding` at its ends.
Spoken marked_chat(std::string_view speakers, const std::string& padding = "",
                   const std::string& inside = "") {
  Spoken chat;
  for (const char letter : speakers) {
    std::string text = padding + "Zq" + std::to_string(chat.size());
    text.append(inside).append("vX").append(padding);
    using enum Speaker;
    chat.push_back({letter == 's' ? system : letter == 'u' ? user : assistant, std::move(text)});
  }
  return chat;
}

class Prober {
 public:
  Prober(const ChatTemplate& jinja, bool reasoning) : jinja_(jinja), reasoning_(reasoning) {}

  std::string prompt(const Spoken& chat, bool wants_reply = true) const {
    using jinja::Value;
    constexpr const char* kRoles[] = {"", "system", "user", "assistant"};
    std::vector<Value> messages;
    for (const SpokenTurn& turn : chat) {
      messages.push_back(Value::dict({Value::string("role"),
                                      Value::string(kRoles[static_cast<size_t>(turn.speaker)]),
                                      Value::string("content"), Value::string(turn.text)}));
    }
    std::string text = jinja_.render(
        Value::dict({Value::string("messages"), Value::list(std::move(messages)),
                     Value::string("add_generation_prompt"), Value::boolean(wants_reply)}),
        reasoning_, limits::kProbeSteps);
    if (!reasoning_) text += end_of_open_thought(text);
    return text;
  }

  // Empty if the template refuses the chat, or lacks a message, or has them in another order.
  Gaps gaps(std::string_view speakers, bool wants_reply = true) const try {
    const Spoken chat = marked_chat(speakers);
    std::string text = prompt(chat, wants_reply);
    Gaps found;
    for (const SpokenTurn& turn : chat) {
      const size_t at = text.find(turn.text);
      if (at == text.npos) return {};
      found.push_back(text.substr(0, at));
      text.erase(0, at + turn.text.size());
    }
    found.push_back(text);
    return found;
  } catch (const Failure&) {
    return {};
  }

  Trim trim(std::string_view speakers, size_t turn) const try {
    const std::string padding = " \t ";
    const std::string text = prompt(marked_chat(speakers, padding));
    const std::string mark = marked_chat(speakers)[turn].text;
    if (text.find(mark) == text.npos || text.find(mark + padding) != text.npos) return Trim::none;
    return text.find(padding + mark) != text.npos ? Trim::end : Trim::both;
  } catch (const Failure&) {
    return Trim::none;
  }

 private:
  const ChatTemplate& jinja_;
  bool reasoning_;
};

// ---- Cutting its text into markup

// Takes what `text` and `other` start with off the first. A turn's tokens end with its markup, so
// the cut is never inside a character, or inside brackets that may spell a token.
std::string take_shared_start(std::string& text, std::string_view other) {
  auto size = static_cast<size_t>(std::ranges::mismatch(text, other).in1 - text.begin());
  while (size > 0 && size < text.size() && is_utf8_continuation(text[size])) --size;
  const size_t bracket = std::string_view(text).substr(0, size).find_last_of("<[>]");
  if (size < text.size() && bracket != text.npos &&
      (text[bracket] == '<' || text[bracket] == '[')) {
    size = bracket;
  }
  std::string shared = text.substr(0, size);
  text.erase(0, size);
  return shared;
}

std::string last_of(const Gaps& gaps) { return gaps.empty() ? "" : gaps.back(); }

std::string without_end(const std::string& text, const std::string& end) {
  return text.substr(0, text.size() - end.size());
}

class FormatBuilder {
 public:
  FormatBuilder(const ChatTemplate& jinja, bool reasoning, std::deque<std::string>& texts)
      : prober_(jinja, reasoning), bos_(jinja.bos()), texts_(texts) {
    Hash hash;
    hash.add(jinja.source());
    std::array<char, 32> name{};
    std::snprintf(name.data(), name.size(), "jinja-%016" PRIx64, hash.value());
    format.name = keep(name.data());
    format.is_given = true;

    prober_.prompt(marked_chat("u"));  // For its error.
    lone_ = prober_.gaps("u");
    if (lone_.empty()) throw Failure("it does not write the user's message");
    format.needs_bos = !bos_.empty() && lone_[0].starts_with(bos_);
    find_turns();
    find_system();
    if (reasoning) find_direct_reply(Prober(jinja, false));
  }

  ChatFormat format{};

 private:
  // The library writes no NUL as markup, so one shows as a difference.
  const char* keep(std::string text) { return texts_.emplace_back(std::move(text)).c_str(); }

  std::string after_bos(const std::string& text) const {
    return text.substr(format.needs_bos && text.starts_with(bos_) ? bos_.size() : 0);
  }

  // Where one turn ends and the next begins shows in a chat that ends there.
  void find_turns() {
    Gaps talk = prober_.gaps("uau");
    // A template for one turn alone starts again for each.
    if (talk.empty()) talk = {lone_[0], lone_[1], "\n" + after_bos(lone_[0]), lone_[1]};
    std::string reply = lone_[1];
    std::string lead = talk[1];
    std::string both = take_shared_start(reply, lead);
    lead.erase(0, both.size());
    const std::string user_close = take_shared_start(both, last_of(prober_.gaps("u", false)));
    std::string user_open = talk[2];
    const std::string close = take_shared_start(user_open, last_of(prober_.gaps("ua", false)));
    format.user = {keep(user_open), keep(user_close), prober_.trim("uau", 2)};
    format.assistant = {keep(both), keep(close), prober_.trim("uau", 1), keep(lead)};
    format.reply = keep(reply);
  }

  void find_system() {
    const std::string opening = after_bos(lone_[0]);
    const std::string user_open = format.user.open;
    const Gaps system = prober_.gaps("su");
    // A prompt that the template has no place for starts the first user's turn.
    const std::string open = system.empty() ? opening : after_bos(system[0]);
    std::string close = system.empty() ? "\n\n" : system[1];
    std::string own = opening;
    const Trim first_trim = prober_.trim("su", 1);
    if (close.ends_with(user_open) && opening.ends_with(user_open) &&
        first_trim == format.user.trim) {
      close = without_end(close, user_open);
      own = without_end(opening, user_open);
    } else {
      format.user_after_system = {"", format.user.close, first_trim};
      if (own == user_open) own.clear();
    }
    format.system = {keep(open), keep(close), prober_.trim("su", 0)};
    format.own_system = keep(own);
    // Only a default prompt in the place of a given one can be left out.
    const bool is_default = own.size() > open.size() + close.size() && own.starts_with(open) &&
                            own.ends_with(close) && (open.empty() || opens_later_turns(open));
    format.always_has_system = !own.empty() && (!is_default || format.user_after_system);
    if (!format.user_after_system) format.later_system = later_system().value_or(format.user);
  }

  bool opens_later_turns(const std::string& open) {
    const std::optional<TurnMarkup> later = later_system();
    return !later || later->open == open;
  }

  std::optional<TurnMarkup> later_system() {
    const Gaps gaps = prober_.gaps("uasu");
    const std::string before = format.assistant.close;
    if (gaps.empty() || !gaps[2].starts_with(before) || !gaps[3].ends_with(format.user.open)) {
      return std::nullopt;
    }
    return TurnMarkup{keep(gaps[2].substr(before.size())),
                      keep(without_end(gaps[3], format.user.open)), prober_.trim("uasu", 2)};
  }

  // For a reply under a schema, which leaves no room to think.
  void find_direct_reply(const Prober& direct) {
    const Gaps gaps = direct.gaps("u");
    if (gaps.empty() || gaps == lone_) return;
    const std::string shared = std::string(format.user.close) + format.assistant.open;
    format.direct_reply =
        gaps[1].starts_with(shared) ? keep(gaps[1].substr(shared.size())) : format.reply;
  }

  Prober prober_;
  std::string bos_;
  std::deque<std::string>& texts_;
  Gaps lone_;
};

// ---- Checking a format against the template

struct Trial {
  const char* speakers;
  const char* padding;
  const char* subject;
};

// From the most important.
constexpr Trial kTrials[] = {{"u", "", "a user's message"},
                             {"su", "", "a system prompt"},
                             {"uau", "", "earlier turns"},
                             {"uauau", "", "earlier turns"},
                             {"suauau", "", "the system prompt of a longer chat"},
                             {"u", " \n\u3000", "the white space around a message"},
                             {"su", " \n\u3000", "the white space around a message"},
                             {"uau", " \n\u3000", "the white space around a message"}};

// The index of the first trial in which they differ, or else the number of trials.
size_t first_difference(const ChatFormat& format, const ChatTemplate& jinja, bool reasoning) {
  const auto differs = [&](const Trial& trial) {
    const Spoken chat = marked_chat(trial.speakers, trial.padding, " \"\\'<&\u00e9\n\n\t");
    std::string expected;
    try {
      expected = Prober(jinja, reasoning).prompt(chat);
    } catch (const Failure&) {
      return &trial == kTrials;
    }
    // A format keeps a system prompt that the template would drop.
    const bool is_dropped =
        chat[0].speaker == Speaker::system && expected.find("Zq0") == expected.npos;
    return !is_dropped && streamed_chat(format, jinja, chat) != expected;
  };
  return static_cast<size_t>(std::ranges::find_if(kTrials, differs) - kTrials);
}

}  // namespace

ProbedFormat::ProbedFormat(const ChatTemplate& jinja, bool reasoning, bool is_the_models)
    : format_(FormatBuilder(jinja, reasoning, texts_).format) {
  size_t passed = first_difference(format_, jinja, reasoning);
  // States hold their format's name, and a built-in one has today's date.
  const ChatFormat* known = unwrap(choose_chat_format(jinja.source(), {.reasoning = reasoning}));
  if (known != nullptr && is_the_models) {
    const size_t its_passed = first_difference(*known, jinja, reasoning);
    if (its_passed >= passed) format_ = *known;
    passed = std::max(passed, its_passed);
  }
  if (passed == 0)
    throw Failure(
        "it changes the text of a user's message, but Shears prefills each message unchanged as it "
        "arrives");
  if (passed < std::size(kTrials)) difference_ = kTrials[passed].subject;
  turns_reasoning_off_ =
      !reasoning &&
      (!format_.is_given || Prober(jinja, true).gaps("u") != Prober(jinja, false).gaps("u") ||
       Prober(jinja, true).gaps("su") != Prober(jinja, false).gaps("su"));
  if (!format_.is_given) return;
  check(format_.check());

  auto next_turn = [this, used = size_t{0}](const std::optional<TurnMarkup>& turn) mutable {
    if (!turn) return static_cast<shears_turn_markup*>(nullptr);
    turns_[used] = {turn->open, turn->lead, turn->close, static_cast<size_t>(turn->trim)};
    return &turns_[used++];
  };
  data_ = {.size = sizeof(data_),
           .name = format_.name,
           .flags = (format_.needs_bos ? size_t{SHEARS_FORMAT_BOS} : 0) |
                    (format_.always_has_system ? size_t{SHEARS_FORMAT_ALWAYS_SYSTEM} : 0),
           .system = next_turn(format_.system),
           .user = next_turn(format_.user),
           .assistant = next_turn(format_.assistant),
           .user_after_system = next_turn(format_.user_after_system),
           .later_system = next_turn(format_.later_system),
           .own_system = format_.own_system,
           .reply = format_.reply,
           .direct_reply = format_.direct_reply};
}

void ProbedFormat::choose_in(shears_engine_options& options) const {
  options.chat_template = format_.is_given ? nullptr : format_.name;
  if (!turns_reasoning_off_) options.flags &= ~size_t{SHEARS_NO_REASONING};
  options.chat_format = format_.is_given ? &data_ : nullptr;
}

std::string streamed_chat(const ChatFormat& format, const ChatTemplate& jinja,
                          std::span<const SpokenTurn> chat, size_t piece) {
  return FormatWriter(format, jinja.source(), jinja.bos(), jinja.eos(), jinja.now())
      .write(chat, /*opens_reply=*/true, piece)
      .text();
}

const char* lookalike_format(std::string_view source) {
  const ChatFormat* format = unwrap(choose_chat_format(source, {}));
  return format == nullptr ? nullptr : format->name;
}

}  // namespace shears
