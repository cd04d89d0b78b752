#include "tools/server/served_model.h"

#include <ctime>

namespace shears {
namespace {

constexpr InfillTokens kInfillTokens[] = {{"<|fim_prefix|>", "<|fim_suffix|>", "<|fim_middle|>"},
                                          {"<fim_prefix>", "<fim_suffix>", "<fim_middle>"}};

void add_control_tokens(shears_engine* engine, std::initializer_list<std::string_view> markers,
                        std::vector<shears_token>& tokens) {
  for (const std::string_view marker : markers) {
    for (const shears_token token : tokens_of(engine, marker, SHEARS_SPECIAL)) {
      size_t size = 0;
      shears_token_bytes(engine, token, &size);
      if (size == 0 && shears_token_ends(engine, token) == 0) tokens.push_back(token);
    }
  }
}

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
      thoughts(writer->thought_syntax() == nullptr ? thought_syntaxes().data()
                                                   : writer->thought_syntax()) {
  add_control_tokens(engine.get(), {thoughts->open, thoughts->close}, thought_tokens);
  const CallSyntax& calls = writer->call_syntax();
  call_tokens = thought_tokens;
  add_control_tokens(
      engine.get(),
      {calls.trigger, calls.open, calls.before_name, calls.after_name, calls.after_call,
       calls.separator, calls.close, calls.arguments->quotes.close},
      call_tokens);
  for (const InfillTokens& tokens : kInfillTokens) {
    if (tokens_of(engine.get(), tokens.middle, SHEARS_SPECIAL).size() == 1) infill = tokens;
  }
}

}  // namespace shears
