// A tool as chat templates take it, which is as OpenAI's API has it.
#pragma once

#include <nlohmann/json_fwd.hpp>
#include <string>

namespace shears {

// Why a tool cannot have this name beside the `earlier` definitions, in words that follow the name.
// It is empty if the name can be used.
std::string fault_of_tool_name(const std::string& name, const nlohmann::ordered_json& earlier);

// Some templates need a description and parameters, even if they are empty.
const nlohmann::ordered_json& no_parameters();
nlohmann::ordered_json tool_definition(const std::string& name, const std::string& description,
                                       const nlohmann::ordered_json& parameters);

}  // namespace shears
