// A model that is ready to chat. It lends its few conversations to any number of chats.
#pragma once

#include <list>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "runtime/base/system/input_descriptor.h"
#include "tools/support/chat/chat_writer.h"
#include "tools/support/engine/engine_flags.h"
#include "tools/support/engine/reply_markers.h"
#include "tools/support/engine/request_flags.h"

namespace shears {

class Assistant {
 public:
  // Where one chat's state is: nowhere yet, in a slot, or in a temporary file.
  class Place {
   public:
    explicit Place(Assistant& assistant) : assistant_(assistant) {}
    Place(const Place&) = delete;
    Place& operator=(const Place&) = delete;
    ~Place() { leave_slot(); }

    // Brings the state into a slot. That of an empty chat holds whatever another chat left.
    Slot& enter();

    // An empty chat gives up its slot without a file.
    bool is_empty = true;

   private:
    void leave_slot();
    void move_to_file();

    Assistant& assistant_;
    Slot* slot_ = nullptr;
    std::optional<InputDescriptor> file_;  // It has no name, so no crash leaves it behind.
  };

  // Throws a UsageError for a wrong flag.
  explicit Assistant(std::span<const char* const> arguments);
  Assistant(const Assistant&) = delete;
  Assistant& operator=(const Assistant&) = delete;

  // What a reply is drawn with by default. Without --seed, each has a new one.
  Sampling sampling() const;
  // The same for the C API. Its stops last as long as this does.
  shears_sampler_options sampler() const;

  const TurnStyle& turns() const { return given_.request.turns; }
  size_t keep() const { return given_.engine.keep(); }
  bool has_raw_turns() const { return turns().is_raw(model_.get()); }
  const EngineHandle& engine() const { return engine_; }
  const ChatWriter& writer() const { return *writer_; }
  const ReplyMarkers& markers() const { return markers_; }
  // Whether the markup of a reply that may think already opens the thought.
  bool starts_in_thought() const { return starts_in_thought_; }
  Scheduler& scheduler() { return scheduler_; }

 private:
  struct Given {
    explicit Given(std::span<const char* const> arguments);

    size_t parallel = 1;
    RequestFlags request;
    EngineFlags engine;
  };

  Given given_;
  ModelHandle model_;
  EngineHandle engine_;
  std::shared_ptr<const ChatWriter> writer_;
  ReplyMarkers markers_;
  bool starts_in_thought_;
  Scheduler scheduler_;
  std::vector<const char*> stops_;
  std::vector<Slot*> free_slots_;
  std::list<Place*> in_slots_;  // The one that was used last comes last.
};

}  // namespace shears
