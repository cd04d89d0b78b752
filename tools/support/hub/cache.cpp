#include "tools/support/hub/cache.h"

#include <fcntl.h>
#include <poll.h>
#include <sys/file.h>
#include <sys/prctl.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <cinttypes>
#include <csignal>
#include <cstdio>
#include <cstring>
#include <new>
#include <utility>

#include "runtime/base/hash.h"
#include "tools/support/program/console.h"
#include "tools/support/program/failure.h"
#include "tools/support/program/flags.h"
#include "tools/support/program/interrupt.h"
#include "tools/support/program/watcher.h"

namespace shears {
namespace {

// The child's report is one of these, and then its result or its error's message.
constexpr char kReturned = 'r';
constexpr char kFailed = 'f';
constexpr char kInterrupted = 'i';

std::string report_of(const std::function<std::string()>& work) {
  try {
    return kReturned + work();
  } catch (const Interrupted&) {
    return {kInterrupted};
  } catch (const std::bad_alloc&) {
    return kFailed + std::string("out of memory");
  } catch (const std::exception& error) {
    return kFailed + std::string(error.what());
  }
}

[[noreturn]] void be_child(pid_t parent, int report, const std::function<std::string()>& work) {
  prctl(PR_SET_PDEATHSIG, SIGKILL);
  if (getppid() == parent) dprintf(report, "%s", report_of(work).c_str());
  _exit(0);
}

std::string await_report(pid_t child, int descriptor) {
  constexpr int kPollMilliseconds = 50;
  std::string report;
  std::array<char, 4096> piece{};
  for (bool told = false;;) {
    // Ctrl-C reaches the child too, and a second SIGINT would end it before it has tidied up.
    if (interrupted() && !std::exchange(told, true)) kill(child, SIGTERM);
    pollfd waiting{descriptor, POLLIN, 0};
    if (poll(&waiting, 1, kPollMilliseconds) <= 0) continue;
    const ssize_t count = read(descriptor, piece.data(), piece.size());
    if (count <= 0) return report;
    report.append(piece.data(), count);
  }
}

namespace fs = std::filesystem;

[[noreturn]] void refuse_cache(const fs::path& path, int error) {
  throw Failure("cannot write " + path.string() + ": " + std::strerror(error) +
                "\nSet SHEARS_CACHE to a folder where models can be kept.");
}

void make_folders(const fs::path& path) {
  std::error_code error;
  fs::create_directories(path, error);
  if (error) refuse_cache(path, error.value());
}

void sync_to_disk(const fs::path& path) {
  const int descriptor = open(path.c_str(), O_RDONLY | O_CLOEXEC);
  const int error = descriptor >= 0 && fsync(descriptor) == 0 ? 0 : errno;
  close(descriptor);
  if (error != 0) refuse_cache(path, error);
}

// A folder that one process has to itself. The system ends the lock when the process ends.
class WorkFolder {
 public:
  explicit WorkFolder(const fs::path& path) : path_(path), lock_path_(path.string() + ".lock") {
    make_folders(path.parent_path());
    for (bool told = false; !try_lock(); told = true) {
      if (!told) announce("Waiting for another shears that is getting this model");
      pause_for(0.1);
    }
  }
  WorkFolder(const WorkFolder&) = delete;
  WorkFolder& operator=(const WorkFolder&) = delete;

  ~WorkFolder() {
    if (bytes_under(path_) == 0) clear();
    unlink(lock_path_.c_str());
    close(lock_);
  }

  const fs::path& path() const { return path_; }

  void clear() const {
    std::error_code ignored;
    fs::remove_all(path_, ignored);
  }

 private:
  bool try_lock() {
    lock_ = open(lock_path_.c_str(), O_RDWR | O_CREAT | O_CLOEXEC, 0666);
    if (lock_ < 0) refuse_cache(lock_path_, errno);
    const int error = flock(lock_, LOCK_EX | LOCK_NB) == 0 ? 0 : errno;
    // The last holder may have unlinked the file since it was opened.
    struct stat info {};
    if (error == 0 && fstat(lock_, &info) == 0 && info.st_nlink > 0) return true;
    close(lock_);
    if (error != 0 && error != EWOULDBLOCK) refuse_cache(lock_path_, error);
    return false;
  }

  fs::path path_;
  fs::path lock_path_;
  int lock_ = -1;
};

}  // namespace

fs::path cache_folder() {
  constexpr const char* kLayout = "v1";
  if (const fs::path own = setting("SHEARS_CACHE"); !own.empty())
    return fs::absolute(own) / kLayout;
  // The XDG specification has a relative path ignored.
  if (const fs::path all = setting("XDG_CACHE_HOME"); all.is_absolute()) {
    return all / "shears" / kLayout;
  }
  if (const fs::path home = setting("HOME"); !home.empty()) {
    return home / ".cache" / "shears" / kLayout;
  }
  throw Failure("there is nowhere to keep models: set SHEARS_CACHE or HOME");
}

void make_cache_folder() { make_folders(cache_folder()); }

// Not a SHA, because starting OpenSSL would cost every run of a cached model megabytes of memory.
std::string short_hash(const std::string& text) {
  Hash hash;
  hash.add(text);
  std::array<char, 17> digits{};
  std::snprintf(digits.data(), digits.size(), "%016" PRIx64, hash.value());
  return digits.data();
}

fs::path conversions_of(const fs::path& folder) {
  return cache_folder() / "folders" / short_hash(fs::canonical(folder));
}

std::string run_in_child(const std::function<std::string()>& work) {
  // Another program may have threads, whose locks a child would inherit.
  if (Watcher::of_this_thread() != nullptr) return work();
  const pid_t parent = getpid();
  std::array<int, 2> ends{};
  const pid_t child = pipe(ends.data()) == 0 ? fork() : -1;
  if (child < 0) throw Failure(std::string("cannot start a process: ") + std::strerror(errno));
  if (child == 0) be_child(parent, ends[1], work);

  close(ends[1]);
  const std::string report = await_report(child, ends[0]);
  close(ends[0]);
  int status = 0;
  waitpid(child, &status, 0);

  if (report.starts_with(kInterrupted) || interrupted()) throw Interrupted();
  if (report.starts_with(kReturned)) return report.substr(1);
  if (report.starts_with(kFailed)) throw Failure(report.substr(1));
  throw Failure(std::string("the process that was getting the model ended early") +
                (WIFSIGNALED(status) ? std::string(": ") + strsignal(WTERMSIG(status)) : ""));
}

void make_once(const std::vector<fs::path>& entries, const Maker& make) {
  std::error_code absent;
  const auto exists = [&](const fs::path& entry) { return fs::exists(entry, absent); };
  const WorkFolder work(work_folder() / short_hash(entries[0].lexically_relative(cache_folder())));
  if (std::ranges::all_of(entries, exists)) return;

  make_folders(work.path());
  const fs::path made = make(work.path());
  for (const fs::path& entry : entries) {
    if (!fs::is_symlink(made / entry.filename())) sync_to_disk(made / entry.filename());
  }
  make_folders(entries[0].parent_path());
  for (const fs::path& entry : entries) fs::rename(made / entry.filename(), entry);
  work.clear();
  throw_if_interrupted();
}

uint64_t bytes_under(const fs::path& folder) {
  uint64_t bytes = 0;
  std::error_code error;
  for (fs::recursive_directory_iterator file(folder, error), end; file != end;
       file.increment(error)) {
    const uint64_t size = file->is_symlink(error) ? 0 : file->file_size(error);
    if (!error) bytes += size;
  }
  return bytes;
}

void remove_siblings(const fs::path& path) {
  std::error_code ignored;
  for (const fs::path& sibling : fs::directory_iterator(path.parent_path(), ignored)) {
    if (sibling != path) fs::remove_all(sibling, ignored);
  }
}

}  // namespace shears
