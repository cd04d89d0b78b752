// What a reader of a benchmark needs to know about the machine that ran it.
#pragma once

#include <string>
#include <utility>
#include <vector>

namespace shears {

using MachineFacts = std::vector<std::pair<std::string, std::string>>;

// Names and values, from /proc and /sys under `root`. What the system does not say is left out, and
// so is all that would identify the machine or its owner.
MachineFacts describe_machine(const std::string& root = "");

}  // namespace shears
