#include "tools/support/hub/pull.h"

#include <algorithm>
#include <cctype>
#include <cerrno>
#include <cstdint>
#include <cstdio>
#include <cstring>
#include <fstream>
#include <map>
#include <set>
#include <utility>

#include "runtime/model/gguf.h"
#include "tools/support/convert/checkpoint.h"
#include "tools/support/convert/config.h"
#include "tools/support/convert/convert.h"
#include "tools/support/files/digest.h"
#include "tools/support/files/json.h"
#include "tools/support/hub/cache.h"
#include "tools/support/hub/connection.h"
#include "tools/support/program/console.h"
#include "tools/support/program/failure.h"
#include "tools/support/program/limits.h"

namespace shears {
namespace {

struct RemoteFile {
  uint64_t size = 0;
  std::string hash;
  HashKind hash_kind = HashKind::git_blob;
};

namespace fs = std::filesystem;

[[noreturn]] void refuse_answer(const std::string& what) {
  throw Failure("the server's answer is not the hub's: " + what +
                "\nCheck HF_ENDPOINT, and whether this network wants a login first.");
}

bool is_commit(const std::string& text) {
  return text.size() == 40 && text.find_first_not_of("0123456789abcdef") == std::string::npos;
}

// The hub answers with an object or a list; either becomes the field "body".
JsonValue parse_answer(const std::string& text) {
  try {
    return JsonValue::parse(R"({"body":)" + text + "}", "the hub's answer")["body"];
  } catch (const Failure&) {
    refuse_answer(std::string("it reads '") + Printable(text).c_str() + "'");
  }
}

RemoteFile read_entry(const JsonValue& entry) {
  const JsonValue large = entry["lfs"];
  const JsonValue source = large.otherwise(entry);
  return {source["size"].integer(), source["oid"].string(),
          large.is_null() ? HashKind::git_blob : HashKind::sha256};
}

// The query in `Link: <URL?QUERY>; rel="next"`, or nothing. The rest of the URL is not used, so
// that the token goes nowhere but to the endpoint.
std::string next_query(const std::string& link) {
  const size_t end = link.find(">; rel=\"next\"");
  const size_t start = end == std::string::npos ? end : link.rfind('?', end);
  return start == std::string::npos ? "" : link.substr(start, end - start);
}

// Some servers would read a + as a space.
std::string url_encoded(const std::string& path) {
  constexpr std::string_view kDigits = "0123456789ABCDEF";
  std::string encoded;
  for (const char c : path) {
    const auto byte = static_cast<unsigned char>(c);
    if (std::isalnum(byte) != 0 || std::string_view("-_./").find(c) != std::string_view::npos) {
      encoded += c;
    } else {
      encoded += {'%', kDigits[byte >> 4], kDigits[byte & 15]};
    }
  }
  return encoded;
}

void require_space(const fs::path& folder, uint64_t bytes) {
  std::error_code unknown;
  const fs::space_info space = fs::space(folder, unknown);
  // Some network file systems report no size at all.
  if (unknown || space.capacity == 0 || bytes <= space.available) return;
  throw Failure(std::string("the download needs ") + SizeText(bytes).c_str() + " in " +
                folder.string() + ", which has " + SizeText(space.available).c_str() +
                " free\nMake room, or set SHEARS_CACHE to a folder on another disk.");
}

[[noreturn]] void refuse_write(const fs::path& path) {
  const std::string reason = std::strerror(errno);
  throw Failure("cannot write " + path.string() + ": " + reason +
                "\nMake room and try again: the download will go on from where it stopped.");
}

// One revision of a model's repository on the hub: its files, and checked downloads of them.
class Repository {
 public:
  // Lists the newest revision of `name`, "owner/name". Every download is of that revision.
  explicit Repository(std::string name) : name_(std::move(name)) {
    commit_ = parse_answer(ask("/revision/main").text)["sha"].string();
    if (!is_commit(commit_))
      refuse_answer(std::string("the commit is ") + Printable(commit_).c_str());
    list_files();
  }

  const std::string& name() const { return name_; }
  const std::string& commit() const { return commit_; }
  // By path. Any file whose path is not safe is left out.
  const std::map<std::string, RemoteFile>& files() const { return files_; }

  // Makes `target` the listed file `path`, going on from whatever start of it is there. Bytes that
  // fail the hash check are deleted.
  void download(const std::string& path, const fs::path& target) {
    const RemoteFile& expected = files_.at(path);
    std::string hash;
    for (const bool again : {false, true}) {
      if (again) warn("%s is damaged; downloading it again", path.c_str());
      append_missing(path, target);
      hash = hash_of_file(target, expected.hash_kind);
      if (hash == expected.hash) return;
      fs::remove(target);
    }
    throw Failure(path + " arrived damaged twice: its hash is " + hash + "; the hub lists " +
                  Printable(expected.hash).c_str());
  }

 private:
  struct Answer {
    std::string text;
    Headers headers;
  };

  Answer ask(const std::string& path) {
    Answer answer;
    const auto restart = [&] {
      answer.text.clear();
      return 0;
    };
    const auto append = [&](std::string_view bytes) {
      if (answer.text.append(bytes).size() > limits::kHubAnswerBytes)
        refuse_answer("it is too long");
    };
    answer.headers = connection_.get("/api/models/" + name_ + path, {restart, append});
    return answer;
  }

  void list_files() {
    std::string query = "?recursive=true";
    for (size_t page = 0; !query.empty(); ++page) {
      if (page == limits::kHubPages) refuse_answer("its list of files has no end");
      Answer answer = ask("/tree/" + commit_ + query);
      for (const JsonValue& entry : parse_answer(answer.text).elements(limits::kHubPageFiles)) {
        const std::string path = entry["path"].string();
        if (entry["type"].string() == "file" && is_safe_path(path))
          files_[path] = read_entry(entry);
      }
      query = next_query(answer.headers["link"]);
    }
  }

  void append_missing(const std::string& path, const fs::path& target) {
    const uint64_t size = files_.at(path).size;
    std::ofstream file(target, std::ios::binary | std::ios::app);
    if (!file) refuse_write(target);
    const uint64_t start = fs::file_size(target);
    if (start >= size) return;
    require_space(target.parent_path(), size - start);

    uint64_t held = start;
    Progress progress;
    const Stopwatch watch;
    const auto append = [&](std::string_view bytes) {
      if (bytes.size() > size - held) {
        refuse_answer(path + " goes on past its " + std::to_string(size) + " bytes");
      }
      if (!file.write(bytes.data(), std::ssize(bytes)).flush()) refuse_write(target);
      held += bytes.size();
      const auto rate = static_cast<uint64_t>(static_cast<double>(held - start) / watch.seconds());
      progress.show(held, size, "%s of %s, %s/s, %s", SizeText(held).c_str(),
                    SizeText(size).c_str(), SizeText(rate).c_str(), path.c_str());
    };
    connection_.get("/" + name_ + "/resolve/" + commit_ + "/" + url_encoded(path),
                    {[&] { return held; }, append});
  }

  std::string name_;
  HubConnection connection_;
  std::string commit_;
  std::map<std::string, RemoteFile> files_;
};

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
