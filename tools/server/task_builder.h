// Makes a task of a request. It has what OpenAI's API and ollama's have in common.
#pragma once

#include <nlohmann/json.hpp>
#include <string>
#include <vector>

#include "tools/server/fields.h"
#include "tools/server/job.h"
#include "tools/server/served_model.h"

namespace shears {

// The JSON that it is given must outlive it. Each function throws HttpError.
class TaskBuilder {
 public:
  explicit TaskBuilder(const ServedModel& model);

  // The options that the two APIs and llama.cpp name alike. It also passes over those of samplers
  // that Shears lacks, as long as they are off. A negative `max_tokens` is the default.
  void read_sampling(Fields& options, int64_t max_tokens,
                     int64_t default_tokens = limits::kDefaultReplyTokens);
  // Of a chat: `logprobs` and `top_logprobs`.
  void read_logprobs(Fields& body);
  // It is true, false, or the name of an effort.
  void read_think(Fields& body);
  void read_messages(Fields& body);
  void read_tools(Fields& body);
  // `function` has a name, and perhaps a description and parameters.
  void add_tool(Fields& function);
  // Null asks for any object. `field` names it in errors.
  void set_schema(const Fields::Json* schema, const char* field,
                  const std::string& description = "");
  void set_question(const std::string& question) { question_ = question; }

  void add_text_prompt(std::string_view text, std::string_view suffix);
  void add_token_prompt(std::vector<shears_token> tokens);
  ServerTask finish_chat();
  ServerTask finish_text();

  ServerTask task;
  ChatRequest chat;
  ReplyDemands demands;
  // As ollama is about a message's fields and role, and the samplers' ranges.
  bool is_lenient = false;
  std::optional<bool> thinks;
  bool parses_thoughts = true;
  // Whether a last message of the assistant's goes on. By default it does where it can.
  std::optional<bool> continues;
  // Of the tools that the model is shown.
  Fields::Json tools = Fields::Json::array();
  // The tools whose one argument is free text.
  std::vector<std::string> custom_tools;

 private:
  void read_stops(Fields& options);
  void take_prefill();
  void ask_question(std::string_view last_message, bool is_raw);
  void choose_form(bool opens_reply, bool has_prefill);
  void compile();

  const ServedModel& model_;
  std::string question_;
  size_t repeated_bytes_ = 0;  // Of what is copied to each prompt after the first.
};

}  // namespace shears
