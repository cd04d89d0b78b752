#include "runtime/conversation/state.h"

#include <algorithm>
#include <array>
#include <bit>
#include <cinttypes>

#include "runtime/base/hash.h"
#include "runtime/base/state_file.h"
#include "runtime/conversation/runtime.h"
#include "runtime/text/token_list.h"

namespace shears {
namespace {

constexpr size_t kBiases = 16;  // Every matrix has this many rows.

void add_sample(Hash& hash, const Matrix& matrix) {
  if (matrix.empty()) return;
  std::array<float, kLongBlockColumns> room{};
  std::array<std::byte, sizeof(room)> scratch{};
  const std::span<float> values = std::span(room).first(std::min(room.size(), matrix.columns()));
  for (const size_t row : {size_t{0}, matrix.panels() / 2 * kPanelRows}) {
    matrix.read_row(row, scratch, values);
    hash.add(std::as_bytes(values));
  }
  hash.add(std::as_bytes(matrix.bias().first(std::min(matrix.bias().size(), kBiases))));
}

// Tells the model that a state was saved with from any other, its fine-tunes and other types too.
// It is the same on every CPU, and whether the weights are repacked or not. States hold it, so it
// must never change.
uint64_t state_fingerprint(const Engine& engine) {
  const Shape& shape = engine.shape();
  Hash hash;
  for (const size_t size : {shape.layers, shape.width, shape.heads, shape.kv_heads, shape.head_size,
                            shape.vocabulary, shape.trained_context, shape.window.value_or(0)}) {
    hash.add(size);
  }
  // What a model lacks is hashed as zeros.
  const Rope rope = shape.rope.value_or(Rope{.base = 0});
  for (const double value : {rope.base, rope.scale, shape.local_rope_base.value_or(0)}) {
    hash.add(std::bit_cast<uint64_t>(value));
  }
  const auto divisors = rope.divisors.value_or(std::array<float, limits::kHeadSize / 2>{});
  hash.add(std::as_bytes(std::span(divisors).first(shape.head_size / 2)));
  // No model of an earlier release has any of these.
  const Multipliers& by = shape.multipliers;
  if (rope.yarn || rope.channels || rope.magnitude != 1 || shape.scales_queries() ||
      by != Multipliers()) {
    const Yarn yarn = rope.yarn.value_or(Yarn{0, 0});
    for (const float value : {rope.magnitude, rope.query_slope, yarn.fast_turns, yarn.slow_turns,
                              by.embedding, by.score.value_or(0), by.branch, by.logit_divisor}) {
      hash.add(uint64_t{std::bit_cast<uint32_t>(value)});
    }
    hash.add(rope.original_context);
    hash.add(shape.rope_pairs());
  }
  add_sample(hash, engine.weights().embedding);
  for (const LayerWeights& layer : engine.weights().layers) {
    for (const Matrix* matrix : {&layer.query, &layer.key, &layer.value, &layer.attention_output,
                                 &layer.gate, &layer.up, &layer.down}) {
      add_sample(hash, *matrix);
    }
    hash.add(std::as_bytes(layer.feed_forward_norm.gains.values));
    hash.add(std::as_bytes(layer.balance));  // Keys are stored divided by it.
  }
  for (const RecurrentWeights& layer : engine.weights().recurrent) {
    add_sample(hash, layer.input);
    hash.add(std::as_bytes(layer.taps));
  }
  for (const LayerEmbeddingWeights& layer : engine.weights().layer_embeddings) {
    add_sample(hash, layer.output);
  }
  return hash.value();
}

std::string_view format_name(const Engine& engine) {
  return engine.chat().format() == nullptr ? "none" : engine.chat().format()->name;
}

// Whether the format leaves the model to think first, and could be told otherwise.
uint8_t reasons(const Engine& engine) {
  const ChatFormat* format = engine.chat().format();
  return format != nullptr && format->reply_without_reasoning() != nullptr ? 1 : 0;
}

std::string_view read_note(StateReader& in, std::span<char> room) {
  in.begin_section("NOTE");
  return in.get_text(room, "note");
}

// All that precedes the cache.
struct Origin {
  explicit Origin(StateReader& in) {
    std::array<char, limits::kNoteBytes> note{};
    read_note(in, note);
    in.begin_section("ORIG");
    fingerprint = in.get<uint64_t>();
    format = in.get_text(room, "chat format");
    reasoned = in.get_up_to<uint8_t>(1, "chat format");
  }
  Origin(const Origin&) = delete;
  Origin& operator=(const Origin&) = delete;

  uint64_t fingerprint;
  std::array<char, limits::kNameBytes> room{};
  std::string_view format;
  uint8_t reasoned;
};

Status check_origin(const Origin& theirs, const Engine& engine) {
  if (const uint64_t ours = state_fingerprint(engine); theirs.fingerprint != ours) {
    return fail(Code::other_model,
                "the state was saved with another model, or with another quantization of this one: "
                "its fingerprint is %016" PRIx64 ", and this model's is %016" PRIx64,
                theirs.fingerprint, ours);
  }
  if (theirs.format != format_name(engine)) {
    return fail(Code::other_options,
                "the state was saved with the chat format %s; this engine uses %s",
                Printable(theirs.format).c_str(), format_name(engine).data());
  }
  if (theirs.reasoned == reasons(engine)) return {};
  return fail(Code::other_options, "the state was saved with reasoning %s",
              theirs.reasoned != 0 ? "on; here it is off" : "off; here it is on");
}

// Version 1 does not say whether the first pins are only the model's own system prompt.
bool pins_only_own_prompt(Engine& engine, Sequence& sequence) {
  if (engine.chat().format() == nullptr) return false;
  TokenList own(engine.encoder(), Follows::nothing, Engine::room_to_pin(sequence));
  own.add_opening(engine.chat(), nullptr, Controls::as_text);
  return std::ranges::equal(own.finish(), sequence.first_pins());
}

}  // namespace

Result<size_t> read_state_note(const char* path, std::span<char> note) {
  StateReader in;
  SHEARS_TRY(in.open(path));
  const size_t size = read_note(in, note).size();
  SHEARS_TRY(in.status());
  return size;
}

Result<StateNeeds> StateNeeds::of(std::span<const std::byte> file, const Shape& shape) {
  StateReader in;
  SHEARS_TRY(in.view(file));
  const Origin origin(in);
  const SavedCache cache = SavedCache::read(in, shape.all_kv_heads());
  SHEARS_TRY(in.status());
  const auto table =
      file.subspan(to_size(cache.layout_offset), shape.all_kv_heads() * SavedHeads::kRowBytes);
  const auto pool_table =
      file.subspan(to_size(cache.pool_offset.value_or(0)),
                   cache.pool_offset ? shape.all_kv_heads() * SavedHeads::kPoolRowBytes : 0);
  return StateNeeds{cache, {table, pool_table, cache.position}, find_chat_format(origin.format)};
}

Status Conversation::save(const char* path, std::string_view note) {
  if (note.size() > limits::kNoteBytes) {
    return fail(Code::bad_argument, "the note has %zu bytes; the limit is %zu", note.size(),
                limits::kNoteBytes);
  }
  StateWriter out;
  SHEARS_TRY(out.open(path));
  SHEARS_TRY(prefill_.read_settled());
  if (!cache().is_finite()) {
    return fail(Code::not_finite,
                "the conversation holds NaN or infinity, so it is not saved; reset the "
                "conversation to continue");
  }
  SHEARS_TRY(engine_->complete_logits(*sequence_));
  out.put_section("NOTE", [&] { out.put_list<char>(note); });
  write_state(out);
  return out.finish();
}

// The first reading only checks, so that a file that is refused changes nothing.
Status Conversation::load(const char* path) {
  StateReader in;
  SHEARS_TRY(in.open(path));
  SHEARS_TRY(read_state(in));
  in.start_applying();
  const Status status = read_state(in);
  if (!status.ok()) SHEARS_TRY(clear());
  return status;
}

void Conversation::write_state(StateWriter& out) const {
  const uint64_t fingerprint = state_fingerprint(*engine_);
  out.put_section("ORIG", [&] {
    out.put<uint64_t>(fingerprint);
    out.put_list<char>(format_name(*engine_));
    out.put<uint8_t>(reasons(*engine_));
  });
  sequence_->save(out);
  out.put_section("INPT", [&] { prefill_.save(out); });

  // The automaton is the caller's, so a reply under one cannot go on.
  const bool replying = state_.replying && !automaton_;
  out.put_section("RPLY", [&] { reply_.save(out, replying); });
  out.put_section("TURN", [&] {
    state_.turns.save(out);
    state_.turns_after_pins.save(out);
    out.put<PinTurn>(state_.pin_turn);
    out.put<uint8_t>(replying ? 1 : 0);
  });
  prefill_.save_history(out);
}

Status Conversation::read_state(StateReader& in) {
  in.refuse(check_origin(Origin(in), *engine_));
  LoadLoss loss;
  const uint64_t position = sequence_->load(in, runtime_->kernels(), engine_->shape(), loss);
  in.begin_section("INPT");
  const size_t waiting = prefill_.load(in);
  in.begin_section("RPLY");
  reply_.load(in);

  in.begin_section("TURN");
  State state;
  state.turns = TurnState::load(in, engine_->chat());
  state.turns_after_pins = TurnState::load(in, engine_->chat());
  state.pin_turn = in.get_enum(PinTurn::yes, "turn");
  state.replying = in.get_up_to<uint8_t>(1, "reply") != 0 && !automaton_;
  loss.forgotten = prefill_.load_history(in, position + waiting, state.turns.speaker);
  in.finish();
  if (in.applies()) {
    state_ = state;
    load_loss_ = loss;
    if (in.version() == 1 && pins_only_own_prompt(*engine_, *sequence_))
      cache().keep_first_pins_far();
  }
  return in.status();
}

}  // namespace shears
