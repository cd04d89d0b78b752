#include "runtime/decode/engine.h"

#include <algorithm>
#include <cinttypes>
#include <new>

#include "runtime/base/assert.h"
#include "runtime/base/finite.h"
#include "runtime/base/limits.h"
#include "runtime/decode/onednn.h"

namespace shears {
namespace {

size_t logit_rows_of(const Run& run) {
  if (run.logits == Logits::all) return run.tokens.size();
  return run.logits == Logits::none ? 0 : 1;
}

Status check_count(const char* name, size_t value, size_t max) {
  if (value >= 1 && value <= max) return {};
  return fail(Code::bad_argument, "%s is %zu; it must be from 1 to %zu", name, value, max);
}

// The engine's own object comes first in its block.
void* take_engine(Arena& arena) {
  return arena.charge_to(Category::scratch).take<std::byte>(sizeof(Engine)).data();
}

}  // namespace

// ---- Set-up. One constructor lays an engine out for the plan and for real, so they cannot differ.

Status Plan::check_addressable() const {
  if (Checked(block_bytes).at_most(PTRDIFF_MAX)) return {};
  return fail(
      Code::out_of_memory,
      "these options need a block of %" PRIu64
      " bytes, and a %zu-bit program can address one of %td; take a smaller budget or model",
      block_bytes, 8 * sizeof(void*), PTRDIFF_MAX);
}

Status Plan::check_block(std::span<const std::byte> block) const {
  if (block.size() < block_bytes) {
    return fail(Code::out_of_memory, "the block has %zu bytes; the plan needs %" PRIu64,
                block.size(), block_bytes);
  }
  if (reinterpret_cast<uintptr_t>(block.data()) % Arena::kAlignment != 0) {
    return fail(Code::bad_argument, "the block is not aligned to %zu bytes", Arena::kAlignment);
  }
  return {};
}

struct Engine::Inputs {
  const Model& model;
  const EngineOptions& options;
  Budget budget;
  Vocabulary vocabulary;
  const ChatFormat* chat_format;

  // What must stay resident beside the block. Per-layer embeddings lie between the two parts.
  std::array<std::span<const std::byte>, 2> mapped() const {
    const std::span<const std::byte> file = model.file().bytes();
    const std::span<const std::byte> table = model.tensor(Role::layer_embedding).bytes;
    if (options.repack) return {};
    if (file.empty() || table.empty()) return {file};
    const auto before = static_cast<size_t>(table.data() - file.data());
    return {file.first(before), file.subspan(before + table.size())};
  }
  uint64_t mapped_bytes() const {
    const auto [first, second] = mapped();
    const size_t table =
        std::min(model.tensor(Role::layer_embedding).bytes.size(), model.file().bytes().size());
    // The parts bring the table's two ends with them.
    const size_t of_table =
        LayerEmbedding::kResidentBytes + (options.repack ? 0 : 2 * kHugePageBytes);
    return first.size() + second.size() + std::min(table, of_table);
  }
};

Result<Engine::Inputs> Engine::check(const Model& model, const EngineOptions& options) {
  SHEARS_TRY(check_count("the number of threads", options.threads, limits::kThreads));
  if (options.threads > max_threads()) {
    return fail(Code::unsupported, "this build leaves out OpenMP, so it runs one thread, not %zu",
                options.threads);
  }
  SHEARS_TRY(check_count("the chunk size", options.chunk, limits::kChunk));
  SHEARS_TRY(
      check_count("the number of conversations", options.conversations, limits::kConversations));
  SHEARS_TRY(check_count("the room for questions", std::max<size_t>(options.question_tokens, 1),
                         limits::kQuestions * limits::kQuestionTokens));
  SHEARS_TRY(check_count("the history's length", std::max<size_t>(options.history_tokens, 1),
                         limits::kHistory));
  if (options.kernels == nullptr) return fail(Code::bad_argument, "the engine has no kernels");
  if (options.onednn) SHEARS_TRY(check_built_with_onednn());
  SHEARS_LET(budget, Budget::split(model.shape(), options.cache));
  SHEARS_LET(vocabulary, Vocabulary::read(model.gguf()));
  SHEARS_LET(chat_format, choose_chat_format(vocabulary.chat_template(), options.chat));
  return Inputs{model, options, budget, vocabulary, chat_format};
}

Engine::Engine(Arena& arena, const Inputs& inputs)
    : chunk_(inputs.options.chunk),
      logit_rows_(inputs.options.logit_rows(inputs.model.shape())),
      goes_by_steps_(inputs.options.all_logits && inputs.model.shape().shared_layers > 0),
      decoder_(arena, inputs.model, inputs.budget, inputs.options),
      runs_(arena.take<Decoder::Run>(inputs.options.conversations)),
      tokenizer_(arena.charge_to(Category::tokenizer), inputs.vocabulary),
      chat_(arena, inputs.vocabulary, inputs.chat_format),
      encoder_(arena.charge_to(Category::text)),
      sampler_scratch_(arena.charge_to(Category::sampling), inputs.vocabulary.size()) {
  sequences_ = arena.take_each<Sequence>(inputs.options.conversations, [&](size_t) {
    return Sequence(arena, inputs.model.shape(), inputs.budget, inputs.options.question_tokens);
  });
  const size_t copies = inputs.options.has_checkpoints() ? inputs.options.conversations : 0;
  checkpoints_ = arena.charge_to(Category::checkpoint).take_each<Sequence>(copies, [&](size_t) {
    return Sequence(arena, inputs.model.shape(), inputs.budget, inputs.options.question_tokens,
                    Category::checkpoint);
  });
}

Status Engine::build(const Inputs& inputs) {
  if (inputs.options.onednn) SHEARS_TRY(load_onednn());
  SHEARS_TRY(tokenizer_.build(inputs.vocabulary));
  chat_.build(inputs.vocabulary, tokenizer_);
  SHEARS_TRY(encoder_.build(tokenizer_));
  SHEARS_TRY(decoder_.build(inputs.model));
  inputs.model.file().release(inputs.model.file().bytes());
  for (Sequence& sequence : sequences_) {
    sequence.cache().clear();
    SHEARS_TRY(sequence.sampler().reset({}));
  }
  return {};
}

Result<Plan> Engine::plan(const Model& model, const EngineOptions& options) {
  SHEARS_LET(inputs, check(model, options));
  Arena arena;
  take_engine(arena);
  const Engine measured(arena, inputs);
  Plan plan{.block_bytes = arena.used().value(), .mapped_bytes = inputs.mapped_bytes()};
  for (size_t i = 0; i < kCategories; ++i) {
    plan.categories[i] = arena.used(static_cast<Category>(i)).value();
  }
  SHEARS_TRY(plan.check_addressable());
  return plan;
}

Result<Engine::Handle> Engine::create(const Model& model, const EngineOptions& options,
                                      std::span<std::byte> block) {
  SHEARS_LET(needs, plan(model, options));
  SHEARS_TRY(needs.check_block(block));
  block = block.first(static_cast<size_t>(needs.block_bytes));

  SHEARS_LET(inputs, check(model, options));
  Arena arena(block);
  void* place = take_engine(arena);
  const uint64_t weights_end = arena.used().value() + needs.bytes(Category::weights);
  Handle engine(new (place) Engine(arena, inputs), Destroy{GapGuard(block)});
  SHEARS_TRY(engine->build(inputs));

  // From here on, resident memory does not change. Loading has touched the weights.
  touch_for_writing(block.subspan(static_cast<size_t>(weights_end)));
  if (options.lock) SHEARS_TRY(engine->lock_.hold(block));
  for (const std::span<const std::byte> part : inputs.mapped()) {
    touch_for_reading(part);
    // Other engines may share them, so they stay locked.
    if (options.lock) SHEARS_TRY(lock_pages(part));
  }
  return engine;
}

// ---- Running

size_t Engine::max_tokens(const Sequence& sequence) const {
  const uint64_t position = sequence.cache().position();
  return to_size(std::min<uint64_t>({chunk_, sequence.questions_.tokens_until_due(position),
                                     sequence.cache().tokens_in_round(),
                                     goes_by_steps_ ? kStep - position % kStep : chunk_}));
}

Status Engine::forward(std::span<const Run> runs, Probe* probe) {
  SHEARS_TRY(check(runs));
  drop_draft();
  for (size_t i = 0; i < runs.size(); ++i) {
    Sequence& sequence = *runs[i].sequence;
    if (sequence.questions().due(sequence.cache().position())) {
      decoder_.ask(sequence.cache(), sequence.questions());
    }
    runs_[i] = {&sequence.cache(), runs[i].tokens, logit_rows_of(runs[i])};
    sequence.logits_position_ = Sequence::kNoLogits;
    sequence.remember(runs[i].tokens);
  }
  decoder_.forward(runs_.first(runs.size()), probe);
  return hand_out_logits(runs);
}

// Questions are asked only before a pass.
size_t Engine::max_draft(const Sequence& sequence) const {
  const Cache& cache = sequence.cache();
  if (cache.room() == 0 || sequence.questions_.due(cache.position())) return 0;
  const uint64_t tokens = std::min<uint64_t>(max_tokens(sequence), cache.room());
  return to_size(std::min<uint64_t>(decoder_.speculation().room_in(cache), tokens - 1));
}

Status Engine::speculate(Sequence& sequence, std::span<const Token> tokens) {
  SHEARS_ASSERT(tokens.size() > 1 && tokens.size() <= 1 + max_draft(sequence));
  SHEARS_TRY(check(Run{&sequence, tokens}));
  drop_draft();
  sequence.logits_position_ = Sequence::kNoLogits;
  sequence.remember(tokens.first(1));
  const Decoder::Run pass{&sequence.cache(), tokens, tokens.size(), /*has_draft=*/true};
  decoder_.forward({&pass, 1}, nullptr);
  const Run real{&sequence, tokens.first(1), Logits::deferred};
  SHEARS_TRY(hand_out_logits({&real, 1}));
  draft_ = {
      .sequence = &sequence, .size = tokens.size(), .next = 1, .pass = decoder_.output().pass()};
  std::ranges::copy(tokens, draft_.tokens.begin());
  return {};
}

bool Engine::accept(Sequence& sequence, Token token) {
  const size_t row = draft_.next;
  if (draft_.sequence != &sequence || row == draft_.size || draft_.tokens[row] != token ||
      draft_.pass != decoder_.output().pass() || !decoder_.output().has_finite_input(row)) {
    return false;
  }
  sequence.remember({&token, 1});
  decoder_.speculation().accept(sequence.cache(), row - 1);
  set_prediction(sequence, draft_.next++);
  return true;
}

void Engine::set_prediction(Sequence& sequence, size_t row) {
  decoder_.output().attach(row, sequence.logits_);
  sequence.logits_position_ = sequence.cache().position();
}

Status Engine::drop_prediction(Sequence& sequence) {
  sequence.logits_position_ = Sequence::kNoLogits;
  return fail(Code::not_finite,
              "the model computed NaN or infinity by position %" PRIu64
              "; its weights may be damaged",
              sequence.cache().position() - 1);
}

Status Engine::complete_logits(Sequence& sequence) {
  if (!sequence.has_prediction() || decoder_.output().complete(sequence.logits_)) return {};
  return drop_prediction(sequence);
}

Status Engine::feed(Sequence& sequence, std::span<const Token> tokens) {
  SHEARS_TRY(check(Run{&sequence, tokens}));
  return read(sequence, tokens, Logits::last);
}

std::span<Token> Engine::room_to_pin(Sequence& sequence) {
  return sequence.late_tokens_.subspan(sequence.cache().late_pins());
}

Status Engine::read_and_pin(Sequence& sequence, size_t count) {
  Cache& cache = sequence.cache();
  const uint64_t start = cache.position();
  const size_t place = to_size(std::min<uint64_t>(start, cache.pinned()));
  SHEARS_TRY(cache.check_room_to_pin(place + count));
  SHEARS_TRY(cache.check_room(count));
  std::span<const Token> tokens = room_to_pin(sequence).first(count);
  if (start == place) {
    SHEARS_TRY(cache.pin(place + count));
    return read(sequence, tokens, Logits::none);
  }
  cache.expect_pins(count);
  // No eviction comes within a step.
  while (!tokens.empty()) {
    const size_t size = std::min<size_t>(tokens.size(), kStep - cache.position() % kStep);
    SHEARS_TRY(read(sequence, tokens.first(size), Logits::none));
    cache.pin_newest(size);
    tokens = tokens.subspan(size);
  }
  decoder_.place_late_pin(cache, static_cast<int64_t>(place - start));
  return {};
}

Status Engine::reset_to_pinned(Sequence& sequence) {
  Cache& cache = sequence.cache();
  const size_t pins = to_size(std::min<uint64_t>(cache.position(), cache.asked_pins()));
  const size_t late_pins = cache.late_pins();
  cache.reset_to_pinned();
  sequence.questions().clear();
  sequence.restart_sampler();
  const auto lost = sequence.first_tokens_.first(pins).subspan(to_size(cache.position()));
  SHEARS_TRY(read(sequence, lost, Logits::none));
  return late_pins == 0 ? Status() : read_and_pin(sequence, late_pins);
}

Status Engine::read(Sequence& sequence, std::span<const Token> tokens, Logits logits) {
  while (!tokens.empty()) {
    const size_t max = max_tokens(sequence);
    const bool last = tokens.size() <= max;
    const Run run{&sequence, last ? tokens : tokens.first(max), last ? logits : Logits::none};
    SHEARS_TRY(forward({&run, 1}));
    tokens = tokens.subspan(run.tokens.size());
  }
  return {};
}

Result<Token> Engine::sample(Sequence& sequence, const TokenFilter* filter, LogitBiases biases) {
  if (!sequence.has_prediction()) {
    return fail(Code::bad_argument, "there are no logits to sample from: feed a token first");
  }
  const Draw draw{tokenizer_.size(), tokenizer_.end_tokens(), sampler_scratch_, filter, biases};
  if (!decoder_.output().compute_for(sequence.logits_, sequence.sampler(), draw)) {
    return drop_prediction(sequence);
  }
  const Token token = sequence.sampler().sample(sequence.known_logits(), draw);
  if (token != kNoToken) return token;
  return fail(Code::unsupported, "the model has no token for any byte that the automaton allows");
}

Status Engine::check(const Run& run) const {
  const auto is_it = [&](const Sequence& own) { return &own == run.sequence; };
  if (std::ranges::none_of(sequences_, is_it)) {
    return fail(Code::bad_argument, "the conversation belongs to another engine");
  }
  if (run.tokens.empty()) return fail(Code::bad_argument, "there are no tokens to read");
  SHEARS_TRY(check_tokens(run.tokens, shape().vocabulary));
  return run.sequence->cache().check_room(run.tokens.size());
}

Status Engine::check(std::span<const Run> runs) const {
  size_t tokens = 0;
  size_t logit_rows = 0;
  for (size_t i = 0; i < runs.size(); ++i) {
    SHEARS_TRY(check(runs[i]));
    if (std::ranges::count(runs.first(i), runs[i].sequence, &Run::sequence) > 0) {
      return fail(Code::bad_argument, "two runs of one pass have the same conversation");
    }
    if (runs[i].tokens.size() > max_tokens(*runs[i].sequence)) {
      return fail(Code::bad_argument, "a run has %zu tokens; its conversation can now take %zu",
                  runs[i].tokens.size(), max_tokens(*runs[i].sequence));
    }
    if (shape().shared_layers > 0 &&
        logit_rows_of(runs[i]) > kStep - runs[i].sequence->cache().position() % kStep) {
      return fail(Code::bad_argument,
                  "this model has layers that share keys and values, so a run that asks for all "
                  "logits must not cross an eviction step");
    }
    tokens += runs[i].tokens.size();
    logit_rows += logit_rows_of(runs[i]);
  }
  if (tokens == 0 || tokens > chunk_) {
    return fail(Code::bad_argument, "the pass has %zu tokens; it must have from 1 to %zu", tokens,
                chunk_);
  }
  if (logit_rows > logit_rows_) {
    return fail(Code::bad_argument, "the pass asks for %zu rows of logits; the plan has %zu",
                logit_rows, logit_rows_);
  }
  return {};
}

Status Engine::hand_out_logits(std::span<const Run> runs) {
  OutputLayer& output = decoder_.output();
  Status status;
  size_t row = 0;
  for (const Run& run : runs) {
    if (run.logits == Logits::none) continue;
    const size_t first = std::exchange(row, row + logit_rows_of(run));
    set_prediction(*run.sequence, row - 1);
    bool finite = run.logits == Logits::deferred ? output.has_finite_input(first)
                                                 : output.complete(run.sequence->logits_);
    for (size_t i = first; i + 1 < row; ++i) finite &= all_finite(logits(i));
    if (!finite) status = drop_prediction(*run.sequence);
  }
  return status;
}

}  // namespace shears
