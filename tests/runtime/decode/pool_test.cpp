// The pool: its shares, its coarse slots and its summaries.
#include <doctest/doctest.h>

#include <complex>
#include <numeric>

#include "runtime/cache/coder.h"
#include "runtime/cache/summary.h"
#include "tests/support/against_naive.h"
#include "tests/support/tested_kernels.h"

namespace shears {
namespace {

TinyOptions with_context(TinyOptions options, size_t trained_context, size_t head_size = 16) {
  options.shape.trained_context = trained_context;
  options.shape.head_size = head_size;
  return options;
}

EngineOptions pool_of(size_t budget) { return {.cache = {.budget = budget, .pooled = true}}; }

size_t coarse_slots_in(const Cache& cache) {
  size_t slots = 0;
  for (const Head& head : cache.heads()) slots += head.coarse.live_slots();
  return slots;
}

TEST_CASE("a pool loses nothing until it is full, then coarsens, and only then evicts") {
  const TinyModel tiny(with_context({}, 2048, 64));
  const TestEngine pool(tiny, pool_of(512));
  const TestEngine whole(tiny, {.cache = {.budget = 512, .policy = find_policy("none")}});
  const Cache& cache = pool.conversation().cache();
  Numbers numbers(1);
  const std::vector<Token> first = numbers.tokens(512, kVocabulary);
  CHECK(same_bits(pool.logits_of(first, 100), whole.logits_of(first, 100)));
  CHECK(coarse_slots_in(cache) == 0);

  REQUIRE(pool->feed(pool.conversation(), numbers.tokens(128, kVocabulary)).ok());
  CHECK(cache.evicted() == 0);
  CHECK(coarse_slots_in(cache) > 0);
  CHECK(cache.heads()[0].precise.slots() > kMinBudget);

  REQUIRE(pool->feed(pool.conversation(), numbers.tokens(1400, kVocabulary)).ok());
  CHECK(cache.evicted() > 0);
  CHECK(cache.position() - cache.evicted() > 512 * 3 / 2);
}

TEST_CASE("a pool counts no hits until it is nearly full") {
  for (const auto& [type, uncounted] :
       {std::pair(std::optional<SlotType>(), 384), {SlotType::q8, 256}}) {
    EngineOptions options = pool_of(512);
    options.cache.key_type = type;
    const TestEngine engine(TinyModel(with_context({}, 2048)), options);
    const auto has_hits_after = [&](size_t tokens) {
      REQUIRE(engine->feed(engine.conversation(), Numbers(1).tokens(tokens, kVocabulary)).ok());
      return std::ranges::max(engine.conversation().cache().heads()[0].precise.short_counts()) > 0;
    };
    CHECK_FALSE(has_hits_after(uncounted));
    CHECK(has_hits_after(kStep));
  }
}

TEST_CASE("a pool takes no more bytes than fixed heads, and with types given holds no more slots") {
  const TinyModel tiny(with_context({}, 2048, 64));
  const std::vector<std::byte> file = tiny.bytes();
  const Shape shape = unwrap(Model::view(file)).shape();
  CHECK(Budget::split(shape, {.pooled = true})->bytes() <= Budget::split(shape, {})->bytes());
  CHECK(Budget::split(shape, {.pooled = true})->lossless_tokens() == kDefaultBudget);
  for (uint64_t bytes = 20'000; bytes < 90'000; bytes += 997) {
    CHECK(Budget::split(shape, {.kv_bytes = bytes, .pooled = true})->bytes() <= bytes);
  }

  EngineOptions options = pool_of(106);
  options.cache.key_type = options.cache.value_type = SlotType::f16;
  const TestEngine engine(tiny, options);
  REQUIRE(engine->feed(engine.conversation(), Numbers(1).tokens(600, kVocabulary)).ok());
  size_t slots = 0;
  for (const Head& head : engine.conversation().cache().heads()) slots += head.slots();
  CHECK(slots == 4 * 104);
  CHECK(coarse_slots_in(engine.conversation().cache()) == 0);
}

TEST_CASE("with no profile, a head that the model ignores gives its slots to the others") {
  TinyModel tiny(with_context({}, 1024));
  for (size_t i = 0; i < kTinyShape.width * 32; ++i) {
    tiny.tensor(Role::attention_output, 1).at(i / 32, i % 32) *= 1e-3F;
  }
  const TestEngine engine(tiny, pool_of(128));
  REQUIRE(engine->feed(engine.conversation(), Numbers(1).tokens(900, kVocabulary)).ok());
  const std::span<const Head> heads = engine.conversation().cache().heads();
  CHECK(heads[2].slots() == kMinBudget);
  CHECK(std::ranges::max(heads, {}, &Head::slots).slots() > 200);
}

TEST_CASE("a profile of version 1 moves the shares of a pool toward its curves") {
  const TinyModel tiny(with_context({}, 1024));
  const std::vector<std::byte> file = tiny.bytes();
  const auto slots_of_first = [&](const std::vector<float>& needs) {
    const MadeProfile made(unwrap(Model::view(file)), made_errors(needs, {1024}));
    EngineOptions options = pool_of(128);
    options.cache.profile = made.profile;
    const TestEngine engine(tiny, options);
    REQUIRE(engine->feed(engine.conversation(), Numbers(1).tokens(900, kVocabulary)).ok());
    return engine.conversation().cache().heads()[0].slots();
  };
  CHECK(slots_of_first({100, 1, 1, 1}) > 2 * slots_of_first({1, 100, 100, 100}));
}

TEST_CASE("a profile gives more bits to the values of the heads that it names") {
  const TinyModel tiny(with_context({}, 1024));
  const std::vector<std::byte> file = tiny.bytes();
  ProfileData data = with_retention(made_errors({1, 1, 1, 1}, {1024}), kTinyShape.head_size);
  const auto value_bits = [&] {
    const MadeProfile made(unwrap(Model::view(file)), data);
    EngineOptions options = pool_of(80);
    options.cache.profile = made.profile;
    const TestEngine engine(tiny, options);
    REQUIRE(engine->feed(engine.conversation(), Numbers(1).tokens(1000, kVocabulary)).ok());
    std::vector<size_t> bits;
    for (const Head& head : engine.conversation().cache().heads())
      bits.push_back(head.coarse.bits().values);
    return bits;
  };
  CHECK(value_bits() == std::vector<size_t>{3, 3, 3, 3});
  data.value_bits = {{2}, {0}, {1}, {0}};
  CHECK(value_bits() == std::vector<size_t>{5, 3, 4, 3});
}

TEST_CASE("a pool of exact slots matches the naive decoder, with a profile and without" * kSlow) {
  TinyOptions windowed = tiny_family(kGemma3);
  windowed.shape.window = 150;
  TinyOptions sharing = tiny_family(kGemma4);
  sharing.shape.window = 150;
  for (const auto& [family, learned] :
       {std::pair(TinyOptions{}, false), {{}, true}, {windowed, false}, {sharing, false}}) {
    const bool has_profile = learned;  // Clang 14 cannot capture a binding.
    CAPTURE(has_profile);
    const TinyModel tiny(with_context(family, 320));
    const std::vector<std::byte> file = tiny.bytes();
    const Model model = unwrap(Model::view(file));
    const ProfileData data = with_retention(made_errors({1, 9, 3, 2}, {320}), 16);
    const MadeProfile made(model, data);
    EngineOptions options = exact_cache("scissorhands", 90);
    options.cache.pooled = true;
    if (learned) options.cache.profile = made.profile;
    const TestEngine engine(tiny, options);
    const Cache& cache = engine.conversation().cache();
    REQUIRE(engine.conversation().cache().pin(7).ok());

    std::vector<PlainHead> heads = plain_heads(model.shape(), options.cache, 7);
    const std::vector<Token> tokens = Numbers(1).tokens(432, kVocabulary);
    std::vector<float> logits;
    for (size_t at = 0; at < tokens.size(); at += kStep) {
      const bool due = cache.pool().is_due_at(at);
      std::ranges::copy(engine.logits_of(std::span(tokens).subspan(at, kStep)),
                        std::back_inserter(logits));
      for (size_t i = 0; due && i < heads.size(); ++i)
        heads[i].shares[at] = {cache.heads()[i].slots(), 0};
    }
    for (size_t i = 0; i < heads.size(); ++i) {
      heads[i].policy = "pooled";
      if (!learned) continue;
      heads[i].retention.assign(data.retention[i].begin(), data.retention[i].end());
      heads[i].summary_weight = data.summary[i][0];
    }
    REQUIRE(std::ranges::max(cache.heads(), {}, &Head::slots).slots() > 80);
    // A summary is rounded to bf16, and a channel of it may go either way.
    CHECK(relative_error(logits, naive_logits(model, tokens, heads)) < 3 * kRounding);
    for (PlainHead& head : heads) head.summary_weight = 0;
    CHECK(relative_error(logits, naive_logits(model, tokens, heads)) > 0.01);
  }
}

// Follows an engine that reads a token at a time. It checks what the slots hold against the tokens'
// true keys and values, and attention against double precision on what they hold.
class SlotAuditor final : public Probe {
 public:
  using Vector = std::vector<double>;

  explicit SlotAuditor(const TestEngine& engine)
      : shape_(engine.model().shape()),
        cache_(engine.conversation().cache()),
        keys_(shape_.all_kv_heads()),
        values_(keys_) {}

  void look(Worker& /*worker*/, const LayerInput& input) override {
    const size_t size = shape_.head_size;
    const Projections& own = input.projections;
    queries_.assign(own.queries[0], own.queries[0] + shape_.heads * size);
    for (size_t i = 0; i < shape_.kv_heads; ++i) {
      const size_t head = input.layer * shape_.kv_heads + i;
      keys_[head].emplace_back(own.keys[0] + i * size, own.keys[0] + (i + 1) * size);
      values_[head].emplace_back(own.values[0] + i * size, own.values[0] + (i + 1) * size);
    }
  }

  void look_after(Worker& /*worker*/, const LayerInput& input) override {
    if (cache_.position() % 29 != 0) return;
    const LayerShape layer = shape_.layer(input.layer);
    const size_t size = layer.head_size;
    for (size_t i = 0; i < layer.kv_heads; ++i) {
      const std::vector<Slot> slots = slots_of(layer, layer.first_kv_head + i);
      for (size_t query = i * layer.group(); query < (i + 1) * layer.group(); ++query) {
        const Vector exact = attend(layer, cache_.heads_of(layer)[i], slots,
                                    {&queries_[query * size], &queries_[query * size] + size});
        const float* output = input.projections.attention_output[0] + query * size;
        output_error = std::max(output_error, distance({output, output + size}, exact));
      }
    }
  }

  double output_error = 0;
  double slot_error = 0;  // In steps of a code with the slot's bits.
  std::set<size_t> bits;
  size_t far_codes = 0;

 private:
  struct Slot {
    Vector key;
    Vector value;
    uint64_t query_position;
    bool weak;
  };

  static double distance(const Vector& vector, const Vector& exact) {
    double squares = 0;
    for (size_t i = 0; i < exact.size(); ++i) squares += std::pow(vector[i] - exact[i], 2);
    return std::sqrt(squares / std::inner_product(exact.begin(), exact.end(), exact.begin(), 0.0));
  }

  Vector rotated(const LayerShape& layer, Vector vector, uint64_t position) const {
    for (size_t i = 0; i < vector.size(); i += 2) {
      const double angle = static_cast<double>(position) * shape_.rope_frequency(layer.rope, i / 2);
      const std::complex<double> pair =
          std::complex(vector[i], vector[i + 1]) * std::polar(1.0, angle);
      vector[i] = pair.real();
      vector[i + 1] = pair.imag();
    }
    return vector;
  }

  Slot decode(const LayerShape& layer, const Bank& bank, size_t slot, uint64_t position) const {
    const Kernels& kernels = tested_kernels();
    std::vector<float> key(layer.head_size);
    std::vector<float> value(layer.head_size);
    if (bank.is_coarse()) {
      bank.coded_keys().read(slot, key.data());
      Coder(kernels, shape_, layer, bank.codebook()).decode_key(key.data(), position);
      bank.coded_values().read(slot, value.data());
      for (size_t i = 0; i < value.size(); ++i)
        value[i] += to_float(Codebook(bank.codebook()).value_means[i]);
    } else {
      read_key(bank, slot, key.data());
      hadamard_if_quantized(kernels, bank.key_type(), key.data(), key.size());
      read_value(bank, slot, value.data());
    }
    kernels.hadamard(value.data(), value.size());
    return {{key.begin(), key.end()},
            {value.begin(), value.end()},
            cache_.position(),
            bank.has_guesses() && bank.weak().has(slot)};
  }

  std::vector<Slot> slots_of(const LayerShape& layer, size_t index) {
    const Head& head = cache_.heads()[index];
    const uint64_t now = cache_.position();
    std::vector<Slot> slots;
    Head::for_each_bank(head, [&](const Bank& bank, size_t first) {
      bank.live().for_each(bank.slots(), [&](size_t at) {
        const bool pinned = first + at < cache_.pinned_in(head);
        const uint64_t position = pinned ? at : bank.key_position(at, now);
        if (layer.window && now - position >= *layer.window) return;
        Slot& slot = slots.emplace_back(decode(layer, bank, at, position));
        if (bank.far().has(at) || (pinned && now >= cache_.reach()))
          slot.query_position = cache_.reach() - 1;
        if (bank.far().has(at)) {
          // Its own position is forgotten, but its value tells which token it is.
          const auto& all = values_[index];
          const auto token =
              std::ranges::min_element(
                  all, {}, [&](const Vector& value) { return distance(slot.value, value); }) -
              all.begin();
          far_codes += bank.is_coarse() ? 1 : 0;
          return compare(layer, bank, slot, index, token, position);
        }
        compare(layer, bank, slot, index, to_size(position), position);
      });
    });
    return slots;
  }

  void compare(const LayerShape& layer, const Bank& bank, const Slot& slot, size_t head,
               size_t token, uint64_t position) {
    const CodeBits own = bank.is_coarse() ? bank.bits() : CodeBits{8, 8};
    bits.insert({own.keys, own.values});
    slot_error = std::max(
        {slot_error,
         distance(slot.key, rotated(layer, keys_[head][token], position)) * (1 << own.keys) / 4,
         distance(slot.value, values_[head][token]) * (1 << own.values) / 4});
  }

  Vector attend(const LayerShape& layer, const Head& head, const std::vector<Slot>& slots,
                const Vector& query) const {
    Vector weights;
    for (const Slot& slot : slots) {
      const Vector turned = rotated(layer, query, slot.query_position);
      weights.push_back(
          std::exp(layer.score_scale *
                   std::inner_product(turned.begin(), turned.end(), slot.key.begin(), 0.0)));
    }
    const double sum = std::accumulate(weights.begin(), weights.end(), 0.0);
    Vector output(query.size());
    Moments weak{0, 0};
    for (size_t s = 0; s < slots.size(); ++s) {
      for (size_t i = 0; i < output.size(); ++i) output[i] += weights[s] / sum * slots[s].value[i];
      const auto given = static_cast<float>(slots[s].weak ? weights[s] / sum : 0);
      weak = {weak.sum + given, weak.squares + given * given};
    }
    if (!head.precise.has_guesses()) return output;

    std::vector<float> summary;
    for (const Bfloat mean : head.precise.summary()) summary.push_back(to_float(mean));
    tested_kernels().hadamard(summary.data(), summary.size());
    const uint64_t tokens =
        std::min<uint64_t>(cache_.position() + 1, layer.window.value_or(cache_.reach()));
    const double missing = missing_attention(weak, tokens, head.live_slots());
    for (size_t i = 0; i < output.size(); ++i)
      output[i] = (output[i] + missing * summary[i]) / (1 + missing);
    return output;
  }

  const Shape& shape_;
  const Cache& cache_;
  Vector queries_;
  std::vector<std::vector<Vector>> keys_;  // [head][position], before RoPE.
  std::vector<std::vector<Vector>> values_;
};

TEST_CASE("coarse slots hold their tokens through every move, and attention reads them right" *
          kSlow) {
  TinyOptions windowed = tiny_family(kGemma3);
  windowed.shape.window = 300;
  TinyOptions one_head;
  one_head.shape.layers = one_head.shape.heads = one_head.shape.kv_heads = 1;
  std::set<size_t> bits;
  for (const auto& [family, size] : {std::pair(tiny_family(kQwen2), size_t{64}),
                                     {tiny_family(kSmolLm3), 48},
                                     {windowed, 32},
                                     {one_head, 512},
                                     {tiny_family(kPhi3), 16},
                                     {tiny_family(kGpt2), 16}}) {
    const std::string name = family.architecture->gguf_name;
    INFO(name);
    const bool learned = family.shape.has_learned_positions();
    EngineOptions options = pool_of(learned ? 64 : 80);
    options.question_tokens = 8;
    const TestEngine engine(TinyModel(with_context(family, learned ? 720 : 512, size)), options);
    Sequence& sequence = engine.conversation();
    REQUIRE(sequence.questions().add(Numbers(2).tokens(6, kVocabulary)).ok());
    SlotAuditor auditor(engine);
    for (const Token& token : Numbers(1).tokens(700, kVocabulary)) {
      const Run run{&sequence, {&token, 1}, Logits::none};
      REQUIRE(engine->forward({&run, 1}, &auditor).ok());
    }
    // Queries and weights are rounded to 8 bits. A wrong slot, mean or epoch is off by its length.
    CHECK(auditor.output_error < 0.08);
    CHECK(auditor.slot_error < 1.5);
    CHECK(auditor.far_codes > 0);
    bits.merge(auditor.bits);
  }
  CHECK(bits == std::set<size_t>{3, 4, 5, 6, 8});
}

TEST_CASE("in a pool too, chunks, threads and batch mates change no bit" * kSlow) {
  const TinyModel tiny(with_context({.type = WeightType::q8_0}, 512, 32));
  const std::vector<std::byte> file = tiny.bytes();
  const MadeProfile made(unwrap(Model::view(file)),
                         with_retention(made_errors({1, 9, 3, 2}, {512}), 32));
  const std::vector<Token> tokens = Numbers(1).tokens(620, kVocabulary);
  EngineOptions options = pool_of(90);
  options.cache.profile = made.profile;
  options.question_tokens = 20;
  options.conversations = 2;
  const auto start = [&](const TestEngine& engine) -> const TestEngine& {
    REQUIRE(engine.conversation().questions().add(std::span(tokens).last(19)).ok());
    return engine;
  };
  const std::vector<float> expected = start(TestEngine(tiny, options)).logits_of(tokens, 1);
  for (const size_t chunk : {7, 80, 300}) {
    options.chunk = chunk;
    options.threads = 1 + chunk % 3;
    CAPTURE(chunk);
    CHECK(same_bits(start(TestEngine(tiny, options)).logits_of(tokens, chunk), expected));
  }

  // The mate stands in another epoch.
  const TestEngine engine(tiny, options);
  REQUIRE(start(engine)->feed(engine.conversation(1), Numbers(2).tokens(333, kVocabulary)).ok());
  for (const Token& token : tokens) {
    const Run runs[] = {{&engine.conversation(1), {&token, 1}},
                        {&engine.conversation(), {&token, 1}}};
    REQUIRE(engine->forward(runs).ok());
  }
  CHECK(same_bits(engine.conversation().logits(), std::span(expected).last(kVocabulary)));
}

TEST_CASE(
    "a pool that is copied, or reset to its pins, goes on as the original or a new one does") {
  EngineOptions options = pool_of(96);
  options.conversations = 2;
  const TestEngine engine(TinyModel(), options);
  const auto pin_and_read = [&](size_t index) {
    engine.conversation(index).cache().clear();
    REQUIRE(engine.conversation(index).cache().pin(50).ok());
    REQUIRE(engine->feed(engine.conversation(index), Numbers(5).tokens(50, kVocabulary)).ok());
  };
  const auto go_on_alike = [&] {
    const std::vector<Token> next = Numbers(7).tokens(150, kVocabulary);
    return same_bits(engine.logits_of(next, 16, 0), engine.logits_of(next, 16, 1));
  };
  pin_and_read(0);
  REQUIRE(engine->feed(engine.conversation(), Numbers(6).tokens(201, kVocabulary)).ok());
  engine.conversation(1).copy_from(engine.conversation());
  CHECK(go_on_alike());
  engine.conversation().cache().reset_to_pinned();
  pin_and_read(1);
  for (const Head& head : engine.conversation().cache().heads()) {
    CHECK(std::ranges::count(head.precise.summary(), Bfloat{}) == kTinyShape.head_size);
  }
  CHECK(go_on_alike());
}

TEST_CASE("no key outlives the reach in a pool that nearly covers it, beside far keys too") {
  constexpr size_t kReach = 1024;
  const TinyModel tiny(with_context({}, kReach));
  const TestEngine engine(tiny, {.cache = {.budget = 992, .pooled = true}, .question_tokens = 8});
  Sequence& sequence = engine.conversation();
  REQUIRE(sequence.questions().add(Numbers(1).tokens(4, kVocabulary)).ok());
  size_t too_old = 0;
  for (size_t seed = 0; seed < 24; ++seed) {
    REQUIRE(engine->feed(sequence, Numbers(seed).tokens(100, kVocabulary)).ok());
    const Cache& cache = sequence.cache();
    for (const Head& head : cache.heads()) {
      Head::for_each_bank(head, [&](const Bank& bank, size_t first) {
        bank.live().for_each(bank.slots(), [&](size_t slot) {
          if (first + slot < cache.pinned() || bank.far().has(slot)) return;
          too_old += bank.age(slot, cache.position()) > kReach ? 1 : 0;
        });
      });
    }
  }
  CHECK(too_old == 0);
}

TEST_CASE("heads that are raised for pins above those with windows can take those pins") {
  TinyOptions windowed = with_context(tiny_family(kGemma3), 2048);
  windowed.shape.window = 512;
  const TinyModel tiny(windowed);
  CacheOptions cache{.pooled = true, .key_type = SlotType::q8, .max_pinned = 600};
  cache.kv_bytes = Budget::min_bytes(windowed.shape, cache) * 11 / 10;
  const TestEngine engine(tiny, {.cache = cache});
  REQUIRE(Budget::split(windowed.shape, cache)->lossless_tokens() < 600);
  REQUIRE(engine->feed(engine.conversation(), Numbers(1).tokens(600, kVocabulary)).ok());
  CHECK(engine.conversation().cache().pin(600).ok());
}

TEST_CASE("a late pin that is longer than a round evicts nothing while there is room") {
  const TestEngine engine(TinyModel(with_context({}, 2048, 64)), pool_of(1024));
  Sequence& sequence = engine.conversation();
  REQUIRE(engine->feed(sequence, Numbers(1).tokens(1026, kVocabulary)).ok());
  sequence.cache().expect_pins(160);
  REQUIRE(engine->feed(sequence, Numbers(2).tokens(1, kVocabulary)).ok());
  CHECK(sequence.cache().evicted() == 0);
  for (const Head& head : sequence.cache().heads()) CHECK(head.free_slots() >= 160);
}

TEST_CASE("votes end once their question has been over for as long as the model attends") {
  for (const bool pooled : {true, false}) {
    const TestEngine engine(TinyModel(),
                            {.cache = {.budget = 64, .pooled = pooled}, .question_tokens = 8});
    Sequence& sequence = engine.conversation();
    const auto has_votes_after = [&](size_t tokens) {
      REQUIRE(engine->feed(sequence, Numbers(tokens).tokens(tokens, kVocabulary)).ok());
      bool any = false;
      for (const Head& head : sequence.cache().heads()) {
        Head::for_each_bank(
            head, [&](const Bank& bank, size_t) { any |= bank.voted().any(bank.slots()); });
      }
      return any;
    };
    REQUIRE(sequence.questions().add(Numbers(1).tokens(4, kVocabulary)).ok());
    CHECK(has_votes_after(kTinyShape.trained_context + 100));
    sequence.questions().clear();
    CHECK(has_votes_after(kTinyShape.trained_context - 32));
    CHECK_FALSE(has_votes_after(48));
  }
}

}  // namespace
}  // namespace shears
