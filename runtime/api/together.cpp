// The C API: one pass over the weights for several conversations.
#include <algorithm>

#include "runtime/api/handles.h"
#include "runtime/base/stopwatch.h"

using namespace shears;

namespace {

using Group = std::span<shears_conversation* const>;

Status check_group(const shears_engine& engine, Group group) {
  for (size_t i = 0; i < group.size(); ++i) {
    SHEARS_TRY(require(group[i], "a conversation"));
    if (group[i]->engine != &engine) {
      return fail(Code::bad_argument, "conversation %zu of the list is of another engine", i);
    }
    if (std::ranges::count(group.first(i), group[i]) > 0) {
      return fail(Code::bad_argument, "conversation %zu of the list is in it twice", i);
    }
  }
  return {};
}

// Reads for as many of the first of `group` as fit in a chunk, and takes those off it.
Status read_one_pass(shears_engine& engine, Group& group) {
  size_t count = 0;
  size_t tokens = 0;
  for (; !group.empty(); group = group.subspan(1)) {
    const std::optional<Run> run = group.front()->reader.last_run();
    if (!run) continue;
    if (tokens + run->tokens.size() > engine.core->chunk()) break;
    tokens += run->tokens.size();
    engine.runs[count++] = *run;
  }
  if (count == 0) return {};

  const Stopwatch watch;
  const Status status = engine.core->forward(engine.runs.first(count));
  const double seconds = watch.seconds();
  for (const Run& run : engine.runs.first(count)) {
    const auto index = static_cast<size_t>(run.sequence - engine.core->sequences().data());
    engine.conversations[index].reader.have_read(run.tokens.size(), seconds);
  }
  return status;
}

}  // namespace

shears_code shears_read_together(shears_engine* engine, shears_conversation* const* conversations,
                                 size_t count, shears_error* error) {
  return as_only_call(engine, error, [&] {
    if (count > 0) SHEARS_TRY(require(conversations, "conversations"));
    Group group(conversations, count);
    SHEARS_TRY(check_group(*engine, group));
    while (!group.empty()) SHEARS_TRY(read_one_pass(*engine, group));
    return Status();
  });
}
