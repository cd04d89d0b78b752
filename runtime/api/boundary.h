// What every function of the C API does at its edge: handles, errors and texts.
#pragma once

#include <cstddef>
#include <span>
#include <string_view>

#include "runtime/base/sized.h"
#include "runtime/conversation/runtime.h"
#include "runtime/include/shears.h"

namespace shears {

// The opaque pointers of shears.h point to these classes.
inline const Model* from_handle(const shears_model* model) {
  return reinterpret_cast<const Model*>(model);
}
inline Runtime* from_handle(shears_engine* engine) { return reinterpret_cast<Runtime*>(engine); }
inline const Runtime* from_handle(const shears_engine* engine) {
  return reinterpret_cast<const Runtime*>(engine);
}
inline Conversation* from_handle(shears_conversation* conversation) {
  return reinterpret_cast<Conversation*>(conversation);
}
inline const Conversation* from_handle(const shears_conversation* conversation) {
  return reinterpret_cast<const Conversation*>(conversation);
}
inline const shears_model* to_handle(const Model& model) {
  return reinterpret_cast<const shears_model*>(&model);
}
inline shears_engine* to_handle(Runtime& runtime) {
  return reinterpret_cast<shears_engine*>(&runtime);
}

shears_code report(const Status& status, shears_error* error);

// Runs `work`, which returns a Status, and reports it.
template <class Work>
shears_code reporting(shears_error* error, Work work) {
  return report(work(), error);
}

Status require(const void* pointer, const char* name);
Status check_flags(size_t flags, size_t known);

// Reports `work(runtime)`, as the engine's one call.
template <class Work>
shears_code as_only_call(shears_engine* engine, shears_error* error, Work work) {
  if (engine == nullptr) return report(require(engine, "engine"), error);
  Runtime& runtime = *from_handle(engine);
  return report(runtime.exclusively([&] { return work(runtime); }), error);
}

// The same for `work(conversation)`, which only predicts or goes on with a reply.
template <class Work>
shears_code as_reply_call(shears_conversation* handle, shears_error* error, Work work) {
  if (handle == nullptr) return report(require(handle, "conversation"), error);
  Conversation& conversation = *from_handle(handle);
  return as_only_call(to_handle(conversation.runtime()), error, [&](Runtime&) -> Status {
    conversation.begin_call();
    return work(conversation);
  });
}

// The same for any work, which may outdate a draft.
template <class Work>
shears_code as_only_call(shears_conversation* handle, shears_error* error, Work work) {
  return as_reply_call(handle, error, [&](Conversation& conversation) -> Status {
    conversation.runtime().drop_draft();
    return work(conversation);
  });
}

// The C API's options as the engine takes them, with nothing resolved: a chunk or a room for pins
// that was not chosen is still zero. It is in options.cpp. The result may point to what `given`
// points to.
Result<EngineOptions> parse_options(const Model& model, const shears_engine_options& given);

struct GivenText {
  std::string_view text;
  Controls controls;
};
Result<GivenText> given_text(const char* text, size_t length, unsigned flags);
Result<Speaker> given_role(int role);
Result<std::span<const Token>> given_tokens(const shears_token* tokens, size_t count);

}  // namespace shears
