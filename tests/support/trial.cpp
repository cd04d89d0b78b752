#include "tests/support/trial.h"

#include <algorithm>
#include <stdexcept>
#include <string>

#include "runtime/base/utf8.h"

namespace shears {
namespace {

constexpr size_t kMaxBlockBytes = 16 << 20;

// An engine that was created may fail only for what it computes, or for want of room.
bool ran(shears_code code, const shears_error& error) {
  if (went_well(code, error)) return true;
  expect(code == SHEARS_NOT_FINITE || code == SHEARS_CACHE_FULL || code == SHEARS_END_OF_POSITIONS,
         "an engine runs", error.message);
  return false;
}

}  // namespace

void expect(bool kept, std::string_view promise, std::string_view detail) {
  if (kept) return;
  throw std::logic_error("a broken promise: " + std::string(promise) + ". " + std::string(detail));
}

void expect_clear(std::string_view message, std::string_view subject) {
  expect(message.size() > subject.size() && message.starts_with(subject) &&
             std::ranges::all_of(message, [](char c) { return c >= ' ' && c <= '~'; }),
         "an error is one printable line that names its subject", message);
}

bool went_well(shears_code code, const shears_error& error) {
  if (code == SHEARS_OK) return true;
  expect(error.code == code, "an error has its code");
  expect_clear(error.message);
  return false;
}

shears_engine_options trial_options() {
  shears_engine_options options{};
  options.size = sizeof(options);
  options.threads = 1;
  options.chunk = 16;
  options.budget = 48;
  return options;
}

ModelHandle try_opening(std::span<const std::byte> file) {
  shears_model* model = nullptr;
  try_calling(shears_model_open_memory, file.data(), file.size(), &model);
  return {model, shears_model_close};
}

EngineHandle try_creating(const shears_model* model, const shears_engine_options& options) {
  shears_plan plan{};
  plan.size = sizeof(plan);
  shears_engine* engine = nullptr;
  if (try_calling(shears_engine_plan, model, &options, &plan) &&
      plan.block_bytes <= kMaxBlockBytes) {
    expect(options.kv_bytes == 0 || plan.kv_bytes <= options.kv_bytes, "kv_bytes is a bound");
    expect(options.budget == 0 || plan.mean_slots <= options.budget, "the budget is a bound");
    try_calling(shears_engine_create, model, &options, nullptr, size_t{0}, &engine);
  }
  return {engine, shears_engine_destroy};
}

bool try_generating(shears_conversation* conversation, size_t tokens) {
  constexpr std::string_view kText = " the <tool>the\n<|im_end|>\xc3\xa9";
  constexpr shears_token kFirst = 0;  // The vocabulary may have no token for the text.
  shears_error error;
  if (!ran(shears_feed_text(conversation, kText.data(), kText.size(), SHEARS_SPECIAL, &error),
           error) ||
      !ran(shears_feed_tokens(conversation, &kFirst, 1, &error), error)) {
    return false;
  }
  shears_piece piece{};
  piece.size = sizeof(piece);
  for (size_t i = 0; i < tokens && piece.stop == SHEARS_STOP_NONE; ++i) {
    if (!ran(shears_generate(conversation, &piece, &error), error)) return false;
    expect(valid_utf8_size({piece.text, piece.length}) == piece.length, "a reply is UTF-8");
  }
  return true;
}

bool try_model(std::span<const std::byte> file, const shears_engine_options& options) {
  const ModelHandle model = try_opening(file);
  if (!model) return false;
  const EngineHandle engine = try_creating(model.get(), options);
  if (!engine) return false;
  shears_conversation* conversation = shears_engine_conversation(engine.get(), 0);
  try_calling(shears_begin_turn, conversation, SHEARS_USER);  // It may have no chat format.
  return try_generating(conversation, 1);
}

}  // namespace shears
