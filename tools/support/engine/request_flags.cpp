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
  flags.text("-sys,--system-prompt", "TEXT", turns.system,
             "The system prompt, which is never evicted (default: the model's own)");
  flags.text("-sysf,--system-prompt-file", "FILE", system_path_,
             "A file that has the system prompt");
  flags.custom("--chat-template", "NAME",
               "A built-in chat format, in place of the model's own template: " +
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
               "Let text such as <|im_end|> in the prompt stand for a control token",
               [this](const std::string&) { turns.text_flags = SHEARS_SPECIAL; });
  flags.toggle("-e,--escape", escapes_, "Resolve \\n, \\t and the like in the texts of flags");
}

void RequestFlags::declare_schema(Flags& flags) {
  flags.text("-j,--json-schema,-jf,--json-schema-file", "SCHEMA", schema_,
             "Reply in JSON that fits a JSON Schema: a file, or the schema itself. {} is any JSON");
}

void RequestFlags::declare_sampling(Flags& flags) {
  shears_sampler_options& options = defaults_.sampling.options;
  options.seed = std::random_device()();
  flags.section("Sampling");
  flags.custom("-n,--predict,--n-predict", "N",
               "The most tokens to generate: 0 only reads the prompt, -1 sets no limit (default)",
               [this](const std::string& value) {
                 const int64_t max = parse_integer(value, -1, INT64_MAX);
                 if (max >= 0) defaults_.sampling.max_tokens = static_cast<uint64_t>(max);
               });
  flags.custom("-s,--seed", "N", "The seed; -1 takes a random one (default)",
               [this](const std::string& value) {
                 const int64_t seed = parse_integer(value, -1, INT64_MAX);
                 has_seed_ = seed >= 0;
                 if (has_seed_) defaults_.sampling.options.seed = static_cast<uint64_t>(seed);
               });
  flags.real("--temp,--temperature", options.temperature, 0, 1000,
             "Temperature; 0 always takes the likeliest token. The model's file may change the "
             "default of this and of the next five flags");
  flags.note_use(given_.temperature);
  add_integer_flag(flags, "--top-k", options.top_k, -1, INT32_MAX,
                   "Keep the N likeliest tokens; 0 or -1 keeps all");
  flags.note_use(given_.top_k);
  flags.real("--top-p", options.top_p, 0, 1, "Keep the likeliest tokens up to this probability");
  flags.note_use(given_.top_p);
  flags.real("--min-p", options.min_p, 0, 1, "Drop tokens less likely than this times the best");
  flags.note_use(given_.min_p);
  flags.real("--repeat-penalty", options.repeat_penalty, 0, 1000,
             "Divide the logits of recent tokens by this");
  flags.note_use(given_.repeat_penalty);
  add_integer_flag(flags, "--repeat-last-n", options.repeat_last_n, -1, SHEARS_MAX_REPEAT_LAST_N,
                   "The recent tokens that penalties look at; -1 is as many as can be");
  flags.note_use(given_.repeat_last_n);
  flags.real("--presence-penalty", options.presence_penalty, -1000, 1000,
             "Subtract this from the logits of recent tokens");
  flags.real("--frequency-penalty", options.frequency_penalty, -1000, 1000,
             "Subtract this from the logit of a recent token, for each time that it came");
  flags.custom("--ignore-eos", "", "Never choose a token that ends the text",
               [this](const std::string&) { defaults_.sampling.options.ignore_eos = 1; });
  flags.custom(
      "-r,--stop,--reverse-prompt", "TEXT", "Stop before this text. It may be given several times",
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
  warn("the JSON is incomplete: it was cut off after %" PRIu64 " tokens (%s)%s",
       slot.generated_tokens(), why, why == reason::kLength ? "; raise -n" : "");
}

}  // namespace shears
