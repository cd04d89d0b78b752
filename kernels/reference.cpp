// Every kernel in its plainest form: the meaning that the vector kernels are tested against, and
// the fallback for any CPU.
#include <algorithm>
#include <bit>
#include <cmath>
#include <cstring>
#include <type_traits>

#include "kernels/half.h"
#include "kernels/tables.h"

namespace shears {
namespace {

// NaN if any value is not finite.
float greatest_magnitude(const float* values, size_t size) {
  float greatest = kMinMagnitude;
  for (size_t i = 0; i < size; ++i) {
    if (!std::isfinite(values[i])) return NAN;
    greatest = std::max(greatest, std::abs(values[i]));
  }
  return greatest;
}

int8_t round_to_int8(float value) {
  return static_cast<int8_t>(std::isnan(value) ? 0 : std::nearbyint(value));
}

bool in_mask(const TileMask* masks, size_t slot) {
  return (masks[slot / kTileSlots] >> (slot % kTileSlots) & 1) != 0;
}

void quantize(const float* values, size_t columns, InputBlock* blocks) {
  for (size_t b = 0; b < columns / kBlockColumns; ++b, values += kBlockColumns) {
    InputBlock& block = blocks[b];
    const float greatest = greatest_magnitude(values, kBlockColumns);
    int sums[2] = {};
    for (size_t i = 0; i < kBlockColumns; ++i) {
      block.values[i] = round_to_int8(values[i] * (kLargestInt8 / greatest));
      sums[2 * i / kBlockColumns] += block.values[i];
    }
    block.scale = greatest * (1 / kLargestInt8);
    block.sum = block.scale * static_cast<float>(sums[0] + sums[1]);
    for (size_t i = 0; i < 2; ++i) block.half_sums[i] = block.scale * static_cast<float>(sums[i]);
  }
}

void store_row(const Product& job, size_t token, const float* sums) {
  float* output = job.output + token * job.output_stride;
  for (size_t row = 0; row < kPanelRows; ++row) {
    output[row] = job.accumulate ? output[row] + sums[row] : sums[row];
  }
}

template <class Element>
void multiply_floats(const Product& job) {
  const auto* panel = reinterpret_cast<const Element*>(job.panel);
  for (size_t token = 0; token < job.tokens; ++token) {
    const float* input = static_cast<const float*>(job.input) + token * job.input_stride;
    float sums[kPanelRows] = {};
    for (size_t column = 0; column < job.columns; ++column) {
      for (size_t row = 0; row < kPanelRows; ++row) {
        sums[row] += to_float(panel[column * kPanelRows + row]) * input[column];
      }
    }
    store_row(job, token, sums);
  }
}

template <class Block>
float multiply_block(const Block& block, const InputBlock* input) {
  constexpr Coding kCoding = Block::kCoding;
  float sum = 0;
  for (size_t group = 0; group < kCoding.columns / kCoding.group; ++group) {
    const size_t first = group * kCoding.group;
    const InputBlock& activations = input[first / kBlockColumns];
    int dot = 0;
    int total = 0;
    for (size_t i = first; i < first + kCoding.group; ++i) {
      dot += (block.code(i) - kCoding.zero) * activations.values[i % kBlockColumns];
      total += activations.values[i % kBlockColumns];
    }
    sum += activations.scale * (scale_of(block, group) * static_cast<float>(dot) +
                                min_of(block, group) * static_cast<float>(total));
  }
  return sum;
}

template <class Block>
void multiply_blocks(const Product& job) {
  constexpr size_t kColumns = Block::kCoding.columns;
  const auto* panel = reinterpret_cast<const PanelBlock<Block>*>(job.panel);
  for (size_t token = 0; token < job.tokens; ++token) {
    const InputBlock* input = static_cast<const InputBlock*>(job.input) + token * job.input_stride;
    float sums[kPanelRows] = {};
    for (size_t b = 0; b < job.columns / kColumns; ++b, input += kColumns / kBlockColumns) {
      for (size_t row = 0; row < kPanelRows; ++row) {
        sums[row] += multiply_block(panel[b].get(row), input);
      }
    }
    store_row(job, token, sums);
  }
}

void join_planes(Planes planes, Planes /*next*/, size_t columns, std::byte* panel) {
  auto* whole = reinterpret_cast<PanelBlock<BlockQ8>*>(panel);
  for (size_t b = 0; b < columns / kBlockColumns; ++b) {
    for (size_t row = 0; row < kPanelRows; ++row) {
      std::byte block[sizeof(BlockQ8)];
      unpack_row(Planes{planes.high + b, planes.low + b}, row, kBlockColumns, block);
      whole[b].put(row, block);
    }
  }
}

float find_ceiling(const Ceiling& job) {
  float ceiling = -INFINITY;
  for (size_t row = 0; row < kPanelRows; ++row) {
    float centre = job.products[row] * (1 << kLowBits);
    float radius = kMinMagnitude;
    for (size_t b = 0; b < job.columns / kBlockColumns; ++b) {
      const float scale = to_float(job.high[b].f16_fields[0][row]);
      centre += scale * job.slacks[b].centre;
      radius += std::abs(scale) * job.slacks[b].radius;
    }
    const float bound = centre + std::min(radius, radius * kRoundingShare + job.low_bound);
    ceiling = std::max(ceiling, std::isfinite(bound) ? bound : INFINITY);
  }
  return ceiling;
}

template <class Element>
void widen(const std::byte* panel, size_t columns, float* output, size_t stride) {
  const auto* elements = reinterpret_cast<const Element*>(panel);
  for (size_t column = 0; column < columns; ++column) {
    for (size_t row = 0; row < kPanelRows; ++row) {
      output[column * stride + row] = to_float(*elements++);
    }
  }
}

// Where a channel of a slot lies in a matrix of keys or of values.
struct Cell {
  size_t width;
  size_t row;
  size_t column;
};

Cell key_cell(size_t head_size, size_t slot, size_t channel) {
  return {kTileSlots, slot / kTileSlots * head_size + channel, slot % kTileSlots};
}

Cell value_cell(size_t head_size, size_t slot, size_t channel) {
  return {head_size, slot, channel};
}

template <class Element, auto cell_of>
void write(const SlotVectors& vectors, size_t slot, const float* vector) {
  float factor = 1;
  if constexpr (kHasScale<Element>) {
    const float greatest = greatest_magnitude(vector, vectors.head_size);
    vectors.scales[slot] = to_bfloat(greatest * (1 / kFullScale<Element>));
    factor = 1 / to_float(vectors.scales[slot]);
  }
  for (size_t i = 0; i < vectors.head_size; ++i) {
    const auto [width, row, column] = cell_of(vectors.head_size, slot, i);
    Element* first = reinterpret_cast<Element*>(vectors.elements) + column;
    const float value = vector[i] * factor;
    if constexpr (kIsPacked<Element>) {
      const float code = std::clamp(value - 0.5F, -Element::kLimit, Element::kLimit - 1);
      Element::put(first, width, row, round_to_int8(code));
    } else if constexpr (std::is_same_v<Element, int8_t>) {
      first[row * width] = round_to_int8(std::clamp(value, -kLargestInt8, kLargestInt8));
    } else if constexpr (std::is_same_v<Element, Half>) {
      first[row * width] = to_half(std::clamp(value, -kLargestHalf, kLargestHalf));
    } else {
      first[row * width] = value;
    }
  }
}

template <class Element, auto cell_of>
float read_channel(const SlotVectors& vectors, size_t slot, size_t channel) {
  const auto [width, row, column] = cell_of(vectors.head_size, slot, channel);
  const Element* first = reinterpret_cast<const Element*>(vectors.elements) + column;
  if constexpr (kIsPacked<Element>) {
    const int code = Element::get(first, width, row);
    return (static_cast<float>(code) + 0.5F) * to_float(vectors.scales[slot]);
  } else if constexpr (std::is_same_v<Element, int8_t>) {
    return static_cast<float>(first[row * width]) * to_float(vectors.scales[slot]);
  } else {
    return to_float(first[row * width]);
  }
}

template <class Element>
void read_keys(const SlotVectors& keys, size_t tile, float* output) {
  for (size_t i = 0; i < keys.head_size * kTileSlots; ++i) {
    output[i] =
        read_channel<Element, key_cell>(keys, tile * kTileSlots + i % kTileSlots, i / kTileSlots);
  }
}

template <class Element>
void score(const Scoring& job) {
  const size_t size = job.keys.head_size;
  for (size_t row = 0; row < job.rows; ++row) {
    for (size_t slot = 0; slot < job.block.tiles * kTileSlots; ++slot) {
      if (job.only != nullptr && !in_mask(job.only, slot)) continue;
      float dot = 0;
      for (size_t i = 0; i < size; ++i) {
        dot += job.queries[row * size + i] *
               read_channel<Element, key_cell>(job.keys, job.block.first + slot, i);
      }
      job.scores[row * kBlockSlots + slot] = dot * job.scale;
    }
  }
}

template <class Element>
void weighted_sum(const WeightedSum& job) {
  const size_t size = job.values.head_size;
  std::fill_n(job.output, job.rows * size, 0.0F);
  for (size_t row = 0; row < job.rows; ++row) {
    for (size_t slot = 0; slot < job.block.tiles * kTileSlots; ++slot) {
      for (size_t i = 0; i < size; ++i) {
        job.output[row * size + i] +=
            job.weights[row * kBlockSlots + slot] *
            read_channel<Element, value_cell>(job.values, job.block.first + slot, i);
      }
    }
  }
}

void round_rows(const RowRounding& job) {
  for (size_t row = 0; row < job.rows; ++row) {
    std::array<float, kMaxHeadSize> values{};
    for (size_t i = 0; i < job.size; ++i) {
      const float factor = job.factors == nullptr ? 1 : to_float(job.factors[i]);
      values[i] = job.values[row * job.stride + i] * factor;
    }
    const float greatest = greatest_magnitude(values.data(), job.size);
    int8_t* bytes = job.output.bytes + row * job.stride;
    int sum = 0;
    for (size_t i = 0; i < job.size; ++i) {
      bytes[i] = round_to_int8(values[i] * (kLargestInt8 / greatest));
      sum += bytes[i];
    }
    job.output.scales[row] = {greatest * (1 / kLargestInt8), static_cast<float>(sum)};
  }
}

void multiply_codes(const CodeProduct& job) {
  const bool keys = job.codes.holds == CodeMatrix::Holds::keys;
  const size_t slots = job.block.tiles * kTileSlots;
  const size_t columns = keys ? slots : job.codes.head_size;
  const float zero = static_cast<float>(1 << (job.codes.bits - 1)) - 0.5F;
  for (size_t row = 0; row < job.rows; ++row) {
    std::fill_n(job.output + row * job.output_stride, columns, 0.0F);
  }
  for (size_t slot = 0; slot < slots; ++slot) {
    std::array<uint8_t, kMaxHeadSize> codes{};
    job.codes.get(job.block.first + slot, codes.data());
    for (size_t row = 0; row < job.rows; ++row) {
      for (size_t i = 0; i < job.codes.head_size; ++i) {
        const int8_t input = job.input.bytes[row * job.input_stride + (keys ? i : slot)];
        job.output[row * job.output_stride + (keys ? slot : i)] +=
            static_cast<float>(input) * (static_cast<float>(codes[i]) - zero);
      }
    }
  }
  for (size_t i = 0; i < job.rows * columns; ++i) {
    job.output[i / columns * job.output_stride + i % columns] *=
        job.input.scales[i / columns].scale;
  }
}

void offset_scores(const ScoreOffsets& job) {
  for (size_t row = 0; row < job.rows; ++row) {
    for (size_t slot = 0; slot < job.tiles * kTileSlots; ++slot) {
      float& score = job.scores[row * kBlockSlots + slot];
      score = score * (to_float(job.scales[slot]) * job.scale) +
              job.offsets[row * job.offsets_stride + job.epochs[slot]];
    }
  }
}

void moments(const float* weights, size_t rows, const TileMask* among, size_t tiles,
             Moments* moments) {
  for (size_t row = 0; row < rows; ++row, weights += kBlockSlots) {
    moments[row] = {0, 0};
    for (size_t slot = 0; slot < tiles * kTileSlots; ++slot) {
      if (!in_mask(among, slot)) continue;
      moments[row].sum += weights[slot];
      moments[row].squares += weights[slot] * weights[slot];
    }
  }
}

void softmax(float* scores, size_t rows, const TileMask* live, size_t tiles, SoftmaxPart* parts) {
  for (size_t row = 0; row < rows; ++row, scores += kBlockSlots) {
    SoftmaxPart part{kNoPeak, 0};
    for (size_t slot = 0; slot < tiles * kTileSlots; ++slot) {
      if (in_mask(live, slot)) part.peak = std::max(part.peak, scores[slot]);
    }
    for (size_t slot = 0; slot < tiles * kTileSlots; ++slot) {
      const float below = scores[slot] - part.peak;
      scores[slot] = !in_mask(live, slot) || below < -kSoftmaxRange ? 0 : std::exp(below);
      part.sum += scores[slot];
    }
    parts[row] = part;
  }
}

float given_to(const BlockAttention& attention, size_t row, size_t slot) {
  return attention.weights[row * kBlockSlots + slot] * attention.shares[row];
}

void count_hits(const BlockAttention& attention, float threshold, float worth, float* counts) {
  for (size_t slot = 0; slot < attention.tiles * kTileSlots; ++slot) {
    float hits = 0;
    for (size_t row = 0; row < attention.rows; ++row) {
      if (given_to(attention, row, slot) > threshold) ++hits;
    }
    counts[slot] += worth * hits;
  }
}

void sum_attention(const BlockAttention& attention, float* totals) {
  for (size_t slot = 0; slot < attention.tiles * kTileSlots; ++slot) {
    for (size_t row = 0; row < attention.rows; ++row) {
      totals[slot] += given_to(attention, row, slot);
    }
  }
}

void peak_attention(const BlockAttention& attention, float* peaks) {
  for (size_t slot = 0; slot < attention.tiles * kTileSlots; ++slot) {
    for (size_t row = 0; row < attention.rows; ++row) {
      peaks[slot] = std::max(peaks[slot], given_to(attention, row, slot));
    }
  }
}

Cutoff find_cutoff(const int32_t* ranks, const int32_t* ages, size_t slots, size_t victims) {
  // One number that grows in the order in which slots go. Its bits are found from the top.
  const auto order = [&](size_t slot) {
    return static_cast<uint64_t>(ranks[slot]) << 31 | static_cast<uint64_t>(INT32_MAX - ages[slot]);
  };
  uint64_t last = 0;
  for (uint64_t bit = uint64_t{1} << 61; bit != 0; bit >>= 1) {
    size_t before = 0;
    for (size_t slot = 0; slot < slots; ++slot) before += order(slot) < (last | bit) ? 1 : 0;
    if (before < victims) last |= bit;
  }
  return {static_cast<int32_t>(last >> 31), INT32_MAX - static_cast<int32_t>(last & INT32_MAX)};
}

void convolve(const Convolution& job) {
  for (size_t i = 0; i < job.channels; ++i) {
    const size_t group = i / kChannelGroup;
    const float* taps = job.taps + group * kTaps * kChannelGroup + i % kChannelGroup;
    float* history = job.history + group * (kTaps - 1) * kChannelGroup + i % kChannelGroup;
    float input = job.values[i] * (job.before == nullptr ? 1 : job.before[i]);
    float sum = input * taps[(kTaps - 1) * kChannelGroup];
    for (size_t tap = kTaps - 1; tap-- > 0;) {
      std::swap(input, history[tap * kChannelGroup]);
      sum += input * taps[tap * kChannelGroup];
    }
    job.values[i] = sum * (job.after == nullptr ? 1 : job.after[i]);
  }
}

void delta_rule(const DeltaRule& job) {
  for (size_t token = 0; token < job.tokens; ++token) {
    const float* query = job.queries + token * job.stride;
    const float* key = job.keys + token * job.stride;
    for (size_t channel = 0; channel < job.head_size; ++channel) {
      float* column = job.state + channel / kChannelGroup * job.head_size * kChannelGroup +
                      channel % kChannelGroup;
      float& value = job.values[token * job.stride + channel];
      float remembered = 0;
      for (size_t i = 0; i < job.head_size; ++i) {
        column[i * kChannelGroup] *= job.decays[token];
        remembered += key[i] * column[i * kChannelGroup];
      }
      const float delta = job.strengths[token] * (value - remembered);
      value = 0;
      for (size_t i = 0; i < job.head_size; ++i) {
        column[i * kChannelGroup] += key[i] * delta;
        value += query[i] * column[i * kChannelGroup];
      }
    }
  }
}

float rms_norm(const float* input, const float* gains, size_t size, float epsilon, float* output) {
  float squares = 0;
  for (size_t i = 0; i < size; ++i) squares += input[i] * input[i];
  const float mean = squares / static_cast<float>(size);
  const float factor = 1 / std::sqrt(mean + epsilon);
  for (size_t i = 0; i < size; ++i) output[i] = input[i] * factor * gains[i];
  return mean;
}

void rope(const float* input, const float* cosines, const float* sines, size_t size,
          float* output) {
  for (size_t i = 0; i < size; i += 2) {
    const float even = input[i];
    const float odd = input[i + 1];
    output[i] = even * cosines[i] + odd * sines[i];
    output[i + 1] = odd * cosines[i + 1] + even * sines[i + 1];
  }
}

void hadamard(float* values, size_t size) {
  const size_t run = size_t{1} << std::countr_zero(size);
  for (size_t distance = 1; distance < run; distance *= 2) {
    for (size_t i = 0; i < size; ++i) {
      if ((i & distance) != 0) continue;
      const float other = values[i + distance];
      values[i + distance] = values[i] - other;
      values[i] += other;
    }
  }
  for (size_t i = 0; i < size; ++i) values[i] /= std::sqrt(static_cast<float>(run));
}

void center(const float* input, size_t size, float* output) {
  float sum = 0;
  for (size_t i = 0; i < size; ++i) sum += input[i];
  for (size_t i = 0; i < size; ++i) output[i] = input[i] - sum / static_cast<float>(size);
}

float silu(float x) { return x / (1 + std::exp(-x)); }
float gelu(float x) { return x / (1 + std::exp(-x * (kGeluLinear + kGeluCubic * x * x))); }
float relu(float x) { return x < 0 ? 0 : x; }
float sigmoid(float x) { return 1 / (1 + std::exp(-x)); }

template <float Function(float)>
void activate(float* values, const float* factors, size_t size) {
  for (size_t i = 0; i < size; ++i) {
    values[i] = Function(values[i]) * (factors == nullptr ? 1 : factors[i]);
  }
}

void soft_cap(float* values, size_t size, float cap) {
  for (size_t i = 0; i < size; ++i) values[i] = cap * std::tanh(values[i] / cap);
}

void add_scaled(const float* input, float factor, size_t size, float* output) {
  for (size_t i = 0; i < size; ++i) output[i] += factor * input[i];
}

int32_t peak_read(const int32_t* words, size_t size) {
  int32_t all = 0;
  for (size_t i = 0; i < size; ++i) all |= words[i];
  return all;
}

void peak_macs(const int32_t* rows, const int32_t* quads, int32_t* sums) {
  const auto* weights = reinterpret_cast<const int8_t*>(rows);
  const auto* input = reinterpret_cast<const int8_t*>(quads);
  for (size_t row = 0; row < kPanelRows; ++row, weights += kQuad) {
    int32_t sum = 0;
    for (size_t i = 0; i < kPeakQuads * kQuad; ++i) sum += weights[i % kQuad] * input[i];
    sums[row] = sum;
  }
}

template <class Element>
constexpr SlotKernels kSlotKernels{write<Element, key_cell>, write<Element, value_cell>,
                                   read_keys<Element>, score<Element>, weighted_sum<Element>};

}  // namespace

constinit const Kernels kScalarKernels{
    .isa = "scalar",
    .name = "scalar",
    .quantize = quantize,
    .multiply = for_each_type([]<class Block>(Block) -> Multiply* {
      if constexpr (kIsFloat<Block>) {
        return multiply_floats<Block>;
      } else {
        return multiply_blocks<Block>;
      }
    }),
    .widen = {widen<float>, widen<Half>, widen<Bfloat>},
    .join_planes = join_planes,
    .find_ceiling = find_ceiling,
    .slots = {kSlotKernels<float>, kSlotKernels<Half>, kSlotKernels<int8_t>,
              kSlotKernels<Packed<6>>, kSlotKernels<Packed<4>>},
    .round_rows = round_rows,
    .multiply_codes = {multiply_codes, multiply_codes, multiply_codes, multiply_codes},
    .offset_scores = offset_scores,
    .softmax = softmax,
    .moments = moments,
    .count_hits = count_hits,
    .sum_attention = sum_attention,
    .peak_attention = peak_attention,
    .find_cutoff = find_cutoff,
    .convolve = convolve,
    .delta_rule = delta_rule,
    .rms_norm = rms_norm,
    .rope = rope,
    .hadamard = hadamard,
    .center = center,
    .silu = activate<silu>,
    .gelu = activate<gelu>,
    .relu = activate<relu>,
    .sigmoid = activate<sigmoid>,
    .soft_cap = soft_cap,
    .add_scaled = add_scaled,
    .peak_read = peak_read,
    .peak_macs = peak_macs,
};

}  // namespace shears
