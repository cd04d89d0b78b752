// shears plan: the memory that a model and its options need, without taking it.
#include <cstdio>
#include <map>
#include <memory>
#include <nlohmann/json.hpp>

#include "tools/cli/prompt_flags.h"
#include "tools/lab/commands.h"
#include "tools/lab/measure/loaded_engine.h"
#include "tools/lab/measure/sample.h"
#include "tools/server/serve_flags.h"
#include "tools/support/files/json.h"
#include "tools/support/program/console.h"

namespace shears {
namespace {

struct CategoryText {
  const char* key;
  const char* label;
};

// Indexed by Category.
constexpr CategoryText kCategoryTexts[kCategories] = {{"weights", "Weights"},
                                                      {"tokenizer", "Tokenizer"},
                                                      {"activations", "Activations"},
                                                      {"scratch", "Scratch"},
                                                      {"text", "Text buffers"},
                                                      {"kv", "KV cache"},
                                                      {"sampling", "Logits and sampler"},
                                                      {"profile", "The profile's tables"},
                                                      {"history", "History"},
                                                      {"checkpoint", "Checkpoint"},
                                                      {"recurrent", "Recurrent state"}};

struct PlanReport {
  const Shape& shape;
  Budget budget;
  Footprint needs;

  // What a runtime that never evicts takes for the trained context, in f16.
  uint64_t full_bytes() const { return full_kv_bytes(shape, shape.trained_context); }
};

const char* sharing_of(const Budget& budget) {
  if (budget.is_pool()) return budget.profile() ? "calibrated" : "none";
  const CacheOptions& options = budget.shares().options();
  return options.profile ? "calibrated" : options.late ? "late" : "uniform";
}

void print_plan_json(const PlanReport& report) {
  const Plan& plan = report.needs.plan;
  nlohmann::ordered_json json = {
      {"weights_bytes", plan.bytes(Category::weights) + plan.mapped_bytes},
      {"kv_bytes", plan.bytes(Category::kv)},
      {"history_bytes", plan.bytes(Category::history)},
      {"checkpoint_bytes", plan.bytes(Category::checkpoint)},
      {"recurrent_bytes", plan.bytes(Category::recurrent)},
      {"block_bytes", plan.block_bytes},
      {"mapped_bytes", plan.mapped_bytes},
      {"program_bytes", report.needs.program_bytes},
      {"total_bytes", report.needs.total_bytes()},
      {"full_kv_bytes", report.full_bytes()},
      {"mean_slots", report.budget.mean_slots()},
      {"held_tokens", report.budget.mean_coarse_slots()},
      {"pool", report.budget.is_pool()},
      {"profile", sharing_of(report.budget)},
      {"horizon", std::max(report.budget.pool().max_slots, report.budget.shares().horizon())},
      {"lossless_tokens", report.budget.lossless_tokens()},
      {"pinnable_tokens", report.budget.pinnable()}};
  for (size_t i = 0; i < kCategories; ++i)
    json["block"][kCategoryTexts[i].key] = plan.categories[i];
  for (size_t layer = 0; layer < report.shape.layers; ++layer) {
    for (const char* table : {"slots", "key_types", "value_types"}) {
      json[table][layer] = nlohmann::ordered_json::array();
    }
    for (size_t head = 0; head < report.shape.layer(layer).own_kv_heads(); ++head) {
      const BankLayout layout = report.budget.layout(layer, head);
      json["slots"][layer][head] = layout.slots;
      json["key_types"][layer][head] = format_of(layout.key_type).name;
      json["value_types"][layer][head] = format_of(layout.value_type).name;
    }
  }
  std::puts(dump_json(json).c_str());
}

void print_plan_row(int indent, const char* label, uint64_t bytes) {
  std::printf("%*s%-*s%12s\n", indent, "", 30 - indent, label, SizeText(bytes).c_str());
}

void print_heads(const PlanReport& report) {
  const Budget& budget = report.budget;
  std::printf("\nThe %zu x %zu KV heads have ", report.shape.cached_layers(),
              report.shape.kv_heads);
  if (budget.is_pool()) {
    std::printf("a pool of %zu precise slots %s, shared as they need it (%s).\n",
                budget.mean_slots(), report.shape.window ? "on average" : "each",
                budget.profile() ? "calibrated" : "with no profile");
  } else if (budget.min_slots() == budget.max_slots()) {
    std::printf("%zu slots each.\n", budget.max_slots());
  } else {
    std::printf("from %zu to %zu slots, %zu on average (%s", budget.min_slots(), budget.max_slots(),
                budget.mean_slots(), sharing_of(budget));
    if (budget.shares().horizon() > 0) std::printf(" for %zu tokens", budget.shares().horizon());
    std::puts(").");
  }
  std::map<std::pair<SlotType, SlotType>, size_t> heads_by_types;
  for (size_t head = 0; head < report.shape.all_kv_heads(); ++head) {
    const BankLayout layout = budget.layout(head);
    ++heads_by_types[{layout.key_type, layout.value_type}];
  }
  for (const auto& [types, heads] : heads_by_types) {
    std::printf("%6zu heads with %s keys and %s values\n", heads, format_of(types.first).name,
                format_of(types.second).name);
  }
}

void print_plan_table(const PlanReport& report) {
  const Plan& plan = report.needs.plan;
  print_plan_row(0, "The block, taken once", plan.block_bytes);
  for (size_t i = 0; i < kCategories; ++i) {
    if (static_cast<Category>(i) == Category::recurrent && plan.categories[i] == 0) continue;
    print_plan_row(2, kCategoryTexts[i].label, plan.categories[i]);
  }
  print_plan_row(0, "Weights left in the file", plan.mapped_bytes);
  print_plan_row(0, "Code, stacks and buffers", report.needs.program_bytes);
  print_plan_row(0, "Peak memory, at most", report.needs.total_bytes());

  print_heads(report);
  const Budget& budget = report.budget;
  const Shape& shape = report.shape;
  if (shape.cached_layers() < shape.layers) {
    std::printf("The other %zu layers %s.\n", shape.layers - shape.cached_layers(),
                shape.shared_layers > 0 ? "read the same keys and values"
                                        : "are recurrent, with a state of one size");
  }
  if (shape.window) {
    std::printf("In %zu layers the model itself sees only the last %zu tokens.\n",
                shape.windowed_layers(), *shape.window);
  }
  if (shape.max_positions() <= budget.lossless_tokens()) {
    std::printf("Nothing is evicted, and the model's learned positions end at %zu tokens.\n",
                shape.trained_context);
  } else if (budget.holds_all_windows()) {
    std::puts("Every head holds its whole window, so no policy is needed.");
  } else if (budget.policy().evicts()) {
    std::printf("Nothing is lost up to %zu tokens. ", budget.lossless_tokens());
    if (budget.pool().has_codes) {
      std::printf("Older ones then become coarse, so that about %zu fit.\n",
                  budget.mean_coarse_slots());
    }
    std::printf(
        "Then the policy %s evicts, %s.\n", std::string(budget.policy().name).c_str(),
        shape.has_learned_positions() ? "until the model's learned positions end" : "without end");
  } else {
    std::printf("Nothing is evicted, so a text stops at %zu tokens.\n", budget.lossless_tokens());
  }
  std::printf("A full f16 cache for the trained %zu tokens would take %s, %.1f times this one.\n",
              report.shape.trained_context, SizeText(report.full_bytes()).c_str(),
              static_cast<double>(report.full_bytes()) / static_cast<double>(budget.bytes()));
}

struct PlanFlags {
  bool json = false;
  std::optional<size_t> parallel;
  Capacity server;
  EngineFlags engine;
  PromptFlags prompt;
};

Needs needs_of(const PlanFlags& given, const Model& model) {
  if (!given.parallel || given.prompt.by_lines()) {
    return given.prompt.needs(to_handle(model), given.parallel);
  }
  Capacity server = given.server;
  server.parallel = *given.parallel;
  return server.needs(given.prompt.request.turns);
}

Action declare_plan(Flags& flags) {
  const auto given = std::make_shared<PlanFlags>();
  flags.toggle("--json", given->json, "Print the memory plan as one JSON object");
  flags.count("-np,--parallel", given->parallel, 1, limits::kConversations,
              "Plan for shears serve --parallel N. With --lines, plan for decoding N lines in "
              "parallel instead");
  flags.section("With --parallel, as for shears serve");
  given->server.declare_requests(flags);
  given->engine.declare(flags);
  given->prompt.declare(flags);
  // They change nothing here, but a command line of `run` may have them.
  given->prompt.request.declare_sampling(flags);
  return [given] {
    given->prompt.settle();
    const Model model = open_model(given->engine.model_name());
    const Needs needs = needs_of(*given, model);
    shears_resolution resolution;
    const EngineOptions options = resolved_options(given->engine, model, needs, resolution);
    const Plan plan = unwrap(Runtime::plan(model, options));
    const PlanReport report{model.shape(),
                            unwrap(Budget::split(model.shape(), options.cache)),
                            {plan, resolution.memory_bytes - plan.block_bytes - plan.mapped_bytes}};
    given->json ? print_plan_json(report) : print_plan_table(report);
  };
}

}  // namespace

const Command kPlanCommand{
    "plan", "Show the memory that a model needs, without allocating it",
    "Shows the memory that `shears run` would use with the same options. The total includes\n"
    "room for the system prompt and any questions. It does not depend on the length of the\n"
    "document or of the reply.\n\n"
    "  shears plan -c 2048\n"
    "  shears plan --memory 512M --isa neon -t 4",
    declare_plan};

}  // namespace shears
