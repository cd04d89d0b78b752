// shears run --lines: one prompt applied to every line of the input, several lines at a time.
#include <algorithm>
#include <cinttypes>
#include <deque>

#include "tools/cli/logprob_list.h"
#include "tools/cli/run.h"
#include "tools/support/files/line_input.h"
#include "tools/support/program/interrupt.h"
#include "tools/support/program/limits.h"
#include "tools/support/program/output.h"

namespace shears {
namespace {

// The work on one line, in a slot of its own. A failure that is the line's ends only that line.
struct LineJob final : Sink {
  LineJob(const shears_engine* engine, Slot& own_slot, const Request& defaults)
      : slot(own_slot), request(defaults), logprobs(engine, defaults.sampling) {
    request.messages = {{.role = Message::kContinued}};
    request.instruction.clear();  // It stands before the lines, so that it is read once.
    request.sampling.max_bytes = limits::kLineReplyBytes;
    text.reserve(2 * limits::kLineReplyBytes);
  }

  void on_logprobs(std::span<const Logprob> of_token) override { logprobs.add(of_token); }
  bool on_text(std::string_view piece) override {
    text += piece;
    return true;
  }
  void on_end() override { has_reply = true; }
  void on_failure() override {
    try {
      throw;
    } catch (const ApiError& error) {
      if (!error.is_too_long() && error.code != SHEARS_NOT_FINITE) throw;
      text.clear();
      problem = error.what();
    }
  }

  Slot& slot;
  Request request;
  LogprobList logprobs;
  std::optional<Document> line;
  bool has_reply = false;  // A line that is blank or refused gets none.
  std::string text;
  std::string problem;
};

// The first conversation has read all that stands before a line. Each job starts as a copy of it.
class Lines {
 public:
  Lines(const shears_engine* engine, Scheduler& scheduler, const Request& defaults)
      : scheduler_(scheduler), first_seed_(defaults.sampling.options.seed) {
    for (Slot& slot : scheduler.slots().subspan(1)) ring_.emplace_back(engine, slot, defaults);
  }

  // Prints a line of JSON for each line of the input, in order.
  void apply(LineInput& input) {
    while (!out_.closed() && (!input.ended() || printed_ < started_)) {
      throw_if_interrupted();
      // It waits for input only if it has nothing else to do.
      while (started_ - printed_ < ring_.size()) {
        const std::optional<Line> line = input.next(started_ == printed_ ? -1 : 0);
        if (!line) break;
        start(*line);
      }
      scheduler_.decode();
      while (printed_ < started_ && job_of(printed_).slot.is_free()) print(job_of(printed_));
    }
  }

  void summarize(double seconds, const EngineHandle& engine) const {
    const auto warn_of = [&](uint64_t lines, const char* what) {
      if (lines > 0) warn("%" PRIu64 " of %" PRIu64 " lines %s", lines, printed_, what);
    };
    warn_of(refused_, R"(could not be read; each has an "error")");
    warn_of(cut_off_, R"(have no "value", since their JSON was cut off; see "stop_reason")");
    warn_of(overflowed_, "overflowed the cache, so tokens were evicted; a larger -c keeps them");
    uint64_t prompt_tokens = 0;
    for (const Slot& slot : scheduler_.slots()) {
      prompt_tokens += statistics_of(slot.conversation()).prompt_tokens;
    }
    std::fprintf(stderr,
                 "[%" PRIu64 " lines at %.1f/s, read %" PRIu64 " tokens, generated %" PRIu64
                 " | memory %s | %s]\n",
                 printed_, speed(printed_, seconds), prompt_tokens, generated_tokens_,
                 SizeText(engine.resolution.memory_bytes).c_str(),
                 shears_engine_kernels(engine.get()));
  }

 private:
  LineJob& job_of(uint64_t line) { return ring_[static_cast<size_t>(line % ring_.size())]; }

  // It reads the whole line, whose text does not last.
  void start(const Line& line) {
    LineJob& job = job_of(started_);
    // With one seed, a rare first draw would pick an unlikely answer for every line.
    job.request.sampling.options.seed = first_seed_ + started_++;
    job.has_reply = false;
    job.text.clear();
    job.logprobs.clear();
    job.problem = line.problem;
    if (line.is_blank()) return;
    call(shears_copy, job.slot.conversation(), scheduler_.slots()[0].conversation());
    job.request.messages[0].document = &job.line.emplace(line.text);
    job.slot.start(job.request, job);
    while (scheduler_.read_chunk()) throw_if_interrupted();
  }

  void print(LineJob& job) {
    const char* why = job.has_reply         ? job.slot.stop_reason()
                      : job.problem.empty() ? "blank"
                                            : "error";
    out_.print(R"({"line":%)" PRIu64 R"(,"stop_reason":"%s","text":")", ++printed_, why);
    out_.put_in_json_string(job.text);
    out_.put("\"");
    if (!job.problem.empty()) {
      ++refused_;
      out_.put(R"(,"error":")");
      out_.put_in_json_string(job.problem);
      out_.put("\"");
    }
    if (job.has_reply) print_about_reply(job);
    out_.put("}\n");
    out_.flush();
  }

  void print_about_reply(LineJob& job) {
    generated_tokens_ += job.slot.generated_tokens();
    if (const uint64_t evicted = statistics_of(job.slot.conversation()).evicted; evicted > 0) {
      ++overflowed_;
      out_.print(R"(,"evicted":%)" PRIu64, evicted);
    }
    job.logprobs.print(out_);
    if (!job.request.schema) return;
    if (job.slot.stop_reason() != reason::kEos) {
      ++cut_off_;
      return;
    }
    // A line end can stand only between the tokens of JSON.
    std::ranges::replace(job.text, '\n', ' ');
    out_.put(R"(,"value":)");
    out_.put_text(job.text);
  }

  Scheduler& scheduler_;
  uint64_t first_seed_;
  std::deque<LineJob> ring_;
  Output out_;
  uint64_t started_ = 0;
  uint64_t printed_ = 0;
  uint64_t refused_ = 0;
  uint64_t cut_off_ = 0;
  uint64_t overflowed_ = 0;
  uint64_t generated_tokens_ = 0;
};

// What stands before each line.
std::string prefix_of(const std::string& prompt, const std::string& instruction) {
  std::string prefix = prompt + instruction;
  if (prompt.empty()) prefix.erase(0, prefix.find_first_not_of('\n'));
  return prefix.empty() ? prefix : prefix + "\n\n";
}

}  // namespace

void run_on_lines(RunFlags& given) {
  LineInput input(given.prompt.paths()[0]);
  Opening opening(given);
  const ModelHandle model = given.engine.open_model();
  given.prompt.request.adopt_sampling_of(model.get());
  const Needs needs = given.prompt.needs(model.get(), given.parallel);
  const Request& defaults = given.prompt.request.defaults();
  const std::string prefix = prefix_of(given.prompt.instruction(), defaults.instruction);
  Document document(prefix);
  const EngineHandle engine = opening.create_engine(model.get(), needs, document);
  Scheduler scheduler(engine.get());
  Lines lines(engine.get(), scheduler, defaults);
  opening.prepare(needs, Request::Goal::read_ahead);

  const Stopwatch watch;
  ProgressSink progress(engine.conversation(), nullptr);
  opening.read(engine, scheduler, progress);
  progress.erase_progress();
  lines.apply(input);
  lines.summarize(watch.seconds(), engine);
  throw_if_interrupted();
  opening.throw_if_unsaved();
}

}  // namespace shears
