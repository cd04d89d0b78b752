// Damaged models, from opening to the first token. try_model() throws unless it gets a clear error
// or a model that works.
#include <doctest/doctest.h>

#include "runtime/model/model.h"
#include "tests/support/gguf_fields.h"
#include "tests/support/mentions.h"
#include "tests/support/tiny_model.h"
#include "tests/support/trial.h"

namespace shears {
namespace {

std::vector<std::byte> minimal_file(TinyOptions family) {
  family.type = WeightType::q4_0;
  TinyModel model = minimal_model(family);
  model.metadata["general.alignment"] = uint32_t{kGgufAlignment};
  return model.bytes();
}

TEST_CASE("a model of any family, cut at any byte of its header or in its data, says so") {
  for (const TinyOptions& family : tiny_families()) {
    const std::vector<std::byte> file = minimal_file(family);
    const size_t header = gguf_fields(file).back().offset + 8 + kGgufAlignment;
    // The last tensor's padding may be left out.
    for (size_t size = 0; size <= file.size() - kGgufAlignment; size += size < header ? 1 : 97) {
      CAPTURE(size);
      // A copy, so that a sanitizer sees any read past the cut.
      const std::vector<std::byte> cut(file.data(), file.data() + size);
      const char* expected = size == 0 ? "empty" : size < 4 ? "not a GGUF file" : "cut off";
      check_mentions(Model::view(cut).status().message(), expected);
    }
  }
}

TEST_CASE("a boundary value in any field gives an error or a model that generates") {
  for (const TinyOptions& family : tiny_families()) {
    INFO(std::string(family.architecture->gguf_name));
    std::vector<std::byte> file = minimal_file(family);
    size_t changes = 0;
    size_t working = 0;
    for (const GgufField& field : gguf_fields(file)) {
      const uint64_t sound = field.get(file);
      for (const uint64_t value : boundary_values(field, sound)) {
        if (value == sound) continue;
        field.set(file, value);
        CHECK_NOTHROW_MESSAGE(working += try_model(file, trial_options()) ? 1 : 0, "the field at ",
                              field.offset, " is ", value);
        ++changes;
      }
      field.set(file, sound);
    }
    CHECK(try_model(file, trial_options()));
    CHECK(working > 20);
    CHECK(working < changes / 4);
  }
}

}  // namespace
}  // namespace shears
