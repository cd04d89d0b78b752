#include "tools/support/api/assistant_chat.h"

#include <cinttypes>

#include "tools/support/api/guard.h"
#include "tools/support/chat/tool_definition.h"
#include "tools/support/chat/tool_turns.h"
#include "tools/support/engine/passages.h"
#include "tools/support/engine/progress_sink.h"
#include "tools/support/files/json.h"
#include "tools/support/program/interrupt.h"

namespace shears {
namespace {

using OrderedJson = nlohmann::ordered_json;

constexpr size_t kCallFlags = SHEARS_MESSAGE_MUST_CALL | SHEARS_MESSAGE_NO_CALL;
constexpr size_t kMessageFlags =
    kCallFlags | SHEARS_MESSAGE_NO_REPLY | SHEARS_MESSAGE_SKIM | SHEARS_MESSAGE_LOGPROBS;

std::string checked_text(std::string_view text, const std::string& name) {
  if (const size_t offset = valid_utf8_size(text); offset < text.size()) {
    throw UsageError(name + " is not UTF-8, from its byte at offset " + std::to_string(offset));
  }
  return std::string(text);
}

std::vector<std::string> strings_of(const char* const* first, size_t count, const char* name) {
  std::vector<std::string> strings;
  for (const char* one : list_of(first, count, name)) strings.emplace_back(&required(one, name));
  return strings;
}

OrderedJson parse_schema(std::string_view text, const std::string& source) {
  check_schema_size(text.size(), source);
  return parse_ordered_json(text, source);
}

void check_message(const shears_message& message, bool has_text, size_t calls) {
  const auto has = [&](size_t flag) { return (message.flags & flag) == flag; };
  const auto refuse_if = [](bool is_wrong, const std::string& why) {
    if (is_wrong) throw UsageError(why);
  };
  const bool has_files = message.file_count > 0;
  const bool has_results = message.result_count > 0;
  refuse_if((message.flags & ~kMessageFlags) != 0, "the message has a flag that is not known");
  refuse_if(has(kCallFlags), "a reply cannot both call a tool and call none");
  refuse_if(!has_text && !has_files && !has_results,
            "the message is empty: its text has a length of 0");
  refuse_if(message.file_count > limits::kFiles && !has(SHEARS_MESSAGE_SKIM),
            "a message may have at most " + std::to_string(limits::kFiles) +
                " files, unless it skims them");
  refuse_if(has(SHEARS_MESSAGE_SKIM) && !(has_text && has_files),
            "skimming needs files and a question");
  refuse_if(has_results && (has_text || has_files || has(SHEARS_MESSAGE_NO_REPLY)),
            "the results of tools go in a message of their own, which gets a reply");
  refuse_if(has_results && message.result_count != calls,
            "the message has " + std::to_string(message.result_count) +
                " results, but the last reply has " + std::to_string(calls) + " tool calls");
  refuse_if(
      message.top_logprobs > (has(SHEARS_MESSAGE_LOGPROBS) ? limits::kTopLogprobs : 0),
      "top_logprobs needs logprobs, and may be at most " + std::to_string(limits::kTopLogprobs));
}

Sampling sampling_for(const shears_message& message, Sampling sampling) {
  if (message.sampler != nullptr) {
    sampling.options = current_version(message.sampler, "sampler", sampling.options);
    call(shears_check_sampler, &sampling.options);
    sampling.stops = strings_of(sampling.options.stops, sampling.options.stop_count, "a stop");
  }
  if (message.max_tokens > 0) sampling.max_tokens = message.max_tokens;
  if ((message.flags & SHEARS_MESSAGE_LOGPROBS) != 0) sampling.top_logprobs = message.top_logprobs;
  return sampling;
}

}  // namespace

class AssistantChat::ReplySink final : public ProgressSink {
 public:
  ReplySink(AssistantChat& chat, const Slot& slot, const Document* document, const ReplyForm& form,
            const shears_observer& observer)
      : ProgressSink(slot.conversation(), document),
        chat_(chat),
        slot_(slot),
        parser_(form),
        observer_(observer) {}

  void on_prompt_read() override {
    erase_progress();
    chat_.place_.is_empty = false;
  }
  void on_logprobs(std::span<const Logprob> logprobs) override {
    for (const auto& [token, value] : logprobs) {
      const std::string_view text = spelling_of(chat_.assistant_.engine().get(), token);
      chat_.last_.logprobs.push_back({text.data(), text.size(), token, value});
    }
  }
  bool on_text(std::string_view text) override {
    const Reply piece = parser_.push(text, /*last=*/slot_.stop_reason() != nullptr);
    chat_.last_.reply.append(piece);
    if (observer_.on_text != nullptr && !piece.content.empty()) {
      observer_.on_text(observer_.context, piece.content.data(), piece.content.size());
    }
    return true;
  }
  // Nothing can go on from numbers that are not finite.
  void on_failure() override {
    try {
      throw;
    } catch (const ApiError& error) {
      chat_.place_.is_empty |= error.code == SHEARS_NOT_FINITE;
      throw;
    }
  }

 private:
  AssistantChat& chat_;
  const Slot& slot_;
  ReplyParser parser_;
  const shears_observer& observer_;
};

// ---- Set-up

AssistantChat::AssistantChat(Assistant& assistant, const shears_chat_options& options)
    : assistant_(assistant), place_(assistant), turns_(assistant.turns()) {
  if (options.system_prompt != nullptr) {
    turns_.system = checked_text(options.system_prompt, "the system prompt");
  }
  if (options.tool_count > limits::kTools) {
    throw UsageError("a chat may have at most " + std::to_string(limits::kTools) + " tools");
  }
  for (const shears_tool& tool : list_of(options.tools, options.tool_count, "tools"))
    add_tool(tool);
  usual_form_ = form_for(nullptr, 0);
}

void AssistantChat::add_tool(const shears_tool& tool) {
  const std::string name = checked_text(&required(tool.name, "a tool's name"), "a tool's name");
  const std::string subject = std::string("the tool '") + Printable(name).c_str() + "'";
  if (const std::string fault = fault_of_tool_name(name, tools_); !fault.empty()) {
    throw UsageError("the name of " + subject + " " + fault);
  }
  tools_.push_back(
      tool_definition(name, checked_text(tool.description ? tool.description : "", subject),
                      tool.parameters ? parse_schema(tool.parameters, subject) : no_parameters()));
}

AssistantChat::Form AssistantChat::form_for(const char* schema, size_t flags) const try {
  ReplyDemands demands{.must_call = (flags & SHEARS_MESSAGE_MUST_CALL) != 0};
  if (demands.must_call && tools_.empty()) throw Failure("this chat has no tools to call");
  for (const OrderedJson& tool : tools_) {
    if ((flags & SHEARS_MESSAGE_NO_CALL) != 0) break;
    const std::string name = tool["function"]["name"];
    demands.tools.push_back({name, &tool["function"]["parameters"], "the tool '" + name + "'"});
  }
  Form form;
  const OrderedJson parsed = schema == nullptr ? OrderedJson() : parse_schema(schema, "schema");
  if (schema != nullptr) {
    demands.schema = &parsed;
    demands.schema_source = "schema";
    form.instruction = instruction_for(dump_json(parsed));
  }
  if (demands.tools.empty() && schema == nullptr) {
    form.parts.thought = assistant_.markers().thoughts;
    form.parts.starts_in_thought = assistant_.starts_in_thought();
    return form;
  }
  if (!demands.tools.empty()) form.parts.calls = &assistant_.writer().call_syntax();
  form.automaton = std::make_shared<Schema>(compile_reply(demands, form.parts));
  for (const std::string& warning : form.automaton->warnings) warn("%s", warning.c_str());
  return form;
} catch (const Failure& failure) {
  throw UsageError(failure.what());
}

// ---- Messages
//
// The library writes a chat's turns as they come. The template is run only for what involves tools:
// their definitions at the start, and their results.

const shears_reply& AssistantChat::send(const shears_message& message,
                                        const shears_observer& observer) {
  const char* start = message.length == 0 ? "" : &required(message.text, "the message's text");
  const std::string text = checked_text(
      message.length == SHEARS_TERMINATED ? start : std::string_view(start, message.length),
      "the message");
  check_message(message, !text.empty(), last_.calls.size());
  const std::vector<std::string> files = strings_of(message.files, message.file_count, "a file");
  Form form = message.schema == nullptr && (message.flags & kCallFlags) == 0
                  ? usual_form_
                  : form_for(message.schema, message.flags);
  const ReplyMarkers& markers = assistant_.markers();
  const bool replies = (message.flags & SHEARS_MESSAGE_NO_REPLY) == 0;
  Request request{
      .goal = replies ? Request::Goal::reply : Request::Goal::read_ahead,
      .text_flags = turns_.text_flags,
      .keeps_up = true,
      .instruction = form.instruction,
      .sampling = sampling_for(message, assistant_.sampling()),
      .schema = form.automaton,
      .spelled_tokens = form.parts.calls == nullptr ? markers.thought_tokens : markers.call_tokens};

  if (message.result_count > 0) {
    std::vector<std::string> results =
        strings_of(message.results, message.result_count, "a result");
    for (const std::string& result : results) checked_text(result, "a tool's result");
    const Script script =
        write_tool_results(assistant_.writer(), chat_so_far(), last_.reply.calls, results);
    request.script = &script;
    form.parts.starts_in_thought = false;
    run(request, form.parts, observer);
    return last_.view;
  }

  const bool skims = (message.flags & SHEARS_MESSAGE_SKIM) != 0;
  const auto found = skims ? search_files({&text, 1}, files)[0] : PassageSearch::Found();
  if (skims && found.passages.empty()) {
    last_ = {};
    last_.view.text = last_.view.reasoning = "";
    last_.view.stop_reason = reason::kNoMatch;
    return last_.view;
  }
  std::optional<Document> document;
  if (files.empty() || skims) {
    document.emplace(skims ? found.text : text);
  } else {
    document.emplace(files, TextInputOptions{}).require_text();
  }
  request.messages = {{.role = SHEARS_USER, .document = &*document}};
  if (!files.empty() && !text.empty()) {
    request.question = lead_to_question(text, assistant_.has_raw_turns());
    if (!skims) request.steering = {request.question};
  }
  run(request, form.parts, observer, found.passages);
  return last_.view;
}

ChatRequest AssistantChat::chat_so_far() const {
  ChatRequest chat{.tools = &tools_, .thinks = false};
  if (turns_.system) chat.messages.push_back({ChatRole::system, *turns_.system});
  return chat;
}

// Puts the system prompt and the tools before the request's message.
void AssistantChat::open(Slot& slot, Request& request, Sink& sink) {
  call(shears_clear_for_reuse, slot.conversation());
  check(attempt(shears_pin, slot.conversation(), assistant_.keep()), "--keep");
  loaded_note_.reset();
  if (!tools_.empty()) {
    const Script opening = write_tool_opening(assistant_.writer(), chat_so_far());
    assistant_.scheduler().run({.goal = Request::Goal::feed, .script = &opening}, sink, slot);
    request.messages[0].role = Message::kContinued;
  } else if (turns_.system) {
    request.messages.insert(request.messages.begin(), {SHEARS_SYSTEM, *turns_.system});
  }
}

void AssistantChat::run(Request& request, const ReplyForm& form, const shears_observer& observer,
                        std::span<const shears_passage> sources) {
  Slot& slot = place_.enter();
  last_ = {};
  for (const shears_passage& passage : sources) {
    last_.sources.push_back({static_cast<size_t>(passage.source), passage.line});
  }
  Scheduler& scheduler = assistant_.scheduler();
  const shears_statistics before = statistics_of(slot.conversation());
  const Document* document = request.messages.empty() ? nullptr : request.messages[0].document;
  ReplySink sink(*this, slot, document, form, observer);
  const bool is_first = place_.is_empty;
  if (is_first) {
    open(slot, request, sink);
  } else {
    // It completes what a cancel cut short. Each reply has a seed of its own.
    scheduler.run({.goal = Request::Goal::end_document}, sink, slot);
    request.sampling.options.seed += statistics_of(slot.conversation()).position;
  }
  scheduler.run(request, sink, slot);
  place_.is_empty = false;
  if (slot.stop_reason() == reason::kInterrupted) throw Interrupted();

  const shears_statistics now = statistics_of(slot.conversation());
  if (is_first && now.unpinned_tokens > 0) {
    warn("the last %" PRIu64
         " tokens of the system prompt and the tools have no room to be pinned, so they may be "
         "evicted; raise -c",
         now.unpinned_tokens);
  }
  describe(slot, before, now);
}

void AssistantChat::describe(const Slot& slot, const shears_statistics& before,
                             const shears_statistics& now) {
  const Reply& reply = last_.reply;
  // The calls of a reply that was cut off may be incomplete.
  for (const ToolCall& call : reply.calls) {
    if (slot.stop_reason() != reason::kEos) break;
    last_.calls.push_back({call.name.c_str(), call.arguments.c_str()});
  }
  last_.view = {.text = reply.content.c_str(),
                .length = reply.content.size(),
                .reasoning = reply.reasoning.c_str(),
                .reasoning_length = reply.reasoning.size(),
                .stop_reason = !last_.calls.empty()            ? "tool_calls"
                               : slot.stop_reason() == nullptr ? "no_reply"
                                                               : slot.stop_reason(),
                .calls = last_.calls.data(),
                .call_count = last_.calls.size(),
                .logprobs = last_.logprobs.data(),
                .logprob_count = last_.logprobs.size(),
                .sources = last_.sources.data(),
                .source_count = last_.sources.size(),
                .prompt_tokens = now.prompt_tokens - before.prompt_tokens,
                .recalled_tokens = slot.recalled_tokens(),
                .generated_tokens = slot.generated_tokens(),
                .prompt_seconds = now.prompt_seconds - before.prompt_seconds,
                .decode_seconds = now.decode_seconds - before.decode_seconds};
}

// ---- Saved states

StateNote AssistantChat::own_note() const {
  const bool reasoning_off = assistant_.engine().has_note(SHEARS_NOTE_REASONING_OFF);
  const std::string json = tools_.empty() ? "" : dump_json(tools_);
  Document tools(json);
  tools.read();
  return {.kind = StateNote::Kind::chat,
          .script = script_hash(turns_, reasoning_off),
          .document = tools.mark()};
}

void AssistantChat::save(const std::string& path) {
  shears_conversation* conversation = place_.enter().conversation();
  if (place_.is_empty) call(shears_clear, conversation);
  files_.save(conversation, path, loaded_note_.value_or(own_note()));
}

void AssistantChat::load(const std::string& path) {
  const StateNote theirs = read_note(path, StateNote::Kind::chat);
  shears_conversation* conversation = place_.enter().conversation();
  if (place_.is_empty) call(shears_clear, conversation);
  const shears_error error = attempt(shears_load_state, conversation, path.c_str());
  const shears_statistics now = statistics_of(conversation);
  place_.is_empty = now.position + now.waiting_tokens + now.waiting_bytes == 0;
  check(error, path);
  files_.loaded(conversation, path);
  last_ = {};
  loaded_note_ = theirs;
  const StateNote ours = own_note();
  const bool differs =
      theirs.document != ours.document || (turns_.system && theirs.script != ours.script);
  if (differs && !place_.is_empty) {
    warn("%s began with another system prompt or other tools, which the model goes on seeing",
         path.c_str());
  }
}

}  // namespace shears
