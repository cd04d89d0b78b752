#include "tools/support/hub/resolve.h"

#include <algorithm>
#include <cctype>
#include <set>

#include "tools/support/convert/convert.h"
#include "tools/support/convert/quantize.h"
#include "tools/support/hub/cache.h"
#include "tools/support/hub/pull.h"
#include "tools/support/program/failure.h"
#include "tools/support/program/limits.h"

namespace shears {
namespace {

namespace fs = std::filesystem;

bool is_safe_component(std::string_view name) {
  const auto is_plain = [](unsigned char c) {
    return std::isalnum(c) != 0 ||
           std::string_view("-_.+=@,()").find(static_cast<char>(c)) != std::string_view::npos;
  };
  return !name.empty() && name.size() <= limits::kHubNameBytes && name[0] != '.' &&
         std::all_of(name.begin(), name.end(), is_plain);
}

bool remove_prefix(std::string_view& text, std::string_view prefix) {
  if (!text.starts_with(prefix)) return false;
  text.remove_prefix(prefix.size());
  return true;
}

bool looks_local(const fs::path& path) {
  for (const char* extension : {".gguf", ".safetensors", ".bin", ".json"}) {
    if (path.extension() == extension) return true;
  }
  std::error_code unreadable;
  return fs::is_directory(path.parent_path(), unreadable);
}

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
#ifdef SHEARS_LIBCURL
  return model_from_hub(name, asked_type.value_or(kDefaultWeightType));
#else
  throw Failure("this build leaves out downloads, so it cannot pull " + name.text() +
                "\nOn another machine run `shears pull " + name.text() +
                " -o model.gguf`, copy that file here, and give -m model.gguf.");
#endif
}

}  // namespace

bool is_safe_path(std::string_view path) {
  for (size_t slash = path.find('/'); slash != std::string_view::npos; slash = path.find('/')) {
    if (!is_safe_component(path.substr(0, slash))) return false;
    path.remove_prefix(slash + 1);
  }
  return is_safe_component(path);
}

std::optional<HubName> parse_hub_name(std::string_view text) {
  const bool prefixed =
      remove_prefix(text, "https://huggingface.co/") || remove_prefix(text, "hf.co/");
  const size_t colon = text.find(':');
  HubName name{std::string(text.substr(0, colon))};
  if (std::ranges::count(name.repository, '/') != 1 || !is_safe_path(name.repository)) return {};
  if (colon != std::string_view::npos) {
    name.file = text.substr(colon + 1);
    if (!is_safe_path(name.file)) return {};
  } else if (!prefixed && looks_local(name.repository)) {
    return {};
  }
  return name;
}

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
