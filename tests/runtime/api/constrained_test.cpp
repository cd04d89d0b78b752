// Replies under an automaton.
#include <cfloat>
#include <cmath>
#include <map>

#include "runtime/text/automaton.h"
#include "tests/runtime/api/replies.h"
#include "tests/support/automaton_texts.h"

namespace shears {
namespace {

using automaton_format::Instruction;
using automaton_format::Operation;

// It takes these bytes and no others, and then does `last`.
std::string spelling(std::string_view text, Operation last = Operation::accept) {
  std::vector<Instruction> code;
  for (const char byte : text) {
    code.push_back({Operation::expect, static_cast<uint16_t>(static_cast<uint8_t>(byte) * 0x101),
                    static_cast<uint16_t>(code.size() + 1)});
  }
  code.push_back({last, 0, 0});
  return automaton_of(code);
}

struct Constrained : ApiModel, ApiEngine {
  Constrained() : ApiEngine(model) { feed(first, "the thing"); }

  void hold_to(std::string bytes) {
    automaton = std::move(bytes);
    succeeds(shears_set_automaton, first, automaton.data(), automaton.size());
  }

  std::string automaton;
};

TEST_CASE_FIXTURE(Constrained, "a reply is an accepted text or its start, under any sampler") {
  hold_to(read_file(SHEARS_FIXTURES "/pairs-v1.automaton"));
  const Result<Automaton> judge = Automaton::parse(std::as_bytes(std::span(automaton)));
  Random random(1);
  const auto one_of = [&]<class T>(std::initializer_list<T> all) {
    return all.begin()[to_size(random.next() % all.size())];
  };
  std::map<shears_stop, size_t> stops;
  for (uint64_t seed = 0; seed < 200; ++seed) {
    shears_sampler_options sampler = wild_sampler();
    const char* stop = "null";
    sampler.stops = &stop;
    sampler.stop_count = seed % 2;
    sampler.temperature = one_of({0.0F, 1e-30F, 1.0F, FLT_MAX});
    sampler.top_k = one_of({0, 1, 3, INT32_MAX});
    sampler.top_p = one_of({0.0F, 0.5F, 1.0F});
    sampler.min_p = one_of({0.0F, 0.5F, 1.0F});
    sampler.repeat_penalty = one_of({1.0F, 1.0F, 1e-44F, FLT_MAX});
    sampler.presence_penalty = one_of({0.0F, 0.0F, -FLT_MAX, FLT_MAX});
    sampler.frequency_penalty = one_of({0.0F, 0.0F, -FLT_MAX, FLT_MAX});
    sampler.ignore_eos = one_of({0, 1});
    sampler.seed = seed;
    succeeds(shears_set_sampler, first, &sampler);
    const Generated reply = reply_of(first, one_of({5, 200, 200}));
    INFO(seed, ": ", reply.text);
    Automaton::State state = judge->start();
    CHECK(judge->advance(state, reply.text));
    CHECK(judge->accepts(state) == (reply.stop == SHEARS_STOP_EOS));
    ++stops[reply.stop];
  }
  CHECK(stops.size() == 3);
}

TEST_CASE_FIXTURE(Constrained,
                  "a token is drawn as if the model knew only those that are allowed") {
  // Any number of letters from e to o, so the text may also end.
  hold_to(automaton_of({{Operation::match, 'e' | 'o' << 8, 0}, {Operation::accept, 0, 0}}));
  const std::vector<float> logits = logits_of(first);
  std::multimap<float, shears_token, std::greater<>> allowed;
  for (shears_token token = 0; token < std::ssize(logits); ++token) {
    size_t size = 0;
    const char* bytes = shears_token_bytes(engine, token, &size);
    const bool letters =
        std::all_of(bytes, bytes + size, [](char c) { return c >= 'e' && c <= 'o'; });
    if (size > 0 ? letters : shears_token_ends(engine, token) != 0)
      allowed.emplace(logits[token], token);
  }
  for (const int32_t top_k : {0, 4}) {
    constexpr size_t kDraws = 3000;
    shears_sampler_options sampler = wild_sampler();
    sampler.temperature = 2;
    sampler.top_k = top_k;
    sampler.repeat_penalty = 1;
    sampler.ignore_eos = 0;
    std::map<shears_token, double> weights;
    double total = 0;
    for (const auto& [logit, token] : allowed) {
      if (top_k > 0 && std::ssize(weights) == top_k) break;
      const double weight = std::exp(logit / 2);
      weights[shears_token_ends(engine, token) != 0 ? SHEARS_NO_TOKEN : token] += weight;
      total += weight;
    }
    std::map<shears_token, double> counts;
    for (sampler.seed = 0; sampler.seed < kDraws; ++sampler.seed) {
      succeeds(shears_copy, second, first);
      succeeds(shears_set_sampler, second, &sampler);
      auto piece = sized<shears_piece>();
      succeeds(shears_generate, second, &piece);
      REQUIRE(weights.contains(piece.token));
      ++counts[piece.token];
    }
    for (const auto& [token, weight] : weights) {
      const double expected = kDraws * weight / total;
      CHECK(std::abs(counts[token] - expected) < 4 * std::sqrt(expected));
    }
  }
}

TEST_CASE_FIXTURE(Constrained, "a reply that is cut within a character ends before it") {
  hold_to(spelling("xé"));
  CHECK(reply_of(first, 2).text == "x");
  CHECK(reply_of(first, 9).text == "xé");
}

TEST_CASE_FIXTURE(Constrained, "the start of a stop comes out with the last token") {
  shears_sampler_options sampler = wild_sampler();
  const char* stop = "yz";
  sampler.stops = &stop;
  sampler.stop_count = 1;
  succeeds(shears_set_sampler, first, &sampler);
  hold_to(spelling("xy"));
  const Generated reply = reply_of(first, 9);
  CHECK(reply.text == "xy");
  CHECK(reply.stop == SHEARS_STOP_EOS);
}

TEST_CASE_FIXTURE(Constrained, "a dead end is an error, and a bad automaton changes nothing") {
  hold_to(spelling("x", Operation::leave));
  fails(SHEARS_BAD_FILE, "not an automaton", shears_set_automaton, first, "{}", 2);
  auto piece = sized<shears_piece>();
  succeeds(shears_generate, first, &piece);
  CHECK(std::string(piece.text, piece.length) == "x");
  CHECK(piece.stop == SHEARS_STOP_NONE);
  fails(SHEARS_UNSUPPORTED, "no token for any byte", shears_generate, first, &piece);
  succeeds(shears_set_automaton, first, nullptr, 0);
  succeeds(shears_generate, first, &piece);
}

TEST_CASE_FIXTURE(Constrained, "a copy goes on with a reply, and a saved state starts another") {
  hold_to(spelling("xyz"));
  auto piece = sized<shears_piece>();
  succeeds(shears_generate, first, &piece);
  const std::string state = state_of(first);
  succeeds(shears_copy, second, first);
  CHECK(reply_of(second, 9).text == "yz");
  load(second, state);
  CHECK(reply_of(second, 9).text == "xyz");
}

}  // namespace
}  // namespace shears
