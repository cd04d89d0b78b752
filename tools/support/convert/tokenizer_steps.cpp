#include "tools/support/convert/tokenizer_steps.h"

#include "runtime/text/spelling.h"
#include "tools/support/program/failure.h"

namespace shears {
namespace {

struct KnownSteps {
  const char* steps;  // As describe_steps() spells them.
  const char* pre_tokenizer;
  bool add_space = false;
};

constexpr KnownSteps kKnownSteps[] = {
    {"ByteLevel", "gpt-2"},
    {"Digits + ByteLevel", "smollm"},
    {"Split(Llama 3) + ByteLevel(no regex) + whole words", "llama-bpe"},
    {"NFC + Split(Qwen) + ByteLevel(no regex)", "qwen2"},
    {"Prepend + Replace + byte fallback", "default", true},
    {"Metaspace + byte fallback", "default", true},
    {"Metaspace(no prefix) + byte fallback", "default"},
    {"Replace + byte fallback", "default"},
    {"Replace + Split(at spaces) + byte fallback", "default"},  // None is left to split at.
};

std::string text_of(const JsonValue& value) { return value.is_string() ? value.string() : ""; }

std::string split_options(const JsonValue& step) {
  const auto words_with = [](const std::string& digits) {
    return R"((?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\r\n\p{L}\p{N}]?\p{L}+|)" + digits +
           R"(| ?[^\s\p{L}\p{N}]+[\r\n]*|\s*[\r\n]+|\s+(?!\S)|\s+)";
  };
  if (text_of(step["pattern"]["String"]) == " ") return "(at spaces)";
  if (text_of(step["behavior"]) != "Isolated" || step["invert"].boolean(false)) return "";
  const std::string pattern = text_of(step["pattern"]["Regex"]);
  if (pattern == words_with(R"(\p{N}{1,3})")) return "(Llama 3)";
  return pattern == words_with(R"(\p{N})") ? "(Qwen)" : "";
}

// Those that tell it from other steps of its type.
std::string options_of(const JsonValue& step) {
  const std::string& type = step["type"].string();
  const auto unless = [](bool usual, const std::string& note) { return usual ? "" : note; };
  if (type == "Split") return split_options(step);
  if (type == "Digits") return unless(step["individual_digits"].boolean(false), "(in runs)");
  if (type == "Prepend") return unless(text_of(step["prepend"]) == kSpaceMark, "(other text)");
  if (type == "Replace") {
    return unless(
        text_of(step["pattern"]["String"]) == " " && text_of(step["content"]) == kSpaceMark,
        "(other text)");
  }
  if (type == "Metaspace") {
    return unless(text_of(step["prepend_scheme"]) != "never", "(no prefix)") +
           unless(!step["split"].boolean(true), "(split)");
  }
  if (type != "ByteLevel") return "";
  return unless(!step["add_prefix_space"].boolean(true), "(prefix space)") +
         unless(step["use_regex"].boolean(true), "(no regex)");
}

std::string describe_steps(const JsonValue& tokenizer) {
  std::string text;
  const auto add = [&](const std::string& step) { text += (text.empty() ? "" : " + ") + step; };
  for (const auto& [stage, list] :
       {std::pair("normalizer", "normalizers"), std::pair("pre_tokenizer", "pretokenizers")}) {
    for (const JsonValue& step : steps_of(tokenizer[stage], list)) {
      add(step["type"].string() + options_of(step));
    }
  }
  if (tokenizer["model"]["ignore_merges"].boolean(false)) add("whole words");
  if (tokenizer["model"]["byte_fallback"].boolean(false)) add("byte fallback");
  return text;
}

}  // namespace

std::vector<JsonValue> steps_of(const JsonValue& stage, const std::string& list) {
  if (stage.is_null()) return {};
  return stage["type"].string() == "Sequence" ? stage[list].elements() : std::vector{stage};
}

TokenizerKind recognise_tokenizer(const JsonValue& tokenizer) {
  const JsonValue model = tokenizer["model"];
  model["type"].require(R"("BPE")", "tokenizers other than BPE");
  model["dropout"].require("0", "BPE dropout");
  model["continuing_subword_prefix"].require(R"("")", "subword prefixes");
  model["end_of_word_suffix"].require(R"("")", "word suffixes");

  const std::string steps = describe_steps(tokenizer);
  for (const KnownSteps& known : kKnownSteps) {
    if (steps != known.steps) continue;
    return {known.pre_tokenizer, model["byte_fallback"].boolean(false), known.add_space};
  }
  throw Failure(tokenizer.source() + ": its steps are '" + Printable(steps).c_str() +
                "'; Shears has those of GPT-2, SmolLM, Llama 2 and 3, Mistral, Qwen and Gemma");
}

}  // namespace shears
