// A saved state is refused and changes nothing, or goes on generating and can be saved again.
//
// An input is a byte that chooses the engine, and then a state of either version without its
// checksum. Each setting has three engines, so that a state is also fitted to other caches.
#include <algorithm>
#include <deque>

#include "tests/fuzz/target.h"
#include "tests/support/state_bytes.h"
#include "tests/support/temp_folder.h"
#include "tests/support/tiny_model.h"

namespace shears::fuzz {
namespace {

struct Setting {
  const Architecture* architecture;
  const char* policy;
  const char* slot_type;  // Without one, a pool has coarse slots.
};

constexpr std::array<Setting, 6> kSettings = {{{&kQwen2, "scissorhands", "q4"},
                                               {&kQwen2, "scissorhands", nullptr},
                                               {&kGemma3, "h2o", "q8"},
                                               {&kSmolLm3, "paper", "f16"},
                                               {&kGpt2, "none", "q6"},
                                               {&kLfm2, "scissorhands", "q8"}}};

constexpr std::array<size_t, 3> kBudgets = {64, 48, 96};
constexpr size_t kEngines = kSettings.size() * kBudgets.size();

struct Bench {
  Bench(const Setting& setting, size_t budget) {
    TinyOptions tiny = tiny_family(*setting.architecture);
    tiny.type = WeightType::q4_0;
    file = minimal_model(tiny).bytes();
    model = try_opening(file);
    shears_engine_options options = trial_options();
    options.budget = budget;
    options.policy = setting.policy;
    options.key_type = options.value_type =
        budget == kBudgets[0] || setting.slot_type == nullptr ? setting.slot_type : "f32";
    options.pinned_tokens = 16;
    options.question_tokens = &setting < &kSettings[2] && budget != kBudgets[1] ? 16 : 0;
    options.history_tokens = budget == kBudgets[1] ? 40 : 400;
    options.flags |= SHEARS_CHECKPOINT;
    engine = try_creating(model.get(), options);
    expect(engine != nullptr, "a sound model runs", setting.policy);
    conversation = shears_engine_conversation(engine.get(), 0);
  }

  std::vector<std::byte> file;
  ModelHandle model{nullptr, nullptr};
  EngineHandle engine{nullptr, nullptr};
  shears_conversation* conversation;
};

shears_conversation* conversation_at(size_t index) {
  static std::deque<Bench> benches;
  for (size_t i = benches.size(); i < kEngines; ++i) {
    benches.emplace_back(kSettings[i % kSettings.size()], kBudgets[i / kSettings.size()]);
  }
  return benches[index].conversation;
}

const char* path() {
  static const TempFolder folder;
  static const std::string name = folder / "state";
  return name.c_str();
}

// Empty if the conversation cannot read what waits, or holds NaN.
std::string saved(shears_conversation* conversation) {
  if (!try_calling(shears_save_state, conversation, path(), "note", size_t{4})) return "";
  const std::string file = read_file(path());
  return file.substr(0, file.size() - sizeof(uint64_t));
}

bool load(shears_conversation* conversation, std::string_view state) {
  write_file(path(), with_checksum(std::string(state)));
  return try_calling(shears_load_state, conversation, path());
}

void feed(shears_conversation* conversation, const char* text) {
  try_calling(shears_feed_text, conversation, text, SHEARS_TERMINATED, 0U);
}

// Stop strings and penalties, so that a state has them. Every seed and every run starts here.
void start(shears_conversation* conversation) {
  constexpr std::array kStops = {"hehe", " te"};
  shears_sampler_options sampler;
  shears_sampler_defaults(&sampler, sizeof(sampler));
  sampler.stops = kStops.data();
  sampler.stop_count = kStops.size();
  sampler.repeat_penalty = 1.1F;
  sampler.repeat_last_n = 8;
  sampler.ignore_eos = 1;
  expect(try_calling(shears_clear, conversation) &&
             try_calling(shears_set_sampler, conversation, &sampler),
         "any conversation can be cleared");
}

// A state after each step of a chat that pins, asks a question and evicts.
std::vector<std::string> state_seeds() {
  std::vector<std::string> inputs;
  for (size_t i = 0; i < kSettings.size(); ++i) {
    shears_conversation* conversation = conversation_at(i);
    const auto keep = [&] {
      const std::string state = saved(conversation);
      const std::string old = as_version_1(with_checksum(state));
      for (size_t engine = i; engine < kEngines; engine += kSettings.size()) {
        inputs.push_back(static_cast<char>(engine) + state);
        inputs.push_back(static_cast<char>(engine) + old.substr(0, old.size() - sizeof(uint64_t)));
      }
    };
    start(conversation);
    try_calling(shears_begin_turn, conversation, SHEARS_SYSTEM);
    feed(conversation, "he ");
    keep();
    try_calling(shears_begin_turn, conversation, SHEARS_USER);
    try_calling(shears_add_question, conversation, " the", SHEARS_TERMINATED, 0U);
    for (size_t line = 0; line < (i == kSettings.size() - 1 ? 1 : 12); ++line) {
      feed(conversation, "teeth the thee");
    }
    keep();
    try_calling(shears_end_questions, conversation);
    try_calling(shears_pin_text, conversation, "t", SHEARS_TERMINATED, 0U);
    try_calling(shears_begin_turn, conversation, SHEARS_ASSISTANT);
    try_generating(conversation, 2);
    keep();
  }
  return inputs;
}

// Most changes of length are refused at once. The counts and positions lie at the two ends.
void mutate_state(std::string& input, Random& random) {
  if (input.empty()) return;
  const size_t near_end = below(std::min<size_t>(input.size(), 300), random);
  const size_t at = one_of(
      std::array{near_end, input.size() - 1 - near_end, below(input.size(), random)}, random);
  std::string field = input.substr(at, size_t{1} << below(4, random));
  mutate_bytes(field, 0);
  if (below(4, random) == 0) std::ranges::fill(field, below(2, random) == 0 ? '\0' : '\xff');
  input.replace(at, field.size(), field);
}

void go_on(shears_conversation* conversation) {
  shears_piece piece{};
  piece.size = sizeof(piece);
  try_calling(shears_generate, conversation, &piece);
  feed(conversation, "the teeth the teeth the teeth");
  try_calling(shears_begin_turn, conversation, SHEARS_ASSISTANT);
  if (!try_generating(conversation, 2)) return;
  try_calling(shears_pin_text, conversation, "t", SHEARS_TERMINATED, 0U);
  const std::string state = saved(conversation);
  expect(state.empty() || load(conversation, state), "a state that was saved can be loaded");
  for (const int role : {SHEARS_ASSISTANT, SHEARS_USER}) {
    uint64_t position = 0;
    try_calling(shears_find_turn, conversation, role, UINT64_MAX, &position);
    try_calling(shears_rewind, conversation, position);
    try_generating(conversation, 1);
  }
  try_calling(shears_clear_for_reuse, conversation);
  try_calling(shears_begin_turn, conversation, SHEARS_SYSTEM);
  feed(conversation, "he ");
  try_calling(shears_begin_turn, conversation, SHEARS_USER);
  try_calling(shears_reset, conversation);
  try_generating(conversation, 1);
}

void run_state(std::string_view input) {
  shears_conversation* conversation = conversation_at(pop_choice(input, kEngines));
  start(conversation);
  feed(conversation, "the");
  const std::string before = saved(conversation);
  if (load(conversation, input)) return go_on(conversation);
  expect(saved(conversation) == before, "a refused state changes nothing");
}

}  // namespace

const Target kState = {"state", state_seeds, run_state, mutate_state, 1 << 14};

}  // namespace shears::fuzz
