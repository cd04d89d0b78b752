#include "runtime/text/vocabulary.h"

#include <algorithm>
#include <array>
#include <charconv>
#include <cinttypes>

#include "runtime/base/limits.h"
#include "runtime/base/status.h"
#include "runtime/base/utf8.h"

namespace shears {
namespace {

// A byte that is visible in Latin-1 spells itself. The others take U+0100 and on, in order.
constexpr char32_t kFirstStandIn = 0x100;
constexpr auto kInvisibleBytes = [] {
  std::array<char, 68> bytes{};
  size_t count = 0;
  for (int byte = 0; byte < 256; ++byte) {
    const bool invisible = byte <= ' ' || (byte >= 0x7f && byte <= 0xa0) || byte == 0xad;
    if (invisible) bytes[count++] = static_cast<char>(byte);
  }
  return bytes;
}();

size_t decode_byte_alphabet(std::string_view spelling, char* out) {
  size_t size = 0;
  while (!spelling.empty()) {
    const Utf8Char letter = read_utf8(spelling);
    if (!letter.whole() || letter.code >= kFirstStandIn + kInvisibleBytes.size()) {
      size += spelling.copy(out + size, letter.size);
    } else if (letter.code >= kFirstStandIn) {
      out[size++] = kInvisibleBytes[letter.code - kFirstStandIn];
    } else {
      out[size++] = static_cast<char>(letter.code);
    }
    spelling.remove_prefix(letter.size);
  }
  return size;
}

size_t decode_space_marks(std::string_view text, char* out) {
  size_t size = 0;
  while (!text.empty()) {
    const bool is_mark = text.starts_with(kSpaceMark);
    out[size++] = is_mark ? ' ' : text.front();
    text.remove_prefix(is_mark ? kSpaceMark.size() : 1);
  }
  return size;
}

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

// Llama 3 and Qwen differ only in how many digits make a word. Qwen3.5 counts marks as letters.
// clang-format off
#define WORDS_WITH_NUMBERS(letters, digits)   \
  "(?i:'(?:[stmd]|re|ve|ll))"                 \
  R"(|[^\r\n\p{L}\p{N}]?[)" letters "]+"      \
  "|" digits                                  \
  "| ?[^" SPACE letters R"(\p{N}]+[\r\n]*)"   \
  "|[" SPACE R"(]*[\r\n]+)"                   \
  "|[" SPACE "]+(?![^" SPACE "])"             \
  "|[" SPACE "]+"
// clang-format on

constexpr const char* kLlama3Words = WORDS_WITH_NUMBERS(R"(\p{L})", R"(\p{N}{1,3})");
constexpr const char* kQwenWords = WORDS_WITH_NUMBERS(R"(\p{L})", R"(\p{N})");
constexpr const char* kQwen35Words = WORDS_WITH_NUMBERS(R"(\p{L}\p{M})", R"(\p{N})");

// GPT-4o and Tekken start a word at a capital, and count marks as letters.
#define CAPITAL R"([\p{Lu}\p{Lt}\p{Lm}\p{Lo}\p{M}])"
#define SMALL R"([\p{Ll}\p{Lm}\p{Lo}\p{M}])"
// clang-format off
#define WORDS_BY_CASE(ending, digits)                  \
  R"([^\r\n\p{L}\p{N}]?)" CAPITAL "*" SMALL "+" ending  \
  R"(|[^\r\n\p{L}\p{N}]?)" CAPITAL "+" SMALL "*" ending \
  "|" digits                                           \
  "| ?[^" SPACE R"(\p{L}\p{N}]+[\r\n/]*)"              \
  "|[" SPACE R"(]*[\r\n]+)"                            \
  "|[" SPACE "]+(?![^" SPACE "])"                      \
  "|[" SPACE "]+"
// clang-format on

constexpr const char* kGpt4oWords = WORDS_BY_CASE("(?i:'(?:[stmd]|re|ve|ll))?", R"(\p{N}{1,3})");
constexpr const char* kTekkenWords = WORDS_BY_CASE("", R"(\p{N})");

#undef WORDS_BY_CASE
#undef SMALL
#undef CAPITAL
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
    {.name = "qwen35", .pattern = kQwen35Words, .nfc = true},
    {.name = "lfm2", .pattern = kLlama3Words, .adds_bos = true},
    {.name = "refact", .pattern = kGpt2WordsAndSingleDigits},  // Granite 3's.
    {.name = "dbrx", .pattern = kLlama3Words},                 // Granite 4's and Phi-4's.
    {.name = "gpt-4o", .pattern = kGpt4oWords, .by_case = true},
    {.name = "tekken",
     .pattern = kTekkenWords,
     .adds_bos = true,
     .whole_words = true,
     .by_case = true},
};

using namespace std::string_view_literals;

constexpr const char* kTokensKey = "tokenizer.ggml.tokens";
constexpr const char* kTypesKey = "tokenizer.ggml.token_type";
constexpr const char* kMergesKey = "tokenizer.ggml.merges";
constexpr const char* kScoresKey = "tokenizer.ggml.scores";
constexpr const char* kBosKey = "tokenizer.ggml.bos_token_id";

// By GGUF's number for a token's type.
constexpr std::array kKindOfType = {
    TokenKind::unused,   // undefined
    TokenKind::normal,   // normal
    TokenKind::control,  // unknown
    TokenKind::control,  // control
    TokenKind::added,    // user-defined
    TokenKind::unused,   // unused
    TokenKind::byte,     // byte
};

// Published files give these the wrong type, or leave them out of the end tokens, so they are
// known by their text.
constexpr std::array kOpeningMarkers = {"<|im_start|>"sv, "<start_of_turn>"sv, "<|turn>"sv};
constexpr std::array kEndMarkers = {
    "<|endoftext|>"sv, "<|end_of_text|>"sv, "<|im_end|>"sv, "<|eot_id|>"sv, "<|eom_id|>"sv,
    "<|end|>"sv,       "<end_of_turn>"sv,   "<eos>"sv,      "<turn|>"sv,    "<|tool_response>"sv};

// Every other added or control token of Phi-3 takes the white space after it. The files of
// llama.cpp do not say so.
constexpr std::array kPlainMarkersOfPhi3 = {"<unk>"sv, "<s>"sv, "<|endoftext|>"sv};

bool is_among(std::string_view text, std::span<const std::string_view> markers) {
  return text.starts_with('<') && std::ranges::find(markers, text) != markers.end();
}

Status check_one_for_each(const char* key, size_t entries, size_t tokens) {
  if (entries == tokens) return {};
  return fail(Code::bad_file, "%s has %zu entries; %s has %zu", key, entries, kTokensKey, tokens);
}

Result<Token> read_id(const Gguf& gguf, const char* key, size_t tokens) {
  if (!gguf.has(key)) return kNoToken;
  SHEARS_LET(id, gguf.integer(key));
  if (id < tokens) return static_cast<Token>(id);
  return fail(Code::bad_file, "%s is %" PRIu64 "; the maximum token id is %zu", key, id,
              tokens - 1);
}

bool all_equal(GgufFloats scores) {
  for (size_t i = 1; i < scores.size(); ++i) {
    if (scores[i] != scores[0]) return false;
  }
  return true;
}

}  // namespace

size_t decode_spelling(Spelling spelling, std::string_view text, char* out) {
  return spelling == Spelling::byte_alphabet ? decode_byte_alphabet(text, out)
                                             : decode_space_marks(text, out);
}

std::optional<char> decode_byte_name(std::string_view text) {
  if (text.size() != 6 || !text.starts_with("<0x") || text.back() != '>') return {};
  uint8_t byte = 0;
  if (std::from_chars(&text[3], &text[5], byte, 16).ptr != &text[5]) return {};
  return static_cast<char>(byte);
}

Result<PreTokenizer> find_pre_tokenizer(std::string_view name) {
  for (const PreTokenizer& known : kPreTokenizers) {
    if (known.name == name) return known;
  }
  return fail(Code::unsupported, "the pre-tokenizer '%s' is not supported; these are: %s",
              Printable(name).c_str(), NameList(kPreTokenizers, &PreTokenizer::name).c_str());
}

Result<Vocabulary> Vocabulary::read(const Gguf& gguf) {
  SHEARS_LET(architecture, gguf.string("general.architecture", ""));
  Vocabulary vocabulary;
  SHEARS_TRY(vocabulary.read_kind(gguf, architecture));
  SHEARS_TRY(vocabulary.read_arrays(gguf));
  SHEARS_TRY(vocabulary.read_merging(gguf));
  SHEARS_TRY(vocabulary.check_tokens());
  SHEARS_TRY(vocabulary.read_strips(gguf, architecture));
  SHEARS_TRY(vocabulary.fit_embedding(gguf, architecture));
  SHEARS_TRY(vocabulary.read_special_ids(gguf));
  SHEARS_LET(chat_template, gguf.string("tokenizer.chat_template", ""));
  vocabulary.chat_template_ = chat_template;
  vocabulary.add_up();
  return vocabulary;
}

Status Vocabulary::read_kind(const Gguf& gguf, std::string_view architecture) {
  SHEARS_LET(model, gguf.string("tokenizer.ggml.model"));
  if (model == "llama" || model == "gemma4") {
    spelling_ = Spelling::sentence_piece;
    is_gemma4_ = model == "gemma4" || architecture == "gemma4";
    has_scores_ = !is_gemma4_;
    const bool usually = has_scores_ && architecture != "gemma3";
    SHEARS_LET(adds_space, gguf.boolean("tokenizer.ggml.add_space_prefix", usually));
    adds_space_ = adds_space;
    return {};
  }
  if (model != "gpt2") {
    return fail(
        Code::unsupported,
        "the tokenizer model '%s' is not supported; these are: gpt2 (byte-level BPE), llama "
        "and gemma4 (SentencePiece BPE)",
        Printable(model).c_str());
  }
  // Files from before this key do not say how to cut words, and only of GPT-2 is that sure.
  const auto fallback = architecture == "gpt2" ? std::optional("gpt-2"sv) : std::nullopt;
  SHEARS_LET(name, gguf.string("tokenizer.ggml.pre", fallback));
  SHEARS_LET(pre_tokenizer, find_pre_tokenizer(name));
  SHEARS_LET(whole_words, gguf.boolean(vocabulary_keys::kWholeWords, pre_tokenizer.whole_words));
  pre_tokenizer_ = pre_tokenizer;
  pre_tokenizer_.whole_words = whole_words;
  return {};
}

Status Vocabulary::read_arrays(const Gguf& gguf) {
  SHEARS_LET(texts, gguf.strings(kTokensKey));
  if (texts.size() == 0 || texts.size() > limits::kVocabulary) {
    return fail(Code::bad_file, "%s has %zu tokens; it must have from 1 to %zu", kTokensKey,
                texts.size(), limits::kVocabulary);
  }
  texts_ = texts;
  size_ = texts.size();

  if (!gguf.has(kTypesKey)) return {};
  SHEARS_LET(types, gguf.integers(kTypesKey));
  types_ = types;
  return check_one_for_each(kTypesKey, types.size(), size());
}

Status Vocabulary::read_merging(const Gguf& gguf) {
  if (has_scores_) {
    SHEARS_LET(scores, gguf.floats(kScoresKey));
    SHEARS_TRY(check_one_for_each(kScoresKey, scores.size(), size()));
    scores_are_lost_ = all_equal(scores);
    if (!scores_are_lost_ || !gguf.has(kMergesKey)) {
      scores_ = scores;
      return {};
    }
  }
  SHEARS_LET(merges, gguf.strings(kMergesKey));
  merges_ = merges;
  if (merges.size() <= limits::kMerges) return {};
  return fail(Code::bad_file, "%s has %zu merges; the limit is %zu", kMergesKey, merges.size(),
              limits::kMerges);
}

Status Vocabulary::check_tokens() const {
  GgufStrings texts = texts_;
  for (size_t i = 0; i < size(); ++i) {
    if (const size_t bytes = texts.pop().size(); bytes > limits::kTokenBytes) {
      return fail(Code::bad_file, "token %zu has %zu bytes; the limit is %zu", i, bytes,
                  limits::kTokenBytes);
    }
  }
  for (size_t i = 0; i < types_.size(); ++i) {
    if (static_cast<uint32_t>(types_[i]) >= kKindOfType.size()) {
      return fail(Code::bad_file, "token %zu has type %" PRId32 "; types go from 0 to %zu", i,
                  types_[i], kKindOfType.size() - 1);
    }
  }
  return {};
}

Status Vocabulary::read_strips(const Gguf& gguf, std::string_view architecture) {
  if (!gguf.has(vocabulary_keys::kStrips)) {
    strips_as_phi3_ = architecture == "phi3" && spelling_ == Spelling::sentence_piece;
    return {};
  }
  SHEARS_LET(strips, gguf.integers(vocabulary_keys::kStrips));
  strips_ = strips;
  for (size_t i = 0; i < strips.size(); ++i) {
    if (static_cast<uint32_t>(strips[i]) <= (kStripsLeft | kStripsRight)) continue;
    return fail(Code::bad_file, "%s is %" PRId32 " for token %zu; expected 0 to 3",
                vocabulary_keys::kStrips, strips[i], i);
  }
  return check_one_for_each(vocabulary_keys::kStrips, strips.size(), size());
}

// A vocabulary-only file has no embedding. In ollama's files of Gemma 3 the last token stands for
// an image, and has no row.
Status Vocabulary::fit_embedding(const Gguf& gguf, std::string_view architecture) {
  const Result<Tensor> embedding = gguf.tensor("token_embd.weight");
  if (!embedding.ok() || embedding->rows >= size_) return {};
  if (architecture == "gemma3" && size_ > 1 && embedding->rows == size_ - 1) {
    --size_;
    return {};
  }
  return fail(Code::bad_file, "%s has %zu tokens; token_embd.weight has rows for only %zu",
              kTokensKey, size_, embedding->rows);
}

Status Vocabulary::read_special_ids(const Gguf& gguf) {
  SHEARS_LET(bos, read_id(gguf, kBosKey, size()));
  SHEARS_LET(eos, read_id(gguf, "tokenizer.ggml.eos_token_id", size()));
  SHEARS_LET(eot, read_id(gguf, "tokenizer.ggml.eot_token_id", size()));
  SHEARS_LET(eom, read_id(gguf, "tokenizer.ggml.eom_token_id", size()));
  SHEARS_LET(adds_bos, gguf.boolean("tokenizer.ggml.add_bos_token", pre_tokenizer_.adds_bos));
  if (adds_bos && bos == kNoToken) {
    return fail(Code::bad_file, "texts must start with a BOS token, but %s is missing", kBosKey);
  }
  bos_ = bos;
  eos_ = eos;
  eot_ = eot;
  eom_ = eom;
  adds_bos_ = adds_bos || (is_gemma4_ && bos != kNoToken);

  if (!gguf.has(vocabulary_keys::kEndTokens)) return {};
  SHEARS_LET(end_tokens, gguf.integers(vocabulary_keys::kEndTokens));
  end_tokens_ = end_tokens;
  if (end_tokens.size() <= limits::kEndTokens) return {};
  return fail(Code::bad_file, "%s has %zu tokens; the limit is %zu", vocabulary_keys::kEndTokens,
              end_tokens.size(), limits::kEndTokens);
}

void Vocabulary::add_up() {
  for_each([&](const Entry& token) {
    totals_.text_bytes += token.text.size();
    if (is_matched_whole(token.kind)) ++totals_.whole_tokens;
    if (token.ends_generation) ++totals_.end_tokens;
    totals_.any_strips |= token.strips != 0;
  });
}

Vocabulary::Entry Vocabulary::entry(Token token, std::string_view text) const {
  const bool end_marker = is_among(text, kEndMarkers);
  TokenKind kind = types_.size() == 0 ? TokenKind::normal : kKindOfType[types_[token]];
  if (kind == TokenKind::byte &&
      (spelling_ != Spelling::sentence_piece || !decode_byte_name(text))) {
    kind = TokenKind::normal;
  }
  if (is_gemma4_ && decode_byte_name(text)) kind = TokenKind::byte;
  if (is_gemma4_ && is_among(text, kShownMarkersOfGemma4)) kind = TokenKind::added;
  if (end_marker || is_among(text, kOpeningMarkers)) kind = TokenKind::control;
  // DeepSeek's turn markers, which its tokenizers do not flag.
  if (kind == TokenKind::added && text.starts_with("<\uff5c") && text.ends_with("\uff5c>")) {
    kind = TokenKind::control;
  }
  if (text.empty()) kind = TokenKind::unused;
  return {token, text, kind, end_marker || is_listed_as_end(token),
          is_matched_whole(kind) ? strips_of(token, text) : uint8_t{0}};
}

bool Vocabulary::is_listed_as_end(Token token) const {
  for (size_t i = 0; i < end_tokens_.size(); ++i) {
    if (end_tokens_[i] == token) return true;
  }
  return token == eos_ || token == eot_ || token == eom_;
}

uint8_t Vocabulary::strips_of(Token token, std::string_view text) const {
  if (strips_.size() > 0) return static_cast<uint8_t>(strips_[token]);
  return strips_as_phi3_ && !is_among(text, kPlainMarkersOfPhi3) ? kStripsRight : 0;
}

}  // namespace shears
