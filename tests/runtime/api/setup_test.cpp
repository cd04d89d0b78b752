// Models, plans and engines.
#include <fcntl.h>
#include <sys/mman.h>
#include <unistd.h>

#include <cstdio>
#include <future>

#include "runtime/base/arena.h"
#include "tests/runtime/api/api_engine.h"
#include "tests/support/numbers.h"
#include "tests/support/temp_folder.h"
#include "tests/support/tiny_model.h"

namespace shears {
namespace {

std::vector<float> logits_from(const shears_model* model,
                               const shears_engine_options& options = small_options()) {
  const ApiEngine engine(model, options);
  feed(engine.first, prose(150));
  return logits_of(engine.first);
}

shears_plan plan_of(const shears_model* model, const shears_engine_options& options) {
  auto plan = sized<shears_plan>();
  succeeds(shears_engine_plan, model, &options, &plan);
  return plan;
}

TEST_CASE("a model is the same from a path, from memory and from a descriptor, at any alignment") {
  const TempFolder folder;
  const ApiModel aligned(
      TinyModel({.type = WeightType::q4_0,
                 .role_types = {{Role::up, WeightType::f32}, {Role::embedding, WeightType::f16}}}));
  const std::vector<float> expected = logits_from(aligned.model);
  const std::string file(reinterpret_cast<const char*>(aligned.file.data()), aligned.file.size());
  shears_engine_options options = small_options();
  shears_model* model = nullptr;
  const auto check_and_close = [&] {
    CHECK(logits_from(model, options) == expected);
    shears_model_close(model);
    options.flags ^= SHEARS_NO_REPACK;
  };

  write_file(folder / "alone", file);
  succeeds(shears_model_open, (folder / "alone").c_str(), &model);
  CHECK(plan_of(model, options).mapped_bytes == 0);
  options.flags = SHEARS_NO_REPACK;
  CHECK(plan_of(model, options).mapped_bytes == file.size());
  check_and_close();
  for (const size_t offset : {1, 4098, 70'003}) {
    const std::string archive = std::string(offset, 'x') + file + "and more";
    succeeds(shears_model_open_memory, &archive[offset], file.size(), &model);
    check_and_close();
    write_file(folder / "archive", archive);
    for (const size_t size : {file.size(), size_t{0}}) {
      const int descriptor = open((folder / "archive").c_str(), O_RDONLY);
      succeeds(shears_model_open_descriptor, descriptor, offset, size, &model);
      close(descriptor);
      check_and_close();
    }
  }
}

TEST_CASE("a model that cannot be opened is named for what it is, and the handle is null") {
  const TempFolder folder;
  const ApiModel tiny;
  shears_model* model = tiny.model;
  fails(SHEARS_IO, "No such file", shears_model_open, (folder / "none").c_str(), &model);
  CHECK(model == nullptr);
  fails(SHEARS_BAD_FILE, "cut off", shears_model_open_memory, tiny.file.data(), 999, &model);
  fails(SHEARS_IO, "Bad file descriptor", shears_model_open_descriptor, -1, 0, 0, &model);

  write_file(folder / "short", "GGUF");
  const int descriptor = open((folder / "short").c_str(), O_RDONLY);
  for (const uint64_t size : {uint64_t{4}, UINT64_MAX}) {
    fails(SHEARS_BAD_ARGUMENT, "pass the end", shears_model_open_descriptor, descriptor, 1, size,
          &model);
  }
  close(descriptor);
}

TEST_CASE("a model lies in a file beyond 4 GiB, and what 32 bits cannot address is refused") {
  constexpr uint64_t kFar = uint64_t{5} << 30;
  const TempFolder folder;
  const ApiModel tiny;
  const int descriptor = open((folder / "sparse").c_str(), O_RDWR | O_CREAT, 0600);
  for (const uint64_t offset : {uint64_t{0}, kFar}) {
    REQUIRE(pwrite(descriptor, tiny.file.data(), tiny.file.size(), offset) ==
            std::ssize(tiny.file));
  }
  shears_model* model = nullptr;
  void* page = mmap(nullptr, 1, PROT_READ, MAP_SHARED, descriptor, kFar);
  REQUIRE(page != MAP_FAILED);
  if (*static_cast<const std::byte*>(page) == tiny.file[0]) {
    succeeds(shears_model_open_descriptor, descriptor, kFar, 0, &model);
    CHECK(logits_from(model) == logits_from(tiny.model));
    shears_model_close(model);
  } else {
    std::puts(
        "SKIPPED: a model beyond 4 GiB, since this emulator cuts the offset of mmap to 32 bits");
  }
  munmap(page, 1);

  shears_engine_options huge = small_options();
  huge.policy = "none";
  huge.budget = 1 << 24;
  if constexpr (sizeof(void*) == 4) {
    auto plan = sized<shears_plan>();
    fails(SHEARS_OUT_OF_MEMORY, "32-bit", shears_engine_plan, tiny.model, &huge, &plan);
    fails(SHEARS_OUT_OF_MEMORY, "32-bit", shears_model_open_descriptor, descriptor, 0, 0, &model);
  } else {
    CHECK(plan_of(tiny.model, huge).kv_bytes > UINT32_MAX);
  }
  close(descriptor);
}

TEST_CASE("a model tells its sizes") {
  auto info = sized<shears_model_info>();
  succeeds(shears_model_get_info, ApiModel().model, &info);
  CHECK(std::string(info.architecture) == "llama");
  CHECK(info.layers == kTinyShape.layers);
  CHECK(info.vocabulary == kTinyShape.vocabulary);
  CHECK(info.trained_context == kTinyShape.trained_context);
  CHECK(info.bos == SHEARS_NO_TOKEN);
  CHECK(info.chats == 1);
  succeeds(shears_model_get_info, ApiModel(TinyModel({.chat_template = false})).model, &info);
  CHECK(info.chats == 0);
}

TEST_CASE("a block of the planned size works, and one byte less is refused untouched") {
  const ApiModel tiny;
  const shears_engine_options options = small_options();
  const size_t size = plan_of(tiny.model, options).block_bytes;
  const std::vector<unsigned char> garbage(size, 0xff);
  const Guarded<unsigned char> block(garbage);
  shears_engine* engine = nullptr;
  fails(SHEARS_OUT_OF_MEMORY, "the plan needs " + std::to_string(size), shears_engine_create,
        tiny.model, &options, block.data(), size - 1, &engine);
  fails(SHEARS_BAD_ARGUMENT, "not aligned", shears_engine_create, tiny.model, &options,
        block.data() + 8, size, &engine);
  CHECK(engine == nullptr);
  CHECK(block.copy() == garbage);

  succeeds(shears_engine_create, tiny.model, &options, block.data(), size, &engine);
  CHECK(std::string(shears_engine_kernels(engine)) == tested_kernels().name);
  CHECK(shears_engine_conversation(engine, 2) == nullptr);
  feed(shears_engine_conversation(engine, 1), prose(150));
  CHECK(logits_of(shears_engine_conversation(engine, 1)) == logits_from(tiny.model));
  shears_engine_destroy(engine);
}

TEST_CASE("each option reaches the plan") {
  const ApiModel tiny;
  const shears_plan usual = plan_of(tiny.model, small_options());
  CHECK(usual.mean_slots == 64);
  const auto with = [&](auto field, auto value) {
    shears_engine_options options = small_options();
    options.*field = value;
    return plan_of(tiny.model, options);
  };
  using Options = shears_engine_options;
  CHECK(with(&Options::conversations, 0U).kv_bytes == usual.kv_bytes / 2);
  CHECK(with(&Options::chunk, 512U).block_bytes > usual.block_bytes);
  CHECK(with(&Options::question_tokens, 0U).block_bytes < usual.block_bytes);
  CHECK(with(&Options::flags, size_t{SHEARS_NO_REPACK}).weights_bytes < usual.weights_bytes / 4);
  CHECK(with(&Options::kv_bytes, usual.kv_bytes / 2 - 1).mean_slots < 64);
  CHECK(with(&Options::key_type, "f32").kv_bytes > usual.kv_bytes);
  CHECK(with(&Options::value_type, "q4").kv_bytes < usual.kv_bytes);
  CHECK(with(&Options::policy, "none").pinnable_tokens == 64);
  CHECK(with(&Options::sharing, "late").lossless_tokens < 64);

  const MadeProfile made(*Model::view(tiny.file), made_errors({1, 1, 1, 9}, {256}));
  shears_engine_options options = small_options();
  options.profile = made.file.data();
  options.profile_size = made.file.size();
  CHECK(plan_of(tiny.model, options).pinnable_tokens == 64 - 26);
  options.policy = "h2o";  // Its heads are fixed.
  CHECK(plan_of(tiny.model, options).pinnable_tokens >= 8);
  options.pinned_tokens = 1;
  CHECK(plan_of(tiny.model, options).pinnable_tokens == 16);
  options.pinned_tokens = 30;
  CHECK(plan_of(tiny.model, options).pinnable_tokens >= 30);
}

TEST_CASE("a caller's block is locked only while its engine lasts") {
  const auto locked_kib = [] {
    const std::string status = read_file("/proc/self/status");
    return std::stoul(status.substr(status.find("VmLck:") + sizeof("VmLck:")));
  };
  const ApiModel tiny;
  shears_engine_options options = small_options();
  options.flags = SHEARS_LOCK_MEMORY;
  const size_t size = plan_of(tiny.model, options).block_bytes;
  const Guarded<unsigned char> block(std::vector<unsigned char>(size, 0));

  // The test locks memory itself, so that an engine which locks nothing is never a reason to skip.
  const std::vector<char> probe(size + (1 << 20));  // The model is locked too.
  const bool can_lock = mlock(probe.data(), probe.size()) == 0 && locked_kib() > 0;
  munlock(probe.data(), probe.size());

  shears_engine* engine = nullptr;
  shears_engine_create(tiny.model, &options, block.data(), size, &engine, nullptr);
  const size_t during = locked_kib();
  shears_engine_destroy(engine);
  CHECK(locked_kib() == 0);
  if (can_lock) {
    CHECK(during >= size / 1024);
  } else {
    std::puts("SKIPPED: the check of locks, since this process cannot lock memory");
  }
}

TEST_CASE("a bad option is named, beside what it may be") {
  const ApiModel tiny;
  const auto refuses = [&](auto field, auto value, shears_code code, const char* message) {
    shears_engine_options options = small_options();
    options.*field = value;
    auto plan = sized<shears_plan>();
    shears_engine* engine = nullptr;
    fails(code, message, shears_engine_plan, tiny.model, &options, &plan);
    fails(code, message, shears_engine_create, tiny.model, &options, nullptr, 0, &engine);
  };
  using Options = shears_engine_options;
  refuses(&Options::policy, "lru", SHEARS_BAD_ARGUMENT, "one of scissorhands, paper");
  refuses(&Options::key_type, "q3", SHEARS_BAD_ARGUMENT, "key_type is 'q3'");
  refuses(&Options::sharing, "", SHEARS_BAD_ARGUMENT, "auto, uniform, late");
  refuses(&Options::isa, "z80", SHEARS_UNSUPPORTED, "'z80'");
  refuses(&Options::flags, 1024U, SHEARS_BAD_ARGUMENT, "flags are 0x400");
  refuses(&Options::profile_size, 4U, SHEARS_BAD_ARGUMENT, "profile is NULL");
  refuses(&Options::profile, "", SHEARS_BAD_FILE, "not a profile");
  refuses(&Options::kv_bytes, 1U, SHEARS_OUT_OF_MEMORY, "the minimum is");
  refuses(&Options::size, 0U, SHEARS_BAD_ARGUMENT, "sizeof");
  for (const auto field :
       {&Options::size, &Options::conversations, &Options::threads, &Options::chunk,
        &Options::budget, &Options::pinned_tokens, &Options::question_tokens, &Options::horizon}) {
    refuses(field, SIZE_MAX, SHEARS_BAD_ARGUMENT, std::to_string(SIZE_MAX).c_str());
  }
}

TEST_CASE("structs of an older or a newer caller work, unless they set a field that we lack") {
  const ApiModel tiny;
  shears_engine_options older = small_options();
  older.size = offsetof(shears_engine_options, budget);
  CHECK(plan_of(tiny.model, older).mean_slots == kTinyShape.trained_context);

  shears_plan short_plan{};
  short_plan.size = offsetof(shears_plan, kv_bytes);
  short_plan.kv_bytes = 7;
  succeeds(shears_engine_plan, tiny.model, nullptr, &short_plan);
  CHECK(short_plan.weights_bytes > 0);
  CHECK(short_plan.kv_bytes == 7);

  struct {
    shears_engine_options known = small_options();
    size_t added = 0;
  } newer;
  struct {
    shears_plan known{};
    size_t added = 7;
  } long_plan;
  newer.known.size = sizeof(newer);
  long_plan.known.size = sizeof(long_plan);
  succeeds(shears_engine_plan, tiny.model, &newer.known, &long_plan.known);
  CHECK(long_plan.known.mean_slots == 64);
  CHECK(long_plan.added == 0);
  newer.added = 1;
  fails(SHEARS_UNSUPPORTED, "does not know", shears_engine_plan, tiny.model, &newer.known,
        &short_plan);
}

TEST_CASE("engines share a model, and its repacked weights, from different threads") {
  const ApiModel tiny;
  const ApiEngine lender(tiny.model);
  shears_engine_options own = small_options();
  own.threads = std::min<size_t>(2, max_threads());
  shears_engine_options borrowing = own;
  borrowing.weights_from = lender.engine;
  const shears_plan plan = plan_of(tiny.model, own);
  const size_t saved = plan.block_bytes - plan_of(tiny.model, borrowing).block_bytes;
  CHECK(saved >= plan.weights_bytes);
  CHECK(saved <= plan.weights_bytes + 128 * Arena::kGap);  // A sanitizer's gaps are scratch.

  std::vector<std::future<std::vector<float>>> others;
  for (const shears_engine_options& options : {own, borrowing, borrowing}) {
    others.push_back(std::async(std::launch::async, logits_from, tiny.model, options));
  }
  feed(lender.first, prose(150));
  for (auto& other : others) CHECK(other.get() == logits_of(lender.first));

  auto unused = sized<shears_plan>();
  fails(SHEARS_BAD_ARGUMENT, "another model", shears_engine_plan, ApiModel().model, &borrowing,
        &unused);
}

TEST_CASE("null is refused or harmless wherever a pointer is taken") {
  const ApiModel tiny;
  const ApiEngine made(tiny.model);
  const auto refuses = [](auto... call) { fails(SHEARS_BAD_ARGUMENT, "is NULL", call...); };
  shears_model* model = nullptr;
  shears_engine* engine = nullptr;
  refuses(shears_model_open, nullptr, &model);
  refuses(shears_model_open, "", nullptr);
  refuses(shears_model_open_memory, nullptr, 9, &model);
  refuses(shears_model_get_info, tiny.model, nullptr);
  refuses(shears_engine_plan, tiny.model, nullptr, nullptr);
  refuses(shears_engine_create, nullptr, nullptr, nullptr, 0, &engine);
  refuses(shears_engine_create, tiny.model, nullptr, nullptr, SIZE_MAX, &engine);
  refuses(shears_tokenize, made.engine, "a", 1, 0, nullptr, 0, nullptr);
  refuses(shears_copy, made.first, nullptr);
  refuses(shears_model_get_sampler, tiny.model, nullptr);
  for (shears_conversation* conversation : {made.first, shears_engine_conversation(nullptr, 0)}) {
    refuses(shears_feed_text, conversation, nullptr, SHEARS_TERMINATED, 0);
    refuses(shears_feed_tokens, conversation, nullptr, 1);
    refuses(shears_add_question, conversation, nullptr, 1, 0);
    refuses(shears_add_question_tokens, conversation, nullptr, 1);
    refuses(shears_logits, conversation, nullptr);
    refuses(shears_sample, conversation, nullptr);
    refuses(shears_generate, conversation, nullptr);
    refuses(shears_end_reply, conversation, nullptr);
    refuses(shears_get_statistics, conversation, nullptr);
  }
  CHECK(shears_reset(nullptr, nullptr) == SHEARS_BAD_ARGUMENT);
  shears_cancel(nullptr);
  shears_resume(nullptr);
  shears_sampler_defaults(nullptr, 0);
  shears_engine_destroy(nullptr);
  shears_model_close(nullptr);
}

}  // namespace
}  // namespace shears
