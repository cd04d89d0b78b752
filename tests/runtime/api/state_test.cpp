// A saved state goes on as if nothing had happened.
#include <functional>
#include <optional>

#include "runtime/cache/budget.h"
#include "runtime/cache/record.h"
#include "tests/runtime/api/replies.h"
#include "tests/support/numbers.h"
#include "tests/support/tiny_model.h"
#include "tools/lab/measure/laid_out.h"

namespace shears {
namespace {

// All that a caller sees.
struct Seen {
  bool operator==(const Seen&) const = default;

  std::vector<std::string> pieces;
  std::vector<shears_token> tokens;
  std::vector<std::vector<float>> logits;
  uint64_t evicted = 0;
};

// Gives the conversation to go on with.
using Pause = std::function<shears_conversation*(shears_conversation*)>;

// A chat with a bit of everything, which pauses wherever something else is under way.
Seen play(shears_conversation* chat, size_t document_bytes, const Pause& pause) {
  Seen seen;
  const auto generate = [&](size_t tokens) {
    for (size_t i = 0; i < tokens; ++i) {
      auto piece = sized<shears_piece>();
      succeeds(shears_generate, chat, &piece);
      seen.pieces.emplace_back(piece.text, piece.length);
      seen.tokens.push_back(piece.token);
    }
  };
  const shears_sampler_options sampler = wild_sampler();
  succeeds(shears_set_sampler, chat, &sampler);
  say(chat, SHEARS_SYSTEM, "Be brief.");
  chat = pause(chat);  // The system turn is yet to be pinned.
  say(chat, SHEARS_USER);
  const shears_token question[] = {90, 80, 70, 60};
  succeeds(shears_add_question_tokens, chat, question, std::size(question));
  feed(chat, "the na\xc3");
  chat = pause(chat);
  feed(chat, "\xafve " + prose(document_bytes));
  feed(chat, "<|im_", SHEARS_SPECIAL);
  chat = pause(chat);
  feed(chat, "end|> \n", SHEARS_SPECIAL);
  succeeds(shears_end_questions, chat);
  say(chat, SHEARS_ASSISTANT);
  generate(5);
  chat = pause(chat);
  generate(5);
  seen.logits.push_back(logits_of(chat));
  chat = pause(chat);  // Only the logits are left of the last token.
  generate(2);
  pin(chat, "Tag 7");
  chat = pause(chat);
  say(chat, SHEARS_USER, "and then?");
  seen.logits.push_back(logits_of(chat));
  seen.evicted = statistics_of(chat).evicted;
  succeeds(shears_reset, chat);
  say(chat, SHEARS_USER, "again");
  say(chat, SHEARS_ASSISTANT);
  generate(3);
  seen.logits.push_back(logits_of(chat));
  return seen;
}

shears_engine_options chat_options() {
  shears_engine_options options = small_options();
  options.budget = 112;
  options.pinned_tokens = 40;
  return options;
}

// Each pause ends the engine, and starts one that divides its work otherwise.
void check_restarts(const shears_model* model, shears_engine_options options,
                    size_t document_bytes = 500, size_t threads = 1) {
  std::optional<ApiEngine> api(std::in_place, model, options);
  const Seen unbroken = play(api->second, document_bytes, std::identity());
  const bool evicts = options.policy == nullptr || options.policy != std::string("none");
  CHECK((unbroken.evicted > 0) == evicts);

  size_t restarts = 0;
  const auto restart = [&](shears_conversation* chat) {
    const std::string state = state_of(chat);
    ++restarts;
    options.chunk = 1 + restarts * 17 % 50;
    options.threads = restarts == 4 ? threads : 1;
    options.flags ^= SHEARS_NO_REPACK;
    api.emplace(model, options);
    feed(api->first, "Something else was going on here before.");
    succeeds(shears_read_ahead, api->first);
    load(api->first, state);
    CHECK((state_of(api->first) == state));
    return api->first;
  };
  CHECK(play(api->first, document_bytes, restart) == unbroken);
}

TEST_CASE_FIXTURE(ApiModel, "a restart changes nothing, under each policy and slot type") {
  size_t turn = 0;
  for (const char* policy : {"scissorhands", "paper", "window", "h2o", "keydiff", "none"}) {
    CAPTURE(std::string(policy));
    shears_engine_options options = chat_options();
    options.policy = policy;
    if (policy == std::string("none")) options.budget = 600;
    options.key_type = kSlotFormats[turn % kSlotTypes].name;
    options.value_type = kSlotFormats[(turn++ + 3) % kSlotTypes].name;
    check_restarts(model, options);
  }
}

TEST_CASE("nor in any family") {
  for (const TinyOptions& family : tiny_families()) {
    CAPTURE(std::string(family.architecture->gguf_name));
    shears_engine_options options = chat_options();
    if (family.shape.windowed_layers() == family.shape.layers) {
      options.budget = 48;  // Less than the window needs.
      options.pinned_tokens = 0;
      options.chat_template = "raw";
    }
    check_restarts(ApiModel(TinyModel(family)).model, options,
                   family.shape.has_learned_positions() ? 150 : 500);
  }
}

TEST_CASE_FIXTURE(ApiModel, "nor where messages are trimmed, or a profile mixes slots and bits") {
  const Model core = unwrap(Model::view(file));
  ProfileData data = made_errors({1, 4, 2, 8}, {256});
  data.rounding = {{0, 0}, {9, 0}, {0, 9}, {0.01F, 0.01F}};
  const MadeProfile made(core, data);
  const Budget budget = unwrap(
      Budget::split(core.shape(), {.kv_bytes = 20000, .max_pinned = 40, .profile = made.profile}));
  CHECK(budget.min_slots() < budget.max_slots());
  CHECK(budget.layout(0, 0).key_type != budget.layout(0, 1).key_type);
  CHECK(budget.layout(0, 0).value_type != budget.layout(1, 0).value_type);

  shears_engine_options options = chat_options();
  options.budget = 0;
  options.kv_bytes = 20000;
  options.profile = made.file.data();
  options.profile_size = made.file.size();
  check_restarts(model, options, 500, /*threads=*/2);

  options = chat_options();
  options.budget = 160;
  options.chat_template = "llama2";
  check_restarts(model, options);
}

TEST_CASE("a state knows its model in each type of weights, repacked or not") {
  for (size_t index = 0; index < kWeightTypes; ++index) {
    const auto type = static_cast<WeightType>(index);
    CAPTURE(std::string(format_of(type).name));
    Shape shape = tiny_shape_for(type);
    shape.layers = 1;
    const ApiModel tiny(TinyModel({.shape = shape, .type = type}));
    shears_engine_options options = small_options();
    const std::string state = state_of(ApiEngine(tiny.model, options).first);
    options.flags = SHEARS_NO_REPACK;
    load(ApiEngine(tiny.model, options).first, state);
  }
}

TEST_CASE_FIXTURE(ApiModel,
                  "a reply keeps its stops, and what it holds of them and of characters") {
  const ApiEngine api(model);
  shears_sampler_options sampler = wild_sampler();
  const auto start = [&] {
    succeeds(shears_clear, api.first);
    succeeds(shears_set_sampler, api.first, &sampler);
    feed(api.first, "the thing");
  };
  start();
  const std::string whole = reply_of(api.first, 40).text;
  size_t cut = whole.size() / 2;
  while (is_utf8_continuation(whole[cut])) --cut;
  const std::string stop = whole.substr(cut, whole.find('\0', cut) - cut);
  const char* stops[] = {"never", stop.c_str()};
  sampler.stops = stops;
  sampler.stop_count = 2;
  start();

  std::string text;
  auto piece = sized<shears_piece>();
  for (size_t i = 0; i < 45 && piece.stop == SHEARS_STOP_NONE; ++i) {
    shears_conversation* to = i % 2 == 0 ? api.second : api.first;
    load(to, state_of(i % 2 == 0 ? api.first : api.second));
    succeeds(shears_generate, to, &piece);
    text.append(piece.text, piece.length);
  }
  CHECK(piece.stop == SHEARS_STOP_STRING);
  CHECK(text == whole.substr(0, cut));
}

TEST_CASE_FIXTURE(ApiModel, "a state that is saved while cancelled keeps all that was taken") {
  const ApiEngine api(model);
  const std::string text = "the" + std::string(90, 'x') + prose(200);
  feed(api.second, text);
  const std::vector<float> expected = logits_of(api.second);

  feed(api.first, text);
  succeeds(
      shears_set_progress, api.first,
      [](void* own) { shears_cancel(static_cast<shears_conversation*>(own)); }, api.first);
  load(api.second, state_of(api.first));
  CHECK(statistics_of(api.second).waiting_bytes == text.size());  // It stopped within a word.
  CHECK(statistics_of(api.second).position > 0);
  CHECK(logits_of(api.second) == expected);
}

TEST_CASE_FIXTURE(ApiModel, "a state stops growing, and goes on after positions have wrapped") {
  shears_engine_options options = small_options();
  options.budget = 32;
  options.pinned_tokens = 4;
  options.chunk = 256;
  const ApiEngine api(model, options);
  const auto size_after = [&](size_t count) {
    const std::vector<Token> tokens = Numbers(count).tokens(count, kTinyShape.vocabulary);
    succeeds(shears_feed_tokens, api.first, tokens.data(), tokens.size());
    logits_of(api.first);
    return state_of(api.first).size();
  };
  const size_t size = size_after(1024);
  CHECK(size_after(65536 - 1024 + 16) == size);

  load(api.second, state_of(api.first));
  for (shears_conversation* chat : {api.first, api.second}) feed(chat, prose(100));
  CHECK(logits_of(api.first) == logits_of(api.second));
}

TEST_CASE_FIXTURE(ApiModel, "other kernels load a state, save the same bytes, and go on alike") {
  shears_engine_options options = small_options();
  options.isa = "scalar";
  const ApiEngine scalar(model, options);
  feed(scalar.first, prose(300));
  const std::string state = state_of(scalar.first);
  const std::vector<float> expected = logits_of(scalar.first);
  for (const KernelChoice& choice : built_kernels()) {
    if (!choice.runs_here()) continue;
    options.isa = choice.kernels->name;
    CAPTURE(std::string(options.isa));
    const ApiEngine other(model, options);
    load(other.first, state);
    CHECK((state_of(other.first) == state));
    CHECK(relative_error(logits_of(other.first), expected) < 0.01);
  }
}

// As docs/state.md describes it. It takes the vector off the front of `bytes`.
std::vector<float> decode_vector(std::span<std::byte>& bytes, SlotType type, size_t size) {
  const auto take = [&]<class T>(T value) {
    std::memcpy(&value, bytes.data(), sizeof(value));
    bytes = bytes.subspan(sizeof(value));
    return value;
  };
  const size_t bits = format_of(type).bits;
  std::vector<float> vector(size);
  if (!format_of(type).quantized) {
    for (float& value : vector) value = bits == 32 ? take(0.0F) : to_float(take(Half{}));
    return vector;
  }
  const float scale = to_float(take(Bfloat{}));
  for (size_t i = 0; i < size * bits; ++i) {
    const int bit = std::to_integer<int>(bytes[i / 8]) >> i % 8 & 1;
    vector[i / bits] += static_cast<float>((i % bits == bits - 1 ? -bit : bit) * (1 << i % bits));
  }
  for (float& value : vector) value = (value + (bits < 8 ? 0.5F : 0)) * scale;
  bytes = bytes.subspan(size * bits / 8);
  return vector;
}

TEST_CASE("a slot's record has its channels in order, and shows no tiles") {
  constexpr size_t kSize = 32;
  Numbers numbers(1);
  for (size_t index = 0; index < kSlotTypes; ++index) {
    const auto type = static_cast<SlotType>(index);
    CAPTURE(std::string(format_of(type).name));
    LaidOut<Bank> head(BankLayout{32, kSize, type, type, 0});
    head->clear();
    const std::vector<float> vectors = numbers.reals((head->slots() + 1) * kSize);
    const auto vector = [&](size_t i) { return std::span(vectors).subspan(i * kSize, kSize); };
    for (size_t slot = 0; slot < head->slots(); ++slot) {
      const SlotKernels& kernels = tested_kernels().slots_of(type);
      kernels.write_key(head->keys(), head->claim(slot), vector(slot).data());
      kernels.write_value(head->values(), slot, vector(slot + 1).data());
    }
    SlotRecord record(*head);
    for (size_t slot = 0; slot < head->slots(); ++slot) {
      record.take_from(*head, slot);
      std::span<std::byte> bytes = record.bytes();
      const double step =
          std::exp2(1.5 - static_cast<double>(std::min<size_t>(format_of(type).bits, 11)));
      CHECK(relative_error(decode_vector(bytes, type, kSize), vector(slot)) < step);
      CHECK(relative_error(decode_vector(bytes, type, kSize), vector(slot + 1)) < step);
      CHECK(bytes.empty());
    }
  }
}

}  // namespace
}  // namespace shears
