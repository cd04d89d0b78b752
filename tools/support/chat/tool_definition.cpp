#include "tools/support/chat/tool_definition.h"

#include <algorithm>
#include <nlohmann/json.hpp>

#include "tools/support/chat/syntax.h"
#include "tools/support/program/limits.h"

namespace shears {

std::string fault_of_tool_name(const std::string& name, const nlohmann::ordered_json& earlier) {
  const auto is_refused = [](unsigned char byte) {
    return byte < ' ' || kNameEnds.find(static_cast<char>(byte)) != kNameEnds.npos;
  };
  if (name.empty() || name.size() > limits::kToolNameBytes ||
      std::ranges::any_of(name, is_refused)) {
    return "must have 1 to " + std::to_string(limits::kToolNameBytes) +
           " bytes, and no white space, quote, backslash or bracket";
  }
  for (const nlohmann::ordered_json& tool : earlier) {
    if (tool["function"]["name"].get_ref<const std::string&>() == name)
      return "is already the name of an earlier tool";
  }
  return "";
}

const nlohmann::ordered_json& no_parameters() {
  static const nlohmann::ordered_json none{{"type", "object"},
                                           {"properties", nlohmann::ordered_json::object()}};
  return none;
}

nlohmann::ordered_json tool_definition(const std::string& name, const std::string& description,
                                       const nlohmann::ordered_json& parameters) {
  return {{"type", "function"},
          {"function", {{"name", name}, {"description", description}, {"parameters", parameters}}}};
}

}  // namespace shears
