// What a program needs that runs a chat template itself: bare turns, biases and spelled tokens.
#include <cmath>

#include "tests/runtime/api/api_engine.h"

namespace shears {
namespace {

std::string generated_text(shears_conversation* conversation, size_t tokens) {
  std::string text;
  auto piece = sized<shears_piece>();
  for (size_t i = 0; i < tokens; ++i) {
    const std::vector<float> logits = logits_of(conversation);
    succeeds(shears_generate, conversation, &piece);
    CHECK(piece.logit == logits[piece.token]);
    text.append(piece.text, piece.length);
  }
  return text;
}

TEST_CASE("bare turns with a format's markup give what that format gives") {
  const ApiModel model;
  shears_engine_options options = small_options();
  options.history_tokens = 4096;
  const ApiEngine engine(model.model, options);
  const std::pair<int, std::string> chat[] = {{SHEARS_SYSTEM, "Be kind."},
                                              {SHEARS_USER, "My uncle breeds pigeons."},
                                              {SHEARS_ASSISTANT, prose(900)},
                                              {SHEARS_USER, "What does my uncle breed?"},
                                              {SHEARS_ASSISTANT, ""}};
  for (const auto& [role, text] : chat) {
    succeeds(shears_begin_turn, engine.first, role);
    feed(engine.first, text);

    succeeds(shears_begin_turn, engine.second, role | SHEARS_BARE);
    const char* name = role == SHEARS_SYSTEM ? "system"
                       : role == SHEARS_USER ? "user"
                                             : "assistant";
    feed(engine.second, std::string("<|im_start|>") + name + "\n", SHEARS_MARKUP);
    feed(engine.second, text);
    succeeds(shears_recall, engine.second);
    if (!text.empty()) feed(engine.second, "<|im_end|>\n", SHEARS_MARKUP);
  }
  CHECK(logits_of(engine.second) == logits_of(engine.first));
  const shears_statistics ours = statistics_of(engine.second);
  CHECK(ours.recalled_tokens > 0);
  CHECK(ours.pinned == statistics_of(engine.first).pinned);
  CHECK(ours.coarse > 0);
  CHECK(ours.coarse + ours.evicted < ours.position);
  fails(SHEARS_BAD_ARGUMENT, "only one of", shears_feed_text, engine.first, "a", size_t{1},
        unsigned{SHEARS_MARKUP | SHEARS_SPECIAL});
}

TEST_CASE("a bias changes the draw, and a spelled token prints") {
  const ApiModel model;
  const ApiEngine engine(model.model);
  const shears_logit_bias bias{kTinyTurnStart, 1000};
  succeeds(shears_set_logit_biases, engine.first, &bias, size_t{1});
  feed(engine.first, "a");
  CHECK(generated_text(engine.first, 2).empty());
  succeeds(shears_set_spelled_tokens, engine.first, &bias.token, size_t{1});
  succeeds(shears_copy, engine.second, engine.first);
  CHECK(generated_text(engine.second, 2) == "<|im_start|><|im_start|>");
  CHECK(spelling_of(engine.engine, bias.token) == "<|im_start|>");
  CHECK(spelling_of(engine.engine, -5).empty());

  for (const shears_logit_bias wrong : {shears_logit_bias{0, NAN}, {0, INFINITY}, {-1, 0}}) {
    fails(SHEARS_BAD_ARGUMENT, "token", shears_set_logit_biases, engine.first, &wrong, size_t{1});
  }
  CHECK(generated_text(engine.first, 1) == "<|im_start|>");
}

}  // namespace
}  // namespace shears
