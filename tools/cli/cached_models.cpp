// shears list and shears rm: the commands that look after the model cache.
#include <cstdio>
#include <memory>
#include <nlohmann/json.hpp>
#include <string>
#include <vector>

#include "tools/cli/commands.h"
#include "tools/support/files/json.h"
#include "tools/support/hub/cache.h"
#include "tools/support/hub/inventory.h"
#include "tools/support/program/console.h"
#include "tools/support/program/failure.h"

namespace shears {
namespace {

const char* source_of(const CachedModel& model) {
  if (!model.origin) return "folder";
  return model.origin->type ? "converted" : "published";
}

void print_models_as_json(const std::vector<CachedModel>& models) {
  auto list = nlohmann::ordered_json::array();
  for (const CachedModel& model : models) {
    nlohmann::ordered_json entry = {{"name", model.name},
                                    {"path", model.files[0].string()},
                                    {"bytes", model.bytes},
                                    {"source", source_of(model)},
                                    {"whole", model.is_whole}};
    if (model.origin) {
      entry["repository"] = model.origin->repository;
      entry["revision"] = model.origin->revision.empty() ? "main" : model.origin->revision;
    } else {
      entry["folder"] = model.folder_name;
    }
    list.push_back(entry);
  }
  std::puts(dump_json(list, JsonStyle::indented_ascii).c_str());
}

std::string remark_on(const CachedModel& model) {
  if (!model.is_whole) return "  (incomplete)";
  if (model.is_link) return "  (a link)";
  if (model.origin) return "";
  return std::string("  (from the folder ") + Printable(model.folder_name).c_str() + ")";
}

void list_cache(bool json) {
  const std::vector<CachedModel> models = cached_models();
  if (json) {
    print_models_as_json(models);
  } else {
    for (const CachedModel& model : models) {
      std::printf("%10s  %s%s\n", SizeText(model.bytes).c_str(), model.name.c_str(),
                  remark_on(model).c_str());
    }
    if (models.empty()) note("there is no model in %s", cache_folder().parent_path().c_str());
  }
  if (const uint64_t bytes = bytes_under(work_folder()); bytes > 0) {
    note("unfinished downloads hold %s in %s", SizeText(bytes).c_str(), work_folder().c_str());
  }
}

Action declare_list(Flags& flags) {
  const auto json = std::make_shared<bool>(false);
  flags.toggle("--json", *json, "Print a JSON array, with each model's name, path and size");
  return [json] { list_cache(*json); };
}

struct RmFlags {
  std::string name;
  bool dry_run = false;
};

void remove_from_cache(const RmFlags& options) {
  if (options.name.empty()) throw UsageError("name the model to remove, as shears list shows it");
  const std::vector<CachedModel> models = cached_models_named(options.name);
  if (!options.dry_run) remove_cached(models);
  for (const CachedModel& model : models) {
    std::printf("%s %s (%s)\n", options.dry_run ? "would remove" : "removed", model.name.c_str(),
                SizeText(model.bytes).c_str());
  }
}

Action declare_rm(Flags& flags) {
  const auto options = std::make_shared<RmFlags>();
  flags.text("name", "NAME", options->name,
             "The model to remove. Give a name that shears list shows, a name or URL on the "
             "Hugging Face Hub, or a folder that was converted");
  flags.toggle("--dry-run", options->dry_run,
               "Print the models that would be removed, without removing them");
  return [options] { remove_from_cache(*options); };
}

}  // namespace

const Command kListCommand = {
    .name = "list",
    .summary = "List the downloaded and converted models",
    .description =
        "Prints the size and the name of each model in the model cache, which is the folder\n"
        "$SHEARS_CACHE, by default ~/.cache/shears. Both -m and shears rm accept these names.\n"
        "Models that are only in Hugging Face's cache are not listed.\n\n"
        "  shears list --json",
    .declare = declare_list,
};

const Command kRmCommand = {
    .name = "rm",
    .summary = "Remove a downloaded or converted model",
    .description =
        "Removes a model from the model cache, with all of its parts. A name with no file or\n"
        "tag removes every model of that repository and revision. Nothing outside the model\n"
        "cache is changed, so a folder that was converted, Hugging Face's cache and the target\n"
        "of a link all stay as they are.\n\n"
        "  shears rm owner/name:Q4_K_M\n"
        "  shears rm HuggingFaceTB/SmolLM2-135M-Instruct",
    .declare = declare_rm,
};

}  // namespace shears
