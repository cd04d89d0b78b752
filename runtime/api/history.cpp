// The C API: a conversation's history, the ways back, and searches of the caller's own texts.
#include <cinttypes>
#include <cstdlib>
#include <new>

#include "runtime/api/boundary.h"

using namespace shears;

namespace {

Search* search_of(shears_search* search) { return reinterpret_cast<Search*>(search); }

}  // namespace

// ---- The history

shears_code shears_get_history(const shears_conversation* conversation, uint64_t first,
                               shears_history_token* tokens, size_t count, shears_error* error) {
  return reporting(error, [&]() -> Status {
    SHEARS_TRY(require(conversation, "conversation"));
    if (count == 0) return {};
    SHEARS_TRY(require(tokens, "tokens"));
    const Prefill& prefill = from_handle(conversation)->prefill();
    const History& history = prefill.history();
    if (first < history.start() || first > prefill.tokens() || count > prefill.tokens() - first) {
      return fail(Code::beyond_history,
                  "%zu tokens from position %" PRIu64
                  " were requested; the history starts at position %" PRIu64
                  " and ends before %" PRIu64,
                  count, first, history.start(), prefill.tokens());
    }
    history.for_each(first, first + count, [&](HistoryEntry entry, uint64_t position) {
      tokens[position - first] = {entry.token(), static_cast<uint8_t>(entry.speaker()),
                                  static_cast<uint8_t>(entry.part()), uint8_t{entry.starts_turn()},
                                  uint8_t{entry.is_late_pin()}};
    });
    return {};
  });
}

shears_code shears_find_turn(const shears_conversation* conversation, int role, uint64_t before,
                             uint64_t* position, shears_error* error) {
  return reporting(error, [&]() -> Status {
    SHEARS_TRY(require(conversation, "conversation"));
    SHEARS_TRY(require(position, "position"));
    SHEARS_LET(speaker, given_role(role));
    const std::optional<uint64_t> found = from_handle(conversation)->find_turn(speaker, before);
    if (!found) return fail(Code::beyond_history, "the history has no such turn");
    *position = *found;
    return {};
  });
}

shears_code shears_rewind(shears_conversation* conversation, uint64_t position,
                          shears_error* error) {
  return as_only_call(conversation, error, [&](Conversation& own) { return own.rewind(position); });
}

shears_code shears_clear_for_reuse(shears_conversation* conversation, shears_error* error) {
  return as_only_call(conversation, error, [](Conversation& own) { return own.clear_for_reuse(); });
}

// ---- Searches

shears_code shears_search_create(const char* question, size_t length, shears_search** search,
                                 shears_error* error) {
  return reporting(error, [&]() -> Status {
    SHEARS_TRY(require(search, "search"));
    *search = nullptr;
    SHEARS_LET(given, given_text(question, length, 0));
    void* place = std::malloc(sizeof(Search));
    if (place == nullptr) {
      return fail(Code::out_of_memory, "cannot allocate %zu bytes of heap for the search",
                  sizeof(Search));
    }
    auto* made = new (place) Search;
    made->begin(given.text);
    *search = reinterpret_cast<shears_search*>(made);
    return {};
  });
}

void shears_search_destroy(shears_search* search) { std::free(search); }

shears_code shears_search_feed(shears_search* search, uint64_t source, const char* text,
                               size_t length, shears_error* error) {
  return reporting(error, [&]() -> Status {
    SHEARS_TRY(require(search, "search"));
    SHEARS_LET(given, given_text(text, length, 0));
    Search& own = *search_of(search);
    if (source != own.source()) own.begin_text(source, Search::Kind::document);
    own.add(given.text);
    return {};
  });
}

shears_code shears_search_passage(shears_search* search, size_t index, shears_passage* passage,
                                  shears_error* error) {
  return reporting(error, [&]() -> Status {
    SHEARS_TRY(require(search, "search"));
    const auto found = search_of(search)->finish(Search::kUsualBytes, Search::Wants::any_match);
    shears_passage ours{.size = sizeof(ours), .text = "", .length = 0, .source = 0, .line = 0};
    if (index < found.size()) {
      const Search::Passage& own = found[index];
      ours = {sizeof(ours), own.text.data(), own.text.size(), own.source, own.line};
    }
    return write_struct(ours, passage, "passage");
  });
}
