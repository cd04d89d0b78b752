/* What the two programs beside this file share. */
#ifndef CHECK_H
#define CHECK_H

#include <shears.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define STORED SHEARS_FIXTURES "/0.2/"
#define FAMILY(name) SHEARS_FIXTURES "/families/" name "/llama-cpp.gguf"

static shears_error error;

static inline void check(int holds, int line, const char* what) {
  if (holds) return;
  fprintf(stderr, "line %d: %s\nThe last error: %s\n", line, what, error.message);
  exit(1);
}

#define CHECK(condition) check(condition, __LINE__, #condition)
#define OK(function, ...) CHECK(function(__VA_ARGS__, &error) == SHEARS_OK)
#define FAILS(expected, function, ...) \
  CHECK(function(__VA_ARGS__, &error) == (expected) && error.code == (expected) && error.message[0])

/* Whether the `length` bytes are `text`. */
static inline int spells(const char* bytes, size_t length, const char* text) {
  return length == strlen(text) && memcmp(bytes, text, length) == 0;
}

/* A NUL follows the bytes. */
typedef struct {
  size_t size;
  char bytes[1 << 18];
} file;

static inline void read_whole(const char* path, file* into) {
  FILE* stream = fopen(path, "rb");
  CHECK(stream != NULL);
  into->size = fread(into->bytes, 1, sizeof into->bytes - 1, stream);
  into->bytes[into->size] = '\0';
  CHECK(feof(stream));
  fclose(stream);
}

static inline shears_model* open_model(const char* path) {
  shears_model* model = NULL;
  OK(shears_model_open, path, &model);
  return model;
}

/* It has one thread. */
static inline shears_engine* create_engine(const shears_model* model,
                                           shears_engine_options options) {
  options.size = sizeof options;
  options.threads = 1;
  shears_engine* engine = NULL;
  OK(shears_engine_create, model, &options, NULL, 0, &engine);
  return engine;
}

static inline shears_statistics statistics_of(const shears_conversation* chat) {
  shears_statistics now = {.size = sizeof now};
  OK(shears_get_statistics, chat, &now);
  return now;
}

static inline void feed(shears_conversation* chat, const char* text) {
  OK(shears_feed_text, chat, text, SHEARS_TERMINATED, 0);
}

static inline void say(shears_conversation* chat, int role, const char* text) {
  OK(shears_begin_turn, chat, role);
  feed(chat, text);
}

/* The text of the history, with each control token in braces. It lasts until the next call. */
static inline const char* history_of(const shears_engine* engine, const shears_conversation* chat) {
  static char text[1 << 14];
  const shears_statistics now = statistics_of(chat);
  size_t used = 0;
  text[0] = '\0';
  for (uint64_t at = now.history_start; at < now.position + now.waiting_tokens; ++at) {
    shears_history_token one;
    OK(shears_get_history, chat, at, &one, 1);
    size_t length = 0;
    shears_token_bytes(engine, one.token, &length);
    const int is_control = length == 0;
    const char* bytes = shears_token_spelling(engine, one.token, &length);
    CHECK(used + length + 3 < sizeof text);
    /* NOLINTNEXTLINE(clang-analyzer-security.insecureAPI.*): glibc has no snprintf_s */
    used += (size_t)snprintf(text + used, sizeof text - used, "%s%.*s%s", is_control ? "{" : "",
                             (int)length, bytes, is_control ? "}" : "");
  }
  return text;
}

#endif /* CHECK_H */
