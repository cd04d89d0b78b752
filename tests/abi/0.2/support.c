/* Uses every function, field and constant of shears_support.h in 0.2, checks what each does, and
 * opens the chats and the model cache that 0.2 stored. It is built against the headers beside it
 * and against today's. Both it and those headers stay as they are.
 *
 * Usage: PROGRAM TINY_MODEL FOLDER_TO_WRITE_IN */
#define _POSIX_C_SOURCE 200809L /* NOLINT(bugprone-reserved-identifier) */

#include <shears_support.h>
#include <sys/stat.h>

#include "check.h"

/* NOLINTBEGIN(clang-analyzer-security.insecureAPI.*): glibc has no memcpy_s and the like */

static const char* const one_call = STORED "one-call.jinja";
static const char* const gpt2 = FAMILY("gpt2");

/* Progress shows only in a call that takes a while. */
_Static_assert(SHEARS_NOTICE_PROGRESS == 2, "");

static const char* tiny;
static const char* folder;

static int is(const char* text, const char* expected) { return strcmp(text, expected) == 0; }

typedef struct {
  char text[4096];
} path;

static path in_folder(const char* name) {
  path joined;
  snprintf(joined.text, sizeof joined.text, "%s/%s", folder, name);
  return joined;
}

static path write_file(const char* name, const char* text) {
  const path written = in_folder(name);
  FILE* stream = fopen(written.text, "wb");
  CHECK(stream != NULL && fputs(text, stream) >= 0 && fclose(stream) == 0);
  return written;
}

/* ---- Observers ------------------------------------------------------------------------------- */

typedef struct {
  shears_observer observer;
  size_t notices[3]; /* By their kind. */
  char notice[1024]; /* The last one. */
  char text[4096];
  size_t length;
  shears_chat* to_interrupt;
} witness;

static void on_notice(void* context, shears_notice kind, const char* text) {
  witness* seen = context;
  CHECK(strchr(text, '\n') == NULL);
  if (kind <= SHEARS_NOTICE_PROGRESS) ++seen->notices[kind];
  snprintf(seen->notice, sizeof seen->notice, "%s", text);
}

static void on_text(void* context, const char* text, size_t length) {
  witness* seen = context;
  CHECK(length > 0 && seen->length + length <= sizeof seen->text);
  memcpy(seen->text + seen->length, text, length);
  seen->length += length;
  if (seen->to_interrupt == NULL) return;
  const shears_message message = {.size = sizeof message, .text = "a", .length = 1};
  const shears_reply* none = NULL;
  FAILS(SHEARS_BUSY, shears_chat_send, seen->to_interrupt, &message, NULL, &none);
  FAILS(SHEARS_BUSY, shears_chat_save, seen->to_interrupt, in_folder("busy").text, NULL);
  shears_observer_cancel(&seen->observer);
}

static witness seen;

/* It starts `seen` anew. */
static shears_observer* watch(void) {
  seen = (witness){.observer = {.size = sizeof seen.observer,
                                .context = &seen,
                                .on_notice = on_notice,
                                .on_text = on_text,
                                .cancelled = 0}};
  return &seen.observer;
}

static shears_observer* cancelled(void) {
  shears_observer_cancel(watch());
  CHECK(seen.observer.cancelled != 0);
  return &seen.observer;
}

/* ---- Downloads, schemas and templates -------------------------------------------------------- */

static int pulls(const char* name, const char* expected) {
  char* pulled = NULL;
  OK(shears_pull, name, NULL, &pulled);
  const size_t length = strlen(pulled);
  const int is_it = length >= strlen(expected) && is(pulled + length - strlen(expected), expected);
  shears_free(pulled);
  return is_it;
}

static void downloads(void) {
  CHECK(pulls(tiny, tiny));
  CHECK(setenv("SHEARS_MODEL", tiny, 1) == 0 && pulls(NULL, tiny));
  char* pulled = NULL;
  FAILS(SHEARS_IO, shears_pull, STORED "nothing.gguf", NULL, &pulled);
  FAILS(SHEARS_BAD_ARGUMENT, shears_pull, tiny, NULL, NULL);
  FAILS(SHEARS_CANCELLED, shears_pull, tiny, cancelled(), &pulled);
  shears_observer unsized = {.size = 0};
  CHECK(shears_pull(tiny, &unsized, &pulled, NULL) == SHEARS_BAD_ARGUMENT && pulled == NULL);
  shears_free(NULL);
}

/* What 0.2 added to the cache: a revision, and the files that a tag and the bare name stand for.
 * Only a folder has no text. */
static void stored_cache(void) {
#define REVISION "cache/v1/hub/owner/name@refs%2Fpr%2F1"
  static const char* const entries[][2] = {{"cache"},
                                           {"cache/v1"},
                                           {"cache/v1/hub"},
                                           {"cache/v1/hub/owner"},
                                           {REVISION},
                                           {REVISION "/f16.gguf", "GGUF"},
                                           {REVISION "/files"},
                                           {REVISION "/files/a.gguf", "GGUF"},
                                           {REVISION "/files/b.gguf", "GGUF"},
                                           {REVISION "/tags"},
                                           {REVISION "/tags/.none", "a.gguf\n"},
                                           {REVISION "/tags/best", "b.gguf\n"},
                                           {REVISION "/tags/latest", "f16\n"}};
  size_t made = 0;
  for (; made < sizeof entries / sizeof entries[0]; ++made) {
    if (entries[made][1] == NULL) mkdir(in_folder(entries[made][0]).text, 0700);
    if (entries[made][1] != NULL) write_file(entries[made][0], entries[made][1]);
  }
  char* pulled = NULL;
  const int has_hub = shears_pull("owner/name@refs/pr/1", NULL, &pulled, &error) == SHEARS_OK ||
                      strstr(error.message, "leaves out downloads") == NULL;
  shears_free(pulled);
  if (has_hub) {
    CHECK(pulls("owner/name@refs/pr/1", REVISION "/files/a.gguf"));
    CHECK(pulls("owner/name@refs/pr/1:BEST", REVISION "/files/b.gguf"));
    CHECK(pulls("owner/name@refs/pr/1:latest", REVISION "/f16.gguf"));
  }
  while (made-- > 0) remove(in_folder(entries[made][0]).text);
}

static void schemas(const shears_model* model) {
  void* automaton = NULL;
  size_t size = 0;
  FAILS(SHEARS_BAD_ARGUMENT, shears_schema_compile, "{", NULL, &automaton, &size);
  FAILS(SHEARS_BAD_ARGUMENT, shears_schema_compile, NULL, NULL, &automaton, &size);
  FAILS(SHEARS_BAD_ARGUMENT, shears_schema_compile, "{}", NULL, &automaton, NULL);
  OK(shears_schema_compile, "{\"const\": true, \"quagga\": 1}", watch(), &automaton, &size);
  CHECK(seen.notices[SHEARS_NOTICE_WARNING] == 1 && strstr(seen.notice, "quagga") != NULL);

  shears_engine* engine = create_engine(model, (shears_engine_options){.history_tokens = 256});
  shears_conversation* chat = shears_engine_conversation(engine, 0);
  OK(shears_set_automaton, chat, automaton, size);
  feed(chat, "the");
  shears_piece piece = {.size = sizeof piece};
  while (piece.stop == SHEARS_STOP_NONE) OK(shears_generate, chat, &piece);
  CHECK(strstr(history_of(engine, chat), "true") != NULL);
  shears_engine_destroy(engine);
  shears_free(automaton);
}

static int renders(const shears_template* jinja, const char* expected) {
  char* prompt = NULL;
  size_t length = 0;
  OK(shears_template_render, jinja, "{\"messages\": [{\"role\": \"user\", \"content\": \"Hi\"}]}",
     &prompt, &length);
  const int is_it = spells(prompt, length, expected) && prompt[length] == '\0';
  shears_free(prompt);
  return is_it;
}

static void templates(const shears_model* model) {
  shears_template* jinja = NULL;
  FAILS(SHEARS_BAD_ARGUMENT, shears_template_create, NULL, NULL, 0, &jinja);
  FAILS(SHEARS_BAD_ARGUMENT, shears_template_create, model, NULL, (size_t)1 << 30, &jinja);
  shears_model* plain = open_model(gpt2);
  FAILS(SHEARS_UNSUPPORTED, shears_template_create, plain, NULL, 0, &jinja);
  shears_model_close(plain);

  OK(shears_template_create, model, NULL, 0, &jinja);
  CHECK(renders(jinja, "<|im_start|>user\nHi<|im_end|>\n<|im_start|>assistant\n"));
  char* prompt = NULL;
  size_t length = 0;
  FAILS(SHEARS_BAD_ARGUMENT, shears_template_render, jinja, "[", &prompt, &length);
  FAILS(SHEARS_BAD_ARGUMENT, shears_template_render, NULL, "{}", &prompt, &length);
  shears_template_destroy(jinja);
  OK(shears_template_create, model, "{{ 'slow' if enable_thinking else 'fast' }}",
     SHEARS_NO_REASONING, &jinja);
  CHECK(renders(jinja, "fast"));
  shears_template_destroy(jinja);

  static file source;
  read_whole(one_call, &source);
  source.bytes[source.size] = '\0';
  OK(shears_template_create, model, source.bytes, 0, &jinja);
  shears_engine_options options = {.size = 0, .history_tokens = 256};
  FAILS(SHEARS_BAD_ARGUMENT, shears_template_apply, jinja, NULL, &options);
  FAILS(SHEARS_BAD_ARGUMENT, shears_template_apply, jinja, NULL, NULL);
  options.size = sizeof options;
  OK(shears_template_apply, jinja, watch(), &options);
  shears_engine* engine = create_engine(model, options);
  shears_template_destroy(jinja);
  shears_template_destroy(NULL);
  shears_conversation* chat = shears_engine_conversation(engine, 0);
  OK(shears_load_state, chat, STORED "template.state");
  say(chat, SHEARS_USER, "Hi");
  OK(shears_begin_turn, chat, SHEARS_ASSISTANT);
  shears_token token = SHEARS_NO_TOKEN;
  OK(shears_sample, chat, &token);
  CHECK(strstr(history_of(engine, chat), "{<|im_start|>}system:\nBe{<|im_end|>}\n") != NULL);
  CHECK(strstr(history_of(engine, chat), "user:\nHi{<|im_end|>}\n{<|im_start|>}assistant:\n") !=
        NULL);
  shears_engine_destroy(engine);
}

/* ---- Assistants ------------------------------------------------------------------------------ */

/* By default, each of its replies has 8 tokens. */
#define OPEN(...) \
  open_assistant( \
      (const char* const[]){"-m", tiny, "-t", "1", "-n", "8", "--ignore-eos", __VA_ARGS__, NULL})

static shears_assistant* open_assistant(const char* const* flags) {
  shears_assistant* assistant = NULL;
  OK(shears_assistant_open, flags, watch(), &assistant);
  return assistant;
}

static shears_sampler_options sampler_of(const shears_assistant* assistant) {
  shears_sampler_options sampler = {.size = sizeof sampler};
  OK(shears_assistant_get_sampler, assistant, &sampler);
  return sampler;
}

static void assistants(void) {
  shears_assistant* assistant = NULL;
  const char* const wrong[] = {"-m", tiny, "--quagga", NULL};
  const char* const missing[] = {"-m", STORED "nothing.gguf", NULL};
  const char* const junk[] = {"-m", one_call, NULL};
  const char* const cramped[] = {"-m", tiny, "--memory", "1K", NULL};
  FAILS(SHEARS_BAD_ARGUMENT, shears_assistant_open, wrong, NULL, &assistant);
  FAILS(SHEARS_IO, shears_assistant_open, missing, NULL, &assistant);
  FAILS(SHEARS_BAD_FILE, shears_assistant_open, junk, NULL, &assistant);
  FAILS(SHEARS_OUT_OF_MEMORY, shears_assistant_open, cramped, NULL, &assistant);
  FAILS(SHEARS_BAD_ARGUMENT, shears_assistant_open, cramped, NULL, NULL);
  CHECK(assistant == NULL);
  shears_assistant_close(NULL);

  assistant = OPEN("-c", "64", "--memory", "100M", "--seed", "7", "--top-k", "3", "--stop", "zinc");
  CHECK(seen.notices[SHEARS_NOTICE_INFO] > 0); /* The model has no profile. */
  const uint64_t bytes = shears_assistant_memory_bytes(assistant);
  CHECK(bytes > 1 << 20 && bytes <= 100 << 20);
  shears_sampler_options sampler = sampler_of(assistant);
  CHECK(sampler.seed == 7 && sampler.top_k == 3 && sampler.ignore_eos == 1);
  CHECK(sampler.stop_count == 1 && is(sampler.stops[0], "zinc"));
  sampler.size = 0;
  FAILS(SHEARS_BAD_ARGUMENT, shears_assistant_get_sampler, assistant, &sampler);
  FAILS(SHEARS_BAD_ARGUMENT, shears_assistant_get_sampler, NULL, &sampler);
  shears_assistant_close(assistant);
}

/* ---- Chats ----------------------------------------------------------------------------------- */

static shears_chat* create_chat(shears_assistant* assistant) {
  shears_chat* chat = NULL;
  OK(shears_chat_create, assistant, NULL, NULL, &chat);
  return chat;
}

/* That of the last message. */
static const shears_reply* reply;

static shears_code send_with(shears_chat* chat, shears_message message, shears_observer* observer) {
  message.size = sizeof message;
  if (message.text != NULL && message.length == 0) message.length = SHEARS_TERMINATED;
  return shears_chat_send(chat, &message, observer, &reply, &error);
}

#define SEND(chat, ...) CHECK(send_with(chat, (shears_message){__VA_ARGS__}, watch()) == SHEARS_OK)
#define REFUSES(chat, ...) \
  CHECK(send_with(chat, (shears_message){__VA_ARGS__}, NULL) == SHEARS_BAD_ARGUMENT)

static void refusals(shears_assistant* assistant) {
  shears_chat* chat = NULL;
  const shears_chat_options unsized_options = {.size = 0};
  FAILS(SHEARS_BAD_ARGUMENT, shears_chat_create, assistant, &unsized_options, NULL, &chat);
  FAILS(SHEARS_BAD_ARGUMENT, shears_chat_create, NULL, NULL, NULL, &chat);
  FAILS(SHEARS_BAD_ARGUMENT, shears_chat_create, assistant, NULL, NULL, NULL);
  chat = create_chat(assistant);
  shears_message message = {.size = 0, .text = "a", .length = 1};
  FAILS(SHEARS_BAD_ARGUMENT, shears_chat_send, chat, &message, NULL, &reply);
  message.size = sizeof message;
  FAILS(SHEARS_BAD_ARGUMENT, shears_chat_send, NULL, &message, NULL, &reply);
  FAILS(SHEARS_BAD_ARGUMENT, shears_chat_send, chat, NULL, NULL, &reply);
  FAILS(SHEARS_BAD_ARGUMENT, shears_chat_send, chat, &message, NULL, NULL);
  const char* const missing = STORED "nothing.txt";
  const shears_sampler_options unsized_sampler = {.size = 0};
  REFUSES(chat, .text = NULL);
  REFUSES(chat, .text = NULL, .length = 1);
  REFUSES(chat, .text = "\xff");
  REFUSES(chat, .text = "a", .flags = (size_t)1 << 30);
  REFUSES(chat, .text = "a", .flags = SHEARS_MESSAGE_SKIM);
  REFUSES(chat, .text = "a", .flags = SHEARS_MESSAGE_MUST_CALL);
  REFUSES(chat, .text = "a", .files = NULL, .file_count = 1);
  REFUSES(chat, .text = "a", .schema = "{");
  REFUSES(chat, .text = "a", .sampler = &unsized_sampler);
  REFUSES(chat, .text = "a", .top_logprobs = 1);
  REFUSES(chat, .results = &missing, .result_count = 1);
  CHECK(send_with(chat, (shears_message){.files = &missing, .file_count = 1}, NULL) == SHEARS_IO);
  shears_chat_destroy(chat);
  shears_chat_destroy(NULL);
}

static void replies(shears_assistant* assistant) {
  shears_chat* chat = create_chat(assistant);
  SEND(chat, .text = "the thing", .length = 3);
  CHECK(is(reply->stop_reason, "length") && reply->generated_tokens == 8);
  CHECK(reply->length == seen.length && memcmp(reply->text, seen.text, seen.length) == 0);
  CHECK(reply->text[reply->length] == '\0' && reply->reasoning_length == 0);
  CHECK(reply->call_count + reply->logprob_count + reply->source_count == 0);
  CHECK(reply->prompt_tokens > 10 && reply->prompt_tokens < 20 && reply->recalled_tokens == 0);
  CHECK(reply->prompt_seconds > 0 && reply->decode_seconds > 0);

  shears_sampler_options sampler = sampler_of(assistant);
  CHECK(sampler.seed != sampler_of(assistant).seed);
  sampler.temperature = 0;
  SEND(chat, .text = "a", .flags = SHEARS_MESSAGE_LOGPROBS, .top_logprobs = 20, .max_tokens = 2,
       .sampler = &sampler);
  CHECK(reply->generated_tokens == 2 && reply->logprob_count == 2 * 21);
  for (const shears_logprob* own = reply->logprobs; own != reply->logprobs + 2 * 21; own += 21) {
    CHECK(own->token >= 0 && own->token < 301 && own->logprob <= own[1].logprob);
    CHECK(own[1].logprob <= 0 && own[2].logprob <= own[1].logprob && own[1].token != own[2].token);
  }

  sampler.ignore_eos = 0;
  SEND(chat, .text = "a", .schema = "{\"const\": 7}", .sampler = &sampler, .max_tokens = 99,
       .flags = SHEARS_MESSAGE_LOGPROBS);
  CHECK(is(reply->text, "7") && is(reply->stop_reason, "eos") && reply->logprobs[0].logprob < 0);
  CHECK(spells(reply->logprobs[0].text, reply->logprobs[0].length, "7"));
  const char* const stop = "q";
  sampler.stops = &stop;
  sampler.stop_count = 1;
  SEND(chat, .text = "a", .schema = "{\"const\": \"pqr\"}", .sampler = &sampler, .max_tokens = 99);
  CHECK(is(reply->text, "\"p") && is(reply->stop_reason, "stop"));

  CHECK(send_with(chat, (shears_message){.text = "a"}, cancelled()) == SHEARS_CANCELLED);
  watch();
  seen.to_interrupt = create_chat(assistant);
  const shears_message endless = {.text = "a", .max_tokens = SIZE_MAX};
  CHECK(send_with(chat, endless, &seen.observer) == SHEARS_CANCELLED && seen.length > 0);
  SEND(chat, .text = "a");
  CHECK(reply->generated_tokens == 8);
}

static void documents(shears_assistant* assistant) {
  char text[1024] = "\n\nThe key is in the zinc box.\n\n";
  while (strlen(text) < 600) memcpy(text + strlen(text), "the thing went on and on. ", 27);
  const path one = write_file("one.txt", "Nothing at all.\n");
  const path two = write_file("two.txt", text);
  const char* const files[] = {one.text, two.text};

  shears_chat* chat = create_chat(assistant);
  SEND(chat, .files = files, .file_count = 2, .flags = SHEARS_MESSAGE_NO_REPLY);
  CHECK(is(reply->stop_reason, "no_reply") && reply->length + reply->generated_tokens == 0);
  SEND(chat, .text = "Where is the zinc box?");
  CHECK(reply->recalled_tokens > 0);
  SEND(chat, .text = "Who went?", .files = files, .file_count = 2);
  CHECK(reply->prompt_tokens > 200 && reply->source_count == 0);
  SEND(chat, .text = "Zinc?", .files = files, .file_count = 2, .flags = SHEARS_MESSAGE_SKIM);
  const shears_source* source = reply->sources;
  CHECK(reply->source_count == 1 && source->file == 1 && source->line == 3);
  SEND(chat, .text = "Quaggas?", .files = files, .file_count = 2, .flags = SHEARS_MESSAGE_SKIM);
  CHECK(is(reply->stop_reason, "no_match") && is(reply->text, "") && reply->source_count == 0);
  CHECK(remove(one.text) == 0 && remove(two.text) == 0);
}

static int goes_on_alike(shears_chat* one, shears_chat* other) {
  char text[256];
  SEND(one, .text = "and then");
  const size_t length = reply->length;
  CHECK(length <= sizeof text);
  memcpy(text, reply->text, length);
  SEND(other, .text = "and then");
  return reply->length == length && memcmp(reply->text, text, length) == 0;
}

static void saved_chats(void) {
  shears_assistant* assistant = OPEN("--seed", "1", "--parallel", "2", "-sys", "Be");
  shears_chat* const chats[] = {create_chat(assistant), create_chat(assistant),
                                create_chat(assistant)};
  for (size_t i = 0; i < 3; ++i) SEND(chats[i], .text = "the thing");
  CHECK(goes_on_alike(chats[2], chats[0])); /* The first has waited in a file. */

  const path state = in_folder("support.state");
  OK(shears_chat_save, chats[0], state.text, NULL);
  OK(shears_chat_load, chats[1], state.text, watch());
  CHECK(seen.notices[SHEARS_NOTICE_WARNING] == 0);
  FAILS(SHEARS_BAD_FILE, shears_chat_load, chats[1], one_call, NULL);
  FAILS(SHEARS_OTHER_MODEL, shears_chat_load, chats[1], STORED "convolution.state", NULL);
  FAILS(SHEARS_OTHER_OPTIONS, shears_chat_load, chats[1], STORED "template.state", NULL);
  FAILS(SHEARS_IO, shears_chat_load, chats[1], STORED "nothing.state", NULL);
  FAILS(SHEARS_IO, shears_chat_save, chats[1], in_folder("nothing/state").text, NULL);
  FAILS(SHEARS_BAD_ARGUMENT, shears_chat_load, chats[1], NULL, NULL);
  FAILS(SHEARS_BAD_ARGUMENT, shears_chat_save, NULL, state.text, NULL);
  CHECK(goes_on_alike(chats[0], chats[1]));
  CHECK(remove(state.text) == 0);
  shears_assistant_close(assistant);
}

static void thoughts(void) {
  const path jinja = write_file(
      "thinks.jinja",
      "{% for m in messages %}<|im_start|>{{ m.role }}\n{{ m.content }}<|im_end|>\n{% endfor %}"
      "<|im_start|>assistant\n{{ '<think>' if enable_thinking }}");
  shears_assistant* assistant = OPEN("--chat-template-file", jinja.text, "--temp", "100");
  SEND(create_chat(assistant), .text = "a", .max_tokens = 30);
  CHECK(reply->length == 0 && seen.length == 0 && reply->reasoning_length > 0);
  CHECK(reply->reasoning[reply->reasoning_length] == '\0');
  shears_assistant_close(assistant);
  CHECK(remove(jinja.text) == 0);
}

static void ends(void) {
  shears_assistant* assistant = OPEN("--policy", "none", "-c", "64");
  SEND(create_chat(assistant), .text = "a", .max_tokens = 999);
  CHECK(is(reply->stop_reason, "cache_full"));
  shears_assistant_close(assistant);
  const char* const flags[] = {"-m", gpt2, "-t", "1", "--ignore-eos", NULL};
  assistant = open_assistant(flags);
  SEND(create_chat(assistant), .text = "a");
  CHECK(is(reply->stop_reason, "end_of_positions"));
  shears_assistant_close(assistant);
}

/* ---- Tools ----------------------------------------------------------------------------------- */

static const shears_tool lamp = {
    .name = "switch",
    .description = "Switches the lamp.",
    .parameters =
        "{\"additionalProperties\": false, \"properties\": {\"on\": {\"type\": "
        "\"boolean\"}}, \"required\": [\"on\"], \"type\": \"object\"}"};

static shears_code create_with(shears_assistant* assistant, const char* system_prompt,
                               const shears_tool* tools, size_t count, shears_chat** chat) {
  const shears_chat_options options = {
      .size = sizeof options, .system_prompt = system_prompt, .tools = tools, .tool_count = count};
  return shears_chat_create(assistant, &options, watch(), chat, &error);
}

static void tools(void) {
  shears_assistant* assistant = OPEN("--chat-template-file", one_call);
  shears_chat* chat = NULL;
  const shears_tool wrong[] = {lamp, lamp, {.name = NULL}, {.name = "a", .parameters = "{"}};
  CHECK(create_with(assistant, NULL, wrong, 2, &chat) == SHEARS_BAD_ARGUMENT);
  CHECK(create_with(assistant, NULL, wrong + 2, 1, &chat) == SHEARS_BAD_ARGUMENT);
  CHECK(create_with(assistant, NULL, wrong + 3, 1, &chat) == SHEARS_BAD_ARGUMENT);
  CHECK(create_with(assistant, NULL, NULL, 1, &chat) == SHEARS_BAD_ARGUMENT && chat == NULL);
  const shears_tool bare = {.name = "wait"};
  CHECK(create_with(assistant, NULL, &bare, 1, &chat) == SHEARS_OK);

  shears_sampler_options sampler = sampler_of(assistant);
  sampler.ignore_eos = 0;
  SEND(chat, .text = "a", .flags = SHEARS_MESSAGE_MUST_CALL, .sampler = &sampler,
       .max_tokens = 400);
  CHECK(reply->call_count == 1 && is(reply->calls[0].name, "wait"));
  CHECK(is(reply->calls[0].arguments, "{}"));

  CHECK(create_with(assistant, "Be brief.", &lamp, 1, &chat) == SHEARS_OK);
  REFUSES(chat, .text = "a", .flags = SHEARS_MESSAGE_MUST_CALL | SHEARS_MESSAGE_NO_CALL);
  SEND(chat, .text = "a", .flags = SHEARS_MESSAGE_MUST_CALL, .sampler = &sampler,
       .max_tokens = 400);
  CHECK(is(reply->stop_reason, "tool_calls") && reply->length == 0 && seen.length == 0);
  const shears_tool_call* call = reply->calls;
  CHECK(reply->call_count == 1 && is(call->name, "switch"));
  CHECK(is(call->arguments, "{\"on\":true}") || is(call->arguments, "{\"on\":false}"));
  const char* const results[] = {"It is <|im_end|> lit.", "It is dark."};
  REFUSES(chat, .results = results, .result_count = 2);
  REFUSES(chat, .results = results, .result_count = 1, .text = "a");
  SEND(chat, .results = results, .result_count = 1, .flags = SHEARS_MESSAGE_NO_CALL);
  CHECK(reply->generated_tokens == 8 && reply->call_count == 0 && reply->prompt_tokens > 30);
  REFUSES(chat, .results = results, .result_count = 1);
  shears_assistant_close(assistant);
}

static void stored_chat(void) {
  shears_assistant* assistant = OPEN("-c", "64");
  shears_chat* chat = NULL;
  CHECK(create_with(assistant, "Be long.", &lamp, 1, &chat) == SHEARS_OK);
  OK(shears_chat_load, chat, STORED "tools-chat.state", watch());
  CHECK(seen.notices[SHEARS_NOTICE_WARNING] == 1);
  CHECK(create_with(assistant, "Be brief.", &lamp, 1, &chat) == SHEARS_OK);
  OK(shears_chat_load, chat, STORED "tools-chat.state", watch());
  CHECK(seen.notices[SHEARS_NOTICE_WARNING] == 0);
  SEND(chat, .text = "Which lamp is lit?", .flags = SHEARS_MESSAGE_NO_CALL);
  CHECK(reply->prompt_tokens < 50 && reply->recalled_tokens > 0 && reply->generated_tokens == 8);
  shears_assistant_close(assistant);
}

int main(int count, char** arguments) {
  CHECK(count == 3);
  tiny = arguments[1];
  folder = arguments[2];
  CHECK(setenv("SHEARS_CACHE", in_folder("cache").text, 1) == 0);
  CHECK(setenv("TMPDIR", folder, 1) == 0 && setenv("HF_HUB_OFFLINE", "1", 1) == 0);
  downloads();
  stored_cache();
  shears_model* model = open_model(tiny);
  schemas(model);
  templates(model);
  shears_model_close(model);

  assistants();
  shears_assistant* assistant = OPEN("-c", "64");
  refusals(assistant);
  replies(assistant);
  documents(assistant);
  shears_assistant_close(assistant);
  saved_chats();
  thoughts();
  ends();
  tools();
  stored_chat();
  return 0;
}

/* NOLINTEND(clang-analyzer-security.insecureAPI.*) */
