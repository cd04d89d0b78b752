#include "tools/support/hub/repository.h"

#include <algorithm>
#include <cerrno>
#include <cstring>
#include <fstream>

#include "tools/support/files/json.h"
#include "tools/support/hub/stored.h"
#include "tools/support/program/console.h"
#include "tools/support/program/failure.h"
#include "tools/support/program/limits.h"

namespace shears {
namespace {

namespace fs = std::filesystem;

[[noreturn]] void refuse_answer(const std::string& what) {
  throw Failure("the server's answer does not look like the hub's: " + what +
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

// The query in `Link: <URL?QUERY>; rel="next"`, or nothing. The rest of the URL is not used, so
// that the token goes nowhere but to the endpoint.
std::string next_query(const std::string& link) {
  const size_t end = link.find(">; rel=\"next\"");
  const size_t start = end == std::string::npos ? end : link.rfind('?', end);
  return start == std::string::npos ? "" : link.substr(start, end - start);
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

// It ends the response of a server that ignores ranges.
struct HasEnough {};

}  // namespace

Repository::Repository(const HubName& name) : name_{name.repository, name.revision} {
  const std::string revision = name.revision.empty() ? "main" : url_encoded(name.revision);
  commit_ = parse_answer(ask("/revision/" + revision).text)["sha"].string();
  if (!is_commit(commit_)) {
    refuse_answer(std::string("the commit is ") + Printable(commit_).c_str());
  }
  try {
    list_files(commit_);
  } catch (const NotOnHub&) {
    // Some mirrors list only branches. The hashes still show if one has moved meanwhile.
    list_files(revision);
  }
}

std::set<std::string> Repository::paths() const {
  std::set<std::string> all;
  for (const auto& file : files_) all.insert(file.first);
  return all;
}

bool Repository::link_from_hf_cache(const std::string& path, const fs::path& target) const {
  const File& expected = files_.at(path);
  // The hub hides the hashes of a gated model from strangers.
  if (!is_safe_path(expected.hash)) return false;
  std::optional<fs::path> known = hf_blob(name_, expected.hash);
  std::error_code error;
  // On a file system without links, that cache has its files only in the snapshots.
  if (const auto snapshot = hf_snapshot(name_); known && snapshot && !fs::exists(*known, error)) {
    known = *snapshot / path;
  }
  if (!known || fs::file_size(*known, error) != expected.size || !std::ifstream(*known) ||
      hash_of_file(*known, expected.hash_kind) != expected.hash) {
    return false;
  }
  fs::remove(target, error);
  fs::create_symlink(*known, target, error);
  return !error;
}

void Repository::download_start(const std::string& path, const fs::path& target, uint64_t bytes) {
  // An earlier attempt may have left a link, and what that leads to is not ours to write.
  if (fs::is_symlink(target)) fs::remove(target);
  const uint64_t total = size(path);
  const uint64_t end = std::min(bytes, total);
  std::ofstream file(target, std::ios::binary | std::ios::app);
  if (!file) refuse_write(target);
  const uint64_t start = fs::file_size(target);
  if (start >= end) return;
  require_space(target.parent_path(), total - start);

  uint64_t held = start;
  Progress progress;
  const Stopwatch watch;
  const auto append = [&](std::string_view piece) {
    if (piece.size() > total - held) {
      refuse_answer(path + " goes on past its " + std::to_string(total) + " bytes");
    }
    if (!file.write(piece.data(), std::ssize(piece)).flush()) refuse_write(target);
    held += piece.size();
    if (held > end) throw HasEnough();
    const auto rate = static_cast<uint64_t>(static_cast<double>(held - start) / watch.seconds());
    progress.show(held, total, "%s of %s, %s/s, %s", SizeText(held).c_str(),
                  SizeText(total).c_str(), SizeText(rate).c_str(), path.c_str());
  };
  // Some servers would read a + as a space.
  const std::string url =
      "/" + name_.repository + "/resolve/" + commit_ + "/" + url_encoded(path, "-_./");
  try {
    connection_.get(url, {[&] { return held; }, append, end < total ? end : Receiver::kNoEnd});
  } catch (const HasEnough&) {
    return;
  }
}

void Repository::download(const std::string& path, const fs::path& target) {
  const File& expected = files_.at(path);
  std::string hash;
  for (const bool again : {false, true}) {
    if (again) warn("%s is damaged; downloading it again", path.c_str());
    download_start(path, target, expected.size);
    hash = hash_of_file(target, expected.hash_kind);
    if (hash == expected.hash) return;
    fs::remove(target);
  }
  throw Failure(path + " arrived damaged twice: its hash is " + hash + "; the hub lists " +
                Printable(expected.hash).c_str());
}

Repository::Answer Repository::ask(const std::string& path) {
  Answer answer;
  const auto restart = [&] {
    answer.text.clear();
    return 0;
  };
  const auto append = [&](std::string_view bytes) {
    if (answer.text.append(bytes).size() > limits::kHubAnswerBytes) refuse_answer("it is too long");
  };
  answer.headers = connection_.get("/api/models/" + name_.repository + path, {restart, append});
  return answer;
}

void Repository::list_files(const std::string& revision) {
  const std::string tree = "/tree/" + revision;
  std::string query = "?recursive=true";
  for (size_t page = 0; !query.empty(); ++page) {
    if (page == limits::kHubPages) refuse_answer("its list of files has no end");
    Answer answer = ask(tree + query);
    for (const JsonValue& entry : parse_answer(answer.text).elements(limits::kHubPageFiles)) {
      const std::string path = entry["path"].string();
      if (entry["type"].string() != "file" || !is_safe_path(path)) continue;
      const JsonValue large = entry["lfs"];
      const JsonValue source = large.otherwise(entry);
      files_[path] = {source["size"].integer(), source["oid"].string(),
                      large.is_null() ? HashKind::git_blob : HashKind::sha256};
    }
    query = next_query(answer.headers["link"]);
  }
}

}  // namespace shears
