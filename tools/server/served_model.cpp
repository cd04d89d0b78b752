#include "tools/server/served_model.h"

#include <ctime>

namespace shears {
namespace {

constexpr InfillTokens kInfillTokens[] = {{"<|fim_prefix|>", "<|fim_suffix|>", "<|fim_middle|>"},
                                          {"<fim_prefix>", "<fim_suffix>", "<fim_middle>"}};

}  // namespace

ServedModel::ServedModel(const ServeFlags& given, const shears_model* model,
                         const EngineHandle& handle)
    : name(given.alias),
      created(std::time(nullptr)),
      info(info_of(model)),
      flags(given.request),
      body_bytes(given.capacity.body_bytes),
      engine(handle),
      has_raw_turns(flags.turns.is_raw(model)),
      writer(flags.turns.make_writer(model)),
      markers(*writer, handle.get()) {
  for (const InfillTokens& tokens : kInfillTokens) {
    if (tokens_of(engine.get(), tokens.middle, SHEARS_SPECIAL).size() == 1) infill = tokens;
  }
}

}  // namespace shears
