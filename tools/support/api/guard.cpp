#include "tools/support/api/guard.h"

#include <atomic>
#include <cstddef>
#include <new>

#include "tools/support/files/characters.h"
#include "tools/support/program/interrupt.h"
#include "tools/support/program/watcher.h"

namespace shears {
namespace {

// The program's messages put their advice on a second line.
std::string on_one_line(std::string_view message) {
  std::string line;
  for (const char byte : valid_utf8(message)) {
    if (byte == '\n' && !line.ends_with('.')) line += '.';
    line += static_cast<unsigned char>(byte) < ' ' ? ' ' : byte;
  }
  return line;
}

class ObserverWatcher final : Watcher {
 public:
  explicit ObserverWatcher(shears_observer* observer)
      : theirs_(observer), ours_(current_version(observer, "observer")) {}

 private:
  void hear(Notice kind, const char* text) override {
    if (ours_.on_notice == nullptr) return;
    ours_.on_notice(ours_.context, static_cast<shears_notice>(kind), on_one_line(text).c_str());
  }
  bool is_cancelled() const override {
    return theirs_ != nullptr && std::atomic_ref(theirs_->cancelled).load() != 0;
  }

  shears_observer* theirs_;
  shears_observer ours_;
};

static_assert(static_cast<int>(Notice::note) == SHEARS_NOTICE_INFO &&
              static_cast<int>(Notice::warning) == SHEARS_NOTICE_WARNING &&
              static_cast<int>(Notice::progress) == SHEARS_NOTICE_PROGRESS);

// It does not allocate.
shears_code fill(shears_error* error, shears_code code, std::string_view line) {
  if (error == nullptr) return code;
  *error = {.code = code, .message = {}};
  line = line.substr(0, sizeof(error->message) - 1);
  line.copy(error->message, valid_utf8_size(line));
  return code;
}

}  // namespace

shears_code guarded(shears_observer* observer, shears_error* error, shears_code fallback,
                    const std::function<void()>& work) try {
  try {
    if (observer != nullptr &&
        observer->size < offsetof(shears_observer, cancelled) + sizeof(size_t))
      throw UsageError("observer.size must be set to the sizeof its struct");
    const ObserverWatcher watcher(observer);
    throw_if_interrupted();
    work();
    return fill(error, SHEARS_OK, "");
  } catch (const Interrupted&) {
    return fill(error, SHEARS_CANCELLED, "the call was cancelled");
  } catch (const ApiError& failure) {
    return fill(error, failure.code, on_one_line(failure.what()));
  } catch (const UsageError& failure) {
    return fill(error, SHEARS_BAD_ARGUMENT, on_one_line(failure.what()));
  } catch (const std::bad_alloc&) {
    throw;
  } catch (const std::exception& failure) {
    return fill(error, fallback, on_one_line(failure.what()));
  }
} catch (const std::bad_alloc&) {
  return fill(error, SHEARS_OUT_OF_MEMORY, "out of memory");
}

}  // namespace shears

void shears_observer_cancel(shears_observer* observer) {
  if (observer != nullptr) std::atomic_ref(observer->cancelled).store(1);
}
