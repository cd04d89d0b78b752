#include "runtime/decode/products.h"

#include <algorithm>

#include "runtime/base/assert.h"
#include "runtime/decode/onednn.h"

namespace shears {
namespace {

// oneDNN packs both operands at every call, which only a large product repays.
constexpr size_t kOneDnnMinRows = 32;
constexpr size_t kOneDnnSlabPanels = 9;

}  // namespace

ProductInput::ProductInput(Arena& arena, size_t count, size_t columns, Readers readers)
    : floats_(arena, readers.floats ? count : 0, columns),
      blocks_in_row_(columns / kBlockColumns),
      blocks_(arena.take<InputBlock>(Checked(readers.quantized ? count : 0) * blocks_in_row_)) {}

void ProductInput::store(const Kernels& kernels, size_t row, size_t first,
                         std::span<const float> values) const {
  SHEARS_ASSERT(first % kBlockColumns == 0 && values.size() % kBlockColumns == 0);
  if (!floats_.empty()) std::ranges::copy(values, floats_[row] + first);
  if (!blocks_.empty()) {
    kernels.quantize(values.data(), values.size(),
                     &blocks_[row * blocks_in_row_ + first / kBlockColumns]);
  }
}

ProductInput ProductInput::from(size_t row) const {
  ProductInput rest = *this;
  rest.floats_ = floats_.from(row);
  if (!blocks_.empty()) rest.blocks_ = blocks_.subspan(row * blocks_in_row_);
  return rest;
}

const void* ProductInput::data(WeightType reader) const {
  return is_quantized(reader) ? static_cast<const void*>(blocks_.data()) : floats_[0];
}

size_t ProductInput::stride(WeightType reader) const {
  return is_quantized(reader) ? blocks_in_row_ : floats_.stride();
}

Products::Products(Arena& arena, const MatrixSummary& matrices, const EngineOptions& options)
    : kernels_(*options.kernels), onednn_(options.onednn && matrices.readers.floats) {
  const size_t slab_rows = (uses_onednn(options.rows()) ? kOneDnnSlabPanels : 1) * kPanelRows;
  const size_t unpacked_bytes =
      matrices.readers.quantized ? matrices.max_columns * kPanelRows * kUnpackedBytes : 0;
  scratch_ = arena.take_each<Scratch>(options.threads, [&](size_t) {
    return Scratch{
        .panel = arena.take<std::byte>(
            kPanelRows * (options.repack ? matrices.planes_row_bytes : matrices.max_row_bytes)),
        .unpacked = arena.take<std::byte>(unpacked_bytes),
        .widened = arena.take<float>(onednn_ ? matrices.max_columns * slab_rows : 0),
        .gates = arena.take<float>(options.rows() * slab_rows),
        .ups = arena.take<float>(options.rows() * slab_rows)};
  });
}

void Products::multiply(Worker& worker, const ProductInput& input, size_t rows,
                        std::initializer_list<Target> targets) const {
  size_t all_panels = 0;
  for (const Target& target : targets) all_panels += target.matrix.panels();
  const size_t step = slab_panels(rows, all_panels);

  worker.share(divide_up(all_panels, step), [&](size_t index) {
    size_t first = index * step;
    size_t end = first + step;
    for (const auto& [matrix, output, accumulate] : targets) {
      const size_t own_end = std::min(end, matrix.panels());
      if (first < own_end) {
        multiply_slab({matrix, first, own_end - first, output[0] + first * kPanelRows,
                       output.stride(), accumulate},
                      input, rows, scratch_[worker.index()]);
      }
      first -= std::min(first, own_end);
      end -= own_end;
    }
  });
}

void Products::multiply_panel(const Worker& worker, const ProductInput& input, size_t rows,
                              const Matrix& matrix, size_t panel, size_t next,
                              float* output) const {
  multiply_slab({matrix, panel, 1, output, kPanelRows, false, next}, input, rows,
                scratch_[worker.index()]);
}

void Products::multiply_and_activate(Worker& worker, const ProductInput& input, size_t rows,
                                     const Matrix& gate, const Matrix& up, Activate* activate,
                                     const ProductInput& hidden) const {
  const size_t step = slab_panels(rows, up.panels());
  const Scratch& scratch = scratch_[worker.index()];
  const Matrix& activated = gate.empty() ? up : gate;
  float* const factors = gate.empty() ? nullptr : scratch.ups.data();
  worker.share(divide_up(up.panels(), step), [&](size_t index) {
    const size_t first = index * step;
    const size_t panels = std::min(step, up.panels() - first);
    const size_t size = panels * kPanelRows;
    multiply_slab({activated, first, panels, scratch.gates.data(), size, false}, input, rows,
                  scratch);
    if (!gate.empty())
      multiply_slab({up, first, panels, factors, size, false}, input, rows, scratch);
    activate(scratch.gates.data(), factors, rows * size);
    for (size_t row = 0; row < rows; ++row) {
      hidden.store(kernels_, row, first * kPanelRows, scratch.gates.subspan(row * size, size));
    }
  });
}

bool Products::uses_onednn(size_t rows) const { return onednn_ && rows >= kOneDnnMinRows; }

// Large slabs are few, so they are cut to share out evenly among the threads.
size_t Products::slab_panels(size_t rows, size_t all_panels) const {
  if (!uses_onednn(rows)) return 1;
  const size_t threads = scratch_.size();
  return divide_up(all_panels, threads * divide_up(all_panels, threads * kOneDnnSlabPanels));
}

void Products::multiply_slab(const Slab& slab, const ProductInput& input, size_t rows,
                             const Scratch& scratch) const {
  const bool by_onednn = uses_onednn(rows) && !is_quantized(slab.matrix.type()) &&
                         multiply_with_onednn(slab, input, rows, scratch);
  if (!by_onednn) multiply_panels(slab, input, rows, scratch);
  const std::span<const float> bias = slab.matrix.bias();
  for (size_t row = 0; !bias.empty() && row < rows; ++row) {
    kernels_.add_scaled(&bias[slab.first_panel * kPanelRows], 1, slab.panels * kPanelRows,
                        slab.output + row * slab.output_stride);
  }
}

void Products::multiply_panels(const Slab& slab, const ProductInput& input, size_t rows,
                               const Scratch& scratch) const {
  const WeightType type = slab.matrix.type();
  for (size_t i = 0; i < slab.panels; ++i) {
    kernels_.multiply[static_cast<size_t>(type)](
        {.panel = slab.matrix.panel(kernels_, slab.first_panel + i, slab.next_panel, scratch.panel),
         .columns = slab.matrix.columns(),
         .input = input.data(type),
         .input_stride = input.stride(type),
         .tokens = rows,
         .output = slab.output + i * kPanelRows,
         .output_stride = slab.output_stride,
         .accumulate = slab.accumulate,
         .scratch = scratch.unpacked.data()});
  }
}

bool Products::multiply_with_onednn(const Slab& slab, const ProductInput& input, size_t rows,
                                    const Scratch& scratch) const {
  const WeightType type = slab.matrix.type();
  const size_t outputs = slab.panels * kPanelRows;
  for (size_t i = 0; i < slab.panels; ++i) {
    kernels_.widen[static_cast<size_t>(type)](
        slab.matrix.panel(kernels_, slab.first_panel + i, slab.next_panel, scratch.panel),
        slab.matrix.columns(), &scratch.widened[i * kPanelRows], outputs);
  }
  return onednn_multiply({.left = static_cast<const float*>(input.data(type)),
                          .left_stride = input.stride(type),
                          .right = scratch.widened.data(),
                          .rows = rows,
                          .depth = slab.matrix.columns(),
                          .columns = outputs,
                          .output = slab.output,
                          .output_stride = slab.output_stride,
                          .accumulate = slab.accumulate});
}

}  // namespace shears
