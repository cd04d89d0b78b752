#include "tools/support/chat/turn_cutter.h"

#include <algorithm>
#include <array>
#include <optional>
#include <string>
#include <vector>

namespace shears {
namespace {

using jinja::Span;
using Op = Script::Op;

int turn_role(ChatRole role) {
  if (role == ChatRole::system) return SHEARS_SYSTEM;
  return role == ChatRole::assistant ? SHEARS_ASSISTANT : SHEARS_USER;
}

class TurnCutter {
 public:
  TurnCutter(const WrittenChat& chat, const FormatWriter& writer)
      : chat_(chat), writer_(writer), format_(writer.format()) {
    for (size_t i = 0; i < chat.roles.size(); ++i) {
      if (chat.roles[i] == ChatRole::user) last_question_ = static_cast<uint32_t>(i);
    }
  }

  Script cut() {
    find_turns();
    script_.text.reserve(chat_.text.size());
    for (size_t i = 0; i < turns_.size(); ++i) {
      const Turn next = i + 1 < turns_.size()
                            ? turns_[i + 1]
                            : Turn{ChatRole::system, chat_.text.size(), chat_.spans.size()};
      add_turn(turns_[i], next);
    }
    script_.steps.shrink_to_fit();
    return std::move(script_);
  }

 private:
  struct Turn {
    ChatRole role;
    size_t start;
    size_t first_span;
  };

  const TurnMarkup& markup_of(ChatRole role, bool is_first) const {
    if (role == ChatRole::assistant) return format_.assistant;
    if (role != ChatRole::system) return format_.user;
    return format_.later_system && !is_first ? *format_.later_system : format_.system;
  }

  // All before the first message of another role is the system's turn, so that tools are pinned.
  void find_turns() {
    turns_ = {{ChatRole::system, chat_.start, 0}};
    size_t gap = chat_.start;
    const auto start_turn = [&](ChatRole role, size_t message_start, size_t span) {
      const std::string_view markup = chat_.text.substr(gap, message_start - gap);
      if (const auto at = start_within(markup, role)) turns_.push_back({role, gap + *at, span});
    };
    uint32_t next_message = 0;
    for (size_t i = 0; i < chat_.spans.size(); ++i) {
      const uint32_t message = ChatPart::of(chat_.spans[i].origin).message;
      has_system_ |= message == 0 && chat_.roles[0] == ChatRole::system;
      if (message != ChatPart::kNoMessage && message >= next_message) {
        next_message = message + 1;
        if (message > 0 || !has_system_) start_turn(chat_.roles[message], chat_.spans[i].begin, i);
      }
      gap = chat_.spans[i].end;
    }
    if (chat_.opens_reply) start_turn(ChatRole::assistant, chat_.text.size(), chat_.spans.size());
  }

  // Where a turn starts in the markup before its message. No token reaches over a turn's start, so
  // a guess must be one at which no token would.
  std::optional<size_t> start_within(std::string_view markup, ChatRole role) const {
    const bool is_second = turns_.size() == 1;
    if (is_second && role == ChatRole::user && format_.user_after_system &&
        (has_system_ || format_.always_has_system)) {
      const std::string open = writer_.filled(format_.user_after_system->open);
      return markup.size() - (markup.ends_with(open) ? open.size() : 0);
    }
    const std::string open = writer_.filled(markup_of(role, false).open);
    if (const size_t at = markup.rfind(open); !open.empty() && at != markup.npos) return at;
    const std::string close = writer_.filled(markup_of(turns_.back().role, is_second).close);
    if (const size_t at = markup.find(close); !close.empty() && at != markup.npos) {
      return at + close.size();
    }
    if (role == turns_.back().role && role != ChatRole::assistant) return std::nullopt;
    return std::min(markup.find_last_of("<["), markup.size());
  }

  // An assistant's turn has the marks that it had when it was generated, so that it can be reused.
  // All of it is then the message, but for its two ends.
  std::array<size_t, 2> message_within(const Turn& turn, size_t end,
                                       std::span<const Span> spans) const {
    if (turn.role != ChatRole::assistant || spans.empty()) return {end, end};
    const std::string_view head = chat_.text.substr(turn.start, spans.front().begin - turn.start);
    size_t opening = 0;
    for (const char* more : {"", format_.assistant.lead, format_.reply}) {
      const std::string markup = writer_.filled(format_.assistant.open) + writer_.filled(more);
      if (head.starts_with(markup)) opening = std::max(opening, markup.size());
    }
    const std::string_view tail = chat_.text.substr(spans.back().end, end - spans.back().end);
    const size_t closing = tail.rfind(writer_.filled(format_.assistant.trail) +
                                      writer_.filled(format_.assistant.close));
    return {turn.start + opening, closing == tail.npos ? end : spans.back().end + closing};
  }

  void add_turn(const Turn& turn, const Turn& next) {
    const auto spans = chat_.spans.subspan(turn.first_span, next.first_span - turn.first_span);
    if (turn.role == ChatRole::system && turn.start == next.start) return;
    script_.add(Op::turn, turn_role(turn.role));
    const std::array message = message_within(turn, next.start, spans);
    size_t at = turn.start;
    const auto add_until = [&](size_t end, unsigned flags) {
      if (end > at) script_.add_text(chat_.text.substr(at, end - at), flags);
      at = std::max(at, end);
    };
    const auto add_markup_until = [&](size_t end) {
      add_until(std::min(end, message[0]), SHEARS_MARKUP);
      add_until(std::min(end, message[1]), SHEARS_SPECIAL);
      add_until(end, SHEARS_MARKUP);
    };
    for (const Span& span : spans) {
      const ChatPart part = ChatPart::of(span.origin);
      add_markup_until(span.begin);
      if (turn.role == ChatRole::user) steer_unless_steering();
      if (part.message == last_question_ && part.kind != ChatPart::content) end_document();
      add_until(span.end,
                part.kind == ChatPart::added ? unsigned{SHEARS_UNSEARCHED} : chat_.text_flags);
    }
    if (turn.role == ChatRole::user && !spans.empty()) {
      if (ChatPart::of(spans.back().origin).message == last_question_) end_document();
      if (next.role == ChatRole::assistant) script_.add(Op::recall);
    }
    add_markup_until(next.start);
  }

  void steer_unless_steering() {
    if (!chat_.steers || steering_ != Steering::not_yet) return;
    script_.add(Op::steer);
    steering_ = Steering::on;
  }

  void end_document() {
    if (steering_ != Steering::on) return;
    script_.add(Op::end_document);
    steering_ = Steering::over;
  }

  enum class Steering : uint8_t { not_yet, on, over };

  const WrittenChat& chat_;
  const FormatWriter& writer_;
  const ChatFormat& format_;
  uint32_t last_question_ = 0;  // The user's last message.
  bool has_system_ = false;
  std::vector<Turn> turns_;
  Steering steering_ = Steering::not_yet;
  Script script_;
};

}  // namespace

Script cut_into_turns(const WrittenChat& chat, const FormatWriter& format) {
  return TurnCutter(chat, format).cut();
}

}  // namespace shears
