// The C API: an engine's options, and the calls that resolve them, plan by them and create from
// them.
#include <functional>

#include "runtime/api/boundary.h"
#include "runtime/base/system/host.h"
#include "runtime/conversation/resolve.h"
#include "runtime/conversation/state.h"

namespace shears {
namespace {

constexpr const char* kSharings[] = {"auto", "uniform", "late", "none"};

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

Result<std::optional<SlotType>> parse_slot_type(const char* field, const char* value) {
  if (value == nullptr) return std::optional<SlotType>();
  SHEARS_LET(index, choose(field, value, kSlotFormats, &SlotFormat::name));
  return std::optional(static_cast<SlotType>(index));
}

Status parse_sharing(const Model& model, const shears_engine_options& given,
                     EngineOptions& options) {
  SHEARS_LET(index, choose("sharing", given.sharing, kSharings, std::identity()));
  const std::string_view sharing = kSharings[index];
  CacheOptions& cache = options.cache;
  cache.late = sharing == "late";
  cache.pooled = sharing == "auto" || sharing == "none";
  if (given.profile == nullptr && given.profile_size == 0) {
    options.wants_profile = sharing == "auto" && cache.policy == policies().data();
    if (options.wants_profile) cache.profile = Profile::built_in(model);
    return {};
  }
  if (sharing != "auto") return fail(Code::bad_argument, "give only one of sharing and profile");
  if (given.profile == nullptr) return fail(Code::bad_argument, "profile is NULL");
  const std::span file(static_cast<const std::byte*>(given.profile), given.profile_size);
  SHEARS_LET(profile, Profile::parse(file, model));
  cache.profile = profile;
  return {};
}

const char* or_empty(const char* text) { return text == nullptr ? "" : text; }

Result<std::optional<TurnMarkup>> parse_turn(const shears_turn_markup* given) {
  if (given == nullptr) return std::optional<TurnMarkup>();
  if (given->trim > SHEARS_TRIM_BOTH) {
    return fail(Code::bad_argument, "a turn's trim is %zu; it must be one of SHEARS_TRIM_...",
                given->trim);
  }
  return std::optional(TurnMarkup{or_empty(given->open), or_empty(given->close),
                                  static_cast<Trim>(given->trim), or_empty(given->lead)});
}

Result<ChatFormat> parse_chat_format(const shears_chat_format* theirs) {
  shears_chat_format given{};
  SHEARS_TRY(read_struct(theirs, given, "chat_format"));
  SHEARS_TRY(check_flags(given.flags, SHEARS_FORMAT_BOS | SHEARS_FORMAT_ALWAYS_SYSTEM));
  SHEARS_LET(system, parse_turn(given.system));
  SHEARS_LET(user, parse_turn(given.user));
  SHEARS_LET(assistant, parse_turn(given.assistant));
  SHEARS_LET(user_after_system, parse_turn(given.user_after_system));
  SHEARS_LET(later_system, parse_turn(given.later_system));
  if (!system || !user || !assistant) {
    return fail(Code::bad_argument, "chat_format must set its fields system, user and assistant");
  }
  const ChatFormat format{.name = or_empty(given.name),
                          .system = *system,
                          .user = *user,
                          .assistant = *assistant,
                          .user_after_system = user_after_system,
                          .reply = or_empty(given.reply),
                          .needs_bos = (given.flags & SHEARS_FORMAT_BOS) != 0,
                          .always_has_system = (given.flags & SHEARS_FORMAT_ALWAYS_SYSTEM) != 0,
                          .is_given = true,
                          .later_system = later_system,
                          .own_system = or_empty(given.own_system),
                          .direct_reply = given.direct_reply};
  SHEARS_TRY(format.check());
  return format;
}

// `known` gets the fields of `given`, which may be null.
Result<EngineOptions> read_options(const shears_model* model, const shears_engine_options* given,
                                   shears_engine_options& known) {
  SHEARS_TRY(require(model, "model"));
  if (given != nullptr) SHEARS_TRY(read_struct(given, known, "options"));
  SHEARS_TRY(check_flags(known.flags, SHEARS_NO_REPACK | SHEARS_LOCK_MEMORY | SHEARS_NO_REASONING |
                                          SHEARS_ONEDNN | SHEARS_NO_MEMORY_CHECK |
                                          SHEARS_PIN_WHAT_FITS | SHEARS_NO_RECALL |
                                          SHEARS_CHECKPOINT | SHEARS_DRAFT));
  SHEARS_LET(options, parse_options(*from_handle(model), known));
  if (const Runtime* lender = from_handle(known.weights_from)) {
    if (&lender->model() != from_handle(model)) {
      return fail(Code::bad_argument, "weights_from is an engine of another model");
    }
    options.repack = lender->repacked();
    options.weights = &lender->engine().weights();
  }
  return options;
}

Result<EngineOptions> complete_options(const shears_model* model,
                                       const shears_engine_options* given) {
  shears_engine_options known{};
  SHEARS_LET(options, read_options(model, given, known));
  SHEARS_TRY(apply_defaults(*from_handle(model), options));
  return options;
}

Result<shears_wishes> read_wishes(const shears_wishes* given) {
  shears_wishes wishes{};
  if (given != nullptr) SHEARS_TRY(read_struct(given, wishes, "wishes"));
  SHEARS_TRY(check_flags(wishes.flags,
                         SHEARS_SPECIAL | SHEARS_ASK_AFTER | SHEARS_NO_HISTORY | SHEARS_NO_DRAFT));
  if (wishes.question_count > limits::kQuestions) {
    return fail(Code::bad_argument, "there are %zu questions; the limit is %zu",
                wishes.question_count, limits::kQuestions);
  }
  if (wishes.state_size > 0) SHEARS_TRY(require(wishes.state, "state"));
  if (wishes.question_count > 0) SHEARS_TRY(require(wishes.questions, "questions"));
  for (size_t i = 0; i < wishes.question_count; ++i) {
    SHEARS_TRY(require(wishes.questions[i], "a question"));
  }
  return wishes;
}

// Writes all that the resolver may have changed.
void write_resolved(const EngineOptions& resolved, shears_engine_options& options) {
  const CacheOptions& cache = resolved.cache;
  options.threads = resolved.threads;
  if (resolved.pins_what_fits) options.flags |= SHEARS_PIN_WHAT_FITS;
  if (resolved.checkpoints) options.flags |= SHEARS_CHECKPOINT;
  if (resolved.drafts) options.flags |= SHEARS_DRAFT;
  options.history_tokens = resolved.history_tokens;
  options.chunk = resolved.chunk;
  options.budget = cache.budget.value_or(0);
  options.kv_bytes = to_size(std::min<uint64_t>(cache.kv_bytes.value_or(0), SIZE_MAX));
  // Zero would ask for the default, and the smallest head has room for one.
  options.pinned_tokens = std::max<size_t>(cache.max_pinned, 1);
  options.question_tokens = resolved.question_tokens;
  if (resolved.chat.given) return;
  options.chat_template = resolved.chat.name.data();
  options.chat_format = nullptr;
}

}  // namespace

Result<EngineOptions> parse_options(const Model& model, const shears_engine_options& given) {
  const auto has = [&](size_t flag) { return (given.flags & flag) != 0; };
  SHEARS_LET(policy, choose("policy", given.policy, policies(),
                            [](const Policy& row) { return row.name.data(); }));
  SHEARS_LET(key_type, parse_slot_type("key_type", given.key_type));
  SHEARS_LET(value_type, parse_slot_type("value_type", given.value_type));
  const std::string_view isa = given.isa == nullptr ? "" : given.isa;
  EngineOptions options{.cache = {.budget = unless_zero(given.budget),
                                  .kv_bytes = unless_zero<uint64_t>(given.kv_bytes),
                                  .policy = &policies()[policy],
                                  .key_type = key_type,
                                  .value_type = value_type,
                                  .max_pinned = given.pinned_tokens,
                                  .horizon = unless_zero(given.horizon)},
                        .conversations = std::max<size_t>(given.conversations, 1),
                        .threads = given.threads == 0 ? default_threads() : given.threads,
                        .chunk = given.chunk,
                        .question_tokens = given.question_tokens,
                        .chat = {or_empty(given.chat_template), !has(SHEARS_NO_REASONING)},
                        .history_tokens = given.history_tokens,
                        .recalls = !has(SHEARS_NO_RECALL),
                        .checkpoints = has(SHEARS_CHECKPOINT),
                        .drafts = has(SHEARS_DRAFT),
                        .kernels = find_kernels(isa),
                        .repack = !has(SHEARS_NO_REPACK),
                        .onednn = has(SHEARS_ONEDNN),
                        .lock = has(SHEARS_LOCK_MEMORY),
                        .check_memory = !has(SHEARS_NO_MEMORY_CHECK),
                        .pins_what_fits = has(SHEARS_PIN_WHAT_FITS)};
  SHEARS_TRY(parse_sharing(model, given, options));
  if (given.chat_format != nullptr) {
    if (given.chat_template != nullptr) {
      return fail(Code::bad_argument, "give only one of chat_template and chat_format");
    }
    SHEARS_LET(format, parse_chat_format(given.chat_format));
    options.chat.given = format;
  }
  if (given.state_size > 0) {
    if (given.state == nullptr) return fail(Code::bad_argument, "state is NULL");
    const std::span file(static_cast<const std::byte*>(given.state), given.state_size);
    SHEARS_LET(needs, StateNeeds::of(file, model.shape()));
    options.cache.saved = needs.heads;
  }
  if (options.kernels != nullptr) return options;
  return fail(Code::unsupported, "this CPU cannot run the isa '%s'; its fastest is %s",
              Printable(isa).c_str(), find_kernels()->name);
}

}  // namespace shears

using namespace shears;

const char* shears_option_name(const char* option, size_t index) {
  const std::string_view field = option == nullptr ? "" : option;
  if (field == "policy" && index < policies().size()) return policies()[index].name.data();
  if (field == "chat_template" && index < chat_formats().size()) return chat_formats()[index]->name;
  if ((field == "key_type" || field == "value_type") && index < std::size(kSlotFormats)) {
    return kSlotFormats[index].name;
  }
  for (const KernelChoice& choice : built_kernels()) {
    if (field == "isa" && choice.runs_here() && index-- == 0) return choice.kernels->name;
  }
  return nullptr;
}

size_t shears_default_threads() { return default_threads(); }

shears_code shears_engine_resolve(const shears_model* model, const shears_wishes* wishes,
                                  shears_engine_options* options, shears_resolution* resolution,
                                  shears_error* error) {
  return reporting(error, [&]() -> Status {
    SHEARS_LET(size, size_of(options, "options"));
    if (size < offsetof(shears_engine_options, history_tokens) + sizeof(size_t)) {
      return fail(Code::bad_argument, "options->size is %zu; set it to the struct's sizeof", size);
    }
    if (resolution != nullptr) SHEARS_TRY(size_of(resolution, "resolution").status());
    SHEARS_LET(wished, read_wishes(wishes));
    shears_engine_options known{};
    SHEARS_LET(chosen, read_options(model, options, known));

    shears_resolution ours{};
    Status status = resolve(*from_handle(model), wished, chosen, ours);
    if (status.ok()) status = check_machine(*from_handle(model), chosen, wished.buffer_bytes, ours);
    if (resolution != nullptr) SHEARS_TRY(write_struct(ours, resolution, "resolution"));
    SHEARS_TRY(status);
    write_resolved(chosen, known);
    if (wished.state != nullptr) {
      known.state = chosen.cache.saved ? wished.state : nullptr;
      known.state_size = chosen.cache.saved ? wished.state_size : 0;
    }
    return write_struct(known, options, "options");
  });
}

shears_code shears_engine_plan(const shears_model* model, const shears_engine_options* options,
                               shears_plan* plan, shears_error* error) {
  return reporting(error, [&]() -> Status {
    SHEARS_LET(chosen, complete_options(model, options));
    SHEARS_LET(needs, Runtime::plan(*from_handle(model), chosen));
    SHEARS_LET(budget, Budget::split(from_handle(model)->shape(), chosen.cache));
    const shears_plan ours{.size = sizeof(ours),
                           .block_bytes = to_size(needs.block_bytes),
                           .mapped_bytes = to_size(needs.mapped_bytes),
                           .weights_bytes = to_size(needs.bytes(Category::weights)),
                           .kv_bytes = to_size(needs.bytes(Category::kv)),
                           .mean_slots = budget.mean_slots(),
                           .lossless_tokens = budget.lossless_tokens(),
                           .pinnable_tokens = budget.pinnable(),
                           .threads = chosen.threads,
                           .history_bytes = to_size(needs.bytes(Category::history)),
                           .checkpoint_bytes = to_size(needs.bytes(Category::checkpoint)),
                           .recurrent_bytes = to_size(needs.bytes(Category::recurrent))};
    return write_struct(ours, plan, "plan");
  });
}

shears_code shears_engine_create(const shears_model* model, const shears_engine_options* options,
                                 void* block, size_t block_size, shears_engine** engine,
                                 shears_error* error) {
  return reporting(error, [&]() -> Status {
    SHEARS_TRY(require(engine, "engine"));
    *engine = nullptr;
    SHEARS_LET(chosen, complete_options(model, options));
    std::optional<std::span<std::byte>> bytes;
    if (block != nullptr || block_size > 0) {
      SHEARS_TRY(require(block, "block"));
      bytes.emplace(static_cast<std::byte*>(block), block_size);
    }
    SHEARS_LET(runtime, Runtime::create(*from_handle(model), chosen, bytes));
    *engine = to_handle(*runtime);
    return {};
  });
}
