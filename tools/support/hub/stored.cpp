#include "tools/support/hub/stored.h"

#include <fstream>
#include <span>

#include "runtime/model/gguf.h"
#include "tools/support/convert/quantize.h"
#include "tools/support/files/characters.h"
#include "tools/support/files/output_file.h"
#include "tools/support/hub/cache.h"
#include "tools/support/program/flags.h"

namespace shears {
namespace {

namespace fs = std::filesystem;

// It is empty if the file cannot be read, or the word is no safe path.
std::string first_word(const fs::path& path) {
  std::error_code absent;
  if (!fs::is_regular_file(path, absent)) return "";
  std::ifstream file(path);
  file.width(sizeof(PartName::Path));
  std::string word;
  file >> word;
  return is_safe_path(word) ? word : "";
}

std::optional<fs::path> hf_repository_folder(const HubName& name) {
  const std::optional<fs::path> cache = hf_cache_folder();
  if (!cache) return {};
  std::string folder = "models--" + name.repository;
  return *cache / folder.replace(folder.find('/'), 1, "--");
}

// No tag starts with a dot, so that of a bare name is like no other.
fs::path choice_path(const HubName& name) {
  return hub_folder(name) / kTagsFolder /
         (name.tag.empty() ? ".none" : url_encoded(lower_case(name.tag)));
}

// The path of the file's first part, if `folder` has them all.
std::optional<fs::path> whole_in(const fs::path& folder, const std::string& file) {
  const std::vector<std::string> parts = parts_of(file);
  std::error_code absent;
  for (const std::string& part : parts) {
    if (!fs::exists(folder / part, absent)) return {};
  }
  return folder / parts[0];
}

// `name` has a file or a type.
std::optional<fs::path> find_chosen(const HubName& name) {
  if (name.type) return whole_in(hub_folder(name), cache_entry(name).filename());
  if (auto ours = whole_in(hub_folder(name) / kPublishedFolder, name.file)) return ours;
  const std::optional<fs::path> snapshot = hf_snapshot(name);
  return snapshot ? whole_in(*snapshot, name.file) : std::nullopt;
}

}  // namespace

fs::path hub_folder(const HubName& name) {
  return cache_folder() / "hub" /
         (name.repository + (name.revision.empty() ? "" : "@" + url_encoded(name.revision)));
}

fs::path cache_entry(const HubName& name) {
  return name.type ? hub_folder(name) / (std::string(format_of(*name.type).name) + ".gguf")
                   : hub_folder(name) / kPublishedFolder / name.file;
}

std::set<std::string> gguf_files_in(const fs::path& folder) {
  std::set<std::string> files;
  std::error_code error;
  const auto options = fs::directory_options::skip_permission_denied;
  for (fs::recursive_directory_iterator file(folder, options, error), end; file != end;
       file.increment(error)) {
    const std::string path = file->path().lexically_relative(folder);
    if (path.ends_with(".gguf") && is_safe_path(path) && !file->is_directory(error)) {
      files.insert(path);
    }
  }
  return files;
}

std::optional<fs::path> hf_cache_folder() {
  // huggingface_hub looks in this order, and expands a tilde that no shell has.
  constexpr std::pair<const char*, const char*> kPlaces[] = {{"HF_HUB_CACHE", ""},
                                                             {"HUGGINGFACE_HUB_CACHE", ""},
                                                             {"HF_HOME", "/hub"},
                                                             {"XDG_CACHE_HOME", "/huggingface/hub"},
                                                             {"HOME", "/.cache/huggingface/hub"}};
  for (const auto& [variable, rest] : kPlaces) {
    if (setting(variable).empty()) continue;
    std::string folder = setting(variable) + rest;
    if (folder.starts_with("~/")) folder.replace(0, 1, setting("HOME", "~"));
    return fs::absolute(folder);
  }
  return {};
}

std::optional<fs::path> hf_snapshot(const HubName& name) {
  const std::optional<fs::path> folder = hf_repository_folder(name);
  if (!folder) return {};
  const std::string revision = name.revision.empty() ? "main" : name.revision;
  const std::string commit = first_word(*folder / "refs" / revision);
  const fs::path snapshot = *folder / "snapshots" / (commit.empty() ? revision : commit);
  std::error_code absent;
  return fs::is_directory(snapshot, absent) ? std::optional(snapshot) : std::nullopt;
}

std::optional<fs::path> hf_blob(const HubName& name, const std::string& hash) {
  const std::optional<fs::path> folder = hf_repository_folder(name);
  return folder && is_safe_path(hash) ? std::optional(*folder / "blobs" / hash) : std::nullopt;
}

std::set<std::string> stored_files(const HubName& name) {
  std::set<std::string> files = gguf_files_in(hub_folder(name) / kPublishedFolder);
  if (const std::optional<fs::path> snapshot = hf_snapshot(name)) {
    files.merge(gguf_files_in(*snapshot));
  }
  std::erase_if(files, [&](const std::string& file) { return !find_chosen(name.with_file(file)); });
  return files;
}

void remember_choice(const HubName& name, const HubName& chosen) {
  const fs::path path = choice_path(name);
  const std::string line = (chosen.type ? format_of(*chosen.type).name : chosen.file) + "\n";
  std::error_code unwritable;
  fs::create_directories(path.parent_path(), unwritable);
  try {
    OutputFile file(path);
    file.write(std::as_bytes(std::span(line)));
    file.sync();
    file.commit();
  } catch (const Failure&) {
    return;
  }
}

std::optional<HubName> remembered_choice(const HubName& name) {
  const std::string word = first_word(choice_path(name));
  if (word.ends_with(".gguf")) return name.with_file(word);
  const std::optional<WeightType> type = encodable_type(word);
  return type ? std::optional(name.with_type(*type)) : std::nullopt;
}

std::optional<fs::path> find_stored(const HubName& name) {
  if (name.type || !name.file.empty()) return find_chosen(name);
  if (name.tag.empty()) {
    if (auto converted = find_chosen(name.with_type(kDefaultWeightType))) return converted;
  }
  if (const std::optional<HubName> chosen = remembered_choice(name)) {
    if (auto path = find_chosen(*chosen)) return path;
  }
  if (name.tag.empty()) return {};
  // A file that holds the tag anywhere else may have a rival on the hub that fits it better.
  const std::string tag = name.tag == kLatestTag ? kUsualTag : name.tag;
  for (const std::string& file : model_files(stored_files(name))) {
    if (ends_with_tag(file, tag)) return find_chosen(name.with_file(file));
  }
  return {};
}

}  // namespace shears
