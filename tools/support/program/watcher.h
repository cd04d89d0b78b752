// Stands in for the terminal and for signals, where the support code runs in another program.
#pragma once

#include <cstdint>
#include <utility>

namespace shears {

enum class Notice : uint8_t { note, warning, progress };

// While one exists, it gets all that its thread would print, and can interrupt that thread.
class Watcher {
 public:
  Watcher(const Watcher&) = delete;
  Watcher& operator=(const Watcher&) = delete;

  // Null in the shears program.
  static Watcher* of_this_thread() { return current_; }

  virtual void hear(Notice kind, const char* text) = 0;
  virtual bool is_cancelled() const = 0;

 protected:
  Watcher() : outer_(std::exchange(current_, this)) {}
  ~Watcher() { current_ = outer_; }

 private:
  static inline thread_local Watcher* current_ = nullptr;
  Watcher* outer_;
};

}  // namespace shears
