#include "tools/support/engine/transcript.h"

#include <algorithm>

#include "tools/support/files/characters.h"

namespace shears {

void for_each_past_turn(const EngineHandle& engine, uint64_t first, size_t max_bytes,
                        const std::function<void(const PastTurn&)>& visit) {
  const shears_statistics now = statistics_of(engine.conversation());
  PastTurn turn;
  const auto end_turn = [&] {
    turn.text = valid_utf8(turn.text);
    turn.recalled = valid_utf8(trimmed(turn.recalled));
    if (turn.role != 0 || !turn.text.empty()) visit(turn);
    turn = {};
  };
  const uint64_t end = now.position + now.waiting_tokens;
  for (uint64_t position = std::max(first, now.history_start); position < end; ++position) {
    shears_history_token token{};
    call(shears_get_history, engine.conversation(), position, &token, size_t{1});
    if (token.starts_turn != 0) end_turn();
    turn.role = token.role;
    turn.is_late_pin = token.is_late_pin != 0;
    size_t size = 0;
    const char* bytes = shears_token_bytes(engine.get(), token.token, &size);
    if (token.part == SHEARS_PART_RECALLED) turn.recalled.append(bytes, size);
    if (token.part != SHEARS_PART_MESSAGE) continue;
    if (turn.text.size() < max_bytes) {
      turn.text.append(bytes, size);
    } else {
      ++turn.left_out_tokens;
    }
  }
  end_turn();
}

}  // namespace shears
