// Any reply is taken apart in the same way wherever it is cut. If the tools' automaton takes it,
// its calls are valid.
#include <map>

#include "tests/fuzz/target.h"
#include "tests/support/random_calls.h"

namespace shears::fuzz {
namespace {

constexpr size_t kThoughtCases = 3;

const CallTrial& trial_for(size_t choice) {
  static std::map<size_t, CallTrial> trials;
  const size_t syntaxes = call_syntaxes().size();
  const auto thought = static_cast<CallTrial::Thought>(choice / syntaxes % kThoughtCases);
  const ReplyDemands demands{.must_call = choice >= syntaxes * kThoughtCases};
  return trials.try_emplace(choice, call_syntaxes()[choice % syntaxes], thought, demands)
      .first->second;
}

std::vector<std::string> call_seeds() {
  const auto arguments =
      nlohmann::ordered_json::parse(R"({"a b": 12, "on": true, "rows": [{"x": "y"}]})");
  std::vector<std::string> inputs;
  for (const CallSyntax& syntax : call_syntaxes()) {
    jinja::StringBuilder text;
    write_call(syntax, true, "get", {{"city", "Oslo"}}, jinja::kNoOrigin, text);
    write_call(syntax, false, "set", arguments, jinja::kNoOrigin, text);
    const auto choice = static_cast<size_t>(&syntax - call_syntaxes().data());
    inputs.push_back(static_cast<char>(choice) + text.append(syntax.close).text());
    inputs.push_back(static_cast<char>(choice + call_syntaxes().size()) +
                     ("<think>a</think> " + text.text()));
  }
  return inputs;
}

// Each byte that the automaton refuses chooses one that it takes. Empty unless the text may end.
std::string nearest_accepted(std::string_view input, const Automaton& automaton) {
  Automaton::State state = automaton.start();
  std::string text;
  size_t accepted = 0;
  for (const char given : input) {
    const std::bitset<256> next = automaton.next_bytes(state);
    expect(next.any() || automaton.accepts(state), "there is no dead end", text);
    if (next.none()) break;
    auto byte = static_cast<uint8_t>(given);
    while (!next[byte]) ++byte;
    text += static_cast<char>(byte);
    automaton.advance(state, {&text.back(), 1});
    if (automaton.accepts(state)) accepted = text.size();
  }
  return text.substr(0, accepted);
}

Reply parse_both_ways(const CallTrial& trial, const std::string& text) {
  Reply reply = trial.parse(text);
  expect(
      CallTrial::outline_of(trial.parse(text, 1 + text.size() % 7)) == CallTrial::outline_of(reply),
      "the pieces add up", text);
  return reply;
}

void run_calls(std::string_view input) {
  const CallTrial& trial = trial_for(pop_choice(input, call_syntaxes().size() * kThoughtCases * 2));
  trial.parse(valid_utf8(input), 5);
  const std::string text = valid_utf8(nearest_accepted(input, trial.automaton()));
  trial.check_calls(parse_both_ways(trial, text), text);
}

}  // namespace

const Target kCalls = {"calls", call_seeds, run_calls, nullptr, 1 << 9};

}  // namespace shears::fuzz
