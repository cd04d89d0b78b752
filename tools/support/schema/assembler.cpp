// This is the subset construction: each block of instructions stands for all the places in the
// grammar where a text could be. Where those call different values, as the branches of an anyOf
// may, one routine reads all the values at once, and returns by an exit that tells which fitted.
#include "tools/support/schema/assembler.h"

#include <algorithm>
#include <bitset>
#include <cstring>

#include "runtime/text/automaton.h"
#include "tools/support/program/limits.h"

namespace shears::schema {
namespace {

using automaton_format::Instruction;
using automaton_format::Operation;
using Kind = Grammar::Kind;

static_assert(limits::kValueDepth + 1 <= limits::kAutomatonCalls, "each value is a call");

// A thread is a node, and the value that it is a part of.
using Threads = Key;
uint64_t thread_at(Node node, Node value) { return uint64_t{node} << 32 | value; }
Node node_of(uint64_t thread) { return static_cast<Node>(thread >> 32); }
Node value_of(uint64_t thread) { return static_cast<Node>(thread); }
uint64_t moved(uint64_t thread, Node node) { return thread_at(node, value_of(thread)); }

// Adds `element` to a sorted set.
void insert(Key& set, uint64_t element) {
  const auto place = std::ranges::lower_bound(set, element);
  if (place == set.end() || *place != element) set.insert(place, element);
}

// A block's number. Targets are labels until every block has its place.
using Label = uint16_t;

class Assembler {
 public:
  explicit Assembler(const Grammar& grammar)
      : grammar_(grammar), effort_(grammar.effort()), labels_(effort_), routine_numbers_(effort_) {}

  std::vector<std::byte> file(Node root) {
    emit(Operation::call);
    emit(Operation::accept);
    const Label entry = routines_[routine_for({root})].entry;
    code_[0].target = entry;
    for (Instruction& instruction : code_) instruction.target = addresses_[instruction.target];

    const automaton_format::Header header = {automaton_format::kMagic, automaton_format::kVersion,
                                             static_cast<uint32_t>(code_.size())};
    std::vector<std::byte> bytes(sizeof header + code_.size() * sizeof(Instruction));
    std::memcpy(bytes.data(), &header, sizeof header);
    std::memcpy(&bytes[sizeof header], code_.data(), bytes.size() - sizeof header);
    return bytes;
  }

 private:
  struct Routine {
    Label entry = 0;
    std::vector<Key> exits;  // For each, the values that fitted.
  };

  // A routine while it is written.
  struct Draft {
    // Blocks are shared within a scope. All routines for a single value have one exit, and scope 0.
    uint32_t scope = 0;
    std::vector<Key> exits;
    std::vector<Threads> waiting;  // Blocks to write. Each ends with its label.
  };

  const Grammar::Step& step_of(uint64_t thread) const { return grammar_[node_of(thread)]; }

  void check_room(size_t used) const {
    if (used < automaton_format::kMaxInstructions) return;
    effort_.give_up("its automaton would be larger than the limit of " +
                    std::to_string(limits::kAutomatonBytes) + " bytes");
  }

  void emit(Operation operation, size_t operand = 0, Label target = 0) {
    check_room(code_.size());
    code_.push_back({operation, static_cast<uint16_t>(operand), target});
  }

  // Follows every `either`. The result is sorted.
  Threads spread(Threads open) {
    Threads threads;
    while (!open.empty()) {
      const uint64_t thread = open.back();
      const Grammar::Step& step = step_of(thread);
      open.pop_back();
      if (step.kind == Kind::either) {
        open.push_back(moved(thread, step.other));
        open.push_back(moved(thread, step.next));
      } else {
        insert(threads, thread);
      }
      effort_.spend(2 + threads.size() / 128);
    }
    return threads;
  }

  Label label_for(Draft& draft, Threads open) {
    Threads block = spread(std::move(open));
    block.push_back(draft.scope);
    uint32_t& label = labels_[block];
    if (label == Memo::kNew) {
      check_room(addresses_.size());
      label = static_cast<uint32_t>(addresses_.size());
      addresses_.push_back(0);
      block.back() = label;
      effort_.spend(block.size() * sizeof(uint64_t));
      draft.waiting.push_back(std::move(block));
    }
    return static_cast<Label>(label);
  }

  // An index in routines_. `values` is a sorted set.
  size_t routine_for(const Key& values) {
    uint32_t& number = routine_numbers_[values];
    if (number != Memo::kNew) return number;
    number = static_cast<uint32_t>(routines_.size());
    routines_.emplace_back();

    const bool single = values.size() == 1;
    Draft draft;
    draft.scope = single ? 0 : number + 1;
    Threads start;
    for (const uint64_t value : values) {
      const auto node = static_cast<Node>(value);
      start.push_back(thread_at(node, single ? kNever : node));
    }
    const Label entry = label_for(draft, std::move(start));
    while (!draft.waiting.empty()) write_block(draft);
    if (single) draft.exits = {values};
    routines_[number] = {entry, std::move(draft.exits)};
    return number;
  }

  void write_block(Draft& draft) {
    Threads threads = std::move(draft.waiting.back());
    draft.waiting.pop_back();
    const auto label = static_cast<Label>(threads.back());
    threads.pop_back();

    size_t bound = kUnbounded;
    Key callees;
    Key ended;
    for (const uint64_t thread : threads) {
      const Grammar::Step& step = step_of(thread);
      if (step.kind == Kind::count) bound = std::min<size_t>(bound, step.bound);
      if (step.kind == Kind::call) insert(callees, step.other);
      if (step.kind == Kind::end) insert(ended, value_of(thread));
    }
    // The callee's blocks come first, so that they do not lie in the middle of this one.
    const size_t callee = callees.empty() ? 0 : routine_for(callees);
    addresses_[label] = static_cast<uint16_t>(code_.size());
    if (bound != kUnbounded) return write_count(draft, threads, bound);

    // A byte that a block takes itself can neither start its callee nor follow its value.
    write_matches(draft, threads);
    if (!callees.empty()) return write_call(draft, threads, routines_[callee]);
    if (!ended.empty()) return write_exit(draft, ended);
    code_.back().operation = Operation::expect;
  }

  // Threads that count have all counted the same units, so the least `bound` is reached first.
  void write_count(Draft& draft, const Threads& threads, size_t bound) {
    Threads below = threads;
    Threads reached = threads;
    for (size_t i = 0; i < threads.size(); ++i) {
      const Grammar::Step& step = step_of(threads[i]);
      if (step.kind != Kind::count) continue;
      below[i] = moved(threads[i], step.other);
      reached[i] = moved(threads[i], step.bound == bound ? step.next : step.other);
    }
    emit(Operation::count, bound, label_for(draft, std::move(below)));
    emit(Operation::jump, 0, label_for(draft, std::move(reached)));
  }

  void write_matches(Draft& draft, const Threads& threads) {
    std::bitset<257> starts;  // Of the ranges whose bytes all lead to the same threads.
    starts[0] = starts[128] = true;
    for (const uint64_t thread : threads) {
      const Grammar::Step& step = step_of(thread);
      if (step.kind == Kind::bytes) starts[step.low] = starts[step.high + 1] = true;
    }
    effort_.spend(64);
    // Down through ASCII and then the rest, so that the first match is for lower-case letters.
    for (const size_t half : {0, 128}) {
      for (size_t end = half + 128, low = end; low-- > half;) {
        if (!starts[low]) continue;
        write_match(draft, threads, low, end - 1);
        end = low;
      }
    }
  }

  void write_match(Draft& draft, const Threads& threads, size_t low, size_t high) {
    effort_.spend(threads.size());
    Threads next;
    for (const uint64_t thread : threads) {
      const Grammar::Step& step = step_of(thread);
      if (step.kind == Kind::bytes && step.low <= low && high <= step.high) {
        next.push_back(moved(thread, step.next));
      }
    }
    if (!next.empty()) emit(Operation::match, high << 8 | low, label_for(draft, std::move(next)));
  }

  void write_call(Draft& draft, const Threads& threads, const Routine& callee) {
    emit(Operation::call, 0, callee.entry);
    for (const Key& fitted : callee.exits) {
      effort_.spend(4 * threads.size());
      Threads next;
      for (const uint64_t thread : threads) {
        const Grammar::Step& step = step_of(thread);
        if (step.kind == Kind::call && std::ranges::binary_search(fitted, step.other)) {
          next.push_back(moved(thread, step.next));
        }
      }
      emit(Operation::jump, 0, label_for(draft, std::move(next)));
    }
  }

  void write_exit(Draft& draft, const Key& ended) {
    effort_.spend(draft.exits.size() + ended.size() * sizeof(uint64_t));
    const size_t exit = std::ranges::find(draft.exits, ended) - draft.exits.begin();
    if (exit == draft.exits.size()) draft.exits.push_back(ended);
    emit(Operation::leave, exit);
  }

  const Grammar& grammar_;
  Effort& effort_;
  Memo labels_;
  Memo routine_numbers_;
  std::vector<Routine> routines_;
  std::vector<uint16_t> addresses_ = {0};  // Of each label. Label 0 is for no target.
  std::vector<Instruction> code_;
};

}  // namespace

std::vector<std::byte> assemble(const Grammar& grammar, Node root) {
  return Assembler(grammar).file(root);
}

}  // namespace shears::schema
