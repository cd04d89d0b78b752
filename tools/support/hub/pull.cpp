#include "tools/support/hub/pull.h"

#include <algorithm>
#include <cstdio>
#include <set>
#include <string>

#include "runtime/model/part_name.h"
#include "tools/support/convert/checkpoint.h"
#include "tools/support/convert/config.h"
#include "tools/support/convert/convert.h"
#include "tools/support/hub/cache.h"
#include "tools/support/hub/repository.h"
#include "tools/support/program/console.h"
#include "tools/support/program/failure.h"

namespace shears {
namespace {

namespace fs = std::filesystem;
using Names = std::set<std::string>;

// What the converter reads beside the weights, if it is there.
constexpr const char* kSettings[] = {"generation_config.json", "tokenizer_config.json",
                                     "chat_template.jinja", "special_tokens_map.json"};

bool has_file_ending(const Repository& repository, std::string_view ending) {
  return std::ranges::any_of(repository.files(),
                             [&](const auto& file) { return file.first.ends_with(ending); });
}

std::string gguf_choices(const Repository& repository) {
  std::string lines;
  for (const auto& [path, file] : repository.files()) {
    if (!path.ends_with(".gguf")) continue;
    lines += "\n  " + repository.name() + ":" + path + "  (" + SizeText(file.size).c_str() + ")";
  }
  return lines;
}

[[noreturn]] void refuse_without_safetensors(const Repository& repository) {
  if (const std::string choices = gguf_choices(repository); !choices.empty()) {
    throw Failure("this repository holds GGUF files. Choose one:" + choices);
  }
  for (const char* pickle : {".bin", ".pt", ".pth"}) {
    if (!has_file_ending(repository, pickle)) continue;
    throw Failure(
        "its weights are only in a PyTorch pickle, which can run code and so is never read\n"
        "Look for a safetensors or GGUF copy, or make one with transformers' save_pretrained().");
  }
  throw Failure(std::string("this repository has no ") + kWeightsFile + " and no GGUF file");
}

void announce(const Repository& repository, const Names& names) {
  uint64_t bytes = 0;
  for (const std::string& name : names) bytes += repository.files().at(name).size;
  std::fprintf(stderr, "Downloading %s (%s)\n", repository.name().c_str(), SizeText(bytes).c_str());
}

fs::path pull_gguf(Repository& repository, const std::string& name, const fs::path& folder) {
  if (!name.ends_with(".gguf") || !repository.files().contains(name)) {
    const std::string choices = gguf_choices(repository);
    throw Failure(choices.empty() ? "this repository has no GGUF file; try " + repository.name()
                                  : "there is no such GGUF file. Choose one:" + choices);
  }
  announce(repository, {name});
  repository.download(name, folder / fs::path(name).filename());
  return folder / fs::path(name).filename();
}

void download_settings(Repository& repository, const fs::path& folder) {
  const auto& files = repository.files();
  const bool has_older_tokenizer =
      !files.contains("tokenizer.json") && files.contains("vocab.json");
  const Names needed = has_older_tokenizer ? Names{"config.json", "vocab.json", "merges.txt"}
                                           : Names{"config.json", "tokenizer.json"};
  for (const std::string& name : needed) {
    if (!files.contains(name)) throw Failure("this repository has no " + name);
  }
  for (const std::string& name : needed) repository.download(name, folder / name);
  for (const char* name : kSettings) {
    if (files.contains(name)) repository.download(name, folder / name);
  }
}

// So that nobody waits for gigabytes of weights only to hear it then.
void refuse_if_unsupported(const fs::path& folder) {
  try {
    read_config(JsonValue::read(folder / "config.json"));
  } catch (const Failure&) {
    fs::remove_all(folder);
    throw;
  }
}

Names weight_files(Repository& repository, const fs::path& folder) {
  if (repository.files().contains(kWeightsFile)) return {kWeightsFile};
  repository.download(kShardIndexFile, folder / kShardIndexFile);
  const JsonValue places = JsonValue::read(folder / kShardIndexFile)["weight_map"];
  Names shards;
  for (const std::string& tensor : places.keys()) {
    const JsonValue shard = places[tensor];
    if (!repository.files().contains(shard.string())) shard.refuse("the hub lists no such file");
    shards.insert(shard.string());
  }
  return shards;
}

fs::path pull_safetensors(Repository& repository, WeightType type, const fs::path& folder) {
  const auto& files = repository.files();
  if (!files.contains(kWeightsFile) && !files.contains(kShardIndexFile)) {
    refuse_without_safetensors(repository);
  }
  download_settings(repository, folder);
  refuse_if_unsupported(folder);
  const Names weights = weight_files(repository, folder);
  announce(repository, weights);
  for (const std::string& name : weights) repository.download(name, folder / name);
  convert_folder(folder, folder / "model.gguf", type, fs::path(repository.name()).filename());
  return folder / "model.gguf";
}

// It writes only under `work`, where it goes on from an earlier attempt.
fs::path pull_model(const HubName& name, WeightType type, const fs::path& work) {
  Repository repository(name.repository);
  const fs::path folder = work / repository.commit();
  fs::create_directory(folder);
  remove_siblings(folder);
  return name.file.empty() ? pull_safetensors(repository, type, folder)
                           : pull_gguf(repository, name.file, folder);
}

fs::path cached_file(const HubName& name, WeightType type) {
  const std::string file =
      name.file.empty() ? std::string(format_of(type).name) + ".gguf" : "files/" + name.file;
  fs::path entry = cache_folder() / "hub" / name.repository / file;
  try {
    make_once(entry, [&](const fs::path& work) { return pull_model(name, type, work); });
  } catch (const Failure& failure) {
    throw Failure("cannot pull " + name.text() + ": " + failure.what());
  }
  return entry;
}

}  // namespace

fs::path model_from_hub(const HubName& name, WeightType type) {
  const std::optional<PartName> split = PartName::parse(name.file);
  if (!split) return cached_file(name, type);
  check(split->check_count(), "cannot pull " + name.text());
  const auto part = [&](size_t i) {
    return cached_file({name.repository, split->path_of(i).data()}, type);
  };
  fs::path first = part(0);
  for (size_t i = 1; i < split->parts; ++i) part(i);
  return first;
}

}  // namespace shears
