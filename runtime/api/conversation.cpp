// The C API: conversations. Each function checks its arguments and calls class Conversation.
#include <array>

#include "runtime/api/boundary.h"
#include "runtime/conversation/state.h"
#include "runtime/text/model_sampling.h"

using namespace shears;

namespace {

// Reports `(conversation.*method)(text, controls)`.
shears_code call_with_text(Status (Conversation::*method)(std::string_view, Controls),
                           shears_conversation* handle, const char* text, size_t length,
                           unsigned flags, shears_error* error) {
  return as_only_call(handle, error, [&](Conversation& own) -> Status {
    SHEARS_LET(given, given_text(text, length, flags));
    return (own.*method)(given.text, given.controls);
  });
}

shears_code call_method(Status (Conversation::*method)(), shears_conversation* handle,
                        shears_error* error) {
  return as_only_call(handle, error, [&](Conversation& own) { return (own.*method)(); });
}

shears_sampler_options sampler_defaults() {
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

// Checks `options`, which may be null, and returns `use(sampler_options, stops)`.
template <class Use>
Status with_sampler(const shears_sampler_options* options, Use use) {
  shears_sampler_options given = sampler_defaults();
  if (options != nullptr) SHEARS_TRY(read_struct(options, given, "options"));
  const SamplerOptions sampler{.temperature = given.temperature,
                               .top_k = given.top_k,
                               .top_p = given.top_p,
                               .min_p = given.min_p,
                               .repeat_penalty = given.repeat_penalty,
                               .presence_penalty = given.presence_penalty,
                               .frequency_penalty = given.frequency_penalty,
                               .repeat_last_n = given.repeat_last_n,
                               .ignore_eos = given.ignore_eos != 0,
                               .seed = given.seed};
  SHEARS_TRY(sampler.validate());
  SHEARS_TRY(OutputText::validate_count(given.stop_count));
  if (given.stop_count > 0) SHEARS_TRY(require(given.stops, "stops"));
  std::array<std::string_view, limits::kStopStrings> stops;
  for (size_t i = 0; i < given.stop_count; ++i) {
    SHEARS_TRY(require(given.stops[i], "a stop"));
    stops[i] = given.stops[i];
  }
  return use(sampler, std::span(stops).first(given.stop_count));
}

}  // namespace

// ---- Input

shears_code shears_feed_text(shears_conversation* conversation, const char* text, size_t length,
                             unsigned flags, shears_error* error) {
  return call_with_text(&Conversation::feed_text, conversation, text, length, flags, error);
}

shears_code shears_feed_tokens(shears_conversation* conversation, const shears_token* tokens,
                               size_t count, shears_error* error) {
  return as_only_call(conversation, error, [&](Conversation& own) -> Status {
    SHEARS_LET(given, given_tokens(tokens, count));
    return own.feed_tokens(given);
  });
}

shears_code shears_read_ahead(shears_conversation* conversation, shears_error* error) {
  return call_method(&Conversation::read_ahead, conversation, error);
}

shears_code shears_begin_turn(shears_conversation* conversation, int role, shears_error* error) {
  return as_only_call(conversation, error, [&](Conversation& own) -> Status {
    SHEARS_LET(speaker, given_role(role & ~SHEARS_BARE));
    return own.begin_turn(speaker, (role & SHEARS_BARE) != 0 ? Markup::callers : Markup::ours);
  });
}

shears_code shears_recall(shears_conversation* conversation, shears_error* error) {
  return as_only_call(conversation, error, [&](Conversation& own) {
    SHEARS_TRY(own.prefill().check_may_read());
    return own.recall();
  });
}

shears_code shears_pin(shears_conversation* conversation, size_t count, shears_error* error) {
  return as_only_call(conversation, error, [&](Conversation& own) {
    if (count != SHEARS_ALL_FED) return own.pin_first(count);
    SHEARS_TRY(own.prefill().check_may_read());
    return own.pin_all_fed();
  });
}

shears_code shears_pin_text(shears_conversation* conversation, const char* text, size_t length,
                            unsigned flags, shears_error* error) {
  return call_with_text(&Conversation::pin_text, conversation, text, length, flags, error);
}

shears_code shears_add_question(shears_conversation* conversation, const char* text, size_t length,
                                unsigned flags, shears_error* error) {
  return call_with_text(&Conversation::add_question, conversation, text, length, flags, error);
}

shears_code shears_add_question_tokens(shears_conversation* conversation,
                                       const shears_token* tokens, size_t count,
                                       shears_error* error) {
  return as_only_call(conversation, error, [&](Conversation& own) -> Status {
    SHEARS_LET(given, given_tokens(tokens, count));
    return own.add_question(given);
  });
}

shears_code shears_end_questions(shears_conversation* conversation, shears_error* error) {
  return call_method(&Conversation::end_questions, conversation, error);
}

// ---- Output

void shears_sampler_defaults(shears_sampler_options* options, size_t size) {
  if (options == nullptr) return;
  options->size = size;
  // A size that is wrong is reported where the options are used.
  static_cast<void>(write_struct(sampler_defaults(), options, "options"));
}

shears_code shears_model_get_sampler(const shears_model* model, shears_sampler_options* options,
                                     shears_error* error) {
  return reporting(error, [&]() -> Status {
    SHEARS_TRY(require(model, "model"));
    shears_sampler_options ours = sampler_defaults();
    SHEARS_TRY(read_struct(options, ours, "options"));
    return with_sampler(options, [&](const SamplerOptions& given, auto /*stops*/) -> Status {
      SHEARS_LET(sampler, with_model_sampling(from_handle(model)->gguf(), given));
      ours.temperature = sampler.temperature;
      ours.top_k = sampler.top_k;
      ours.top_p = sampler.top_p;
      ours.min_p = sampler.min_p;
      ours.repeat_penalty = sampler.repeat_penalty;
      ours.repeat_last_n = sampler.repeat_last_n;
      return write_struct(ours, options, "options");
    });
  });
}

shears_code shears_check_sampler(const shears_sampler_options* options, shears_error* error) {
  const auto check = [](const auto&, auto stops) { return OutputText::validate(stops); };
  return report(with_sampler(options, check), error);
}

shears_code shears_set_sampler(shears_conversation* conversation,
                               const shears_sampler_options* options, shears_error* error) {
  return as_only_call(conversation, error, [&](Conversation& own) {
    return with_sampler(
        options, [&](const auto& sampler, auto stops) { return own.set_sampler(sampler, stops); });
  });
}

shears_code shears_set_automaton(shears_conversation* conversation, const void* bytes, size_t size,
                                 shears_error* error) {
  return as_only_call(conversation, error, [&](Conversation& own) -> Status {
    if (bytes == nullptr && size == 0) {
      own.set_automaton(std::nullopt);
      return {};
    }
    SHEARS_TRY(require(bytes, "bytes"));
    SHEARS_LET(automaton, Automaton::parse({static_cast<const std::byte*>(bytes), size}));
    own.set_automaton(automaton);
    return {};
  });
}

shears_code shears_set_logit_biases(shears_conversation* conversation,
                                    const shears_logit_bias* biases, size_t count,
                                    shears_error* error) {
  return as_only_call(conversation, error, [&](Conversation& own) {
    if (count > 0) SHEARS_TRY(require(biases, "biases"));
    return own.set_logit_biases({biases, count});
  });
}

shears_code shears_set_spelled_tokens(shears_conversation* conversation, const shears_token* tokens,
                                      size_t count, shears_error* error) {
  return as_only_call(conversation, error, [&](Conversation& own) -> Status {
    SHEARS_LET(given, given_tokens(tokens, count));
    return own.set_spelled_tokens(given);
  });
}

shears_code shears_logits(shears_conversation* conversation, const float** logits,
                          shears_error* error) {
  return as_reply_call(conversation, error, [&](Conversation& own) {
    SHEARS_TRY(require(logits, "logits"));
    SHEARS_LET(all, own.logits());
    *logits = all.data();
    return Status();
  });
}

shears_code shears_sample(shears_conversation* conversation, shears_token* token,
                          shears_error* error) {
  return as_only_call(conversation, error, [&](Conversation& own) -> Status {
    SHEARS_TRY(require(token, "token"));
    SHEARS_LET(drawn, own.sample());
    *token = drawn;
    return {};
  });
}

shears_code shears_generate(shears_conversation* conversation, shears_piece* piece,
                            shears_error* error) {
  return as_reply_call(conversation, error, [&](Conversation& own) -> Status {
    SHEARS_TRY(size_of(piece, "piece").status());
    SHEARS_LET(generated, own.generate());
    return write_struct(generated, piece, "piece");
  });
}

shears_code shears_end_reply(shears_conversation* conversation, shears_piece* piece,
                             shears_error* error) {
  return as_only_call(conversation, error, [&](Conversation& own) {
    SHEARS_TRY(size_of(piece, "piece").status());
    return write_struct(own.end_reply(SHEARS_STOP_CALLER), piece, "piece");
  });
}

// ---- A conversation as a whole

shears_code shears_copy(shears_conversation* to, const shears_conversation* from,
                        shears_error* error) {
  return as_only_call(to, error, [&](Conversation& own) {
    SHEARS_TRY(require(from, "from"));
    if (&from_handle(from)->runtime() != &own.runtime()) {
      return fail(Code::bad_argument, "the two conversations belong to different engines");
    }
    own.copy_from(*from_handle(from));
    return Status();
  });
}

shears_code shears_reset(shears_conversation* conversation, shears_error* error) {
  return call_method(&Conversation::reset_to_pinned, conversation, error);
}

shears_code shears_clear(shears_conversation* conversation, shears_error* error) {
  return call_method(&Conversation::clear, conversation, error);
}

void shears_cancel(shears_conversation* conversation) {
  if (conversation != nullptr) from_handle(conversation)->prefill().cancelled = true;
}

void shears_resume(shears_conversation* conversation) {
  if (conversation != nullptr) from_handle(conversation)->prefill().cancelled = false;
}

shears_code shears_set_read_limit(shears_conversation* conversation, size_t chunks,
                                  shears_error* error) {
  return as_only_call(conversation, error, [&](Conversation& own) {
    own.prefill().read_limit = chunks;
    return Status();
  });
}

shears_code shears_get_statistics(const shears_conversation* conversation,
                                  shears_statistics* statistics, shears_error* error) {
  return reporting(error, [&] {
    SHEARS_TRY(require(conversation, "conversation"));
    return write_struct(from_handle(conversation)->statistics(), statistics, "statistics");
  });
}

shears_code shears_set_progress(shears_conversation* conversation, void (*callback)(void* context),
                                void* context, shears_error* error) {
  return as_only_call(conversation, error, [&](Conversation& own) {
    own.prefill().progress = {callback, context};
    return Status();
  });
}

// ---- Saved states

shears_code shears_save_state(shears_conversation* conversation, const char* path, const void* note,
                              size_t note_size, shears_error* error) {
  return as_only_call(conversation, error, [&](Conversation& own) {
    SHEARS_TRY(require(path, "path"));
    if (note_size > 0) SHEARS_TRY(require(note, "note"));
    return own.save(path, {static_cast<const char*>(note), note_size});
  });
}

shears_code shears_load_state(shears_conversation* conversation, const char* path,
                              shears_error* error) {
  return as_only_call(conversation, error, [&](Conversation& own) {
    SHEARS_TRY(require(path, "path"));
    return own.load(path);
  });
}

shears_code shears_read_state_note(const char* path, char note[SHEARS_NOTE_BYTES], size_t* size,
                                   shears_error* error) {
  return reporting(error, [&] {
    SHEARS_TRY(require(path, "path"));
    SHEARS_TRY(require(note, "note"));
    SHEARS_TRY(require(size, "size"));
    SHEARS_LET(found, read_state_note(path, {note, limits::kNoteBytes}));
    *size = found;
    return Status();
  });
}
