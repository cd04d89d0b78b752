// Files that commands write, and what -o may replace.
#pragma once

#include <filesystem>
#include <string>

#include "runtime/base/system/new_file.h"
#include "tools/support/program/failure.h"

namespace shears {

// A NewFile whose every error is a Failure that names it.
class OutputFile {
 public:
  explicit OutputFile(const std::filesystem::path& path)
      : subject_("cannot write " + path.string()) {
    check(file_.open(path.c_str(), 0666), subject_);
  }

  void write(std::span<const std::byte> bytes) {
    file_.write(bytes);
    check(file_.status(), subject_);
  }
  // Puts all that was written on the disk, and returns where it can be read until commit().
  std::filesystem::path sync() {
    check(file_.sync(), subject_);
    return file_.temporary_path();
  }
  // Replaces any file of its name. Call sync() first.
  void commit() { check(file_.commit(), subject_); }

 private:
  std::string subject_;
  NewFile file_;
};

enum class FileKind { model, profile, state, other };

// Throws unless a new file of that kind may take the place of whatever `path` holds.
void require_replaceable(const std::filesystem::path& path, FileKind kind);

}  // namespace shears
