// A GGUF file gives a clear error, or a model that can be planned and generates a token.
#include "runtime/base/hash.h"
#include "tests/fuzz/target.h"
#include "tests/support/tiny_model.h"

namespace shears::fuzz {
namespace {

std::vector<std::string> gguf_seeds() {
  std::vector<std::string> files;
  const std::array types = {WeightType::q4_0, WeightType::q8_0, WeightType::f16};
  for (TinyOptions options : tiny_families()) {
    const bool is_large = options.shape.layer_embedding > 0 || options.shape.taps > 0;
    options.type = is_large ? WeightType::q4_0 : types[files.size() % types.size()];
    options.tied = files.size() % 2 == 0;
    TinyModel model = minimal_model(options);
    model.metadata["general.alignment"] = uint32_t{32};
    model.metadata["split.count"] = uint32_t{1};
    model.metadata["tokenizer.ggml.add_bos_token"] = options.tied;
    model.metadata["tokenizer.ggml.eot_token_id"] = kTinyEndOfText;
    files.push_back(text_of(model.bytes()));
  }
  return files;
}

void run_gguf(std::string_view file) {
  Hash hash;
  hash.add(file.substr(0, 1024));
  Random random(hash.value());
  shears_engine_options options = trial_options();
  options.flags = below(2, random) == 0 ? SHEARS_NO_REPACK : 0;
  options.key_type = options.value_type = one_of(std::array{"f16", "q8", "q4"}, random);
  try_model(bytes_of(file), options);
}

}  // namespace

const Target kGguf = {"gguf", gguf_seeds, run_gguf, mutate_gguf, 1 << 16};

}  // namespace shears::fuzz
