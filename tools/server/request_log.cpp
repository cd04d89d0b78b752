#include "tools/server/request_log.h"

#include <poll.h>
#include <unistd.h>

#include <array>
#include <ctime>
#include <utility>

namespace shears {

void RequestLog::write(const Entry& entry) {
  std::string line = utc_text(std::time(nullptr)) + " " +
                     (entry.method.empty() ? "-" : entry.method) + " " + entry.path + " " +
                     std::to_string(entry.status);
  const auto add = [&](const char* name, uint64_t value) {
    line.append(" ").append(name).append("=").append(std::to_string(value));
  };
  add("ms", static_cast<uint64_t>(entry.seconds * 1000));
  if (const auto& usage = entry.usage) {
    add("prompt", usage->prompt_tokens);
    add("cached", usage->cached_tokens);
    add("recalled", usage->recalled_tokens);
    add("generated", usage->completion_tokens);
    add("evicted", usage->evicted);
    if (usage->unpinned > 0) add("unpinned", usage->unpinned);
  }
  // The message about a client's fault may quote the client.
  if (entry.error) line.append(" error=").append(entry.error->code);
  if (entry.error && entry.error->status == 500)
    line.append(": ").append(Printable(entry.error->what()).c_str());

  const std::lock_guard lock(mutex_);
  if (dropped_ > 0) add("dropped_lines", dropped_);
  line += '\n';
  // Few clients show a response's warning.
  if (entry.usage && entry.usage->unpinned > 0 && !std::exchange(has_advised_, true)) {
    line += "warning: " + unpinned_warning(*entry.usage) + "\n";
  }
  pollfd output{STDERR_FILENO, POLLOUT, 0};
  const bool has_room = poll(&output, 1, 0) > 0 && output.revents == POLLOUT;
  dropped_ = has_room && ::write(STDERR_FILENO, line.data(), line.size()) > 0 ? 0 : dropped_ + 1;
}

std::string utc_text(int64_t seconds) {
  const auto time = static_cast<std::time_t>(seconds);
  std::tm parts{};
  gmtime_r(&time, &parts);
  std::array<char, 32> text{};
  std::strftime(text.data(), text.size(), "%FT%TZ", &parts);
  return text.data();
}

}  // namespace shears
