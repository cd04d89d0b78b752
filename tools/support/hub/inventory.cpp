#include "tools/support/hub/inventory.h"

#include <unistd.h>

#include <algorithm>
#include <set>

#include "runtime/base/system/mapped_file.h"
#include "runtime/model/gguf.h"
#include "tools/support/files/input_file.h"
#include "tools/support/hub/cache.h"
#include "tools/support/hub/stored.h"
#include "tools/support/program/failure.h"

namespace shears {
namespace {

namespace fs = std::filesystem;

using Models = std::vector<CachedModel>;

std::set<fs::path> children_of(const fs::path& folder) {
  std::error_code absent;
  return {fs::directory_iterator(folder, absent), fs::directory_iterator()};
}

CachedModel cached_model(const std::string& name, const fs::path& entry) {
  CachedModel model;
  model.name = name;
  for (const std::string& part : parts_of(entry)) {
    std::error_code absent;
    const bool is_link = fs::is_symlink(part, absent);
    const uint64_t bytes = fs::file_size(part, absent);
    if (is_link || !absent) model.files.emplace_back(part);
    if (!is_link && !absent) model.bytes += bytes;
    model.is_link = model.is_link || is_link;
    model.is_whole = model.is_whole && !absent;
  }
  return model;
}

Models models_of_repository(const HubName& repository) {
  std::vector<HubName> names;
  for (const fs::path& file : children_of(hub_folder(repository))) {
    const std::optional<WeightType> type = encodable_type(file.stem().string());
    if (type && file == cache_entry(repository.with_type(*type))) {
      names.push_back(repository.with_type(*type));
    }
  }
  std::set<std::string> first_parts;
  for (const std::string& file : gguf_files_in(hub_folder(repository) / kPublishedFolder)) {
    if (first_parts.insert(parts_of(file)[0]).second) {
      names.push_back(repository.with_file(parts_of(file)[0]));
    }
  }
  Models models;
  for (const HubName& name : names) {
    const HubName listed = name.type ? name.with_tag(format_of(*name.type).name) : name;
    CachedModel model = cached_model(listed.text(), cache_entry(name));
    model.origin = name;
    if (!model.files.empty()) models.push_back(model);
  }
  return models;
}

// The cache holds only a hash of a folder's path, but the converter names a model after its folder.
std::string converted_folder_name(const fs::path& path) {
  const Result<MappedFile> file = MappedFile::open(path.c_str());
  if (!file.ok()) return "";
  const Result<Gguf> gguf = Gguf::parse(file->bytes());
  if (!gguf.ok()) return "";
  const Result<std::string_view> name = gguf->string("general.name");
  return name.ok() ? std::string(*name) : "";
}

// It is empty if the path cannot be resolved.
fs::path resolved(const fs::path& path) {
  std::error_code error;
  return fs::weakly_canonical(fs::absolute(path, error), error);
}

bool is_under(const fs::path& path, const fs::path& folder) {
  return path.string().starts_with((folder / "").string());
}

template <class Predicate>
Models models_where(Models models, Predicate is_wanted) {
  std::erase_if(models, [&](const CachedModel& model) { return !is_wanted(model); });
  return models;
}

Models models_at(const Models& all, const fs::path& path) {
  // Only the folders are resolved, since a link and the file that it leads to are two things.
  const auto place = [](const fs::path& file) {
    return resolved(fs::absolute(file).parent_path()) / file.filename();
  };
  std::error_code absent;
  const bool is_folder = fs::is_directory(path, absent);
  return models_where(all, [&](const CachedModel& model) {
    return std::ranges::any_of(model.files, [&](const fs::path& file) {
      return is_folder ? is_under(file, conversions_of(path)) : place(file) == place(path);
    });
  });
}

Models models_from_hub(const HubName& name) {
  Models models = models_of_repository(name);
  if (name.file.empty() && name.tag.empty()) return models;
  const auto models_for = [&](const std::optional<HubName>& chosen) {
    return models_where(models, [&](const CachedModel& model) {
      return chosen && cache_entry(*model.origin) == parts_of(cache_entry(*chosen))[0];
    });
  };
  if (!name.file.empty()) return models_for(name);
  if (const std::optional<HubName> chosen = remembered_choice(name)) return models_for(chosen);
  const std::set<std::string> files = gguf_files_in(hub_folder(name) / kPublishedFolder);
  const HubName tagged = name.tag == kLatestTag ? name.with_tag(kUsualTag) : name;
  return models_for(choose_model(tagged, files, /*has_weights=*/true));
}

std::string explain_absence(const Models& all, const std::optional<HubName>& name) {
  std::string others;
  for (const CachedModel& model : all) {
    if (name && model.origin && model.origin->repository == name->repository) {
      others += "\n  " + model.name;
    }
  }
  if (!others.empty()) return "\nIt has these models of that repository:" + others;
  if (const std::optional<fs::path> snapshot = name ? hf_snapshot(*name) : std::nullopt) {
    return "\nHugging Face's cache has files of that repository, in " + snapshot->string() +
           ", but Shears never changes that cache.";
  }
  return "\nSee: shears list";
}

// `folder` has no link in its path.
void remove_empty_folders(fs::path folder, const fs::path& cache) {
  while (is_under(folder, cache) && rmdir(folder.c_str()) == 0) folder = folder.parent_path();
}

}  // namespace

Models cached_models() {
  Models models;
  for (const fs::path& owner : children_of(cache_folder() / "hub")) {
    for (const fs::path& folder : children_of(owner)) {
      const std::optional<HubName> name =
          parse_hub_name(("hf.co" / owner.filename() / folder.filename()).string());
      if (!name || hub_folder(*name) != folder) continue;
      for (const CachedModel& model : models_of_repository(*name)) models.push_back(model);
    }
  }
  const fs::path folders = cache_folder() / "folders";
  for (const std::string& file : gguf_files_in(folders)) {
    models.push_back(cached_model(folders / file, folders / file));
    models.back().folder_name = converted_folder_name(folders / file);
  }
  return models_where(models, [](const CachedModel& model) { return !model.files.empty(); });
}

Models cached_models_named(const std::string& name) {
  const Models all = cached_models();
  Models named = models_where(all, [&](const CachedModel& model) { return model.name == name; });
  // As for -m, a path that exists wins over a name on the hub.
  const std::optional<HubName> hub_name = is_present(name) ? std::nullopt : parse_hub_name(name);
  if (named.empty()) named = hub_name ? models_from_hub(*hub_name) : models_at(all, name);
  if (!named.empty()) return named;
  throw Failure(std::string(Printable(name).c_str()) + " is not in the cache, " +
                cache_folder().parent_path().string() + explain_absence(all, hub_name));
}

void remove_cached(const Models& models) {
  const fs::path cache = fs::canonical(cache_folder());
  std::vector<fs::path> files;
  for (const CachedModel& model : models) {
    for (const fs::path& file : model.files) {
      files.push_back(fs::canonical(file.parent_path()) / file.filename());
      if (is_under(files.back(), cache)) continue;
      throw Failure("nothing was removed: a link leads out of the cache, to " +
                    files.back().string() + "\nDelete that file yourself if you mean to.");
    }
  }
  for (const fs::path& file : files) {
    std::error_code error;
    fs::remove(file, error);
    if (error) throw Failure("cannot remove " + file.string() + ": " + error.message());
    remove_empty_folders(file.parent_path(), cache);
  }
  // What a repository's tags mean is forgotten with the last of its models.
  for (const CachedModel& model : models) {
    if (!model.origin || !models_of_repository(*model.origin).empty()) continue;
    const fs::path folder = resolved(hub_folder(*model.origin));
    std::error_code ignored;
    if (is_under(folder, cache)) fs::remove_all(folder / kTagsFolder, ignored);
    remove_empty_folders(folder, cache);
  }
}

}  // namespace shears
