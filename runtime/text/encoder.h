// Turns a text of any length into tokens, a piece at a time, in fixed scratch.
//
//   for (std::string_view piece : pieces) {
//     while (const auto token = encoder.next(piece)) use(*token);
//   }
//   while (const auto token = encoder.flush()) use(*token);
//
// The tokens do not depend on where the pieces were cut. They are Hugging Face's, except that a
// word longer than limits::kWordBytes is cut at that length. Any bytes may be given: those that are
// not UTF-8 end a word and become a token each, and those that have no token are left out.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <initializer_list>
#include <optional>
#include <span>
#include <string_view>

#include "runtime/base/arena.h"
#include "runtime/base/limits.h"
#include "runtime/base/status.h"
#include "runtime/text/tokenizer.h"
#include "runtime/text/word.h"

namespace shears {

// What the spelling of a control token, such as <|im_end|>, stands for. The first two are for a
// message. The others also say what else a text is, and only markup is parsed.
enum class Controls : uint8_t { as_text, parse, markup, unsearched, recalled };

// What a token is part of.
enum class TextPart : uint8_t { message, markup, unsearched, recalled };

// What a text follows. Some SentencePiece models start a text with a space, and what follows a
// control or added token with one unless it has its own. A stripping token is such a token that
// takes the white space after it.
enum class Follows : uint8_t { nothing, whole_token, text, stripping_token };

// What a text follows if `token` comes before it. That may be any id.
Follows follows_token(Token token, const TokenTable& tokens);

// Bytes that an encoder has taken, but not yet encoded. Call clear() before any other use.
struct HeldText {
  // The room beyond a word and its lookahead makes moving the text rare.
  static constexpr size_t kCapacity = 2 * limits::kWordBytes;

  void clear() {
    begin = plain_end = end = word_bytes = tokens_given = 0;
    follows = Follows::nothing;
  }
  size_t size() const { return end - begin; }
  std::string_view from(size_t at) const { return {bytes.data() + at, end - at}; }
  std::string_view plain() const { return from(begin).substr(0, plain_end - begin); }
  // Takes as much off the front of `text` as there is room for.
  void take(std::string_view& text, Controls how, bool nfc);
  void move_to_front();
  void save(StateWriter& out) const;
  void load(StateReader& in);

  std::array<char, kCapacity> bytes;
  std::array<Controls, kCapacity> controls;  // One for each byte.
  // The text is [begin, end). Up to plain_end it is valid UTF-8 with no whole token in it.
  size_t begin;
  size_t plain_end;
  size_t end;
  Follows follows;
  // If it was put aside within its first word: that word's size, and its tokens that were given
  // out.
  size_t word_bytes;
  size_t tokens_given;
};

class Encoder {
 public:
  struct Piece {
    std::string_view text;
    Controls controls = Controls::parse;
  };

  explicit Encoder(Arena& arena);
  // `tokenizer` is built. It may move afterwards, but its arena may not.
  Status build(const Tokenizer& tokenizer);

  // Takes bytes off the front of `text`, and gives the next token, or none once it needs more
  // text. A control token is matched only if all of its bytes are to be parsed.
  std::optional<Token> next(std::string_view& text, Controls controls = Controls::as_text);
  // Ends the text: gives each token that is still held, and then none. A new text may follow.
  std::optional<Token> flush();
  // The bytes at the end of what is held that could still change, or change the word before them.
  size_t unsettled_bytes() const;
  // Like flush(), but it stops before a word that reaches into those. Before the text goes on, set
  // its plain_end back to its begin.
  std::optional<Token> next_settled(size_t unsettled);
  // Says that the next text goes on from earlier tokens. Nothing is held.
  void continue_after(Follows follows) { held_->follows = follows; }
  // Forgets all that is held.
  void reset();

  // Calls `use(token)` for each token of a whole text.
  template <class Use>
  void encode(std::initializer_list<Piece> pieces, Use use) {
    for (Piece piece : pieces) {
      while (const auto token = next(piece.text, piece.controls)) use(*token);
    }
    while (const auto token = flush()) use(*token);
  }

  // Goes on with another text, and returns the one that it had, so that several can share an
  // encoder. Nothing is lost.
  HeldText& switch_to(HeldText& text);

  size_t held_bytes() const { return held_->size(); }
  // That of the token which was last given.
  TextPart part() const { return part_; }

 private:
  void encode_front();
  void encode_front_tokens();
  size_t front_size();
  std::string_view unstripped_text() const;
  size_t stripped_size() const;
  size_t first_word_size(std::string_view plain);
  size_t max_word_bytes() const;
  bool gets_a_space() const;
  void encode_word(size_t size);
  void extend_plain_text();
  Token whole_token_at(size_t at) const;
  Token pop_ready();

  std::optional<Tokenizer> tokenizer_;
  WordSplitter splitter_;
  WordMerger merger_;
  HeldText* held_;

  std::span<Token> whole_token_;  // [1]
  std::span<const Token> ready_;  // Encoded, and not yet given out.
  TextPart part_{};
  size_t word_bytes_ = 0;   // Of the word that they are from,
  size_t word_tokens_ = 0;  // all its tokens,
  Follows word_follows_{};  // and what it followed.
};

}  // namespace shears
