#include "tools/support/hub/resolve.h"

#include <cstdlib>
#include <set>

#include "tools/support/convert/convert.h"
#include "tools/support/convert/quantize.h"
#include "tools/support/hub/cache.h"
#include "tools/support/hub/name.h"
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
  fs::path entry =
      conversions_of(folder) / format_of(type).name / (short_hash(folder_state(folder)) + ".gguf");
  if (std::error_code absent; fs::exists(entry, absent)) return entry;
  return run_in_child([&] {
    make_once({entry}, [&](const fs::path& work) {
      convert_folder(folder, work / entry.filename(), type);
      remove_siblings(entry);
      return work;
    });
    return entry;
  });
}

fs::path from_hub(const HubName& name, std::optional<WeightType> type,
                  [[maybe_unused]] HeaderCheck header_check) {
  if (!name.file.empty() || (!name.tag.empty() && name.tag != kLatestTag)) {
    refuse_type_for_gguf(type);
  }
#ifdef SHEARS_LIBCURL
  return model_from_hub(type ? name.with_type(*type) : name, header_check);
#else
  throw Failure("this build leaves out downloads, so it cannot pull " + name.text() +
                "\nOn another machine run `shears pull " + name.text() +
                " -o model.gguf`, copy that file here, and give -m model.gguf.");
#endif
}

// These flags mean the hub even where a folder has the same name.
HubName hub_name_of_flag(const std::string& value) {
  for (const char* site : {"", "hf.co/"}) {
    if (const std::optional<HubName> name = parse_hub_name(site + value)) return *name;
  }
  throw UsageError(std::string("'") + Printable(value).c_str() +
                   "' is neither owner/name[:TAG] nor the address of a model on the hub");
}

}  // namespace

// Flags are set in the order in which they are added, wherever the user puts them.
void add_model_flag(Flags& flags, std::string& name) {
  flags.text(
      "-m,--model", "MODEL", name,
      std::string(
          "The model to use. It can be a GGUF file, a Hugging Face model folder, a URL on the "
          "Hugging Face Hub, or a name on the Hub such as owner/name, owner/name:Q4_K_M, "
          "owner/name:FILE.gguf or owner/name@REVISION (default: $SHEARS_MODEL, then ") +
          kDefaultModel + ")");
  const auto set_from_hub = [&name](const std::string& value) {
    if (!name.empty()) throw UsageError("name the model once, with -m, -hf or -mu");
    const HubName given = hub_name_of_flag(value);
    name = (given.file.empty() && given.tag.empty() ? given.with_tag(kLatestTag) : given).text();
  };
  flags.custom("-hf,-hfr,--hf-repo", "REPO",
               "Use a model from the Hugging Face Hub, named as owner/name[:TAG]. Without a tag, "
               "Shears takes the first of these that the repository has: its Q4_K_M file, its Q8_0 "
               "file, its first GGUF file, or its safetensors weights",
               set_from_hub);
  flags.custom("-mu,--model-url", "URL", "Use the model at this URL on the Hugging Face Hub",
               set_from_hub);
  flags.custom("-hff,--hf-file", "GGUF", "The GGUF file to use from the repository that -hf names",
               [&name](const std::string& file) {
                 const std::optional<HubName> given = parse_hub_name(name);
                 if (!given) throw UsageError("name the repository too, with -hf owner/name");
                 if (!is_safe_path(file) || !file.ends_with(".gguf")) {
                   throw UsageError(std::string("'") + Printable(file).c_str() +
                                    "' is not the name of a GGUF file in a repository");
                 }
                 name = given->with_file(file).text();
               });
  flags.custom("-hft,--hf-token", "TOKEN",
               "The Hugging Face access token for a private or gated model. The environment "
               "variable is safer, since other users can see a command line (default: $HF_TOKEN)",
               [](const std::string& token) { setenv("HF_TOKEN", token.c_str(), 1); });
}

std::string chosen_model(const std::string& name) {
  return name.empty() ? setting("SHEARS_MODEL", kDefaultModel) : name;
}

fs::path resolve_model(const std::string& name, std::optional<WeightType> type,
                       HeaderCheck header_check) {
  const std::string model = chosen_model(name);
  std::error_code error;
  const fs::file_status status = fs::status(model, error);
  if (fs::is_directory(status)) return from_folder(model, type.value_or(kDefaultWeightType));
  if (fs::exists(status)) {
    refuse_type_for_gguf(type);
    return model;
  }
  if (const std::optional<HubName> hub_name = parse_hub_name(model)) {
    return from_hub(*hub_name, type, header_check);
  }
  const std::string subject = model + (name.empty() ? " (from SHEARS_MODEL): " : ": ");
  if (model.find("://") != std::string::npos) {
    throw Failure(subject + "this is not the address of a model on the hub" +
                  "\nFor a mirror, set HF_ENDPOINT. From any other site, download the file first.");
  }
  const bool missing = status.type() == fs::file_type::not_found;
  throw Failure(subject + (missing ? "no such file or folder" : error.message()) +
                "\nFor a model on the hub, write hf.co/owner/name or owner/name:FILE.gguf.");
}

}  // namespace shears
