#include "tools/server/transcript.h"

#include <span>

#include "runtime/include/shears.h"

namespace shears {
namespace {

void add_turn(Digester& digester, int role, std::string_view text) {
  digester.add(std::to_string(role)).add(text);
}

Digester digester_after(std::span<const Transcript::Turn> turns) {
  Digester digester;
  for (const auto& [role, text] : turns) add_turn(digester, role, text);
  return digester;
}

}  // namespace

size_t Transcript::system_turns() const { return turns[0].role == SHEARS_SYSTEM ? 1 : 0; }

std::optional<Digest> Transcript::pins() const {
  if (!is_chat()) return std::nullopt;
  return digester_after(std::span(turns).first(system_turns())).finish();
}

HeldChat Transcript::held_with(std::string_view reply) const {
  Digester digester = digester_after(turns);
  add_turn(digester, SHEARS_ASSISTANT, reply);
  return {turns.size() + 1, digester.finish(), digest_of(question)};
}

bool Transcript::extends(const HeldChat& held) const {
  if (held.turns >= turns.size()) return false;
  if (!question.empty() && digest_of(question) != held.question) return false;
  return digester_after(std::span(turns).first(held.turns)).finish() == held.messages;
}

}  // namespace shears
