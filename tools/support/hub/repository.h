// One revision of a model's repository on the hub: its files, and checked downloads of them.
#pragma once

#include <cstdint>
#include <filesystem>
#include <map>
#include <string>

#include "tools/support/hub/connection.h"
#include "tools/support/hub/digest.h"

namespace shears {

struct RemoteFile {
  uint64_t size = 0;
  std::string hash;
  HashKind hash_kind = HashKind::git_blob;
};

class Repository {
 public:
  // Lists the newest revision of `name`, "owner/name". Every download is of that revision.
  explicit Repository(std::string name);

  const std::string& name() const { return name_; }
  const std::string& commit() const { return commit_; }
  // By path. Any file whose path is not safe (hub_name.h) is left out.
  const std::map<std::string, RemoteFile>& files() const { return files_; }

  // Makes `target` the listed file `path`, going on from whatever start of it is there. Bytes that
  // fail the hash check are deleted.
  void download(const std::string& path, const std::filesystem::path& target);

 private:
  struct Answer {
    std::string text;
    Headers headers;
  };

  Answer ask(const std::string& path);
  void list_files();
  void append_missing(const std::string& path, const std::filesystem::path& target);

  std::string name_;
  HubConnection connection_;
  std::string commit_;
  std::map<std::string, RemoteFile> files_;
};

}  // namespace shears
