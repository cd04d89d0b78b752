/* What the shears program has beyond the runtime, for other programs: downloads, JSON Schemas, chat
 * templates, and whole chats with documents and tools.
 *
 * Linking  Link libshears-support in place of libshears. It also has every function of shears.h.
 * Memory   These functions use the heap. An engine's block is still taken once, and never grows.
 * Errors   As in shears.h, nothing prints, throws or aborts, and `error` may be NULL. After a
 *          failure, every result is NULL or 0.
 * Growth   As in shears.h, set a struct's `size` to its sizeof. Zero or NULL is each default.
 *          The structs that come in arrays have no `size`, and will not change.
 * Text     Text is UTF-8. If no length goes with it, it ends with NUL.
 */
#ifndef SHEARS_SUPPORT_H
#define SHEARS_SUPPORT_H

#include <shears.h>

#ifdef __cplusplus
extern "C" {
#endif

#pragma GCC visibility push(default)
/* NOLINTBEGIN(modernize-use-using,readability-identifier-naming): this is C */

typedef struct shears_template shears_template;
typedef struct shears_assistant shears_assistant;
typedef struct shears_chat shears_chat;

/* Frees a path, an automaton or a prompt that one of these functions returned. It accepts NULL. */
void shears_free(void* bytes);

/* ---- Observers ------------------------------------------------------------------------------- */

typedef enum shears_notice {
  SHEARS_NOTICE_INFO = 0,
  SHEARS_NOTICE_WARNING = 1,
  SHEARS_NOTICE_PROGRESS = 2 /* A line that replaces the last one. It is empty at the end. */
} shears_notice;

/* Receives what a long call has to say, and lets another thread cancel the call. The callbacks run
 * on the calling thread, and must not throw. A callback, or the whole observer, may be NULL. */
typedef struct shears_observer {
  size_t size;
  void* context; /* The first argument of each callback. */
  /* What the shears program would print on standard error, as one line. */
  void (*on_notice)(void* context, shears_notice kind, const char* text);
  /* The next whole characters of a reply's text, with no NUL after them. */
  void (*on_text)(void* context, const char* text, size_t length);
  size_t cancelled; /* Start with 0, and change it only with shears_observer_cancel. */
} shears_observer;

/* Makes the call that has this observer end soon with SHEARS_CANCELLED. Any thread, callback or
 * signal handler may call it, before or during that call. */
void shears_observer_cancel(shears_observer* observer);

/* ---- Downloads, schemas and templates -------------------------------------------------------- */

/* Gives the path of a model's GGUF file, after downloading or converting the model into the cache
 * if needed. `name` is anything that the flag -m accepts, or NULL for the default model. */
shears_code shears_pull(const char* name, shears_observer* observer, char** path,
                        shears_error* error);

/* Compiles a JSON Schema to the bytes that shears_set_automaton takes. Keywords that are ignored
 * are reported as warnings. */
shears_code shears_schema_compile(const char* schema, shears_observer* observer, void** automaton,
                                  size_t* size, shears_error* error);

/* Prepares a Jinja chat template: `source`, or the model's own if that is NULL. `flags` is 0 or
 * SHEARS_NO_REASONING. The model must outlive the template. */
shears_code shears_template_create(const shears_model* model, const char* source, size_t flags,
                                   shears_template** jinja, shears_error* error);

/* It accepts NULL. */
void shears_template_destroy(shears_template* jinja);

/* Sets the chat format in `options`, so that shears_begin_turn writes turns as the template does.
 * The template must last until the engine is created. */
shears_code shears_template_apply(shears_template* jinja, shears_observer* observer,
                                  shears_engine_options* options, shears_error* error);

/* Gives the exact prompt for `request`, which is the JSON of a request to OpenAI's chat API. The
 * prompt has `length` bytes, and a NUL after them. */
shears_code shears_template_render(const shears_template* jinja, const char* request, char** prompt,
                                   size_t* length, shears_error* error);

/* ---- Assistants ------------------------------------------------------------------------------
 *
 * An assistant is a model with its engine and its chat template. It and its chats accept one call
 * at a time, and refuse a second with SHEARS_BUSY. Because of OpenMP, make every call on the thread
 * that opened the assistant. */

/* `flags` is a list that ends with NULL, such as {"-m", "model.gguf", "--memory", "512M", NULL}. It
 * takes the flags of `shears chat` for the model, memory, machine, system prompt, template and
 * sampling. It also takes --parallel N: the number of chats that are in memory at once, by default
 * 1. There may be more chats than that. The one that has been idle for longest is then moved to a
 * temporary file, which changes none of its replies. Only --help prints anything. */
shears_code shears_assistant_open(const char* const* flags, shears_observer* observer,
                                  shears_assistant** assistant, shears_error* error);

/* It destroys the assistant's chats too, and accepts NULL. No call may be under way. */
void shears_assistant_close(shears_assistant* assistant);

/* A bound on the resident memory of a process that runs only this assistant. */
uint64_t shears_assistant_memory_bytes(const shears_assistant* assistant);

/* Gives the sampler that the flags and the model's file ask for, to be changed for a message. Its
 * seed is a new random one, unless the flags have --seed. Its stops belong to the assistant. */
shears_code shears_assistant_get_sampler(const shears_assistant* assistant,
                                         shears_sampler_options* options, shears_error* error);

/* ---- Chats ----------------------------------------------------------------------------------- */

typedef struct shears_tool {
  const char* name;
  const char* description; /* It may be NULL. */
  const char* parameters;  /* The JSON Schema of an object, or NULL if the tool takes none. */
} shears_tool;

typedef struct shears_chat_options {
  size_t size;
  const char* system_prompt; /* Default: that of the flag -sys, or else the model's own. */
  const shears_tool* tools;  /* They are copied. */
  size_t tool_count;
} shears_chat_options;

/* `options` may be NULL. The model reads nothing until the first message. */
shears_code shears_chat_create(shears_assistant* assistant, const shears_chat_options* options,
                               shears_observer* observer, shears_chat** chat, shears_error* error);

/* It accepts NULL. No call to the chat's assistant may be under way. */
void shears_chat_destroy(shears_chat* chat);

enum {
  /* Only read the text and the files, for later messages to ask about. */
  SHEARS_MESSAGE_NO_REPLY = 1,
  /* Search the files for the words of the text, and read only the passages that are found. */
  SHEARS_MESSAGE_SKIM = 2,
  /* The reply must call a tool, or must not. By default the model chooses. */
  SHEARS_MESSAGE_MUST_CALL = 4,
  SHEARS_MESSAGE_NO_CALL = 8,
  /* Give the log-probability of each token of the reply. */
  SHEARS_MESSAGE_LOGPROBS = 16
};

/* What a user says, or else what the tools of the last reply returned. */
typedef struct shears_message {
  size_t size;
  size_t flags; /* Any of SHEARS_MESSAGE_... */
  const char* text;
  size_t length;            /* Of the text, or SHEARS_TERMINATED. */
  const char* const* files; /* Paths of texts of any length. The text is a question about them. */
  size_t file_count;
  const char* const* results; /* One for each call of the last reply. A saved chat has no calls. */
  size_t result_count;

  const char* schema; /* A JSON Schema that the reply's text must fit. */
  /* Default: as shears_assistant_get_sampler gives. The chat's length is added to the seed. */
  const shears_sampler_options* sampler;
  size_t max_tokens;   /* Default: the limit of the flag -n, or else 4096. */
  size_t top_logprobs; /* With SHEARS_MESSAGE_LOGPROBS, up to 20 alternatives for each token. */
} shears_message;

typedef struct shears_tool_call {
  const char* name;
  const char* arguments; /* JSON that fits the tool's parameters. */
} shears_tool_call;

typedef struct shears_logprob {
  const char* text; /* The token's bytes, which may be part of a character, with no NUL after. */
  size_t length;
  shears_token token;
  float logprob; /* By the model alone, before any sampling option or schema. */
} shears_logprob;

typedef struct shears_source {
  size_t file;   /* An index into the message's files. */
  uint64_t line; /* The line on which the passage starts, from 1. */
} shears_source;

/* Later versions only add fields at the end. */
typedef struct shears_reply {
  const char* text;
  size_t length;
  const char* reasoning; /* What a reasoning model thought first. It is not part of the text. */
  size_t reasoning_length;
  /* "eos", "stop" (a stop string), "length" (max_tokens), "tool_calls", "cache_full",
   * "end_of_positions", "no_match" (a skim found nothing) or "no_reply" (none was asked for). */
  const char* stop_reason;
  const shears_tool_call* calls;
  size_t call_count;
  const shears_logprob* logprobs; /* For each token its own, and then its top_logprobs. */
  size_t logprob_count;
  const shears_source* sources; /* The passages that a skim found. The best is the first. */
  size_t source_count;
  uint64_t prompt_tokens;   /* The tokens that were read for this message. */
  uint64_t recalled_tokens; /* The tokens that were read again from the history. */
  uint64_t generated_tokens;
  double prompt_seconds;
  double decode_seconds;
} shears_reply;

/* Adds the message to the chat, and generates the reply, which lasts until the chat's next call.
 * Under a schema or tools, a reasoning model answers without thinking first.
 *
 * The chat can continue after any failure. What was read or generated before a failure or a cancel
 * stays in the chat, except that a first message is forgotten unless it was read to its end. After
 * SHEARS_NOT_FINITE the chat is empty. */
shears_code shears_chat_send(shears_chat* chat, const shears_message* message,
                             shears_observer* observer, const shears_reply** reply,
                             shears_error* error);

/* Writes the chat to a file, as shears_save_state does. `shears chat --prompt-cache` opens it. If
 * the file had to be cut down to fit when this chat loaded it, a copy is kept as PATH.original. */
shears_code shears_chat_save(shears_chat* chat, const char* path, shears_observer* observer,
                             shears_error* error);

/* Replaces the chat with one that this API or `shears chat` saved. The model goes on seeing the
 * system prompt and the tools of the saved chat, and there is a warning if this chat has others. */
shears_code shears_chat_load(shears_chat* chat, const char* path, shears_observer* observer,
                             shears_error* error);

/* NOLINTEND(modernize-use-using,readability-identifier-naming) */
#pragma GCC visibility pop

#ifdef __cplusplus
}
#endif

#endif /* SHEARS_SUPPORT_H */
