// Reads the files of a model's folder: large ones in pieces, and small ones as text.
#pragma once

#include <cstddef>
#include <cstdint>
#include <cstdio>
#include <filesystem>
#include <memory>
#include <span>
#include <string>

#include "runtime/base/system/mapped_file.h"
#include "tools/support/program/failure.h"

namespace shears {

// A broken link counts as present, so that reading it is an error and not a silent default.
inline bool is_present(const std::filesystem::path& path) {
  std::error_code error;
  return std::filesystem::exists(std::filesystem::symlink_status(path, error));
}

// Every error is a Failure that opens with the file's path.
class InputFile {
 public:
  // It refuses what a failed download leaves, such as a Git LFS pointer.
  explicit InputFile(const std::filesystem::path& path);

  const std::string& name() const { return name_; }
  uint64_t size() const { return size_; }

  void read(uint64_t offset, std::span<std::byte> bytes) const;

  [[noreturn]] void refuse(const std::string& reason) const;

 private:
  std::string name_;
  std::unique_ptr<std::FILE, int (*)(std::FILE*)> file_{nullptr, std::fclose};
  uint64_t size_ = 0;
};

// Its Failure does not name the path.
inline MappedFile map_file(const std::string& path) {
  return unwrap(MappedFile::open(path.c_str()));
}

// A whole settings file as UTF-8 with LF line ends, however an editor saved it.
std::string read_text_file(const std::filesystem::path& path);

}  // namespace shears
