/* Uses every function, field and constant of the header in 0.1/, and checks what each does. It is
 * built against that header and against today's. Both it and that header stay as they are.
 *
 * Usage: PROGRAM TINY_MODEL FILE_TO_WRITE */
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include SHEARS_HEADER

static shears_error error;

static void check(int holds, int line, const char* what) {
  if (holds) return;
  fprintf(stderr, "line %d: %s\nThe last error: %s\n", line, what, error.message);
  exit(1);
}

#define CHECK(condition) check(condition, __LINE__, #condition)
#define OK(function, ...) CHECK(function(__VA_ARGS__, &error) == SHEARS_OK)
#define FAILS(expected, function, ...) \
  CHECK(function(__VA_ARGS__, &error) == (expected) && error.code == (expected) && error.message[0])

typedef struct {
  size_t size;
  char bytes[1 << 20];
} file;

static void read_whole(const char* path, file* into) {
  FILE* stream = fopen(path, "rb");
  CHECK(stream != NULL);
  into->size = fread(into->bytes, 1, sizeof into->bytes, stream);
  CHECK(feof(stream));
  fclose(stream);
}

static shears_statistics statistics_of(const shears_conversation* chat) {
  shears_statistics now = {.size = sizeof now};
  OK(shears_get_statistics, chat, &now);
  return now;
}

static void feed(shears_conversation* chat, const char* text) {
  OK(shears_feed_text, chat, text, SHEARS_TERMINATED, 0);
}

/* The last piece of a reply of at most 200 tokens. */
static shears_piece reply(shears_conversation* chat) {
  shears_piece piece = {.size = sizeof piece, .stop = SHEARS_STOP_NONE};
  for (int i = 0; piece.stop == SHEARS_STOP_NONE; ++i) {
    OK((i < 200 ? shears_generate : shears_end_reply), chat, &piece);
  }
  return piece;
}

static void ignore_the_end(shears_conversation* chat) {
  shears_sampler_options sampler;
  shears_sampler_defaults(&sampler, sizeof sampler);
  sampler.ignore_eos = 1;
  OK(shears_set_sampler, chat, &sampler);
}

static void models(const char* path) {
  shears_model* model = NULL;
  FAILS(SHEARS_IO, shears_model_open, SHEARS_FIXTURES "/nothing", &model);
  FAILS(SHEARS_BAD_FILE, shears_model_open_memory, "no model", 8, &model);
  const int descriptor = open(path, O_RDONLY);
  OK(shears_model_open_descriptor, descriptor, 0, 0, &model);
  close(descriptor);
  shears_model_info info = {.size = sizeof info};
  OK(shears_model_get_info, model, &info);
  CHECK(strcmp(info.architecture, "llama") == 0 && info.layers == 2 && info.vocabulary == 301);
  CHECK(info.trained_context == 256 && info.bos == SHEARS_NO_TOKEN && info.chats == 1);
  shears_model_close(model);
}

static void plans(const shears_model* model) {
  static file profile;
  read_whole(SHEARS_FIXTURES "/tiny-v1.profile", &profile);
  shears_engine_options options = {
      .size = sizeof options,
      .threads = 1,
      .flags = SHEARS_NO_REPACK | SHEARS_LOCK_MEMORY | SHEARS_NO_REASONING,
      .kv_bytes = 20000,
      .sharing = "auto",
      .profile = profile.bytes,
      .profile_size = profile.size,
      .horizon = 256};
  shears_plan plan = {.size = sizeof plan};
  OK(shears_engine_plan, model, &options, &plan);
  CHECK(plan.kv_bytes > 15000 && plan.kv_bytes <= 20000 && plan.threads == 1);
  CHECK(plan.mapped_bytes > plan.weights_bytes && plan.block_bytes > plan.weights_bytes);
  CHECK(plan.pinnable_tokens < plan.lossless_tokens && plan.lossless_tokens < plan.mean_slots);
  options.horizon = 1;
  FAILS(SHEARS_BAD_ARGUMENT, shears_engine_plan, model, &options, &plan);
  options = (shears_engine_options){.size = sizeof options, .isa = "abacus"};
  FAILS(SHEARS_UNSUPPORTED, shears_engine_plan, model, &options, &plan);
}

static void tokens(shears_engine* engine) {
  shears_token ids[2];
  size_t count = 0;
  OK(shears_tokenize, engine, " the<|im_end|>", SHEARS_TERMINATED, SHEARS_SPECIAL, ids, 2, &count);
  CHECK(count == 2 && !shears_token_ends(engine, ids[0]) && shears_token_ends(engine, ids[1]));
  const char* bytes = shears_token_bytes(engine, ids[0], &count);
  CHECK(count == 4 && memcmp(bytes, " the", 4) == 0);
}

static void interrupt(void* chat) {
  FAILS(SHEARS_BUSY, shears_clear, chat);
  shears_cancel(chat);
}

static void input(shears_conversation* chat) {
  const shears_token question[] = {90, 80};
  OK(shears_begin_turn, chat, SHEARS_SYSTEM);
  feed(chat, "Be brief.");
  OK(shears_begin_turn, chat, SHEARS_USER);
  OK(shears_pin, chat, SHEARS_ALL_FED);
  FAILS(SHEARS_CANNOT_PIN, shears_pin, chat, 999);
  OK(shears_add_question, chat, "Who?", SHEARS_TERMINATED, 0);
  OK(shears_add_question_tokens, chat, question, 2);
  OK(shears_feed_tokens, chat, question, 2);
  for (int i = 0; i < 20; ++i) feed(chat, "the thing went on and on, ");
  shears_statistics now = statistics_of(chat);
  CHECK(now.waiting_tokens > 1 && now.waiting_bytes == 520 && now.fed_bytes == 529);

  OK(shears_set_progress, chat, interrupt, chat);
  FAILS(SHEARS_CANCELLED, shears_read_ahead, chat);
  OK(shears_set_progress, chat, NULL, NULL);
  shears_resume(chat);
  OK(shears_end_questions, chat);
  now = statistics_of(chat);
  CHECK(now.position == now.prompt_tokens && now.prompt_seconds > 0 && now.room == UINT64_MAX);
  CHECK(now.evicted >= now.position - 96 && now.evicted < now.position);
  OK(shears_pin_text, chat, "Tag 7", SHEARS_TERMINATED, 0);
  CHECK(statistics_of(chat).pinned > now.pinned);
  OK(shears_begin_turn, chat, SHEARS_ASSISTANT);
}

static void output(shears_conversation* chat) {
  shears_sampler_options sampler;
  shears_sampler_defaults(&sampler, sizeof sampler);
  CHECK(sampler.size == sizeof sampler && sampler.top_k == 40 && sampler.repeat_last_n == 64);
  CHECK(sampler.top_p == 0.95F && sampler.min_p == 0.05F && sampler.repeat_penalty == 1);
  CHECK(sampler.presence_penalty == 0 && sampler.frequency_penalty == 0 && sampler.seed == 0);
  sampler.temperature = 0;
  OK(shears_set_sampler, chat, &sampler);
  const float* logits = NULL;
  shears_token token = SHEARS_NO_TOKEN;
  OK(shears_logits, chat, &logits);
  OK(shears_sample, chat, &token);
  for (int i = 0; i < 301; ++i) CHECK(logits[i] <= logits[token]);

  static file automaton;
  read_whole(SHEARS_FIXTURES "/pairs-v1.automaton", &automaton);
  OK(shears_set_automaton, chat, automaton.bytes, automaton.size);
  const shears_piece last = reply(chat);
  CHECK(last.stop == SHEARS_STOP_EOS && last.length == 1 && last.text[0] == ']');
  CHECK(last.token == 3 + ']');
  const char* const stop = "]";
  sampler.stops = &stop;
  sampler.stop_count = 1;
  OK(shears_set_sampler, chat, &sampler);
  CHECK(reply(chat).stop == SHEARS_STOP_STRING);
  OK(shears_set_automaton, chat, NULL, 0);
  ignore_the_end(chat);
  CHECK(reply(chat).stop == SHEARS_STOP_CALLER);
  CHECK(statistics_of(chat).decoded_tokens >= 200 && statistics_of(chat).decode_seconds > 0);
}

static void states(shears_engine* engine, const char* path) {
  shears_conversation* const both[] = {shears_engine_conversation(engine, 0),
                                       shears_engine_conversation(engine, 1)};
  OK(shears_save_state, both[0], path, "note", 4);
  char note[SHEARS_NOTE_BYTES];
  size_t size = 0;
  OK(shears_read_state_note, path, note, &size);
  CHECK(size == 4 && memcmp(note, "note", 4) == 0);
  OK(shears_load_state, both[1], path);
  OK(shears_read_together, engine, both, 2);
  const shears_statistics now = statistics_of(both[1]);
  CHECK(now.position == statistics_of(both[0]).position && now.waiting_tokens == 0);

  OK(shears_clear, both[1]);
  CHECK(statistics_of(both[1]).position == 0);
  OK(shears_copy, both[1], both[0]);
  OK(shears_reset, both[1]);
  CHECK(statistics_of(both[1]).position == now.pinned);
}

/* A conversation that cannot evict refuses the state, and comes to an end. */
static void ends(const shears_model* model, shears_engine_options options, const char* state,
                 shears_code refusal, shears_stop stop, shears_code code) {
  options.policy = "none";
  shears_engine* engine = NULL;
  OK(shears_engine_create, model, &options, NULL, 0, &engine);
  shears_conversation* chat = shears_engine_conversation(engine, 0);
  FAILS(refusal, shears_load_state, chat, state);
  ignore_the_end(chat);
  feed(chat, "the");
  shears_piece piece = reply(chat);
  CHECK(piece.stop == stop);
  FAILS(code, shears_generate, chat, &piece);
  shears_engine_destroy(engine);
}

static void damaged_weights(const char* path) {
  static file damaged;
  read_whole(path, &damaged);
  for (size_t i = damaged.size - 4096; i < damaged.size; ++i) damaged.bytes[i] = '\xff';
  shears_model* model = NULL;
  OK(shears_model_open_memory, damaged.bytes, damaged.size, &model);
  const shears_engine_options options = {.size = sizeof options, .threads = 1};
  shears_engine* engine = NULL;
  OK(shears_engine_create, model, &options, NULL, 0, &engine);
  feed(shears_engine_conversation(engine, 0), "the");
  shears_token token = SHEARS_NO_TOKEN;
  FAILS(SHEARS_NOT_FINITE, shears_sample, shears_engine_conversation(engine, 0), &token);
  shears_engine_destroy(engine);
  shears_model_close(model);
}

int main(int count, char** arguments) {
  CHECK(count == 3 && strchr(shears_version(), '.') != NULL);
  const char* state = arguments[2];
  models(arguments[1]);
  damaged_weights(arguments[1]);
  shears_model* model = NULL;
  OK(shears_model_open, arguments[1], &model);
  plans(model);

  shears_engine_options options = {.size = sizeof options,
                                   .conversations = 2,
                                   .threads = 1,
                                   .chunk = 32,
                                   .isa = "scalar",
                                   .budget = 96,
                                   .policy = "scissorhands",
                                   .key_type = "f16",
                                   .value_type = "q6",
                                   .pinned_tokens = 48,
                                   .question_tokens = 32,
                                   .chat_template = "chatml"};
  static _Alignas(SHEARS_BLOCK_ALIGNMENT) char block[4 << 20];
  shears_engine* engine = NULL;
  FAILS(SHEARS_OUT_OF_MEMORY, shears_engine_create, model, &options, block, 64, &engine);
  OK(shears_engine_create, model, &options, block, sizeof block, &engine);
  CHECK(strcmp(shears_engine_kernels(engine), "scalar") == 0);
  tokens(engine);
  input(shears_engine_conversation(engine, 0));
  output(shears_engine_conversation(engine, 0));
  states(engine, state);

  shears_model* gpt2 = NULL;
  OK(shears_model_open, SHEARS_FIXTURES "/families/gpt2/llama-cpp.gguf", &gpt2);
  ends(gpt2, options, state, SHEARS_OTHER_MODEL, SHEARS_STOP_END_OF_POSITIONS,
       SHEARS_END_OF_POSITIONS);
  options.weights_from = engine;
  ends(model, options, state, SHEARS_OTHER_OPTIONS, SHEARS_STOP_CACHE_FULL, SHEARS_CACHE_FULL);

  shears_engine_destroy(engine);
  shears_model_close(gpt2);
  shears_model_close(model);
  return remove(state);
}
