// One chat of an assistant: messages and tools' results go in, and replies come out. It keeps no
// transcript, so its memory does not grow.
#pragma once

#include <nlohmann/json.hpp>
#include <string>
#include <vector>

#include "tools/support/api/assistant.h"
#include "tools/support/api/shears_support.h"
#include "tools/support/engine/prompt_cache.h"

namespace shears {

class AssistantChat {
 public:
  AssistantChat(Assistant& assistant, const shears_chat_options& options);

  // The reply lasts until the next call.
  const shears_reply& send(const shears_message& message, const shears_observer& observer);
  void save(const std::string& path);
  void load(const std::string& path);

 private:
  class ReplySink;

  // The automaton and the parser of a reply.
  struct Form {
    std::shared_ptr<const Schema> automaton;
    ReplyForm parts;
    std::string instruction;
  };

  // What a shears_reply points into.
  struct Outcome {
    Reply reply;
    std::vector<shears_tool_call> calls;
    std::vector<shears_logprob> logprobs;
    std::vector<shears_source> sources;
    shears_reply view{};
  };

  void add_tool(const shears_tool& tool);
  Form form_for(const char* schema, size_t flags) const;
  ChatRequest chat_so_far() const;
  void open(Slot& slot, Request& request, Sink& sink);
  void run(Request& request, const ReplyForm& form, const shears_observer& observer,
           std::span<const shears_passage> sources = {});
  void describe(const Slot& slot, const shears_statistics& before, const shears_statistics& now);
  StateNote own_note() const;

  Assistant& assistant_;
  Assistant::Place place_;
  TurnStyle turns_;
  nlohmann::ordered_json tools_ = nlohmann::ordered_json::array();  // As OpenAI's API has them.
  Form usual_form_;  // For a message with no schema and no flags.
  std::optional<StateNote> loaded_note_;
  StateFiles files_;
  Outcome last_;
};

}  // namespace shears
