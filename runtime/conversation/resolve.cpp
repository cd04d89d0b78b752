#include "runtime/conversation/resolve.h"

#include <algorithm>
#include <cinttypes>
#include <utility>

#include "runtime/base/system/host.h"
#include "runtime/base/system/team.h"
#include "runtime/conversation/runtime.h"
#include "runtime/conversation/state.h"
#include "runtime/decode/onednn.h"
#include "runtime/text/token_list.h"

namespace shears {
namespace {

// What each workload asks for, unless the user chooses otherwise. Indexed by SHEARS_FOR_...
struct Workload {
  size_t chunk = kDefaultChunk;
  size_t question_tokens = 0;
  size_t history_tokens = SHEARS_DEFAULT_HISTORY;
  bool pins_what_fits = false;
  bool goes_back = false;
  bool drafts = true;
};
constexpr Workload kWorkloads[] = {
    {},
    {.question_tokens = limits::kQuestionTokens, .goes_back = true},
    // Replies wait while a chunk of another client's prompt is read.
    {.chunk = 64,
     .question_tokens = limits::kQuestionTokens,
     .pins_what_fits = true,
     .goes_back = true},
    {.history_tokens = 0, .drafts = false},
};

// Without wishes, a chat model gets room for a short system prompt.
constexpr size_t kDefaultPins = 64;
constexpr size_t kSlotsPerDefaultPin = 8;

// Under a limit on memory, the cache leaves room for this many threads however many there are, so
// that their number changes no token. More threads first cut the chunk, down to this.
size_t reserved_threads() { return std::min<size_t>(4, max_threads()); }
constexpr size_t kMinCutChunk = 32;

// What a process takes outside the block. Measured on Debian 12 for x86-64; see docs/memory.md.
constexpr uint64_t kProgramBytes = 14 << 20;
constexpr uint64_t kThreadBytes = 64 << 10;
constexpr uint64_t kOneDnnBytes = 10 << 20;
constexpr uint64_t kOneDnnThreadBytes = 4 << 20;
// The address space that set-up takes beside the block and the stacks: PCRE2's code, and the heap.
constexpr uint64_t kSetUpAddressBytes = 1 << 20;
// oneDNN crashes if it cannot allocate. It reserves more than it touches, and the C library
// reserves a heap for each further thread that allocates.
constexpr uint64_t kOneDnnThreadAddressBytes = 128 << 20;

// The largest number from `min` to `max` that `fits`, if `min` does.
template <class Fits>
std::optional<uint64_t> largest_that_fits(uint64_t min, uint64_t max, Fits fits) {
  if (min > max || !fits(min)) return std::nullopt;
  while (min < max) {
    const uint64_t middle = max - (max - min) / 2;
    if (fits(middle)) {
      min = middle;
    } else {
      max = middle - 1;
    }
  }
  return min;
}

// ---- The texts that need room

// Text outside an engine, since the engine's plan depends on what is counted here.
struct TokenCounter {
  TokenCounter(Arena& arena, const Vocabulary& vocabulary, const ChatFormat* format)
      : tokenizer(arena, vocabulary), encoder(arena), chat(arena, vocabulary, format) {}

  Status build(const Vocabulary& vocabulary) {
    SHEARS_TRY(tokenizer.build(vocabulary));
    chat.build(vocabulary, tokenizer);
    return encoder.build(tokenizer);
  }

  Tokenizer tokenizer;
  Encoder encoder;
  Chat chat;
};

Result<const ChatFormat*> resolve_format(const Vocabulary& vocabulary, ChatChoice& choice,
                                         shears_resolution& resolution) {
  const std::string_view jinja = vocabulary.chat_template();
  if (choice.given) {
    if (!choice.reasoning) resolution.notes |= SHEARS_NOTE_REASONING_OFF;
    return &*choice.given;
  }
  if (choice.name.empty() && jinja.empty()) {
    choice.name = kRawFormat;
    resolution.notes |= SHEARS_NOTE_NO_TEMPLATE;
  }
  SHEARS_LET(format, choose_chat_format(jinja, choice));
  if (format == nullptr) {
    resolution.notes |= SHEARS_NOTE_UNKNOWN_TEMPLATE;
    return fail(Code::unsupported,
                "the model's chat template matches no built-in format; set the option "
                "chat_template or chat_format");
  }
  SHEARS_LET(reasoning, choose_chat_format(jinja, {.name = choice.name}));
  if (format != reasoning) resolution.notes |= SHEARS_NOTE_REASONING_OFF;
  if (choice.name.empty() && !is_checked_template(jinja)) resolution.notes |= SHEARS_NOTE_LOOKALIKE;
  choice.name = format->name;
  return format;
}

// Counts the system turn and the questions as a conversation will write them.
Status count_texts(const Model& model, const shears_wishes& wishes, EngineOptions& options,
                   shears_resolution& resolution) {
  SHEARS_LET(vocabulary, Vocabulary::read(model.gguf()));
  SHEARS_LET(format, resolve_format(vocabulary, options.chat, resolution));
  Arena measuring;
  const TokenCounter measured(measuring, vocabulary, format);
  SHEARS_LET(block, Block::take(measuring.used().value()));
  Arena arena(block.bytes());
  TokenCounter counter(arena, vocabulary, format);
  SHEARS_TRY(counter.build(vocabulary));

  const Controls controls =
      (wishes.flags & SHEARS_SPECIAL) != 0 ? Controls::parse : Controls::as_text;
  TokenList opening(counter.encoder, Follows::nothing);
  TurnState state = opening.add_opening(counter.chat, wishes.system_prompt, controls);
  opening.finish();
  resolution.system_tokens = opening.count();

  state.speaker = Speaker::user;
  size_t room = 0;
  for (const char* question : std::span(wishes.questions, wishes.question_count)) {
    TokenList tokens(counter.encoder, Follows::text);
    tokens.add_question(counter.chat, state, question, controls);
    tokens.finish();
    resolution.longest_question = std::max(resolution.longest_question, tokens.count());
    room += std::min(tokens.count(), limits::kQuestionTokens);
  }
  if ((wishes.flags & SHEARS_ASK_AFTER) != 0) room = 0;
  if (room == 0 || options.cache.policy->voted_share == 0) {
    resolution.notes |= SHEARS_NOTE_UNSTEERED;
  }
  if (options.question_tokens == 0) {
    options.question_tokens = room + kWorkloads[wishes.workload].question_tokens;
  }
  return {};
}

// ---- The cache

// The bound that users are told has room for the reserved threads and for drafts, so that as a
// limit it gives the same cache again.
Result<uint64_t> stated_memory(const Model& model, const shears_wishes& wishes,
                               EngineOptions options) {
  options.threads = std::max(options.threads, reserved_threads());
  options.drafts |= kWorkloads[wishes.workload].drafts;
  SHEARS_LET(footprint, Footprint::of(model, options, wishes.buffer_bytes));
  return footprint.total_bytes();
}

class CacheSolver {
 public:
  // `system_tokens` are those of the system turn that is to have room.
  CacheSolver(const Model& model, const shears_wishes& wishes, size_t system_tokens,
              EngineOptions& options, shears_resolution& resolution)
      : model_(model),
        wishes_(wishes),
        system_tokens_(system_tokens),
        options_(options),
        resolution_(resolution) {}

  // The user did not ask for the model's own system prompt, so that gives way to the limits.
  Status solve(size_t min_pins = 0) {
    const CacheOptions given = options_.cache;
    const size_t chosen = std::max({given.max_pinned, wishes_.keep_tokens, min_pins});
    Status status;
    for (const size_t pins :
         {system_tokens_, wishes_.system_prompt == nullptr ? 0 : system_tokens_}) {
      options_.cache = given;
      options_.cache.max_pinned = std::max(chosen, pins);
      status = check_pins_and_bytes();
      if (status.ok() && (wishes_.memory_bytes == 0 || take_largest_cache())) return fit_machine();
    }
    SHEARS_TRY(status);
    return take_smallest_cache();
  }

 private:
  uint64_t min_bytes() const { return Budget::min_bytes(model_.shape(), options_.cache); }

  bool fits(const EngineOptions& options) const {
    const Result<Footprint> needs = Footprint::of(model_, options, wishes_.buffer_bytes);
    return needs.ok() && needs->total_bytes() <= wishes_.memory_bytes;
  }

  Status check_pins_and_bytes() {
    CacheOptions& cache = options_.cache;
    if (wishes_.kv_bytes != 0) {
      cache.kv_bytes =
          std::min(cache.kv_bytes.value_or(UINT64_MAX), wishes_.kv_bytes / options_.conversations);
    }
    if (wishes_.memory_bytes != 0) {
      cache.kv_bytes = cache.kv_bytes.value_or(UINT64_MAX);
    }
    const Status status = Budget::split(model_.shape(), cache).status();
    if (status.code() == Code::bad_argument) return fail(Code::cannot_pin, "%s", status.message());
    resolution_.min_budget = min_slots_for(cache);
    resolution_.min_kv_bytes = status.ok() ? 0 : options_.conversations * min_bytes();
    return status;
  }

  bool take_largest_cache() {
    EngineOptions reserved = options_;
    reserved.threads = reserved_threads();
    reserved.chunk = kWorkloads[wishes_.workload].chunk;
    reserved.drafts |= kWorkloads[wishes_.workload].drafts;
    const uint64_t max = std::min(*options_.cache.kv_bytes, wishes_.memory_bytes);
    const std::optional<uint64_t> best = largest_that_fits(min_bytes(), max, [&](uint64_t bytes) {
      reserved.cache.kv_bytes = bytes;
      return fits(reserved);
    });
    if (best) options_.cache.kv_bytes = best;
    return best.has_value();
  }

  // A limit that leaves no room for the reserved threads may still suit fewer, or a small chunk.
  Status take_smallest_cache() {
    options_.cache.kv_bytes = min_bytes();
    if (!options_.cache.saved) resolution_.notes |= SHEARS_NOTE_SMALLEST_CACHE;
    // Whether a state stays whole must not depend on the threads or the chunk, so both give way.
    EngineOptions slowest = options_;
    slowest.threads = slowest.chunk = 1;
    if (options_.cache.saved && fits(slowest)) return fit_machine();
    if (fits(options_)) return {};
    SHEARS_LET(needed, stated_memory(model_, wishes_, options_));
    resolution_.min_memory_bytes = needed;
    return fail(Code::out_of_memory,
                "the process is given %" PRIu64 " bytes; the smallest cache needs %" PRIu64,
                wishes_.memory_bytes, needed);
  }

  // It ends, since the caller has found threads and a chunk that fit.
  Status fit_machine() {
    if (wishes_.memory_bytes == 0) return {};
    const size_t default_chunk = kWorkloads[wishes_.workload].chunk;
    while (!fits(options_)) {
      resolution_.notes |= SHEARS_NOTE_SLOWED;
      if (options_.chunk > default_chunk) {
        options_.chunk = std::max(default_chunk, options_.chunk / 2);
      } else if (options_.chunk > kMinCutChunk) {
        options_.chunk = std::max(kMinCutChunk, options_.chunk - kStep);
      } else if (options_.threads > 1) {
        --options_.threads;
      } else {
        SHEARS_ASSERT(options_.chunk > 1);
        options_.chunk /= 2;
      }
    }
    return {};
  }

  const Model& model_;
  const shears_wishes& wishes_;
  size_t system_tokens_;
  EngineOptions& options_;
  shears_resolution& resolution_;
};

// The smallest budget in which the options' state is whole.
size_t budget_for_state(const Shape& shape, CacheOptions cache) {
  const auto is_too_small = [&](uint64_t budget) {
    cache.budget = to_size(budget);
    return !Budget::split(shape, cache).ok();
  };
  return to_size(largest_that_fits(kMinBudget, limits::kBudget - 1, is_too_small).value_or(0) + 1);
}

// Takes the first of these that the limits allow: the usual cache, if it holds the state whole; one
// whose heads are raised to do so; one that has room for the state's pins; and the usual one.
// `budget_may_grow` says that the user gave no limit at all.
Status solve_for_state(const Model& model, const shears_wishes& wishes, const StateNeeds& state,
                       bool budget_may_grow, EngineOptions& options,
                       shears_resolution& resolution) {
  const Shape& shape = model.shape();
  const size_t first_pins = state.cache.asked_pins;
  const size_t pins = std::max(first_pins, options.cache.policy->sinks) + state.cache.late_pins;
  // A state brings its system prompt, unless what it pinned first was only a count of tokens.
  const bool brings_system = wishes.system_prompt == nullptr && first_pins > wishes.keep_tokens;
  const size_t system = brings_system ? first_pins : resolution.system_tokens;
  const EngineOptions given = options;
  const shears_resolution known = resolution;
  const auto solves = [&](const CacheOptions& cache, size_t min_pins) {
    options = given;
    options.cache = cache;
    resolution = known;
    return CacheSolver(model, wishes, system, options, resolution).solve(min_pins);
  };

  if (solves(given.cache, 0).ok()) {
    SHEARS_LET(usual, Budget::split(shape, options.cache));
    if (usual.holds(state.heads, given.cache) && usual.pinnable() >= pins) return {};
  }
  CacheOptions raised = given.cache;
  raised.saved = state.heads;
  if (budget_may_grow) {
    CacheOptions pinning = raised;
    pinning.max_pinned = std::max(pinning.max_pinned, pins);
    const size_t usual = raised.budget.value_or(std::min(kDefaultBudget, shape.trained_context));
    raised.budget = std::max(usual, budget_for_state(shape, pinning));
  }
  if (solves(raised, pins).ok()) return {};
  // Beside heads with windows, raised ones may have room for more pins than the mean budget has.
  if (solves(raised, 0).ok()) {
    SHEARS_LET(budget, Budget::split(shape, options.cache));
    if (budget.pinnable() >= pins) return {};
  }
  return solves(given.cache, pins).ok() ? Status() : solves(given.cache, 0);
}

// The history that nobody asked for gives way if only that lets a cache fit a limit on memory, or a
// state stay whole in it.
Status solve_with_history(const Model& model, const shears_wishes& wishes,
                          const std::optional<StateNeeds>& state, EngineOptions& options,
                          shears_resolution& resolution) {
  const bool limited = wishes.memory_bytes != 0 || wishes.kv_bytes != 0 || options.cache.kv_bytes;
  const bool budget_may_grow = !limited && !options.cache.budget;
  const EngineOptions given = options;
  const shears_resolution known = resolution;
  const auto solve = [&](size_t history_tokens) {
    options = given;
    options.history_tokens = history_tokens;
    resolution = known;
    return state
               ? solve_for_state(model, wishes, *state, budget_may_grow, options, resolution)
               : CacheSolver(model, wishes, resolution.system_tokens, options, resolution).solve();
  };
  const auto is_ample = [&] {
    const Result<Budget> budget = Budget::split(model.shape(), options.cache);
    if ((resolution.notes & (SHEARS_NOTE_SMALLEST_CACHE | SHEARS_NOTE_SYSTEM_UNPINNED)) != 0)
      return false;
    return budget.ok() && (!state || budget->holds(state->heads, given.cache));
  };

  const size_t usual = kWorkloads[wishes.workload].history_tokens;
  const bool is_chosen = given.history_tokens != 0 || (wishes.flags & SHEARS_NO_HISTORY) != 0;
  if (is_chosen || usual == 0) return solve(given.history_tokens);
  const Status with = solve(usual);
  if (wishes.memory_bytes == 0 || (with.ok() && is_ample())) return with;
  const Status without = solve(0);
  if (with.ok() && !(without.ok() && is_ample())) return solve(usual);
  resolution.notes |= without.ok() ? SHEARS_NOTE_NO_HISTORY : 0;
  return without;
}

// There is none if the wishes name no state, or one that the load will refuse for what it is.
std::optional<StateNeeds> wished_state(const Model& model, const shears_wishes& wishes,
                                       const Policy& policy) {
  const std::span file(static_cast<const std::byte*>(wishes.state), wishes.state_size);
  const Result<StateNeeds> needs = StateNeeds::of(file, model.shape());
  if (!needs.ok() || needs->cache.policy() != policy.name) return std::nullopt;
  return *needs;
}

// Whether the model has that format unless one is chosen, as it had before templates were run.
bool is_models_default(const ChatFormat* format, const Model& model) {
  const Result<Vocabulary> vocabulary = Vocabulary::read(model.gguf());
  return format != nullptr && vocabulary.ok() &&
         format == *choose_chat_format(vocabulary->chat_template(), {});
}

size_t notes_on_cache(const Shape& shape, const EngineOptions& options, const Budget& budget,
                      size_t system_tokens) {
  const size_t asked = options.cache.budget.value_or(0);
  size_t notes = 0;
  if (budget.policy().evicts() && asked >= budget.reach() + kTileSlots) {
    notes |= SHEARS_NOTE_BUDGET_CUT;
  } else if (asked > shape.trained_context && !shape.has_learned_positions()) {
    notes |= SHEARS_NOTE_BEYOND_TRAINING;
  }
  if (options.wants_profile && !options.cache.profile && budget.mean_slots() < budget.reach()) {
    notes |= SHEARS_NOTE_NO_PROFILE;
  }
  if (system_tokens > budget.pinnable()) notes |= SHEARS_NOTE_SYSTEM_UNPINNED;
  return notes;
}

// ---- This machine

template <class Needs>
Status check_room(const Model& model, const EngineOptions& options, const Footprint& footprint,
                  const Room& room, const char* what, shears_resolution& resolution, Needs needs) {
  const uint64_t needed = needs(footprint);
  if (needed <= room.bytes) return {};

  SHEARS_LET(budget, Budget::split(model.shape(), options.cache));
  EngineOptions smaller = options;
  smaller.cache.kv_bytes.reset();
  smaller.cache.saved.reset();
  const auto fits = [&](uint64_t tiles) {
    smaller.cache.budget = tiles * kTileSlots;
    const Result<Footprint> tried = Footprint::of(model, smaller);
    return tried.ok() && needs(*tried) <= room.bytes;
  };
  const std::optional<uint64_t> tiles = largest_that_fits(min_slots_for(options.cache) / kTileSlots,
                                                          budget.mean_slots() / kTileSlots, fits);
  resolution.notes |= SHEARS_NOTE_NO_ROOM;
  resolution.fitting_budget = to_size(tiles.value_or(0) * kTileSlots);
  return fail(Code::out_of_memory,
              "this needs %" PRIu64 " bytes (%s) of %s, and there is room for %" PRIu64
              " bytes (%s), limited by %s",
              needed, SizeText(needed).c_str(), what, room.bytes, SizeText(room.bytes).c_str(),
              room.limit);
}

bool has_room(const Model& model, const shears_wishes& wishes, const EngineOptions& options) {
  const Result<uint64_t> needed = stated_memory(model, wishes, options);
  shears_resolution ignored{};
  return needed.ok() && (wishes.memory_bytes == 0 || *needed <= wishes.memory_bytes) &&
         check_machine(model, options, wishes.buffer_bytes, ignored).ok();
}

}  // namespace

Status apply_defaults(const Model& model, EngineOptions& options) {
  if (options.chunk == 0) options.chunk = kDefaultChunk;
  if (options.cache.max_pinned != 0) return {};
  SHEARS_LET(vocabulary, Vocabulary::read(model.gguf()));
  SHEARS_LET(format, choose_chat_format(vocabulary.chat_template(), options.chat));
  if (format == nullptr) return {};
  SHEARS_LET(budget, Budget::split(model.shape(), options.cache));
  options.cache.max_pinned = std::min(kDefaultPins, budget.mean_slots() / kSlotsPerDefaultPin);
  return {};
}

Status resolve(const Model& model, const shears_wishes& wishes, EngineOptions& options,
               shears_resolution& resolution) {
  if (wishes.workload >= std::size(kWorkloads)) {
    return fail(Code::bad_argument, "the workload is %zu; it must be one of SHEARS_FOR_...",
                wishes.workload);
  }
  const Workload& workload = kWorkloads[wishes.workload];
  if (options.chunk == 0) options.chunk = workload.chunk;
  options.pins_what_fits |= workload.pins_what_fits;
  const bool chose_question_room = options.question_tokens != 0;
  const std::optional<StateNeeds> state = wished_state(model, wishes, *options.cache.policy);
  if (options.chat.given && state && is_models_default(state->built_in_format, model)) {
    options.chat = {state->built_in_format->name, options.chat.reasoning};
    resolution.notes |= SHEARS_NOTE_SAVED_FORMAT;
  }
  SHEARS_TRY(count_texts(model, wishes, options, resolution));
  if (wishes.state != nullptr) options.cache.saved.reset();
  if (state && !chose_question_room) {
    options.question_tokens = std::max(options.question_tokens, state->cache.question_tokens);
  }

  // What is wrong whatever the pins and the limits is refused first, in its own words.
  EngineOptions unlimited = options;
  unlimited.cache.max_pinned = 0;
  unlimited.cache.kv_bytes.reset();
  unlimited.cache.saved.reset();
  const Status sound = Runtime::plan(model, unlimited).status();
  if (sound.code() != Code::out_of_memory) SHEARS_TRY(sound);

  // Drafts and a checkpoint only save time, so they give way unless the options ask for them.
  SHEARS_TRY(solve_with_history(model, wishes, state, options, resolution));
  if (workload.drafts && !options.drafts && (wishes.flags & SHEARS_NO_DRAFT) == 0) {
    options.drafts = true;
    options.drafts = has_room(model, wishes, options);
  }
  if (workload.goes_back && !options.checkpoints && options.history_tokens > 0) {
    options.checkpoints = true;
    options.checkpoints = has_room(model, wishes, options);
  }

  SHEARS_LET(budget, Budget::split(model.shape(), options.cache));
  SHEARS_LET(memory_bytes, stated_memory(model, wishes, options));
  resolution.notes |=
      notes_on_cache(model.shape(), options, budget, state ? 0 : resolution.system_tokens);
  resolution.max_budget = budget.reach();
  resolution.memory_bytes =
      wishes.memory_bytes == 0 ? memory_bytes : std::min(memory_bytes, wishes.memory_bytes);
  return {};
}

Result<Footprint> Footprint::of(const Model& model, const EngineOptions& options,
                                uint64_t buffer_bytes) {
  SHEARS_LET(plan, Runtime::plan(model, options));
  const uint64_t onednn = options.onednn ? kOneDnnBytes + options.threads * kOneDnnThreadBytes : 0;
  return Footprint{plan, kProgramBytes + buffer_bytes + options.threads * kThreadBytes + onednn};
}

Status check_machine(const Model& model, const EngineOptions& options, uint64_t buffer_bytes,
                     shears_resolution& resolution) {
  if (!options.check_memory) return {};
  if (options.onednn) SHEARS_TRY(load_onednn());  // Mapping it takes some of the room.
  SHEARS_LET(footprint, Footprint::of(model, options));
  const MemoryRoom room = memory_room();
  SHEARS_TRY(
      check_room(model, options, footprint, room.resident, "memory", resolution,
                 [&](const Footprint& needs) { return needs.total_bytes() + buffer_bytes; }));
  const uint64_t beside = buffer_bytes + stack_address_bytes(options.threads) + kSetUpAddressBytes +
                          (options.onednn ? options.threads * kOneDnnThreadAddressBytes : 0);
  return check_room(model, options, footprint, room.address_space, "further address space",
                    resolution,
                    [&](const Footprint& needs) { return needs.plan.block_bytes + beside; });
}

}  // namespace shears
