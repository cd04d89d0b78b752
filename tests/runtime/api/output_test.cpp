// Sampling and replies.
#include "tests/runtime/api/replies.h"

namespace shears {
namespace {

struct Output : ApiModel, ApiEngine {
  explicit Output(shears_engine_options options = small_options()) : ApiEngine(model, options) {}

  void start(shears_conversation* conversation) const {
    succeeds(shears_clear, conversation);
    succeeds(shears_set_sampler, conversation, &sampler);
    feed(conversation, "the thing");
  }

  shears_sampler_options sampler = wild_sampler();
};

TEST_CASE_FIXTURE(Output, "a reply is whole characters, of the tokens that sampling draws") {
  start(first);
  const Generated reply = reply_of(first, 100);
  CHECK(reply.stop == SHEARS_STOP_CALLER);
  CHECK(reply.text.find("\xef\xbf\xbd") != std::string::npos);
  CHECK(statistics_of(first).decoded_tokens == 99);

  start(second);
  for (const shears_token expected : reply.tokens) {
    shears_token token = SHEARS_NO_TOKEN;
    succeeds(shears_sample, second, &token);
    REQUIRE(token == expected);
    succeeds(shears_feed_tokens, second, &token, 1);
  }
  CHECK(logits_of(first) == logits_of(second));
}

TEST_CASE_FIXTURE(Output, "a stop ends each reply, and what only began one comes out at the end") {
  start(first);
  const Generated whole = reply_of(first, 60);
  const size_t at = whole.text.find_first_of("abcdefghijklmnopqrstuvwxyz");
  std::string stop = whole.text.substr(at, 1);
  const char* stops[] = {stop.c_str()};
  sampler.stops = stops;
  sampler.stop_count = 1;
  start(first);
  const Generated cut = reply_of(first, 60);
  CHECK(cut.text == whole.text.substr(0, at));
  CHECK(cut.stop == SHEARS_STOP_STRING);
  const Generated next = reply_of(first, 60 - cut.tokens.size());
  CHECK(!next.text.empty());
  CHECK(next.text.find(stop) == std::string::npos);

  stop = whole.text + "never";
  stops[0] = stop.c_str();
  start(first);
  CHECK(reply_of(first, 60) == whole);
}

TEST_CASE_FIXTURE(Output, "the model ends a reply, and so does a cache that never evicts") {
  sampler.ignore_eos = 0;
  start(first);
  const Generated ended = reply_of(first, 5000);
  CHECK(ended.stop == SHEARS_STOP_EOS);
  for (const shears_token token : ended.tokens) CHECK(shears_token_ends(engine, token) == 0);

  shears_engine_options options = small_options();
  options.policy = "none";
  const Output full(options);
  full.start(full.first);
  CHECK(reply_of(full.first, 100).stop == SHEARS_STOP_CACHE_FULL);
  CHECK(statistics_of(full.first).position == 64);
  CHECK(statistics_of(full.first).room == 0);
  auto piece = sized<shears_piece>();
  fails(SHEARS_CACHE_FULL, "never evicts", shears_generate, full.first, &piece);
}

TEST_CASE("an end of turn ends a reply and is not shown, though the metadata names another EOS") {
  constexpr shears_token kEndOfTurn = kTinyFirstByte + 'z';
  TinyModel tiny;
  tiny.metadata["tokenizer.ggml.eos_token_id"] = uint32_t{1};
  std::get<std::vector<std::string>>(tiny.metadata["tokenizer.ggml.tokens"])[kEndOfTurn] =
      "<end_of_turn>";
  const ApiModel file(tiny);
  const ApiEngine api(file.model, small_options());
  shears_sampler_options sampler = wild_sampler();
  sampler.ignore_eos = 0;
  succeeds(shears_set_sampler, api.first, &sampler);
  feed(api.first, "the thing");

  // A copy draws the token that the reply is about to get.
  shears_token drawn = SHEARS_NO_TOKEN;
  auto piece = sized<shears_piece>();
  for (int i = 0; i < 5000 && drawn != kEndOfTurn; ++i) {
    succeeds(shears_copy, api.second, api.first);
    succeeds(shears_sample, api.second, &drawn);
    succeeds(shears_generate, api.first, &piece);
  }
  REQUIRE(drawn == kEndOfTurn);
  CHECK(piece.stop == SHEARS_STOP_EOS);
  CHECK(std::string_view(piece.text, piece.length).find("end_of_turn") == std::string_view::npos);
}

TEST_CASE_FIXTURE(Output, "a copy goes on as the original does, with waiting text or mid-reply") {
  start(first);
  succeeds(shears_copy, second, first);
  CHECK(reply_of(first, 20) == reply_of(second, 20));
  auto piece = sized<shears_piece>();
  for (int i = 0; i < 70; ++i) succeeds(shears_generate, first, &piece);
  succeeds(shears_copy, second, first);
  CHECK(reply_of(first, 20) == reply_of(second, 20));
  fails(SHEARS_BAD_ARGUMENT, "different engines", shears_copy, Output().first, first);
}

TEST_CASE_FIXTURE(Output, "after a reset, penalties see the pinned tokens as they did before") {
  sampler.presence_penalty = 1000;
  sampler.repeat_last_n = -1;
  succeeds(shears_set_sampler, first, &sampler);
  feed(first, "quick brown fox jumps");
  succeeds(shears_pin, first, SHEARS_ALL_FED);
  feed(first, " over");
  const Generated before = reply_of(first, 60);
  succeeds(shears_reset, first);
  feed(first, " over");
  CHECK(reply_of(first, 60) == before);
}

TEST_CASE_FIXTURE(Output, "a cancelled reply loses nothing, and bad options change nothing") {
  start(first);
  start(second);
  auto piece = sized<shears_piece>();
  for (shears_conversation* each : {first, second}) succeeds(shears_generate, each, &piece);
  shears_cancel(first);
  fails(SHEARS_CANCELLED, "cancelled", shears_generate, first, &piece);
  shears_resume(first);

  piece.size = sizeof(void*);
  fails(SHEARS_BAD_ARGUMENT, "sizeof", shears_generate, first, &piece);
  sampler.top_p = 2;
  fails(SHEARS_BAD_ARGUMENT, "top-p is 2", shears_set_sampler, first, &sampler);
  sampler.top_p = 0;
  sampler.stop_count = 17;
  fails(SHEARS_BAD_ARGUMENT, "the limit is 16", shears_set_sampler, first, &sampler);
  CHECK(reply_of(first, 20) == reply_of(second, 20));
}

}  // namespace
}  // namespace shears
