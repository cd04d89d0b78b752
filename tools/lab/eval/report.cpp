#include "tools/lab/eval/report.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <cstdio>
#include <nlohmann/json.hpp>

#include "tools/support/files/json.h"
#include "tools/support/program/console.h"

namespace shears {
namespace {

using Json = nlohmann::ordered_json;

// Multiple choice

const char* metric_name(bool normalized) { return normalized ? "acc_norm" : "acc"; }

Json to_json(const PairedScore& score) {
  return {{"budget", score.accuracy()},
          {"full", score.full_accuracy()},
          {"difference", score.difference()},
          {"interval", {score.interval().low, score.interval().high}},
          {"agreement", score.agreement()}};
}

void print_score(const Task& task, bool normalized, const PairedScore& score) {
  std::printf("%-9s %5.1f%%  %5.1f%%  %+10.1f  %+6.1f to %+6.1f  %10.1f%%%s\n",
              metric_name(normalized), 100 * score.accuracy(), 100 * score.full_accuracy(),
              100 * score.difference(), 100 * score.interval().low, 100 * score.interval().high,
              100 * score.agreement(), normalized == task.normalized ? "  (headline)" : "");
}

// Recall

constexpr size_t kDepthBands = 5;

struct Hits {
  size_t hits = 0;
  size_t cases = 0;

  void add(bool hit) {
    hits += hit ? 1 : 0;
    ++cases;
  }
  std::string text() const {
    return cases == 0 ? "-" : std::to_string(hits) + "/" + std::to_string(cases);
  }
};

struct Tally {
  Tally(const RecallRow& row, std::span<const Answer> replies) {
    double seconds = 0;
    for (size_t i = 0; i < replies.size(); ++i) {
      all.add(replies[i].hit);
      bands.at(static_cast<size_t>(row.depths[i] * kDepthBands)).add(replies[i].hit);
      speed += static_cast<double>(replies[i].prompt_tokens);
      seconds += replies[i].prompt_seconds;
    }
    speed /= seconds;
  }

  Hits all;
  std::array<Hits, kDepthBands> bands;
  double speed = 0;  // Prompt tokens a second.
};

Json to_json(const RecallRow& row, std::span<const Answer> replies) {
  if (replies.empty()) return nullptr;
  const Tally tally(row, replies);
  Json json = {
      {"hits", tally.all.hits},
      {"recall", static_cast<double>(tally.all.hits) / static_cast<double>(replies.size())},
      {"prompt_tps", tally.speed}};
  for (const Hits& band : tally.bands) {
    json["by_depth"].push_back({{"hits", band.hits}, {"cases", band.cases}});
  }
  for (size_t i = 0; i < replies.size(); ++i) {
    json["replies"].push_back({{"depth", row.depths[i]},
                               {"answer", row.facts[i].answer},
                               {"text", replies[i].text},
                               {"hit", replies[i].hit},
                               {"prompt_tokens", replies[i].prompt_tokens}});
  }
  return json;
}

Json to_json(const RecallRow& row) {
  return {
      {"facts", row.kind->name},
      {"length", row.length},
      {"slots", row.size.slots},
      {"kv_bytes", row.size.kv_bytes},
      {"slot_share", row.size.slots / static_cast<double>(row.length)},
      {"kv_share", static_cast<double>(row.size.kv_bytes) / static_cast<double>(row.full_kv_bytes)},
      {"raised", row.raised},
      {"budget", to_json(row, row.replies)},
      {"full", to_json(row, row.full_replies)}};
}

void print_line(const RecallRow& row, std::span<const Answer> replies, const std::string& slots,
                uint64_t kv_bytes) {
  if (replies.empty()) return;
  const Tally tally(row, replies);
  std::printf("%-8s %7zu %7s %11s %8s", std::string(row.kind->name).c_str(), row.length,
              slots.c_str(), SizeText(kv_bytes).c_str(), tally.all.text().c_str());
  for (const Hits& band : tally.bands) std::printf(" %7s", band.text().c_str());
  std::printf(" %9.0f\n", tally.speed);
}

}  // namespace

std::string as_json(const Task& task, const ChoiceOptions& options, const ChoiceResult& result) {
  const Json object = {{"task", task.name},
                       {"items", result.items},
                       {"shots", options.shots},
                       {"chance", result.chance},
                       {"headline", metric_name(task.normalized)},
                       {metric_name(false), to_json(result.plain)},
                       {metric_name(true), to_json(result.normalized)},
                       {"prompt_tokens", result.tokens},
                       {"slots", result.slots},
                       {"slot_share", result.slot_share},
                       {"kv_share", result.kv_share},
                       {"raised_items", result.raised_items}};
  return dump_json(object);
}

void print_table(const Task& task, const ChoiceOptions& options, const ChoiceResult& result) {
  std::printf("%s: %zu items, %zu-shot; chance is %.1f%%\n\n", std::string(task.name).c_str(),
              result.items, options.shots, 100 * result.chance);
  std::puts("          Budget    Full  Difference      95% interval  Same answer");
  print_score(task, false, result.plain);
  print_score(task, true, result.normalized);
  std::printf(
      "\nThe mean prompt has %.0f tokens and gets %.0f slots: %.1f%% of its tokens, and %.1f%% of "
      "its f16 KV bytes.\n",
      result.tokens, result.slots, 100 * result.slot_share, 100 * result.kv_share);
  if (result.raised_items > 0) {
    std::printf("%zu items got more than their share, which was below the minimum budget.\n",
                result.raised_items);
  }
}

std::string as_json(const RecallOptions& options, std::span<const RecallRow> rows) {
  Json object = {{"task", "recall"},
                 {"ask", options.in_passing ? "passing" : "after"},
                 {"cases", options.cases},
                 {"distractors", options.distractors}};
  for (const RecallRow& row : rows) object["results"].push_back(to_json(row));
  return dump_json(object);
}

void print_table(const RecallOptions& options, std::span<const RecallRow> rows) {
  std::printf("recall: asked %s, with %zu distractors; hits in all, and by the fact's depth\n\n",
              options.in_passing ? "in passing" : "only afterwards", options.distractors);
  std::printf("Facts     Length   Slots          KV     Hits");
  for (size_t band = 1; band <= kDepthBands; ++band) {
    std::printf(" to %3zu%%", 100 * band / kDepthBands);
  }
  std::puts("  Tokens/s");
  for (const RecallRow& row : rows) {
    print_line(row, row.replies, std::to_string(std::lround(row.size.slots)), row.size.kv_bytes);
    print_line(row, row.full_replies, "full", row.full_kv_bytes);
  }
  if (std::ranges::any_of(rows, &RecallRow::raised)) {
    std::puts("\nA share was below the minimum budget, which was used in its place.");
  }
}

std::string as_json(const std::string& task, std::span<const AnswerRow> rows) {
  Json object = {{"task", task}};
  for (const AnswerRow& row : rows) {
    Json result = {{"name", row.name},
                   {"tokens", row.tokens},
                   {"questions", row.replies.size()},
                   {"right", row.right()}};
    for (const AnswerRow::Reply& reply : row.replies) {
      result["replies"].push_back({{"question", reply.question},
                                   {"text", reply.text},
                                   {"right", reply.is_right},
                                   {"recalled_tokens", reply.recalled_tokens}});
    }
    object["results"].push_back(std::move(result));
  }
  return dump_json(object);
}

void print_table(const std::string& task, std::span<const AnswerRow> rows) {
  std::printf("%s: each question is asked only afterwards\n\n", task.c_str());
  std::puts("           Tokens before  Questions  Right  Mean tokens recalled");
  for (const AnswerRow& row : rows) {
    uint64_t recalled = 0;
    for (const AnswerRow::Reply& reply : row.replies) recalled += reply.recalled_tokens;
    std::printf("%-10s %13ju %10zu %6zu %21ju\n", row.name.c_str(), uintmax_t{row.tokens},
                row.replies.size(), row.right(), uintmax_t{recalled / row.replies.size()});
  }
}

}  // namespace shears
