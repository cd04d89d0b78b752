#include "runtime/decode/output_layer.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <utility>

#include "runtime/base/finite.h"
#include "runtime/text/token_filter.h"

namespace shears {
namespace {

static_assert(kLogitBlock == kPanelRows);

constexpr size_t kScreenedRows = 8;
constexpr size_t kScreenedCandidates = 128;
constexpr float kHighPlaneShare = float{sizeof(HighBlock)} / sizeof(PanelBlock<BlockQ8>);

}  // namespace

LogitRow::LogitRow(Arena& arena, const Shape& shape)
    : vocabulary_(shape.vocabulary),
      state_(arena.take<State>(1).data()),
      input_(arena.take<float>(shape.size_of(Extent::token_width))),
      values_(arena.take<float>(Checked(vocabulary_).rounded_up(kPanelRows))),
      is_known_(arena.take<bool>(divide_up(vocabulary_, kPanelRows))) {}

OutputLayer::OutputLayer(Arena& arena, const Shape& shape, const Matrix& matrix, Readers readers,
                         const EngineOptions& options, Team& team, const Products& products,
                         std::span<std::byte> scratch)
    : kernels_(*options.kernels),
      matrix_(matrix),
      team_(team),
      products_(products),
      vocabulary_(shape.vocabulary),
      cap_(shape.logit_cap),
      floats_(arena, options.logit_rows(shape), matrix.columns()),
      input_(arena, options.logit_rows(shape), matrix.columns(), readers),
      logits_(scratch, vocabulary_),
      ceilings_(arena, matrix.has_planes() ? kScreenedRows : 0, matrix.panels()),
      slacks_(arena.take<Slack>(
          matrix.has_planes() ? kScreenedRows * matrix.columns() / kBlockColumns : 0)),
      ranking_(arena.take<Candidate>(matrix.has_planes() ? matrix.panels() : 0)),
      chosen_(arena.take<uint32_t>(matrix.panels())) {}

// ---- The rows of a pass

void OutputLayer::begin(size_t rows) {
  ++pass_;
  rows_ = rows;
  has_logits_ = has_ceilings_ = false;
}

void OutputLayer::store(size_t row, std::span<const float> input) const {
  std::ranges::copy(input, floats_[row]);
  input_.store(kernels_, row, 0, input);
}

bool OutputLayer::has_finite_input(size_t row) const {
  return all_finite({floats_[row], matrix_.columns()});
}

void OutputLayer::attach(size_t row, const LogitRow& to) const {
  *to.state_ = {.pass = pass_, .row = row};
  std::ranges::fill(to.is_known_, false);
  std::copy_n(floats_[row], to.input_.size(), to.input_.data());
}

// A row whose pass is over makes one of its own.
void OutputLayer::take_up(const LogitRow& row) {
  if (row.state_->pass == pass_) return;
  begin(1);
  store(0, row.input_);
  *row.state_ = {.pass = pass_};
}

// ---- All logits

// The other rows cost little more, and are likely to be wanted next.
void OutputLayer::compute_all() {
  if (std::exchange(has_logits_, true)) return;
  team_.run([&](Worker& worker) {
    products_.multiply(worker, input_, rows_, {{matrix_, logits_}});
    if (!cap_) return;
    constexpr size_t kPart = 1 << 14;
    const size_t size = matrix_.panels() * kPanelRows;
    const size_t parts = divide_up(size, kPart);
    worker.share(rows_ * parts, [&](size_t item) {
      const size_t first = item % parts * kPart;
      kernels_.soft_cap(logits_[item / parts] + first, std::min(kPart, size - first), *cap_);
    });
  });
}

std::span<const float> OutputLayer::logits(size_t row) const {
  SHEARS_ASSERT(has_logits_ && row < rows_);
  return {logits_[row], vocabulary_};
}

bool OutputLayer::complete(const LogitRow& row) {
  if (row.is_whole()) return true;
  take_up(row);
  compute_all();
  std::ranges::copy(logits(row.state_->row), row.values_.begin());
  row.set_whole();
  return all_finite(row.values());
}

// ---- The logits that a draw needs

bool OutputLayer::compute_for(const LogitRow& row, const Sampler& sampler, const Draw& draw) {
  if (row.is_whole()) return true;
  take_up(row);
  if (has_logits_) return complete(row);
  if (draw.filter != nullptr && choose_allowed(row, draw)) return compute_chosen(row, 0);
  if (screens(sampler.top_k(draw.tokens), draw)) return screen(row, sampler, draw);
  return complete(row);
}

// Whether reading these shares of the matrix is cheaper than reading it all, once for all rows.
// About half of a draft is used.
bool OutputLayer::pays(float share_of_a_row, float share_of_the_pass) const {
  return share_of_the_pass + share_of_a_row * static_cast<float>(rows_ + 1) / 2 < 1;
}

bool OutputLayer::allows_any(size_t panel, const Draw& draw) const {
  if (draw.filter == nullptr) return true;
  const size_t end = std::min((panel + 1) * kPanelRows, draw.tokens);
  for (size_t token = panel * kPanelRows; token < end; ++token) {
    if (draw.filter->allows(static_cast<Token>(token))) return true;
  }
  return false;
}

// Chooses each panel that holds an allowed token, or fails once reading those would not pay.
bool OutputLayer::choose_allowed(const LogitRow& row, const Draw& draw) {
  start_choosing(row);
  // Once there are ceilings, screening is the rival, and has already read its plane.
  const float saved = has_ceilings_ ? kHighPlaneShare : 0;
  for (size_t panel = 0; panel < matrix_.panels(); ++panel) {
    if (!allows_any(panel, draw)) continue;
    choose(row, panel);
    if (!pays(chosen_share(), saved)) return false;
  }
  return true;
}

// The remembered share falls slowly while screening is off, so that it is tried again.
bool OutputLayer::screens(size_t k, const Draw& draw) {
  if (ceilings_.empty() || rows_ > kScreenedRows || k > kScreenedCandidates || k >= draw.tokens)
    return false;
  if (has_ceilings_ || pays(screened_share_, kHighPlaneShare)) return true;
  screened_share_ *= 0.998F;
  return false;
}

// It computes panels from the highest ceiling down, until the rest cannot change the draw. Ceilings
// say nothing of logits that the sampler changes, so those come first.
bool OutputLayer::screen(const LogitRow& row, const Sampler& sampler, const Draw& draw) {
  find_ceilings();
  const size_t panels = matrix_.panels();
  const size_t k = sampler.top_k(draw.tokens);
  start_choosing(row);
  const auto choose_token = [&](Token token) {
    if (static_cast<size_t>(token) < draw.tokens) choose(row, token / kPanelRows);
  };
  for (const Token token : sampler.penalised(draw.scratch)) choose_token(token);
  for (const shears_logit_bias& bias : draw.biases) choose_token(bias.token);

  float floor = -INFINITY;  // No lower logit is among the top k.
  for (size_t rank = 0, end = 8, computed = 0; end + 1 < panels; end += end / 2 + 8) {
    const Candidates best = keep_top_k({{ceilings_[row.state_->row], panels}}, end + 1, ranking_);
    if (best.size() <= end) break;  // An absurd cap has made NaN of some.
    for (; rank < end && best[rank].logit >= floor; ++rank) {
      if (allows_any(best[rank].token, draw)) choose(row, best[rank].token);
    }
    if (!pays(chosen_share())) break;
    if (!compute_chosen(row, std::exchange(computed, chosen_count_))) return false;
    const Candidates found = sampler.candidates(row.known(), draw);
    if (sampler.is_settled(found, k, best[rank].logit)) {
      note_share(chosen_share());
      return true;
    }
    if (found.size() == k) floor = found.back().logit;
  }
  note_share(1);
  return complete(row);
}

void OutputLayer::find_ceilings() {
  if (std::exchange(has_ceilings_, true)) return;
  const size_t blocks = matrix_.columns() / kBlockColumns;
  std::array<float, kScreenedRows> lengths{};
  for (size_t row = 0; row < rows_; ++row) {
    const auto* input = static_cast<const InputBlock*>(input_.from(row).data(kHighPlane));
    lengths[row] = find_slacks(input, matrix_.columns(), &slacks_[row * blocks]);
  }
  const Matrix high = matrix_.high_plane();
  team_.run([&](Worker& worker) {
    worker.share(matrix_.panels(), [&](size_t panel) {
      std::array<float, kScreenedRows * kPanelRows> products;
      products_.multiply_panel(worker, input_, rows_, high, panel, panel + 1, products.data());
      for (size_t row = 0; row < rows_; ++row) {
        ceilings_[row][panel] = kernels_.find_ceiling(
            {matrix_.planes(panel).high, matrix_.columns(), &products[row * kPanelRows],
             &slacks_[row * blocks], matrix_.low_length(panel) * lengths[row]});
      }
    });
  });
  // The cap rises with its argument, to within its rounding.
  for (size_t row = 0; cap_ && row < rows_; ++row) {
    const std::span own(ceilings_[row], divide_up(matrix_.panels(), kPanelRows) * kPanelRows);
    std::ranges::fill(own.subspan(matrix_.panels()), 0.0F);
    kernels_.soft_cap(own.data(), own.size(), *cap_);
    for (float& ceiling : own) ceiling += *cap_ * 1e-5F;
  }
}

float OutputLayer::chosen_share() const {
  return static_cast<float>(chosen_count_) / static_cast<float>(matrix_.panels());
}

void OutputLayer::start_choosing(const LogitRow& row) {
  std::ranges::fill(row.is_known_, false);
  chosen_count_ = 0;
}

void OutputLayer::choose(const LogitRow& row, size_t panel) {
  if (!std::exchange(row.is_known_[panel], true))
    chosen_[chosen_count_++] = static_cast<uint32_t>(panel);
}

// Those from number `first` on.
bool OutputLayer::compute_chosen(const LogitRow& row, size_t first) {
  const auto logits_of = [&](size_t panel) { return &row.values_[panel * kPanelRows]; };
  const std::span<const uint32_t> panels = chosen_.first(chosen_count_).subspan(first);
  const ProductInput input = input_.from(row.state_->row);
  team_.run([&](Worker& worker) {
    worker.share(panels.size(), [&](size_t i) {
      const size_t next = panels[std::min(i + 1, panels.size() - 1)];
      products_.multiply_panel(worker, input, 1, matrix_, panels[i], next, logits_of(panels[i]));
      if (cap_) kernels_.soft_cap(logits_of(panels[i]), kPanelRows, *cap_);
    });
  });
  return std::ranges::all_of(panels, [&](size_t panel) {
    return all_finite({logits_of(panel), kPanelRows});
  });
}

}  // namespace shears
