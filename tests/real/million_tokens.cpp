// Streams a million tokens through one chat, with the defaults of `shears chat`.
//
// The earlier books are repeated as needed, and a question follows each part of them, so that
// recall and drafts run too. The last is read in turns by that conversation and by a
// new one, so that their speeds and perplexities can be compared on a noisy machine.
#include <unistd.h>

#include <cinttypes>
#include <cmath>
#include <cstdio>
#include <fstream>
#include <sstream>

#include "runtime/base/stopwatch.h"
#include "tests/support/allocations.h"
#include "tools/lab/measure/loaded_engine.h"
#include "tools/lab/measure/prediction.h"
#include "tools/support/engine/api.h"
#include "tools/support/engine/engine_flags.h"
#include "tools/support/program/command.h"

namespace shears {
namespace {

constexpr uint64_t kTokens = 1'000'000;
// Until its largest heads are full, the new conversation has less to attend to.
constexpr size_t kUntimedTokens = 16'384;

std::string read_book(const char* path) {
  std::ostringstream text;
  if (!(text << std::ifstream(path).rdbuf())) throw Failure(std::string("cannot read ") + path);
  return text.str();
}

size_t resident_kib() {
  size_t all_pages = 0;
  size_t pages = 0;
  std::ifstream("/proc/self/statm") >> all_pages >> pages;
  return pages * sysconf(_SC_PAGESIZE) / 1024;
}

template <class Work>
size_t allocations_in(Work work) {
  const size_t before = allocation_count();
  work();
  return allocation_count() - before;
}

std::vector<Token> tokens_of(const LoadedEngine& engine, const std::string& text) {
  std::vector<Token> tokens(text.size());
  size_t count = 0;
  call(shears_tokenize, engine.handle(), text.data(), text.size(), 0, tokens.data(), tokens.size(),
       &count);
  tokens.resize(count);
  return tokens;
}

// Feeds the text until it ends, or the conversation has `goal` tokens.
void stream(shears_conversation* conversation, std::string_view text, uint64_t goal) {
  constexpr size_t kPartBytes = 32 << 10;
  constexpr int kReplyTokens = 48;
  constexpr const char* kQuestion = "\n\n" SHEARS_QUESTION_LEAD "Who opened the door of the house?";
  while (!text.empty() && statistics_of(conversation).position < goal) {
    const std::string_view part = text.substr(0, kPartBytes);
    text.remove_prefix(part.size());
    call(shears_begin_turn, conversation, SHEARS_USER);
    call(shears_feed_text, conversation, part.data(), part.size(), 0);
    call(shears_feed_text, conversation, kQuestion, SHEARS_TERMINATED, 0);
    call(shears_begin_turn, conversation, SHEARS_ASSISTANT);
    auto piece = sized<shears_piece>();
    for (int i = 0; piece.stop == SHEARS_STOP_NONE; ++i) {
      call(i < kReplyTokens ? shears_generate : shears_end_reply, conversation, &piece);
    }
  }
}

// Reads all that waits, so that the engine can be given tokens directly.
void open_users_turn(shears_conversation* conversation) {
  const float* logits = nullptr;
  call(shears_begin_turn, conversation, SHEARS_USER);
  call(shears_logits, conversation, &logits);
}

struct Score {
  double loss = 0;
  double seconds = 0;
};

std::array<Score, 2> read_in_turns(const LoadedEngine& engine, std::span<const Token> book) {
  std::array<Score, 2> scores{};
  for (size_t at = 0, size = 0; at + 1 < book.size(); at += size) {
    size = std::min({engine->max_tokens(engine.sequence(0)), engine->max_tokens(engine.sequence(1)),
                     engine->chunk(), book.size() - 1 - at});
    const auto chunk = book.subspan(at, size);
    for (size_t i = 0; i < scores.size(); ++i) {
      const Run run{&engine.sequence(i), chunk, Logits::all};
      const Stopwatch watch;
      check(engine->forward({&run, 1}));
      if (at >= kUntimedTokens) scores[i].seconds += watch.seconds();
      for (size_t row = 0; row < chunk.size(); ++row) {
        scores[i].loss -= Prediction(engine->logits(row)).log_probability(book[at + row + 1]);
      }
    }
  }
  return scores;
}

void endure(const char* path, size_t threads, std::span<char*> book_paths) {
  std::vector<std::string> books;
  for (const char* book : book_paths) books.push_back(read_book(book));
  const Model model = open_model(path);
  EngineFlags flags;
  flags.options.threads = threads;
  const Needs needs{.workload = SHEARS_FOR_CHAT, .conversations = 2};
  shears_resolution resolution;
  const LoadedEngine engine(model,
                            resolved_options(flags, model, needs, resolution, /*all_logits=*/true));
  shears_conversation* conversation = shears_engine_conversation(engine.handle(), 0);
  const std::vector<Token> last = tokens_of(engine, books.back());
  books.pop_back();

  size_t allocations = 0;
  size_t first_kib = 0;
  const uint64_t goal = kTokens - std::min<uint64_t>(kTokens, last.size());
  for (size_t i = 0; statistics_of(conversation).position < goal; ++i) {
    allocations += allocations_in([&] { stream(conversation, books[i % books.size()], goal); });
    std::printf("%" PRIu64 " tokens, %zu KiB, %zu allocations\n",
                statistics_of(conversation).position, resident_kib(), allocations);
    std::fflush(stdout);
    if (i == 0) first_kib = resident_kib();
  }
  std::array<Score, 2> scores{};
  allocations += allocations_in([&] {
    for (const size_t i : {0, 1}) open_users_turn(shears_engine_conversation(engine.handle(), i));
    scores = read_in_turns(engine, last);
  });

  const auto [old, fresh] = scores;
  const auto perplexity = [&](Score score) {
    return std::exp(score.loss / static_cast<double>(last.size() - 1));
  };
  std::printf("%" PRIu64 " tokens, %zu KiB, %zu allocations\n",
              statistics_of(conversation).position, resident_kib(), allocations);
  std::printf("The last book: perplexity %.3f, and %.3f alone; %.3f times the speed\n",
              perplexity(old), perplexity(fresh), fresh.seconds / old.seconds);
  const shears_statistics now = statistics_of(conversation);
  std::printf("%" PRIu64 " tokens were recalled, and %" PRIu64 " drafted\n", now.recalled_tokens,
              now.drafted_tokens);
  if (now.recalled_tokens == 0 || now.drafted_tokens == 0)
    throw Failure("recall or drafts never ran");
  if (allocations > 0) throw Failure("it allocated");
  if (resident_kib() > first_kib + 256) throw Failure("resident memory grew");
  if (std::abs(perplexity(old) / perplexity(fresh) - 1) > 0.02)
    throw Failure("the perplexities differ by more than 2%");
}

}  // namespace
}  // namespace shears

int main(int argc, char** argv) {
  return shears::exit_status_of([&] {
    if (argc < 5) throw shears::UsageError("give MODEL THREADS BOOK... LAST_BOOK");
    shears::endure(argv[1], std::stoul(argv[2]), {argv + 3, argv + argc});
  });
}
