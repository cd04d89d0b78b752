#include <doctest/doctest.h>

#include <nlohmann/json.hpp>

#include "tools/lab/eval/report.h"
#include "tools/lab/eval/statistics.h"

namespace shears {
namespace {

PairedScore score_of(int gained, int lost, int both_right, int wrong_apart = 0) {
  PairedScore score;
  for (int i = 0; i < gained; ++i) score.add(0, 1, 0);
  for (int i = 0; i < lost; ++i) score.add(1, 0, 0);
  for (int i = 0; i < both_right; ++i) score.add(0, 0, 0);
  for (int i = 0; i < wrong_apart; ++i) score.add(1, 2, 0);
  return score;
}

TEST_CASE("a paired score counts gains, losses and agreement") {
  const PairedScore score = score_of(3, 11, 64, 20);
  CHECK(score.accuracy() == 67.0 / 98);
  CHECK(score.full_accuracy() == 75.0 / 98);
  CHECK(score.difference() == -8.0 / 98);
  CHECK(score.agreement() == 64.0 / 98);
  // Four of +1, twelve of -1 and 84 of 0 have a mean of -0.08 and a deviation of 0.391918.
  CHECK(score.interval().low == doctest::Approx(-0.156815));
  CHECK(score.interval().high == doctest::Approx(-0.003185));
}

TEST_CASE("the interval has a width when the caches never differ, and stays within its range") {
  CHECK(score_of(0, 0, 498).interval().high == doctest::Approx(0.0055436));
  CHECK(score_of(1, 0, 0).interval().high == 1);
}

TEST_CASE("the interval holds the true difference about 95% of the time, or more") {
  constexpr int kItems = 100;
  for (const auto& [gain, loss] : {std::pair{0.002, 0.01}, {0.02, 0.05}, {0.2, 0.2}}) {
    double covered = 0;
    for (int gained = 0; gained <= kItems; ++gained) {
      for (int lost = 0; gained + lost <= kItems; ++lost) {
        const int same = kItems - gained - lost;
        const Interval interval = score_of(gained, lost, same).interval();
        if (gain - loss < interval.low || gain - loss > interval.high) continue;
        covered += std::exp(std::lgamma(kItems + 1) - std::lgamma(gained + 1) -
                            std::lgamma(lost + 1) - std::lgamma(same + 1)) *
                   std::pow(gain, gained) * std::pow(loss, lost) * std::pow(1 - gain - loss, same);
      }
    }
    CHECK(covered > 0.945);
  }
}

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
