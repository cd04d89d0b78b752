#include "runtime/text/search.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <functional>
#include <numeric>
#include <utility>

#include "runtime/base/utf8.h"

namespace shears {
namespace {

// What a term counts for, against one of the question's in the sentence itself.
constexpr float kNeighbourWeight = 0.45F;
constexpr float kParagraphWeight = 0.3F;
constexpr float kPairWeight = 0.25F;
constexpr float kSubjectWeight = 0.25F;

constexpr float kUsualWords = 14;  // Of a sentence, without its function words.
constexpr float kLengthWeight = 0.1F;
constexpr float kStatementGain = 1.5F;

// The coverage of a clear match. A user seldom asks in the words of the statement, and few other
// things that a user says are statements.
constexpr float kClearCoverage = 0.25F;
constexpr float kClearReplyCoverage = 0.35F;
constexpr float kClearStatementCoverage = 0.2F;
// A further passage has this much of the best one's score.
constexpr float kRivalScore = 0.7F;
constexpr float kRivalStatementScore = 0.33F;

constexpr size_t kHeadingBytes = 60;
constexpr uint64_t kSentencesPerRanking = 1024;

bool is_ascii_space(char byte) { return byte == ' ' || (byte >= '\t' && byte <= '\r'); }

bool ends_with_any(std::string_view text, std::initializer_list<std::string_view> endings) {
  return std::ranges::any_of(endings, [&](std::string_view end) { return text.ends_with(end); });
}

// These need no space after them.
bool ends_with_wide_stop(std::string_view text) {
  return !text.empty() && is_utf8_continuation(text.back()) &&
         ends_with_any(text, {"。", "！", "？", "।"});
}

// An initial, or a title such as Mr., ends no sentence.
bool ends_with_stop(std::string_view text) {
  constexpr size_t kShortWord = 2;
  while (!text.empty() && (text.back() == '"' || text.back() == '\'' || text.back() == ')')) {
    text.remove_suffix(1);
  }
  if (text.ends_with("”")) text.remove_suffix(std::string_view("”").size());
  if (text.empty()) return false;
  if (text.back() != '.') return text.back() == '!' || text.back() == '?';
  text.remove_suffix(1);
  const std::string_view word = text.substr(text.find_last_of(" \n.") + 1);
  return word.empty() || word.size() > kShortWord || word[0] < 'A' || word[0] > 'Z';
}

bool is_among(Term term, std::string_view words) {
  while (const std::optional<Term> word = pop_term(words)) {
    if (word == term) return true;
  }
  return false;
}

bool starts_with_question_word(std::string_view text) {
  return is_among(pop_term(text).value_or(0), "what who where which how why remind");
}

bool tells_of_change(std::string_view text) {
  constexpr std::string_view kWords =
      "now new instead longer anymore actually meant correction change moved switched replaced "
      "updated postponed delayed raised lowered";
  while (const std::optional<Term> term = pop_term(text)) {
    if (is_among(*term, kWords)) return true;
  }
  return false;
}

// What stands before a comma may state something.
bool only_asks(std::string_view sentence) {
  return starts_with_question_word(sentence) ||
         (ends_as_question(sentence) && sentence.find(", ") == std::string_view::npos);
}

// Calls `visit(sentence)` for each of a short text.
template <class Visit>
void for_each_sentence(std::string_view text, Visit visit) {
  for (size_t size = 1; !text.empty(); ++size) {
    const std::string_view start = text.substr(0, size);
    if (size == text.size() || ends_with_wide_stop(start) ||
        (is_ascii_space(text[size]) && (text[size] == '\n' || ends_with_stop(start)))) {
      visit(start);
      text.remove_prefix(std::exchange(size, 0));
    }
  }
}

}  // namespace

bool ends_as_question(std::string_view text) { return ends_with_any(text, {"?", "？", "؟"}); }

bool asks_anything(std::string_view text) {
  bool asks = false;
  for_each_sentence(text, [&](std::string_view sentence) {
    asks = asks || ends_as_question(sentence) || starts_with_question_word(sentence);
  });
  return asks;
}

// ---- The question

void Search::begin(std::string_view question, std::string_view earlier) {
  constexpr size_t kFewTerms = 2;
  table_.fill({});
  frequencies_.fill(0);
  term_count_ = candidate_count_ = 0;
  asked_ = sentences_ = next_number_ = 0;
  min_score_ = 0;
  before_.size = own_.size = open_.size = 0;
  std::iota(order_.begin(), order_.end(), uint8_t{0});
  std::string_view ignored = function_words();
  while (const std::optional<Term> term = pop_term(ignored)) entry_of(*term) = {*term, kTerms};

  // What leads up to a question mark's sentence only gives its subject, unless that says too
  // little.
  size_t asked = 0;
  for_each_sentence(question, [&](std::string_view sentence) {
    if (ends_as_question(sentence)) asked += add_terms(sentence, true);
  });
  add_terms(question, asked < kFewTerms);
  given_ = term_count_ == kTerms ? ~TermSet{0} : (TermSet{1} << term_count_) - 1;
  if (term_count_ > 0 && term_count_ <= kFewTerms) add_terms(earlier, false);
  weigh_terms();
  begin_text(0, Kind::document);
}

Search::Entry& Search::entry_of(Term term) {
  size_t at = (term ^ term >> 16) % table_.size();
  while (table_[at].term != 0 && table_[at].term != term) at = (at + 1) % table_.size();
  return table_[at];
}

// Gives the number of new ones.
size_t Search::add_terms(std::string_view text, bool is_asked) {
  const size_t before = term_count_;
  uint8_t last = kTerms;
  while (const std::optional<Term> term = pop_term(text)) {
    Entry& entry = entry_of(*term);
    if (entry.term == 0 && term_count_ == kTerms) continue;
    if (entry.term == 0) {
      entry = {*term, static_cast<uint8_t>(term_count_++)};
      follows_[entry.index] = last;
      if (is_asked) asked_ |= TermSet{1} << entry.index;
    }
    if (entry.index < kTerms) last = entry.index;
  }
  return term_count_ - before;
}

// ---- The sentences

void Search::begin_text(uint64_t source, Kind kind) {
  end_paragraph(/*ends_text=*/true);
  source_ = source;
  kind_ = kind;
  line_ = 1;
  has_space_ = false;
  line_breaks_ = 0;
}

void Search::add(std::string_view piece) {
  for (const char byte : piece) {
    if (is_ascii_space(byte)) {
      has_space_ = true;
      line_breaks_ += byte == '\n' ? 1 : 0;
    } else if (!has_space_ && open_.size > 0 && open_.size < kSentenceBytes - kUtf8Bytes &&
               static_cast<uint8_t>(open_.bytes[open_.size - 1]) < 0x80) {
      open_.bytes[open_.size++] = byte;
    } else {
      take_visible(byte);
    }
  }
}

// A line break ends a sentence, as in a list or a log, unless the next line goes on in lower case.
// People type their messages in any case.
void Search::take_visible(char byte) {
  constexpr size_t kLongWord = 40;
  const std::string_view text = open_.text();
  const bool goes_on = byte >= 'a' && byte <= 'z' && kind_ != Kind::statement;
  const size_t room = has_space_ ? kLongWord : is_utf8_continuation(byte) ? 1 : kUtf8Bytes;
  const bool is_heading = own_.size == 0 && text.size() < kHeadingBytes && !ends_with_stop(text);
  if (line_breaks_ > 1 && !is_heading) {
    end_paragraph(/*ends_text=*/false);
  } else if (text.size() + room > kSentenceBytes || line_breaks_ > 1 || ends_with_wide_stop(text) ||
             (has_space_ && !goes_on && (line_breaks_ > 0 || ends_with_stop(text)))) {
    end_sentence();
  }
  line_ += line_breaks_;
  if (open_.size == 0) {
    open_.line = line_;
    open_.separator = line_breaks_ > 0 ? '\n' : has_space_ ? ' ' : '\0';
  } else if (has_space_) {
    open_.bytes[open_.size++] = ' ';
  }
  open_.bytes[open_.size++] = byte;
  has_space_ = false;
  line_breaks_ = 0;
}

void Search::end_sentence() {
  if (open_.size == 0) return;
  open_.number = next_number_++;
  open_.terms = open_.pairs = 0;
  open_.words = 0;
  std::string_view text = open_.text();
  uint8_t last = kTerms;
  while (const std::optional<Term> term = pop_term(text)) {
    const Entry& entry = entry_of(*term);
    if (entry.index == kTerms) continue;
    ++open_.words;
    if (entry.term != 0) {
      open_.terms |= TermSet{1} << entry.index;
      if (last < kTerms && follows_[entry.index] == last) open_.pairs |= TermSet{1} << entry.index;
    }
    last = entry.term != 0 ? entry.index : uint8_t{kTerms};
  }
  for (TermSet left = open_.terms; left != 0; left &= left - 1) {
    ++frequencies_[std::countr_zero(left)];
  }
  if (++sentences_ % kSentencesPerRanking == 0 || std::has_single_bit(sentences_)) {
    rank_candidates();
  }

  consider(open_);
  std::shift_right(earlier_.begin(), earlier_.end(), 1);
  earlier_[0] = before_.size > 0 ? before_.terms : 0;
  before_ = own_;
  own_ = open_;
  open_.size = 0;
}

// A question that ends a text has its answer elsewhere, if anywhere.
void Search::end_paragraph(bool ends_text) {
  end_sentence();
  if (!ends_text || kind_ == Kind::statement || !ends_as_question(own_.text())) consider(open_);
  before_.size = own_.size = 0;
  earlier_ = {};
  ++next_number_;
}

void Search::consider(const Sentence& after) {
  if (own_.size == 0 || (own_.terms & asked_) == 0) return;
  // An earlier asking of the question must not pass for a later statement.
  if (kind_ == Kind::statement &&
      (own_.words <= std::popcount(own_.terms & given_) || only_asks(own_.text()))) {
    return;
  }
  const TermSet paragraph =
      std::reduce(earlier_.begin(), earlier_.end(), TermSet{0}, std::bit_or());
  if (match_of(before_, own_, after, paragraph, kind_).score < min_score_) return;
  if (candidate_count_ == kCandidates) {
    rank_candidates();
    candidate_count_ = kCandidates * 2 / 3;
    rank_candidates();
  }
  candidates_[order_[candidate_count_++]] = {before_, own_, after, paragraph, source_, kind_};
}

// ---- The scores

void Search::weigh_terms() {
  for (size_t i = 0; i < term_count_; ++i) {
    const float share =
        (static_cast<float>(frequencies_[i]) + 0.5F) / (static_cast<float>(sentences_) + 1);
    weights_[i] = -std::log(share) * ((asked_ >> i & 1) != 0 ? 1 : kSubjectWeight);
  }
}

float Search::weight_of(TermSet terms) const {
  float weight = 0;
  for (; terms != 0; terms &= terms - 1) weight += weights_[std::countr_zero(terms)];
  return weight;
}

Search::Match Search::match_of(const Sentence& before, const Sentence& own, const Sentence& after,
                               TermSet paragraph, Kind kind) const {
  const TermSet near = (before.size > 0 ? before.terms : 0) | (after.size > 0 ? after.terms : 0);
  const auto found = [&](TermSet among) {
    return weight_of(own.terms & among) + kNeighbourWeight * weight_of(near & ~own.terms & among) +
           kParagraphWeight * weight_of(paragraph & ~near & ~own.terms & among);
  };
  const float length = 1 + kLengthWeight * (static_cast<float>(own.words) / kUsualWords - 1);
  const float score = (found(~TermSet{0}) + kPairWeight * weight_of(own.pairs)) / length;
  return {score * (kind == Kind::statement ? kStatementGain : 1),
          found(given_) / weight_of(given_)};
}

Search::Match Search::match_of(const Candidate& candidate) const {
  return match_of(candidate.before, candidate.own, candidate.after, candidate.paragraph,
                  candidate.kind);
}

// Most texts have some one word of any question.
bool Search::is_clear(const Candidate& candidate) const {
  const float coverage = match_of(candidate).coverage;
  if (candidate.kind == Kind::statement) return coverage >= kClearStatementCoverage;
  TermSet terms = candidate.own.terms | candidate.paragraph;
  for (const Sentence* near : {&candidate.before, &candidate.after}) {
    if (near->size > 0) terms |= near->terms;
  }
  return coverage >= (candidate.kind == Kind::reply ? kClearReplyCoverage : kClearCoverage) &&
         std::popcount(terms & asked_) >= std::min(std::popcount(asked_), 2);
}

// A small model that is shown both statements often takes the old one. A later one that has only a
// part of the question may be about something else, so then it is shown both.
bool Search::is_corrected(const Candidate& candidate) const {
  constexpr float kCorrectionCoverage = 0.55F;
  const auto corrects = [&](uint8_t index) {
    const Candidate& later = candidates_[index];
    return later.kind == Kind::statement && later.own.number > candidate.own.number &&
           later.source != candidate.source &&
           (candidate.own.terms & asked_ & ~later.own.terms) == 0 &&
           match_of(later).coverage > kCorrectionCoverage && tells_of_change(later.own.text());
  };
  return candidate.kind == Kind::statement &&
         std::ranges::any_of(std::span(order_).first(candidate_count_), corrects);
}

// Of two that are equal, the later comes first.
void Search::rank_candidates() {
  weigh_terms();
  const std::span<uint8_t> used = std::span(order_).first(candidate_count_);
  std::array<std::pair<float, uint64_t>, kCandidates> keys{};
  for (const uint8_t i : used)
    keys[i] = {match_of(candidates_[i]).score, candidates_[i].own.number};
  std::ranges::sort(used, std::greater(), [&](uint8_t i) { return keys[i]; });
  min_score_ = used.size() >= kCandidates * 2 / 3 ? keys[used[kCandidates * 2 / 3 - 1]].first : 0;
}

// ---- The passages

std::span<const Search::Passage> Search::finish(size_t max_bytes, Wants wants) {
  end_paragraph(/*ends_text=*/true);
  rank_candidates();
  std::array<const Candidate*, kPassages> chosen{};
  std::array<const Sentence*, 3 * kPassages> sentences{};
  size_t chosen_count = 0;
  size_t sentence_count = 0;
  const auto take = [&](const Sentence& sentence) {
    const auto is_it = [&](const Sentence* other) { return other->text() == sentence.text(); };
    const bool is_new = std::ranges::none_of(std::span(sentences).first(sentence_count), is_it);
    if (sentence.size == 0 || sentence.size >= max_bytes || !is_new) return false;
    max_bytes -= sentence.size + 1;
    sentences[sentence_count++] = &sentence;
    return true;
  };

  for (const uint8_t index : std::span(order_).first(candidate_count_)) {
    const Candidate& candidate = candidates_[index];
    if (wants == Wants::clear_match && !is_clear(candidate)) continue;
    if (is_corrected(candidate)) continue;
    if (const Candidate* best = chosen[0]) {
      // What the model made of a statement may be wrong, but any later statement may correct it.
      const bool are_statements = best->kind == Kind::statement;
      if (are_statements && candidate.kind != Kind::statement) continue;
      const float share = are_statements ? kRivalStatementScore : kRivalScore;
      if (match_of(candidate).score < share * match_of(*best).score) break;
    }
    if (!take(candidate.own)) continue;
    for (const Sentence* near : {&candidate.after, &candidate.before}) {
      if (!ends_as_question(near->text())) take(*near);
    }
    chosen[chosen_count++] = &candidate;
    if (chosen_count == kPassages) break;
  }
  return join(std::span(sentences).first(sentence_count), std::span(chosen).first(chosen_count));
}

// Each run of neighbours becomes a passage. `chosen` has the best first.
std::span<const Search::Passage> Search::join(std::span<const Sentence*> sentences,
                                              std::span<const Candidate*> chosen) {
  std::ranges::sort(sentences, {}, &Sentence::number);
  if (!chosen.empty() && chosen[0]->kind == Kind::statement) {
    std::ranges::sort(chosen, std::greater(), [](const Candidate* c) { return c->own.number; });
  }
  size_t count = 0;
  char* out = joined_.data();
  for (const Candidate* candidate : chosen) {
    auto first = std::ranges::find(sentences, &candidate->own);
    if (first == sentences.end()) continue;
    const auto are_neighbours = [](const Sentence* left, const Sentence* right) {
      return left != nullptr && right != nullptr && left->number + 1 == right->number;
    };
    while (first != sentences.begin() && are_neighbours(first[-1], *first)) --first;
    const char* start = out;
    const uint64_t line = (*first)->line;
    for (bool goes_on = true; goes_on; *first++ = nullptr) {
      if (out != start && (*first)->separator != '\0') *out++ = (*first)->separator;
      out = std::ranges::copy((*first)->text(), out).out;
      goes_on = first + 1 != sentences.end() && are_neighbours(*first, first[1]);
    }
    passages_[count++] = {{start, out}, candidate->source, line, candidate->kind};
  }
  std::ranges::reverse(std::span(passages_).first(count));
  return std::span(passages_).first(count);
}

}  // namespace shears
