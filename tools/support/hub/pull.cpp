#include "tools/support/hub/pull.h"

#include <algorithm>
#include <cstdint>
#include <cstdio>
#include <fstream>
#include <set>
#include <vector>

#include "runtime/model/gguf.h"
#include "tools/support/convert/checkpoint.h"
#include "tools/support/convert/config.h"
#include "tools/support/convert/convert.h"
#include "tools/support/convert/tokenizer_json.h"
#include "tools/support/files/input_file.h"
#include "tools/support/files/json.h"
#include "tools/support/hub/cache.h"
#include "tools/support/hub/repository.h"
#include "tools/support/hub/stored.h"
#include "tools/support/program/console.h"
#include "tools/support/program/failure.h"
#include "tools/support/program/limits.h"

namespace shears {
namespace {

namespace fs = std::filesystem;

using Names = std::set<std::string>;

// What the converter reads beside the weights, if it is there.
constexpr const char* kSettings[] = {"generation_config.json", "tokenizer_config.json",
                                     "chat_template.jinja", "special_tokens_map.json"};

// A header is fetched in steps, each four times as far as the last. The download goes on from them.
constexpr uint64_t kFirstStepBytes = 256 << 10;

fs::path target_of(const std::string& file, const fs::path& folder) {
  return folder / fs::path(file).filename();
}

// Links those of `files` that Hugging Face's cache has into `folder`, and returns the others.
Names link_known(const Repository& repository, Names files, const fs::path& folder) {
  std::erase_if(files, [&](const std::string& file) {
    return repository.link_from_hf_cache(file, target_of(file, folder));
  });
  return files;
}

void download_all(Repository& repository, const Names& files, const fs::path& folder) {
  for (const std::string& file : files) repository.download(file, target_of(file, folder));
}

void announce_download(const Repository& repository, const HubName& name, const Names& missing) {
  if (missing.empty()) return note("Hugging Face's cache has %s", name.text().c_str());
  uint64_t bytes = 0;
  for (const std::string& file : missing) bytes += repository.size(file);
  announce("Downloading %s (%s)", name.text().c_str(), SizeText(bytes).c_str());
}

// The length of the GGUF header that opens `start`, or nothing if more of it is needed. If `start`
// is enough to show that the file is no sound one, the result is all of it.
std::optional<size_t> header_bytes(std::span<const std::byte> start) {
  Cursor cursor(start);
  const auto magic = cursor.read<uint32_t>();
  cursor.read<uint32_t>();
  const auto tensors = cursor.read<uint64_t>();
  const auto entries = cursor.read<uint64_t>();
  if (magic != kGgufMagic || tensors > limits::kTensors || entries > limits::kMetadataKeys) {
    return start.size();
  }
  for (uint64_t i = 0; i < entries && !cursor.overran(); ++i) {
    const GgufEntry entry = GgufEntry::read(cursor);
    if (!is_valid(entry.type) || entry.type == GgufType::array) return start.size();
    if (entry.type != GgufType::string) cursor.take(Checked(entry.count) * size_of(entry.type));
    for (uint64_t j = 0; entry.type == GgufType::string && j < entry.count; ++j) {
      cursor.string();
      if (cursor.overran()) break;
    }
  }
  for (uint64_t i = 0; i < tensors; ++i) GgufTensor::read(cursor);
  return cursor.overran() ? std::nullopt : std::optional(start.size() - cursor.rest().size());
}

// Returns how many of the bytes in `target` are the header's.
size_t download_header(Repository& repository, const std::string& file, const fs::path& target,
                       bool is_missing) {
  for (uint64_t end = kFirstStepBytes;; end *= 4) {
    if (is_missing) repository.download_start(file, target, end);
    const MappedFile start = map_file(target);
    if (const std::optional<size_t> bytes = header_bytes(start.bytes())) return *bytes;
    if (end >= std::min<uint64_t>(repository.size(file), limits::kHeaderBytes)) {
      return std::min(start.bytes().size(), limits::kHeaderBytes);
    }
  }
}

// Writes a sparse file of the full `size`, which the loader can check in place of the real one. Its
// short vectors are ones, because the loader refuses a RoPE divisor of zero.
void write_mock_up(const fs::path& path, std::span<const std::byte> header, uint64_t size) {
  std::ofstream out(path, std::ios::binary);
  const auto write = [&](std::span<const std::byte> bytes) {
    if (!out.write(reinterpret_cast<const char*>(bytes.data()), std::ssize(bytes)).flush()) {
      throw Failure("cannot write " + path.string() + "\nMake room and try again.");
    }
  };
  write(header);
  fs::resize_file(path, size);

  const Result<MappedFile> file = MappedFile::open(path.c_str());
  if (!file.ok()) return;
  const Result<Gguf> gguf = Gguf::parse(file->bytes());
  const std::vector<float> ones(limits::kHeadSize, 1.0F);
  for (size_t i = 0; gguf.ok() && i < gguf->tensor_count(); ++i) {
    const Result<Tensor> tensor = gguf->tensor(gguf->tensor_record(i).name);
    if (!tensor.ok() || tensor->type != WeightType::f32) continue;
    if (tensor->rows != 1 || tensor->columns > ones.size()) continue;
    out.seekp(tensor->bytes.data() - file->bytes().data());
    write(std::as_bytes(std::span(ones).first(tensor->columns)));
  }
}

bool holds_only_metadata(const fs::path& path) {
  const Result<MappedFile> file = MappedFile::open(path.c_str());
  if (!file.ok()) return false;
  const Result<Gguf> gguf = Gguf::parse(file->bytes());
  return gguf.ok() && gguf->tensor_count() == 0;
}

// The checks are the loader's own, so this refuses what opening the whole file would.
void check_headers(Repository& repository, const std::vector<std::string>& parts,
                   const Names& missing, const fs::path& folder) {
  const fs::path mock_ups = folder / "headers";
  fs::create_directory(mock_ups);
  for (const std::string& part : parts) {
    const fs::path target = target_of(part, folder);
    const size_t bytes = download_header(repository, part, target, missing.contains(part));
    const MappedFile start = map_file(target);
    write_mock_up(target_of(part, mock_ups), start.bytes().first(bytes), repository.size(part));
  }
  const fs::path first = target_of(parts[0], mock_ups);
  const Status runnable = check_runnable(first.c_str());
  // `tokenize` has a use for a vocabulary, and such a file has nothing but its header to download.
  const bool is_vocabulary = parts.size() == 1 && holds_only_metadata(first);
  fs::remove_all(mock_ups);
  if (runnable.ok()) return;
  if (is_vocabulary) return warn("%s", runnable.message());
  fs::remove_all(folder);
  throw Failure(parts[0] + " would not run: " + runnable.message() +
                "\nOnly its start was downloaded. To get it anyway, use shears pull --no-check.");
}

void pull_gguf(Repository& repository, const HubName& name, HeaderCheck header_check,
               const fs::path& folder) {
  const std::vector<std::string> parts = parts_of(name.file);
  for (const std::string& part : parts) {
    if (!repository.has(part)) throw Failure("the repository lacks the part " + part);
  }
  const Names missing = link_known(repository, {parts.begin(), parts.end()}, folder);
  if (header_check == HeaderCheck::on) check_headers(repository, parts, missing, folder);
  announce_download(repository, name.with_file(parts[0]), missing);
  download_all(repository, missing, folder);
}

Names settings_files(const Repository& repository) {
  const bool has_older_tokenizer =
      !repository.has("tokenizer.json") && repository.has("vocab.json");
  Names files = has_older_tokenizer ? Names{"config.json", "vocab.json", "merges.txt"}
                                    : Names{"config.json", "tokenizer.json"};
  for (const std::string& file : files) {
    if (!repository.has(file)) throw Failure("this repository has no " + file);
  }
  for (const char* file : kSettings) {
    if (repository.has(file)) files.insert(file);
  }
  if (!repository.has(kWeightsFile)) files.insert(kShardIndexFile);
  return files;
}

// So that nobody waits for gigabytes of weights only to hear it then.
void refuse_if_unsupported(const fs::path& folder) {
  try {
    const JsonValue config = JsonValue::read(folder / "config.json");
    read_tokenizer(folder, config, read_config(config).shape.vocabulary);
  } catch (const Failure&) {
    fs::remove_all(folder);
    throw;
  }
}

Names weight_files(const Repository& repository, const fs::path& folder) {
  if (repository.has(kWeightsFile)) return {kWeightsFile};
  const JsonValue places = JsonValue::read(folder / kShardIndexFile)["weight_map"];
  Names shards;
  for (const std::string& tensor : places.keys()) {
    const JsonValue shard = places[tensor];
    if (!repository.has(shard.string())) shard.refuse("the hub lists no such file");
    shards.insert(shard.string());
  }
  return shards;
}

// It writes the file of the name's entry into `folder`.
void convert_checkpoint(const fs::path& checkpoint, const HubName& name, const fs::path& folder) {
  convert_folder(checkpoint, folder / cache_entry(name).filename(), *name.type,
                 fs::path(name.repository).filename());
}

void pull_safetensors(Repository& repository, const HubName& name, const fs::path& folder) {
  download_all(repository, link_known(repository, settings_files(repository), folder), folder);
  refuse_if_unsupported(folder);
  const Names missing = link_known(repository, weight_files(repository, folder), folder);
  announce_download(repository, name, missing);
  download_all(repository, missing, folder);
  convert_checkpoint(folder, name, folder);
}

// `name` has a file or a type.
fs::path pull_chosen(Repository& repository, const HubName& name, HeaderCheck header_check) {
  if (const std::optional<fs::path> stored = find_stored(name)) return *stored;
  if (const std::optional<PartName> split = PartName::parse(name.file)) check(split->check_count());
  const std::vector<std::string> entries = parts_of(cache_entry(name));
  make_once({entries.begin(), entries.end()}, [&](const fs::path& work) {
    fs::path folder = work / repository.commit();
    fs::create_directory(folder);
    remove_siblings(folder);
    name.type ? pull_safetensors(repository, name, folder)
              : pull_gguf(repository, name, header_check, folder);
    return folder;
  });
  return entries[0];
}

std::string gguf_choices(const Repository& repository) {
  std::string lines;
  for (const std::string& file : model_files(repository.paths())) {
    uint64_t bytes = 0;
    for (const std::string& part : parts_of(file)) {
      if (repository.has(part)) bytes += repository.size(part);
    }
    lines +=
        "\n  " + repository.name().with_file(file).text() + "  (" + SizeText(bytes).c_str() + ")";
  }
  return lines;
}

std::string explain_no_model(const Repository& repository, const HubName& name) {
  const std::string choices = gguf_choices(repository);
  if (!name.file.empty() || (!name.tag.empty() && name.tag != kLatestTag)) {
    return choices.empty() ? "this repository has no GGUF file; try " + repository.name().text()
                           : "there is no such GGUF file. Choose one:" + choices;
  }
  if (!choices.empty()) return "this repository holds GGUF files. Choose one:" + choices;
  const auto is_pickle = [](const std::string& file) {
    return file.ends_with(".bin") || file.ends_with(".pt") || file.ends_with(".pth");
  };
  if (std::ranges::any_of(repository.paths(), is_pickle)) {
    return "its weights are only in a PyTorch pickle, which can run code and so is never read\n"
           "Look for a safetensors or GGUF copy, or make one with transformers' save_pretrained().";
  }
  return std::string("this repository has no ") + kWeightsFile + " and no GGUF file of a model";
}

// What `name` means among the files on this machine, for when the hub cannot be asked.
std::optional<fs::path> best_stored(const HubName& name) {
  const std::optional<fs::path> snapshot = hf_snapshot(name);
  const bool can_convert =
      snapshot && (is_present(*snapshot / kWeightsFile) || is_present(*snapshot / kShardIndexFile));
  for (const bool has_weights : {true, false}) {
    const std::optional<HubName> chosen = choose_model(name, stored_files(name), has_weights);
    if (!chosen) continue;
    if (std::optional<fs::path> stored = find_stored(*chosen)) {
      if (!chosen->type)
        note("the hub is not available, so Shears uses %s", chosen->text().c_str());
      return stored;
    }
    if (!chosen->type || !can_convert) continue;
    note("the hub is not available, so Shears uses only the files in %s", snapshot->c_str());
    make_once({cache_entry(*chosen)}, [&](const fs::path& work) {
      convert_checkpoint(*snapshot, *chosen, work);
      return work;
    });
    return cache_entry(*chosen);
  }
  return {};
}

fs::path pull_model(const HubName& name, HeaderCheck header_check) {
  std::optional<Repository> repository;
  try {
    repository.emplace(name);
  } catch (const Failure&) {
    if (const std::optional<fs::path> stored = best_stored(name)) return *stored;
    throw;
  }
  const bool has_weights = repository->has(kWeightsFile) || repository->has(kShardIndexFile);
  const std::optional<HubName> chosen = choose_model(name, repository->paths(), has_weights);
  if (!chosen) throw Failure(explain_no_model(*repository, name));
  try {
    fs::path path = pull_chosen(*repository, *chosen, header_check);
    if (find_stored(name) != path) remember_choice(name, *chosen);
    return path;
  } catch (const AccessRefused&) {
    // The hub lists a gated model for anyone, and another program may have had a token for it.
    if (const std::optional<fs::path> stored = best_stored(*chosen)) return *stored;
    throw;
  }
}

}  // namespace

fs::path model_from_hub(const HubName& name, HeaderCheck header_check) {
  if (const std::optional<fs::path> stored = find_stored(name)) return *stored;
  try {
    make_cache_folder();
    return run_in_child([&] { return pull_model(name, header_check); });
  } catch (const Failure& failure) {
    throw Failure("cannot pull " + name.text() + ": " + failure.what());
  }
}

}  // namespace shears
