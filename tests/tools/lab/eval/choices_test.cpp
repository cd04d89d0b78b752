// Prompts, likelihoods and accuracies, against the naive decoder on each whole text.
#include "tools/lab/eval/choices.h"

#include <doctest/doctest.h>

#include <array>
#include <cmath>
#include <set>

#include "tests/support/naive_decoder.h"
#include "tests/support/test_engine.h"
#include "tools/lab/eval/likelihood.h"
#include "tools/lab/measure/sample.h"

namespace shears {
namespace {

struct Tiny {
  // The ending's log-likelihood, with `slots` in a window.
  double naive(const std::string& examples, const Choice& choice, size_t slots) {
    const size_t first = coder.encode(examples + choice.context).size();
    const auto tokens = coder.encode(examples + choice.context + " " + choice.ending);
    const auto logits =
        naive_logits(model, tokens, std::vector(4, PlainHead{"window", slots, 4, 256}));
    double sum = 0;
    for (size_t next = first; next < tokens.size(); ++next) {
      const double* row = &logits[(next - 1) * kTinyShape.vocabulary];
      double total = 0;
      for (size_t i = 0; i < kTinyShape.vocabulary; ++i) total += std::exp(row[i]);
      sum += row[tokens[next]] - std::log(total);
    }
    return sum;
  }

  std::string spell(std::span<const Token> tokens) {
    std::string text;
    for (const Token token : tokens) text += coder.tokenizer().piece(token);
    return text;
  }

  std::vector<std::byte> file = TinyModel().bytes();
  Model model = unwrap(Model::view(file));
  TextCoder coder{model};
  CacheOptions window{.budget = 32,
                      .policy = find_policy("window"),
                      .key_type = SlotType::f32,
                      .value_type = SlotType::f32};
};

std::vector<Item> made_up_items(size_t count) {
  std::vector<Item> items;
  for (size_t i = 0; i < count; ++i) {
    const std::string context = "Q" + std::to_string(i) + std::string(3 * i, '?');
    const std::string letter(1, static_cast<char>('a' + i));
    items.push_back(
        {"",
         {{context, letter + "x"}, {context, "\u00e9" + letter}, {context, "the " + letter}},
         i % 3});
  }
  return items;
}

TEST_CASE("examples are solved, differ, leave out the item itself and follow the seed") {
  const std::vector<Item> items = made_up_items(8);
  CHECK(draw_examples(std::span(items).first(2), 0, 1, 7) == "Q1??? \u00e9b\n\n");
  CHECK(draw_examples(std::span(items).first(2), 1, 1, 7) == "Q0 ax\n\n");
  CHECK(draw_examples(items, 3, 0, 7).empty());
  std::set<std::string> orders;
  for (uint64_t seed = 0; seed < 4; ++seed) {
    const std::string examples = draw_examples(items, 3, 7, seed);
    for (size_t i = 0; i < items.size(); ++i) {
      CHECK((examples.find(items[i].choices[0].context + " ") == std::string::npos) == (i == 3));
    }
    orders.insert({examples, draw_examples(items, 3, 7, seed)});
  }
  CHECK(orders.size() == 4);
}

TEST_CASE_FIXTURE(Tiny, "a prompt shares all that it can, and a context's last spaces are scored") {
  const auto spelled = [&](const Item& item) {
    const ChoicePrompt prompt = encode_prompt(coder, "1 2\n\n", item);
    std::string text = spell(prompt.prefix);
    for (const auto& [tokens, first] : prompt.branches) {
      text += "|" + spell(std::span(tokens).first(first)) + "^" +
              spell(std::span(tokens).subspan(first));
    }
    return text;
  };
  CHECK(spelled({"", {{"34:", "5"}, {"34:", "67"}}, 0}) == "1 2\n\n34|:^ 5|:^ 67");
  CHECK(spelled({"", {{"34 ", "5"}, {"34 ", ""}}, 0}) == "1 2\n\n3|4^  5|4^  ");
  CHECK(spelled({"", {{"3456", "9"}, {"347", "9"}}, 0}) == "1 2\n\n34|56^ 9|7^ 9");
  CHECK_THROWS_AS(encode_prompt(coder, "", {"", {{"", "a"}, {"b", "a"}}, 0}), Failure);
}

TEST_CASE_FIXTURE(Tiny, "likelihoods are the naive decoder's under eviction, at any chunk size") {
  const std::string examples = "Pick the number that comes after 1, 2 and 3: 4\n\n";
  const std::vector<Item> items = {
      {"", {{"Q: 7?", "8"}, {"Q: 7?", "one that is longer than a chunk"}, {"Q: 7?", "ten"}}, 0},
      {"", {{"So Joanna", "was late."}, {"So Al", "was late."}}, 0}};
  for (const size_t chunk : {1U, 7U, 128U}) {
    const TestEngine engine(
        TinyModel(), {.cache = window, .conversations = 3, .chunk = chunk, .all_logits = true});
    for (const Item& item : items) {
      const auto sums =
          log_likelihoods(*engine.operator->(), encode_prompt(coder, examples, item), 0);
      REQUIRE(sums.size() == item.choices.size());
      for (size_t i = 0; i < sums.size(); ++i) {
        CHECK(sums[i] == doctest::Approx(naive(examples, item.choices[i], 32)).epsilon(1e-4));
      }
    }
  }
}

TEST_CASE_FIXTURE(Tiny, "accuracies and shares are those of the items, taken one by one") {
  constexpr size_t kItems = 12;
  const std::vector<Item> items = made_up_items(kItems + 2);
  PairedScore plain;
  PairedScore normalized;
  double slot_share = 0;
  size_t raised = 0;
  for (size_t i = 0; i < kItems; ++i) {
    const std::string examples = draw_examples(items, i, 2, 5);
    const size_t length = encode_prompt(coder, examples, items[i]).length();
    const size_t asked = length / 16 * 8;
    const size_t slots = std::max<size_t>(asked / 16 * 16, 32);
    const auto choose = [&](size_t held, std::array<double, 3> characters) {
      std::array<double, 3> scores{};
      for (size_t c = 0; c < 3; ++c) {
        scores[c] = naive(examples, items[i].choices[c], held) / characters[c];
      }
      return static_cast<size_t>(std::ranges::max_element(scores) - scores.begin());
    };
    plain.add(choose(slots, {1, 1, 1}), choose(256, {1, 1, 1}), items[i].answer);
    normalized.add(choose(slots, {2, 2, 5}), choose(256, {2, 2, 5}), items[i].answer);
    slot_share += static_cast<double>(slots) / static_cast<double>(length) / kItems;
    raised += asked < 32 ? 1 : 0;
  }
  REQUIRE(plain.agreement() < 1);
  REQUIRE((raised > 0 && raised < kItems));

  EngineFlags flags;
  flags.options.policy = "window";
  flags.options.key_type = flags.options.value_type = "f32";
  const ChoiceResult result =
      run_choices({model, flags, {.slots = 0.5F}, 5}, items, {.items = kItems, .shots = 2});
  for (const auto& [found, expected] :
       {std::pair{result.plain, plain}, std::pair{result.normalized, normalized}}) {
    CHECK(found.accuracy() == expected.accuracy());
    CHECK(found.full_accuracy() == expected.full_accuracy());
    CHECK(found.agreement() == expected.agreement());
  }
  CHECK(result.items == kItems);
  CHECK(result.raised_items == raised);
  CHECK(result.chance == doctest::Approx(1.0 / 3));
  CHECK(result.slot_share == doctest::Approx(slot_share));
}

TEST_CASE("a share of bytes is kept to, unless it is below the least cache") {
  CHECK(full_kv_bytes(kTinyShape, 200) == 200 * 2 * 2 * 2 * 16 * 2);
  const SharedCache half = share_of(kTinyShape, {}, {.kv_bytes = 0.5F}, 200);
  CHECK_FALSE(half.raised);
  CHECK(size_of(kTinyShape, half.options).kv_bytes <= 25'600);
  CHECK(size_of(kTinyShape, half.options).kv_bytes > 21'000);

  const SharedCache min = share_of(kTinyShape, {}, {.kv_bytes = 0.01F}, 200);
  CHECK(min.raised);
  CHECK(size_of(kTinyShape, min.options).slots == 32);
  CHECK(share_of(kTinyShape, {.budget = 64}, {.slots = 0.5F}, 200).options.budget == 64);
}

}  // namespace
}  // namespace shears
