// Finds the sentences that best match a question, in texts of any length. It reads them once, keeps
// no index, and has all of its memory within itself.
//
// A sentence scores the rarity of each of the question's terms that it has, as in BM25, and a part
// of that for those that stand near it. Rarity is known only at the end, so a few dozen candidates
// are kept, and ranked again as the counts grow.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <span>
#include <string_view>

#include "runtime/text/terms.h"

namespace shears {

class Search {
 public:
  // What passages take together, unless the caller has less room.
  static constexpr size_t kUsualBytes = 1100;

  enum class Kind : uint8_t {
    document,
    statement,  // A short message of the user's. One rare term makes it a match.
    reply,
  };
  struct Passage {
    std::string_view text;  // Its white space is single spaces and line breaks.
    uint64_t source;
    uint64_t line;  // From 1, in its text.
    Kind kind;
  };
  enum class Wants : uint8_t { any_match, clear_match };

  // `earlier` is the question before this one, which gives a short one its subject.
  void begin(std::string_view question, std::string_view earlier = {});
  bool has_terms() const { return term_count_ > 0; }

  // Ends any text, and begins the next, which comes in any pieces.
  void begin_text(uint64_t source, Kind kind);
  void add(std::string_view piece);
  uint64_t source() const { return source_; }

  // Ends the text. Statements come in their order, and other passages with the best last. They last
  // until the next call, which may ask for other sizes or go on with more texts.
  std::span<const Passage> finish(size_t max_bytes, Wants wants);

 private:
  static constexpr size_t kTerms = 64;
  static constexpr size_t kSentenceBytes = 448;
  static constexpr size_t kCandidates = 24;
  static constexpr size_t kPassages = 3;
  using TermSet = uint64_t;

  struct Sentence {
    std::string_view text() const { return {bytes.data(), size}; }

    uint64_t number = 0;  // Neighbours differ by one.
    uint64_t line = 0;
    TermSet terms = 0;
    TermSet pairs = 0;  // The terms that follow the same one as in the question.
    uint16_t words = 0;
    uint16_t size = 0;
    char separator = ' ';  // What precedes it.
    std::array<char, kSentenceBytes> bytes;
  };
  struct Candidate {
    Sentence before;  // Either neighbour may be empty.
    Sentence own;
    Sentence after;
    TermSet paragraph;  // The terms of the few sentences before those.
    uint64_t source;
    Kind kind;
  };
  struct Entry {
    Term term = 0;
    uint8_t index = 0;  // kTerms for a function word.
  };
  struct Match {
    float score;
    float coverage;  // The share of the question that it has.
  };

  Entry& entry_of(Term term);
  size_t add_terms(std::string_view text, bool is_asked);

  void take_visible(char byte);
  void end_sentence();
  void end_paragraph(bool ends_text);
  void consider(const Sentence& after);

  void weigh_terms();
  float weight_of(TermSet terms) const;
  Match match_of(const Sentence& before, const Sentence& own, const Sentence& after,
                 TermSet paragraph, Kind kind) const;
  Match match_of(const Candidate& candidate) const;
  bool is_clear(const Candidate& candidate) const;
  bool is_corrected(const Candidate& candidate) const;
  void rank_candidates();
  std::span<const Passage> join(std::span<const Sentence*> sentences,
                                std::span<const Candidate*> chosen);

  // The question.
  std::array<Entry, 1024> table_;
  size_t term_count_ = 0;
  TermSet asked_ = 0;  // The others only give a subject,
  TermSet given_ = 0;  // and those beyond these are of the earlier question.
  std::array<uint8_t, kTerms> follows_;
  std::array<uint64_t, kTerms> frequencies_;  // In sentences.
  std::array<float, kTerms> weights_;
  uint64_t sentences_ = 0;

  // The text.
  uint64_t source_ = 0;
  Kind kind_ = Kind::document;
  uint64_t line_ = 1;
  uint64_t next_number_ = 0;
  bool has_space_ = false;  // These two are of the white space that was last seen.
  size_t line_breaks_ = 0;
  Sentence before_;
  Sentence own_;
  Sentence open_;
  std::array<TermSet, 4> earlier_{};

  // The result.
  std::array<Candidate, kCandidates> candidates_;
  std::array<uint8_t, kCandidates> order_;  // The first `candidate_count_` are in use.
  size_t candidate_count_ = 0;
  float min_score_ = 0;
  std::array<Passage, kPassages> passages_;
  std::array<char, 3 * kPassages*(kSentenceBytes + 1)> joined_;
};

// Whether a text ends with a question mark, of any script.
bool ends_as_question(std::string_view text);
// Whether any of its sentences does, or starts as an English question.
bool asks_anything(std::string_view text);

}  // namespace shears
