#include "tests/support/naive_decoder.h"

#include <algorithm>
#include <cmath>
#include <complex>
#include <map>
#include <numeric>

#include "kernels/panels.h"

namespace shears {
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

class NaiveDecoder {
 public:
  NaiveDecoder(const Model& model, std::vector<PlainHead> heads)
      : model_(model),
        shape_(model.shape()),
        heads_(std::move(heads)),
        keys_(shape_.layers),
        values_(shape_.layers) {}

  Vector read(Token token, size_t position) {
    Vector stream = rows(Role::embedding, 0)[token];
    for (size_t layer = 0; layer < shape_.layers; ++layer) {
      const Vector attended = attend(layer, norm(Role::attention_norm, layer, stream), position);
      add(stream, multiply(Role::attention_output, layer, attended));

      const Vector normed = norm(Role::feed_forward_norm, layer, stream);
      const Vector gates = multiply(Role::gate, layer, normed);
      Vector hidden = multiply(Role::up, layer, normed);
      for (size_t i = 0; i < hidden.size(); ++i) hidden[i] *= gates[i] / (1 + std::exp(-gates[i]));
      add(stream, multiply(Role::down, layer, hidden));
    }
    return multiply(Role::output, 0, norm(Role::output_norm, 0, stream));
  }

  // Each question is read by a copy that never evicts, and that is then dropped.
  void ask(const std::vector<std::vector<Token>>& questions, size_t position) {
    std::vector<Vector> most;
    for (const PlainHead& head : heads_) most.emplace_back(head.entries.size());
    for (const std::vector<Token>& question : questions) {
      NaiveDecoder copy = *this;
      copy.most_attention_ = &most;
      for (size_t i = 0; i < question.size(); ++i) copy.read(question[i], position + i);
    }
    for (size_t i = 0; i < heads_.size(); ++i) heads_[i].vote(most[i]);
  }

 private:
  const std::vector<Vector>& rows(Role role, size_t layer) {
    std::vector<Vector>& matrix = matrices_[{role, layer}];
    if (!matrix.empty()) return matrix;
    const Tensor tensor = model_.tensor(role, layer);
    std::vector<float> row(tensor.columns);
    for (size_t r = 0; r < tensor.rows; ++r) {
      decode_row(tensor.type, &tensor.bytes[r * row_bytes(tensor.type, row.size())], row.size(),
                 row.data());
      matrix.emplace_back(row.begin(), row.end());
    }
    return matrix;
  }

  Vector multiply(Role role, size_t layer, Vector input) {
    if (is_quantized(model_.tensor(role, layer).type)) round_to_bytes(input);
    Vector output;
    for (const Vector& row : rows(role, layer)) output.push_back(dot(row, input));
    return output;
  }

  Vector norm(Role role, size_t layer, Vector input) {
    const double mean = dot(input, input) / static_cast<double>(input.size());
    const Vector& gains = rows(role, layer)[0];
    for (size_t i = 0; i < input.size(); ++i) {
      input[i] *= gains[i] / std::sqrt(mean + shape_.norm_epsilon);
    }
    return input;
  }

  Vector head_of(const Vector& all, size_t head) const {
    const double* first = &all[head * shape_.head_size];
    return {first, first + shape_.head_size};
  }

  Vector turned(Vector vector, size_t positions) const {
    const auto size = static_cast<double>(vector.size());
    for (size_t i = 0; i < vector.size(); i += 2) {
      const double frequency = std::pow(shape_.rope_base, -static_cast<double>(i) / size);
      const std::complex<double> pair = std::complex(vector[i], vector[i + 1]) *
                                        std::polar(1.0, static_cast<double>(positions) * frequency);
      vector[i] = pair.real();
      vector[i + 1] = pair.imag();
    }
    return vector;
  }

  // A score depends only on how far the query stands after the key.
  double score(const Vector& query, const Vector& key, size_t distance) const {
    return dot(turned(query, distance), key) / std::sqrt(static_cast<double>(query.size()));
  }

  Vector attend(size_t layer, const Vector& input, size_t position) {
    const Vector queries = multiply(Role::query, layer, input);
    keys_[layer].push_back(multiply(Role::key, layer, input));
    values_[layer].push_back(multiply(Role::value, layer, input));

    Vector output;
    for (size_t query = 0; query < shape_.heads; ++query) {
      const size_t kv = query / shape_.group();
      PlainHead& head = heads_.at(layer * shape_.kv_heads + kv);
      if (query % shape_.group() == 0) {
        if (most_attention_ != nullptr) {
          head.entries.push_back({position});
        } else {
          head.add(position, turned(head_of(keys_[layer].back(), kv), position));
        }
      }

      Vector attention;
      for (const PlainHead::Entry& entry : head.entries) {
        attention.push_back(
            std::exp(score(head_of(queries, query), head_of(keys_[layer][entry.position], kv),
                           head.distance(entry, position))));
      }
      const double sum = std::accumulate(attention.begin(), attention.end(), 0.0);
      Vector mixed(shape_.head_size);
      for (size_t i = 0; i < attention.size(); ++i) {
        attention[i] /= sum;
        add(mixed, head_of(values_[layer][head.entries[i].position], kv), attention[i]);
      }
      head.observe(attention);
      if (most_attention_ != nullptr) {
        Vector& most = (*most_attention_)[layer * shape_.kv_heads + kv];
        for (size_t i = 0; i < most.size(); ++i) most[i] = std::max(most[i], attention[i]);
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
  std::vector<Vector>* most_attention_ = nullptr;  // By head and entry, while a question is read.
};

}  // namespace

std::vector<double> naive_logits(const Model& model, std::span<const Token> tokens,
                                 std::vector<PlainHead> heads, const PlainQuestions& questions) {
  NaiveDecoder decoder(model, std::move(heads));
  Vector all;
  for (size_t position = 0; position < tokens.size(); ++position) {
    if (questions.positions.contains(position)) decoder.ask(questions.questions, position);
    const Vector logits = decoder.read(tokens[position], position);
    all.insert(all.end(), logits.begin(), logits.end());
  }
  return all;
}

}  // namespace shears
