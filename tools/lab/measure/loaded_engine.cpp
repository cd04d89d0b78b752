#include "tools/lab/measure/loaded_engine.h"

#include "runtime/base/system/host.h"
#include "tools/support/hub/resolve.h"

namespace shears {
namespace {

EngineOptions resolve_input(const EngineFlags& flags, const Model& model,
                            const ResolverInput& input, bool all_logits,
                            shears_resolution& resolution) {
  EngineOptions options = unwrap(parse_options(model, input.options));
  options.all_logits = all_logits;
  resolution = {};
  shears_error error;
  report(resolve(model, input.wishes, options, resolution), &error);
  flags.report(to_handle(model), input, error, resolution);
  return options;
}

}  // namespace

Model open_model(const std::string& name) {
  const std::string path = resolve_model(name).string();
  Model model = unwrap(Model::open(path.c_str()), path);
  check(Vocabulary::read(model.gguf()).status(), path);
  return model;
}

EngineOptions resolved_options(const EngineFlags& flags, const Model& model, const Needs& needs,
                               shears_resolution& resolution, bool all_logits) {
  return resolve_input(flags, model, flags.input_for(to_handle(model), needs), all_logits,
                       resolution);
}

EngineOptions options_for_tokens(const EngineFlags& flags, const Model& model, size_t sequences,
                                 bool all_logits) {
  const Needs needs{.conversations = sequences, .turns = {.chat_template = kRawFormat.data()}};
  ResolverInput input = flags.input_for(to_handle(model), needs);
  input.options.history_tokens = 0;
  input.wishes.flags |= SHEARS_NO_HISTORY;
  input.wishes.kv_bytes = std::min(input.wishes.kv_bytes, UINT64_MAX / sequences) * sequences;
  shears_resolution resolution;
  return resolve_input(flags, model, input, all_logits, resolution);
}

LoadedEngine::LoadedEngine(const Model& model, const EngineOptions& options)
    : footprint_(unwrap(Footprint::of(model, options))) {
  shears_resolution resolution{};
  const Status room = check_machine(model, options, 0, resolution);
  if (resolution.notes == SHEARS_NOTE_NO_ROOM) {
    throw Failure(room.message() + advice_on_room(resolution));
  }
  check(room);
  runtime_.reset(unwrap(Runtime::create(model, options)));
}

void require_further_room(const EngineOptions& options, uint64_t bytes,
                          const std::string& measurement) {
  const MemoryRoom rooms = memory_room();
  for (const Room& room : {rooms.resident, rooms.address_space}) {
    if (bytes <= room.bytes || !options.check_memory) continue;
    throw Failure("beside the model, " + measurement + " needs " + exact_size(bytes) +
                  " of memory, and there is room for " + exact_size(room.bytes) + ", limited by " +
                  room.limit + "; lower --tokens");
  }
}

}  // namespace shears
