#include "runtime/text/vocabulary.h"

#include <algorithm>
#include <array>
#include <cinttypes>

#include "runtime/base/limits.h"

namespace shears {
namespace {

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
constexpr std::array kOpeningMarkers = {"<|im_start|>"sv, "<start_of_turn>"sv};
constexpr std::array kEndMarkers = {
    "<|endoftext|>"sv, "<|end_of_text|>"sv, "<|im_end|>"sv,    "<|eot_id|>"sv,
    "<|eom_id|>"sv,    "<|end|>"sv,         "<end_of_turn>"sv, "<eos>"sv};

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
  return fail(Code::bad_file, "%s is %" PRIu64 "; the last token is %zu", key, id, tokens - 1);
}

// A vocabulary-only file has no embedding.
Status check_embedding(const Gguf& gguf, size_t tokens) {
  const Result<Tensor> embedding = gguf.tensor("token_embd.weight");
  if (!embedding.ok() || embedding->rows >= tokens) return {};
  return fail(Code::bad_file, "%s has %zu tokens; token_embd.weight has rows for only %zu",
              kTokensKey, tokens, embedding->rows);
}

bool all_equal(GgufFloats scores) {
  for (size_t i = 1; i < scores.size(); ++i) {
    if (scores[i] != scores[0]) return false;
  }
  return true;
}

}  // namespace

Result<Vocabulary> Vocabulary::read(const Gguf& gguf) {
  Vocabulary vocabulary;
  SHEARS_TRY(vocabulary.read_kind(gguf));
  SHEARS_TRY(vocabulary.read_arrays(gguf));
  SHEARS_TRY(vocabulary.read_merging(gguf));
  SHEARS_TRY(vocabulary.check_tokens());
  SHEARS_TRY(check_embedding(gguf, vocabulary.size()));
  SHEARS_TRY(vocabulary.read_special_ids(gguf));
  SHEARS_LET(chat_template, gguf.string("tokenizer.chat_template", ""));
  vocabulary.chat_template_ = chat_template;
  vocabulary.add_up();
  return vocabulary;
}

Status Vocabulary::read_kind(const Gguf& gguf) {
  SHEARS_LET(model, gguf.string("tokenizer.ggml.model"));
  if (model == "llama" || model == "gemma4") {
    spelling_ = Spelling::sentence_piece;
    has_scores_ = model == "llama";
    SHEARS_LET(adds_space, gguf.boolean("tokenizer.ggml.add_space_prefix", has_scores_));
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
  SHEARS_LET(architecture, gguf.string("general.architecture", ""));
  const auto fallback = architecture == "gpt2" ? std::optional("gpt-2"sv) : std::nullopt;
  SHEARS_LET(name, gguf.string("tokenizer.ggml.pre", fallback));
  SHEARS_LET(pre_tokenizer, find_pre_tokenizer(name));
  pre_tokenizer_ = pre_tokenizer;
  return {};
}

Status Vocabulary::read_arrays(const Gguf& gguf) {
  SHEARS_LET(texts, gguf.strings(kTokensKey));
  if (texts.size() == 0 || texts.size() > limits::kVocabulary) {
    return fail(Code::bad_file, "%s has %zu tokens; it must have from 1 to %zu", kTokensKey,
                texts.size(), limits::kVocabulary);
  }
  texts_ = texts;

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
  adds_bos_ = adds_bos;
  return {};
}

void Vocabulary::add_up() {
  for_each([&](const Entry& token) {
    totals_.text_bytes += token.text.size();
    if (is_matched_whole(token.kind)) ++totals_.whole_tokens;
    if (token.ends_generation) ++totals_.end_tokens;
  });
}

Vocabulary::Entry Vocabulary::entry(Token token, std::string_view text) const {
  const bool end_marker = is_among(text, kEndMarkers);
  TokenKind kind = types_.size() == 0 ? TokenKind::normal : kKindOfType[types_[token]];
  if (kind == TokenKind::byte &&
      (spelling_ != Spelling::sentence_piece || !decode_byte_name(text))) {
    kind = TokenKind::normal;
  }
  if (end_marker || is_among(text, kOpeningMarkers)) kind = TokenKind::control;
  if (text.empty()) kind = TokenKind::unused;
  return {token, text, kind, end_marker || token == eos_ || token == eot_ || token == eom_};
}

}  // namespace shears
