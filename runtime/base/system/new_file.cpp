#include "runtime/base/system/new_file.h"

#include <fcntl.h>
#include <libgen.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <cstdio>
#include <cstdlib>
#include <cstring>

namespace shears {
namespace {

constexpr int kMaxWriters = 64;

// The writer that had the lock before may have renamed or removed the file.
bool take_for_ourselves(int descriptor, const char* path) {
  if (flock(descriptor, LOCK_EX | LOCK_NB) != 0 && errno == EWOULDBLOCK) return false;
  struct stat held {};
  struct stat named {};
  return fstat(descriptor, &held) == 0 && lstat(path, &named) == 0 && held.st_ino == named.st_ino &&
         S_ISREG(held.st_mode) && held.st_nlink == 1;
}

// What another writer left may be open to more readers than this one allows.
Status empty_out(int descriptor, mode_t permissions) {
  struct stat info {};
  if (fstat(descriptor, &info) == 0) fchmod(descriptor, info.st_mode & permissions);  // FAT cannot.
  return ftruncate(descriptor, 0) == 0 ? Status() : fail_with(errno);
}

// Makes a rename survive a power cut. Not every file system can, and the file is whole either way.
void sync_folder(const char* folder) {
  const int descriptor = open(folder, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
  if (descriptor < 0) return;
  fsync(descriptor);
  close(descriptor);
}

}  // namespace

NewFile::~NewFile() {
  if (temporary_[0] != '\0') unlink(temporary_.data());
  if (descriptor_ >= 0) close(descriptor_);
}

// Renaming would replace a link itself, or a device such as /dev/null, with a plain file.
Status NewFile::find_target(const char* path) {
  const std::string_view name = path;
  struct stat info {};
  const bool exists = stat(path, &info) == 0;
  if (name.empty() || name.ends_with('/') || (exists && !S_ISREG(info.st_mode))) {
    return fail(Code::io, "it is a folder or a device; name a file");
  }
  if (exists) return realpath(path, path_.data()) != nullptr ? Status() : fail_with(errno);
  if (lstat(path, &info) == 0)
    return fail(Code::io, "it is a link to a file that does not exist; create that file first");
  if (name.size() >= path_.size()) return fail_with(ENAMETOOLONG);
  name.copy(path_.data(), name.size());
  return {};
}

Status NewFile::open(const char* path, mode_t permissions) {
  SHEARS_TRY(find_target(path));
  // A private file stays private.
  if (struct stat old{}; stat(path, &old) == 0) permissions &= old.st_mode | S_IRUSR | S_IWUSR;
  int error = EBUSY;
  for (int number = 0; number < kMaxWriters; ++number) {
    std::snprintf(temporary_.data(), temporary_.size(), "%s.%d.part", path_.data(), number);
    descriptor_ = ::open(temporary_.data(),
                         O_WRONLY | O_CREAT | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC, permissions);
    if (descriptor_ < 0) {
      error = errno;
    } else if (take_for_ourselves(descriptor_, temporary_.data())) {
      return empty_out(descriptor_, permissions);
    } else {
      close(std::exchange(descriptor_, -1));
    }
  }
  temporary_[0] = '\0';
  return fail_with(error);
}

void NewFile::write(std::span<const std::byte> bytes) {
  while (!bytes.empty() && status_.ok()) {
    const size_t size = std::min(bytes.size(), buffer_.size() - used_);
    std::memcpy(&buffer_[used_], bytes.data(), size);
    bytes = bytes.subspan(size);
    used_ += size;
    if (used_ == buffer_.size()) flush();
  }
}

void NewFile::flush() {
  for (size_t done = 0; done < used_ && status_.ok();) {
    const ssize_t written = ::write(descriptor_, &buffer_[done], used_ - done);
    if (written >= 0) done += static_cast<size_t>(written);
    if (written < 0 && errno != EINTR) status_ = fail_with(errno);
  }
  used_ = 0;
}

Status NewFile::sync() {
  flush();
  if (status_.ok() && fsync(descriptor_) != 0) status_ = fail_with(errno);
  return status_;
}

Status NewFile::commit() {
  if (std::rename(temporary_.data(), path_.data()) != 0) return fail_with(errno);
  temporary_[0] = '\0';
  sync_folder(dirname(path_.data()));
  return {};
}

}  // namespace shears
