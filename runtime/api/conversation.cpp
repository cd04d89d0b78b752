// The C API: a conversation as a whole.
#include "runtime/api/handles.h"

using namespace shears;

namespace {

// It leaves the cache as it is.
Status start_again(shears_conversation& conversation, int turn) {
  conversation.reader.drop_waiting();
  conversation.core->questions().clear();
  conversation.state = {.turn = turn, .turn_after_pins = turn};
  Sampler& sampler = conversation.core->sampler();
  return sampler.reset(SamplerOptions(sampler.options()));
}

}  // namespace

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
    return Status();
  });
}

shears_code shears_reset(shears_conversation* conversation, shears_error* error) {
  return as_only_call(conversation, error, [&] {
    Cache& cache = conversation->core->cache();
    const bool pins_may_wait = cache.position() < cache.pinned() && !conversation->reader.cancelled;
    if (pins_may_wait) SHEARS_TRY(conversation->reader.read_all());
    cache.reset_to_pinned();
    return start_again(*conversation, conversation->state.turn_after_pins);
  });
}

shears_code shears_clear(shears_conversation* conversation, shears_error* error) {
  return as_only_call(conversation, error, [&] {
    conversation->core->cache().clear();
    return start_again(*conversation, 0);
  });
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
                                 .pinned = std::min<uint64_t>(cache.pinned(), cache.position()),
                                 .evicted = cache.evicted(),
                                 .room = cache.room(),
                                 .waiting_bytes = reader.held_bytes(),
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
