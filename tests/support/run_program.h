// Runs the built shears program as a user would.
#pragma once

#include <sys/resource.h>
#include <sys/types.h>

#include <atomic>
#include <cstdint>
#include <filesystem>
#include <future>
#include <map>
#include <optional>
#include <string>
#include <vector>

namespace shears {

// Changes to the test's own environment; nullopt removes a variable.
using Environment = std::map<std::string, std::optional<std::string>>;

struct Invocation {
  std::vector<std::string> arguments{};
  // Unless they are named here, SHEARS_MODEL is removed and HF_HUB_OFFLINE is 1, so that no test
  // reaches the network by accident.
  Environment environment{};
  std::optional<std::string> input{};  // It is piped in. Without it, standard input is /dev/null.
  std::map<int, rlim_t> limits{};      // Such as {{RLIMIT_AS, 64 << 20}}.
  size_t output_limit = SIZE_MAX;      // Standard output is closed after this many bytes.
  std::filesystem::path directory = ".";
  // Standard streams that are opened on a file instead, or closed if there is none.
  std::map<int, std::optional<std::string>> redirections{};
};

struct Outcome {
  int status = 0;  // The exit status, or minus the signal that killed it.
  std::string out;
  std::string err;
  uint64_t peak_resident_bytes = 0;  // Its own, however much the test holds.
};

// The program while it runs.
class Process {
 public:
  explicit Process(const Invocation& invocation);
  ~Process();  // It kills a program that was not waited for.

  pid_t id() const { return id_; }
  void send(int signal) const;
  // Each returns once the program has written to that stream, or closed it.
  void wait_for_output() const { output_began_.wait(false); }
  void wait_for_error_output() const { error_output_began_.wait(false); }
  Outcome finish();

 private:
  pid_t id_ = 0;
  std::atomic<bool> output_began_ = false;
  std::atomic<bool> error_output_began_ = false;
  std::future<void> in_;
  std::future<std::string> out_;
  std::future<std::string> err_;
};

inline Outcome run_program(const Invocation& invocation) { return Process(invocation).finish(); }

}  // namespace shears
