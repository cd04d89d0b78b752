#include "tools/support/engine/request_flags.h"

#include <algorithm>
#include <cinttypes>
#include <random>

#include "tools/support/engine/engine_flags.h"
#include "tools/support/files/characters.h"
#include "tools/support/files/text_input.h"
#include "tools/support/program/console.h"
#include "tools/support/program/limits.h"

namespace shears {
namespace {

void add_integer_flag(Flags& flags, const char* names, int32_t& target, int64_t min, int64_t max,
                      const std::string& help) {
  flags.custom(names, "N", help + " (default: " + std::to_string(target) + ")",
               [=, &target](const std::string& value) {
                 target = static_cast<int32_t>(parse_integer(value, min, max));
               });
}

std::string read_system_prompt(const std::string& path) {
  TextInput input(path);
  return std::string(trimmed_end(input.read_all(limits::kSystemPromptBytes)));
}

Schema schema_from(const std::string& text_or_path) {
  const size_t first = text_or_path.find_first_not_of(" \t\r\n");
  const bool is_text = first != std::string::npos && text_or_path[first] == '{';
  Schema schema =
      is_text ? compile_schema(text_or_path, "--json-schema") : read_schema(text_or_path);
  for (const std::string& warning : schema.warnings) warn("%s", warning.c_str());
  return schema;
}

}  // namespace

void RequestFlags::declare_turns(Flags& flags) {
  flags.text(
      "-sys,--system-prompt", "TEXT", turns.system,
      "The system prompt, which is never evicted from the KV cache (default: the model's own)");
  flags.text("-sysf,--system-prompt-file", "FILE", system_path_,
             "Read the system prompt from a file");
  flags.custom("--chat-template", "NAME",
               "Use a built-in chat format instead of the model's own chat template: " +
                   option_names("chat_template"),
               [this](const std::string& value) {
                 if (!is_option_name("chat_template", value)) {
                   throw UsageError(std::string("there is no chat template '") +
                                    Printable(value).c_str() +
                                    "'; these are built in: " + option_names("chat_template"));
                 }
                 turns.chat_template = value;
               });
  turns.declare_template(flags);
  flags.custom("-sp,--special", "",
               "Parse text such as <|im_end|> in the prompt as a control token",
               [this](const std::string&) { turns.text_flags = SHEARS_SPECIAL; });
  flags.toggle("-e,--escape", escapes_,
               "Process escape sequences such as \\n and \\t in prompts and stop strings that are "
               "given on the command line");
}

void RequestFlags::declare_schema(Flags& flags) {
  flags.text("-j,--json-schema,-jf,--json-schema-file", "SCHEMA", schema_,
             "Constrain the reply to JSON that matches a JSON Schema. SCHEMA is a file name or the "
             "schema itself, and {} allows any JSON");
}

void RequestFlags::declare_sampling(Flags& flags) {
  shears_sampler_options& options = defaults_.sampling.options;
  options.seed = std::random_device()();
  flags.section("Sampling");
  flags.custom("-n,--predict,--n-predict", "N",
               "Maximum number of tokens to generate; 0 only prefills the prompt, and -1 sets no "
               "limit (default)",
               [this](const std::string& value) {
                 const int64_t max = parse_integer(value, -1, INT64_MAX);
                 if (max >= 0) defaults_.sampling.max_tokens = static_cast<uint64_t>(max);
               });
  flags.custom("-s,--seed", "N",
               "Random seed for sampling; -1 picks a new seed at random (default)",
               [this](const std::string& value) {
                 const int64_t seed = parse_integer(value, -1, INT64_MAX);
                 has_seed_ = seed >= 0;
                 if (has_seed_) defaults_.sampling.options.seed = static_cast<uint64_t>(seed);
               });
  flags.real("--temp,--temperature", options.temperature, 0, 1000,
             "Sampling temperature; 0 always picks the most likely token. The model's file may set "
             "another default");
  flags.note_use(given_.temperature);
  add_integer_flag(flags, "--top-k", options.top_k, -1, INT32_MAX,
                   "Sample only from the N most likely tokens; 0 or -1 turns this off. The model's "
                   "file may set another default");
  flags.note_use(given_.top_k);
  flags.real("--top-p", options.top_p, 0, 1,
             "Sample only from the most likely tokens whose probabilities add up to X; 1 turns "
             "this off. The model's file may set another default");
  flags.note_use(given_.top_p);
  flags.real("--min-p", options.min_p, 0, 1,
             "Sample only from tokens that are at least X times as likely as the most likely one; "
             "0 turns this off. The model's file may set another default");
  flags.note_use(given_.min_p);
  flags.real("--repeat-penalty", options.repeat_penalty, 0, 1000,
             "Penalize repetition by dividing the logits of recent tokens by X; 1 turns this off. "
             "The model's file may set another default");
  flags.note_use(given_.repeat_penalty);
  add_integer_flag(
      flags, "--repeat-last-n", options.repeat_last_n, -1, SHEARS_MAX_REPEAT_LAST_N,
      "Number of recent tokens that the repeat, presence and frequency penalties apply to; -1 "
      "means the maximum, 1024. The model's file may set another default");
  flags.note_use(given_.repeat_last_n);
  flags.real("--presence-penalty", options.presence_penalty, -1000, 1000,
             "Subtract X from the logit of each token that has occurred recently");
  flags.real(
      "--frequency-penalty", options.frequency_penalty, -1000, 1000,
      "Subtract X from the logit of a token once for each time that it has occurred recently");
  flags.custom("--ignore-eos", "", "Never sample an end-of-sequence token",
               [this](const std::string&) { defaults_.sampling.options.ignore_eos = 1; });
  flags.custom(
      "-r,--stop,--reverse-prompt", "TEXT",
      "Stop generating at TEXT, and leave TEXT out of the reply. This flag may be repeated",
      [this](const std::string& value) { defaults_.sampling.stops.push_back(value); },
      /*repeats=*/true);
}

void RequestFlags::settle() {
  if (turns.system && system_path_)
    throw UsageError("give only one of -sys and --system-prompt-file");
  if (!turns.chat_template.empty() && !turns.template_path.empty()) {
    throw UsageError("give only one of --chat-template and --chat-template-file");
  }
  if (turns.system && escapes_) unescape(*turns.system);
  if (turns.system) require_utf8(*turns.system, "-sys");
  if (system_path_) turns.system = read_system_prompt(*system_path_);
  defaults_.text_flags = turns.text_flags;

  if (schema_) {
    defaults_.schema = std::make_shared<Schema>(schema_from(*schema_));
    defaults_.instruction = instruction_for(defaults_.schema->shown);
    turns.reasoning = false;  // A model cannot think within JSON.
  }

  Sampling& sampling = defaults_.sampling;
  sampling.options.top_k = std::max(sampling.options.top_k, 0);
  if (escapes_) std::ranges::for_each(sampling.stops, unescape);
  if (const shears_error error = sampling.validate(); error.code != SHEARS_OK) {
    throw UsageError(error.message);
  }
}

void RequestFlags::adopt_sampling_of(const shears_model* model) {
  shears_sampler_options& options = defaults_.sampling.options;
  defaults_.sampling.vocabulary = info_of(model).vocabulary;
  shears_sampler_options recommended = options;
  if (const shears_error error = attempt(shears_model_get_sampler, model, &recommended);
      error.code != SHEARS_OK) {
    warn("the sampling that the model's file recommends is ignored: %s", error.message);
    return;
  }
  if (!given_.temperature) options.temperature = recommended.temperature;
  if (!given_.top_k) options.top_k = recommended.top_k;
  if (!given_.top_p) options.top_p = recommended.top_p;
  if (!given_.min_p) options.min_p = recommended.min_p;
  if (!given_.repeat_penalty) options.repeat_penalty = recommended.repeat_penalty;
  if (!given_.repeat_last_n) options.repeat_last_n = recommended.repeat_last_n;
}

void RequestFlags::ask_for_logprobs() {
  Sampling& sampling = defaults_.sampling;
  sampling.top_logprobs = 0;
  sampling.max_tokens = std::min<uint64_t>(sampling.max_tokens, limits::kLogprobTokens);
}

std::vector<Message> RequestFlags::opening() const {
  if (!turns.system) return {};
  return {{SHEARS_SYSTEM, *turns.system}};
}

void warn_if_json_is_cut_off(const Request& request, const Slot& slot) {
  const char* why = slot.stop_reason();
  if (!request.schema || why == reason::kEos || why == reason::kOutputClosed) return;
  warn("the JSON is incomplete: it was cut off after token %" PRIu64 " (%s)%s",
       slot.generated_tokens(), why, why == reason::kLength ? "; raise -n" : "");
}

}  // namespace shears
