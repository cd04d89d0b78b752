#include "tests/support/run_program.h"

#include <fcntl.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <climits>
#include <csignal>
#include <stdexcept>
#include <system_error>
#include <utility>

namespace shears {
namespace {

template <class T>
T or_throw(T result, const char* call) {
  if (result < 0) throw std::system_error(errno, std::generic_category(), call);
  return result;
}

struct Pipe {
  Pipe() {
    std::array<int, 2> ends{};
    or_throw(pipe2(ends.data(), O_CLOEXEC), "pipe2");
    reader = ends[0];
    writer = ends[1];
  }
  int reader;
  int writer;
};

void write_and_close(int descriptor, std::string_view bytes) {
  while (!bytes.empty()) {
    const ssize_t written = write(descriptor, bytes.data(), bytes.size());
    if (written < 0) break;
    bytes.remove_prefix(written);
  }
  close(descriptor);
}

std::string read_and_close(int descriptor, size_t limit, std::atomic<bool>* began = nullptr) {
  std::string bytes;
  std::array<char, 4096> piece{};
  while (true) {
    const ssize_t got =
        read(descriptor, piece.data(), std::min(piece.size(), limit - bytes.size()));
    if (began != nullptr && !began->exchange(true)) began->notify_all();
    if (got <= 0) break;
    bytes.append(piece.data(), got);
  }
  close(descriptor);
  return bytes;
}

std::vector<std::string> environment_with(Environment changes) {
  changes.try_emplace("SHEARS_MODEL", std::nullopt);
  changes.try_emplace("HF_HUB_OFFLINE", "1");
  std::vector<std::string> entries;
  for (char** inherited = environ; *inherited != nullptr; ++inherited) {
    const std::string entry = *inherited;
    if (!changes.contains(entry.substr(0, entry.find('=')))) entries.push_back(entry);
  }
  for (const auto& [name, value] : changes) {
    if (value) entries.push_back(name + "=" + *value);
  }
  return entries;
}

std::vector<char*> null_terminated(std::vector<std::string>& words) {
  std::vector<char*> pointers(words.size() + 1);
  std::transform(words.begin(), words.end(), pointers.begin(), [](auto& w) { return w.data(); });
  return pointers;
}

// Runs launcher.cpp to its end, with `streams` as its descriptors 0 to 3.
void launch(const Invocation& invocation, const std::array<int, 4>& streams) {
  std::vector<std::string> words = {SHEARS_LAUNCHER, SHEARS_PROGRAM};
  words.insert(words.end(), invocation.arguments.begin(), invocation.arguments.end());
  std::vector<std::string> entries = environment_with(invocation.environment);
  const std::vector<char*> argv = null_terminated(words);
  const std::vector<char*> envp = null_terminated(entries);

  const pid_t launcher = or_throw(fork(), "fork");
  if (launcher == 0) {
    for (int i = 0; i < std::ssize(streams); ++i) dup2(streams[i], i);
    for (const auto& [stream, path] : invocation.redirections) {
      path ? dup2(open(path->c_str(), O_RDWR | O_NOCTTY | O_CLOEXEC), stream) : close(stream);
    }
    std::signal(SIGPIPE, SIG_DFL);
    for (const auto& [resource, max] : invocation.limits) {
      const rlimit limit{max, max};
      setrlimit(resource, &limit);
    }
    if (chdir(invocation.directory.c_str()) == 0) execve(argv[0], argv.data(), envp.data());
    _exit(127);
  }
  for (const int stream : streams) close(stream);
  or_throw(waitpid(launcher, nullptr, 0), "waitpid");
}

}  // namespace

Process::Process(const Invocation& invocation) {
  // The program becomes our child when the launcher ends, and may leave its input unread.
  or_throw(prctl(PR_SET_CHILD_SUBREAPER, 1), "prctl");
  std::signal(SIGPIPE, SIG_IGN);

  const Pipe in, out, err, report;
  // The start of the input waits in the pipe, however soon the program looks for it.
  std::string unwritten = invocation.input.value_or("");
  const size_t start = std::min<size_t>(unwritten.size(), PIPE_BUF);
  unwritten.erase(0, or_throw(write(in.writer, unwritten.data(), start), "write"));
  const int input = invocation.input ? in.reader : open("/dev/null", O_RDONLY | O_CLOEXEC);
  if (!invocation.input) close(in.reader);
  launch(invocation, {input, out.writer, err.writer, report.writer});

  constexpr auto kThread = std::launch::async;
  in_ = std::async(kThread, write_and_close, in.writer, std::move(unwritten));
  out_ = std::async(kThread, read_and_close, out.reader, invocation.output_limit, &output_began_);
  err_ = std::async(kThread, read_and_close, err.reader, SIZE_MAX, &error_output_began_);
  const std::string id = read_and_close(report.reader, SIZE_MAX);
  if (id.empty()) throw std::runtime_error("cannot start " SHEARS_PROGRAM ": " + err_.get());
  id_ = std::stoi(id);
}

Process::~Process() {
  if (id_ == 0) return;
  send(SIGKILL);
  waitpid(id_, nullptr, 0);
}

void Process::send(int signal) const {
  if (id_ > 0) kill(id_, signal);
}

Outcome Process::finish() {
  int status = 0;
  rusage usage{};
  or_throw(wait4(std::exchange(id_, 0), &status, 0, &usage), "wait4");
  return {WIFEXITED(status) ? WEXITSTATUS(status) : -WTERMSIG(status), out_.get(), err_.get(),
          static_cast<uint64_t>(usage.ru_maxrss) * 1024};
}

}  // namespace shears
