// What a GGUF file says about its tokens, checked and measured. It is a view of the file.
#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <string_view>

#include "runtime/base/status.h"
#include "runtime/model/gguf.h"
#include "runtime/text/token.h"

namespace shears {

// The ways in which files spell the bytes of tokens and merges.

enum class Spelling : uint8_t {
  byte_alphabet,   // GPT-2's, which has a visible character for each byte.
  sentence_piece,  // The text itself, with a mark for each space.
};

inline constexpr std::string_view kSpaceMark = "\xe2\x96\x81";  // U+2581

// Writes the bytes that `text` stands for, which are no more than its own, and returns their
// number. What is not in the alphabet stands for itself.
size_t decode_spelling(Spelling spelling, std::string_view text, char* out);

// The byte that a SentencePiece token such as <0x0A> stands for.
std::optional<char> decode_byte_name(std::string_view text);

// The ways in which models cut text into words before merging, as a table of data.
struct PreTokenizer {
  const char* name;          // The value of tokenizer.ggml.pre.
  const char* pattern;       // PCRE2 syntax. It matches the first word of any text.
  bool adds_bos = false;     // For files that do not say.
  bool whole_words = false;  // Whether a word that is a token skips merging.
  bool nfc = false;          // Whether the text is normalized first.
  bool by_case = false;  // Whether a run of capitals joins the word before it only if more follows.
};

// SentencePiece has no words: it merges a whole text, from its characters.
inline constexpr PreTokenizer kNoPreTokenizer{
    .name = "default", .pattern = nullptr, .adds_bos = true};

// Gemma 4 flags these as special, but a reply without them would not show where a thought or a
// tool call ends.
inline constexpr std::string_view kShownMarkersOfGemma4[] = {
    "<|channel>",       "<channel|>",       "<|tool_call>", "<tool_call|>",
    "<|tool_response>", "<tool_response|>", "<|\"|>"};

// The error names the pre-tokenizers that there are.
Result<PreTokenizer> find_pre_tokenizer(std::string_view name);

enum class TokenKind : uint8_t {
  normal,   // Made by merging bytes.
  byte,     // One byte of a character that SentencePiece has no token for. It never merges.
  added,    // Matched as a whole wherever its text appears.
  control,  // Matched only on request. It prints nothing.
  unused,   // Padding: never matched, and it prints nothing.
};

inline bool is_matched_whole(TokenKind kind) {
  return kind == TokenKind::added || kind == TokenKind::control;
}

// An added or control token may take the white space beside it, which then makes no token.
inline constexpr uint8_t kStripsLeft = 1;
inline constexpr uint8_t kStripsRight = 2;

namespace vocabulary_keys {
// All tokens that end generation, as ollama lists them.
inline constexpr const char* kEndTokens = "tokenizer.ggml.eos_token_ids";
// GGUF has no keys for these two, so they are our own.
inline constexpr const char* kStrips = "tokenizer.shears.token_strips";  // For each token.
inline constexpr const char* kWholeWords = "tokenizer.shears.ignore_merges";
}  // namespace vocabulary_keys

class Vocabulary {
 public:
  struct Entry {
    Token token;
    std::string_view text;  // As the file spells it.
    TokenKind kind;
    bool ends_generation;
    uint8_t strips;
  };

  // The sizes that a Tokenizer is laid out from.
  struct Totals {
    size_t text_bytes = 0;
    size_t whole_tokens = 0;  // Added and control tokens.
    size_t end_tokens = 0;
    bool any_strips = false;
  };

  // Checks all but what the merges refer to, which Tokenizer::build does.
  static Result<Vocabulary> read(const Gguf& gguf);

  // At least 1. The embedding may have more rows than this, but not fewer.
  size_t size() const { return size_; }
  // kNoToken if the model has none.
  Token bos() const { return bos_; }
  Token eos() const { return eos_; }
  // Whether a text starts with bos(), and whether with a space.
  bool adds_bos() const { return adds_bos_; }
  bool adds_space() const { return adds_space_; }

  const Totals& totals() const { return totals_; }
  const PreTokenizer& pre_tokenizer() const { return pre_tokenizer_; }
  Spelling spelling() const { return spelling_; }
  // It has one of these: merges, or a score for each token, by which any two that make it merge.
  GgufStrings merges() const { return merges_; }
  GgufFloats scores() const { return scores_; }
  // A file made without SentencePiece's own model has one score for all tokens.
  bool scores_are_lost() const { return scores_are_lost_; }
  // Empty if the model has none.
  std::string_view chat_template() const { return chat_template_; }

  // Calls `visit` with the Entry of each token, in order.
  template <class Visit>
  void for_each(Visit visit) const {
    GgufStrings texts = texts_;
    for (size_t i = 0; i < size(); ++i) visit(entry(static_cast<Token>(i), texts.pop()));
  }

 private:
  Status read_kind(const Gguf& gguf, std::string_view architecture);
  Status read_arrays(const Gguf& gguf);
  Status read_merging(const Gguf& gguf);
  Status read_strips(const Gguf& gguf, std::string_view architecture);
  Status fit_embedding(const Gguf& gguf, std::string_view architecture);
  Status read_special_ids(const Gguf& gguf);
  Status check_tokens() const;
  void add_up();
  Entry entry(Token token, std::string_view text) const;
  bool is_listed_as_end(Token token) const;
  uint8_t strips_of(Token token, std::string_view text) const;

  PreTokenizer pre_tokenizer_ = kNoPreTokenizer;
  Spelling spelling_ = Spelling::byte_alphabet;
  bool has_scores_ = false;
  bool scores_are_lost_ = false;
  bool strips_as_phi3_ = false;
  // Its files may misstate its kind, its tokens' types, and that it needs a BOS.
  bool is_gemma4_ = false;
  size_t size_ = 0;
  GgufStrings texts_;
  GgufIntegers strips_;  // Empty if the file states none.
  GgufIntegers end_tokens_;
  GgufIntegers types_;  // Empty if all are normal.
  GgufStrings merges_;
  GgufFloats scores_;
  std::string_view chat_template_;
  Token bos_ = kNoToken;
  Token eos_ = kNoToken;
  Token eot_ = kNoToken;
  Token eom_ = kNoToken;
  bool adds_bos_ = false;
  bool adds_space_ = false;
  Totals totals_;
};

}  // namespace shears
