#include "tools/lab/eval/answering.h"

#include <algorithm>

#include "tools/lab/eval/tasks.h"
#include "tools/support/engine/passages.h"
#include "tools/support/engine/scheduler.h"
#include "tools/support/files/characters.h"
#include "tools/support/files/json.h"
#include "tools/support/program/console.h"
#include "tools/support/program/interrupt.h"

namespace shears {
namespace {

constexpr size_t kAnswerTokens = 48;
constexpr size_t kAcknowledgementTokens = 24;
constexpr size_t kAskedTogether = 4;
// No fact is told in the rest of a chat.
constexpr double kTellingShare = 0.8;

// ---- The files

struct Query {
  std::string question;
  std::vector<std::string> answers;  // A reply that holds any of them is right.
  size_t paragraph = 0;
};

struct Squad {
  std::vector<std::string> paragraphs;
  std::vector<Query> queries;
};

JsonValue read_task_json(const std::string& path) {
  TextInput input(path);
  std::string text;
  for (std::string_view piece; !(piece = read_within_limit(input)).empty();) text += piece;
  return JsonValue::parse(text, input.name());
}

std::string read_answer(const JsonValue& answer) {
  if (trimmed(answer.string()).empty()) answer.refuse("an answer cannot be blank");
  return lower_case(trimmed(answer.string()));
}

// Questions that have no answer, as SQuAD 2.0 has them, are left out.
Squad read_squad(const std::string& path, size_t skip_articles) {
  Squad squad;
  const std::vector<JsonValue> articles = read_task_json(path)["data"].elements(limits::kTaskItems);
  for (size_t i = skip_articles; i < articles.size(); ++i) {
    for (const JsonValue& paragraph : articles[i]["paragraphs"].elements(limits::kTaskItems)) {
      for (const JsonValue& given : paragraph["qas"].elements(limits::kTaskItems)) {
        Query query{std::string(trimmed(given["question"].string())), {}, squad.paragraphs.size()};
        for (const JsonValue& answer : given["answers"].elements()) {
          query.answers.push_back(read_answer(answer["text"]));
        }
        if (!query.answers.empty()) squad.queries.push_back(std::move(query));
      }
      squad.paragraphs.push_back(paragraph["context"].string());
    }
  }
  if (!squad.queries.empty()) return squad;
  throw Failure(path + " has no question with an answer" +
                (skip_articles > 0 ? " after the articles that are skipped" : ""));
}

// ---- The engine

// Its first conversation reads what all questions share, and each is asked of a copy.
class Asker {
 public:
  explicit Asker(const EngineFlags& flags)
      : model_(flags.open_model()),
        engine_(flags.create_engine(
            model_.get(), {.conversations = 1 + kAskedTogether, .turns = {.reasoning = false}})),
        scheduler_(engine_.get()),
        keep_(flags.keep()) {}

  bool is_raw() const { return TurnStyle().is_raw(model_.get()); }
  size_t tokens_in(std::string_view text) const {
    size_t count = 0;
    call(shears_tokenize, engine_.get(), text.data(), text.size(), 0U, nullptr, size_t{0}, &count);
    return count;
  }

  void clear() {
    call(shears_clear, engine_.conversation());
    check(attempt(shears_pin, engine_.conversation(), keep_), "--keep");
  }
  void read(Request request) {
    request.sampling.options.temperature = 0;
    request.sampling.max_tokens = kAcknowledgementTokens;
    Collector ignored;
    scheduler_.run(request, ignored);
    throw_if_interrupted();
    progress_.show(0, 0, "%ju tokens read",
                   uintmax_t{statistics_of(engine_.conversation()).position});
  }

  // `request_for(query)` gives what follows the shared text.
  template <class RequestFor>
  AnswerRow ask(std::string name, std::span<const Query> queries, RequestFor request_for) {
    AnswerRow row{std::move(name), statistics_of(engine_.conversation()).position};
    for (size_t first = 0; first < queries.size(); first += kAskedTogether) {
      const size_t count = std::min(kAskedTogether, queries.size() - first);
      const std::span<Slot> slots = scheduler_.slots().subspan(1, count);
      std::vector<Request> requests(count);
      std::vector<Collector> replies(count);
      for (size_t i = 0; i < count; ++i) {
        requests[i] = request_for(queries[first + i]);
        requests[i].sampling.options.temperature = 0;
        requests[i].sampling.max_tokens = kAnswerTokens;
        call(shears_copy, slots[i].conversation(), engine_.conversation());
        slots[i].start(requests[i], replies[i]);
      }
      for (; std::ranges::any_of(slots, &Slot::is_reading); throw_if_interrupted()) {
        scheduler_.read_chunk();
      }
      while (scheduler_.decode()) throw_if_interrupted();
      for (size_t i = 0; i < count; ++i) {
        const std::string reply = lower_case(replies[i].text);
        const auto is_given = [&](const std::string& answer) {
          return reply.find(answer) != std::string::npos;
        };
        const Query& query = queries[first + i];
        row.replies.push_back({query.question, replies[i].text,
                               std::ranges::any_of(query.answers, is_given),
                               slots[i].recalled_tokens()});
      }
      progress_.show(first + count, queries.size(), "%s: %zu of %zu right", row.name.c_str(),
                     row.right(), first + count);
    }
    return row;
  }

 private:
  ModelHandle model_;
  EngineHandle engine_;
  Scheduler scheduler_;
  size_t keep_;
  Progress progress_;
};

}  // namespace

size_t AnswerRow::right() const { return std::ranges::count(replies, true, &Reply::is_right); }

std::vector<AnswerRow> answer_about_document(const EngineFlags& flags, const std::string& path,
                                             const AnsweringOptions& options, size_t items) {
  const Squad squad = read_squad(path, options.skip_articles);
  std::vector<Query> queries(std::min(items, squad.queries.size()));
  for (size_t i = 0; i < queries.size(); ++i) {
    queries[i] =
        squad.queries[static_cast<size_t>(uint64_t{i} * squad.queries.size() / queries.size())];
  }
  std::string document;
  for (const std::string& paragraph : squad.paragraphs) {
    document += (document.empty() ? "" : "\n\n") + paragraph;
  }

  Asker asker(flags);
  std::vector<AnswerRow> rows;
  for (const std::string& way : options.ways) {
    asker.clear();
    if (way == "document") asker.read({Request::Goal::end_document, {{SHEARS_USER, document}}});
    rows.push_back(asker.ask(way, queries, [&](const Query& query) {
      Request request{.question = lead_to_question(query.question, asker.is_raw())};
      if (way == "paragraph") request.messages = {{SHEARS_USER, squad.paragraphs[query.paragraph]}};
      if (way == "skim") {
        PassageSearch search(query.question);
        search.feed(0, document);
        request.messages = {{SHEARS_USER, search.finish().text}};
      }
      return request;
    }));
  }
  return rows;
}

// In the other talk, the user asks about a paragraph, and that is the assistant's reply.
std::vector<AnswerRow> answer_about_chat(const EngineFlags& flags, const std::string& path,
                                         const AnsweringOptions& options,
                                         std::span<const size_t> lengths) {
  const JsonValue file = read_task_json(path);
  std::vector<std::string> statements;
  std::vector<std::pair<std::string, std::vector<Query>>> kinds = {{"facts", {}},
                                                                   {"corrected", {}}};
  std::vector<std::string> corrections;
  for (auto& [kind, queries] : kinds) {
    if (kind == "corrected" && file[kind].is_null()) continue;
    std::vector<std::string> said;
    for (const JsonValue& fact : file[kind].elements(limits::kTaskItems)) {
      said.push_back(fact["said"].string());
      if (kind == "corrected") corrections.push_back(fact["later"].string());
      queries.push_back({fact["question"].string(), {read_answer(fact["answer"])}});
    }
    statements.insert(statements.begin(), said.begin(), said.end());
  }
  statements.insert(statements.end(), corrections.begin(), corrections.end());
  if (statements.empty()) throw Failure(path + " has no facts");
  Squad talk = read_squad(*options.talk, options.skip_articles);
  const auto repeats = [](const Query& a, const Query& b) { return a.paragraph == b.paragraph; };
  talk.queries.erase(std::unique(talk.queries.begin(), talk.queries.end(), repeats),
                     talk.queries.end());

  Asker asker(flags);
  std::vector<AnswerRow> rows;
  for (const size_t length : lengths) {
    asker.clear();
    size_t talked = 0;
    size_t exchanges = 0;
    const auto talk_up_to = [&](double share) {
      while (static_cast<double>(talked) < share * static_cast<double>(length)) {
        const Query& query = talk.queries[exchanges++ % talk.queries.size()];
        const std::string& reply = talk.paragraphs[query.paragraph];
        asker.read({Request::Goal::end_document,
                    {{SHEARS_USER, query.question}, {SHEARS_ASSISTANT, reply}}});
        talked += std::max<size_t>(asker.tokens_in(query.question + reply), 1);
      }
    };
    for (size_t i = 0; i < statements.size(); ++i) {
      talk_up_to(kTellingShare * static_cast<double>(i) / static_cast<double>(statements.size()));
      asker.read({.messages = {{SHEARS_USER, statements[i]}}});
    }
    talk_up_to(1);
    for (const auto& [kind, queries] : kinds) {
      if (queries.empty()) continue;
      rows.push_back(asker.ask(kind, queries, [](const Query& query) {
        return Request{.messages = {{SHEARS_USER, query.question}}};
      }));
    }
  }
  return rows;
}

}  // namespace shears
