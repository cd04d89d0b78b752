#include "tools/support/engine/engine_flags.h"

#include <algorithm>
#include <cinttypes>
#include <cstdio>

#include "tools/support/hub/cache.h"
#include "tools/support/hub/resolve.h"
#include "tools/support/program/console.h"

namespace shears {
namespace {

using Names = std::vector<const char*>;

// The plan is the same for all of them, so `plan` takes another machine's too.
const Names kIsas = {"scalar",     "avx2", "avxvnni", "avx512", "avx512bw",
                     "avx512vnni", "neon", "dotprod", "i8mm"};

Names names_of(const char* option) {
  Names names;
  while (const char* name = shears_option_name(option, names.size())) names.push_back(name);
  return names;
}

std::string with_commas(const Names& names) {
  std::string text;
  for (const char* name : names) text += (text.empty() ? "" : ", ") + std::string(name);
  return text;
}

const char* one_of(const Names& names, const std::string& value) {
  const auto found = std::ranges::find(names, value);
  if (found != names.end()) return *found;
  throw UsageError(std::string("'") + Printable(value).c_str() + "' is not one of " +
                   with_commas(names));
}

// For an option whose zero stands for the default, which the help gives in words.
void add_count(Flags& flags, const char* names, size_t& target, size_t min, size_t max,
               const char* help) {
  flags.custom(names, "N", help, [=, &target](const std::string& value) {
    target = static_cast<size_t>(
        parse_integer(value, static_cast<int64_t>(min), static_cast<int64_t>(max)));
  });
}

void add_switch(Flags& flags, const char* names, size_t& target, size_t bit, const char* help) {
  flags.custom(names, "", help, [=, &target](const std::string&) { target |= bit; });
}

void add_slot_type(Flags& flags, const char* names, const std::string& of, const char*& type) {
  flags.custom(names, "TYPE",
               "How to store the KV cache's " + of + ": " + option_names("key_type") +
                   " (default: q8 for recent tokens, and 3 to 6 bits for older ones. Giving -ctk "
                   "or -ctv stops older tokens from being quantized further)",
               [&type](const std::string& value) {
                 const bool has_suffix = value == "q8_0" || value == "q4_0";
                 type = one_of(names_of("key_type"), has_suffix ? value.substr(0, 2) : value);
               });
}

// To the resolver, a limit of zero would be none.
uint64_t limit_of(std::optional<uint64_t> bytes) {
  return bytes ? std::max<uint64_t>(*bytes, 1) : 0;
}

ApiError too_small(const char* flag, uint64_t given, size_t min_budget, uint64_t min_bytes,
                   const char* advice = "") {
  return ApiError(SHEARS_OUT_OF_MEMORY,
                  flag + (" gives " + exact_size(given)) + ", but even the minimum budget" +
                      (min_budget > SHEARS_MIN_BUDGET ? " with room for the pins" : "") + ", -c " +
                      std::to_string(min_budget) + ", needs " + exact_size(min_bytes) + advice);
}

}  // namespace

void EngineFlags::declare(Flags& flags) {
  declare_model(flags);
  declare_cache(flags);
  declare_history(flags);
  declare_machine(flags);
}

void EngineFlags::declare_model(Flags& flags) {
  flags.section("Model and memory");
  add_model_flag(flags, model_);
}

void EngineFlags::declare_cache(Flags& flags) {
  add_count(flags, "-c,--ctx-size,--budget", options.budget, SHEARS_MIN_BUDGET, SHEARS_MAX_BUDGET,
            "The budget, which is the size of the KV cache: the average number of tokens that each "
            "KV head holds in precise (by default 8-bit) slots. About twice as many fit once older "
            "tokens are quantized to coarse (3- to 6-bit) slots. It limits memory, not the length "
            "of the context: a longer text is still read whole, and its least important tokens are "
            "evicted (default: 1024, or the model's trained context length if that is smaller)");
  flags.custom("--kv-memory", "SIZE",
               "Use the largest KV cache that fits in SIZE, such as 64M or 1.5G. If -c is also "
               "given, it is an upper limit",
               [this](const std::string& value) { kv_memory_ = parse_bytes(value); });
  flags.custom("--memory", "SIZE",
               "Use the largest KV cache with which the whole process fits in SIZE, such as 512M "
               "or 2G. If -c is also given, it is an upper limit",
               [this](const std::string& value) { memory_ = parse_bytes(value); });
  flags.custom(
      "--policy", "NAME",
      "Which tokens to evict when the KV cache is full: scissorhands (the least attended; the "
      "default), paper (Scissorhands as first published), window (the oldest), h2o (the least "
      "total attention), keydiff (the keys most like the mean key) or none (stop when the cache is "
      "full)",
      [this](const std::string& value) { options.policy = one_of(names_of("policy"), value); });
  flags.custom("--profile", "NAME",
               "How the KV heads share the KV cache. A profile records how much of the cache each "
               "head of a model needs. The choices are: auto (heads take what they need, guided by "
               "the model's profile if it has one; the default), none (heads take what they need, "
               "without a profile), uniform (fixed, equal shares), late (fixed shares, larger for "
               "later layers) or a file from shears calibrate",
               [this](const std::string& value) {
                 profile_ = value;
                 profile_file_.reset();
               });
  add_count(flags, "--horizon", options.horizon, SHEARS_MIN_BUDGET, SHEARS_MAX_BUDGET,
            "Let no KV head hold more than N tokens, which suits texts of about that length. If -c "
            "is at least N, all heads get equal shares (default: up to 16 times -c)");
  add_slot_type(flags, "-ctk,--cache-type-k", "keys", options.key_type);
  add_slot_type(flags, "-ctv,--cache-type-v", "values", options.value_type);
  flags.count("--keep", keep_, 0, SHEARS_MAX_BUDGET,
              "Pin the first N tokens, so that they are never evicted from the KV cache. A system "
              "prompt is pinned automatically");
  flags.count(
      "--max-pinned", options.pinned_tokens, 0, SHEARS_MAX_BUDGET,
      "Make sure that the KV cache has room to pin N tokens, which are then never evicted. The "
      "room is set aside in advance only if heads have fixed shares, as with --profile uniform");
}

void EngineFlags::declare_history(Flags& flags) {
  flags.count("--history", history_, 0, SHEARS_MAX_HISTORY,
              "Keep the ids of the last N tokens as a history, which is used to recall evicted "
              "passages and to go back to earlier turns. A saved state then contains that text. 0 "
              "keeps no history (default: 262144)");
  flags.custom(
      "--recall", "auto|off",
      "Whether to recall evicted text: before a reply, search the earlier tokens that --history "
      "keeps, and prefill the passages that match the question again (default: auto)",
      [this](const std::string& value) {
        const bool is_off = one_of({"auto", "off"}, value) == std::string_view("off");
        options.flags =
            (options.flags & ~size_t{SHEARS_NO_RECALL}) | (is_off ? SHEARS_NO_RECALL : 0);
      });
  flags.custom("--draft", "auto|off",
               "Whether to use speculative decoding, which guesses the next few tokens and "
               "verifies them in one pass. It needs no draft model, and changes only the speed, "
               "never the reply (default: auto)",
               [this](const std::string& value) {
                 drafts_ = one_of({"auto", "off"}, value) != std::string_view("off");
               });
}

void EngineFlags::declare_machine(Flags& flags) {
  flags.section("Machine");
  options.threads = shears_default_threads();
  flags.custom("-t,--threads", "N",
               "Number of threads; -1 uses one for each core (default: " +
                   std::to_string(options.threads) + ")",
               [this](const std::string& value) {
                 if (value == "-1") return;
                 options.threads = static_cast<size_t>(parse_integer(value, 1, SHEARS_MAX_THREADS));
               });
  add_count(flags, "-b,--batch-size", options.chunk, 1, SHEARS_MAX_CHUNK,
            "Number of prompt tokens to prefill in one batch (default: 128; 64 in the server)");
  flags.custom(
      "--isa", "NAME",
      "Use the kernels for this instruction set, instead of the fastest that the CPU supports: " +
          with_commas(kIsas),
      [this](const std::string& value) { isa_ = one_of(kIsas, value); });
  add_switch(flags, "--mlock", options.flags, SHEARS_LOCK_MEMORY,
             "Lock the model and the KV cache in RAM, so that they are never swapped out");
  add_switch(flags, "--no-repack", options.flags, SHEARS_NO_REPACK,
             "Use the weights directly from the mapped file, without repacking them. This is "
             "several times slower");
  add_switch(flags, "--no-memory-check", options.flags, SHEARS_NO_MEMORY_CHECK,
             "Start even if the system reports too little free memory, as it may under ZFS");
  add_switch(flags, "--onednn", options.flags, SHEARS_ONEDNN,
             "Use oneDNN for prefill with float weights. It allocates as it runs, so memory use is "
             "no longer fixed");
}

// The name of a family, such as avx512, starts those of its members.
void EngineFlags::choose_kernels() {
  options.isa = isa_;
  const auto is_it = [&](std::string_view name) { return name.starts_with(isa_); };
  if (isa_ == nullptr || std::ranges::any_of(names_of("isa"), is_it)) return;
  throw ApiError(
      SHEARS_UNSUPPORTED,
      "--isa " + std::string(isa_) + " cannot run on this CPU, which has " + option_names("isa"));
}

ModelHandle EngineFlags::open_model() const {
  const std::string path = resolve_model(model_).string();
  shears_model* model = nullptr;
  check(attempt(shears_model_open, path.c_str(), &model), path);
  return {model, shears_model_close};
}

EngineHandle EngineFlags::create_engine(const shears_model* model, const Needs& needs) const {
  ResolverInput input = input_for(model, needs);
  const MappedFile state = needs.state_path.empty() ? MappedFile() : map_file(needs.state_path);
  input.wishes.state = state.bytes().data();
  input.wishes.state_size = state.bytes().size();
  EngineHandle made{{nullptr, shears_engine_destroy},
                    input.options,
                    sized<shears_resolution>(),
                    sized<shears_plan>()};
  const shears_error error =
      attempt(shears_engine_resolve, model, &input.wishes, &made.options, &made.resolution);
  report(model, input, error, made.resolution);
  call(shears_engine_plan, model, &made.options, &made.plan);
  shears_engine* engine = nullptr;
  call(shears_engine_create, model, &made.options, nullptr, size_t{0}, &engine);
  made.engine.reset(engine);
  return made;
}

bool EngineFlags::turns_reasoning_off(const shears_model* model, const Needs& needs) const {
  if (needs.turns.reasoning) return false;
  ResolverInput input = input_for(model, needs);
  auto resolution = sized<shears_resolution>();
  // create_engine() reports any error.
  attempt(shears_engine_resolve, model, &input.wishes, &input.options, &resolution);
  return (resolution.notes & SHEARS_NOTE_REASONING_OFF) != 0;
}

ResolverInput EngineFlags::input_for(const shears_model* model, const Needs& needs) const {
  const TurnStyle& turns = needs.turns;
  ResolverInput input{{}, sized<shears_wishes>(), options};
  for (const std::string& question : needs.questions) input.questions.push_back(question.c_str());
  input.wishes.workload = needs.workload;
  input.wishes.flags = turns.text_flags | (needs.ask_after ? SHEARS_ASK_AFTER : 0);
  if (history_ == 0) input.wishes.flags |= SHEARS_NO_HISTORY;
  if (!drafts_) input.wishes.flags |= SHEARS_NO_DRAFT;
  input.wishes.system_prompt = turns.system ? turns.system->c_str() : nullptr;
  input.wishes.questions = input.questions.data();
  input.wishes.question_count = input.questions.size();
  input.wishes.keep_tokens = keep_;
  input.wishes.buffer_bytes = needs.buffer_bytes;
  input.wishes.kv_bytes = limit_of(kv_memory_);
  input.wishes.memory_bytes = limit_of(memory_);

  input.options.history_tokens = history_.value_or(0);
  if (!needs.recalls) input.options.flags |= SHEARS_NO_RECALL;
  input.options.conversations = needs.conversations;
  const ChosenFormat& format = formats_.emplace_back(turns.choose_format(model, input.options));
  // The server has whole chats, so it runs the template itself.
  if (needs.workload != SHEARS_FOR_SERVER || !format.probed) input.format_warning = format.warning;
  choose_profile(model, input.options);
  return input;
}

// A profile that `calibrate` made comes before one that is built in.
void EngineFlags::choose_profile(const shears_model* model, shears_engine_options& chosen) const {
  std::string path = profile_;
  if (profile_ == "uniform" || profile_ == "late" || profile_ == "none") {
    chosen.sharing = profile_.c_str();
    return;
  }
  if (profile_ == "auto") {
    if (chosen.policy != nullptr && chosen.policy != std::string_view("scissorhands")) return;
    const std::optional<std::filesystem::path> cached = cached_profile_path(model);
    if (!cached || !is_present(*cached)) return;
    path = *cached;
  }
  try {
    if (!profile_file_) profile_file_ = std::make_shared<MappedFile>(map_file(path));
    auto alone = sized<shears_engine_options>();  // So that any error is the profile's.
    const std::span<const std::byte> bytes = profile_file_->bytes();
    chosen.profile = alone.profile = bytes.empty() ? static_cast<const void*>("") : bytes.data();
    chosen.profile_size = alone.profile_size = bytes.size();
    auto plan = sized<shears_plan>();
    call(shears_engine_plan, model, &alone, &plan);
  } catch (const Failure& failure) {
    throw Failure("the profile " + path + ": " + failure.what() +
                  (profile_ == "auto" ? "\nDelete it, or run shears calibrate again." : ""));
  }
}

void EngineFlags::report(const shears_model* model, const ResolverInput& input,
                         const shears_error& error, const shears_resolution& resolution) const {
  const auto has = [&](size_t note) { return (resolution.notes & note) != 0; };
  const std::string message = error.message;
  if (error.code == SHEARS_CANNOT_PIN) {
    const size_t system = input.wishes.system_prompt == nullptr ? 0 : resolution.system_tokens;
    const size_t pins = std::max({keep_, system, options.pinned_tokens});
    const char* flag = pins == keep_ ? "--keep" : pins == system ? "-sys" : "--max-pinned";
    throw ApiError(error.code, flag + (": " + message) + "; raise -c");
  }
  if (resolution.min_kv_bytes > 0) {
    throw too_small("--kv-memory", *kv_memory_, resolution.min_budget, resolution.min_kv_bytes);
  }
  if (resolution.min_memory_bytes > 0) {
    const char* advice = input.wishes.workload == SHEARS_FOR_SERVER
                             ? "\nA smaller --queue and --max-body need less."
                             : "";
    throw too_small("--memory", *memory_, resolution.min_budget, resolution.min_memory_bytes,
                    advice);
  }
  if (has(SHEARS_NOTE_NO_ROOM)) throw ApiError(error.code, message + advice_on_room(resolution));
  check(error);

  if (std::exchange(advised_, true)) return;
  if (has(SHEARS_NOTE_SAVED_FORMAT)) {
    note(
        "the saved state keeps the built-in chat format that it began with, so the chat template "
        "is not used");
  } else if (!input.format_warning.empty()) {
    warn("%s", input.format_warning.c_str());
  }
  if (has(SHEARS_NOTE_NO_TEMPLATE)) {
    note(
        "this model has no chat template, so it continues raw text; use --chat-template to choose "
        "a chat format");
  }
  if (has(SHEARS_NOTE_BUDGET_CUT)) {
    warn("the budget is cut to %zu, which is as far back as this model can attend",
         resolution.max_budget);
  }
  if (has(SHEARS_NOTE_BEYOND_TRAINING)) {
    warn("the model was trained on %zu tokens, so it may fail beyond them",
         info_of(model).trained_context);
  }
  if (has(SHEARS_NOTE_NO_PROFILE)) {
    note(
        "this model has no profile; run shears calibrate to make one, so that eviction from the KV "
        "cache loses less quality");
  }
  if (has(SHEARS_NOTE_SYSTEM_UNPINNED)) {
    warn("the cache is too small to pin the model's own system prompt, so it may be evicted");
  }
  if (has(SHEARS_NOTE_SMALLEST_CACHE)) {
    warn("--memory leaves room only for the smallest cache, of %zu slots", resolution.min_budget);
  }
  if (has(SHEARS_NOTE_NO_HISTORY)) {
    warn(
        "--memory leaves no room for a history, so nothing is recalled; a small --history may fit");
  }
  if (has(SHEARS_NOTE_SLOWED)) {
    note("-b or -t is lowered to fit --memory, which changes no result; a smaller -c makes room");
  }
}

std::string option_names(const char* option) { return with_commas(names_of(option)); }

bool is_option_name(const char* option, const std::string& value) {
  return std::ranges::count(names_of(option), value) > 0;
}

std::optional<std::filesystem::path> cached_profile_path(const shears_model* model) {
  std::array<char, 32> name{};
  std::snprintf(name.data(), name.size(), "%016" PRIx64 ".profile",
                shears_model_fingerprint(model));
  try {
    return cache_folder() / "profiles" / name.data();
  } catch (const Failure&) {
    return std::nullopt;  // A device may have no home folder.
  }
}

std::string exact_size(uint64_t bytes) {
  return std::to_string(bytes) + " bytes (" + SizeText(bytes).c_str() + ")";
}

std::string advice_on_room(const shears_resolution& resolution) {
  const size_t budget = resolution.fitting_budget;
  return (budget > 0 ? "; -c " + std::to_string(budget) + " would fit"
                     : "; no budget would fit, so try a smaller model or weight type") +
         "\nIf the system can free more than it reports, --no-memory-check starts anyway.";
}

}  // namespace shears
