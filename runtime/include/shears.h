/* Shears: language models on the CPU, in memory that is fixed before they start.
 *
 * A model is a checked GGUF file. An engine makes it ready to run, in one block of a size that is
 * known beforehand. The engine's conversations read text and generate more, without end.
 *
 * Memory   Only opening a model, resolving options and creating an engine allocate.
 * Errors   A function that can fail returns a code, and fills `error` unless that is NULL. Nothing
 *          prints, throws or aborts. A call that is refused for its arguments changes nothing.
 * Threads  Any threads may use one model at once. An engine and its conversations take one call at
 *          a time, and refuse a second. Only shears_cancel and shears_token_... are exempt.
 * OpenMP   It keeps one team for each calling thread. So call an engine from the thread that
 *          created it, and give one thread's engines the same `threads`. Otherwise OpenMP starts a
 *          team during a call, which allocates, and ends the process if that fails.
 * Growth   Set a struct's `size` to its sizeof. Later versions only add fields at the end, so a
 *          program that was built against this header keeps working with them. They may also add
 *          codes and reasons to stop.
 * Text     Text is UTF-8 with a length, or SHEARS_TERMINATED in its place. NUL is a character like
 *          any other. A byte that is not UTF-8 becomes a token of its own, or is left out if the
 *          model has none for it.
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
typedef int32_t shears_token;

#define SHEARS_NO_TOKEN (-1)
#define SHEARS_TERMINATED SIZE_MAX /* As a text's length: it ends at its first NUL. */

/* Bounds on what a caller may choose. Later versions may widen them. */
#define SHEARS_MIN_BUDGET 32
#define SHEARS_MAX_BUDGET 16777216
#define SHEARS_MAX_THREADS 256
#define SHEARS_MAX_CHUNK 4096
#define SHEARS_MAX_CONVERSATIONS 256
#define SHEARS_MAX_QUESTIONS 32
#define SHEARS_MAX_STOPS 16
#define SHEARS_MAX_REPEAT_LAST_N 1024
#define SHEARS_MAX_HISTORY 67108864

/* That of the library in use, such as "0.1.0". */
const char* shears_version(void);

/* ---- Errors ---------------------------------------------------------------------------------- */

typedef enum shears_code {
  SHEARS_OK = 0,
  SHEARS_BAD_ARGUMENT = 1,
  SHEARS_BAD_FILE = 2,      /* A file is damaged, or is not what it should be. */
  SHEARS_UNSUPPORTED = 3,   /* It needs a feature that this build or this CPU lacks. */
  SHEARS_IO = 4,            /* The system refused to open, read or write something. */
  SHEARS_OUT_OF_MEMORY = 5, /* The plan does not fit. */
  SHEARS_CACHE_FULL = 6,    /* Under the policy "none". */
  SHEARS_NOT_FINITE = 7,    /* The model computed NaN or infinity. Reset the conversation. */
  SHEARS_CANCELLED = 8,
  SHEARS_BUSY = 9,              /* The engine is in another call. */
  SHEARS_CANNOT_PIN = 10,       /* There is no room for the pins, or eviction has begun. */
  SHEARS_END_OF_POSITIONS = 11, /* A model with learned positions has read its trained_context. */
  SHEARS_OTHER_MODEL = 12,      /* A saved state is of another model, */
  SHEARS_OTHER_OPTIONS = 13,    /* or was saved with another policy or chat format. */
  SHEARS_PAUSED = 14,           /* The call has reached the limit of shears_set_read_limit. */
  SHEARS_BEYOND_HISTORY = 15    /* It needs tokens that the conversation's history lacks. */
} shears_code;

typedef struct shears_error {
  shears_code code;
  char message[384]; /* One line, which ends with NUL and is safe to show on a terminal. */
} shears_error;

/* ---- Models ---------------------------------------------------------------------------------- */

/* Each takes about 22 KiB of heap. The file is mapped, and must not change while it is open. A
 * split model opens only by the path of one of its parts. */
shears_code shears_model_open(const char* path, shears_model** model, shears_error* error);

/* The `size` bytes from any `offset` of an open file, such as an uncompressed entry of an APK. A
 * size of 0 means the rest. The descriptor is not moved, and may be closed at once. */
shears_code shears_model_open_descriptor(int descriptor, uint64_t offset, uint64_t size,
                                         shears_model** model, shears_error* error);

/* The bytes may lie at any address. They are not copied, and must outlive the model. */
shears_code shears_model_open_memory(const void* bytes, size_t size, shears_model** model,
                                     shears_error* error);

/* Destroy its engines first. It takes NULL. */
void shears_model_close(shears_model* model);

typedef struct shears_model_info {
  size_t size;
  const char* architecture;
  size_t layers;
  size_t vocabulary;      /* The number of logits. */
  size_t trained_context; /* In tokens. It limits only a model with learned positions. */
  shears_token bos;       /* The token that every text starts with, or SHEARS_NO_TOKEN. */
  int32_t chats;          /* 1 if its chat template resembles a built-in format. */

  /* Its Jinja chat template, and the spellings of the BOS and the EOS that it takes. They lie in
   * the model's file, with no terminator. What the model lacks has a length of 0. */
  const char* chat_template;
  size_t chat_template_length;
  const char* bos_text;
  size_t bos_length;
  const char* eos_text;
  size_t eos_length;
} shears_model_info;

shears_code shears_model_get_info(const shears_model* model, shears_model_info* info,
                                  shears_error* error);

/* Identifies the model that a profile is for. It is the same for every type of its weights. */
uint64_t shears_model_fingerprint(const shears_model* model);

/* ---- Engines --------------------------------------------------------------------------------- */

enum {
  /* Use the weights where they lie, several times more slowly. */
  SHEARS_NO_REPACK = 1,
  /* Keep the block from being swapped out, and any mapped_bytes until the model is closed. */
  SHEARS_LOCK_MEMORY = 2,
  /* Have a model that can think before it answers, such as Qwen3, answer at once. */
  SHEARS_NO_REASONING = 4,
  /* Multiply prompts by float weights with oneDNN, which allocates as it runs. */
  SHEARS_ONEDNN = 8,
  /* Have shears_engine_resolve pass options that this machine seems to have no room for. */
  SHEARS_NO_MEMORY_CHECK = 16,
  /* Never refuse a system turn for its length. Pin its start, up to three quarters of the plan's
   * pinnable_tokens or to the option pinned_tokens, and read the rest as any other text. */
  SHEARS_PIN_WHAT_FITS = 32,
  /* Keep the history of the option history_tokens, but never recall from it. */
  SHEARS_NO_RECALL = 64,
  /* With a history, keep a second cache as it stood before the user's last turn, so that going
   * back there reads nothing again. */
  SHEARS_CHECKPOINT = 128,
  /* Have shears_generate guess a few tokens ahead, and check them in the same pass. No result
   * changes. It has no effect with recurrent layers, or under the policies "paper" and "h2o". */
  SHEARS_DRAFT = 256
};

enum { SHEARS_TRIM_NONE = 0, SHEARS_TRIM_END = 1, SHEARS_TRIM_BOTH = 2 };

/* Markup is terminated text, in which control tokens are spelled out. NULL is empty. */
typedef struct shears_turn_markup {
  const char* open;
  const char* lead; /* It follows `open` before a message that is fed, and not before a reply. */
  const char* close;
  size_t trim; /* The ends at which a message loses its white space. */
} shears_turn_markup;

enum {
  SHEARS_FORMAT_BOS = 1,          /* A chat starts with the BOS, even if other texts do not. */
  SHEARS_FORMAT_ALWAYS_SYSTEM = 2 /* own_system also takes the place of an empty system turn. */
};

/* A chat format as data, for a model whose template writes none of the built-in ones. All of its
 * texts together have at most 64 KiB. */
typedef struct shears_chat_format {
  size_t size;
  const char* name; /* Of 1 to 64 bytes, and no built-in one. A state loads only under its own. */
  size_t flags;     /* Any of SHEARS_FORMAT_... */
  const shears_turn_markup* system;
  const shears_turn_markup* user;
  const shears_turn_markup* assistant;
  /* Give at most one of these. The first is the rest of a user's turn that the system's has opened.
   * The second is for a system turn that does not come first, and for shears_pin_text. */
  const shears_turn_markup* user_after_system;
  const shears_turn_markup* later_system;
  const char* own_system;   /* The whole system turn of a chat that brings none. */
  const char* reply;        /* It follows the assistant's `open` when the model is to write. */
  const char* direct_reply; /* If it is not NULL, it does so under an automaton. */
} shears_chat_format;

/* Zero or NULL is the default of every field, and NULL in place of the struct is all of them:
 *
 *   shears_engine_options options = {.size = sizeof options, .budget = 512};
 */
typedef struct shears_engine_options {
  size_t size;
  size_t conversations; /* Default: 1. */
  size_t threads;       /* Default: one for each core, or for each big one of unequal cores. */
  size_t chunk;         /* The tokens that are multiplied at once. Default: 128. */
  size_t flags;         /* Any of those above. */
  const char* isa;      /* Such as "neon". Default: the fastest kernels that this CPU runs. */

  /* A conversation's cache. Both sizes are bounds, and limit memory, not length. With the default
   * policy and neither type given, older slots become coarse, and about twice as many then fit. */
  size_t budget;      /* Mean precise slots for a KV head. Default: 1024, or as kv_bytes allows. */
  size_t kv_bytes;    /* The bytes of the whole cache. */
  const char* policy; /* "scissorhands" (default), "paper", "window", "h2o", "keydiff", "none" */
  const char* key_type;   /* "f32", "f16", "q8", "q6" or "q4". Default: "q8". Fixed heads take */
  const char* value_type; /* the best in kv_bytes, if there is no budget. */

  /* Every head can pin at least this many, such as a system prompt. Only fixed heads set the room
   * aside. A chat model's default is 64, or an eighth of the budget if that is less. */
  size_t pinned_tokens;
  size_t question_tokens; /* Room for the questions, all together. One takes up to 128. */

  /* How heads share the budget. Under the default policy they take what they need from a pool:
   * "auto" (default) with the help of any built-in profile, and "none" without. "uniform" and
   * "late" give them fixed slots. Or give the bytes of a file from `shears calibrate`, which are
   * needed only during the call. */
  const char* sharing;
  const void* profile;
  size_t profile_size;
  size_t horizon; /* The most slots of one head: the length of text to suit. Default: by budget. */

  /* An engine of the same model, whose weights this one uses in place of a copy of its own. It
   * must outlive this one, and may run on another thread meanwhile. */
  const shears_engine* weights_from;

  /* A built-in format of turns, such as "chatml", "llama3" or "gemma", or "raw" for no markup.
   * Default: chat_format, or else the one that the model's own template resembles. */
  const char* chat_template;

  /* The bytes of a saved state, which are needed only during the call, and of which only the start
   * is read. Within the two sizes, every head gets the slots that it needs to hold that state
   * whole, and the state's types unless others are given. shears_engine_resolve sets it where it
   * helps. */
  const void* state;
  size_t state_size;

  /* The token ids that each conversation keeps, at 4 bytes each, to recall from and to go back by.
   * Default: none, but shears_engine_resolve gives SHEARS_DEFAULT_HISTORY. */
  size_t history_tokens;

  /* The markup of turns, in place of chat_template. The engine copies it. */
  const shears_chat_format* chat_format;
} shears_engine_options;

#define SHEARS_DEFAULT_HISTORY 262144

/* The names that the option "policy", "key_type", "value_type" or "chat_template" takes, and those
 * of "isa" that this CPU runs, one for each index from 0. NULL comes after the last. */
const char* shears_option_name(const char* option, size_t index);

/* What `threads` comes to by default, on this machine. */
size_t shears_default_threads(void);

/* It depends on the model and the options, and never on the length of any text. The default of
 * `threads` follows the process's CPUs, so if those may change, create with the plan's. */
typedef struct shears_plan {
  size_t size;
  size_t block_bytes;     /* The block that the engine needs. */
  size_t mapped_bytes;    /* Of a file that the library mapped, which stay in use beside it. */
  size_t weights_bytes;   /* The part of the block that holds weights, */
  size_t kv_bytes;        /* and the part that holds all conversations' caches. */
  size_t mean_slots;      /* The budget that resulted, in precise slots. */
  size_t lossless_tokens; /* Up to this many tokens, nothing is evicted or made coarse. */
  size_t pinnable_tokens;
  size_t threads;
  size_t history_bytes;    /* These two are parts of the block, apart from kv_bytes, */
  size_t checkpoint_bytes; /* and are for all conversations together. */
  size_t recurrent_bytes;  /* So is this: the state of the layers that are not attention. */
} shears_plan;

shears_code shears_engine_plan(const shears_model* model, const shears_engine_options* options,
                               shears_plan* plan, shears_error* error);

#define SHEARS_BLOCK_ALIGNMENT 64

/* `block` has at least the planned block_bytes and that alignment, may hold anything, and must
 * outlive the engine. If it is NULL and `block_size` 0, the library takes one from the system. */
shears_code shears_engine_create(const shears_model* model, const shears_engine_options* options,
                                 void* block, size_t block_size, shears_engine** engine,
                                 shears_error* error);

/* It ends the engine's conversations too, and takes NULL. */
void shears_engine_destroy(shears_engine* engine);

/* The name of the kernels in use, such as "avx512vnni", and that of their family, "avx512". */
const char* shears_engine_kernels(const shears_engine* engine);
const char* shears_engine_isa(const shears_engine* engine);

/* The engine owns its conversations, which start empty. NULL if it has no such one. */
shears_conversation* shears_engine_conversation(shears_engine* engine, size_t index);

/* ---- Resolving options -----------------------------------------------------------------------
 *
 * The shears program gets its options this way, so a program that does the same gets its replies:
 *
 *   shears_wishes wishes = {.size = sizeof wishes, .memory_bytes = 512 << 20};
 *   shears_engine_options options = {.size = sizeof options};
 *   shears_engine_resolve(model, &wishes, &options, NULL, &error);
 */

enum {
  SHEARS_FOR_PROMPT = 0, /* One prompt or document, as in `shears run`. */
  SHEARS_FOR_CHAT = 1,   /* With room for a question, and SHEARS_CHECKPOINT if it fits. */
  SHEARS_FOR_SERVER = 2, /* The same, with a smaller chunk and SHEARS_PIN_WHAT_FITS. */
  SHEARS_FOR_LINES = 3   /* Many short prompts, with no history. */
};

/* Zero or NULL is the default of every field, and NULL in place of the struct is all of them. */
typedef struct shears_wishes {
  size_t size;
  size_t workload;              /* One of SHEARS_FOR_... */
  size_t flags;                 /* SHEARS_SPECIAL, and those that are only for wishes. */
  const char* system_prompt;    /* It ends with NUL. Default: the model's own. */
  const char* const* questions; /* Those for shears_add_question, each of which ends with NUL. */
  size_t question_count;
  size_t keep_tokens;    /* The count that shears_pin will be given. */
  uint64_t buffer_bytes; /* What the program itself holds, beyond its code and a few megabytes. */
  uint64_t kv_bytes;     /* A limit on the caches of all conversations together. */
  uint64_t memory_bytes; /* A limit on the peak resident memory of the whole process. */
  /* The bytes of a state that will be loaded, which must last until the engine is created. The
   * cache then holds it whole if the limits above and the options' own allow that. A file that
   * cannot be loaded is passed over here, and shears_load_state says what is wrong with it. */
  const void* state;
  size_t state_size;
} shears_wishes;

/* What a user may want to be told of a resolution. */
enum {
  SHEARS_NOTE_BUDGET_CUT = 1,         /* The budget is cut to max_budget. */
  SHEARS_NOTE_BEYOND_TRAINING = 2,    /* It is larger than the model's trained_context. */
  SHEARS_NOTE_NO_PROFILE = 4,         /* The model has no profile, so a full cache loses more. */
  SHEARS_NOTE_SYSTEM_UNPINNED = 8,    /* The model's own system prompt has no room to be pinned. */
  SHEARS_NOTE_UNSTEERED = 16,         /* No question chooses what is kept. */
  SHEARS_NOTE_SLOWED = 32,            /* The chunk or the threads are cut to fit memory_bytes. */
  SHEARS_NOTE_REASONING_OFF = 64,     /* SHEARS_NO_REASONING changes this model's chat format. */
  SHEARS_NOTE_SMALLEST_CACHE = 128,   /* memory_bytes has room for no more than that. */
  SHEARS_NOTE_NO_ROOM = 256,          /* It was refused because this machine lacks the memory, */
  SHEARS_NOTE_UNKNOWN_TEMPLATE = 512, /* or because Shears does not know the chat template. */
  SHEARS_NOTE_NO_HISTORY = 1024,      /* memory_bytes has no room for a history. */
  SHEARS_NOTE_NO_TEMPLATE = 2048,     /* The model has no chat template, so its format is "raw". */
  SHEARS_NOTE_LOOKALIKE = 4096,       /* Its template only resembles the built-in format chosen. */
  SHEARS_NOTE_SAVED_FORMAT = 8192     /* The state's built-in format takes chat_format's place. */
};

typedef struct shears_resolution {
  size_t size;
  size_t notes;            /* Any of SHEARS_NOTE_... */
  size_t system_tokens;    /* Those of the BOS and the system turn. */
  size_t longest_question; /* In tokens, with the markup up to its reply. */
  size_t min_budget;       /* The smallest that has room for the pins. */
  size_t max_budget;       /* As far back as the model can attend. */
  size_t fitting_budget;   /* With SHEARS_NOTE_NO_ROOM, the largest that would fit, or 0. */
  /* If one of the wishes' two limits was too small, what the smallest cache needs of it. The second
   * has room for 4 threads and for drafts. */
  uint64_t min_kv_bytes;
  uint64_t min_memory_bytes;
  uint64_t memory_bytes; /* A bound on the peak resident memory of the process. */
} shears_resolution;

/* Completes `options`, in which the user's own choices are set, for shears_engine_create. It makes
 * room for the pins and the questions, chooses the chat format ("raw" for a model that has no
 * template), and takes the largest cache within the limits.
 *
 * The cache never depends on `threads` or `chunk`, so neither changes a token. Under memory_bytes
 * it leaves room for 4 threads, the default chunk and drafts, and larger choices are cut to fit.
 *
 * It fails with SHEARS_CANNOT_PIN if the pins need a larger budget, with SHEARS_OUT_OF_MEMORY if a
 * limit or this machine is too small, and with SHEARS_UNSUPPORTED for a chat template that it does
 * not know. `resolution` may be NULL, and is filled after those failures too. */
shears_code shears_engine_resolve(const shears_model* model, const shears_wishes* wishes,
                                  shears_engine_options* options, shears_resolution* resolution,
                                  shears_error* error);

/* ---- Tokens ---------------------------------------------------------------------------------- */

enum {
  /* Text such as <|im_end|> stands for a control token. Not for users' text. */
  SHEARS_SPECIAL = 1,
  /* Only in wishes: the questions only follow the document, so they need no room. */
  SHEARS_ASK_AFTER = 2,
  /* Only in wishes: the option history_tokens stays zero. */
  SHEARS_NO_HISTORY = 4,
  /* Text that a program adds to a user's message, such as a schema. Recall passes over it. */
  SHEARS_UNSEARCHED = 8,
  /* The markup of a turn that SHEARS_BARE opened. It is parsed as under SHEARS_SPECIAL, is never
   * trimmed, and recall passes over it. */
  SHEARS_MARKUP = 16,
  /* Only in wishes: the options do not get SHEARS_DRAFT. */
  SHEARS_NO_DRAFT = 32
};

/* Sets `count` to the number of the text's tokens, and writes as many of them as `capacity`
 * allows. It adds no BOS. */
shears_code shears_tokenize(shears_engine* engine, const char* text, size_t length, unsigned flags,
                            shears_token* tokens, size_t capacity, size_t* count,
                            shears_error* error);

/* The bytes that a token prints, with no NUL after them. They may be part of a character, and are
 * none for a control token or an unknown one. They last as long as the engine. */
const char* shears_token_bytes(const shears_engine* engine, shears_token token, size_t* length);

/* The same, but a control token gives its spelling, such as <|im_end|>. */
const char* shears_token_spelling(const shears_engine* engine, shears_token token, size_t* length);

/* 1 if the token ends a text or a turn, else 0. */
int shears_token_ends(const shears_engine* engine, shears_token token);

/* ---- Input -----------------------------------------------------------------------------------
 *
 * The end of the input waits for more, or for a prediction: up to a chunk of tokens, and 32 KiB of
 * text. If reading fails, what waits is dropped.
 *
 * A cancel loses only the rest of the text or tokens that the cancelled call was given, and the
 * statistics say how much of them was taken. Any other call can be repeated after shears_resume. */

/* Text of any length. Pieces that follow each other are one text, wherever they were cut. In an
 * empty conversation, the model's BOS comes first. */
shears_code shears_feed_text(shears_conversation* conversation, const char* text, size_t length,
                             unsigned flags, shears_error* error);

/* These tokens and no others. */
shears_code shears_feed_tokens(shears_conversation* conversation, const shears_token* tokens,
                               size_t count, shears_error* error);

/* Reads all that waits but the last few words, which later text could still change. No result
 * changes, but copies need not each read it. Give pins and questions for that text before. */
shears_code shears_read_ahead(shears_conversation* conversation, shears_error* error);

enum { SHEARS_SYSTEM = 1, SHEARS_USER = 2, SHEARS_ASSISTANT = 3 };

/* Add it to a role if the program writes the markup, as one does that runs the chat template. The
 * library then writes none to close the last turn or to open this one, adds no system prompt, and
 * recalls only at shears_recall. It still adds the BOS, and pins a first system turn. One that has
 * nothing but SHEARS_MARKUP counts as the model's own. */
enum { SHEARS_BARE = 16 };

/* Closes any open turn of a chat, and opens one for `role`. Feed its message next, or for the
 * assistant generate one.
 *
 * A system turn that comes first is pinned when it is closed. If it is too long for that, and the
 * engine lacks SHEARS_PIN_WHAT_FITS, this gives SHEARS_CANNOT_PIN, and a second call goes on
 * without the pin. A chat that starts with another role gets the model's own system prompt, which
 * is pinned if it fits. An empty system turn leaves that out. Messages are trimmed of white space
 * where the template does so.
 *
 * With a history, a user's turn that is closed for the assistant *recalls*. If tokens have been
 * evicted, the history is searched for the end of the message, and the best passages and that end
 * are added to the turn: at most 512 tokens, and none if nothing matches. */
shears_code shears_begin_turn(shears_conversation* conversation, int role, shears_error* error);

/* Recalls for the user's message that was just fed, before the markup that closes its turn. It does
 * nothing in another turn. */
shears_code shears_recall(shears_conversation* conversation, shears_error* error);

/* Words that tell a model that a document has ended. Recall takes what follows for the question. */
#define SHEARS_QUESTION_LEAD "Answer this question about the text above: "

#define SHEARS_ALL_FED SIZE_MAX

/* Never evicts the first `count` tokens, which may be still to come, or all that were fed so far.
 * It is refused beyond the plan's pinnable_tokens, and once eviction has begun. A reset returns to
 * the turn that was open at SHEARS_ALL_FED, and to none after a count. */
shears_code shears_pin(shears_conversation* conversation, size_t count, shears_error* error);

/* Reads a text that is never evicted, at any point of a conversation, within the plan's
 * pinnable_tokens. If the model has a chat format, it closes any open turn and is a turn of its
 * own, after which a reset leaves none open. From then on the model sees it as if it stood right
 * behind the other pins. Feed something before the next prediction. A text that is too long changes
 * nothing, except that a first system turn may have been closed and pinned to find that out. */
shears_code shears_pin_text(shears_conversation* conversation, const char* text, size_t length,
                            unsigned flags, shears_error* error);

/* Says what will be asked about the document that is fed next, so that its answer is kept. `text`
 * is what will follow the document, up to the reply or, within a turn, up to that turn's end. Its
 * last 128 tokens count. There may be 32 questions, within the option question_tokens. */
shears_code shears_add_question(shears_conversation* conversation, const char* text, size_t length,
                                unsigned flags, shears_error* error);

/* The same for 1 to 128 tokens, which reach to where the reply starts. */
shears_code shears_add_question_tokens(shears_conversation* conversation,
                                       const shears_token* tokens, size_t count,
                                       shears_error* error);

/* Call it at the document's end. It reads what waits, and then stops asking the questions. */
shears_code shears_end_questions(shears_conversation* conversation, shears_error* error);

/* ---- Output ---------------------------------------------------------------------------------- */

/* Each has the meaning and the default that it has in llama.cpp. */
typedef struct shears_sampler_options {
  size_t size;
  const char* const* stops; /* Up to 16 texts of up to 256 bytes, before which a reply ends. */
  size_t stop_count;
  float temperature; /* 0 always takes the likeliest token. */
  int32_t top_k;     /* 0 is off. */
  float top_p;       /* 1 is off. */
  float min_p;       /* 0 is off. */
  float repeat_penalty;
  float presence_penalty;
  float frequency_penalty;
  int32_t repeat_last_n; /* The tokens that penalties look at: up to 1024, which -1 means too. */
  int32_t ignore_eos;
  uint64_t seed; /* The default is 0, so give another for replies that differ between runs. */
} shears_sampler_options;

/* Fills in the defaults, and `size`, which is the struct's sizeof. */
void shears_sampler_defaults(shears_sampler_options* options, size_t size);

/* Replaces those of the options for which the model's file recommends a value, in its
 * general.sampling.* keys. If one of those values is unusable, it fails and changes none. */
shears_code shears_model_get_sampler(const shears_model* model, shears_sampler_options* options,
                                     shears_error* error);

/* Refuses what shears_set_sampler would, and needs no model. */
shears_code shears_check_sampler(const shears_sampler_options* options, shears_error* error);

/* It copies the options, starts again from the seed, and abandons a reply that is under way. */
shears_code shears_set_sampler(shears_conversation* conversation,
                               const shears_sampler_options* options, shears_error* error);

/* Holds every reply of shears_generate to a text that an automaton accepts, such as JSON that fits
 * a schema. The reply is such a text if it ends with SHEARS_STOP_EOS, and otherwise the start of
 * one. The bytes are those of a file from `shears schema`. They are not copied, and must last until
 * they are replaced, in any copy too. NULL removes them. It abandons a reply that is under way. */
shears_code shears_set_automaton(shears_conversation* conversation, const void* bytes, size_t size,
                                 shears_error* error);

typedef struct shears_logit_bias {
  shears_token token;
  float bias; /* -INFINITY rules the token out. */
} shears_logit_bias;

/* Adds each bias to its token's logit whenever a token is drawn, but not to those of shears_logits.
 * As with an automaton, the list is not copied or saved. A count of 0 removes it. */
shears_code shears_set_logit_biases(shears_conversation* conversation,
                                    const shears_logit_bias* biases, size_t count,
                                    shears_error* error);

/* Has these control tokens, such as those around a tool call, stand for their spellings in a
 * reply's text and for its automaton. The list is not copied or saved. A count of 0 removes it. */
shears_code shears_set_spelled_tokens(shears_conversation* conversation, const shears_token* tokens,
                                      size_t count, shears_error* error);

/* Reads what waits, and gives the prediction of the next token: the model's `vocabulary` floats,
 * which last until the conversation next changes. */
shears_code shears_logits(shears_conversation* conversation, const float** logits,
                          shears_error* error);

/* Reads what waits, and draws the next token without feeding it. */
shears_code shears_sample(shears_conversation* conversation, shears_token* token,
                          shears_error* error);

typedef enum shears_stop {
  SHEARS_STOP_NONE = 0,       /* The reply goes on. */
  SHEARS_STOP_EOS = 1,        /* The model or its automaton ended it. */
  SHEARS_STOP_STRING = 2,     /* One of the sampler's stops came, and is left out of the text. */
  SHEARS_STOP_CALLER = 3,     /* shears_end_reply was called. */
  SHEARS_STOP_CACHE_FULL = 4, /* These two are as the codes of the same name: */
  SHEARS_STOP_END_OF_POSITIONS = 5 /* the statistics' `room` is used up. */
} shears_stop;

typedef struct shears_piece {
  size_t size;
  /* Whole characters, perhaps none, with no NUL after them. They last until the conversation next
   * changes. Bytes that make no character come out as U+FFFD. */
  const char* text;
  size_t length;
  shears_token token; /* The one that joined the conversation, or SHEARS_NO_TOKEN. */
  shears_stop stop;
  double logit; /* What shears_logits gave for that token. */
} shears_piece;

/* Draws the next token of a reply, feeds it, and gives the text that is now settled. Part of a
 * character, or what may be the start of a stop, is held until a later piece. The reply ends with
 * the piece that has a `stop`. Feeding anything abandons it. A control token prints nothing, unless
 * one of the sampler's stops spells it. */
shears_code shears_generate(shears_conversation* conversation, shears_piece* piece,
                            shears_error* error);

/* Reads the last token of several replies in one pass over the weights, which costs little more
 * than a pass for one. Call it before each round of shears_generate. It only saves time: no result
 * changes, and a conversation that is cancelled or has text waiting is passed over. After
 * SHEARS_NOT_FINITE, those that failed have no prediction, and the others can go on. */
shears_code shears_read_together(shears_engine* engine, shears_conversation* const* conversations,
                                 size_t count, shears_error* error);

/* Ends a reply early, and gives the text that was held. It works while cancelled too. */
shears_code shears_end_reply(shears_conversation* conversation, shears_piece* piece,
                             shears_error* error);

/* ---- Conversations --------------------------------------------------------------------------- */

/* Makes `to` the same as `from`, of the same engine, with its random numbers, its waiting input
 * and its checkpoint. Its counts of work, its progress callback, its read limit and any cancel stay
 * its own. */
shears_code shears_copy(shears_conversation* to, const shears_conversation* from,
                        shears_error* error);

/* Forgets all but the pinned tokens, in the history too, and starts the sampler again from its
 * seed. Feed something before the next prediction.
 * It reads again what shears_pin_text pinned, and all pins after NaN, or if the model has sliding
 * windows or recurrent layers. */
shears_code shears_reset(shears_conversation* conversation, shears_error* error);

/* The same, and forgets the pins too. */
shears_code shears_clear(shears_conversation* conversation, shears_error* error);

/* From any thread, callback or signal handler. A call that is reading ends with SHEARS_CANCELLED
 * after its current chunk, and later calls that would read do so at once, until shears_resume. */
void shears_cancel(shears_conversation* conversation);
void shears_resume(shears_conversation* conversation);

/* Has each later call return SHEARS_PAUSED once it has read `chunks` chunks of input, so that a
 * program can do other work between them. That is like a cancel, but needs no shears_resume: make
 * the call again, with the rest of any text. No result changes. 0 removes the limit. */
shears_code shears_set_read_limit(shears_conversation* conversation, size_t chunks,
                                  shears_error* error);

typedef struct shears_statistics {
  size_t size;
  uint64_t position;       /* The tokens that were read. */
  uint64_t pinned;         /* The tokens that were pinned. Some may be still to come. */
  uint64_t evicted;        /* The tokens that a head no longer holds, on average. */
  uint64_t room;           /* How many more it can read: UINT64_MAX for no end. */
  uint64_t waiting_tokens; /* Those that were fed, and not yet read. */
  uint64_t waiting_bytes;  /* Text that was fed, and is not yet tokens. */
  /* The work done since the engine was created. */
  uint64_t fed_bytes; /* What shears_feed_text has taken. */
  uint64_t prompt_tokens;
  uint64_t decoded_tokens; /* Those from shears_generate that were read with no input. */
  double prompt_seconds;
  double decode_seconds;
  /* What the last shears_load_state gave up to fit its state, in slots of all heads together. */
  uint64_t load_evicted_slots;
  uint64_t load_coarsened_slots; /* Those whose key or value now has fewer bits. */
  uint64_t
      load_missing_slots; /* Those that this cache would hold, had a smaller one not lost them. */
  /* The tokens of a system turn that SHEARS_PIN_WHAT_FITS left unpinned. A state lacks this. */
  uint64_t unpinned_tokens;
  /* Those of position and waiting_tokens that recall added. They never count as prompt_tokens. */
  uint64_t recalled_tokens;
  uint64_t history_start;         /* The first position that the history still holds. */
  uint64_t load_forgotten_tokens; /* Those of the last state's history that had no room. */
  uint64_t coarse;                /* The tokens that a head holds in coarse slots, on average. */
  /* Since the engine was created: the tokens of drafts, and those of them that were right. */
  uint64_t drafted_tokens;
  uint64_t accepted_tokens;
} shears_statistics;

shears_code shears_get_statistics(const shears_conversation* conversation,
                                  shears_statistics* statistics, shears_error* error);

/* Has `callback` called after each chunk of input, on the calling thread. It may call
 * shears_get_statistics and shears_cancel, and must not throw. NULL removes it. */
shears_code shears_set_progress(shears_conversation* conversation, void (*callback)(void* context),
                                void* context, shears_error* error);

/* ---- The history -----------------------------------------------------------------------------
 *
 * It has the tokens from the statistics' history_start up to position plus waiting_tokens. */

enum {
  SHEARS_PART_MESSAGE = 0,
  SHEARS_PART_MARKUP = 1,     /* What the chat format puts around a message. */
  SHEARS_PART_UNSEARCHED = 2, /* It was fed with SHEARS_UNSEARCHED. */
  SHEARS_PART_RECALLED = 3
};

typedef struct shears_history_token {
  shears_token token;
  uint8_t role; /* That of its turn, or 0 outside one. */
  uint8_t part; /* One of SHEARS_PART_... */
  uint8_t starts_turn;
  uint8_t is_late_pin; /* 1 if it came from shears_pin_text. */
} shears_history_token;

/* Gives the `count` tokens from the position `first`. */
shears_code shears_get_history(const shears_conversation* conversation, uint64_t first,
                               shears_history_token* tokens, size_t count, shears_error* error);

/* Gives the position at which the last turn of `role` starts, of those that start before `before`,
 * which may be UINT64_MAX. It fails with SHEARS_BEYOND_HISTORY if there is none. */
shears_code shears_find_turn(const shears_conversation* conversation, int role, uint64_t before,
                             uint64_t* position, shears_error* error);

/* Makes it as if only its first `position` tokens had been fed. That is the start of a turn, which
 * is then not yet open, or a point within a message. It ends any questions and any reply, and
 * starts the sampler again from its seed. Late pins from there on go. The number of first pins
 * stays.
 *
 * It goes back to the checkpoint, or else to the first tokens that eviction has not touched, and
 * the history from there waits to be read again. No question steers that reading, and all up to
 * the last late pin is read within this call. If the history no
 * longer reaches so far, it fails with SHEARS_BEYOND_HISTORY and changes nothing. */
shears_code shears_rewind(shears_conversation* conversation, uint64_t position,
                          shears_error* error);

/* Like shears_clear, for a conversation that will be fed much the same again. What repeats its old
 * start is not read, as far as shears_rewind could go back to the first difference. The results are
 * those after shears_clear, unless a question steered the old tokens. */
shears_code shears_clear_for_reuse(shears_conversation* conversation, shears_error* error);

/* ---- Searches --------------------------------------------------------------------------------
 *
 * The search that recall uses, for texts of any length that no model needs to read whole. */

/* It takes about 50 KiB of heap, and nothing later. */
shears_code shears_search_create(const char* question, size_t length, shears_search** search,
                                 shears_error* error);

/* It takes NULL. */
void shears_search_destroy(shears_search* search);

/* Pieces that follow each other with the same `source`, a number of the caller's, are one text. */
shears_code shears_search_feed(shears_search* search, uint64_t source, const char* text,
                               size_t length, shears_error* error);

typedef struct shears_passage {
  size_t size;
  const char* text; /* A few sentences, with no NUL after them. They last until the next call. */
  size_t length;    /* 0 after the last passage. */
  uint64_t source;
  uint64_t line; /* That on which it starts, from 1. */
} shears_passage;

/* Ends the text, and gives one of up to three passages, of which the best is the last. Together
 * they have about 1 KiB at most. There are none if no text has a word of the question. */
shears_code shears_search_passage(shears_search* search, size_t index, shears_passage* passage,
                                  shears_error* error);

/* ---- Saved states ----------------------------------------------------------------------------
 *
 * A state is all that shears_copy copies, the history's whole text included, but for the automaton
 * and a reply under one. It goes on under any threads, chunk or CPU. No error repeats the path. */

#define SHEARS_NOTE_BYTES 1024

/* Writes a file that only its owner can read, syncs it, and renames it into place. If that fails or
 * is cut short, an earlier file stays whole. Up to SHEARS_NOTE_BYTES of the caller's own go with
 * it. It reads ahead first, and works while cancelled too. A conversation that holds NaN or
 * infinity is refused with SHEARS_NOT_FINITE. */
shears_code shears_save_state(shears_conversation* conversation, const char* path, const void* note,
                              size_t note_size, shears_error* error);

/* It needs the same model, policy, chat format and reasoning, and fits the state to the cache. With
 * an equal cache it goes on bit for bit. A head with fewer slots evicts what the policy
 * ranks lowest, and other types round it again; the statistics say what that cost. Pins that do not
 * fit are refused with SHEARS_CANNOT_PIN, and questions with SHEARS_OTHER_OPTIONS. A file that is
 * refused changes nothing. One that fails only at its second reading leaves the conversation empty.
 */
shears_code shears_load_state(shears_conversation* conversation, const char* path,
                              shears_error* error);

/* Checks that the file is whole, and gives its note. It needs no model. */
shears_code shears_read_state_note(const char* path, char note[SHEARS_NOTE_BYTES], size_t* size,
                                   shears_error* error);

/* NOLINTEND(modernize-use-using,readability-identifier-naming) */
#pragma GCC visibility pop

#ifdef __cplusplus
}
#endif

#endif /* SHEARS_H */
