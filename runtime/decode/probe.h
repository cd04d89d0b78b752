// A way to look inside the forward pass, for calibration and analysis.
#pragma once

#include <cstddef>

#include "runtime/base/team.h"
#include "runtime/decode/attention.h"
#include "runtime/decode/rows.h"

namespace shears {

// What a layer's attention is about to read. Rows are the tokens of the pass, run after run.
struct LayerInput {
  size_t layer;
  size_t rows;
  const Rows& stream;              // The residual stream.
  const Projections& projections;  // Before RoPE.
};

class Probe {
 public:
  // Every thread of the team calls it, so it does its work through Worker::share. It must not
  // throw, nor read outside those calls what they write.
  virtual void look(Worker& worker, const LayerInput& input) = 0;
  // The same, once attention has left its output in place of the queries. It may change that.
  virtual void look_after(Worker& /*worker*/, const LayerInput& /*input*/) {}

 protected:
  ~Probe() = default;
};

}  // namespace shears
