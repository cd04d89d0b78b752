// One commit of a model's repository on the hub: its files, and checked downloads of them.
#pragma once

#include <cstdint>
#include <filesystem>
#include <map>
#include <set>
#include <string>

#include "tools/support/files/digest.h"
#include "tools/support/hub/connection.h"
#include "tools/support/hub/name.h"

namespace shears {

class Repository {
 public:
  // Lists the commit that the name's revision has now. Every download is of that commit.
  explicit Repository(const HubName& name);

  // It has no file, tag or type.
  const HubName& name() const { return name_; }
  const std::string& commit() const { return commit_; }
  // Any file whose path is not safe is left out. The functions below take one of these paths.
  std::set<std::string> paths() const;
  bool has(const std::string& path) const { return files_.contains(path); }
  uint64_t size(const std::string& path) const { return files_.at(path).size; }

  // Makes `target` a link to the file in Hugging Face's cache, if one there has the listed hash.
  bool link_from_hf_cache(const std::string& path, const std::filesystem::path& target) const;

  // Both go on from whatever start of the file is in `target`. The first stops once that has
  // `bytes`, and checks nothing. The second deletes bytes that fail the hash check.
  void download_start(const std::string& path, const std::filesystem::path& target, uint64_t bytes);
  void download(const std::string& path, const std::filesystem::path& target);

 private:
  struct File {
    uint64_t size = 0;
    std::string hash;
    HashKind hash_kind = HashKind::git_blob;
  };
  struct Answer {
    std::string text;
    Headers headers;
  };

  Answer ask(const std::string& path);
  void list_files(const std::string& revision);

  HubName name_;
  HubConnection connection_;
  std::string commit_;
  std::map<std::string, File> files_;
};

}  // namespace shears
