#include "runtime/decode/recurrence.h"

#include <algorithm>
#include <cmath>

namespace shears {
namespace {

// The channels of a gated convolution that one thread takes at a time.
constexpr size_t kConvolvedAtOnce = 256;

// What joins the squared length of a query or a key before that divides it.
constexpr float kLengthEpsilon = 1e-6F;

// A state that decays by more than this is gone, and would only become subnormal, which is slow.
constexpr float kMinLogDecay = -30;

float softplus(float x) { return std::max(x, 0.0F) + std::log1p(std::exp(-std::abs(x))); }

}  // namespace

Recurrence::Recurrence(Arena& arena, const Shape& shape, const EngineOptions& options)
    : kernels_(*options.kernels),
      shape_(shape),
      net_(shape.delta_net),
      inputs_(arena.charge_to(Category::activations), options.rows(),
              net_.value_heads > 0 ? net_.inputs() : 3 * shape.width),
      gates_(arena, options.rows(), net_.values()),
      strengths_(arena, options.rows(), net_.value_heads),
      decays_(arena, options.rows(), net_.value_heads),
      key_gains_(arena.charge_to(Category::scratch).take<float>(net_.head_size)),
      query_gains_(arena.take<float>(net_.head_size)) {
  scratch_ = arena.take_each<Scratch>(options.threads, [&](size_t) {
    return Scratch{
        .history = arena.take<float>((kTaps - 1) * std::max(kConvolvedAtOnce, net_.head_size)),
        .head = arena.take<float>(net_.head_size * net_.head_size),
        .decays = arena.take<float>(options.rows()),
        .strengths = arena.take<float>(options.rows())};
  });
}

void Recurrence::build() const {
  const auto size = static_cast<float>(std::max<size_t>(net_.head_size, 1));
  std::ranges::fill(key_gains_, 1 / std::sqrt(size));
  std::ranges::fill(query_gains_, 1 / size);
}

void Recurrence::project(Worker& worker, const Products& products, const ProductInput& normed,
                         size_t rows, const RecurrentWeights& weights) const {
  products.multiply(worker, normed, rows,
                    {{weights.input, inputs_},
                     {weights.gate, gates_},
                     {weights.strength, strengths_},
                     {weights.decay, decays_}});
}

void Recurrence::mix(Worker& worker, const Stretch& stretch, const ProductInput& mixed) const {
  const Scratch& scratch = scratch_[worker.index()];
  if (net_.value_heads == 0) {
    return worker.share(divide_up(shape_.width, kConvolvedAtOnce), [&](size_t part) {
      convolve_gated(stretch, part * kConvolvedAtOnce, scratch, mixed);
    });
  }
  worker.share(net_.key_heads, [&](size_t key_head) {
    prepare_head(stretch, key_head * net_.head_size, query_gains_, scratch);
    prepare_head(stretch, net_.keys() + key_head * net_.head_size, key_gains_, scratch);
    for (size_t head = key_head; head < net_.value_heads; head += net_.key_heads) {
      prepare_head(stretch, 2 * net_.keys() + head * net_.head_size, {}, scratch);
      run_value_head(stretch, head, scratch, mixed);
    }
  });
}

float* Recurrence::history_of(const Stretch& stretch, size_t first, size_t channels,
                              const Scratch& scratch) const {
  const auto own = stretch.state.history.subspan((kTaps - 1) * first, (kTaps - 1) * channels);
  if (!stretch.in_passing) return own.data();
  std::ranges::copy(own, scratch.history.begin());
  return scratch.history.data();
}

// mixed = after * convolve(before * values)
void Recurrence::convolve_gated(const Stretch& stretch, size_t first, const Scratch& scratch,
                                const ProductInput& mixed) const {
  const size_t channels = std::min(kConvolvedAtOnce, shape_.width - first);
  float* history = history_of(stretch, first, channels, scratch);
  for (size_t row = stretch.first_row; row < stretch.first_row + stretch.tokens; ++row) {
    float* before = inputs_[row] + first;
    float* values = before + 2 * shape_.width;
    kernels_.convolve({.taps = &stretch.weights.taps[kTaps * first],
                       .history = history,
                       .channels = channels,
                       .values = values,
                       .before = before,
                       .after = before + shape_.width});
    mixed.store(kernels_, row, first, {values, channels});
  }
}

// input = norm(silu(convolve(input))), for one head's queries, keys or values.
void Recurrence::prepare_head(const Stretch& stretch, size_t first, std::span<const float> gains,
                              const Scratch& scratch) const {
  const size_t size = net_.head_size;
  float* history = history_of(stretch, first, size, scratch);
  for (size_t row = stretch.first_row; row < stretch.first_row + stretch.tokens; ++row) {
    float* input = inputs_[row] + first;
    kernels_.convolve({&stretch.weights.taps[kTaps * first], history, size, input});
    kernels_.silu(input, nullptr, size);
    if (gains.empty()) continue;
    kernels_.rms_norm(input, gains.data(), size, kLengthEpsilon / static_cast<float>(size), input);
  }
}

// mixed = silu(gate) * norm(delta_rule(query, key, value))
void Recurrence::run_value_head(const Stretch& stretch, size_t head, const Scratch& scratch,
                                const ProductInput& mixed) const {
  const RecurrentWeights& weights = stretch.weights;
  const size_t size = net_.head_size;
  for (size_t token = 0; token < stretch.tokens; ++token) {
    const size_t row = stretch.first_row + token;
    const float log_decay = weights.decay_rates.values[head] *
                            softplus(decays_[row][head] + weights.decay_biases.values[head]);
    scratch.decays[token] = log_decay < kMinLogDecay ? 0 : std::exp(log_decay);
    scratch.strengths[token] = 1 / (1 + std::exp(-strengths_[row][head]));
  }

  const std::span<float> state = stretch.state.heads.subspan(head * size * size, size * size);
  if (stretch.in_passing) std::ranges::copy(state, scratch.head.begin());
  const size_t first_value = 2 * net_.keys() + head * size;
  const float* queries = inputs_[stretch.first_row] + head % net_.key_heads * size;
  kernels_.delta_rule({.state = stretch.in_passing ? scratch.head.data() : state.data(),
                       .head_size = size,
                       .tokens = stretch.tokens,
                       .queries = queries,
                       .keys = queries + net_.keys(),
                       .values = inputs_[stretch.first_row] + first_value,
                       .stride = inputs_.stride(),
                       .decays = scratch.decays.data(),
                       .strengths = scratch.strengths.data()});

  for (size_t row = stretch.first_row; row < stretch.first_row + stretch.tokens; ++row) {
    float* output = inputs_[row] + first_value;
    float* gate = gates_[row] + head * size;
    weights.norm.apply(kernels_, output, shape_.norm_epsilon, {output, size});
    kernels_.silu(gate, output, size);
    mixed.store(kernels_, row, head * size, {gate, size});
  }
}

}  // namespace shears
