#include "tools/lab/machine.h"

#include <doctest/doctest.h>

#include <map>

#include "tests/support/temp_folder.h"

namespace shears {
namespace {

TEST_CASE("a board is described by its own files, without its serial number") {
  using namespace std::string_literals;
  const TempFolder root;
  write_file(root / "sys/firmware/devicetree/base/model", "Pine64 RockPro64\0"s);
  write_file(root / "sys/class/thermal/thermal_zone0/temp", "61250\n");
  write_file(root / "proc/cpuinfo",
             "CPU part\t: 0xd03\n\nCPU part\t: 0xd08\n\nCPU part\t: 0xd03\nSerial\t: 77ab\n");

  const MachineFacts list = describe_machine(root.path());
  std::map<std::string, std::string> facts(list.begin(), list.end());
  CHECK(facts.erase("System") + facts.erase("Program") == 2);
  CHECK(facts == std::map<std::string, std::string>{{"Board", "Pine64 RockPro64"},
                                                    {"CPU parts", "2 x 0xd03, 1 x 0xd08"},
                                                    {"Temperature", "61 C"}});
}

}  // namespace
}  // namespace shears
