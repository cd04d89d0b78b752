#include "tools/support/convert/generation_json.h"

#include <doctest/doctest.h>

#include "tests/support/temp_folder.h"

namespace shears {
namespace {

TEST_CASE("the sampling of generation_config.json becomes the keys that llama.cpp reads") {
  const TempFolder folder;
  const auto read = [&](const char* json) {
    write_file(folder / "generation_config.json", json);
    return read_recommended_sampling(folder.path());
  };
  CHECK(read_recommended_sampling(folder.path()).empty());
  const Metadata expected = {{"general.sampling.temp", 1.0F},
                             {"general.sampling.top_k", int32_t{64}},
                             {"general.sampling.penalty_repeat", 1.5F}};
  CHECK((read(R"({"temperature": 1, "top_k": 64, "top_p": null, "repetition_penalty": 1.5})") ==
         expected));
  CHECK_THROWS_WITH(read(R"({"top_k": "many"})"), doctest::Contains("top_k is"));
  CHECK_THROWS_WITH(read(R"({"min_p": 1e300})"), doctest::Contains("min_p is"));
}

}  // namespace
}  // namespace shears
