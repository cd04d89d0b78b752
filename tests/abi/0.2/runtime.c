/* Uses every function, field and constant that shears.h gained in 0.2, checks what each does, and
 * opens the files that 0.2 stored. It is built against the headers beside it and against today's.
 * Both it and those headers stay as they are.
 *
 * Usage: PROGRAM TINY_MODEL FOLDER_TO_WRITE_IN */
#include <math.h>
#include <shears.h>

#include "check.h"

/* NOLINTBEGIN(clang-analyzer-security.insecureAPI.*): glibc has no memcpy_s and the like */

#define VOCABULARY 301
#define TURN_END 2 /* <|im_end|> */
#define BYTE(character) (3 + (character))

/* The values that nothing below would show to have changed. */
_Static_assert(SHEARS_PAUSED == 14 && SHEARS_BEYOND_HISTORY == 15 && SHEARS_ONEDNN == 8, "");
_Static_assert(SHEARS_NO_MEMORY_CHECK == 16 && SHEARS_NOTE_BEYOND_TRAINING == 2, "");
_Static_assert(SHEARS_NOTE_SYSTEM_UNPINNED == 8 && SHEARS_NOTE_SMALLEST_CACHE == 128, "");
_Static_assert(SHEARS_NOTE_NO_ROOM == 256, "");
/* Later versions may widen the limits. */
_Static_assert(SHEARS_MIN_BUDGET <= 32 && SHEARS_MAX_BUDGET >= 16777216, "");
_Static_assert(SHEARS_MAX_THREADS >= 256 && SHEARS_MAX_CHUNK >= 4096, "");
_Static_assert(SHEARS_MAX_CONVERSATIONS >= 256 && SHEARS_MAX_QUESTIONS >= 32, "");
_Static_assert(SHEARS_MAX_STOPS >= 16 && SHEARS_MAX_REPEAT_LAST_N >= 1024, "");
_Static_assert(SHEARS_MAX_HISTORY >= 67108864, "");

static void read_all(shears_conversation* chat) {
  const float* logits = NULL;
  OK(shears_logits, chat, &logits);
}

static void feed_filler(shears_conversation* chat) {
  for (int i = 0; i < 20; ++i) feed(chat, "the thing went on and on, ");
}

static shears_piece next_piece(shears_conversation* chat) {
  shears_piece piece = {.size = sizeof piece};
  OK(shears_generate, chat, &piece);
  return piece;
}

static shears_sampler_options default_sampler(void) {
  shears_sampler_options sampler;
  shears_sampler_defaults(&sampler, sizeof sampler);
  return sampler;
}

static shears_plan plan_of(const shears_model* model, shears_engine_options options) {
  options.size = sizeof options;
  shears_plan plan = {.size = sizeof plan};
  OK(shears_engine_plan, model, &options, &plan);
  return plan;
}

static int lists(const char* option, const char* value) {
  const char* name = NULL;
  for (size_t i = 0; (name = shears_option_name(option, i)) != NULL; ++i) {
    if (strcmp(name, value) == 0) return 1;
  }
  return 0;
}

/* ---- Models and options ---------------------------------------------------------------------- */

static void models(const shears_model* model) {
  shears_model_info info = {.size = sizeof info};
  OK(shears_model_get_info, model, &info);
  CHECK(info.chat_template_length > 100 && memcmp(info.chat_template, "{% for message", 14) == 0);
  CHECK(spells(info.bos_text, info.bos_length, "<|im_start|>"));
  CHECK(spells(info.eos_text, info.eos_length, "<|im_end|>"));
  CHECK(shears_model_fingerprint(model) == 18235060687194493265U);

  shears_model* converted = open_model(STORED "converted-qwen35.gguf");
  OK(shears_model_get_info, converted, &info);
  CHECK(info.chat_template_length == 0);
  CHECK(shears_model_fingerprint(converted) != shears_model_fingerprint(model));
  CHECK(plan_of(converted, (shears_engine_options){0}).recurrent_bytes > 0);
  shears_sampler_options sampler = default_sampler();
  OK(shears_model_get_sampler, model, &sampler);
  CHECK(sampler.top_k == 40);
  OK(shears_model_get_sampler, converted, &sampler);
  CHECK(sampler.temperature == 0.5F && sampler.top_k == 7 && sampler.top_p == 0.75F);
  CHECK(sampler.repeat_last_n == 64);
  FAILS(SHEARS_BAD_ARGUMENT, shears_model_get_sampler, NULL, &sampler);
  shears_model_close(converted);
}

static void limits(const shears_model* model) {
  CHECK(lists("policy", "window") && lists("key_type", "q8") && lists("value_type", "f16"));
  CHECK(lists("chat_template", "chatml") && lists("isa", "scalar") && !lists("policy", "q8"));
  CHECK(shears_option_name("nothing", 0) == NULL);
  shears_plan plan = plan_of(model, (shears_engine_options){.budget = SHEARS_MIN_BUDGET});
  CHECK(plan.threads == shears_default_threads() && plan.mean_slots <= SHEARS_MIN_BUDGET);
  CHECK(plan.history_bytes == 0 && plan.checkpoint_bytes == 0 && plan.recurrent_bytes == 0);
  plan = plan_of(model, (shears_engine_options){.threads = SHEARS_MAX_THREADS,
                                                .chunk = SHEARS_MAX_CHUNK,
                                                .conversations = SHEARS_MAX_CONVERSATIONS});
  CHECK(plan.threads == SHEARS_MAX_THREADS);
  plan = plan_of(model, (shears_engine_options){.history_tokens = SHEARS_MAX_HISTORY,
                                                .flags = SHEARS_CHECKPOINT});
  CHECK(plan.history_bytes / 4 >= SHEARS_MAX_HISTORY && plan.checkpoint_bytes >= plan.kv_bytes);

  const char* stops[SHEARS_MAX_STOPS];
  for (size_t i = 0; i < SHEARS_MAX_STOPS; ++i) stops[i] = "stop";
  shears_sampler_options sampler = default_sampler();
  sampler.stops = stops;
  sampler.stop_count = SHEARS_MAX_STOPS;
  sampler.repeat_last_n = SHEARS_MAX_REPEAT_LAST_N;
  OK(shears_check_sampler, &sampler);
  sampler.top_p = 2;
  FAILS(SHEARS_BAD_ARGUMENT, shears_check_sampler, &sampler);

  const shears_token question = BYTE('?');
  shears_engine* engine = create_engine(
      model, (shears_engine_options){.isa = "scalar", .question_tokens = SHEARS_MAX_QUESTIONS});
  CHECK(strcmp(shears_engine_isa(engine), "scalar") == 0);
  for (size_t i = 0; i < SHEARS_MAX_QUESTIONS; ++i) {
    OK(shears_add_question_tokens, shears_engine_conversation(engine, 0), &question, 1);
  }
  shears_engine_destroy(engine);
}

/* ---- The resolver ---------------------------------------------------------------------------- */

static shears_resolution found;

/* It fills `found`. */
static shears_engine_options resolve(const shears_model* model, shears_wishes wishes,
                                     shears_engine_options options, shears_code expected) {
  wishes.size = sizeof wishes;
  options.size = sizeof options;
  options.flags |= SHEARS_NO_MEMORY_CHECK;
  found = (shears_resolution){.size = sizeof found};
  CHECK(shears_engine_resolve(model, &wishes, &options, &found, &error) == expected);
  return options;
}

static int noted(size_t note) { return (found.notes & note) != 0; }

static void workloads(const shears_model* model) {
  const shears_engine_options none = {.threads = 1};
  const size_t savers = SHEARS_DRAFT | SHEARS_CHECKPOINT | SHEARS_PIN_WHAT_FITS;
  shears_engine_options got = {.size = sizeof got};
  OK(shears_engine_resolve, model, NULL, &got, NULL);
  FAILS(SHEARS_BAD_ARGUMENT, shears_engine_resolve, model, NULL, NULL, NULL);
  const shears_wishes unsized = {.size = 0};
  FAILS(SHEARS_BAD_ARGUMENT, shears_engine_resolve, model, &unsized, &got, NULL);
  resolve(model, (shears_wishes){.workload = 99}, none, SHEARS_BAD_ARGUMENT);

  got = resolve(model, (shears_wishes){.workload = SHEARS_FOR_PROMPT}, none, SHEARS_OK);
  CHECK(got.history_tokens == SHEARS_DEFAULT_HISTORY && (got.flags & savers) == SHEARS_DRAFT);
  CHECK(noted(SHEARS_NOTE_UNSTEERED) && noted(SHEARS_NOTE_LOOKALIKE) && found.max_budget == 256);
  CHECK(found.memory_bytes > plan_of(model, got).block_bytes && found.fitting_budget == 0);
  got = resolve(model, (shears_wishes){.workload = SHEARS_FOR_CHAT}, none, SHEARS_OK);
  CHECK(got.question_tokens > 0 && (got.flags & savers) == (SHEARS_DRAFT | SHEARS_CHECKPOINT));
  const size_t chunk = got.chunk;
  got = resolve(model, (shears_wishes){.workload = SHEARS_FOR_SERVER}, none, SHEARS_OK);
  CHECK(got.chunk < chunk && (got.flags & savers) == savers);
  got = resolve(model, (shears_wishes){.workload = SHEARS_FOR_LINES}, none, SHEARS_OK);
  CHECK(got.history_tokens == 0);
  got = resolve(model, (shears_wishes){.flags = SHEARS_NO_HISTORY | SHEARS_NO_DRAFT}, none,
                SHEARS_OK);
  CHECK(got.history_tokens == 0 && (got.flags & savers) == 0);
}

static void room_for_texts(const shears_model* model) {
  const shears_engine_options small = {.threads = 1, .budget = 64};
  const char* const questions[] = {"Who?", "Who went where?"};
  shears_wishes wishes = {
      .system_prompt = "<|im_end|>", .questions = questions, .question_count = 2};
  shears_engine_options got = resolve(model, wishes, small, SHEARS_OK);
  const size_t as_text = found.system_tokens;
  CHECK(plan_of(model, got).pinnable_tokens >= as_text && found.min_budget > as_text);
  CHECK(found.longest_question > 15 && got.question_tokens > found.longest_question);
  CHECK(noted(SHEARS_NOTE_NO_PROFILE) && !noted(SHEARS_NOTE_UNSTEERED));
  wishes.flags = SHEARS_SPECIAL | SHEARS_ASK_AFTER;
  got = resolve(model, wishes, small, SHEARS_OK);
  CHECK(found.system_tokens < as_text && got.question_tokens == 0);
  resolve(model, (shears_wishes){.keep_tokens = 100}, small, SHEARS_CANNOT_PIN);
}

static void room_in_memory(const shears_model* model) {
  const shears_engine_options none = {.threads = 1};
  resolve(model, (shears_wishes){.kv_bytes = 1}, none, SHEARS_OUT_OF_MEMORY);
  const uint64_t kv_bytes = found.min_kv_bytes;
  shears_engine_options got =
      resolve(model, (shears_wishes){.kv_bytes = kv_bytes}, none, SHEARS_OK);
  CHECK(kv_bytes > 1 && plan_of(model, got).kv_bytes <= kv_bytes);

  resolve(model, (shears_wishes){.memory_bytes = 1}, none, SHEARS_OUT_OF_MEMORY);
  const uint64_t least = found.min_memory_bytes;
  resolve(model, (shears_wishes){.memory_bytes = 1, .buffer_bytes = 1000}, none,
          SHEARS_OUT_OF_MEMORY);
  CHECK(found.min_memory_bytes == least + 1000);
  got = resolve(model, (shears_wishes){.memory_bytes = least},
                (shears_engine_options){.threads = 1, .chunk = 4096}, SHEARS_OK);
  CHECK(found.memory_bytes <= least && noted(SHEARS_NOTE_SLOWED) && got.chunk < 4096);
  CHECK(noted(SHEARS_NOTE_NO_HISTORY) && got.history_tokens == 0);
  resolve(model, (shears_wishes){0}, (shears_engine_options){.budget = 4096}, SHEARS_OK);
  CHECK(noted(SHEARS_NOTE_BUDGET_CUT));
}

static void choice_of_format(const shears_model* model, const char* path) {
  resolve(model, (shears_wishes){0},
          (shears_engine_options){.chat_template = "qwen3", .flags = SHEARS_NO_REASONING},
          SHEARS_OK);
  CHECK(noted(SHEARS_NOTE_REASONING_OFF));

  shears_model* other = open_model(FAMILY("gpt2"));
  const shears_engine_options got =
      resolve(other, (shears_wishes){0}, (shears_engine_options){0}, SHEARS_OK);
  CHECK(noted(SHEARS_NOTE_NO_TEMPLATE) && strcmp(got.chat_template, "raw") == 0);
  shears_model_close(other);

  static file changed;
  read_whole(path, &changed);
  OK(shears_model_open_memory, changed.bytes, changed.size, &other);
  shears_model_info info = {.size = sizeof info};
  OK(shears_model_get_info, other, &info);
  const size_t offset = (size_t)(info.chat_template - changed.bytes);
  shears_model_close(other);
  memset(changed.bytes + offset, '?', info.chat_template_length);
  OK(shears_model_open_memory, changed.bytes, changed.size, &other);
  resolve(other, (shears_wishes){0}, (shears_engine_options){0}, SHEARS_UNSUPPORTED);
  CHECK(noted(SHEARS_NOTE_UNKNOWN_TEMPLATE));
  shears_model_close(other);
}

/* ---- Chat formats ---------------------------------------------------------------------------- */

static const shears_turn_markup system_markup = {.open = "S[", .close = "]"};
static const shears_turn_markup user_markup = {
    .open = "U[", .lead = "~", .close = "<|im_end|>", .trim = SHEARS_TRIM_BOTH};
static const shears_turn_markup assistant_markup = {
    .open = "A[", .lead = "~", .close = "]", .trim = SHEARS_TRIM_END};
static const shears_turn_markup other_markup = {
    .open = "O[", .close = "]", .trim = SHEARS_TRIM_NONE};

static shears_chat_format own_format(void) {
  return (shears_chat_format){.size = sizeof(shears_chat_format),
                              .name = "brackets",
                              .system = &system_markup,
                              .user = &user_markup,
                              .assistant = &assistant_markup,
                              .own_system = "S[own]",
                              .reply = "think:",
                              .direct_reply = "now:"};
}

static int is_written_as(shears_engine* engine, shears_conversation* chat, const char* expected) {
  OK(shears_begin_turn, chat, SHEARS_ASSISTANT);
  read_all(chat);
  const int is_same = strcmp(history_of(engine, chat), expected) == 0;
  if (!is_same) fprintf(stderr, "The chat is: %s\n", history_of(engine, chat));
  OK(shears_clear, chat);
  return is_same;
}

static void formats(const shears_model* model) {
  shears_chat_format format = own_format();
  format.later_system = &other_markup;
  shears_engine_options options = {
      .size = sizeof options, .chat_format = &format, .history_tokens = 256};
  shears_engine* engine = create_engine(model, options);
  shears_conversation* chat = shears_engine_conversation(engine, 0);
  say(chat, SHEARS_USER, " a ");
  say(chat, SHEARS_ASSISTANT, " b ");
  say(chat, SHEARS_SYSTEM, " c ");
  CHECK(is_written_as(engine, chat, "S[own]U[~a{<|im_end|>}A[~ b]O[ c ]A[think:"));
  static file automaton;
  read_whole(SHEARS_FIXTURES "/pairs-v1.automaton", &automaton);
  OK(shears_set_automaton, chat, automaton.bytes, automaton.size);
  say(chat, SHEARS_SYSTEM, "");
  say(chat, SHEARS_USER, "a");
  CHECK(is_written_as(engine, chat, "U[~a{<|im_end|>}A[now:"));
  shears_engine_destroy(engine);

  shears_plan plan = {.size = sizeof plan};
  format.user_after_system = &other_markup;
  FAILS(SHEARS_BAD_ARGUMENT, shears_engine_plan, model, &options, &plan);
  format.later_system = NULL;
  format.flags = SHEARS_FORMAT_BOS | SHEARS_FORMAT_ALWAYS_SYSTEM;
  engine = create_engine(model, options);
  chat = shears_engine_conversation(engine, 0);
  say(chat, SHEARS_SYSTEM, "");
  say(chat, SHEARS_USER, "a");
  CHECK(is_written_as(engine, chat, "{<|im_start|>}S[own]O[a]A[think:"));
  shears_engine_destroy(engine);
  format.name = "chatml";
  FAILS(SHEARS_BAD_ARGUMENT, shears_engine_plan, model, &options, &plan);
}

/* ---- The history ----------------------------------------------------------------------------- */

static shears_history_token token_at(const shears_conversation* chat, uint64_t position) {
  shears_history_token token;
  OK(shears_get_history, chat, position, &token, 1);
  return token;
}

static void bare_turns(shears_engine* engine, shears_conversation* chat) {
  OK(shears_begin_turn, chat, SHEARS_USER | SHEARS_BARE);
  OK(shears_feed_text, chat, "<|im_end|>", SHEARS_TERMINATED, SHEARS_MARKUP);
  feed(chat, "x");
  OK(shears_feed_text, chat, "7", 1, SHEARS_UNSEARCHED);
  FAILS(SHEARS_BAD_ARGUMENT, shears_feed_text, chat, "7", 1, SHEARS_UNSEARCHED | SHEARS_MARKUP);
  read_all(chat);
  CHECK(strcmp(history_of(engine, chat), "{<|im_end|>}x7") == 0);
  shears_history_token tokens[4];
  FAILS(SHEARS_BEYOND_HISTORY, shears_get_history, chat, 0, tokens, 4);
  OK(shears_get_history, chat, 0, tokens, 3);
  CHECK(tokens[0].token == TURN_END && tokens[0].role == SHEARS_USER && tokens[0].starts_turn);
  CHECK(tokens[0].part == SHEARS_PART_MARKUP && tokens[1].part == SHEARS_PART_MESSAGE);
  CHECK(tokens[2].part == SHEARS_PART_UNSEARCHED && !tokens[2].starts_turn);
  CHECK(!tokens[2].is_late_pin);
  OK(shears_pin_text, chat, "Tag 7", SHEARS_TERMINATED, 0);
  CHECK(token_at(chat, statistics_of(chat).position - 1).is_late_pin);
  OK(shears_clear, chat);
}

static void rewinds(shears_conversation* chat) {
  say(chat, SHEARS_USER, "the thing went");
  say(chat, SHEARS_ASSISTANT, "far");
  say(chat, SHEARS_USER, "and then");
  OK(shears_begin_turn, chat, SHEARS_ASSISTANT);
  read_all(chat);
  uint64_t last = 0;
  uint64_t first = 1;
  OK(shears_find_turn, chat, SHEARS_USER, UINT64_MAX, &last);
  OK(shears_find_turn, chat, SHEARS_USER, last, &first);
  CHECK(first == 0 && last > 0 && token_at(chat, last).starts_turn);
  FAILS(SHEARS_BEYOND_HISTORY, shears_find_turn, chat, SHEARS_SYSTEM, UINT64_MAX, &first);
  OK(shears_rewind, chat, last);
  CHECK(statistics_of(chat).position == last && statistics_of(chat).waiting_tokens == 0);

  const uint64_t before = statistics_of(chat).prompt_tokens;
  OK(shears_clear_for_reuse, chat);
  say(chat, SHEARS_USER, "the thing went");
  say(chat, SHEARS_ASSISTANT, "far");
  say(chat, SHEARS_USER, "and so");
  read_all(chat);
  CHECK(statistics_of(chat).prompt_tokens - before < statistics_of(chat).position);
  OK(shears_clear, chat);
}

/* The number of tokens that are recalled for a question about evicted text. */
static uint64_t recall(shears_conversation* chat, int bare) {
  say(chat, SHEARS_USER | bare, "The key is in the zinc box. ");
  feed_filler(chat);
  feed(chat, "\n\n" SHEARS_QUESTION_LEAD "Where is the zinc box?");
  if (bare) OK(shears_recall, chat);
  OK(shears_begin_turn, chat, SHEARS_ASSISTANT | bare);
  read_all(chat);
  const shears_statistics now = statistics_of(chat);
  uint64_t marked = 0;
  for (uint64_t at = 0; at < now.position; ++at) {
    marked += token_at(chat, at).part == SHEARS_PART_RECALLED;
  }
  CHECK(marked == now.recalled_tokens && now.history_start == 0 && now.evicted > 0);
  OK(shears_clear, chat);
  return marked;
}

static void histories(const shears_model* model) {
  shears_engine_options options = {
      .budget = 64, .history_tokens = 1024, .flags = SHEARS_CHECKPOINT};
  shears_engine* engine = create_engine(model, options);
  shears_conversation* chat = shears_engine_conversation(engine, 0);
  bare_turns(engine, chat);
  rewinds(chat);
  CHECK(recall(chat, 0) > 0 && recall(chat, SHEARS_BARE) > 0);
  shears_engine_destroy(engine);

  options.flags = SHEARS_NO_RECALL;
  engine = create_engine(model, options);
  chat = shears_engine_conversation(engine, 0);
  CHECK(recall(chat, 0) == 0);
  for (int i = 0; i < 5; ++i) feed_filler(chat);
  read_all(chat);
  CHECK(statistics_of(chat).history_start == statistics_of(chat).position - 1024);
  FAILS(SHEARS_BEYOND_HISTORY, shears_rewind, chat, 100);
  shears_engine_destroy(engine);
}

static void searches(void) {
  shears_search* search = NULL;
  FAILS(SHEARS_BAD_ARGUMENT, shears_search_create, "zinc", 4, NULL);
  OK(shears_search_create, "Which zinc box?", SHEARS_TERMINATED, &search);
  OK(shears_search_feed, search, 5, "Nothing is here.\n", SHEARS_TERMINATED);
  OK(shears_search_feed, search, 9, "\n\nThe zi", 8);
  OK(shears_search_feed, search, 9, "nc is grey.", SHEARS_TERMINATED);
  shears_passage passage = {.size = sizeof passage};
  OK(shears_search_passage, search, 0, &passage);
  CHECK(spells(passage.text, passage.length, "The zinc is grey."));
  CHECK(passage.source == 9 && passage.line == 3);
  OK(shears_search_passage, search, 1, &passage);
  CHECK(passage.length == 0);
  shears_search_destroy(search);
  shears_search_destroy(NULL);
}

/* ---- Input and output ------------------------------------------------------------------------ */

static void input(const shears_model* model) {
  shears_engine* engine = create_engine(
      model, (shears_engine_options){.budget = 64, .chunk = 32, .flags = SHEARS_PIN_WHAT_FITS});
  shears_conversation* chat = shears_engine_conversation(engine, 0);
  OK(shears_begin_turn, chat, SHEARS_SYSTEM);
  feed_filler(chat);
  say(chat, SHEARS_USER, "a");
  CHECK(statistics_of(chat).pinned > 0 && statistics_of(chat).unpinned_tokens > 100);

  feed_filler(chat);
  const uint64_t before = statistics_of(chat).position;
  OK(shears_set_read_limit, chat, 1);
  FAILS(SHEARS_PAUSED, shears_read_ahead, chat);
  CHECK(statistics_of(chat).position > before && statistics_of(chat).position <= before + 32);
  OK(shears_set_read_limit, chat, 0);
  OK(shears_read_ahead, chat);
  shears_engine_destroy(engine);
}

static void output(const shears_model* model) {
  shears_engine* engine =
      create_engine(model, (shears_engine_options){.flags = SHEARS_DRAFT, .history_tokens = 256});
  shears_conversation* chat = shears_engine_conversation(engine, 0);
  const shears_logit_bias letter[] = {{.token = BYTE('x'), .bias = 1000},
                                      {.token = BYTE('y'), .bias = -INFINITY}};
  OK(shears_set_logit_biases, chat, letter, 2);
  feed(chat, "the");
  const float* logits = NULL;
  OK(shears_logits, chat, &logits);
  const double logit = logits[BYTE('x')];
  shears_piece piece = next_piece(chat);
  CHECK(spells(piece.text, piece.length, "x") && piece.logit == logit && logit < 100);
  for (int i = 0; i < 40; ++i) CHECK(next_piece(chat).token == BYTE('x'));
  const shears_statistics now = statistics_of(chat);
  CHECK(now.accepted_tokens > 0 && now.drafted_tokens >= now.accepted_tokens);

  const shears_token start = 1;
  const shears_logit_bias control = {start, 1000};
  OK(shears_set_logit_biases, chat, &control, 1);
  CHECK(next_piece(chat).length == 0);
  OK(shears_set_spelled_tokens, chat, &start, 1);
  piece = next_piece(chat);
  CHECK(spells(piece.text, piece.length, "<|im_start|>"));
  OK(shears_set_spelled_tokens, chat, NULL, 0);
  OK(shears_set_logit_biases, chat, NULL, 0);
  const shears_logit_bias unknown = {VOCABULARY, 1};
  FAILS(SHEARS_BAD_ARGUMENT, shears_set_logit_biases, chat, &unknown, 1);
  FAILS(SHEARS_BAD_ARGUMENT, shears_set_spelled_tokens, chat, &unknown.token, 1);
  shears_engine_destroy(engine);
}

/* ---- Stored files ---------------------------------------------------------------------------- */

/* What loading the state into an engine with these options loses. */
static shears_statistics after_loading(const shears_model* model, shears_engine_options options,
                                       const char* path) {
  shears_engine* engine = create_engine(model, options);
  shears_conversation* chat = shears_engine_conversation(engine, 0);
  OK(shears_load_state, chat, path);
  const shears_statistics loaded = statistics_of(chat);
  feed(chat, " went on");
  OK(shears_end_questions, chat);
  CHECK(next_piece(chat).token != SHEARS_NO_TOKEN);
  shears_engine_destroy(engine);
  return loaded;
}

static void pooled_state(const shears_model* model, const char* copy) {
  static file profile;
  static file state;
  const char* path = STORED "votes.state";
  read_whole(STORED "tiny-v2.profile", &profile);
  read_whole(path, &state);
  const shears_chat_format format = own_format();
  shears_engine_options options =
      resolve(model, (shears_wishes){.state = state.bytes, .state_size = state.size},
              (shears_engine_options){.budget = 64,
                                      .profile = profile.bytes,
                                      .profile_size = profile.size,
                                      .chat_format = &format},
              SHEARS_OK);
  CHECK(noted(SHEARS_NOTE_SAVED_FORMAT) && !noted(SHEARS_NOTE_NO_PROFILE));
  shears_statistics now = after_loading(model, options, path);
  CHECK(now.position + now.waiting_tokens == 240 && now.evicted > 0 && now.coarse > 0);
  CHECK(now.load_evicted_slots + now.load_coarsened_slots + now.load_forgotten_tokens == 0);

  options = (shears_engine_options){.budget = 48, .question_tokens = 128, .history_tokens = 200};
  options.key_type = options.value_type = "q4";
  options.pinned_tokens = 11;
  now = after_loading(model, options, path);
  CHECK(now.load_evicted_slots > 0 && now.load_coarsened_slots > 0);
  CHECK(now.load_forgotten_tokens == 40);
  options = (shears_engine_options){.budget = 256, .question_tokens = 128};
  CHECK(after_loading(model, options, path).load_missing_slots > 0);

  /* Only the state can tell these options to keep its 16 bits. */
  shears_engine* engine = create_engine(model, (shears_engine_options){.key_type = "f16"});
  feed(shears_engine_conversation(engine, 0), "the thing went");
  read_all(shears_engine_conversation(engine, 0));
  OK(shears_save_state, shears_engine_conversation(engine, 0), copy, NULL, 0);
  shears_engine_destroy(engine);
  read_whole(copy, &state);
  CHECK(after_loading(model, (shears_engine_options){0}, copy).load_coarsened_slots > 0);
  options = (shears_engine_options){.state = state.bytes, .state_size = state.size};
  CHECK(after_loading(model, options, copy).load_coarsened_slots == 0);
  CHECK(remove(copy) == 0);
}

/* The state goes on as a conversation does that reads its tokens anew, with the model `peer`. */
static void recurrent_state(const char* own, const char* path, const char* peer) {
  shears_model* const both[] = {open_model(own), open_model(peer)};
  const shears_engine_options options = {.chat_template = "raw", .history_tokens = 256};
  shears_engine* const engines[] = {create_engine(both[0], options),
                                    create_engine(both[1], options)};
  shears_conversation* loaded = shears_engine_conversation(engines[0], 0);
  shears_conversation* anew = shears_engine_conversation(engines[1], 0);
  OK(shears_load_state, loaded, path);
  CHECK(strstr(history_of(engines[0], loaded), "the thing went") != NULL);
  const shears_token more = 50;
  OK(shears_feed_tokens, loaded, &more, 1);
  const float* logits[2] = {NULL, NULL};
  OK(shears_logits, loaded, &logits[0]);
  for (uint64_t at = 0; at < statistics_of(loaded).position; ++at) {
    const shears_token token = token_at(loaded, at).token;
    OK(shears_feed_tokens, anew, &token, 1);
  }
  OK(shears_logits, anew, &logits[1]);
  float difference = 0;
  float size = 0;
  for (size_t i = 0; i < 300; ++i) {
    difference += (logits[0][i] - logits[1][i]) * (logits[0][i] - logits[1][i]);
    size += logits[1][i] * logits[1][i];
  }
  CHECK(difference < 0.0025F * size);
  for (size_t i = 0; i < 2; ++i) {
    shears_engine_destroy(engines[i]);
    shears_model_close(both[i]);
  }
}

int main(int count, char** arguments) {
  CHECK(count == 3);
  char copy[4096];
  snprintf(copy, sizeof copy, "%s/runtime.state", arguments[2]);
  shears_model* model = open_model(arguments[1]);
  models(model);
  limits(model);
  workloads(model);
  room_for_texts(model);
  room_in_memory(model);
  choice_of_format(model, arguments[1]);
  formats(model);
  histories(model);
  searches();
  input(model);
  output(model);
  pooled_state(model, copy);
  shears_model_close(model);
  recurrent_state(STORED "converted-qwen35.gguf", STORED "delta-net.state", FAMILY("qwen35"));
  recurrent_state(FAMILY("lfm2"), STORED "convolution.state", FAMILY("lfm2"));
  return 0;
}

/* NOLINTEND(clang-analyzer-security.insecureAPI.*) */
