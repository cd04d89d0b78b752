#include "tests/tools/cli/tiny_program.h"

namespace shears {
namespace {

TEST_CASE("a model gets a hint until it is calibrated, and then its profile is found") {
  const TinyProgram tiny;
  check_mentions(tiny.run({"plan", "-c", "64"}).err, "shears calibrate");
  CHECK(tiny.run({"plan", "-c", "256"}).err.empty());
  CHECK(tiny.json({"plan", "-c", "64"})["profile"] == "none");

  const Outcome calibrated = tiny.run({"calibrate"});
  REQUIRE_MESSAGE(calibrated.status == 0, calibrated.err);
  const std::string path = calibrated.out.substr(0, calibrated.out.size() - 1);
  const auto plan = tiny.json({"plan", "-c", "64"});
  CHECK(plan["profile"] == "calibrated");
  CHECK(plan["mean_slots"] == 64);
  CHECK(tiny.run({"plan", "-c", "64"}).err.empty());
  CHECK(tiny.json({"plan", "-c", "64", "--profile", path}) == plan);
  CHECK(tiny.json({"plan", "-c", "64", "--profile", "none"})["profile"] == "none");
  CHECK(tiny.json({"plan", "-c", "64", "--policy", "h2o"})["profile"] == "uniform");
  CHECK(tiny.json({"plan", "-c", "64", "--profile", "late"})["slots"][1][0] > 64);

  TinyModel({.type = WeightType::q4_0}).save(tiny.folder / "small.gguf");
  CHECK(tiny.json({"plan", "-c", "64", "-m", "small.gguf"})["slots"] == plan["slots"]);
  TinyModel({.seed = 2}).save(tiny.folder / "other.gguf");
  tiny.check_refuses({"plan", "-m", "other.gguf", "--profile", path}, 1, "another model");
  tiny.check_refuses({"plan", "--profile", "absent"}, 1, "the profile absent");
}

TEST_CASE("a text gives one profile on any threads, and a failure leaves the earlier file") {
  const TinyProgram tiny;
  const auto calibrate = [&](const std::string& text, const char* threads) {
    return tiny.run({"calibrate", "-f", "-", "-o", "p", "-t", threads}, text);
  };
  check_mentions(calibrate(text_of(300), "1").err, "the longest horizon is 128");
  const std::string first = read_file(tiny.folder / "p");
  CHECK(calibrate(text_of(300), "3").status == 0);
  check_mentions(calibrate("too short", "1").err, "the measurement needs 128");
  CHECK((read_file(tiny.folder / "p") == first));
  tiny.check_refuses({"calibrate", "--tokens", "512"}, 1, "attends over 256");
  tiny.check_refuses({"calibrate", "-o", "tiny.gguf"}, 1, "is not a profile");
  tiny.check_refuses({"calibrate", "-o", "absent/p"}, 1, "absent/p");
}

}  // namespace
}  // namespace shears
