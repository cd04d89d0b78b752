#include "tools/support/hub/resolve.h"

#include <set>

#include "tools/support/convert/convert.h"
#include "tools/support/hub/cache.h"
#include "tools/support/hub/environment.h"
#include "tools/support/hub/hub_name.h"
#include "tools/support/hub/pull.h"
#include "tools/support/program/failure.h"

namespace shears {
namespace {

namespace fs = std::filesystem;

constexpr const char* kDefaultModel = "HuggingFaceTB/SmolLM2-360M-Instruct";

void refuse_type_for_gguf(std::optional<WeightType> type) {
  if (type) throw UsageError("--type is for safetensors weights; a GGUF file keeps its own types");
}

// Text that changes when any file that the converter might read does.
std::string folder_state(const fs::path& folder) {
  std::set<std::string> lines;
  for (const fs::directory_entry& file : fs::directory_iterator(folder)) {
    const fs::path extension = file.path().extension();
    const bool read = extension == ".safetensors" || extension == ".json" ||
                      extension == ".jinja" || file.path().filename() == "merges.txt";
    if (!read || !file.is_regular_file()) continue;
    lines.insert(file.path().filename().string() + "/" + std::to_string(file.file_size()) + "/" +
                 std::to_string(file.last_write_time().time_since_epoch().count()) + "\n");
  }
  std::string state;
  for (const std::string& line : lines) state += line;
  return state;
}

fs::path from_folder(const fs::path& folder, WeightType type) {
  fs::path entry = cache_folder() / "folders" / short_hash(fs::canonical(folder)) /
                   format_of(type).name / (short_hash(folder_state(folder)) + ".gguf");
  make_once(entry, [&](const fs::path& work) {
    convert_folder(folder, work / "model.gguf", type);
    remove_siblings(entry);
    return work / "model.gguf";
  });
  return entry;
}

fs::path from_hub(const HubName& name, std::optional<WeightType> asked_type) {
  if (!name.file.empty()) refuse_type_for_gguf(asked_type);
  return model_from_hub(name, asked_type.value_or(kDefaultWeightType));
}

}  // namespace

void add_model_flag(Flags& flags, std::string& name) {
  flags.text("-m,--model", "MODEL", name,
             std::string("A GGUF file, a Hugging Face folder, or a name on the hub: owner/name or "
                         "owner/name:FILE.gguf (default: $SHEARS_MODEL, then ") +
                 kDefaultModel + ")");
}

std::string chosen_model(const std::string& name) {
  return name.empty() ? setting("SHEARS_MODEL", kDefaultModel) : name;
}

fs::path resolve_model(const std::string& name, std::optional<WeightType> type) {
  const std::string model = chosen_model(name);
  std::error_code error;
  const fs::file_status status = fs::status(model, error);
  if (fs::is_directory(status)) return from_folder(model, type.value_or(kDefaultWeightType));
  if (fs::exists(status)) {
    refuse_type_for_gguf(type);
    return model;
  }
  if (const std::optional<HubName> hub_name = parse_hub_name(model)) {
    return from_hub(*hub_name, type);
  }
  const bool missing = status.type() == fs::file_type::not_found;
  throw Failure(model + (name.empty() ? " (from SHEARS_MODEL): " : ": ") +
                (missing ? "no such file or folder" : error.message()) +
                "\nFor a model on the hub, write hf.co/owner/name or owner/name:FILE.gguf.");
}

}  // namespace shears
