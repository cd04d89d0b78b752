// The sums of a report, on made-up results, since a tiny model recalls nothing.
#include "tools/lab/eval/report.h"

#include <doctest/doctest.h>

#include <nlohmann/json.hpp>

namespace shears {
namespace {

TEST_CASE("recall is counted in all and by depth, and speed is over all the cases") {
  const RecallRow row{
      .kind = fact_kinds().data(),
      .length = 1000,
      .size = {.slots = 100, .kv_bytes = 50},
      .full_kv_bytes = 1000,
      .depths = {0.05, 0.15, 0.5, 0.95},
      .facts = std::vector<Fact>(4),
      .replies = {
          {"", true, 1000, 1}, {"", false, 1000, 1}, {"", true, 1000, 2}, {"", true, 1000, 4}}};
  const auto result = nlohmann::json::parse(as_json({}, {&row, 1}))["results"][0];
  CHECK(result["slot_share"] == 0.1);
  CHECK(result["kv_share"] == 0.05);
  CHECK(result["budget"]["hits"] == 3);
  CHECK(result["budget"]["recall"] == 0.75);
  CHECK(result["budget"]["prompt_tps"] == 500);
  std::string bands;
  for (const auto& band : result["budget"]["by_depth"]) {
    bands += band["hits"].dump() + "/" + band["cases"].dump() + " ";
  }
  CHECK(bands == "1/2 0/0 1/1 0/0 1/1 ");
}

TEST_CASE("each kind of accuracy is reported under its own name") {
  ChoiceResult result;
  result.plain.add(0, 1, 0);
  result.normalized.add(1, 0, 0);
  const auto json = nlohmann::json::parse(as_json(*find_task("winogrande"), {}, result));
  CHECK(json["headline"] == "acc");
  CHECK(json["acc"]["budget"] == 1);
  CHECK(json["acc"]["full"] == 0);
  CHECK(json["acc_norm"]["difference"] == -1);
}

}  // namespace
}  // namespace shears
