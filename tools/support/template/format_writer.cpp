#include "tools/support/template/format_writer.h"

#include <utility>

#include "tools/support/program/failure.h"

namespace shears {
namespace {

struct Transcript final : TextSink {
  Status add(std::string_view& more, Controls controls) override {
    return add_whole(std::exchange(more, {}), controls);
  }
  Status add_whole(std::string_view more, Controls controls) override {
    if (!more.empty()) text.append(more, controls == Controls::markup ? jinja::kNoOrigin : origin);
    return {};
  }

  jinja::StringBuilder text{/*is_bounded=*/false};
  jinja::Origin origin = jinja::kNoOrigin;
};

void write_message(const SpokenTurn& turn, size_t piece, Turns& turns, Transcript& out) {
  size_t at = 0;
  const auto write_until = [&](size_t end, Controls controls) {
    while (at < end) {
      std::string_view next = std::string_view(turn.text).substr(at, std::min(piece, end - at));
      at += next.size();
      check(turns.write(next, controls));
    }
  };
  const size_t spans_before = out.text.spans().size();
  for (const jinja::Span& span : turn.spans) {
    write_until(span.begin, Controls::markup);
    out.origin = span.origin;
    write_until(span.end, Controls::as_text);
  }
  write_until(turn.text.size(), turn.spans.empty() ? Controls::as_text : Controls::markup);
  // A blank message still has a place, unless it is the system's.
  if (out.text.spans().size() == spans_before && turn.speaker != Speaker::system) {
    out.text.append("", out.origin);
  }
}

}  // namespace

FormatWriter::FormatWriter(const ChatFormat& format, std::string_view source, std::string_view bos,
                           std::string_view eos, std::time_t now)
    : bos_(bos) {
  Arena measuring;
  const Chat measured(measuring, source, &format, kNoToken);
  Arena arena(block_.emplace(unwrap(Block::take(measuring.used().value() + 1))).bytes());
  chat_.emplace(arena, source, &format, kNoToken)
      .build(source, bos, eos, std::chrono::system_clock::from_time_t(now));
}

std::string FormatWriter::filled(std::string_view markup) const {
  std::string text;
  while (!markup.empty()) text += chat_->pop_markup(markup);
  return text;
}

jinja::StringBuilder FormatWriter::write(std::span<const SpokenTurn> chat, bool opens_reply,
                                         size_t piece) const {
  Transcript out;
  if (format().needs_bos) out.text.append(bos_);
  TurnState state;
  Turns turns(*chat_, state, out);
  if (chat.front().speaker != Speaker::system) check(turns.open_own_system());
  check(turns.close());
  for (const SpokenTurn& turn : chat) {
    check(turns.open(turn.speaker));
    write_message(turn, piece, turns, out);
    check(turns.close());
  }
  if (opens_reply) {
    check(turns.open(Speaker::assistant));
    check(turns.start_reply());
  }
  return std::move(out.text);
}

}  // namespace shears
