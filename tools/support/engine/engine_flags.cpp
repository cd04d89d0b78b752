#include "tools/support/engine/engine_flags.h"

#include <algorithm>

#include "runtime/base/host.h"
#include "runtime/base/limits.h"
#include "runtime/decode/engine.h"
#include "tools/support/engine/footprint.h"
#include "tools/support/hub/resolve.h"
#include "tools/support/program/console.h"
#include "tools/support/program/failure.h"

namespace shears {
namespace {

// The plan is the same for all of them, so `plan` takes another machine's too.
constexpr std::string_view kIsas[] = {"scalar",     "avx2", "avx512",  "avx512bw",
                                      "avx512vnni", "neon", "dotprod", "i8mm"};

template <class Table, class Name = std::identity>
std::string names_of(const Table& table, Name name = {}) {
  std::string names;
  for (const auto& row : table) {
    if (!names.empty()) names += ", ";
    names += std::invoke(name, row);
  }
  return names;
}

// The index of the row with that name.
template <class Table, class Name = std::identity>
size_t choose(const std::string& value, const Table& table, Name name = {}) {
  const auto found = std::ranges::find(table, value, name);
  if (found != std::end(table)) return static_cast<size_t>(found - std::begin(table));
  throw UsageError(std::string("'") + Printable(value).c_str() + "' is not one of " +
                   names_of(table, name));
}

void add_slot_type_flag(Flags& flags, const char* names, const std::string& of,
                        std::optional<SlotType>& type) {
  flags.custom(
      names, "TYPE",
      "How " + of + " are stored: " + names_of(kSlotFormats, &SlotFormat::name) +
          " (default: q8, or the best for a size that is given without -c; f16 with --lines)",
      [&type](const std::string& value) {
        const std::string name = value == "q8_0" || value == "q4_0" ? value.substr(0, 2) : value;
        type = static_cast<SlotType>(choose(name, kSlotFormats, &SlotFormat::name));
      });
}

std::string too_small(const char* flag, uint64_t given, const CacheOptions& cache, uint64_t min) {
  const size_t slots = min_slots_for(cache);
  return flag + (" gives " + exact_size(given)) + ", but even the least budget" +
         (slots > kMinBudget ? " with room for the pins" : "") + ", -c " + std::to_string(slots) +
         ", needs " + exact_size(min);
}

// Half the usual slots in halves take the usual memory, and lose nothing of a text that fits.
void suit_short_texts(const Shape& shape, CacheOptions& cache) {
  constexpr size_t kSlots = kDefaultBudget / 2;
  if (!cache.budget && shape.trained_context > kSlots) cache.budget = kSlots;
  cache.horizon = cache.horizon.value_or(cache.budget.value_or(kSlots));
  cache.key_type = cache.key_type.value_or(SlotType::f16);
  cache.value_type = cache.value_type.value_or(SlotType::f16);
}

void require_sound(const Shape& shape, const CacheOptions& cache, size_t caches,
                   const char* pin_flag) {
  const Status status = Budget::split(shape, cache).status();
  if (status.code() == Code::out_of_memory) {
    throw Failure(too_small("--kv-memory", caches * *cache.kv_bytes, cache,
                            caches * Budget::min_bytes(shape, cache)));
  }
  if (!status.ok()) throw Failure(pin_flag + (": " + std::string(status.message())) + "; raise -c");
}

}  // namespace

Model open_model(const std::string& name) {
  const std::string path = resolve_model(name).string();
  Model model = unwrap(Model::open(path.c_str()), path);
  check(Vocabulary::read(model.gguf()).status(), path);
  return model;
}

void EngineFlags::declare(Flags& flags) {
  declare_model(flags);
  declare_cache(flags);
  declare_machine(flags);
}

void EngineFlags::declare_model(Flags& flags) {
  flags.section("Model and memory");
  add_model_flag(flags, model_);
}

void EngineFlags::declare_cache(Flags& flags) {
  CacheOptions& cache = options.cache;
  flags.count("-c,--ctx-size,--budget", cache.budget, kMinBudget, limits::kBudget,
              "Slots for a KV head, on average. This limits memory, not length: a longer text is "
              "still read whole, and its least important tokens are evicted (default: 1024, or "
              "the trained context if that is smaller; 512 with --lines)");
  flags.custom("--kv-memory", "SIZE",
               "Take the largest budget whose cache fits in SIZE, such as 64M or 1.5G, up to -c",
               [&cache](const std::string& value) { cache.kv_bytes = parse_bytes(value); });
  flags.custom("--memory", "SIZE", "The same, for the whole process",
               [this](const std::string& value) { memory_ = parse_bytes(value); });
  flags.custom("--policy", "NAME",
               "What to evict: scissorhands (the least attended; the default), paper (that rule as "
               "first published), window (the oldest), h2o, keydiff or none (stop when full)",
               [&cache](const std::string& value) {
                 cache.policy = &policies()[choose(value, policies(), &Policy::name)];
               });
  flags.custom("--profile", "NAME",
               "How heads share the budget: auto (by the model's profile, under scissorhands; the "
               "default), uniform, late (more for later layers) or a file from shears calibrate",
               [this](const std::string& value) { profile_ = ProfileChoice(value); });
  flags.count("--horizon", cache.horizon, kMinBudget, limits::kBudget,
              "Share the budget to suit texts of about N tokens; equally, if it covers them "
              "(default: a few times the budget, and at least 2048)");
  add_slot_type_flag(flags, "-ctk,--cache-type-k", "keys", cache.key_type);
  add_slot_type_flag(flags, "-ctv,--cache-type-v", "values", cache.value_type);
  flags.count("--keep", keep_, 0, limits::kBudget,
              "Never evict the first N tokens. A system prompt is pinned without asking");
  flags.count("--max-pinned", cache.max_pinned, 0, limits::kBudget,
              "Set room aside in every head to pin N tokens");
}

void EngineFlags::declare_machine(Flags& flags) {
  flags.section("Machine");
  options.threads = default_threads();
  flags.custom(
      "-t,--threads", "N",
      "Threads; -1 is one for each core (default: " + std::to_string(options.threads) + ")",
      [this](const std::string& value) {
        if (value != "-1") options.threads = to_size(parse_integer(value, 1, limits::kThreads));
      });
  flags.count("-b,--batch-size", options.chunk, 1, limits::kChunk,
              "The tokens of a prompt that are multiplied at once");
  flags.custom("--isa", "NAME",
               "Use these kernels, not the fastest that this CPU has: " + names_of(kIsas),
               [this](const std::string& value) { isa_ = kIsas[choose(value, kIsas)]; });
  flags.toggle("--mlock", options.lock, "Lock the memory, so that it is never swapped out");
  flags.custom("--no-repack", "", "Use the weights where they lie in the file, more slowly",
               [this](const std::string&) { options.repack = false; });
  flags.toggle("--onednn", options.onednn,
               "Multiply prompts by float weights with oneDNN, which allocates as it runs");
}

void EngineFlags::choose_kernels() {
  options.kernels = find_kernels(isa_);
  if (options.kernels != nullptr) return;
  std::vector<const char*> usable;
  for (const KernelChoice& choice : built_kernels()) {
    if (choice.runs_here()) usable.push_back(choice.kernels->name);
  }
  throw Failure("--isa " + isa_ + " cannot run on this CPU, which has " + names_of(usable));
}

EngineOptions EngineFlags::options_for(const Model& model) const { return options_for(model, {}); }

EngineOptions EngineFlags::options_for(const Model& model, const Needs& needs) const {
  EngineOptions fitted = options;
  fitted.question_tokens = needs.question_tokens;
  fitted.chat = needs.chat;
  fitted.conversations += needs.copies;
  CacheOptions& cache = fitted.cache;
  if (needs.is_short && !memory_ && !cache.kv_bytes) suit_short_texts(model.shape(), cache);
  profile_.apply(model, cache);
  const size_t spare = cache.max_pinned == 0 ? needs.spare_pins : 0;
  cache.max_pinned = std::max({cache.max_pinned, keep_, needs.system_tokens + spare});
  const char* pin_flag = cache.max_pinned == keep_                 ? "--keep"
                         : cache.max_pinned == needs.system_tokens ? "-sys"
                                                                   : "--max-pinned";
  if (cache.kv_bytes) *cache.kv_bytes /= 1 + needs.copies;
  if (memory_ && !cache.kv_bytes) cache.kv_bytes = UINT64_MAX;
  require_sound(model.shape(), cache, 1 + needs.copies, pin_flag);
  if (memory_) fit_memory(model, fitted, needs.buffer_bytes);
  if (!std::exchange(advised_, true)) advise(model.shape(), cache);
  return fitted;
}

size_t EngineFlags::share_of_budget(const Model& model, size_t parts, size_t max) const {
  const size_t budget = options.cache.budget.value_or(kDefaultBudget);
  return std::min(max, std::min(budget, model.shape().trained_context) / parts);
}

void EngineFlags::fit_memory(const Model& model, EngineOptions& fitted,
                             uint64_t buffer_bytes) const {
  const auto needs = [&](uint64_t kv_bytes) {
    fitted.cache.kv_bytes = kv_bytes;
    return footprint_of(model, fitted, buffer_bytes).total_bytes();
  };
  const uint64_t max = std::min(*fitted.cache.kv_bytes, *memory_);
  const uint64_t min = Budget::min_bytes(model.shape(), fitted.cache);
  const std::optional<uint64_t> best =
      largest_that_fits(min, max, [&](uint64_t bytes) { return needs(bytes) <= *memory_; });
  if (!best) throw Failure(too_small("--memory", *memory_, fitted.cache, needs(min)));
  fitted.cache.kv_bytes = best;
}

void EngineFlags::advise(const Shape& shape, const CacheOptions& cache) const {
  const Budget budget = unwrap(Budget::split(shape, cache));
  const bool evicts = budget.policy().evicts();
  if (evicts && cache.budget.value_or(0) >= budget.reach() + kTileSlots) {
    warn("the budget is cut to %zu, as far back as this model can attend", budget.reach());
  } else if (cache.budget.value_or(0) > shape.trained_context && !shape.has_learned_positions()) {
    warn("the model was trained on %zu tokens, so it may fail beyond them", shape.trained_context);
  }
  if (profile_.missed(cache) && budget.mean_slots() < budget.reach()) {
    note("this model has no profile, so its heads share equally; shears calibrate makes one");
  }
}

}  // namespace shears
