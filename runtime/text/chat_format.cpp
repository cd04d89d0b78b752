#include "runtime/text/chat_format.h"

#include <algorithm>
#include <array>
#include <cstring>

#include "runtime/base/hash.h"
#include "runtime/base/limits.h"
#include "runtime/base/status.h"

namespace shears {
namespace {

constexpr ChatFormat kRaw{
    .name = kRawFormat.data(), .system = {"", "\n\n"}, .user = {}, .assistant = {}};

constexpr ChatFormat chatml(const char* name, const char* reply = "",
                            const ChatFormat* without_reasoning = nullptr) {
  return {.name = name,
          .system = {"<|im_start|>system\n", "<|im_end|>\n"},
          .user = {"<|im_start|>user\n", "<|im_end|>\n"},
          .assistant = {"<|im_start|>assistant\n", "<|im_end|>\n"},
          .reply = reply,
          .own_prompt = {"<|im_start|>system\n", "<|im_end|>\n"},
          .without_reasoning = without_reasoning};
}

constexpr ChatFormat kChatMl = chatml("chatml");
constexpr ChatFormat kQwen3Direct = chatml("qwen3", "<think>\n\n</think>\n\n");
constexpr ChatFormat kQwen3 = chatml("qwen3", "", &kQwen3Direct);
constexpr ChatFormat kChatMlThink = chatml("chatml-think", "<think>\n", &kQwen3Direct);

// It trims each message, and its template refuses a later system turn.
constexpr ChatFormat qwen35(const char* reply, const ChatFormat* without_reasoning) {
  ChatFormat format = chatml("qwen3.5", reply, without_reasoning);
  format.system.trim = format.user.trim = format.assistant.trim = Trim::both;
  format.later_system = std::optional(format.user);
  return format;
}
constexpr ChatFormat kQwen35Direct = qwen35(kQwen3Direct.reply, nullptr);
constexpr ChatFormat kQwen35Thinking = qwen35("<think>\n", &kQwen35Direct);

// Its system turn has no end marker.
constexpr ChatFormat smollm3(const char* system, const char* assistant, size_t prompts_before,
                             const ChatFormat* without_reasoning) {
  ChatFormat format = chatml("smollm3", "", without_reasoning);
  format.system = {system, "\n\n", Trim::end};
  format.assistant.open = assistant;
  format.always_has_system = true;
  format.own_prompt = {"- \"", "\n\n", "You are", prompts_before};
  return format;
}

#define SMOLLM3_SYSTEM(mode)                                              \
  "<|im_start|>system\n## Metadata\n\nKnowledge Cutoff Date: June 2025\n" \
  "Today Date: {date}\nReasoning Mode: " mode "\n\n## Custom Instructions\n\n"
constexpr ChatFormat kSmolLm3Direct = smollm3(
    SMOLLM3_SYSTEM("/no_think"), "<|im_start|>assistant\n<think>\n\n</think>\n", 1, nullptr);
constexpr ChatFormat kSmolLm3 =
    smollm3(SMOLLM3_SYSTEM("/think"), "<|im_start|>assistant\n", 0, &kSmolLm3Direct);
#undef SMOLLM3_SYSTEM

#define HEADER(role) "<|start_header_id|>" role "<|end_header_id|>\n\n"
#define DATED_SYSTEM(date) \
  HEADER("system") "Cutting Knowledge Date: December 2023\nToday Date: " date "\n\n"
constexpr ChatFormat llama3(const char* name, const char* dated_system = nullptr) {
  return {.name = name,
          .system = {dated_system != nullptr ? dated_system : HEADER("system"), "<|eot_id|>",
                     Trim::both},
          .user = {HEADER("user"), "<|eot_id|>", Trim::both},
          .assistant = {HEADER("assistant"), "<|eot_id|>", Trim::both},
          .needs_bos = true,
          .always_has_system = dated_system != nullptr};
}
constexpr ChatFormat kLlama30 = llama3("llama3");
constexpr ChatFormat kLlama31 = llama3("llama3.1", DATED_SYSTEM("26 Jul 2024"));
constexpr ChatFormat kLlama32 = llama3("llama3.2", DATED_SYSTEM("{short_date}"));
#undef DATED_SYSTEM
#undef HEADER

constexpr TurnMarkup kLlama2FirstUser{"", " [/INST]", Trim::end};
constexpr ChatFormat kLlama2{.name = "llama2",
                             .system = {"[INST] <<SYS>>\n", "\n<</SYS>>\n\n"},
                             .user = {"[INST] ", " [/INST]", Trim::both},
                             .assistant = {"", "{eos}{bos}", Trim::both, " ", " "},
                             .user_after_system = kLlama2FirstUser,
                             .needs_bos = true};

constexpr ChatFormat kZephyr{.name = "zephyr",
                             .system = {"<|system|>\n", "{eos}\n"},
                             .user = {"<|user|>\n", "{eos}\n"},
                             .assistant = {"<|assistant|>\n", "{eos}\n"}};

// Its versions differ only in their spaces.
constexpr ChatFormat mistral(const char* name, const char* open, const TurnMarkup& first_user,
                             const char* lead, Trim trim = Trim::none) {
  return {.name = name,
          .system = {open, "\n\n"},
          .user = {open, first_user.close},
          .assistant = {"", "{eos}", trim, lead},
          .user_after_system = first_user,
          .needs_bos = true};
}
constexpr TurnMarkup kSpacedInstruction{"", " [/INST]"};
constexpr TurnMarkup kTightInstruction{"", "[/INST]"};
constexpr ChatFormat kMistral = mistral("mistral", "[INST] ", kSpacedInstruction, "");
constexpr ChatFormat kMistralV1 = mistral("mistral-v1", " [INST] ", kSpacedInstruction, " ");
constexpr ChatFormat kMistralV3 =
    mistral("mistral-v3", "[INST] ", kTightInstruction, " ", Trim::both);
constexpr ChatFormat kMistralV7{.name = "mistral-v7",
                                .system = {"[SYSTEM_PROMPT] ", "[/SYSTEM_PROMPT]"},
                                .user = {"[INST] ", "[/INST]"},
                                .assistant = {"", "{eos}", Trim::none, " "},
                                .needs_bos = true};

constexpr TurnMarkup kGemmaFirstUser{"", "<end_of_turn>\n", Trim::both};
constexpr ChatFormat kGemma{.name = "gemma",
                            .system = {"<start_of_turn>user\n", "\n\n"},
                            .user = {"<start_of_turn>user\n", "<end_of_turn>\n", Trim::both},
                            .assistant = {"<start_of_turn>model\n", "<end_of_turn>\n", Trim::both},
                            .user_after_system = kGemmaFirstUser,
                            .needs_bos = true};

// A token at the start of the first system turn asks for thought. Without that, the larger models
// get an empty thought, and E2B and E4B must not.
constexpr ChatFormat gemma4(const char* name, const char* reply,
                            const ChatFormat* without_reasoning) {
  constexpr TurnMarkup kSystem{"<|turn>system\n", "<turn|>\n", Trim::both};
  const bool thinks = without_reasoning != nullptr;
  return {
      .name = name,
      .system = {thinks ? "<|turn>system\n<|think|>\n" : kSystem.open, kSystem.close, Trim::both},
      .user = {"<|turn>user\n", "<turn|>\n", Trim::both},
      .assistant = {"<|turn>model\n", "<turn|>\n", Trim::both},
      .reply = reply,
      .needs_bos = true,
      .always_has_system = thinks,
      .without_reasoning = without_reasoning,
      .later_system = kSystem};
}
constexpr ChatFormat kGemma4Direct = gemma4("gemma4", "<|channel>thought\n<channel|>", nullptr);
constexpr ChatFormat kGemma4Thinking = gemma4("gemma4", "", &kGemma4Direct);
constexpr ChatFormat kGemma4EdgeDirect = gemma4("gemma4-edge", "", nullptr);
constexpr ChatFormat kGemma4EdgeThinking = gemma4("gemma4-edge", "", &kGemma4EdgeDirect);

constexpr const ChatFormat* kFormats[] = {&kChatMl,
                                          &kChatMlThink,
                                          &kQwen3,
                                          &kQwen35Thinking,
                                          &kSmolLm3,
                                          &kLlama2,
                                          &kLlama30,
                                          &kLlama31,
                                          &kLlama32,
                                          &kZephyr,
                                          &kMistral,
                                          &kMistralV1,
                                          &kMistralV3,
                                          &kMistralV7,
                                          &kGemma,
                                          &kGemma4Thinking,
                                          &kGemma4EdgeThinking,
                                          &kRaw};

struct Signs {
  const ChatFormat* format;
  std::array<std::string_view, 2> present;  // Its templates contain these,
  std::string_view absent{};                // and not this, which marks a look-alike.
};

// The first that fits is the one.
constexpr Signs kSigns[] = {
    {&kSmolLm3, {"<|im_start|>", "Reasoning Mode: "}},
    {&kQwen35Thinking, {"<|im_start|>", "No user query found in messages."}},
    {&kQwen3, {"<|im_start|>", "enable_thinking is false"}},
    {&kChatMlThink, {R"(<|im_start|>assistant\n<think>\n)"}},
    {&kChatMl, {"<|im_start|>"}, "<|im_sep|>"},
    {&kLlama32, {"Cutting Knowledge Date: December 2023", "strftime_now"}},
    {&kLlama31, {"Cutting Knowledge Date: December 2023", "<|start_header_id|>"}},
    {&kLlama30, {"<|start_header_id|>", "<|eot_id|>"}},
    {&kGemma4Thinking, {"<|turn>", R"(<|channel>thought\n<channel|>)"}},
    {&kGemma4EdgeThinking, {"<|turn>", "<turn|>"}},
    {&kGemma, {"<start_of_turn>"}},
    {&kZephyr, {"<|user|>", "eos_token"}, "<|end|>"},
    {&kLlama2, {"[INST] ", "<<SYS>>"}},
    {&kMistralV7, {"[INST] ", "[SYSTEM_PROMPT] "}},
    {&kMistralV3, {"[INST] ", "[AVAILABLE_TOOLS] "}},
    {&kMistralV1, {"' [INST] '", "' [/INST]'"}},
    {&kMistral, {"'[INST] '", "' [/INST]'"}},
};

// Their hashes, without a final newline.
constexpr uint64_t kCheckedTemplates[] = {
    0x45ec583d4d25bc3a,  // SmolLM2
    0x5831f4351c073b24,  // SmolLM3
    0xe642ce246d7f2e3d,  // Qwen2.5
    0x2bfdb7aa9754484e,  // Qwen3
    0xf07c510f47fbaca0,  // Qwen3.5
    0xcc0368e1ffb6b958,  // Llama 3.1 and 3.3
    0x368f4c34b8554414,  // Llama 3.2
    0x5c10ee65212d93b3,  // Gemma 2
    0xecf8ed96903a3852,  // Gemma 4 31B
};

const ChatFormat* recognise(std::string_view jinja) {
  const auto has = [&](std::string_view sign) {
    return jinja.find(sign) != std::string_view::npos;
  };
  for (const Signs& signs : kSigns) {
    if (std::ranges::all_of(signs.present, has) && (signs.absent.empty() || !has(signs.absent))) {
      return signs.format;
    }
  }
  return nullptr;
}

Result<const ChatFormat*> find_named(std::string_view name) {
  if (const ChatFormat* format = find_chat_format(name)) return format;
  return fail(Code::bad_argument, "there is no chat template '%s'; these are built in: %s",
              Printable(name).c_str(), NameList(kFormats, &ChatFormat::name).c_str());
}

}  // namespace

std::span<const ChatFormat* const> chat_formats() { return kFormats; }

const ChatFormat* find_chat_format(std::string_view name) {
  const auto* found = std::ranges::find(kFormats, name, &ChatFormat::name);
  return found == std::end(kFormats) ? nullptr : *found;
}

bool is_checked_template(std::string_view jinja) {
  Hash hash;
  hash.add(jinja.substr(0, jinja.find_last_not_of('\n') + 1));
  return std::ranges::count(kCheckedTemplates, hash.value()) > 0;
}

size_t ChatFormat::text_bytes() const {
  size_t bytes = 0;
  ChatFormat(*this).for_each_text([&](const char* text) { bytes += std::strlen(text) + 1; });
  return bytes;
}

Status ChatFormat::check() const {
  const size_t name_bytes = std::strlen(name);
  if (name_bytes == 0 || name_bytes > limits::kFormatNameBytes ||
      find_chat_format(name) != nullptr) {
    return fail(
        Code::bad_argument,
        "the chat format's name is '%s'; it needs 1 to %zu bytes, and no built-in one's name",
        Printable(name).c_str(), limits::kFormatNameBytes);
  }
  if (user_after_system && later_system) {
    return fail(Code::bad_argument, "give only one of user_after_system and later_system");
  }
  if (text_bytes() <= limits::kMarkupBytes) return {};
  return fail(Code::bad_argument, "the chat format has %zu bytes of markup; the limit is %zu",
              text_bytes(), limits::kMarkupBytes);
}

Result<const ChatFormat*> choose_chat_format(std::string_view jinja, const ChatChoice& choice) {
  if (choice.given) return &*choice.given;
  SHEARS_LET(format, choice.name.empty() ? recognise(jinja) : find_named(choice.name));
  const bool direct =
      !choice.reasoning && format != nullptr && format->without_reasoning != nullptr;
  return direct ? format->without_reasoning : format;
}

}  // namespace shears
