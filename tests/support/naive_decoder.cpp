#include "tests/support/naive_decoder.h"

#include <algorithm>
#include <cmath>
#include <complex>
#include <map>
#include <numbers>
#include <numeric>
#include <tuple>

#include "kernels/codes.h"
#include "kernels/panels.h"

namespace shears {
namespace {

double cosine(const std::vector<double>& a, const std::vector<double>& b) {
  const auto dot = [](const auto& x, const auto& y) {
    return std::inner_product(x.begin(), x.end(), y.begin(), 0.0);
  };
  return dot(a, b) / std::sqrt(dot(a, a) * dot(b, b));
}

}  // namespace

double PlainHead::importance(const Entry& entry, size_t now) const {
  if (entry.voted) return 1e9;
  if (policy == "h2o") return entry.attention;
  double count = 0;
  for (size_t i = 0; policy == "keydiff" && i < entries.size(); ++i) {
    count += 1 - cosine(entry.key, entries[i].key);
  }
  for (const size_t hit : entry.hits) {
    const auto age = static_cast<double>(now - hit);
    if (policy == "scissorhands") count += std::pow(0.5, age / 32);
    if (policy == "paper" && age <= 400) count += 1;
  }
  return count;
}

// Of equals, the more senior loses. Far entries have no age left to go by.
size_t PlainHead::seniority(const Entry& entry, size_t now) const {
  return entry.far_position ? now + 1 + entry.slot : now - entry.position;
}

void PlainHead::evict(size_t now) {
  const size_t dropped = policy == "paper" ? slots / 32 * 16 : 16;
  const size_t unpinned = slots - pinned - std::ranges::count(entries, true, &Entry::late_pin);
  size_t recent = policy == "paper" ? 10 : 0;
  if (policy == "scissorhands") recent = std::max<size_t>(10, unpinned / 4);
  if (policy == "h2o" || policy == "keydiff") recent = unpinned * 3 / 4;
  recent = std::min(recent, unpinned - dropped);

  std::vector<std::tuple<double, size_t, size_t>> candidates;
  for (const Entry& entry : entries) {
    const size_t age = now - entry.position;
    if (entry.position < pinned || entry.late_pin) continue;
    if (age <= recent && !entry.far_position) continue;
    const bool expires = window > 0 ? age >= window : age + dropped > reach && !entry.far_position;
    candidates.emplace_back(expires ? -1 : importance(entry, now), ~seniority(entry, now),
                            entry.position);
  }
  std::ranges::sort(candidates);
  for (size_t i = 0; i < dropped; ++i) {
    std::erase_if(entries, [&](const Entry& e) { return e.position == get<2>(candidates.at(i)); });
  }
}

// The entries that are not pinned, by their places in the list.
std::vector<size_t> PlainHead::weakest_first(size_t now) const {
  const size_t recent = std::max<size_t>(10, (slots - pinned) / 8);
  std::vector<std::pair<float, size_t>> order;
  for (size_t i = 0; i < entries.size(); ++i) {
    const size_t age = now - entries[i].position;
    if (entries[i].position < pinned) continue;
    const double worth =
        entries[i].count / 64.0 / 96 + 100 * entries[i].guess * 256 / static_cast<double>(age + 1);
    const bool expires = window > 0 ? age >= window : age + 16 > reach;
    order.emplace_back(expires ? -1 : age <= recent ? INFINITY : static_cast<float>(worth), i);
  }
  std::ranges::sort(order);
  std::vector<size_t> places;
  places.reserve(order.size());
  for (const auto& [worth, place] : order) places.push_back(place);
  return places;
}

// The oldest precise entries leave, and compete with the coarse ones.
void PlainHead::keep_only(size_t now, size_t precise, size_t coarse) {
  std::vector<bool> goes(entries.size());
  size_t staying = std::ranges::count(entries, false, &Entry::coarse);
  for (size_t i = 0; i < entries.size(); ++i) {
    goes[i] = coarse == 0 && entries[i].coarse;
    if (coarse == 0 || staying <= precise || entries[i].coarse || entries[i].position < pinned)
      continue;
    entries[i].coarse = true;
    --staying;
  }
  size_t left = coarse == 0 ? staying : entries.size() - staying;
  for (const size_t i : weakest_first(now)) {
    if (left <= (coarse == 0 ? precise : coarse) || entries[i].coarse != (coarse > 0)) continue;
    goes[i] = true;
    --left;
  }

  std::vector<Entry> kept;
  std::vector<double> mean(entries[0].value.size());
  double guesses = 0;
  for (size_t i = 0; i < entries.size(); ++i) {
    if (!goes[i]) kept.push_back(entries[i]);
    guesses += goes[i] ? entries[i].guess : 0;
    for (size_t c = 0; goes[i] && c < mean.size(); ++c)
      mean[c] += entries[i].guess * entries[i].value[c];
  }
  if (kept.size() == entries.size()) return;
  const auto averaged = static_cast<double>(std::min<size_t>(now - kept.size(), 512));
  const double rate =
      summary.empty() ? 1
                      : std::min(static_cast<double>(entries.size() - kept.size()) / averaged, 1.0);
  summary.resize(mean.size());
  for (size_t c = 0; c < mean.size(); ++c) {
    summary[c] = to_float(
        to_bfloat(static_cast<float>(summary[c] + (mean[c] / guesses - summary[c]) * rate)));
  }
  entries = kept;
}

void PlainHead::begin_pooled_step(size_t now) {
  if (const auto share = shares.find(now); share != shares.end()) {
    keep_only(now, share->second.precise, share->second.coarse);
    coarse_slots = share->second.coarse;
    slots = share->second.precise + coarse_slots;
  }
  if (entries.size() < slots && window == 0) {
    std::erase_if(entries, [&](const Entry& e) {
      return e.position >= pinned && now - e.position + 16 > reach;
    });
  }
  if (now >= shares.begin()->first) {
    keep_only(now, slots - coarse_slots - 16, coarse_slots);
    const std::vector<size_t> order = weakest_first(now);
    for (size_t i = 0; i < order.size(); ++i) entries[order[i]].weak = 4 * i < order.size();
  }
  const auto decay = static_cast<unsigned>(65536 * std::pow(0.5, 16.0 / 96));
  for (Entry& entry : entries) entry.count = entry.count * decay / 65536;
}

void PlainHead::guess_newest(const std::vector<double>& key, const std::vector<double>& value) {
  std::vector<double> features = key;
  features.insert(features.end(), value.begin(), value.end());
  for (size_t i = 0; i < key.size(); i += 2)
    features.push_back(key[i] * key[i] + key[i + 1] * key[i + 1]);
  features.insert(features.end(),
                  {std::inner_product(value.begin(), value.end(), value.begin(), 0.0), 1, 1});
  const double score =
      std::inner_product(retention.begin(), retention.end(), features.begin(), 0.0);
  const double guess = retention.empty() ? 3e-5 : std::min(std::exp(score), 1.0);
  entries.back().guess = to_float(to_minifloat(static_cast<float>(guess)));
  entries.back().value = value;
}

void PlainHead::summarize(const std::vector<double>& attention, std::vector<double>& output) const {
  double sum = 0;
  double squares = 0;
  for (size_t i = 0; i < entries.size(); ++i) {
    sum += entries[i].weak ? attention[i] : 0;
    squares += entries[i].weak ? attention[i] * attention[i] : 0;
  }
  const auto tokens =
      static_cast<double>(std::min(entries.back().position + 1, window > 0 ? window : reach));
  const double missing = summary_weight * 1.7 * std::max(sum - 1.7 * std::sqrt(squares), 0.0) *
                         std::max(std::log(tokens / static_cast<double>(entries.size())), 0.0);
  for (size_t c = 0; c < summary.size(); ++c)
    output[c] = (output[c] + missing * summary[c]) / (1 + missing);
}

void PlainHead::add(size_t position, std::vector<double> key) {
  if (policy == "pooled") {
    if (position % 16 == 0) begin_pooled_step(position);
    return entries.push_back({position});
  }
  const size_t far_age = std::min<size_t>(2048, reach / 4);
  for (Entry& entry : entries) {
    if (position % 16 != 0 || position < slots) break;
    if (!entry.voted || position - entry.position <= far_age) continue;
    entry.far_position = reach - 1 - far_age + entry.position % (far_age / 4);
  }
  const bool holds_window = window > 0 && slots >= window + 16;
  if (entries.size() == slots && policy != "none" && !holds_window) evict(position);
  std::vector<bool> taken(entries.size() + slots);
  for (const Entry& entry : entries) taken[entry.slot] = true;
  const auto slot = static_cast<size_t>(std::ranges::find(taken, false) - taken.begin());
  entries.push_back({position, slot, std::move(key)});
}

void PlainHead::vote(const std::vector<double>& attention) {
  if (window > 0) return;
  std::vector<std::tuple<double, size_t, size_t>> votes;
  for (size_t i = std::min(pinned, entries.size()); i < entries.size(); ++i) {
    double best = 0;
    for (size_t j = pinned; j < entries.size(); ++j) {
      const Entry& a = entries[i];
      const Entry& b = entries[j];
      const auto [low, high] =
          std::minmax({a.far_position.value_or(a.position), b.far_position.value_or(b.position)});
      if (a.far_position.has_value() == b.far_position.has_value() && high - low <= 7) {
        best = std::max(best, attention.at(j));
      }
    }
    votes.emplace_back(best, ~seniority(entries[i], entries.back().position), i);
  }
  std::ranges::sort(votes, std::greater());
  for (size_t i = 0; i < votes.size(); ++i)
    entries[get<2>(votes[i])].voted = i < (slots - pinned) / 4;
}

void PlainHead::pin_newest(bool ends_text) {
  if (window > 0) return;
  entries.back().late_pin = true;
  size_t place = pinned;
  for (Entry& entry : entries) {
    if (entry.late_pin && ends_text) entry.place = place++;
  }
}

size_t PlainHead::distance(const Entry& entry, size_t position) const {
  const size_t for_pins = std::min(position, pin_reach.value_or(reach) - 1);
  if (entry.place) return for_pins - *entry.place;
  if (entry.far_position) return reach - 1 - *entry.far_position;
  return (entry.position < pinned ? for_pins : position) - entry.position;
}

void PlainHead::observe(const std::vector<double>& attention) {
  const size_t now = entries.back().position;
  const double threshold = policy == "paper" ? 1 / static_cast<double>(now + 1)
                                             : 2 / static_cast<double>(entries.size());
  for (size_t i = 0; i < entries.size(); ++i) {
    entries[i].attention += attention.at(i);
    if (attention.at(i) <= threshold) continue;
    entries[i].hits.push_back(now);
    entries[i].count +=
        static_cast<unsigned>(std::lround(64 * std::exp2(static_cast<double>(now % 16) / 96)));
  }
}

namespace {

using Vector = std::vector<double>;

double dot(const Vector& a, const Vector& b) {
  return std::inner_product(a.begin(), a.end(), b.begin(), 0.0);
}

void add(Vector& to, const Vector& other, double factor = 1) {
  for (size_t i = 0; i < to.size(); ++i) to[i] += factor * other[i];
}

// As activations are before they meet quantized weights.
void round_to_bytes(Vector& values) {
  for (size_t first = 0; first < values.size(); first += kBlockColumns) {
    const std::span<double> block = std::span(values).subspan(first, kBlockColumns);
    double step = 1e-300;
    for (const double value : block) step = std::max(step, std::abs(value) / 127);
    for (double& value : block) value = std::nearbyint(value / step) * step;
  }
}

double activate(Activation activation, double x) {
  if (activation == Activation::silu) return x / (1 + std::exp(-x));
  if (activation == Activation::relu) return std::max(x, 0.0);
  return x / 2 * (1 + std::tanh(std::sqrt(2 / std::numbers::pi) * (x + 0.044715 * x * x * x)));
}

double sigmoid(double x) { return 1 / (1 + std::exp(-x)); }

Vector part_of(const Vector& all, size_t index, size_t size) {
  return {&all[index * size], &all[index * size] + size};
}

// With a length of `length`, but for the epsilon.
Vector resized(Vector vector, double length, double epsilon) {
  const double factor = length / std::sqrt(dot(vector, vector) + epsilon);
  for (double& value : vector) value *= factor;
  return vector;
}

// A matrix or a norm that the model lacks changes nothing.
class NaiveDecoder {
 public:
  NaiveDecoder(const Model& model, std::vector<PlainHead> heads)
      : model_(model),
        shape_(model.shape()),
        heads_(std::move(heads)),
        keys_(shape_.layers),
        values_(shape_.layers),
        convolved_(shape_.layers),
        memories_(shape_.layers),
        frequencies_(shape_.layers) {
    for (size_t layer = 0; layer < shape_.layers; ++layer) {
      for (size_t pair = 0; has_rope(layer) && pair < turned_pairs(layer); ++pair)
        frequencies_[layer].push_back(frequency(layer, pair));
    }
  }

  Vector read(Token token, size_t position) {
    const Architecture& family = model_.architecture();
    Vector stream(shape_.width);
    add(stream, multiply(Role::project_in, 0, rows(Role::embedding, 0)[token]),
        family.scales_embedding ? std::sqrt(shape_.width) : shape_.multipliers.embedding);
    if (shape_.has_learned_positions()) add(stream, rows(Role::positions, 0).at(position));
    const Vector layer_inputs = per_layer_inputs(token, stream);

    for (size_t layer = 0; layer < shape_.layers; ++layer) {
      const auto add_branch = [&](Role own_norm, Role matrix, Role output_norm, auto branch) {
        const Vector input = shape_.norms_after ? stream : norm(own_norm, layer, stream);
        add(stream, norm(output_norm, layer, multiply(matrix, layer, branch(input))),
            shape_.multipliers.branch);
        if (shape_.norms_after) stream = norm(own_norm, layer, stream);
      };
      if (shape_.traits[layer].mixer == Mixer::convolution) {
        add_branch(Role::attention_norm, Role::convolution_output, Role::attention_output_norm,
                   [&](const Vector& input) { return gated_convolution(layer, input); });
      } else if (shape_.traits[layer].mixer == Mixer::delta_net) {
        add_branch(Role::attention_norm, Role::delta_output, Role::attention_output_norm,
                   [&](const Vector& input) { return delta_net(layer, input); });
      } else {
        add_branch(Role::attention_norm, Role::attention_output, Role::attention_output_norm,
                   [&](const Vector& input) { return attend(layer, input, position); });
      }
      add_branch(Role::feed_forward_norm, Role::down, Role::down_norm,
                 [&](const Vector& input) { return expand(layer, input); });
      if (!layer_inputs.empty()) add_layer_input(layer, layer_inputs, stream);
    }
    Vector logits = multiply(Role::output, 0,
                             multiply(Role::project_out, 0, norm(Role::output_norm, 0, stream)));
    for (double& logit : logits) {
      logit /= shape_.multipliers.logit_divisor;
      if (shape_.logit_cap) logit = *shape_.logit_cap * std::tanh(logit / *shape_.logit_cap);
    }
    return logits;
  }

  // Each question is read by a copy that never evicts, and that is then dropped.
  void ask(const std::vector<std::vector<Token>>& questions, size_t position) {
    std::vector<Vector> max;
    for (const PlainHead& head : heads_) max.emplace_back(head.entries.size());
    for (const std::vector<Token>& question : questions) {
      NaiveDecoder copy = *this;
      copy.max_attention_ = &max;
      for (size_t i = 0; i < question.size(); ++i) copy.read(question[i], position + i);
    }
    for (size_t i = 0; i < heads_.size(); ++i) heads_[i].vote(max[i]);
  }

  void pin_newest(bool ends_text) {
    for (PlainHead& head : heads_) head.pin_newest(ends_text);
  }

 private:
  const std::vector<Vector>& rows(Role role, size_t layer) {
    const auto [place, is_new] = matrices_.try_emplace({role, layer});
    std::vector<Vector>& matrix = place->second;
    if (!is_new) return matrix;
    const Tensor tensor = model_.tensor(role, layer);
    std::vector<float> row(tensor.columns);
    for (size_t r = 0; r < tensor.rows; ++r) {
      decode_row(tensor.type, &tensor.bytes[r * row_bytes(tensor.type, row.size())], row.size(),
                 row.data());
      matrix.emplace_back(row.begin(), row.end());
    }
    return matrix;
  }

  Vector with_bias(Role role, size_t layer, Vector output) const {
    const GgufFloats bias = model_.bias(role, layer);
    for (size_t i = 0; i < bias.size(); ++i) output[i] += bias[i];
    return output;
  }

  Vector multiply(Role role, size_t layer, Vector input) {
    if (rows(role, layer).empty()) return input;
    if (is_quantized(model_.tensor(role, layer).type)) round_to_bytes(input);
    Vector output;
    for (const Vector& row : rows(role, layer)) output.push_back(dot(row, input));
    return with_bias(role, layer, output);
  }

  Vector norm(Role role, size_t layer, Vector input) {
    if (rows(role, layer).empty()) return input;
    const auto size = static_cast<double>(input.size());
    if (model_.architecture().norm == NormType::layer) {
      add(input, Vector(input.size(), std::accumulate(input.begin(), input.end(), 0.0)), -1 / size);
    }
    const double mean = dot(input, input) / size;
    const Vector& gains = rows(role, layer)[0];
    for (size_t i = 0; i < input.size(); ++i) {
      input[i] *= gains[i] / std::sqrt(mean + shape_.norm_epsilon);
    }
    return with_bias(role, layer, input);
  }

  Vector expand(size_t layer, const Vector& input) {
    const Activation activation = model_.architecture().activation;
    Vector hidden = multiply(Role::up, layer, input);
    if (rows(Role::gate, layer).empty()) {
      for (double& value : hidden) value = activate(activation, value);
      return hidden;
    }
    const Vector gates = multiply(Role::gate, layer, input);
    for (size_t i = 0; i < hidden.size(); ++i) hidden[i] *= activate(activation, gates[i]);
    return hidden;
  }

  Vector per_layer_inputs(Token token, const Vector& stream) {
    if (shape_.layer_embedding == 0) return {};
    Vector projected = multiply(Role::layer_projection, 0, stream);
    for (double& value : projected) value /= std::sqrt(shape_.width);
    Vector inputs;
    for (size_t layer = 0; layer < shape_.layers; ++layer) {
      const Vector own =
          norm(Role::layer_projection_norm, 0, part_of(projected, layer, shape_.layer_embedding));
      inputs.insert(inputs.end(), own.begin(), own.end());
    }
    add(inputs, rows(Role::layer_embedding, 0)[token], std::sqrt(shape_.layer_embedding));
    for (double& value : inputs) value /= std::numbers::sqrt2;
    return inputs;
  }

  void add_layer_input(size_t layer, const Vector& inputs, Vector& stream) {
    Vector gated = multiply(Role::layer_gate, layer, stream);
    for (size_t i = 0; i < gated.size(); ++i) {
      gated[i] = activate(Activation::gelu, gated[i]) * inputs[layer * gated.size() + i];
    }
    add(stream, norm(Role::layer_output_norm, layer, multiply(Role::layer_output, layer, gated)));
    for (double& value : stream) value *= rows(Role::layer_scale, layer)[0][0];
  }

  Vector convolve(Role taps, size_t layer, const Vector& input) {
    std::vector<Vector>& all = convolved_[layer];
    all.push_back(input);
    Vector output(input.size());
    for (size_t age = 0; age < std::min(shape_.taps, all.size()); ++age) {
      for (size_t i = 0; i < output.size(); ++i) {
        output[i] += rows(taps, layer)[i][shape_.taps - 1 - age] * all[all.size() - 1 - age][i];
      }
    }
    return output;
  }

  Vector gated_convolution(size_t layer, const Vector& input) {
    const Vector all = multiply(Role::convolution_input, layer, input);
    Vector values = part_of(all, 2, shape_.width);
    for (size_t i = 0; i < values.size(); ++i) values[i] *= all[i];
    values = convolve(Role::convolution_taps, layer, values);
    for (size_t i = 0; i < values.size(); ++i) values[i] *= all[shape_.width + i];
    return values;
  }

  Vector delta_net(size_t layer, const Vector& input) {
    const DeltaNet& net = shape_.delta_net;
    const size_t size = net.head_size;
    Vector all = convolve(Role::delta_taps, layer, multiply(Role::delta_input, layer, input));
    for (double& value : all) value = activate(Activation::silu, value);
    const Vector gates = multiply(Role::delta_gate, layer, input);
    const Vector strengths = multiply(Role::delta_strength, layer, input);
    Vector decays = multiply(Role::delta_decay, layer, input);
    add(decays, rows(Role::delta_decay_biases, layer)[0]);
    memories_[layer].resize(net.values(), Vector(size));

    Vector output;
    for (size_t head = 0; head < net.value_heads; ++head) {
      const size_t key_head = head % net.key_heads;
      const Vector query = resized(part_of(all, key_head, size), 1 / std::sqrt(size), 1e-6);
      const Vector key = resized(part_of(all, net.key_heads + key_head, size), 1, 1e-6);
      const double decay =
          std::pow(1 + std::exp(decays[head]), rows(Role::delta_decay_rates, layer)[0][head]);
      Vector values = part_of(all, 2 * net.key_heads + head, size);
      for (size_t i = 0; i < size; ++i) {
        Vector& memory = memories_[layer][head * size + i];
        for (double& number : memory) number *= decay;
        add(memory, key, sigmoid(strengths[head]) * (values[i] - dot(memory, key)));
        values[i] = dot(memory, query);
      }
      for (const double value : norm(Role::delta_norm, layer, values)) {
        output.push_back(value * activate(Activation::silu, gates[output.size()]));
      }
    }
    return output;
  }

  size_t head_size(size_t layer) const {
    return shape_.traits[layer].windowed ? shape_.window_head_size.value_or(shape_.head_size)
                                         : shape_.head_size;
  }

  // The layer whose keys and values it reads.
  size_t source_of(size_t layer) const {
    size_t source = std::min(layer, shape_.layers - shape_.shared_layers - 1);
    while (shape_.traits[source].windowed != shape_.traits[layer].windowed) --source;
    return source;
  }

  PlainHead& head_of(size_t layer, size_t kv_head) {
    const auto before = std::span(shape_.traits).first(source_of(layer));
    return heads_.at(std::ranges::count(before, Mixer::attention, &LayerTraits::mixer) *
                         shape_.kv_heads +
                     kv_head);
  }

  void add_key_and_value(size_t layer, const Vector& input, size_t position) {
    const size_t size = head_size(layer);
    const Vector keys = multiply(Role::key, layer, input);
    const Vector values = multiply(Role::value, layer, input);
    keys_[layer].emplace_back();
    values_[layer].emplace_back();
    for (size_t kv = 0; kv < shape_.kv_heads; ++kv) {
      const Vector key = norm(Role::key_norm, layer, part_of(keys, kv, size));
      Vector value = part_of(values, kv, size);
      if (model_.architecture().normalizes_values) {
        value = resized(value, std::sqrt(size), static_cast<double>(size) * shape_.norm_epsilon);
      }
      keys_[layer].back().push_back(key);
      values_[layer].back().push_back(value);
      PlainHead& head = head_of(layer, kv);
      if (max_attention_ != nullptr) {
        head.entries.push_back({position});
      } else {
        head.add(position, turned(layer, key, position));
        head.guess_newest(key, value);
      }
    }
  }

  bool has_rope(size_t layer) const { return shape_.rope && shape_.traits[layer].rotated; }
  bool has_local_rope(size_t layer) const {
    return shape_.traits[layer].windowed && shape_.local_rope_base;
  }
  size_t turned_pairs(size_t layer) const {
    return shape_.rope->channels.value_or(head_size(layer)) / 2;
  }

  double unscaled_frequency(size_t layer, double base, size_t pair) const {
    return std::pow(base, -static_cast<double>(pair) / static_cast<double>(turned_pairs(layer)));
  }

  // YaRN's ramp goes from the last pair that is surely fast to the first that is surely slow.
  double yarn_frequency(size_t layer, const Rope& rope, size_t pair) const {
    const auto turns = [&](size_t index) {
      return unscaled_frequency(layer, rope.base, index) *
             static_cast<double>(rope.original_context) / (2 * std::numbers::pi);
    };
    size_t fast = 0;
    while (turns(fast + 1) >= rope.yarn->fast_turns) ++fast;
    size_t slow = fast + 1;
    while (turns(slow) > rope.yarn->slow_turns && slow + 1 < 2 * turned_pairs(layer)) ++slow;
    const double share =
        static_cast<double>(std::clamp(pair, fast, slow) - fast) / static_cast<double>(slow - fast);
    return unscaled_frequency(layer, rope.base, pair) * (1 - share + share / rope.scale);
  }

  double frequency(size_t layer, size_t pair) const {
    if (has_local_rope(layer)) return unscaled_frequency(layer, *shape_.local_rope_base, pair);
    const Rope& rope = *shape_.rope;
    if (rope.yarn) return yarn_frequency(layer, rope, pair);
    const double divisor = rope.divisors ? (*rope.divisors)[pair] : 1;
    return unscaled_frequency(layer, rope.base, pair) / rope.scale / divisor;
  }

  double magnitude(size_t layer) const {
    if (has_local_rope(layer)) return 1;
    const Rope& rope = *shape_.rope;
    return rope.magnitude * (rope.yarn ? 1 + std::log(rope.scale) / 10 : 1);
  }

  // Multiplies each pair of channels that RoPE turns by `factor(pair)`, as a complex number.
  template <class Factor>
  Vector with_pairs_multiplied(size_t layer, Vector vector, Factor factor) const {
    const bool halves = model_.architecture().positions == Positions::rope_neox;
    for (size_t i = 0; has_rope(layer) && i < turned_pairs(layer); ++i) {
      double& first = vector[halves ? i : 2 * i];
      double& second = vector[halves ? i + turned_pairs(layer) : 2 * i + 1];
      const std::complex<double> pair = std::complex(first, second) * factor(i);
      first = pair.real();
      second = pair.imag();
    }
    return vector;
  }

  Vector turned(size_t layer, Vector vector, size_t positions) const {
    return with_pairs_multiplied(layer, std::move(vector), [&](size_t pair) {
      return std::polar(1.0, static_cast<double>(positions) * frequencies_[layer][pair]);
    });
  }

  // With all that multiplies its scores, the keys' share of RoPE's magnitude included.
  Vector scaled_query(size_t layer, Vector query, size_t position) const {
    double scale = 1 / std::sqrt(static_cast<double>(query.size()));
    if (shape_.multipliers.score) scale = *shape_.multipliers.score;
    if (shape_.scales_queries()) {
      const size_t passed =
          std::min(position, shape_.trained_context - 1) / shape_.rope->original_context;
      scale *= 1 + shape_.rope->query_slope * std::log1p(static_cast<double>(passed));
    }
    for (double& channel : query) channel *= scale;
    return with_pairs_multiplied(layer, std::move(query),
                                 [&](size_t) { return std::pow(magnitude(layer), 2); });
  }

  // A score depends only on how far the query stands after the key.
  double score(size_t layer, const Vector& query, const Vector& key, size_t distance) const {
    return dot(turned(layer, query, distance), key);
  }

  Vector attend(size_t layer, const Vector& input, size_t position) {
    const size_t size = head_size(layer);
    const size_t source = source_of(layer);
    const bool gated = !rows(Role::gated_query, layer).empty();
    const Vector queries = multiply(gated ? Role::gated_query : Role::query, layer, input);
    if (source == layer) add_key_and_value(layer, input, position);

    Vector output;
    for (size_t index = 0; index < shape_.heads; ++index) {
      const size_t kv = index / shape_.group();
      PlainHead& head = head_of(layer, kv);
      const Vector query = scaled_query(
          layer, norm(Role::query_norm, layer, part_of(queries, gated ? 2 * index : index, size)),
          position);
      Vector attention;
      for (const PlainHead::Entry& entry : head.entries) {
        const double weight = std::exp(
            score(layer, query, keys_[source][entry.position][kv], head.distance(entry, position)));
        attention.push_back(head.sees(entry, position) ? weight : 0);
      }
      const double sum = std::accumulate(attention.begin(), attention.end(), 0.0);
      Vector mixed(size);
      for (size_t i = 0; i < attention.size(); ++i) {
        attention[i] /= sum;
        add(mixed, values_[source][head.entries[i].position][kv], attention[i]);
      }
      head.summarize(attention, mixed);
      for (size_t i = 0; gated && i < size; ++i)
        mixed[i] *= sigmoid(queries[(2 * index + 1) * size + i]);
      output.insert(output.end(), mixed.begin(), mixed.end());
      if (source != layer) continue;
      head.observe(attention);
      if (max_attention_ != nullptr) {
        Vector& max = (*max_attention_)[&head - heads_.data()];
        for (size_t i = 0; i < max.size(); ++i) max[i] = std::max(max[i], attention[i]);
      }
    }
    return output;
  }

  const Model& model_;
  Shape shape_;
  std::vector<PlainHead> heads_;
  std::map<std::pair<Role, size_t>, std::vector<Vector>> matrices_;
  std::vector<std::vector<std::vector<Vector>>> keys_;  // [layer][position][KV head], not turned.
  std::vector<std::vector<std::vector<Vector>>> values_;
  std::vector<std::vector<Vector>> convolved_;    // [layer][position]
  std::vector<std::vector<Vector>> memories_;     // [layer][channel of a value]
  std::vector<Vector> frequencies_;               // [layer][pair]
  std::vector<Vector>* max_attention_ = nullptr;  // By head and entry, while a question is read.
};

}  // namespace

std::vector<double> naive_logits(const Model& model, std::span<const Token> tokens,
                                 std::vector<PlainHead> heads, const PlainQuestions& questions,
                                 const std::vector<PlainPin>& late_pins) {
  NaiveDecoder decoder(model, std::move(heads));
  Vector all;
  for (size_t position = 0; position < tokens.size(); ++position) {
    if (questions.positions.contains(position)) decoder.ask(questions.questions, position);
    const Vector logits = decoder.read(tokens[position], position);
    all.insert(all.end(), logits.begin(), logits.end());
    for (const PlainPin& pin : late_pins) {
      if (position >= pin.first && position < pin.end) decoder.pin_newest(position + 1 == pin.end);
    }
  }
  return all;
}

}  // namespace shears
