// The C functions of assistants and their chats.
#include <atomic>
#include <list>

#include "tools/support/api/assistant_chat.h"
#include "tools/support/api/guard.h"

struct shears_chat {
  shears_chat(shears_assistant& assistant, const shears_chat_options& options);

  shears_assistant& owner;
  shears::AssistantChat chat;
};

struct shears_assistant {
  explicit shears_assistant(std::span<const char* const> flags) : assistant(flags) {}

  shears::Assistant assistant;
  std::list<shears_chat> chats;
  std::atomic_flag is_busy;
};

shears_chat::shears_chat(shears_assistant& assistant, const shears_chat_options& options)
    : owner(assistant), chat(assistant.assistant, options) {}

namespace shears {
namespace {

class OnlyCall {
 public:
  explicit OnlyCall(shears_assistant& assistant) : is_busy_(assistant.is_busy) {
    if (is_busy_.test_and_set()) throw ApiError(SHEARS_BUSY, "the assistant is in another call");
  }
  OnlyCall(const OnlyCall&) = delete;
  OnlyCall& operator=(const OnlyCall&) = delete;
  ~OnlyCall() { is_busy_.clear(); }

 private:
  std::atomic_flag& is_busy_;
};

shears_code with_chat(shears_chat* chat, shears_observer* observer, shears_error* error,
                      const std::function<void(AssistantChat&)>& work) {
  return guarded(observer, error, SHEARS_IO, [&] {
    const OnlyCall only(required(chat, "chat").owner);
    work(chat->chat);
  });
}

}  // namespace
}  // namespace shears

using namespace shears;

shears_code shears_assistant_open(const char* const* flags, shears_observer* observer,
                                  shears_assistant** assistant, shears_error* error) {
  clear_result(assistant);
  return guarded(observer, error, SHEARS_IO, [&] {
    required(assistant, "assistant");
    size_t count = 0;
    while (flags != nullptr && flags[count] != nullptr) ++count;
    *assistant = new shears_assistant({flags, count});
  });
}

void shears_assistant_close(shears_assistant* assistant) { delete assistant; }

uint64_t shears_assistant_memory_bytes(const shears_assistant* assistant) {
  return assistant == nullptr ? 0 : assistant->assistant.engine().resolution.memory_bytes;
}

shears_code shears_assistant_get_sampler(const shears_assistant* assistant,
                                         shears_sampler_options* options, shears_error* error) {
  return guarded(nullptr, error, SHEARS_IO, [&] {
    const shears_sampler_options sampler = required(assistant, "assistant").assistant.sampler();
    check_argument(write_struct(sampler, options, "options"));
  });
}

shears_code shears_chat_create(shears_assistant* assistant, const shears_chat_options* options,
                               shears_observer* observer, shears_chat** chat, shears_error* error) {
  clear_result(chat);
  return guarded(observer, error, SHEARS_BAD_ARGUMENT, [&] {
    required(chat, "chat");
    const OnlyCall only(required(assistant, "assistant"));
    *chat = &assistant->chats.emplace_back(*assistant, current_version(options, "options"));
  });
}

void shears_chat_destroy(shears_chat* chat) {
  if (chat == nullptr) return;
  chat->owner.chats.remove_if([chat](const shears_chat& one) { return &one == chat; });
}

shears_code shears_chat_send(shears_chat* chat, const shears_message* message,
                             shears_observer* observer, const shears_reply** reply,
                             shears_error* error) {
  clear_result(reply);
  return with_chat(chat, observer, error, [&](AssistantChat& it) {
    required(reply, "reply");
    *reply = &it.send(current_version(&required(message, "message"), "message"),
                      current_version(observer, "observer"));
  });
}

shears_code shears_chat_save(shears_chat* chat, const char* path, shears_observer* observer,
                             shears_error* error) {
  return with_chat(chat, observer, error,
                   [&](AssistantChat& it) { it.save(&required(path, "path")); });
}

shears_code shears_chat_load(shears_chat* chat, const char* path, shears_observer* observer,
                             shears_error* error) {
  return with_chat(chat, observer, error,
                   [&](AssistantChat& it) { it.load(&required(path, "path")); });
}
