// Files that were written on x86-64, which every later release opens on every CPU. Never write them
// again.
#include "tests/runtime/api/replies.h"
#include "tests/support/against_naive.h"
#include "tests/support/state_bytes.h"

namespace shears {
namespace {

// From `shears convert tests/fixtures/families/gemma3 --type bf16`.
constexpr const char* kConverted = SHEARS_FIXTURES "/converted-gemma3.gguf";

TEST_CASE("a stored file of convert gives the ids and the logits of transformers") {
  check_against_transformers("gemma3", kConverted);
}

// Each has a system prompt, a late pin, a question and far keys, and stops within a user's message.
// Its note is the first logits that the unbroken chat gave as the assistant's turn began.
// The one of version 2 is that of version 1, loaded and saved again.
TEST_CASE("stored states of version 1 load whole, and go on as their chats did") {
  shears_model* model = nullptr;
  succeeds(shears_model_open, kConverted, &model);
  for (const auto& [keys, values, version] :
       {std::tuple("q8", "q4", 1), {"q6", "f16", 1}, {"q8", "q4", 2}}) {
    const std::string path = SHEARS_FIXTURES "/gemma3-" + std::string(keys) + "-" + values + "-v" +
                             std::to_string(version) + ".state";
    CAPTURE(path);
    std::vector<float> expected(SHEARS_NOTE_BYTES / sizeof(float));
    auto* note = reinterpret_cast<char*>(expected.data());
    size_t size = 0;
    succeeds(shears_read_state_note, path.c_str(), note, &size);

    shears_engine_options options = fixed_heads();
    options.budget = 96;
    options.key_type = keys;
    options.value_type = values;
    options.chat_template = "gemma";
    const ApiEngine api(model, options);
    succeeds(shears_load_state, api.first, path.c_str());
    CHECK(statistics_of(api.first).evicted > 0);
    const std::string again = state_of(api.first, {note, size});
    CHECK(
        (as_version_1(again) == (version == 1 ? read_file(path) : as_version_1(read_file(path)))));
    feed(api.first, "ate?");
    say(api.first, SHEARS_ASSISTANT);
    std::vector<float> logits = logits_of(api.first);
    logits.resize(expected.size());
    CHECK(relative_error(logits, expected) < 0.01);

    // A pool is what these options give now.
    options.sharing = nullptr;
    const ApiEngine pool(model, options);
    succeeds(shears_load_state, pool.first, path.c_str());
    CHECK(statistics_of(pool.first).load_evicted_slots == 0);
    CHECK(statistics_of(pool.first).load_coarsened_slots == 0);
  }
  shears_model_close(model);
}

}  // namespace
}  // namespace shears
