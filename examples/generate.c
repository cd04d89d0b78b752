/* Answers a question from a static array. Usage: generate MODEL.gguf QUESTION */
#include <shears.h>
#include <stdio.h>

/* Enough for the default model. Set it to fit your device: the system may refuse to start a program
 * whose array is larger than its memory, although the engine touches only what its plan says. */
#ifndef BLOCK_MIB
#define BLOCK_MIB 448
#endif
static _Alignas(SHEARS_BLOCK_ALIGNMENT) unsigned char block[BLOCK_MIB << 20];

static shears_code answer(shears_conversation* chat, const char* question, shears_error* error) {
  if (shears_begin_turn(chat, SHEARS_USER, error) ||
      shears_feed_text(chat, question, SHEARS_TERMINATED, 0, error) ||
      shears_begin_turn(chat, SHEARS_ASSISTANT, error)) {
    return error->code;
  }
  shears_piece piece = {.size = sizeof piece};
  for (int tokens = 0; !piece.stop; ++tokens) {
    if ((tokens < 200 ? shears_generate : shears_end_reply)(chat, &piece, error)) break;
    fwrite(piece.text, 1, piece.length, stdout);
    fflush(stdout);
  }
  putchar('\n');
  return error->code;
}

int main(int argc, char** argv) {
  if (argc != 3) {
    fputs("Usage: generate MODEL.gguf QUESTION\n", stderr);
    return 2;
  }
  const shears_engine_options options = {.size = sizeof options, .budget = 512};
  shears_model* model = NULL;
  shears_engine* engine = NULL;
  shears_error error;
  if (shears_model_open(argv[1], &model, &error) ||
      shears_engine_create(model, &options, block, sizeof block, &engine, &error) ||
      answer(shears_engine_conversation(engine, 0), argv[2], &error)) {
    fprintf(stderr, "error: %s\n", error.message);
  }
  shears_engine_destroy(engine);
  shears_model_close(model);
  return error.code == SHEARS_OK ? 0 : 1;
}
