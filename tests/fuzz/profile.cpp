// A profile gives a clear error, or shares that keep within the budget and can be run.
#include "runtime/base/hash.h"
#include "tests/fuzz/target.h"
#include "tests/support/tiny_model.h"

namespace shears::fuzz {
namespace {

// It has four KV heads in all.
const std::vector<std::byte>& model_file() {
  static const std::vector<std::byte> file = TinyModel({.type = WeightType::q4_0}).bytes();
  return file;
}

std::vector<std::string> profile_seeds() {
  const Model model = unwrap(Model::view(model_file()));
  ProfileData rounded = made_errors({1, 1, 9, 0}, {64, 4096, 65520});
  rounded.rounding = {{0, 1}, {5, 0.5F}, {1e-3F, 1e3F}, {2, 2}};
  return {text_of(profile_file(model, made_errors({1, 2, 3, 4}, {256}))),
          text_of(profile_file(model, rounded)),
          text_of(profile_file(model, with_retention(rounded, kTinyShape.head_size)))};
}

// The tables, at the end, are what most of the code reads.
void mutate_profile(std::string& file, Random& random) {
  if (file.size() < 2 || below(2, random) == 0) return mutate_gguf(file, random);
  constexpr std::array<uint16_t, 6> kEdges = {0, 1, 0x0080, 0x7f7f, 0x7f80, 0x8000};  // As bf16.
  const auto error =
      static_cast<uint16_t>(below(2, random) == 0 ? one_of(kEdges, random) : below(0x8000, random));
  const size_t from_end = 2 + 2 * below(std::min<size_t>(file.size() / 2, 128), random);
  std::memcpy(&file[file.size() - from_end], &error, sizeof(error));
}

void run_profile(std::string_view file) {
  static const ModelHandle model = try_opening(model_file());
  Hash hash;
  hash.add(file);
  Random random(hash.value());
  shears_engine_options options = trial_options();
  options.profile = file.data();
  options.profile_size = file.size();
  options.budget = one_of(std::array<size_t, 6>{0, 0, 32, 48, 64, 1000}, random);
  options.kv_bytes = options.budget == 0 || below(2, random) == 0 ? 4000 + below(20000, random) : 0;
  options.horizon = one_of(std::array<size_t, 4>{0, 1, 300, 1 << 20}, random);
  if (const EngineHandle engine = try_creating(model.get(), options)) {
    shears_conversation* conversation = shears_engine_conversation(engine.get(), 0);
    // Enough for the smallest pool to be shared by the profile.
    const std::vector<shears_token> tokens(options.budget == 64 ? 70 : 0, 5);
    expect(try_calling(shears_feed_tokens, conversation, tokens.data(), tokens.size()) &&
               try_generating(conversation, 1),
           "a sound model runs");
  }
}

}  // namespace

const Target kProfile = {"profile", profile_seeds, run_profile, mutate_profile, 1 << 11};

}  // namespace shears::fuzz
