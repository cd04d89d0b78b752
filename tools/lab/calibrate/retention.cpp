#include "tools/lab/calibrate/retention.h"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "tools/lab/measure/exact_attention.h"
#include "tools/lab/measure/loaded_engine.h"
#include "tools/support/program/console.h"
#include "tools/support/program/failure.h"

namespace shears {
namespace {

constexpr size_t kPieceTokens = 2048;

// Nearer queries need no guess, since every head spares its newest tokens.
constexpr size_t kMinDistance = 64;
// Attention is taken to fall as 1 / distance, and a guess is for this one.
constexpr float kGuessedDistance = 256;

constexpr double kRidge = 0.03;  // Of each feature's variance.
// Differences far below a head's mean attention decide no eviction, so this share of it is added.
constexpr double kFloor = 0.02;
// The score is fitted to a logarithm, and the mean attention grows faster than its exponential.
constexpr double kSharpening = 1.5;

// A linear model of one target, fitted by ridge regression.
class Regression {
 public:
  explicit Regression(size_t features)
      : size_(features + 1),
        stride_(round_up_to_tile(size_)),
        sums_(size_),
        products_(size_ * stride_) {}

  // Each row is the features and then the target, and zeros up to stride(). It changes them.
  size_t stride() const { return stride_; }
  void add(const Kernels& kernels, std::span<float> rows) {
    const size_t count = rows.size() / stride_;
    // Floats add up well only about the mean, and that of the first rows is near enough.
    if (origin_.empty()) {
      origin_.resize(stride_);
      for (size_t row = 0; row < count; ++row) {
        kernels.add_scaled(&rows[row * stride_], 1 / static_cast<float>(count), stride_,
                           origin_.data());
      }
    }
    for (size_t first = 0; first < rows.size(); first += stride_) {
      float* row = &rows[first];
      kernels.add_scaled(origin_.data(), -1, stride_, row);
      for (size_t i = 0; i < size_; ++i) {
        sums_[i] += row[i];
        kernels.add_scaled(row, row[i], round_up_to_tile(i + 1), &products_[i * stride_]);
      }
    }
    count_ += static_cast<double>(count);
  }

  double mean(size_t i) const { return origin_[i] + sums_[i] / count_; }
  // `j` is at most `i`.
  double covariance(size_t i, size_t j) const {
    return (products_[i * stride_ + j] - sums_[i] * sums_[j] / count_) / count_;
  }

  // The weights, by Cholesky's method. The target's row of the factor is the forward substitution.
  std::vector<double> solve() const {
    std::vector<double> factor(size_ * size_);
    for (size_t i = 0; i < size_; ++i) {
      double* row = &factor[i * size_];
      for (size_t j = 0; j <= i; ++j) {
        const double left =
            covariance(i, j) - std::inner_product(row, row + j, &factor[j * size_], 0.0);
        const double ridge = kRidge * std::abs(covariance(i, i)) + 1e-20;
        row[j] = j < i ? left / factor[j * size_ + j] : std::sqrt(std::max(left, 0.0) + ridge);
      }
    }
    const size_t features = size_ - 1;
    std::vector<double> weights(features);
    for (size_t i = features; i-- > 0;) {
      double left = factor[features * size_ + i];
      for (size_t j = i + 1; j < features; ++j) left -= factor[j * size_ + i] * weights[j];
      weights[i] = left / factor[i * size_ + i];
    }
    return weights;
  }

 private:
  size_t size_;
  size_t stride_;
  std::vector<float> origin_;
  std::vector<double> sums_;
  std::vector<float> products_;  // The lower triangle.
  double count_ = 0;
};

// Follows an engine through pieces of text. Keys are taken without the engine's
// balance, which may differ between files of one model.
class RetentionMeter final : public Probe {
 public:
  RetentionMeter(const Workbench& bench, size_t tokens)
      : bench_(bench),
        tokens_(tokens),
        min_distance_(std::min(kMinDistance, tokens / 4)),
        exact_(bench.shape, bench.options, tokens) {
    for (size_t head = 0; head < bench.heads(); ++head) {
      heads_.emplace_back(bench.shape.layer(bench.shape.layer_of(head)), tokens);
    }
  }

  static uint64_t bytes(const Shape& shape, size_t tokens) {
    return 2 * ExactAttention::bytes(shape, tokens);
  }

  void read(std::span<const Token> piece) {
    position_ = 0;
    for_each_chunk(bench_.engine, piece, 0, [&](const Run& run, bool) {
      check(bench_.engine.forward({&run, 1}, this));
      position_ += run.tokens.size();
    });
    for (HeadRecord& head : heads_) add_piece(head);
  }

  std::vector<float> retention(size_t index) const;

 private:
  struct HeadRecord {
    HeadRecord(const LayerShape& layer, size_t tokens)
        : size(layer.head_size),
          vectors(tokens * 2 * size),
          attention(layer.group(), std::vector<float>(tokens)),
          weighted(attention),
          regression(RetentionOf<float>::size_for(size) - 2) {}

    size_t size;
    std::vector<float> vectors;  // [token]: its key, and its value.
    // [query head][token]: all that distant queries gave it, and the same times their positions.
    std::vector<std::vector<float>> attention;
    std::vector<std::vector<float>> weighted;
    Regression regression;
  };

  // How many of the first tokens are distant from a query, in whole tiles.
  size_t distant_tokens(size_t position) const {
    return round_down_to_tile(position - std::min(position, min_distance_));
  }

  void look(Worker& worker, const LayerInput& input) override {
    const Shape& shape = bench_.shape;
    const size_t first = shape.layer(input.layer).first_kv_head;
    worker.share(shape.kv_heads, [&](size_t head) { record(input, head, heads_[first + head]); });
    exact_.attend(worker, input, position_, [&](const Query& query) {
      HeadRecord& head = heads_[first + query.head / shape.group()];
      const size_t own = query.head % shape.group();
      const size_t count = distant_tokens(query.position);
      const Kernels& kernels = *bench_.options.kernels;
      kernels.add_scaled(query.attention.data(), 1, count, head.attention[own].data());
      kernels.add_scaled(query.attention.data(), static_cast<float>(query.position), count,
                         head.weighted[own].data());
    });
  }

  void record(const LayerInput& input, size_t index, HeadRecord& head) const {
    const size_t size = head.size;
    const float* balance = &bench_.engine.weights().layers[input.layer].balance[index * size / 2];
    for (size_t row = 0; row < input.rows; ++row) {
      float* key = &head.vectors[(position_ + row) * 2 * size];
      for (size_t i = 0; i < size; ++i)
        key[i] = input.projections.keys[row][index * size + i] * balance[i / 2];
      std::copy_n(input.projections.values[row] + index * size, size, key + size);
    }
  }

  // The sinks are unlike other tokens, and the last tokens have met too few queries.
  void add_piece(HeadRecord& head) const {
    const size_t size = head.size;
    const size_t end = std::min(tokens_ * 7 / 8, distant_tokens(tokens_ - 1));
    std::vector<double> targets;
    for (size_t token = kSinks; token < end; ++token) {
      double sum = 0;
      for (size_t i = 0; i < head.attention.size(); ++i) {
        sum += head.weighted[i][token] - static_cast<double>(token) * head.attention[i][token];
      }
      const size_t queries =
          (tokens_ - min_distance_ - round_up_to_tile(token + 1)) * head.attention.size();
      targets.push_back(std::max(sum, 0.0) / kGuessedDistance / static_cast<double>(queries));
    }
    const double floor =
        kFloor * std::reduce(targets.begin(), targets.end()) / static_cast<double>(targets.size()) +
        1e-12;

    const size_t stride = head.regression.stride();
    std::vector<float> rows(targets.size() * stride);
    for (size_t i = 0; i < targets.size(); ++i) {
      const float* key = &head.vectors[(kSinks + i) * 2 * size];
      float* next = std::copy_n(key, 2 * size, &rows[i * stride]);
      for (size_t c = 0; c < size; c += 2) *next++ = key[c] * key[c] + key[c + 1] * key[c + 1];
      *next++ = std::inner_product(key + size, key + 2 * size, key + size, 0.0F);
      *next = static_cast<float>(std::log(targets[i] + floor));
    }
    head.regression.add(*bench_.options.kernels, rows);
    for (auto* sums : {&head.attention, &head.weighted}) {
      for (std::vector<float>& own : *sums) std::ranges::fill(own, 0.0F);
    }
  }

  const Workbench& bench_;
  size_t tokens_;
  size_t min_distance_;
  ExactAttention exact_;
  std::vector<HeadRecord> heads_;
  size_t position_ = 0;
};

// The bias is for the weights as the file rounds them, since some features have large means.
std::vector<float> RetentionMeter::retention(size_t index) const {
  const Regression& regression = heads_[index].regression;
  std::vector<float> row;
  double bias = 0;
  for (const double weight : regression.solve()) {
    const float rounded = to_float(to_bfloat(static_cast<float>(kSharpening * weight)));
    bias -= rounded * regression.mean(row.size());
    row.push_back(rounded);
  }
  bias += regression.mean(row.size());
  const float rounded = to_float(to_bfloat(static_cast<float>(bias)));
  row.insert(row.end(), {rounded, static_cast<float>(bias - rounded)});
  row.resize(RetentionOf<float>::size_for(bench_.shape.head_size));
  return row;
}

}  // namespace

ErrorTable learn_retention(const Workbench& bench, size_t longest) {
  const size_t tokens = std::min(longest, kPieceTokens);
  require_further_room(bench.options, RetentionMeter::bytes(bench.shape, tokens), "calibration");
  RetentionMeter meter(bench, tokens);
  Progress progress;
  size_t done = 0;
  for (const Text& text : bench.texts) {
    for (size_t first = 0; first + tokens <= longest; first += tokens) {
      progress.show(done++, longest / tokens * bench.texts.size(),
                    "which tokens each head comes back to");
      meter.read(std::span(text).subspan(first, tokens));
    }
  }
  ErrorTable table;
  for (size_t head = 0; head < bench.heads(); ++head) table.push_back(meter.retention(head));
  return table;
}

}  // namespace shears
