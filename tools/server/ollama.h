// Requests and responses, as ollama's API words them. docs/server.md lists the fields.
#pragma once

#include <string>

#include "tools/server/responder.h"
#include "tools/server/served_model.h"

namespace shears::ollama {

// These throw HttpError.
Order read_chat(std::string_view text, const ServedModel& model);
Order read_generate(std::string_view text, const ServedModel& model);
Order read_show(std::string_view text, const ServedModel& model);

std::string error_json(const HttpError& error);
// The one model is always loaded, so both lists of models are this.
std::string models_json(const ServedModel& model);
std::string version_json(const ServedModel& model);

}  // namespace shears::ollama
