#include "tools/lab/calibrate/own_text.h"

#include <algorithm>
#include <random>

#include "tools/support/program/console.h"
#include "tools/support/program/failure.h"
#include "tools/support/program/interrupt.h"

namespace shears {
namespace {

constexpr std::string_view kOpenings[kOwnTexts] = {
    "Chapter 1\n\nThe letter came on a Tuesday, and",
    "A history of the river and its towns\n\n",
    "# User guide\n\nThis manual explains how to",
    "\"You knew her, then?\" the inspector asked.",
    "import os\nimport sys\n\n\nclass",
    "Abstract\n\nWe report a study of",
    "The council met on Monday to decide whether",
    "When I was twelve my family moved to",
};

}  // namespace

void add_quotations(std::span<Token> text) {
  std::minstd_rand random;
  for (size_t end = kQuotationPeriod; end <= text.size(); end += kQuotationPeriod) {
    const size_t place = end - kQuotationTokens;
    const size_t source = random() % (place - kQuotationTokens);
    std::ranges::copy(text.subspan(source, kQuotationTokens), &text[place]);
  }
}

std::vector<Token> write_own_text(Engine& engine, size_t tokens) {
  const std::span<Sequence> conversations = engine.sequences().first(kOwnTexts);
  const size_t length = divide_up(tokens, kOwnTexts);
  std::vector<std::vector<Token>> texts(kOwnTexts);
  for (size_t i = 0; i < kOwnTexts; ++i) {
    if (engine.tokenizer().leading_bos() != kNoToken) {
      texts[i].push_back(engine.tokenizer().leading_bos());
    }
    engine.encoder().encode({{kOpenings[i], Controls::as_text}},
                            [&](Token token) { texts[i].push_back(token); });
    // Sampled freely, since a small model that keeps to its likeliest words soon repeats itself.
    check(conversations[i].sampler().reset(
        {.temperature = 1, .top_k = 200, .top_p = 1, .min_p = 0, .ignore_eos = true, .seed = i}));
    check(engine.feed(conversations[i], texts[i]));
  }

  Progress progress;
  std::vector<Run> runs(kOwnTexts);
  for (size_t written = 0; written < length; ++written) {
    for (size_t i = 0; i < kOwnTexts; ++i) {
      runs[i] = {&conversations[i],
                 {&texts[i].emplace_back(unwrap(engine.sample(conversations[i]))), 1}};
    }
    check(engine.forward(runs));
    progress.show(written, length, "writing a text to calibrate on");
    throw_if_interrupted();
  }

  std::vector<Token> joined;
  for (const std::vector<Token>& text : texts) {
    joined.insert(joined.end(), text.begin(), text.end());
  }
  joined.resize(tokens);
  add_quotations(joined);
  return joined;
}

}  // namespace shears
