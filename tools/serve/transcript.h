// All that a request has the model read, as one string, so that a hash of its start can show that
// a conversation has read that much already.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <string>
#include <string_view>

namespace shears {

// Stands for a text. It is a SHA-256, so no client can make up another text with the same.
struct Digest {
  static Digest of(std::string_view text, std::string_view more = {});
  bool operator==(const Digest&) const = default;

  size_t size = 0;
  std::array<uint8_t, 32> hash{};
};

// It starts with what follows the text: the instruction and the question. Then come a chat's turns,
// each a mark, a role and a message, or else raw text. No UTF-8 holds the mark.
class Transcript {
 public:
  static constexpr char kMark = '\xff';

  Transcript(bool is_chat, std::string_view instruction, std::string_view question);

  void begin_turn(int role);
  void add(std::string_view text) { bytes_ += text; }
  // Nothing more is added.
  void finish();

  bool is_chat() const { return bytes_[0] == 'c'; }
  std::string_view instruction() const { return part(1, question_start_ - 1); }
  std::string_view question() const { return part(question_start_, text_start_ - 1); }
  std::string_view text() const { return part(text_start_, text_end_); }
  // The system turn that a chat's text starts with, if it does.
  std::string_view system_turn() const;
  // That of the last turn, or all of a raw text.
  std::string_view last_message() const;

  // That of the conversation, once it holds the reply too.
  Digest digest_with(std::string_view reply) const { return Digest::of(bytes_, reply); }
  bool extends(const Digest& conversation) const;
  // The text that is left to read in a conversation that it extends.
  std::string_view text_after(const Digest& conversation) const {
    return part(conversation.size, text_end_);
  }

 private:
  std::string_view part(size_t start, size_t end) const {
    return std::string_view(bytes_).substr(start, end - start);
  }

  std::string bytes_;
  size_t question_start_;
  size_t text_start_;
  size_t text_end_ = 0;  // In a chat, the start of the reply's turn follows.
};

}  // namespace shears
