#include "tests/support/naive_decoder.h"

#include <algorithm>
#include <cmath>
#include <complex>
#include <map>
#include <numbers>
#include <numeric>
#include <tuple>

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

void PlainHead::add(size_t position, std::vector<double> key) {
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
    if (attention.at(i) > threshold) entries[i].hits.push_back(now);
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

// A matrix or a norm that the model lacks changes nothing.
class NaiveDecoder {
 public:
  NaiveDecoder(const Model& model, std::vector<PlainHead> heads)
      : model_(model),
        shape_(model.shape()),
        heads_(std::move(heads)),
        keys_(shape_.layers),
        values_(shape_.layers) {}

  Vector read(Token token, size_t position) {
    const Architecture& family = model_.architecture();
    Vector stream(shape_.width);
    add(stream, multiply(Role::project_in, 0, rows(Role::embedding, 0)[token]),
        family.scales_embedding ? std::sqrt(shape_.width) : 1);
    if (shape_.has_learned_positions()) add(stream, rows(Role::positions, 0).at(position));

    for (size_t layer = 0; layer < shape_.layers; ++layer) {
      const auto add_branch = [&](Role own_norm, Role matrix, Role output_norm, auto branch) {
        const Vector input = shape_.norms_after ? stream : norm(own_norm, layer, stream);
        add(stream, norm(output_norm, layer, multiply(matrix, layer, branch(input))));
        if (shape_.norms_after) stream = norm(own_norm, layer, stream);
      };
      add_branch(Role::attention_norm, Role::attention_output, Role::attention_output_norm,
                 [&](const Vector& input) { return attend(layer, input, position); });
      add_branch(Role::feed_forward_norm, Role::down, Role::down_norm,
                 [&](const Vector& input) { return expand(layer, input); });
    }
    return multiply(Role::output, 0,
                    multiply(Role::project_out, 0, norm(Role::output_norm, 0, stream)));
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

  Vector project(Role matrix, Role head_norm, size_t layer, const Vector& input) {
    const Vector all = multiply(matrix, layer, input);
    Vector normed;
    for (size_t head = 0; head < all.size() / shape_.head_size; ++head) {
      const Vector one = norm(head_norm, layer, head_of(all, head));
      normed.insert(normed.end(), one.begin(), one.end());
    }
    return normed;
  }

  Vector head_of(const Vector& all, size_t head) const {
    const double* first = &all[head * shape_.head_size];
    return {first, first + shape_.head_size};
  }

  double frequency(size_t layer, size_t pair) const {
    if (shape_.has_learned_positions() || !shape_.traits[layer].rotated) return 0;
    const double exponent = -2 * static_cast<double>(pair) / static_cast<double>(shape_.head_size);
    if (shape_.traits[layer].windowed && shape_.local_rope_base) {
      return std::pow(*shape_.local_rope_base, exponent);
    }
    const double divisor = shape_.rope->divisors ? (*shape_.rope->divisors)[pair] : 1;
    return std::pow(shape_.rope->base, exponent) / shape_.rope->scale / divisor;
  }

  Vector turned(size_t layer, Vector vector, size_t positions) const {
    const bool halves = model_.architecture().positions == Positions::rope_neox;
    for (size_t i = 0; i < vector.size() / 2; ++i) {
      double& first = vector[halves ? i : 2 * i];
      double& second = vector[halves ? i + vector.size() / 2 : 2 * i + 1];
      const std::complex<double> pair =
          std::complex(first, second) *
          std::polar(1.0, static_cast<double>(positions) * frequency(layer, i));
      first = pair.real();
      second = pair.imag();
    }
    return vector;
  }

  // A score depends only on how far the query stands after the key.
  double score(size_t layer, const Vector& query, const Vector& key, size_t distance) const {
    return dot(turned(layer, query, distance), key) / std::sqrt(static_cast<double>(query.size()));
  }

  Vector attend(size_t layer, const Vector& input, size_t position) {
    const Vector queries = project(Role::query, Role::query_norm, layer, input);
    keys_[layer].push_back(project(Role::key, Role::key_norm, layer, input));
    values_[layer].push_back(multiply(Role::value, layer, input));

    Vector output;
    for (size_t query = 0; query < shape_.heads; ++query) {
      const size_t kv = query / shape_.group();
      PlainHead& head = heads_.at(layer * shape_.kv_heads + kv);
      if (query % shape_.group() == 0) {
        if (max_attention_ != nullptr) {
          head.entries.push_back({position});
        } else {
          head.add(position, turned(layer, head_of(keys_[layer].back(), kv), position));
        }
      }

      Vector attention;
      for (const PlainHead::Entry& entry : head.entries) {
        const double weight = std::exp(score(layer, head_of(queries, query),
                                             head_of(keys_[layer][entry.position], kv),
                                             head.distance(entry, position)));
        attention.push_back(head.sees(entry, position) ? weight : 0);
      }
      const double sum = std::accumulate(attention.begin(), attention.end(), 0.0);
      Vector mixed(shape_.head_size);
      for (size_t i = 0; i < attention.size(); ++i) {
        attention[i] /= sum;
        add(mixed, head_of(values_[layer][head.entries[i].position], kv), attention[i]);
      }
      head.observe(attention);
      if (max_attention_ != nullptr) {
        Vector& max = (*max_attention_)[layer * shape_.kv_heads + kv];
        for (size_t i = 0; i < max.size(); ++i) max[i] = std::max(max[i], attention[i]);
      }
      output.insert(output.end(), mixed.begin(), mixed.end());
    }
    return output;
  }

  const Model& model_;
  Shape shape_;
  std::vector<PlainHead> heads_;
  std::map<std::pair<Role, size_t>, std::vector<Vector>> matrices_;
  std::vector<std::vector<Vector>> keys_;  // [layer][position], not turned.
  std::vector<std::vector<Vector>> values_;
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
