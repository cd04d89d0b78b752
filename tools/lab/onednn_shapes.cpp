// Prints oneDNN's speed as a ratio to that of our own products, for each float type and each shape
// of SmolLM2's matrices. Both go through Products on all cores, in turns.
#include <algorithm>
#include <array>
#include <cmath>
#include <cstdio>
#include <vector>

#include "runtime/base/system/host.h"
#include "runtime/decode/onednn.h"
#include "runtime/decode/products.h"
#include "tools/lab/measure/laid_out.h"
#include "tools/support/convert/quantize.h"
#include "tools/support/program/console.h"
#include "tools/support/program/failure.h"

namespace shears {
namespace {

struct MatrixShape {
  size_t rows;
  size_t columns;
};

// For each model: queries, keys and values together; attention's output; gate or up; down. Last,
// the smallest model's logits.
constexpr MatrixShape kShapes[] = {
    {960, 576},  {576, 576},   {1536, 576},  {576, 1536},  {1600, 960},  {960, 960},  {2560, 960},
    {960, 2560}, {6144, 2048}, {2048, 2048}, {8192, 2048}, {2048, 8192}, {49152, 576}};
constexpr size_t kChunks[] = {128, 512};
constexpr size_t kTurns = 5;

double onednn_ratio(WeightType type, MatrixShape shape, size_t tokens) {
  std::vector<float> values(shape.columns);
  for (size_t i = 0; i < values.size(); ++i) values[i] = std::sin(static_cast<float>(i));
  const size_t stride = row_bytes(type, shape.columns);
  std::vector<std::byte> bytes(shape.rows * stride);
  for (size_t row = 0; row < shape.rows; ++row) {
    encode_row(type, values, std::span(bytes).subspan(row * stride, stride));
  }

  const size_t threads = default_threads();
  LaidOut<Team> team(threads);
  check(team->start());
  LaidOut<Matrix> matrix(Tensor{"", type, shape.columns, shape.rows, bytes}, Packing::panels);
  matrix->load(MappedFile(), *team);
  const MatrixSummary summary{{.floats = true}, shape.columns, stride};
  LaidOut<ProductInput> input(tokens, shape.columns, summary.readers);
  for (size_t token = 0; token < tokens; ++token) input->store(*find_kernels(), token, 0, values);
  LaidOut<Rows> output(tokens, shape.rows);

  const auto seconds = [&](bool onednn) {
    LaidOut<Products> products(
        summary, EngineOptions{.threads = threads, .chunk = tokens, .onednn = onednn});
    const Stopwatch watch;
    team->run([&](Worker& worker) {
      products->multiply(worker, *input, tokens, {{*matrix, *output}});
    });
    return watch.seconds();
  };
  std::array<double, kTurns> ratios{};
  for (double& ratio : ratios) {
    const double own = seconds(false);
    ratio = own / seconds(true);
  }
  std::ranges::sort(ratios);
  return ratios[kTurns / 2];
}

void print_ratios() {
  check(load_onednn());
  for (const MatrixShape shape : kShapes) {
    std::printf("%5zu x %4zu:", shape.rows, shape.columns);
    for (const size_t tokens : kChunks) {
      std::printf("   %zu tokens:", tokens);
      for (const WeightType type : {WeightType::f32, WeightType::f16, WeightType::bf16}) {
        std::printf(" %s %.2f", format_of(type).name, onednn_ratio(type, shape, tokens));
      }
    }
    std::puts("");
  }
}

}  // namespace
}  // namespace shears

int main() try { shears::print_ratios(); } catch (const std::exception& error) {
  std::fprintf(stderr, "error: %s\n", error.what());
  return 1;
}
