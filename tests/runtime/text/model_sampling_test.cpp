#include "runtime/text/model_sampling.h"

#include <doctest/doctest.h>

#include <cmath>

#include "tests/runtime/text/text_model.h"
#include "tests/support/mentions.h"

namespace shears {
namespace {

Result<SamplerOptions> recommended(const Metadata& keys) {
  TinyVocabulary file;
  for (const auto& [key, value] : keys) file.metadata["general.sampling." + key] = value;
  const std::vector<std::byte> bytes = file.bytes();
  return with_model_sampling(*Gguf::parse(bytes), {.min_p = 0.25F});
}

TEST_CASE("a file's sampling replaces only the options that it has, in numbers of any type") {
  const SamplerOptions some = require_ok(
      recommended({{"temp", uint32_t{1}}, {"top_k", int32_t{64}}, {"mirostat", int32_t{2}}}));
  CHECK(some.temperature == 1);
  CHECK(some.top_k == 64);
  CHECK(some.top_p == SamplerOptions().top_p);
  CHECK(some.min_p == 0.25F);

  const SamplerOptions others = require_ok(recommended(
      {{"top_p", 0.5F}, {"min_p", 0.0F}, {"penalty_repeat", 1.5F}, {"penalty_last_n", 8.0F}}));
  CHECK(others.top_p == 0.5F);
  CHECK(others.min_p == 0);
  CHECK(others.repeat_penalty == 1.5F);
  CHECK(others.repeat_last_n == 8);
}

TEST_CASE("a file's counts are held to what the sampler takes") {
  CHECK(require_ok(recommended({{"top_k", int32_t{-1}}})).top_k == 0);
  CHECK(require_ok(recommended({{"top_k", UINT64_MAX}})).top_k == INT32_MAX);
  CHECK(require_ok(recommended({{"penalty_last_n", int32_t{4096}}})).repeat_last_n == 1024);
  CHECK(require_ok(recommended({{"penalty_last_n", int32_t{-7}}})).repeat_last_n == -1);
}

TEST_CASE("an unusable value in a file's sampling is refused with its key") {
  const std::pair<std::string, MetadataValue> cases[] = {
      {"temp", -1.0F},
      {"temp", std::string("hot")},
      {"temp", INFINITY},
      {"top_p", 1.5F},
      {"min_p", NAN},
      {"penalty_repeat", 0.0F},
      {"top_k", NAN},
      {"top_k", true},
      {"penalty_last_n", std::vector<int32_t>()}};
  for (const auto& [key, value] : cases) {
    const Status status = recommended({{key, value}}).status();
    CHECK(status.code() == Code::bad_file);
    check_mentions(status.message(), "general.sampling." + key);
  }
}

}  // namespace
}  // namespace shears
