/* Shears runs language models on the CPU, in an amount of memory that is fixed before they start.
 *
 * A model is a GGUF file that has been opened and checked. An engine makes a model ready to run,
 * inside one block of memory whose size is known in advance. An engine owns one or more
 * conversations, each of which takes in text and generates more, with no limit on the length.
 *
 * Rules for every function
 *
 * Memory   Memory is allocated only when you open a model, resolve options, or create an engine or
 *          a search.
 * Errors   A function that can fail returns a shears_code, and fills `error` unless that is NULL.
 *          No function prints, throws or aborts. A call that is refused because of its arguments
 *          changes nothing.
 * Threads  Any number of threads may use one model at once. An engine and its conversations accept
 *          one call at a time, and refuse a second with SHEARS_BUSY. Only shears_cancel and the
 *          shears_token_... functions are exempt from this.
 * OpenMP   OpenMP keeps one team of threads for each calling thread. So call an engine from the
 *          thread that created it, and give all engines of one thread the same `threads` option.
 *          Otherwise OpenMP starts a new team during a call. That allocates memory, and OpenMP ends
 *          the process if it fails.
 * Structs  Set a struct's `size` field to its sizeof. Later versions only add fields at the end, so
 *          a program that was built against this header keeps working with them. Later versions may
 *          also add error codes and stop reasons.
 * Text     Text is UTF-8, passed with its length in bytes, or with SHEARS_TERMINATED as the length
 *          if it ends with NUL. Within a length, NUL is a character like any other. A byte that is
 *          not valid UTF-8 becomes a token of its own, or is left out if the model has no token for
 *          that byte.
 *
 * Terms
 *
 * Feed     To feed text or tokens is to add them to a conversation's input.
 * Read     To read tokens is to run the model on them, which puts their keys and values in the KV
 *          cache. It covers both prefill and decode.
 * Chunk    A chunk is a batch of input tokens that are prefilled together.
 * Slot     A slot holds one token's key and value for one KV head. A precise slot has the types
 *          that the options choose. A coarse slot holds an older token, quantized to 3 to 6 bits.
 * Budget   The budget is the size of a KV cache, as the average number of precise slots for each KV
 *          head. When the cache is full, its policy chooses the tokens to evict.
 * Pin      A pinned token is never evicted. The pinned tokens are also called pins.
 * History  The history holds the ids of a conversation's latest tokens, including evicted ones.
 * Recall   To recall is to search the history for passages that match the user's message, and to
 *          read them again before the reply.
 * Profile  A profile is a file from `shears calibrate` that says what each KV head of a model
 *          needs.
 */
#ifndef SHEARS_H
#define SHEARS_H

#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

#pragma GCC visibility push(default)
/* NOLINTBEGIN(modernize-use-using,readability-identifier-naming): this is C */

typedef struct shears_model shears_model;
typedef struct shears_engine shears_engine;
typedef struct shears_conversation shears_conversation;
typedef struct shears_search shears_search;
typedef int32_t shears_token; /* A token's id in the model's vocabulary. */

#define SHEARS_NO_TOKEN (-1)       /* The value of a shears_token where there is no token. */
#define SHEARS_TERMINATED SIZE_MAX /* Pass it as the length of a text that ends at a NUL. */

/* The limits on what a caller may choose. Later versions may widen them. */
#define SHEARS_MIN_BUDGET 32          /* The minimum of the engine options budget and horizon. */
#define SHEARS_MAX_BUDGET 16777216    /* The maximum of the engine options budget and horizon. */
#define SHEARS_MAX_THREADS 256        /* The maximum of the engine option threads. */
#define SHEARS_MAX_CHUNK 4096         /* The maximum of the engine option chunk. */
#define SHEARS_MAX_CONVERSATIONS 256  /* The maximum of the engine option conversations. */
#define SHEARS_MAX_QUESTIONS 32       /* The maximum number of questions about one document. */
#define SHEARS_MAX_STOPS 16           /* The maximum of the sampler option stop_count. */
#define SHEARS_MAX_REPEAT_LAST_N 1024 /* The maximum of the sampler option repeat_last_n. */
#define SHEARS_MAX_HISTORY 67108864   /* The maximum of the engine option history_tokens. */

/* Returns the version of the library in use, such as "0.2.0". */
const char* shears_version(void);

/* ---- Errors ---------------------------------------------------------------------------------- */

typedef enum shears_code {
  SHEARS_OK = 0,
  /* An argument or an option is invalid. */
  SHEARS_BAD_ARGUMENT = 1,
  /* A file is damaged, or is not the kind of file that was expected. */
  SHEARS_BAD_FILE = 2,
  /* The call needs a feature that this build or this CPU lacks. */
  SHEARS_UNSUPPORTED = 3,
  /* The system refused to open, read or write something. */
  SHEARS_IO = 4,
  /* The memory that is needed does not fit the block, a limit or the machine. */
  SHEARS_OUT_OF_MEMORY = 5,
  /* The KV cache is full, and its policy is "none", which never evicts. */
  SHEARS_CACHE_FULL = 6,
  /* The model computed NaN or infinity. Reset the conversation before you use it again. */
  SHEARS_NOT_FINITE = 7,
  /* The conversation was cancelled with shears_cancel. */
  SHEARS_CANCELLED = 8,
  /* The engine is already in another call. */
  SHEARS_BUSY = 9,
  /* The tokens cannot be pinned, because there is no room for them or eviction has begun. */
  SHEARS_CANNOT_PIN = 10,
  /* A model with learned position embeddings has reached the end of its trained_context. */
  SHEARS_END_OF_POSITIONS = 11,
  /* A saved state was made with another model. */
  SHEARS_OTHER_MODEL = 12,
  /* A saved state was made with other options, such as another policy or chat format. */
  SHEARS_OTHER_OPTIONS = 13,
  /* The call has reached the limit that shears_set_read_limit set. */
  SHEARS_PAUSED = 14,
  /* The call needs tokens that are not in the conversation's history. */
  SHEARS_BEYOND_HISTORY = 15
} shears_code;

typedef struct shears_error {
  shears_code code;
  char message[384]; /* One line, which ends with NUL and is safe to show on a terminal. */
} shears_error;

/* ---- Models ----------------------------------------------------------------------------------
 *
 * An open model takes about 22 KiB of heap. Its file is memory-mapped, and must not change while
 * the model is open. */

/* Opens the GGUF file at `path`. A model that is split into several files can be opened only with
 * this function, by the path of any one of its parts. */
shears_code shears_model_open(const char* path, shears_model** model, shears_error* error);

/* Opens a model that is stored in the `size` bytes at `offset` of an open file, such as an
 * uncompressed entry of an APK. Any offset is allowed, and a size of 0 means the rest of the file.
 * The descriptor's file position does not change, and you may close the descriptor at once. */
shears_code shears_model_open_descriptor(int descriptor, uint64_t offset, uint64_t size,
                                         shears_model** model, shears_error* error);

/* Opens a model from GGUF bytes in memory, which need no alignment. The bytes are not copied, and
 * must outlive the model. */
shears_code shears_model_open_memory(const void* bytes, size_t size, shears_model** model,
                                     shears_error* error);

/* Closes a model. Destroy its engines first. Passing NULL does nothing. */
void shears_model_close(shears_model* model);

typedef struct shears_model_info {
  size_t size;
  const char* architecture; /* The architecture's name in GGUF, such as "llama". */
  size_t layers;
  size_t vocabulary; /* The size of the vocabulary, which is the number of logits. */
  /* The context length that the model was trained on, in tokens. It limits the length of a text
   * only for a model with learned position embeddings. */
  size_t trained_context;
  shears_token bos; /* The token that every text starts with, or SHEARS_NO_TOKEN. */
  int32_t chats;    /* 1 if the model's chat template resembles a built-in format, and else 0. */

  /* The model's Jinja chat template, and the text of the BOS and EOS tokens that the template takes
   * as arguments. All three point into the model's file, and do not end with NUL. The length is 0
   * for any that the model lacks. */
  const char* chat_template;
  size_t chat_template_length;
  const char* bos_text;
  size_t bos_length;
  const char* eos_text;
  size_t eos_length;
} shears_model_info;

/* Fills `info` with a description of the model. */
shears_code shears_model_get_info(const shears_model* model, shears_model_info* info,
                                  shears_error* error);

/* Returns the number by which a profile identifies its model. It is the same for every quantization
 * of the model. */
uint64_t shears_model_fingerprint(const shears_model* model);

/* ---- Engines --------------------------------------------------------------------------------- */

/* The flags of shears_engine_options. */
enum {
  /* Use the weights in place, without repacking them into the block. It is several times slower. */
  SHEARS_NO_REPACK = 1,
  /* Lock the engine's block in RAM, so that it is never swapped out. Any mapped_bytes of the plan
   * are locked too, until the model is closed. */
  SHEARS_LOCK_MEMORY = 2,
  /* Make a reasoning model, such as Qwen3, answer without thinking first. */
  SHEARS_NO_REASONING = 4,
  /* Use oneDNN for prefill with float weights. oneDNN allocates memory as it runs. */
  SHEARS_ONEDNN = 8,
  /* Make shears_engine_resolve accept options even if this machine seems to lack the memory. */
  SHEARS_NO_MEMORY_CHECK = 16,
  /* Never refuse a system turn for being too long to pin. Instead, pin its start, up to three
   * quarters of the plan's pinnable_tokens or up to the option pinned_tokens if that is more, and
   * read the rest as ordinary text. */
  SHEARS_PIN_WHAT_FITS = 32,
  /* Keep the history that the option history_tokens asks for, but never recall from it. */
  SHEARS_NO_RECALL = 64,
  /* Keep a checkpoint, which is a second KV cache as it was before the user's last turn. Rewinding
   * to that point then needs no prefill. This flag needs a history. */
  SHEARS_CHECKPOINT = 128,
  /* Use speculative decoding: shears_generate guesses a few tokens ahead (a draft), and verifies
   * them in the same forward pass. No result changes. The flag has no effect for a model with
   * recurrent layers, or under the policies "paper" and "h2o". */
  SHEARS_DRAFT = 256
};

/* Where white space is trimmed from a message: nowhere, at its end, or at both ends. */
enum { SHEARS_TRIM_NONE = 0, SHEARS_TRIM_END = 1, SHEARS_TRIM_BOTH = 2 };

/* The markup that a chat format puts around the messages of one role. Each text ends with NUL, and
 * spells out its control tokens, as in "<|im_start|>user\n". NULL means an empty text. */
typedef struct shears_turn_markup {
  const char* open;  /* The text that opens the turn. */
  const char* lead;  /* Follows `open` before a fed message, but not before a generated reply. */
  const char* close; /* The text that closes the turn. */
  size_t trim;       /* One of SHEARS_TRIM_..., which says where a message loses white space. */
} shears_turn_markup;

/* The flags of shears_chat_format. */
enum {
  /* A chat starts with the BOS token, even if the model's other texts do not. */
  SHEARS_FORMAT_BOS = 1,
  /* The format's own_system also replaces a system turn that is empty. */
  SHEARS_FORMAT_ALWAYS_SYSTEM = 2
};

/* A custom chat format, for a model whose template matches none of the built-in formats. All of its
 * texts together may have at most 64 KiB. */
typedef struct shears_chat_format {
  size_t size;
  /* A name of 1 to 64 bytes, which must differ from those of the built-in formats. A saved state
   * loads only under a format with the name that it was saved with. */
  const char* name;
  size_t flags; /* Any combination of SHEARS_FORMAT_... */
  /* The markup for the turns of each role. All three are required. */
  const shears_turn_markup* system;
  const shears_turn_markup* user;
  const shears_turn_markup* assistant;
  /* For a format that puts the system prompt inside the user's turn: the markup for the rest of a
   * user turn that the system turn has already opened. Do not set it together with later_system. */
  const shears_turn_markup* user_after_system;
  /* The markup for a system turn that does not come first, and for the text of shears_pin_text. */
  const shears_turn_markup* later_system;
  /* The whole system turn, including its markup, for a chat that has no system prompt. */
  const char* own_system;
  /* The text that follows the assistant's `open` when the model is about to generate a reply. */
  const char* reply;
  /* If it is not NULL, this text is used instead of `reply` while an automaton is set. */
  const char* direct_reply;
} shears_chat_format;

/* The options of an engine. A field that is zero or NULL gets its default, and passing NULL in
 * place of the struct gives the defaults of all fields. For example:
 *
 *   shears_engine_options options = {.size = sizeof options, .budget = 512};
 */
typedef struct shears_engine_options {
  size_t size;
  size_t conversations; /* The number of conversations. Default: 1. */
  /* The number of threads. Default: one for each core, or for each big core if the cores differ. */
  size_t threads;
  size_t chunk; /* The number of tokens that are prefilled in one batch. Default: 128. */
  size_t flags; /* Any combination of the engine flags, from SHEARS_NO_REPACK to SHEARS_DRAFT. */
  /* The instruction set whose kernels are used, such as "neon". Default: the fastest that this CPU
   * supports. */
  const char* isa;

  /* The average number of precise slots for each KV head of a conversation. It is an upper bound,
   * and limits memory, not the length of the text. With the default policy, and neither key_type
   * nor value_type set, older slots become coarse, and about twice as many tokens then fit.
   * Default: 1024, or as many as kv_bytes allows if that is set. */
  size_t budget;
  /* An upper bound on the bytes of one conversation's whole KV cache. Default: no bound. */
  size_t kv_bytes;
  /* The eviction policy: "scissorhands" (default), "paper", "window", "h2o", "keydiff" or "none",
   * which never evicts. */
  const char* policy;
  /* The types of the keys and of the values in precise slots: "f32", "f16", "q8", "q6" or "q4".
   * Default: "q8". But if kv_bytes is set and budget is not, heads with fixed shares (see
   * `sharing`) get the best types that fit in kv_bytes. */
  const char* key_type;
  const char* value_type;

  /* The minimum number of tokens, such as those of a system prompt, that every head must be able to
   * pin. The room is set aside in advance only if heads have fixed shares (see `sharing`). Default
   * for a chat model: 64, or an eighth of the budget if that is less. */
  size_t pinned_tokens;
  /* The room for the questions of shears_add_question, in tokens for all of them together. One
   * question takes up to 128. */
  size_t question_tokens;

  /* How the KV heads share the budget. Under the default policy, "auto" (default) and "none" let
   * heads take what they need from a common pool. "auto" uses the model's built-in profile if there
   * is one, and "none" uses no profile. "uniform" gives the heads fixed, equal shares, and "late"
   * gives them fixed shares that are larger in later layers. */
  const char* sharing;
  /* The bytes of a profile from `shears calibrate`, to use instead of `sharing`. They are needed
   * only during the call. */
  const void* profile;
  size_t profile_size;
  /* The maximum number of slots for any one head. Set it to the length of text that the cache
   * should suit. Default: derived from the budget. */
  size_t horizon;

  /* Another engine of the same model, whose weights this engine uses instead of making its own
   * copy. That engine must outlive this one, and may run on another thread at the same time. */
  const shears_engine* weights_from;

  /* The name of a built-in chat format, such as "chatml", "llama3" or "gemma", or "raw" for no
   * markup. Default: the option chat_format if it is set, and otherwise the built-in format that
   * the model's own template resembles. */
  const char* chat_template;

  /* The bytes of a saved state that the KV cache should be able to hold. As far as budget and
   * kv_bytes allow, every head gets the slots that it needs to hold that state without loss, and
   * the state's key and value types unless the options set others. The bytes are needed only during
   * the call, and only their start is read. shears_engine_resolve sets this field if it helps. */
  const void* state;
  size_t state_size;

  /* The length of each conversation's history, in tokens of 4 bytes each. Recall and rewinding both
   * need a history. Default: 0, but shears_engine_resolve sets SHEARS_DEFAULT_HISTORY. */
  size_t history_tokens;

  /* A custom chat format, to use instead of chat_template. The engine copies it. */
  const shears_chat_format* chat_format;
} shears_engine_options;

/* The value that shears_engine_resolve gives the option history_tokens by default. */
#define SHEARS_DEFAULT_HISTORY 262144

/* Lists the values that an option accepts. `option` is "policy", "key_type", "value_type",
 * "chat_template" or "isa", for which only the values that this CPU supports are listed. Returns
 * the value at `index`, counted from 0, or NULL after the last one. */
const char* shears_option_name(const char* option, size_t index);

/* Returns the default of the option `threads` on this machine. */
size_t shears_default_threads(void);

/* The memory that an engine needs. A plan depends on the model and the options, and never on the
 * length of any text. The default of the option `threads` follows the CPUs that the process may
 * use, so if those can change, create the engine with the plan's `threads`. */
typedef struct shears_plan {
  size_t size;
  size_t block_bytes; /* The size of the block that the engine needs. */
  /* The bytes of a model file that the library mapped, which stay in use outside the block. */
  size_t mapped_bytes;
  size_t weights_bytes;   /* The part of the block that holds the weights. */
  size_t kv_bytes;        /* The part of the block that holds all conversations' KV caches. */
  size_t mean_slots;      /* The resulting budget: the average precise slots for each KV head. */
  size_t lossless_tokens; /* Up to this many tokens, nothing is evicted or made coarse. */
  size_t pinnable_tokens; /* The maximum number of tokens that a conversation can pin. */
  size_t threads;         /* The number of threads that the plan was made for. */
  /* Three more parts of the block. Each is a total for all conversations, and is not included in
   * kv_bytes. */
  size_t history_bytes;    /* The histories. */
  size_t checkpoint_bytes; /* The checkpoints of SHEARS_CHECKPOINT. */
  size_t recurrent_bytes;  /* The state of the recurrent layers, which do not use attention. */
} shears_plan;

/* Fills `plan` with the memory that an engine with these options needs, without allocating it. */
shears_code shears_engine_plan(const shears_model* model, const shears_engine_options* options,
                               shears_plan* plan, shears_error* error);

/* The alignment that an engine's block needs, in bytes. */
#define SHEARS_BLOCK_ALIGNMENT 64

/* Creates an engine in `block`. The block must have at least the plan's block_bytes, be aligned to
 * SHEARS_BLOCK_ALIGNMENT, and outlive the engine. It need not be initialized. If `block` is NULL
 * and `block_size` is 0, the library allocates the block itself. */
shears_code shears_engine_create(const shears_model* model, const shears_engine_options* options,
                                 void* block, size_t block_size, shears_engine** engine,
                                 shears_error* error);

/* Destroys an engine and its conversations. Passing NULL does nothing. */
void shears_engine_destroy(shears_engine* engine);

/* Returns the name of the kernels that the engine uses, such as "avx512vnni". */
const char* shears_engine_kernels(const shears_engine* engine);

/* Returns the name of the instruction set family of the engine's kernels, such as "avx512". */
const char* shears_engine_isa(const shears_engine* engine);

/* Returns the engine's conversation at `index`, counted from 0, or NULL if there is none. The
 * engine owns its conversations, and they start empty. */
shears_conversation* shears_engine_conversation(shears_engine* engine, size_t index);

/* ---- Resolving options -----------------------------------------------------------------------
 *
 * The resolver works out an engine's options from wishes, which say how the engine will be used and
 * how much memory it may take. The shears program gets its options this way, so a program that does
 * the same gets the same replies:
 *
 *   shears_wishes wishes = {.size = sizeof wishes, .memory_bytes = 512 << 20};
 *   shears_engine_options options = {.size = sizeof options};
 *   shears_engine_resolve(model, &wishes, &options, NULL, &error);
 */

/* The workloads of shears_wishes. */
enum {
  /* One prompt or document, as in `shears run`. */
  SHEARS_FOR_PROMPT = 0,
  /* A chat. It gets room for one question, and SHEARS_CHECKPOINT if that fits. */
  SHEARS_FOR_CHAT = 1,
  /* A server. It gets what SHEARS_FOR_CHAT gets, a smaller chunk, and SHEARS_PIN_WHAT_FITS. */
  SHEARS_FOR_SERVER = 2,
  /* Many short prompts, as in `shears run --lines`. They get no history. */
  SHEARS_FOR_LINES = 3
};

/* What a program wants from an engine. A field that is zero or NULL gets its default, and passing
 * NULL in place of the struct gives the defaults of all fields. */
typedef struct shears_wishes {
  size_t size;
  size_t workload; /* One of SHEARS_FOR_... */
  /* Any combination of SHEARS_SPECIAL, SHEARS_ASK_AFTER, SHEARS_NO_HISTORY and SHEARS_NO_DRAFT. */
  size_t flags;
  /* The system prompt to make room for, which ends with NUL. Default: the model's own. */
  const char* system_prompt;
  /* The questions that will be passed to shears_add_question, each of which ends with NUL. */
  const char* const* questions;
  size_t question_count;
  size_t keep_tokens; /* The count that will be passed to shears_pin. */
  /* The memory that the calling program itself uses, beyond its code and a few megabytes. */
  uint64_t buffer_bytes;
  uint64_t kv_bytes;     /* A limit on the KV caches of all conversations together. */
  uint64_t memory_bytes; /* A limit on the peak resident memory of the whole process. */
  /* The bytes of a saved state that will be loaded, which must stay valid until the engine is
   * created. The KV cache is sized to hold the state without loss, if kv_bytes, memory_bytes and
   * the limits in the options allow that. A state that cannot be loaded is ignored here, and
   * shears_load_state reports what is wrong with it. */
  const void* state;
  size_t state_size;
} shears_wishes;

/* The notes of shears_resolution, which a program may want to pass on to its user. */
enum {
  /* The budget was lowered to the resolution's max_budget. */
  SHEARS_NOTE_BUDGET_CUT = 1,
  /* The budget is larger than the model's trained_context. */
  SHEARS_NOTE_BEYOND_TRAINING = 2,
  /* The model has no profile, so eviction from a full KV cache loses more quality. */
  SHEARS_NOTE_NO_PROFILE = 4,
  /* There is no room to pin the model's own system prompt. */
  SHEARS_NOTE_SYSTEM_UNPINNED = 8,
  /* No question influences which tokens the KV cache keeps. */
  SHEARS_NOTE_UNSTEERED = 16,
  /* The chunk size or the number of threads was lowered to fit the wishes' memory_bytes. */
  SHEARS_NOTE_SLOWED = 32,
  /* SHEARS_NO_REASONING changes this model's chat format. */
  SHEARS_NOTE_REASONING_OFF = 64,
  /* The wishes' memory_bytes leaves room only for the smallest KV cache. */
  SHEARS_NOTE_SMALLEST_CACHE = 128,
  /* The call failed because this machine does not have enough memory. */
  SHEARS_NOTE_NO_ROOM = 256,
  /* The call failed because Shears does not know the model's chat template. */
  SHEARS_NOTE_UNKNOWN_TEMPLATE = 512,
  /* The wishes' memory_bytes leaves no room for a history. */
  SHEARS_NOTE_NO_HISTORY = 1024,
  /* The model has no chat template, so its chat format is "raw". */
  SHEARS_NOTE_NO_TEMPLATE = 2048,
  /* The model's chat template only resembles the built-in format that was chosen. */
  SHEARS_NOTE_LOOKALIKE = 4096,
  /* The built-in chat format of the saved state is used instead of the option chat_format. */
  SHEARS_NOTE_SAVED_FORMAT = 8192
};

/* What shears_engine_resolve found out. */
typedef struct shears_resolution {
  size_t size;
  size_t notes;         /* Any combination of SHEARS_NOTE_... */
  size_t system_tokens; /* The number of tokens in the BOS and the system turn together. */
  /* The number of tokens in the longest question, including the markup up to its reply. */
  size_t longest_question;
  size_t min_budget; /* The minimum budget that has room for the pinned tokens. */
  size_t max_budget; /* The maximum useful budget, which is as far back as the model can attend. */
  /* With SHEARS_NOTE_NO_ROOM, the largest budget that would fit this machine, or 0 if none does. */
  size_t fitting_budget;
  /* If the wishes' kv_bytes was too small, the value that the smallest KV cache needs. */
  uint64_t min_kv_bytes;
  /* If the wishes' memory_bytes was too small, the value that the smallest KV cache needs. It
   * includes room for 4 threads and for speculative decoding. */
  uint64_t min_memory_bytes;
  uint64_t memory_bytes; /* An upper bound on the peak resident memory of the process. */
} shears_resolution;

/* Completes `options` for shears_engine_create. Set your own choices in `options` first. The
 * function makes room for the pinned tokens and the questions, chooses the chat format ("raw" for a
 * model that has no template), and takes the largest KV cache that fits the limits.
 *
 * The KV cache never depends on `threads` or `chunk`, so neither of them changes any token. Under
 * the limit memory_bytes, room is left for 4 threads, the default chunk and speculative decoding,
 * and a larger `threads` or `chunk` is lowered to fit.
 *
 * The function fails with SHEARS_CANNOT_PIN if the pinned tokens need a larger budget, with
 * SHEARS_OUT_OF_MEMORY if a limit or this machine's memory is too small, and with
 * SHEARS_UNSUPPORTED if it does not know the chat template. `resolution` may be NULL. Otherwise it
 * is filled on success, and after each of those failures too. */
shears_code shears_engine_resolve(const shears_model* model, const shears_wishes* wishes,
                                  shears_engine_options* options, shears_resolution* resolution,
                                  shears_error* error);

/* ---- Tokens ---------------------------------------------------------------------------------- */

/* The flags of the functions that take text, and of shears_wishes. A text may have at most one of
 * SHEARS_SPECIAL, SHEARS_UNSEARCHED and SHEARS_MARKUP. */
enum {
  /* Parse text such as <|im_end|> as a control token. Do not use it for text from users. */
  SHEARS_SPECIAL = 1,
  /* Only for wishes: the questions will be asked only after the document, so they need no room. */
  SHEARS_ASK_AFTER = 2,
  /* Only for wishes: leave the option history_tokens at zero, so that there is no history. */
  SHEARS_NO_HISTORY = 4,
  /* The text is one that the program adds to a user's message, such as a schema. Recall does not
   * search it. */
  SHEARS_UNSEARCHED = 8,
  /* The text is the markup of a turn that was opened with SHEARS_BARE. It is parsed as under
   * SHEARS_SPECIAL and is never trimmed, and recall does not search it. */
  SHEARS_MARKUP = 16,
  /* Only for wishes: do not add SHEARS_DRAFT (speculative decoding) to the options. */
  SHEARS_NO_DRAFT = 32
};

/* Tokenizes a text, without adding a BOS token. Sets `count` to the number of tokens in the whole
 * text, and writes as many of them to `tokens` as `capacity` allows. */
shears_code shears_tokenize(shears_engine* engine, const char* text, size_t length, unsigned flags,
                            shears_token* tokens, size_t capacity, size_t* count,
                            shears_error* error);

/* Returns the bytes that a token prints, and sets `length` to their number. They do not end with
 * NUL, may be only part of a character, and stay valid as long as the engine. The length is 0 for a
 * control token or an unknown token. */
const char* shears_token_bytes(const shears_engine* engine, shears_token token, size_t* length);

/* Works like shears_token_bytes, except that it returns the spelling of a control token, such as
 * <|im_end|>. */
const char* shears_token_spelling(const shears_engine* engine, shears_token token, size_t* length);

/* Returns 1 if the token ends a text or a turn, and otherwise 0. */
int shears_token_ends(const shears_engine* engine, shears_token token);

/* ---- Input -----------------------------------------------------------------------------------
 *
 * Input is buffered. Its end, which is up to one chunk of tokens and 32 KiB of text, waits to be
 * read until more input is fed or a prediction is needed. If reading fails, the waiting input is
 * dropped.
 *
 * A cancelled call that feeds text or tokens loses only the rest of what that call was given, and
 * the statistics say how much of it was taken. Any other cancelled call can be repeated after
 * shears_resume. */

/* Feeds text of any length. Consecutive calls form one text, no matter where it was split. In an
 * empty conversation, the model's BOS token is added first. */
shears_code shears_feed_text(shears_conversation* conversation, const char* text, size_t length,
                             unsigned flags, shears_error* error);

/* Feeds exactly these tokens, and adds no others, not even a BOS token. */
shears_code shears_feed_tokens(shears_conversation* conversation, const shears_token* tokens,
                               size_t count, shears_error* error);

/* Prefills the waiting input now, except for the last few words, whose tokens could still change
 * when more text is fed. No result changes, but copies of the conversation then need not each
 * prefill that input. Set any pins and questions for that input before you call this. */
shears_code shears_read_ahead(shears_conversation* conversation, shears_error* error);

/* The roles of a chat's turns. */
enum { SHEARS_SYSTEM = 1, SHEARS_USER = 2, SHEARS_ASSISTANT = 3 };

/* Add this flag to a role if your program writes the turn's markup itself, as it does if it runs
 * the chat template. The library then writes no markup to close the previous turn or to open this
 * one, adds no system prompt, and recalls only when you call shears_recall. It still adds the BOS
 * token, and still pins a system turn that comes first. A system turn that holds nothing but
 * SHEARS_MARKUP text is treated as the model's own system prompt. */
enum { SHEARS_BARE = 16 };

/* Closes the chat's open turn, if there is one, and opens a turn for `role`. Feed the turn's
 * message next, or for the assistant, generate one. White space is trimmed from a message wherever
 * the chat template would trim it.
 *
 * A system turn that comes first is pinned when it is closed. If it is too long to pin, and the
 * engine lacks SHEARS_PIN_WHAT_FITS, the call that closes it returns SHEARS_CANNOT_PIN, and a
 * second call continues without the pin. A chat that starts with another role gets the model's own
 * system prompt, which is pinned if it fits. To leave that prompt out, start with an empty system
 * turn.
 *
 * With a history, closing a user's turn in order to open the assistant's triggers recall. If tokens
 * have been evicted, the history is searched for passages that match the end of the user's message.
 * The best passages are added to the user's turn, followed by the end of the message again. That
 * adds at most 512 tokens, and none if nothing matches. */
shears_code shears_begin_turn(shears_conversation* conversation, int role, shears_error* error);

/* Recalls passages for the user's message that was just fed. Call it before you feed the markup
 * that closes the turn. It does nothing in a turn of another role. */
shears_code shears_recall(shears_conversation* conversation, shears_error* error);

/* Feed this text between a document and a question about it. It tells the model that the document
 * has ended, and recall takes the text after it as the question. */
#define SHEARS_QUESTION_LEAD "Answer this question about the text above: "

/* Pass it as the count of shears_pin to pin every token that has been fed so far. */
#define SHEARS_ALL_FED SIZE_MAX

/* Pins the first `count` tokens, so that they are never evicted. They need not have been fed yet.
 * The call is refused if `count` exceeds the plan's pinnable_tokens, or once eviction has begun.
 *
 * After pinning with SHEARS_ALL_FED, shears_reset returns to the turn that was open at this call.
 * After pinning with a number, shears_reset leaves no turn open. */
shears_code shears_pin(shears_conversation* conversation, size_t count, shears_error* error);

/* Prefills a text and pins it, so that it is never evicted. You may call this at any point of a
 * conversation, as long as all pinned tokens together fit the plan's pinnable_tokens. From then on,
 * the model sees the text as if it came right after the other pinned tokens. Feed something before
 * the next prediction.
 *
 * If the model has a chat format, the call closes any open turn, and the text becomes a turn of its
 * own. A later shears_reset then leaves no turn open.
 *
 * A text that is too long is refused and changes nothing, except that a first system turn may have
 * been closed and pinned in order to find that out. */
shears_code shears_pin_text(shears_conversation* conversation, const char* text, size_t length,
                            unsigned flags, shears_error* error);

/* Announces a question about the document that is fed next, so that the KV cache keeps the tokens
 * that answer it. `text` is what will follow the document, up to the start of the reply or, within
 * a turn, up to the end of that turn. Only its last 128 tokens are used. There may be up to 32
 * questions, which together must fit the option question_tokens. */
shears_code shears_add_question(shears_conversation* conversation, const char* text, size_t length,
                                unsigned flags, shears_error* error);

/* Works like shears_add_question, for a question of 1 to 128 tokens. The tokens must include all
 * that follows the document, up to the start of the reply. */
shears_code shears_add_question_tokens(shears_conversation* conversation,
                                       const shears_token* tokens, size_t count,
                                       shears_error* error);

/* Call this at the end of the document. It prefills the waiting input, and then removes the
 * questions that shears_add_question announced. */
shears_code shears_end_questions(shears_conversation* conversation, shears_error* error);

/* ---- Output ---------------------------------------------------------------------------------- */

/* The options for sampling. Each has the same meaning and the same default as in llama.cpp. */
typedef struct shears_sampler_options {
  size_t size;
  /* Up to 16 stop strings of up to 256 bytes each. A reply ends just before any of them. */
  const char* const* stops;
  size_t stop_count;
  float temperature; /* 0 always picks the most likely token. */
  int32_t top_k;     /* Sample only from this many of the most likely tokens. 0 turns it off. */
  /* Sample only from the most likely tokens whose probabilities add up to top_p. 1 turns it off. */
  float top_p;
  /* Sample only from tokens that are at least min_p times as likely as the best. 0 turns it off. */
  float min_p;
  float repeat_penalty;    /* The divisor of the logits of recent tokens. 1 turns it off. */
  float presence_penalty;  /* Subtracted from the logit of each recent token. */
  float frequency_penalty; /* Subtracted from a token's logit for each recent occurrence. */
  /* The number of recent tokens that the penalties apply to, up to 1024. -1 also means 1024. */
  int32_t repeat_last_n;
  int32_t ignore_eos; /* If it is not 0, an end-of-sequence token is never sampled. */
  /* The random seed. The default is 0, so set another to get replies that differ between runs. */
  uint64_t seed;
} shears_sampler_options;

/* Fills `options` with the defaults, and sets its `size` field. Pass the struct's sizeof. */
void shears_sampler_defaults(shears_sampler_options* options, size_t size);

/* Overwrites each field of `options` for which the model's file recommends a value in its
 * general.sampling.* keys. If one of those values is invalid, it fails and changes no field. */
shears_code shears_model_get_sampler(const shears_model* model, shears_sampler_options* options,
                                     shears_error* error);

/* Checks sampler options without needing a model. It fails where shears_set_sampler would. */
shears_code shears_check_sampler(const shears_sampler_options* options, shears_error* error);

/* Sets a conversation's sampler options, which are copied. It restarts the random numbers from the
 * seed, and abandons any reply that is in progress. */
shears_code shears_set_sampler(shears_conversation* conversation,
                               const shears_sampler_options* options, shears_error* error);

/* Constrains every reply of shears_generate to a text that an automaton accepts, such as JSON that
 * matches a schema. A reply that ends with SHEARS_STOP_EOS is such a text, and any other reply is
 * the start of one. The call abandons any reply that is in progress.
 *
 * `bytes` holds a file from `shears schema`. The bytes are not copied, and must stay valid until
 * they are replaced in this conversation and in every copy of it. Pass NULL and a size of 0 to
 * remove the automaton. */
shears_code shears_set_automaton(shears_conversation* conversation, const void* bytes, size_t size,
                                 shears_error* error);

typedef struct shears_logit_bias {
  shears_token token;
  float bias; /* Added to the token's logit. -INFINITY means that the token is never sampled. */
} shears_logit_bias;

/* Adds each bias to its token's logit whenever a token is sampled. The logits that shears_logits
 * returns do not include the biases. The list is not copied, so it must stay valid until it is
 * replaced in this conversation and in every copy of it. A saved state does not include it. A count
 * of 0 removes the biases. */
shears_code shears_set_logit_biases(shears_conversation* conversation,
                                    const shears_logit_bias* biases, size_t count,
                                    shears_error* error);

/* Makes these control tokens, such as those around a tool call, appear as their spellings in a
 * reply's text and to its automaton. The list is not copied, so it must stay valid until it is
 * replaced in this conversation and in every copy of it. A saved state does not include it. A count
 * of 0 removes the list. */
shears_code shears_set_spelled_tokens(shears_conversation* conversation, const shears_token* tokens,
                                      size_t count, shears_error* error);

/* Reads the waiting input, and points `logits` at the logits for the next token. There are as many
 * floats as the model's `vocabulary`, and they stay valid until the conversation next changes. */
shears_code shears_logits(shears_conversation* conversation, const float** logits,
                          shears_error* error);

/* Reads the waiting input, and samples the next token without feeding it. */
shears_code shears_sample(shears_conversation* conversation, shears_token* token,
                          shears_error* error);

/* The reason that a reply ended. */
typedef enum shears_stop {
  /* The reply has not ended. */
  SHEARS_STOP_NONE = 0,
  /* The model or the automaton ended the reply. */
  SHEARS_STOP_EOS = 1,
  /* One of the sampler's stop strings was generated. It is left out of the text. */
  SHEARS_STOP_STRING = 2,
  /* shears_end_reply was called. */
  SHEARS_STOP_CALLER = 3,
  /* The KV cache is full under the policy "none", so the statistics' `room` is 0. */
  SHEARS_STOP_CACHE_FULL = 4,
  /* The model's learned position embeddings are used up, so the statistics' `room` is 0. */
  SHEARS_STOP_END_OF_POSITIONS = 5
} shears_stop;

/* The next part of a reply. */
typedef struct shears_piece {
  size_t size;
  /* The text, which consists of whole characters, may be empty, and does not end with NUL. It stays
   * valid until the conversation next changes. Bytes that are not valid UTF-8 become U+FFFD. */
  const char* text;
  size_t length;
  shears_token token; /* The token that was added to the conversation, or SHEARS_NO_TOKEN. */
  shears_stop stop;   /* Why the reply ended, or SHEARS_STOP_NONE if it continues. */
  double logit;       /* The logit of `token`, as shears_logits gives it. */
} shears_piece;

/* Samples the next token of a reply, feeds it, and fills `piece` with the text that is now final.
 * An incomplete character, or text that may be the start of a stop string, is held back for a later
 * piece. The reply ends with the first piece whose `stop` is not SHEARS_STOP_NONE. Feeding anything
 * abandons the reply. A control token adds no text, unless one of the sampler's stop strings spells
 * it or shears_set_spelled_tokens lists it. */
shears_code shears_generate(shears_conversation* conversation, shears_piece* piece,
                            shears_error* error);

/* Decodes the last token of several conversations' replies as one batch. That takes one pass over
 * the weights, which costs little more than decoding one reply. Call it before each round of calls
 * to shears_generate. It only saves time, and no result changes. A conversation that is cancelled
 * or has text waiting is skipped. After SHEARS_NOT_FINITE, the conversations that failed have no
 * prediction, and the others can continue. */
shears_code shears_read_together(shears_engine* engine, shears_conversation* const* conversations,
                                 size_t count, shears_error* error);

/* Ends a reply early, and fills `piece` with the text that was held back. It also works while the
 * conversation is cancelled. */
shears_code shears_end_reply(shears_conversation* conversation, shears_piece* piece,
                             shears_error* error);

/* ---- Conversations --------------------------------------------------------------------------- */

/* Makes `to` a copy of `from`, which must belong to the same engine. The copy includes the state of
 * the random numbers, the waiting input and the checkpoint. `to` keeps its own counts of work done,
 * its progress callback, its read limit, and whether it is cancelled. */
shears_code shears_copy(shears_conversation* to, const shears_conversation* from,
                        shears_error* error);

/* Removes everything except the pinned tokens from the conversation and its history, and restarts
 * the sampler from its seed. Feed something before the next prediction.
 *
 * The call prefills the texts of shears_pin_text again. It prefills all pinned tokens again if the
 * model has computed NaN, or has sliding windows or recurrent layers. */
shears_code shears_reset(shears_conversation* conversation, shears_error* error);

/* Works like shears_reset, but also removes the pinned tokens, so the conversation is empty. */
shears_code shears_clear(shears_conversation* conversation, shears_error* error);

/* Cancels a conversation's work. You may call this from any thread, callback or signal handler. A
 * call that is reading tokens returns SHEARS_CANCELLED after its current chunk. Later calls that
 * would read tokens return SHEARS_CANCELLED at once, until you call shears_resume. */
void shears_cancel(shears_conversation* conversation);

/* Undoes shears_cancel, so that the conversation can read tokens again. */
void shears_resume(shears_conversation* conversation);

/* Makes each later call return SHEARS_PAUSED once it has prefilled `chunks` chunks of input, so
 * that a program can do other work in between. A pause is like a cancel, but needs no
 * shears_resume: just repeat the call, with the rest of the text if it was feeding one. No result
 * changes. A value of 0 removes the limit. */
shears_code shears_set_read_limit(shears_conversation* conversation, size_t chunks,
                                  shears_error* error);

typedef struct shears_statistics {
  size_t size;
  uint64_t position; /* The number of tokens that have been read. */
  uint64_t pinned;   /* The number of pinned tokens, some of which may not have been fed yet. */
  uint64_t evicted;  /* The number of tokens that a KV head no longer holds, on average. */
  uint64_t room;     /* How many more tokens can be read, or UINT64_MAX if there is no limit. */
  uint64_t waiting_tokens; /* The tokens that have been fed, but not yet read. */
  uint64_t waiting_bytes;  /* The bytes of text that have been fed, but not yet tokenized. */

  /* The work done since the engine was created. */
  uint64_t fed_bytes;      /* The bytes of text that shears_feed_text has taken. */
  uint64_t prompt_tokens;  /* The tokens that were prefilled. */
  uint64_t decoded_tokens; /* The tokens from shears_generate that were read with no other input. */
  double prompt_seconds;   /* The time spent in prefill. */
  double decode_seconds;   /* The time spent in decode. */

  /* What the last shears_load_state lost in fitting its state to this KV cache, in slots of all
   * heads together. */
  uint64_t load_evicted_slots;   /* The slots that were evicted. */
  uint64_t load_coarsened_slots; /* The slots whose key or value now has fewer bits. */
  /* The slots that this KV cache would hold, but that the state's smaller cache had lost. */
  uint64_t load_missing_slots;

  /* The tokens of a system turn that SHEARS_PIN_WHAT_FITS left unpinned. A saved state does not
   * keep this count. */
  uint64_t unpinned_tokens;
  /* How many of the tokens in `position` and waiting_tokens were added by recall. They never count
   * as prompt_tokens. */
  uint64_t recalled_tokens;
  uint64_t history_start; /* The first position that the history still holds. */
  /* The tokens of the last loaded state's history that did not fit this conversation's history. */
  uint64_t load_forgotten_tokens;
  uint64_t coarse; /* The number of tokens that a KV head holds in coarse slots, on average. */

  /* Speculative decoding since the engine was created. */
  uint64_t drafted_tokens;  /* The tokens that were guessed. */
  uint64_t accepted_tokens; /* The guessed tokens that turned out to be right. */
} shears_statistics;

/* Fills `statistics` with the conversation's current counts. */
shears_code shears_get_statistics(const shears_conversation* conversation,
                                  shears_statistics* statistics, shears_error* error);

/* Sets a callback, which is called with `context` on the calling thread after each chunk of input.
 * The callback may call shears_get_statistics and shears_cancel, and must not throw. Passing NULL
 * removes it. */
shears_code shears_set_progress(shears_conversation* conversation, void (*callback)(void* context),
                                void* context, shears_error* error);

/* ---- The history -----------------------------------------------------------------------------
 *
 * The history holds the tokens from the position history_start up to `position` plus
 * waiting_tokens, all of which are fields of shears_statistics. */

/* The part of a turn that a token of the history belongs to. */
enum {
  SHEARS_PART_MESSAGE = 0,    /* The message itself. */
  SHEARS_PART_MARKUP = 1,     /* The markup that the chat format puts around a message. */
  SHEARS_PART_UNSEARCHED = 2, /* Text that was fed with SHEARS_UNSEARCHED. */
  SHEARS_PART_RECALLED = 3    /* Text that recall added. */
};

typedef struct shears_history_token {
  shears_token token;
  uint8_t role;        /* The role of the token's turn, or 0 if the token is outside any turn. */
  uint8_t part;        /* One of SHEARS_PART_... */
  uint8_t starts_turn; /* 1 if the token is the first of its turn. */
  uint8_t is_late_pin; /* 1 if the token came from shears_pin_text. */
} shears_history_token;

/* Copies `count` tokens of the history to `tokens`, starting at the position `first`. */
shears_code shears_get_history(const shears_conversation* conversation, uint64_t first,
                               shears_history_token* tokens, size_t count, shears_error* error);

/* Finds the last turn of `role` that starts before the position `before`, and sets `position` to
 * its start. Pass UINT64_MAX as `before` to search the whole history. The call fails with
 * SHEARS_BEYOND_HISTORY if there is no such turn. */
shears_code shears_find_turn(const shears_conversation* conversation, int role, uint64_t before,
                             uint64_t* position, shears_error* error);

/* Rewinds a conversation, as if only its first `position` tokens had been fed. `position` must be
 * either the start of a turn, which is then not yet open, or a point within a message. The call
 * ends any questions and any reply, and restarts the sampler from its seed. It removes the texts
 * that shears_pin_text pinned from `position` on. The number of tokens that are pinned at the start
 * of the conversation does not change.
 *
 * The KV cache goes back to the checkpoint, or else to the first tokens that eviction has not
 * touched, and the history from there on waits to be prefilled again. No question influences what
 * that prefill keeps. Everything up to the last remaining text of shears_pin_text is prefilled
 * within this call. If the history no longer reaches back far enough, the call fails with
 * SHEARS_BEYOND_HISTORY and changes nothing. */
shears_code shears_rewind(shears_conversation* conversation, uint64_t position,
                          shears_error* error);

/* Works like shears_clear, for a conversation that will be fed mostly the same input again. New
 * input that repeats the start of the old input is not prefilled again, as far as shears_rewind
 * could go back to the first difference. The results are the same as after shears_clear, unless a
 * question influenced which of the old tokens were kept. */
shears_code shears_clear_for_reuse(shears_conversation* conversation, shears_error* error);

/* ---- Searches --------------------------------------------------------------------------------
 *
 * These functions run the word search that recall uses on your own texts, which may have any
 * length. A model then needs to prefill only the passages that are found. */

/* Creates a search for the passages that match `question`. It allocates about 50 KiB of heap, and
 * no more afterwards. */
shears_code shears_search_create(const char* question, size_t length, shears_search** search,
                                 shears_error* error);

/* Destroys a search. Passing NULL does nothing. */
void shears_search_destroy(shears_search* search);

/* Feeds text to a search. `source` is any number by which you identify the text, such as the index
 * of a file. Consecutive calls with the same `source` form one text. */
shears_code shears_search_feed(shears_search* search, uint64_t source, const char* text,
                               size_t length, shears_error* error);

typedef struct shears_passage {
  size_t size;
  /* A few sentences, which do not end with NUL. They stay valid until the search's next call. */
  const char* text;
  size_t length;   /* The bytes of `text`. It is 0 if `index` was past the last passage. */
  uint64_t source; /* The `source` that the passage's text was fed with. */
  uint64_t line;   /* The line on which the passage starts, counted from 1. */
} shears_passage;

/* Ends the search's input, and fills `passage` with the passage at `index`, counted from 0. There
 * are up to three passages, of which the best is the last, and together they have at most about
 * 1 KiB. There are none if no text contains a word of the question. */
shears_code shears_search_passage(shears_search* search, size_t index, shears_passage* passage,
                                  shears_error* error);

/* ---- Saved states ----------------------------------------------------------------------------
 *
 * A saved state is a file that holds what shears_copy copies, including the whole text of the
 * history. It leaves out the checkpoint, the automaton, and any reply that is in progress under an
 * automaton. A state can be continued with any number of threads, any chunk size and any CPU. The
 * error messages of these functions do not include the path. */

/* The maximum size of a state's note, which is data of your own that is saved with the state. */
#define SHEARS_NOTE_BYTES 1024

/* Saves a conversation to `path`, with a note of up to SHEARS_NOTE_BYTES. It writes a new file that
 * only its owner can read, syncs it, and renames it into place, so an earlier file stays intact if
 * the save fails or is interrupted. It first does what shears_read_ahead does, and it also works
 * while the conversation is cancelled. A conversation that holds NaN or infinity is refused with
 * SHEARS_NOT_FINITE. */
shears_code shears_save_state(shears_conversation* conversation, const char* path, const void* note,
                              size_t note_size, shears_error* error);

/* Loads a saved state into a conversation. The engine must have the same model, policy, chat format
 * and reasoning setting as the one that saved the state.
 *
 * The state is fitted to this engine's KV cache. With an identical cache, the conversation
 * continues bit for bit. A head with fewer slots evicts the tokens that the policy ranks lowest,
 * and different key or value types quantize the state again. The statistics say what that cost.
 * The call fails with SHEARS_CANNOT_PIN if the state's pinned tokens do not fit, and with
 * SHEARS_OTHER_OPTIONS if its questions do not.
 *
 * The file is read twice, first to check it and then to load it. A file that the check refuses
 * changes nothing. One that fails only on the second pass leaves the conversation empty. */
shears_code shears_load_state(shears_conversation* conversation, const char* path,
                              shears_error* error);

/* Checks that a saved state is intact, copies its note to `note`, and sets `size` to the note's
 * length. It needs no model. */
shears_code shears_read_state_note(const char* path, char note[SHEARS_NOTE_BYTES], size_t* size,
                                   shears_error* error);

/* NOLINTEND(modernize-use-using,readability-identifier-naming) */
#pragma GCC visibility pop

#ifdef __cplusplus
}
#endif

#endif /* SHEARS_H */
