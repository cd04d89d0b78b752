#include "tools/support/hub/repository.h"

#include <cctype>
#include <cerrno>
#include <cstring>
#include <fstream>
#include <utility>

#include "runtime/base/limits.h"
#include "tools/support/files/json_value.h"
#include "tools/support/hub/hub_name.h"
#include "tools/support/program/console.h"
#include "tools/support/program/failure.h"

namespace shears {
namespace {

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

}  // namespace

Repository::Repository(std::string name) : name_(std::move(name)) {
  commit_ = parse_answer(ask("/revision/main").text)["sha"].string();
  if (!is_commit(commit_))
    refuse_answer(std::string("the commit is ") + Printable(commit_).c_str());
  list_files();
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
  answer.headers = connection_.get("/api/models/" + name_ + path, {restart, append});
  return answer;
}

void Repository::list_files() {
  std::string query = "?recursive=true";
  for (size_t page = 0; !query.empty(); ++page) {
    if (page == limits::kHubPages) refuse_answer("its list of files has no end");
    Answer answer = ask("/tree/" + commit_ + query);
    for (const JsonValue& entry : parse_answer(answer.text).elements(limits::kHubPageFiles)) {
      const std::string path = entry["path"].string();
      if (entry["type"].string() == "file" && is_safe_path(path)) files_[path] = read_entry(entry);
    }
    query = next_query(answer.headers["link"]);
  }
}

void Repository::append_missing(const std::string& path, const fs::path& target) {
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
    progress.show(held, size, "%s of %s, %s/s, %s", SizeText(held).c_str(), SizeText(size).c_str(),
                  SizeText(rate).c_str(), path.c_str());
  };
  connection_.get("/" + name_ + "/resolve/" + commit_ + "/" + url_encoded(path),
                  {[&] { return held; }, append});
}

void Repository::download(const std::string& path, const fs::path& target) {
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

}  // namespace shears
