#include "tools/lab/machine.h"

#include <sys/utsname.h>

#include <cstdlib>
#include <fstream>
#include <map>

namespace shears {
namespace {

// The device tree ends its texts with NUL.
std::string first_line(const std::string& path) {
  std::string line;
  std::getline(std::ifstream(path), line);
  return line.substr(0, line.find('\0'));
}

std::string in_thousands(const std::string& path, const char* unit) {
  const std::string number = first_line(path);
  return number.empty() ? ""
                        : std::to_string(std::strtoll(number.c_str(), nullptr, 10) / 1000) + unit;
}

// Each value that the lines with this name have, and how often: "4 x 0xd03, 2 x 0xd08".
std::string count_values(const std::string& path, const std::string& name) {
  std::map<std::string, int> counts;
  std::ifstream file(path);
  for (std::string line; std::getline(file, line);) {
    const size_t colon = line.find(": ");
    if (line.starts_with(name) && colon != std::string::npos) ++counts[line.substr(colon + 2)];
  }
  std::string text;
  for (const auto& [value, count] : counts) {
    text += (text.empty() ? "" : ", ") + std::to_string(count) + " x " + value;
  }
  return text;
}

}  // namespace

MachineFacts describe_machine(const std::string& root) {
  const std::string clock = root + "/sys/devices/system/cpu/cpu0/cpufreq/";
  utsname system{};
  uname(&system);
  MachineFacts facts = {
      {"Board", first_line(root + "/sys/firmware/devicetree/base/model")},
      {"CPUs", count_values(root + "/proc/cpuinfo", "model name")},
      {"CPU implementers", count_values(root + "/proc/cpuinfo", "CPU implementer")},
      {"CPU parts", count_values(root + "/proc/cpuinfo", "CPU part")},
      {"Clock limit", in_thousands(clock + "scaling_max_freq", " MHz")},
      {"Governor", first_line(clock + "scaling_governor")},
      {"Temperature", in_thousands(root + "/sys/class/thermal/thermal_zone0/temp", " C")},
      {"Huge pages", first_line(root + "/sys/kernel/mm/transparent_hugepage/enabled")},
      {"System", std::string(system.sysname) + " " + system.release + " " + system.machine},
      {"Program", std::to_string(8 * sizeof(void*)) + " bits, compiler " __VERSION__},
  };
  std::erase_if(facts, [](const auto& fact) { return fact.second.empty(); });
  return facts;
}

}  // namespace shears
