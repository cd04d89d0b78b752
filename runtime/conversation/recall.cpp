#include "runtime/conversation/recall.h"

#include <algorithm>

#include "runtime/base/utf8.h"
#include "runtime/include/shears.h"
#include "runtime/text/token_list.h"

namespace shears {
namespace {

constexpr std::string_view kSpaces = " \t\r\n";
constexpr std::string_view kLead = SHEARS_QUESTION_LEAD;

// A longer message of the user's is a document.
constexpr size_t kStatementTokens = 192;
// The model still has its own newest words before it.
constexpr size_t kFreshReplyTokens = 256;

std::string_view without_spaces(std::string_view text) {
  text.remove_prefix(std::min(text.find_first_not_of(kSpaces), text.size()));
  return text.substr(0, text.find_last_not_of(kSpaces) + 1);
}

// Where the question starts in the end of a long message: at its last paragraph, or else at the
// first whole sentence.
size_t start_of_question(std::string_view text) {
  if (const size_t at = text.rfind("\n\n"); at != std::string_view::npos) return at;
  size_t start = text.size();
  for (const std::string_view stop : {". ", "\n", "? ", "! ", "。"}) {
    if (const size_t at = text.find(stop); at < start) start = at + stop.size();
  }
  if (start < text.size()) return start;
  return to_size(std::ranges::find_if_not(text, is_utf8_continuation) - text.begin());
}

Search::Kind kind_of_turn(const History& history, uint64_t start) {
  if (history[start].speaker() == Speaker::assistant) return Search::Kind::reply;
  size_t tokens = 0;
  for (uint64_t at = start + 1; at < history.end() && tokens < kStatementTokens; ++at) {
    if (history[at].starts_turn()) return Search::Kind::statement;
    tokens += history[at].part() == TextPart::message ? 1 : 0;
  }
  return Search::Kind::document;
}

}  // namespace

std::string_view Recall::text_for(const History& history, const Cache& cache, Engine& engine,
                                  size_t max_tokens) {
  const Tokenizer& tokenizer = engine.tokenizer();
  const Question question = question_before(history.end(), history, tokenizer, question_);
  // Without turns' markup, a text that asks nothing is to be continued.
  const bool is_raw = engine.chat().format()->name == kRawFormat;
  if (is_raw && !ends_as_question(question.text)) return {};

  std::string_view earlier;
  if (const std::optional<uint64_t> reply = history.last_turn(Speaker::assistant, question.turn)) {
    earlier = question_before(*reply, history, tokenizer, earlier_question_).text;
  }
  search_.begin(question.text, earlier);
  if (!search_.has_terms()) return {};
  search(history, cache, tokenizer, question.start);

  const bool turn_is_held = history.end() - question.turn <= cache.lossless_tokens() &&
                            history[question.turn].starts_turn();
  // The lead says that the question is about the text, whatever its words.
  const auto wants =
      question.text.starts_with(kLead) ? Search::Wants::any_match : Search::Wants::clear_match;
  for (size_t bytes = Search::kUsualBytes; bytes > 0; bytes = bytes * 3 / 4) {
    const auto passages = search_.finish(bytes, wants);
    // A message that fits the cache, and answers its own question, needs no help.
    if (passages.empty() || (turn_is_held && passages.back().source == question.turn)) break;
    const std::string_view text = word(passages, question.text, is_raw);
    TokenList tokens(engine.encoder(), Follows::text);
    static_cast<void>(tokens.add_whole(text, Controls::recalled));
    tokens.finish();
    if (tokens.count() <= max_tokens) return text;
  }
  return {};
}

// A short message is all question.
Recall::Question Recall::question_before(uint64_t end, const History& history,
                                         const Tokenizer& tokenizer, std::span<char> room) {
  const auto text_at = [&](uint64_t position) {
    const HistoryEntry entry = history[position];
    return entry.part() == TextPart::message ? tokenizer.piece(entry.token()) : "";
  };
  Question question{{}, end, history.last_turn(Speaker::user, end).value_or(history.start())};
  size_t begin = room.size();
  for (size_t tokens = 0; question.start > question.turn && tokens < limits::kQuestionTokens;) {
    const std::string_view piece = text_at(question.start - 1);
    if (piece.size() > begin) break;
    begin -= piece.size();
    std::ranges::copy(piece, room.begin() + static_cast<ptrdiff_t>(begin));
    tokens += piece.empty() ? 0 : 1;
    --question.start;
  }

  std::string_view text(room.data() + begin, room.size() - begin);
  text = text.substr(0, text.find_last_not_of(kSpaces) + 1);
  size_t cut = text.rfind(kLead);
  if (cut == std::string_view::npos) {
    cut = question.start == question.turn ? 0 : start_of_question(text);
  }
  question.text = without_spaces(text.substr(cut));
  for (size_t passed = 0; passed < cut;) passed += text_at(question.start++).size();
  return question;
}

// The first pins are always at hand. A late one is too, but it may correct what would be recalled.
void Recall::search(const History& history, const Cache& cache, const Tokenizer& tokenizer,
                    uint64_t end) {
  const uint64_t first = std::max<uint64_t>(history.start(), cache.asked_pins());
  const uint64_t fresh =
      end - std::min<uint64_t>({end, kFreshReplyTokens, cache.lossless_tokens() / 4});
  history.for_each(first, end, [&](HistoryEntry entry, uint64_t position) {
    if (entry.starts_turn() || position == first) {
      search_.begin_text(position, kind_of_turn(history, position));
    }
    const bool is_fresh = entry.speaker() == Speaker::assistant && position >= fresh;
    if (entry.part() == TextPart::message && !is_fresh) search_.add(tokenizer.piece(entry.token()));
  });
}

// A small model takes the first of two statements, and says that it knows nothing of the user
// unless it is asked about a text. What is no question gets quotations instead.
std::string_view Recall::word(std::span<const Search::Passage> passages, std::string_view question,
                              bool is_raw) {
  size_t size = 0;
  const auto put = [&](std::initializer_list<std::string_view> texts) {
    for (const std::string_view text : texts) {
      size += text.copy(text_.data() + size, text_.size() - size);
    }
  };
  const bool has_lead = question.starts_with(kLead);
  const bool asks =
      has_lead || asks_anything(question) || passages.back().kind == Search::Kind::document;
  if (passages.size() > 1 && passages.back().kind == Search::Kind::statement &&
      passages.front().kind == Search::Kind::statement) {
    for (size_t i = passages.size(); i-- > 0;) {
      put({size == 0 ? "\n\nNow: " : "\nBefore: ", passages[i].text});
    }
    constexpr std::string_view kLeadToNow =
        "Answer this question about the text above, as of now: ";
    put({"\n\n", asks && !is_raw ? kLeadToNow : "", question.substr(has_lead ? kLead.size() : 0)});
    return {text_.data(), size};
  }
  for (const Search::Passage& passage : passages) {
    const char* who = passage.kind == Search::Kind::reply ? "you" : "I";
    asks ? put({"\n\n", passage.text})
         : put({"\n\nEarlier ", who, " said: \"", passage.text, "\""});
  }
  // After much other talk, a reply that may be long often drifts from a user's fact to general
  // advice.
  const bool is_fact = passages.back().kind == Search::Kind::statement;
  const std::string_view lead = is_fact ? "Answer briefly, from the text above: " : kLead;
  put({"\n\n", asks && !is_raw && !has_lead ? lead : "", question});
  return {text_.data(), size};
}

}  // namespace shears
