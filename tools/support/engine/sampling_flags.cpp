#include "tools/support/engine/sampling_flags.h"

#include <algorithm>
#include <random>

#include "runtime/base/limits.h"
#include "tools/support/program/failure.h"

namespace shears {
namespace {

void add_integer_flag(Flags& flags, const char* names, int32_t& target, int64_t min, int64_t max,
                      const std::string& help) {
  flags.custom(names, "N", help + " (default: " + std::to_string(target) + ")",
               [=, &target](const std::string& value) {
                 target = static_cast<int32_t>(parse_integer(value, min, max));
               });
}

}  // namespace

void SamplingFlags::declare(Flags& flags) {
  shears_sampler_options& options = sampling_.options;
  options.seed = std::random_device()();
  flags.section("Sampling");
  flags.custom("-n,--predict,--n-predict", "N",
               "The most tokens to generate: 0 only reads the prompt, -1 sets no limit (default)",
               [this](const std::string& value) {
                 const int64_t max = parse_integer(value, -1, INT64_MAX);
                 if (max >= 0) sampling_.max_tokens = static_cast<uint64_t>(max);
               });
  flags.custom("-s,--seed", "N", "The seed; -1 takes a random one (default)",
               [this](const std::string& value) {
                 const int64_t seed = parse_integer(value, -1, INT64_MAX);
                 has_seed_ = seed >= 0;
                 if (has_seed_) sampling_.options.seed = static_cast<uint64_t>(seed);
               });
  flags.real("--temp,--temperature", options.temperature, 0, 1000,
             "Temperature; 0 always takes the likeliest token");
  add_integer_flag(flags, "--top-k", options.top_k, -1, INT32_MAX,
                   "Keep the N likeliest tokens; 0 or -1 keeps all");
  flags.real("--top-p", options.top_p, 0, 1, "Keep the likeliest tokens up to this probability");
  flags.real("--min-p", options.min_p, 0, 1, "Drop tokens less likely than this times the best");
  flags.real("--repeat-penalty", options.repeat_penalty, 0, 1000,
             "Divide the logits of recent tokens by this");
  add_integer_flag(flags, "--repeat-last-n", options.repeat_last_n, -1, limits::kPenaltyWindow,
                   "The recent tokens that penalties look at; -1 is as many as can be");
  flags.real("--presence-penalty", options.presence_penalty, -1000, 1000,
             "Subtract this from the logits of recent tokens");
  flags.real("--frequency-penalty", options.frequency_penalty, -1000, 1000,
             "The same, for each time they came");
  flags.custom("--ignore-eos", "", "Never choose a token that ends the text",
               [this](const std::string&) { sampling_.options.ignore_eos = 1; });
  flags.custom(
      "-r,--stop,--reverse-prompt", "TEXT", "Stop before this text. It may be given several times",
      [this](const std::string& value) { sampling_.stops.push_back(value); }, /*repeats=*/true);
}

void SamplingFlags::settle(bool escapes) {
  sampling_.options.top_k = std::max(sampling_.options.top_k, 0);
  if (escapes) std::ranges::for_each(sampling_.stops, unescape);
  if (const Status status = sampling_.validate(); !status.ok()) throw UsageError(status.message());
}

}  // namespace shears
