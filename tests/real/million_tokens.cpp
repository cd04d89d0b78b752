// Streams a million tokens through one conversation, at the default budget.
//
// The earlier books are repeated as needed. The last is read in turns by that conversation and by a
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
  while (!text.empty() && statistics_of(conversation).position < goal) {
    const std::string_view piece = text.substr(0, 4096);
    call(shears_feed_text, conversation, piece.data(), piece.size(), 0);
    text.remove_prefix(piece.size());
  }
  const float* logits = nullptr;
  call(shears_logits, conversation, &logits);
}

struct Score {
  double loss = 0;
  double seconds = 0;
};

std::array<Score, 2> read_in_turns(const LoadedEngine& engine, std::span<const Token> book) {
  std::array<Score, 2> scores{};
  for (size_t at = 0; at + 1 < book.size(); at += engine->chunk()) {
    const auto chunk = book.subspan(at, std::min(engine->chunk(), book.size() - 1 - at));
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
  const LoadedEngine engine(model, options_for_tokens(flags, model, 2, /*all_logits=*/true));
  shears_conversation* conversation = shears_engine_conversation(engine.handle(), 0);
  const std::vector<Token> last = tokens_of(engine, books.back());
  books.pop_back();

  size_t allocations = 0;
  size_t first_kib = 0;
  const uint64_t goal = kTokens - std::min<uint64_t>(kTokens, last.size());
  for (size_t i = 0; statistics_of(conversation).position < goal; ++i) {
    allocations += allocations_in([&] { stream(conversation, books[i % books.size()], goal); });
    std::printf("%" PRIu64 " tokens, %zu KiB\n", statistics_of(conversation).position,
                resident_kib());
    std::fflush(stdout);
    if (i == 0) first_kib = resident_kib();
  }
  std::array<Score, 2> scores{};
  allocations += allocations_in([&] { scores = read_in_turns(engine, last); });

  const auto [old, fresh] = scores;
  const auto perplexity = [&](Score score) {
    return std::exp(score.loss / static_cast<double>(last.size() - 1));
  };
  std::printf("%" PRIu64 " tokens, %zu KiB, %zu allocations\n",
              statistics_of(conversation).position, resident_kib(), allocations);
  std::printf("The last book: perplexity %.3f, and %.3f alone; %.3f times the speed\n",
              perplexity(old), perplexity(fresh), fresh.seconds / old.seconds);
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
