#include "runtime/text/turns.h"

#include <algorithm>
#include <utility>

#include "runtime/base/utf8.h"

namespace shears {
namespace {

using Stage = TurnState::Stage;

// The size of `text` without an end that could be white space.
size_t size_before_spaces(std::string_view text) {
  const auto may_be_space = [](char byte) { return static_cast<int8_t>(byte) <= ' '; };
  const size_t min = text.size() - std::min(text.size(), limits::kTrimmedBytes);
  size_t size = text.size();
  while (size > min && may_be_space(text[size - 1])) --size;
  return size;
}

}  // namespace

void TurnState::save(StateWriter& out) const {
  out.put<Speaker>(speaker);
  out.put<Speaker>(previous);
  out.put<Stage>(stage);
  out.put<Controls>(held_controls);
  out.put_list<char>(std::span(held).first(held_size));
  out.put<uint32_t>(held_spaces);
}

TurnState TurnState::load(StateReader& in, const Chat& chat) {
  constexpr const char* kWhat = "turn";
  TurnState state;
  state.speaker =
      in.get_enum(chat.format() == nullptr ? Speaker::nobody : Speaker::assistant, kWhat);
  state.previous = in.get_enum(Speaker::assistant, kWhat);
  state.stage = in.get_enum(Stage::generated, kWhat);
  state.held_controls = in.get_enum(Controls::unsearched, kWhat);
  const std::string_view held = in.get_text(state.held, kWhat);
  const size_t spaces = in.get_count(std::min(held.size(), limits::kTrimmedBytes), kWhat);
  in.require(held.size() < spaces + kUtf8Bytes, kWhat);
  in.require(held.size() == spaces || read_utf8(held.substr(spaces)).form == Utf8Char::Form::cut,
             kWhat);
  state.held_size = static_cast<uint16_t>(held.size());
  state.held_spaces = static_cast<uint16_t>(spaces);
  return state;
}

const TurnMarkup& Turns::markup() const {
  const ChatFormat& format = *chat_.format();
  if (state_.speaker == Speaker::system) {
    return format.later_system && state_.previous != Speaker::nobody ? *format.later_system
                                                                     : format.system;
  }
  if (state_.speaker == Speaker::assistant) return format.assistant;
  const bool joined = state_.previous == Speaker::system && format.user_after_system;
  return joined ? *format.user_after_system : format.user;
}

Status Turns::put(std::string_view markup) {
  while (!markup.empty()) SHEARS_TRY(sink_.add_whole(chat_.pop_markup(markup), Controls::markup));
  return {};
}

Status Turns::open(Speaker speaker) {
  state_.speaker = speaker;
  state_.stage = speaker == Speaker::system ? Stage::unopened : Stage::opened;
  return state_.stage == Stage::opened ? put(markup().open) : Status();
}

Status Turns::open_own_system() {
  if (const std::string_view whole = chat_.format()->own_system; !whole.empty()) {
    state_.speaker = Speaker::nobody;
    state_.previous = Speaker::system;
    return put(whole);
  }
  SHEARS_TRY(open(Speaker::system));
  if (chat_.own_prompt().empty() && !chat_.format()->always_has_system) return {};
  SHEARS_TRY(start_message());
  return sink_.add_whole(chat_.own_prompt(), Controls::as_text);
}

void Turns::enter(Speaker speaker) {
  state_.speaker = speaker;
  state_.stage = speaker == Speaker::assistant ? Stage::generated : Stage::given;
}

Status Turns::leave() {
  if (state_.speaker == Speaker::nobody) return {};
  if (state_.held_size > 0) SHEARS_TRY(settle());
  state_.previous = std::exchange(state_.speaker, Speaker::nobody);
  return {};
}

Status Turns::start_message() {
  if (state_.speaker == Speaker::nobody || state_.stage > Stage::opened) return {};
  if (std::exchange(state_.stage, Stage::given) == Stage::unopened) SHEARS_TRY(put(markup().open));
  return put(markup().lead);
}

Status Turns::write(std::string_view& text, Controls controls) {
  if (text.empty()) return {};
  if (controls == Controls::markup && state_.held_size > 0) SHEARS_TRY(settle());
  if (state_.speaker == Speaker::nobody || markup().trim == Trim::none ||
      controls == Controls::markup) {
    SHEARS_TRY(start_message());
    return sink_.add(text, controls);
  }
  state_.held_controls = controls;
  while (!text.empty()) {
    const char byte = text.front();
    text.remove_prefix(1);
    bool solid = false;
    SHEARS_TRY(hold(byte, solid));
    if (!solid) continue;

    std::string_view middle = text.substr(0, size_before_spaces(text));
    const size_t size = middle.size();
    const Status status = sink_.add(middle, controls);
    text.remove_prefix(size - middle.size());
    SHEARS_TRY(status);
  }
  return {};
}

Status Turns::hold(char byte, bool& solid) {
  state_.held[state_.held_size++] = byte;
  const std::string_view held(state_.held.data(), state_.held_size);
  const Utf8Char last = read_utf8(held.substr(state_.held_spaces));
  if (last.form == Utf8Char::Form::cut) return {};
  solid = !last.whole() || !is_white_space(last.code);
  if (!solid && state_.stage <= Stage::opened && markup().trim == Trim::both) state_.held_size = 0;
  state_.held_spaces = state_.held_size;
  return solid || state_.held_size > limits::kTrimmedBytes ? settle() : Status();
}

Status Turns::settle() {
  const std::string_view held(state_.held.data(), std::exchange(state_.held_size, 0));
  state_.held_spaces = 0;
  SHEARS_TRY(start_message());
  return sink_.add_whole(held, state_.held_controls);
}

Status Turns::start_reply(bool may_reason) {
  if (state_.held_size > 0) return settle();
  if (state_.speaker != Speaker::assistant || state_.stage != Stage::opened) return {};
  state_.stage = Stage::generated;
  const char* direct = may_reason ? nullptr : chat_.format()->reply_without_reasoning();
  return put(direct == nullptr ? chat_.format()->reply : direct);
}

Status Turns::end_message() {
  if (state_.held_size > state_.held_spaces) SHEARS_TRY(settle());
  state_.held_size = state_.held_spaces = 0;
  return {};
}

Status Turns::close() {
  if (state_.speaker == Speaker::nobody) return {};
  SHEARS_TRY(end_message());
  const bool is_later = chat_.format()->later_system && state_.previous != Speaker::nobody;
  if (state_.stage == Stage::unopened && chat_.format()->always_has_system && !is_later) {
    SHEARS_TRY(open_own_system());
  }
  if (state_.stage != Stage::unopened) {
    SHEARS_TRY(start_message());
    if (state_.stage == Stage::given) SHEARS_TRY(put(markup().trail));
    SHEARS_TRY(put(markup().close));
    state_.previous = state_.speaker;
  }
  state_.speaker = Speaker::nobody;
  return {};
}

}  // namespace shears
