#include "tools/support/engine/opening.h"

#include "tools/support/program/console.h"

namespace shears {

uint64_t Opening::read(const Script& script, Document& document, PromptReader& reader) {
  Hash setting;
  setting.add(script.hash());
  setting.add(keep_);
  shears_conversation* conversation = reader.conversation();
  const bool resumed = saved_ && resume(saved_->script == setting.value(), document, conversation);
  const uint64_t cached = statistics_of(conversation).position;
  if (!resumed) {
    check(attempt(shears_pin, conversation, keep_), "--keep");
    script.begin(reader);
  }
  reader.add(document, script.text().controls);
  if (cache_.saves() && !(resumed && document.mark() == saved_->document)) {
    save(conversation,
         {.kind = StateNote::Kind::run, .script = setting.value(), .document = document.mark()});
  }
  return cached;
}

void Opening::throw_if_unsaved() const {
  if (unsaved_) throw Failure("the prompt was not saved in " + cache_.path());
}

void Opening::save(shears_conversation* conversation, const StateNote& note) {
  try {
    save_state(conversation, cache_.path(), note);
  } catch (const CannotSave& failure) {
    warn("%s", failure.what());
    unsaved_ = true;
  }
}

bool Opening::resume(bool same_script, Document& document,
                     shears_conversation* conversation) const {
  const std::string& path = cache_.path();
  const shears_error loaded = attempt(shears_load_state, conversation, path.c_str());
  // With another system prompt or question, the same flags give another cache.
  if (same_script || loaded.code != SHEARS_OTHER_OPTIONS) check(loaded, path);
  if (same_script && document.skip_if_it_starts_with(saved_->document)) return true;
  note("%s is not used, since %s", path.c_str(),
       same_script ? "the prompt does not start with what it read"
                   : "it was read under another question, system prompt, --reasoning or --keep");
  call(shears_clear, conversation);
  return false;
}

}  // namespace shears
