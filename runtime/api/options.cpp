#include "runtime/api/options.h"

#include <algorithm>

#include "runtime/api/handles.h"
#include "runtime/base/host.h"
#include "runtime/base/status.h"

namespace shears {
namespace {

constexpr const char* kSharings[] = {"auto", "uniform", "late"};
// The room for pins that a chat model gets without asking: for a short system prompt.
constexpr size_t kDefaultPins = 64;
constexpr size_t kSlotsForEachDefaultPin = 8;

template <class T>
std::optional<T> unless_zero(T value) {
  return value == 0 ? std::nullopt : std::optional(value);
}

// The index of the row that `value` names, or of the first if it is null.
template <class Table, class Name>
Result<size_t> choose(const char* field, const char* value, const Table& table, Name name) {
  size_t index = 0;
  for (const auto& row : table) {
    if (value == nullptr || std::string_view(value) == std::invoke(name, row)) return index;
    ++index;
  }
  return fail(Code::bad_argument, "%s is '%s'; it must be one of %s", field,
              Printable(value).c_str(), NameList(table, name).c_str());
}

Result<std::optional<SlotType>> slot_type(const char* field, const char* value) {
  if (value == nullptr) return std::optional<SlotType>();
  SHEARS_LET(index, choose(field, value, kSlotFormats, &SlotFormat::name));
  return std::optional(static_cast<SlotType>(index));
}

Status choose_sharing(const Model& model, const shears_engine_options& given, CacheOptions& cache) {
  SHEARS_LET(index, choose("sharing", given.sharing, kSharings, std::identity()));
  const std::string_view sharing = kSharings[index];
  cache.late = sharing == "late";
  if (given.profile == nullptr && given.profile_size == 0) {
    if (sharing == "auto" && cache.policy == policies().data()) {
      cache.profile = Profile::built_in(model);
    }
    return {};
  }
  if (sharing != "auto") return fail(Code::bad_argument, "give only one of sharing and profile");
  SHEARS_TRY(require(given.profile, "profile"));
  const std::span file(static_cast<const std::byte*>(given.profile), given.profile_size);
  SHEARS_LET(profile, Profile::parse(file, model));
  cache.profile = profile;
  return {};
}

Result<CacheOptions> cache_options(const shears_model& model, const shears_engine_options& given) {
  SHEARS_LET(policy, choose("policy", given.policy, policies(),
                            [](const Policy& row) { return row.name.data(); }));
  SHEARS_LET(key_type, slot_type("key_type", given.key_type));
  SHEARS_LET(value_type, slot_type("value_type", given.value_type));
  CacheOptions cache{.budget = unless_zero(given.budget),
                     .kv_bytes = unless_zero<uint64_t>(given.kv_bytes),
                     .policy = &policies()[policy],
                     .key_type = key_type,
                     .value_type = value_type,
                     .max_pinned = given.pinned_tokens,
                     .horizon = unless_zero(given.horizon)};
  SHEARS_TRY(choose_sharing(model.core, given, cache));
  if (given.pinned_tokens == 0 && (model.info.chats != 0 || given.chat_template != nullptr)) {
    SHEARS_LET(budget, Budget::split(model.core.shape(), cache));
    cache.max_pinned = std::min(kDefaultPins, budget.mean_slots() / kSlotsForEachDefaultPin);
  }
  return cache;
}

}  // namespace

Result<EngineOptions> engine_options(const shears_model* model,
                                     const shears_engine_options* given) {
  SHEARS_TRY(require(model, "model"));
  shears_engine_options known{};
  if (given != nullptr) SHEARS_TRY(read_struct(given, known, "options"));
  SHEARS_TRY(check_flags(known.flags, SHEARS_NO_REPACK | SHEARS_LOCK_MEMORY | SHEARS_NO_REASONING));
  SHEARS_LET(cache, cache_options(*model, known));

  const std::string_view isa = known.isa == nullptr ? "" : known.isa;
  EngineOptions options{.cache = cache,
                        .threads = known.threads == 0 ? default_threads() : known.threads,
                        .question_tokens = known.question_tokens,
                        .chat = {known.chat_template == nullptr ? "" : known.chat_template,
                                 (known.flags & SHEARS_NO_REASONING) == 0},
                        .kernels = find_kernels(isa),
                        .repack = (known.flags & SHEARS_NO_REPACK) == 0,
                        .lock = (known.flags & SHEARS_LOCK_MEMORY) != 0};
  if (known.conversations != 0) options.conversations = known.conversations;
  if (known.chunk != 0) options.chunk = known.chunk;
  if (options.kernels == nullptr) {
    return fail(Code::unsupported, "this CPU cannot run the isa '%s'; its fastest is %s",
                Printable(isa).c_str(), find_kernels()->name);
  }
  if (const shears_engine* lender = known.weights_from) {
    if (lender->model != &model->core) {
      return fail(Code::bad_argument, "weights_from is an engine of another model");
    }
    options.repack = lender->repacked;
    options.weights = &lender->core->weights();
  }
  return options;
}

SamplerOptions sampler_options(const shears_sampler_options& given) {
  return {.temperature = given.temperature,
          .top_k = given.top_k,
          .top_p = given.top_p,
          .min_p = given.min_p,
          .repeat_penalty = given.repeat_penalty,
          .presence_penalty = given.presence_penalty,
          .frequency_penalty = given.frequency_penalty,
          .repeat_last_n = given.repeat_last_n,
          .ignore_eos = given.ignore_eos != 0,
          .seed = given.seed};
}

}  // namespace shears
