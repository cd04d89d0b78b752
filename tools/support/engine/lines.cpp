#include "tools/support/engine/lines.h"

#include <algorithm>
#include <cinttypes>

namespace shears {

Lines::Lines(const LoadedEngine& engine, const Script& script, const Sampling& sampling,
             bool is_json)
    : engine_(engine), script_(script), sampling_(sampling), is_json_(is_json) {
  for (size_t i = 1; engine.handle(i) != nullptr; ++i) {
    ring_.push_back({engine.handle(i)});
    ring_.back().text.reserve(2 * limits::kLineReplyBytes);
  }
  together_.reserve(ring_.size());
}

Lines::Totals Lines::apply(LineInput& input) {
  while (!out_.closed() && (!input.ended() || printed_.lines < started_)) {
    throw_if_interrupted();
    // It waits for input only if it has nothing else to do.
    while (started_ - printed_.lines < ring_.size()) {
      const std::optional<Line> line = input.next(started_ == printed_.lines ? -1 : 0);
      if (!line) break;
      start(work_of(started_++), *line);
      // With one seed, a rare first draw would pick an unlikely answer for every line.
      ++sampling_.options.seed;
    }
    step_all();
    while (printed_.lines < started_ && work_of(printed_.lines).is_done()) {
      print(work_of(printed_.lines));
    }
  }
  return printed_;
}

void Lines::start(Work& work, const Line& line) {
  work.reply.reset();
  work.text.clear();
  work.problem = line.problem;
  if (line.is_blank()) return;
  call(shears_copy, work.conversation, engine_.handle());
  sampling_.apply_to(work.conversation);
  try {
    PromptReader reader(work.conversation);
    reader.add(line.text, script_.text().controls);
    script_.ask(0, reader);
    work.reply.emplace(work.conversation, sampling_.max_tokens);
  } catch (const PromptTooLong& error) {
    work.problem = error.what();
  }
}

void Lines::step_all() {
  together_.clear();
  for (const Work& work : ring_) {
    if (work.reply && work.reply->wants_token()) together_.push_back(work.conversation);
  }
  call(shears_read_together, engine_.api(), together_.data(), together_.size());
  for (Work& work : ring_) {
    if (work.is_done()) continue;
    work.text += work.text.size() < limits::kLineReplyBytes ? work.reply->step()
                                                            : work.reply->end(reason::kLength);
  }
}

void Lines::print(Work& work) {
  const char* why = work.reply ? work.reply->reason() : work.problem.empty() ? "blank" : "error";
  out_.print(R"({"line":%)" PRIu64 R"(,"stop_reason":"%s","text":")", ++printed_.lines, why);
  out_.put_in_json_string(work.text);
  out_.put("\"");
  if (!work.problem.empty()) {
    ++printed_.refused;
    out_.put(R"(,"error":")");
    out_.put_in_json_string(work.problem);
    out_.put("\"");
  }
  if (work.reply) print_about_reply(work);
  out_.put("}\n");
  out_.flush();
}

void Lines::print_about_reply(Work& work) {
  printed_.generated_tokens += work.reply->tokens();
  if (const uint64_t evicted = statistics_of(work.conversation).evicted; evicted > 0) {
    ++printed_.overflowed;
    out_.print(R"(,"evicted":%)" PRIu64, evicted);
  }
  if (!is_json_) return;
  if (work.reply->reason() != reason::kEos) {
    ++printed_.cut_off;
    return;
  }
  // A line end can stand only between the tokens of JSON.
  std::ranges::replace(work.text, '\n', ' ');
  out_.put(R"(,"value":)");
  out_.put_text(work.text);
}

}  // namespace shears
