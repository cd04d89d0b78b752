// shears run --skim: searches files of any size, and has the model read only what it finds.
#include <cinttypes>

#include "tools/cli/reply_writer.h"
#include "tools/cli/run.h"
#include "tools/support/engine/passages.h"
#include "tools/support/files/characters.h"
#include "tools/support/program/interrupt.h"

namespace shears {
namespace {

void name_sources(const ReplyWriter::Answer& answer) {
  std::string places;
  for (const auto& [file, line] : answer.sources) {
    if (file == nullptr) break;
    places += (places.empty() ? "" : ", ") + std::string(file) + ":" + std::to_string(line);
  }
  note("answered from %s", places.c_str());
}

}  // namespace

void run_skimming(RunFlags& given) {
  const std::vector<PassageSearch::Found> found =
      search_files(given.prompt.questions(), given.prompt.paths());
  std::vector<std::string> names;
  for (const std::string& path : given.prompt.paths()) {
    names.push_back(path == "-" ? "standard input" : valid_utf8(path));
  }
  const ModelHandle model = given.engine.open_model();
  given.prompt.request.adopt_sampling_of(model.get());
  const Needs needs = given.prompt.needs(model.get(), {});
  const EngineHandle engine = given.engine.create_engine(model.get(), needs);
  Scheduler scheduler(engine.get());
  ReplyWriter writer(engine, nullptr, given);

  ReplyWriter::Answer answer{reason::kInterrupted};
  try {
    for (size_t i = 0; i < found.size() && !writer.closed(); ++i) {
      if (found[i].passages.empty()) {
        writer.on_prompt_read();
        writer.end_answer(answer = {reason::kNoMatch});
        writer.make_way_for_errors();
        note("no passage has a word of the question '%s'; try other words, or leave out --skim",
             Printable(given.prompt.questions()[i]).c_str());
        continue;
      }
      Request request = request_about(given, engine, found[i].text);
      request.question = needs.questions[i];
      const Slot& slot = scheduler.run(request, writer);
      answer = ReplyWriter::answer_of(slot);
      for (size_t at = 0; const shears_passage& passage : found[i].passages) {
        const std::string& name = names[static_cast<size_t>(passage.source)];
        answer.sources.at(at++) = {name.c_str(), passage.line};
      }
      writer.end_answer(answer);
      writer.make_way_for_errors();
      warn_if_json_is_cut_off(request, slot);
      name_sources(answer);
    }
  } catch (const Interrupted&) {
    answer.stop_reason = reason::kInterrupted;
    writer.erase_progress();
  }
  writer.finish(answer.stop_reason);
  throw_if_interrupted();
}

}  // namespace shears
