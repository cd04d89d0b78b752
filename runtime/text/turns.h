// Writes the turns of a chat as the model's template would, from messages that come in pieces.
#pragma once

#include <array>
#include <cstdint>
#include <string_view>

#include "runtime/base/limits.h"
#include "runtime/base/status.h"
#include "runtime/text/chat.h"
#include "runtime/text/encoder.h"

namespace shears {

enum class Speaker : uint8_t { nobody, system, user, assistant };

class TextSink {
 public:
  // Takes bytes off the front of `text`: all of them, unless it fails.
  virtual Status add(std::string_view& text, Controls controls) = 0;
  // For a short text, which nothing may cut.
  virtual Status add_whole(std::string_view text, Controls controls) = 0;

 protected:
  ~TextSink() = default;
};

// Where a chat stands. It is plain bytes, and leaves the BOS to its user.
struct TurnState {
  enum class Stage : uint8_t { unopened, opened, given, generated };

  void save(StateWriter& out) const;
  static TurnState load(StateReader& in, const Chat& chat);

  Speaker speaker = Speaker::nobody;
  Speaker previous = Speaker::nobody;
  Stage stage = Stage::opened;
  // What is dropped if the message ends here: white space, and perhaps the start of more.
  Controls held_controls = Controls::as_text;
  uint16_t held_size = 0;
  uint16_t held_spaces = 0;  // The bytes of its whole characters.
  std::array<char, limits::kTrimmedBytes + 4> held{};
};

// A view for the length of a call. Outside a turn, text passes as it is and no format is needed.
class Turns {
 public:
  Turns(const Chat& chat, TurnState& state, TextSink& sink)
      : chat_(chat), state_(state), sink_(sink) {}

  // No turn is open. A system turn that gets no text is left out, if the format allows.
  Status open(Speaker speaker);
  // A system turn with the model's own prompt.
  Status open_own_system();
  // Opens and closes a turn whose markup comes through write().
  void enter(Speaker speaker);
  Status leave();
  // Takes bytes off the front of `text`.
  Status write(std::string_view& text, Controls controls);
  // Writes all that waits, since tokens come next.
  Status settle();
  // The same, before a prediction. In the assistant's empty turn, that starts the model's reply.
  // Unless it `may_reason`, a model that can is kept from it, where the reply's start does that.
  Status start_reply(bool may_reason = true);
  // Writes what waits of a message, but for the white space that is trimmed from its end.
  Status end_message();
  // Does nothing if no turn is open.
  Status close();

 private:
  const TurnMarkup& markup() const;
  Status put(std::string_view markup);
  Status start_message();
  // Takes one byte. `solid` says whether it ended a character that is not white space.
  Status hold(char byte, bool& solid);

  const Chat& chat_;
  TurnState& state_;
  TextSink& sink_;
};

}  // namespace shears
