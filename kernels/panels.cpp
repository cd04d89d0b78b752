#include "kernels/panels.h"

#include <cstring>

#include "kernels/prefetch.h"
#include "kernels/streaming.h"

namespace shears {
namespace {

// One column of a float panel, which is handled as a block is.
template <class Element>
struct PanelColumn {
  void put(size_t row, const std::byte* bytes) { std::memcpy(&rows[row], bytes, sizeof(Element)); }
  Element get(size_t row) const { return rows[row]; }

  Element rows[kPanelRows];
};

template <class Block>
using PanelPiece = std::conditional_t<kIsFloat<Block>, PanelColumn<Block>, PanelBlock<Block>>;

template <class Block>
void decode(const Block& block, float* values) {
  if constexpr (kIsFloat<Block>) {
    *values = to_float(block);
  } else {
    constexpr Coding kCoding = Block::kCoding;
    for (size_t group = 0; group < kCoding.columns / kCoding.group; ++group) {
      const float scale = scale_of(block, group);
      const float min = min_of(block, group);
      for (size_t i = group * kCoding.group; i < (group + 1) * kCoding.group; ++i) {
        values[i] = scale * static_cast<float>(block.code(i) - kCoding.zero) + min;
      }
    }
  }
}

}  // namespace

void pack_panel(WeightType type, const std::byte* rows, size_t row_count, size_t columns,
                std::byte* panel, PanelUse use) {
  const size_t stride = row_bytes(type, columns);
  with_block(type, [=]<class Block>(Block) {
    auto* pieces = reinterpret_cast<PanelPiece<Block>*>(panel);
    PanelPiece<Block> piece{};
    for (size_t b = 0; b < stride / sizeof(Block); ++b) {
      // No hardware prefetcher follows so many rows at once, so ask for the next panel's.
      prefetch<Fetch::to_read_later, sizeof(piece)>(rows, kPanelRows * stride + b * sizeof(piece));
      for (size_t row = 0; row < row_count; ++row) {
        piece.put(row, rows + row * stride + b * sizeof(Block));
      }
      if (use == PanelUse::later) {
        store_past_the_cache(pieces[b], piece);
      } else {
        pieces[b] = piece;
      }
    }
  });
}

void unpack_row(WeightType type, const std::byte* panel, size_t row, size_t columns,
                std::byte* file_row) {
  with_block(type, [=]<class Block>(Block) {
    const auto* pieces = reinterpret_cast<const PanelPiece<Block>*>(panel);
    for (size_t b = 0; b < row_bytes(type, columns) / sizeof(Block); ++b) {
      const Block block = pieces[b].get(row);
      std::memcpy(file_row + b * sizeof(Block), &block, sizeof(Block));
    }
  });
}

void decode_row(WeightType type, const std::byte* file_row, size_t columns, float* values) {
  const size_t step = format_of(type).block_columns;
  with_block(type, [=](auto block) {
    for (size_t i = 0; i < columns / step; ++i) {
      std::memcpy(&block, file_row + i * sizeof(block), sizeof(block));
      decode(block, values + i * step);
    }
  });
}

}  // namespace shears
