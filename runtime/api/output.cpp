// The C API: logits, sampling and replies.
#include <array>

#include "runtime/api/handles.h"
#include "runtime/api/options.h"
#include "runtime/base/stopwatch.h"
#include "runtime/text/token_filter.h"

using namespace shears;

namespace {

shears_sampler_options default_sampler() {
  constexpr SamplerOptions kDefaults;
  return {.size = sizeof(shears_sampler_options),
          .stops = nullptr,
          .stop_count = 0,
          .temperature = kDefaults.temperature,
          .top_k = kDefaults.top_k,
          .top_p = kDefaults.top_p,
          .min_p = kDefaults.min_p,
          .repeat_penalty = kDefaults.repeat_penalty,
          .presence_penalty = kDefaults.presence_penalty,
          .frequency_penalty = kDefaults.frequency_penalty,
          .repeat_last_n = kDefaults.repeat_last_n,
          .ignore_eos = kDefaults.ignore_eos,
          .seed = kDefaults.seed};
}

Status set_sampler(Sequence& conversation, const shears_sampler_options& given) {
  const SamplerOptions options = sampler_options(given);
  SHEARS_TRY(options.validate());
  SHEARS_TRY(OutputText::validate_count(given.stop_count));
  if (given.stop_count > 0) SHEARS_TRY(require(given.stops, "stops"));
  std::array<std::string_view, limits::kStopStrings> stops;
  for (size_t i = 0; i < given.stop_count; ++i) {
    SHEARS_TRY(require(given.stops[i], "a stop"));
    stops[i] = given.stops[i];
  }
  SHEARS_TRY(conversation.reply().reset(std::span(stops).first(given.stop_count)));
  return conversation.sampler().set_options(options);
}

Status predict(shears_conversation& conversation) {
  SHEARS_TRY(conversation.reader.check_not_cancelled());
  SHEARS_TRY(conversation.turns().start_reply(/*may_reason=*/!conversation.automaton));
  SHEARS_TRY(conversation.reader.read_all());
  if (!conversation.core->logits().empty()) return {};
  return fail(Code::bad_argument, "there is nothing to predict from: feed a token first");
}

shears_piece piece_of(shears_conversation& conversation, std::string_view text, Token token,
                      shears_stop stop) {
  conversation.state.replying = stop == SHEARS_STOP_NONE;
  return {sizeof(shears_piece), text.empty() ? "" : text.data(), text.size(), token, stop};
}

std::string_view held_text(shears_conversation& conversation) {
  if (!conversation.state.replying) return {};
  OutputText& reply = conversation.core->reply();
  // An automaton did not allow the U+FFFD that would stand for part of a character.
  return conversation.automaton ? reply.push({}, /*last=*/true) : reply.flush();
}

shears_piece end_reply(shears_conversation& conversation, shears_stop stop) {
  return piece_of(conversation, held_text(conversation), kNoToken, stop);
}

// Draws the reply's next token, which the automaton takes if there is one.
Result<Token> draw(shears_conversation& conversation) {
  Engine& engine = *conversation.engine->core;
  if (!conversation.automaton) return engine.sample(*conversation.core);
  const Automaton& automaton = *conversation.automaton;
  Automaton::State& spelled = conversation.state.spelled;
  if (!conversation.state.replying) spelled = automaton.start();
  const TokenFilter filter(engine.tokenizer(), automaton, spelled);
  SHEARS_LET(token, engine.sample(*conversation.core, &filter));
  automaton.advance(spelled, engine.tokenizer().piece(token));
  return token;
}

bool is_spelled_out(const shears_conversation& conversation) {
  const std::optional<Automaton>& automaton = conversation.automaton;
  const Automaton::State& spelled = conversation.state.spelled;
  return automaton && automaton->accepts(spelled) && automaton->next_bytes(spelled).none();
}

Result<shears_piece> generate(shears_conversation& conversation) {
  Engine& engine = *conversation.engine->core;
  Sequence& core = *conversation.core;
  if (conversation.state.replying && conversation.reader.tokens() > core.cache().position() &&
      core.cache().room() == 0) {
    const bool full = core.cache().check_room(1).code() == Code::cache_full;
    return end_reply(conversation, full ? SHEARS_STOP_CACHE_FULL : SHEARS_STOP_END_OF_POSITIONS);
  }
  SHEARS_TRY(predict(conversation));
  const Stopwatch watch;
  SHEARS_LET(token, draw(conversation));
  if (conversation.state.replying) conversation.reader.decoding.seconds += watch.seconds();
  if (engine.tokenizer().ends_generation(token)) return end_reply(conversation, SHEARS_STOP_EOS);

  if (!conversation.state.replying) core.reply().restart();
  conversation.reader.add_generated(token);
  const bool last = is_spelled_out(conversation);
  const std::string_view text = core.reply().push(engine.tokenizer().piece(token), last);
  if (core.reply().stopped()) return piece_of(conversation, text, token, SHEARS_STOP_STRING);
  return piece_of(conversation, text, token, last ? SHEARS_STOP_EOS : SHEARS_STOP_NONE);
}

}  // namespace

void shears_sampler_defaults(shears_sampler_options* options, size_t size) {
  if (options == nullptr) return;
  options->size = size;
  // A size that is wrong is reported where the options are used.
  static_cast<void>(write_struct(default_sampler(), options, "options"));
}

shears_code shears_set_sampler(shears_conversation* conversation,
                               const shears_sampler_options* options, shears_error* error) {
  return as_only_call(conversation, error, [&] {
    shears_sampler_options known = default_sampler();
    if (options != nullptr) SHEARS_TRY(read_struct(options, known, "options"));
    SHEARS_TRY(set_sampler(*conversation->core, known));
    conversation->state.replying = false;
    return Status();
  });
}

shears_code shears_set_automaton(shears_conversation* conversation, const void* bytes, size_t size,
                                 shears_error* error) {
  return as_only_call(conversation, error, [&]() -> Status {
    if (bytes == nullptr && size == 0) {
      conversation->automaton.reset();
    } else {
      SHEARS_TRY(require(bytes, "bytes"));
      SHEARS_LET(automaton, Automaton::parse({static_cast<const std::byte*>(bytes), size}));
      conversation->automaton = automaton;
    }
    conversation->state.replying = false;
    return {};
  });
}

shears_code shears_logits(shears_conversation* conversation, const float** logits,
                          shears_error* error) {
  return as_only_call(conversation, error, [&] {
    SHEARS_TRY(require(logits, "logits"));
    SHEARS_TRY(predict(*conversation));
    *logits = conversation->core->logits().data();
    return Status();
  });
}

shears_code shears_sample(shears_conversation* conversation, shears_token* token,
                          shears_error* error) {
  return as_only_call(conversation, error, [&]() -> Status {
    SHEARS_TRY(require(token, "token"));
    SHEARS_TRY(predict(*conversation));
    SHEARS_LET(drawn, conversation->engine->core->sample(*conversation->core));
    *token = drawn;
    return {};
  });
}

shears_code shears_generate(shears_conversation* conversation, shears_piece* piece,
                            shears_error* error) {
  return as_only_call(conversation, error, [&]() -> Status {
    SHEARS_TRY(size_of(piece, "piece").status());
    SHEARS_LET(generated, generate(*conversation));
    return write_struct(generated, piece, "piece");
  });
}

shears_code shears_end_reply(shears_conversation* conversation, shears_piece* piece,
                             shears_error* error) {
  return as_only_call(conversation, error, [&] {
    SHEARS_TRY(size_of(piece, "piece").status());
    return write_struct(end_reply(*conversation, SHEARS_STOP_CALLER), piece, "piece");
  });
}
