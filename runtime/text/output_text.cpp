#include "runtime/text/output_text.h"

#include <algorithm>
#include <array>

#include "runtime/base/limits.h"
#include "runtime/base/utf8.h"

namespace shears {
namespace {

constexpr std::string_view kReplacement = "\xef\xbf\xbd";

// A string with no pointer in it. Its user keeps it within the capacity.
template <size_t Capacity>
class InlineString {
 public:
  std::string_view view() const { return {bytes_.data(), size_}; }
  size_t size() const { return size_; }

  void append(std::string_view text) { size_ += text.copy(&bytes_[size_], text.size()); }
  void remove_suffix(size_t size) { size_ -= size; }
  void remove_prefix(size_t size) {
    size_ -= size;
    std::char_traits<char>::move(bytes_.data(), bytes_.data() + size, size_);
  }

 private:
  std::array<char, Capacity> bytes_{};
  size_t size_ = 0;
};

// What was held, and one piece of which every byte is replaced.
constexpr size_t kTextBytes =
    limits::kStopStringBytes + kReplacement.size() * (kUtf8Bytes + limits::kTokenBytes);

}  // namespace

struct OutputText::State {
  std::array<InlineString<limits::kStopStringBytes>, limits::kStopStrings> stops;  // Or empty.
  InlineString<kUtf8Bytes> unfinished;  // The start of a character.
  InlineString<kTextBytes> text;        // Whole characters.
  size_t given = 0;                     // The bytes of `text` that the last call returned.
  bool stopped = false;
};

OutputText::OutputText(Arena& arena) : state_(arena.take<State>(1).data()) {}

Status OutputText::validate_count(size_t stops) {
  if (stops <= limits::kStopStrings) return {};
  return fail(Code::bad_argument, "there are %zu stop strings; the limit is %zu", stops,
              limits::kStopStrings);
}

Status OutputText::validate(std::span<const std::string_view> stops) {
  SHEARS_TRY(validate_count(stops.size()));
  for (const std::string_view stop : stops) {
    if (stop.empty() || stop.size() > limits::kStopStringBytes) {
      return fail(Code::bad_argument, "the stop string '%s' has %zu bytes; it must have 1 to %zu",
                  Printable(stop).c_str(), stop.size(), limits::kStopStringBytes);
    }
    if (valid_utf8_size(stop) < stop.size()) {
      return fail(Code::bad_argument, "the stop string '%s' is not UTF-8", Printable(stop).c_str());
    }
  }
  return {};
}

Status OutputText::reset(std::span<const std::string_view> stops) {
  SHEARS_TRY(validate(stops));
  new (state_) State();
  for (size_t i = 0; i < stops.size(); ++i) state_->stops[i].append(stops[i]);
  return {};
}

void OutputText::restart() {
  state_->unfinished = {};
  state_->text.remove_suffix(state_->text.size());
  state_->given = 0;
  state_->stopped = false;
}

void OutputText::copy_from(const OutputText& other) { *state_ = *other.state_; }

bool OutputText::is_part_of_a_stop(std::string_view text) const {
  return std::ranges::any_of(state_->stops,
                             [&](const auto& stop) { return stop.view().find(text) != text.npos; });
}

bool OutputText::stopped() const { return state_->stopped; }

std::string_view OutputText::push(std::string_view piece, bool last) {
  drop_given_text();
  for (const char byte : piece.substr(0, limits::kTokenBytes)) push_byte(byte);
  return give(state_->text.size() - (stopped() || last ? 0 : undecided_bytes()));
}

std::string_view OutputText::flush() {
  drop_given_text();
  if (state_->unfinished.size() > 0) append(kReplacement);
  state_->unfinished = {};
  return give(state_->text.size());
}

void OutputText::save(StateWriter& out, bool under_way) const {
  for (const auto& stop : state_->stops) out.put_list<char>(stop.view());
  out.put_list<char>(under_way ? state_->text.view().substr(state_->given) : "");
  out.put_list<char>(under_way ? state_->unfinished.view() : "");
}

void OutputText::load(StateReader& in) {
  if (in.applies()) new (state_) State();
  std::array<char, limits::kStopStringBytes> room{};
  const auto load_characters = [&](auto& string) {
    const std::string_view text = in.get_text(room, "reply");
    in.require(valid_utf8_size(text) == text.size(), "reply");
    if (in.applies()) string.append(text);
  };
  for (auto& stop : state_->stops) load_characters(stop);
  load_characters(state_->text);
  const std::string_view unfinished = in.get_text(room, "reply");
  in.require(unfinished.empty() || read_utf8(unfinished).form == Utf8Char::Form::cut, "reply");
  if (in.applies()) state_->unfinished.append(unfinished);
}

void OutputText::push_byte(char byte) {
  auto& unfinished = state_->unfinished;
  unfinished.append({&byte, 1});
  while (unfinished.size() > 0) {
    const Utf8Char character = read_utf8(unfinished.view());
    if (character.form == Utf8Char::Form::cut) return;
    append(character.whole() ? unfinished.view().substr(0, character.size) : kReplacement);
    unfinished.remove_prefix(character.size);
  }
}

// The first stop string to be complete ends the text; of several at once, the longest.
void OutputText::append(std::string_view character) {
  if (stopped()) return;
  state_->text.append(character);
  size_t matched = 0;
  for (const auto& stop : state_->stops) {
    if (state_->text.view().ends_with(stop.view())) matched = std::max(matched, stop.size());
  }
  state_->text.remove_suffix(matched);
  state_->stopped = matched > 0;
}

// The longest end of the text that starts a stop string.
size_t OutputText::undecided_bytes() const {
  const std::string_view text = state_->text.view();
  size_t longest = 0;
  for (const auto& stop : state_->stops) {
    for (size_t size = std::min(stop.size(), text.size()); size > longest; --size) {
      if (text.ends_with(stop.view().substr(0, size))) longest = size;
    }
  }
  return longest;
}

void OutputText::drop_given_text() { state_->text.remove_prefix(state_->given); }

std::string_view OutputText::give(size_t size) {
  state_->given = size;
  return state_->text.view().substr(0, size);
}

}  // namespace shears
