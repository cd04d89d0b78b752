#include "runtime/text/pre_tokenizer.h"

#include "runtime/model/name_list.h"

namespace shears {
namespace {

// Unicode's White_Space, which is what Hugging Face means by \s. PCRE2's also has U+180E.
#define SPACE R"(\t-\r\x{85}\p{Z})"

constexpr const char* kGpt2Words =
    "'(?:[stmd]|re|ve|ll)"
    R"(| ?\p{L}+)"
    R"(| ?\p{N}+)"
    "| ?[^" SPACE R"(\p{L}\p{N}]+)"
    "|[" SPACE "]+(?![^" SPACE
    "])"
    "|[" SPACE "]+";

// These models first cut out each digit, and then cut the rest as GPT-2 does. So to a run of
// spaces, a digit looks like the end of the text.
constexpr const char* kGpt2WordsAndSingleDigits =
    "'(?:[stmd]|re|ve|ll)"
    R"(| ?\p{L}+)"
    R"(|\p{N})"
    "| ?[^" SPACE R"(\p{L}\p{N}]+)"
    "|[" SPACE "]+(?![^" SPACE R"(\p{N}]))"
    "|[" SPACE "]+";

// Llama 3 and Qwen differ only in how many digits make a word.
#define WORDS_WITH_NUMBERS(digits)                  \
  "(?i:'(?:[stmd]|re|ve|ll))"                       \
  R"(|[^\r\n\p{L}\p{N}]?\p{L}+)"                    \
  "|" digits "| ?[^" SPACE R"(\p{L}\p{N}]+[\r\n]*)" \
  "|[" SPACE R"(]*[\r\n]+)"                         \
  "|[" SPACE "]+(?![^" SPACE                        \
  "])"                                              \
  "|[" SPACE "]+"

constexpr const char* kLlama3Words = WORDS_WITH_NUMBERS(R"(\p{N}{1,3})");
constexpr const char* kQwenWords = WORDS_WITH_NUMBERS(R"(\p{N})");

#undef WORDS_WITH_NUMBERS
#undef SPACE

constexpr PreTokenizer kPreTokenizers[] = {
    {.name = "gpt-2", .pattern = kGpt2Words},
    {.name = "smollm", .pattern = kGpt2WordsAndSingleDigits},
    {.name = "starcoder", .pattern = kGpt2WordsAndSingleDigits},
    {.name = "llama-bpe", .pattern = kLlama3Words, .adds_bos = true, .whole_words = true},
    {.name = "llama3", .pattern = kLlama3Words, .adds_bos = true, .whole_words = true},
    {.name = "llama-v3", .pattern = kLlama3Words, .adds_bos = true, .whole_words = true},
    {.name = "smaug-bpe", .pattern = kLlama3Words, .whole_words = true},  // SmolLM3's.
    {.name = "qwen2", .pattern = kQwenWords, .nfc = true},
    {.name = "deepseek-r1-qwen", .pattern = kQwenWords, .nfc = true},
};

}  // namespace

Result<PreTokenizer> find_pre_tokenizer(std::string_view name) {
  for (const PreTokenizer& known : kPreTokenizers) {
    if (known.name == name) return known;
  }
  return fail(Code::unsupported, "the pre-tokenizer '%s' is not supported; these are: %s",
              Printable(name).c_str(), NameList(kPreTokenizers, &PreTokenizer::name).c_str());
}

}  // namespace shears
