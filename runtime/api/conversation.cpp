// The C API: a conversation as a whole.
#include "runtime/api/handles.h"

using namespace shears;

Status shears_conversation::reset_to_pinned() {
  SHEARS_TRY(reader.keep_only_first(core->cache().asked_pins()));
  state = {.turns = state.turns_after_pins, .turns_after_pins = state.turns_after_pins};
  return engine->core->reset_to_pinned(*core);
}

Status shears_conversation::clear() {
  core->cache().clear();
  state = {};
  return reset_to_pinned();
}

shears_code shears_copy(shears_conversation* to, const shears_conversation* from,
                        shears_error* error) {
  return as_only_call(to, error, [&] {
    SHEARS_TRY(require(from, "from"));
    if (from->engine != to->engine) {
      return fail(Code::bad_argument, "the two conversations are of different engines");
    }
    if (from == to) return Status();
    to->core->copy_from(*from->core);
    to->reader.copy_from(from->reader);
    to->state = from->state;
    to->automaton = from->automaton;
    return Status();
  });
}

shears_code shears_reset(shears_conversation* conversation, shears_error* error) {
  return as_only_call(conversation, error, [&] { return conversation->reset_to_pinned(); });
}

shears_code shears_clear(shears_conversation* conversation, shears_error* error) {
  return as_only_call(conversation, error, [&] { return conversation->clear(); });
}

void shears_cancel(shears_conversation* conversation) {
  if (conversation != nullptr) conversation->reader.cancelled = true;
}

void shears_resume(shears_conversation* conversation) {
  if (conversation != nullptr) conversation->reader.cancelled = false;
}

shears_code shears_get_statistics(const shears_conversation* conversation,
                                  shears_statistics* statistics, shears_error* error) {
  return reporting(error, [&] {
    SHEARS_TRY(require(conversation, "conversation"));
    const Cache& cache = conversation->core->cache();
    const Reader& reader = conversation->reader;
    const shears_statistics ours{.size = sizeof(ours),
                                 .position = cache.position(),
                                 .pinned = cache.asked_pins() + cache.late_pins(),
                                 .evicted = cache.evicted(),
                                 .room = cache.room(),
                                 .waiting_tokens = reader.waiting_tokens(),
                                 .waiting_bytes = reader.held_bytes(),
                                 .fed_bytes = reader.taken_bytes,
                                 .prompt_tokens = reader.prompt.tokens,
                                 .decoded_tokens = reader.decoding.tokens,
                                 .prompt_seconds = reader.prompt.seconds,
                                 .decode_seconds = reader.decoding.seconds};
    return write_struct(ours, statistics, "statistics");
  });
}

shears_code shears_set_progress(shears_conversation* conversation, void (*callback)(void* context),
                                void* context, shears_error* error) {
  return as_only_call(conversation, error, [&] {
    conversation->reader.progress = {callback, context};
    return Status();
  });
}
