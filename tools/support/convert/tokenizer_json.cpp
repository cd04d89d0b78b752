#include "tools/support/convert/tokenizer_json.h"

#include <algorithm>
#include <optional>
#include <sstream>
#include <string>
#include <unordered_map>
#include <vector>

#include "runtime/text/vocabulary.h"
#include "tools/support/files/input_file.h"
#include "tools/support/program/failure.h"

namespace shears {
namespace {

// What a tokenizer.json does to a text before it merges.
struct KnownSteps {
  const char* steps;          // As describe_steps() spells them.
  const char* pre_tokenizer;  // The value of tokenizer.ggml.pre.
  bool add_space = false;
  std::optional<bool> whole_words{};  // Where the name implies otherwise.
  const char* family = "";  // If given, the row is only for a model_type that starts with it.
};

// The first that fits is the one.
constexpr KnownSteps kKnownSteps[] = {
    {.steps = "Split(Llama 3) + ByteLevel(no regex)", .pre_tokenizer = "lfm2", .family = "lfm2"},
    {.steps = "Replace + byte fallback", .pre_tokenizer = "gemma4", .family = "gemma4"},
    {.steps = "Replace + Split(at spaces) + byte fallback",
     .pre_tokenizer = "gemma4",
     .family = "gemma4"},
    {"ByteLevel", "gpt-2"},
    {"Digits + ByteLevel", "smollm"},
    {"Split(Llama 3) + ByteLevel(no regex) + whole words", "llama-bpe"},
    {"Split(Llama 3) + ByteLevel(no regex)", "dbrx"},
    {"Split(GPT-4o) + ByteLevel(no regex)", "gpt-4o"},
    {"Split(GPT-4o) + ByteLevel(no regex) + whole words", "gpt-4o", false, true},
    {"Split(Tekken) + ByteLevel(no regex) + whole words", "tekken"},
    {"Split(Tekken) + ByteLevel(no regex)", "tekken", false, false},
    {"NFC + Split(Qwen) + ByteLevel(no regex)", "qwen2"},
    {"NFC + Split(Qwen3.5) + ByteLevel(no regex)", "qwen35"},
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
  // Later models of LFM2.5 spell Llama 3's pattern so. It finds the same words.
  constexpr const char* kShortLlama3Words =
      R"('(?i:[sdmt]|ll|ve|re)|[^\r\n\p{L}\p{N}]?\p{L}+|\p{N}{1,3})"
      R"(| ?[^\s\p{L}\p{N}]+[\r\n]*|\s*[\r\n]|\s+(?!\S)|\s)";
  constexpr const char* kQwen35Words =
      R"((?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\r\n\p{L}\p{N}]?[\p{L}\p{M}]+|\p{N})"
      R"(| ?[^\s\p{L}\p{M}\p{N}]+[\r\n]*|\s*[\r\n]+|\s+(?!\S)|\s+)";
  const auto words_by_case = [](const std::string& ending, const std::string& digits) {
    const std::string lead = R"([^\r\n\p{L}\p{N}]?)";
    const std::string capital = R"([\p{Lu}\p{Lt}\p{Lm}\p{Lo}\p{M}])";
    const std::string small = R"([\p{Ll}\p{Lm}\p{Lo}\p{M}])";
    return lead + capital + "*" + small + "+" + ending + "|" + lead + capital + "+" + small + "*" +
           ending + "|" + digits + R"(| ?[^\s\p{L}\p{N}]+[\r\n/]*|\s*[\r\n]+|\s+(?!\S)|\s+)";
  };
  if (text_of(step["pattern"]["String"]) == " ") return "(at spaces)";
  // These patterns leave nothing between their matches, so removing that isolates them too.
  const std::string behavior = text_of(step["behavior"]);
  if (behavior != (step["invert"].boolean(false) ? "Removed" : "Isolated")) return "";
  const std::string pattern = text_of(step["pattern"]["Regex"]);
  if (pattern == words_by_case("(?i:'s|'t|'re|'ve|'m|'ll|'d)?", R"(\p{N}{1,3})")) return "(GPT-4o)";
  if (pattern == words_by_case("", R"(\p{N})")) return "(Tekken)";
  if (pattern == words_with(R"(\p{N}{1,3})") || pattern == kShortLlama3Words) return "(Llama 3)";
  if (pattern == kQwen35Words) return "(Qwen3.5)";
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

// A stage of the tokenizer is absent, one step, or a Sequence whose `list` holds the steps.
std::vector<JsonValue> steps_of(const JsonValue& stage, const std::string& list) {
  if (stage.is_null()) return {};
  return stage["type"].string() == "Sequence" ? stage[list].elements() : std::vector{stage};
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

// Throws a Failure unless Shears has the same steps.
const KnownSteps& recognise_tokenizer(const JsonValue& tokenizer, const std::string& model_type) {
  const JsonValue model = tokenizer["model"];
  model["type"].require(R"("BPE")", "tokenizers other than BPE");
  model["dropout"].require("0", "BPE dropout");
  model["continuing_subword_prefix"].require(R"("")", "subword prefixes");
  model["end_of_word_suffix"].require(R"("")", "word suffixes");

  const std::string steps = describe_steps(tokenizer);
  for (const KnownSteps& known : kKnownSteps) {
    if (steps == known.steps && model_type.starts_with(known.family)) return known;
  }
  throw Failure(tokenizer.source() + ": its steps are '" + Printable(steps).c_str() +
                "'; Shears has those of GPT-2, SmolLM, Llama 2 and 3, Mistral, Qwen, Gemma, "
                "Granite, Phi and LFM2");
}

namespace fs = std::filesystem;

uint32_t read_id(const JsonValue& id, const VocabularySpec& vocabulary) {
  const size_t size = vocabulary.tokens.size();
  if (id.integer() >= size)
    id.refuse("expected an id below the model's vocab_size of " + std::to_string(size));
  return static_cast<uint32_t>(id.integer());
}

void read_tokens(const JsonValue& ids, VocabularySpec& vocabulary) {
  for (const std::string& text : ids.keys()) {
    VocabularySpec::Entry& entry = vocabulary.tokens[read_id(ids[text], vocabulary)];
    if (entry.type != GgufTokenType::unused) ids[text].refuse("another token has that id");
    entry = {text, GgufTokenType::normal};
  }
}

void read_added_tokens(const JsonValue& added, VocabularySpec& vocabulary) {
  if (added.is_null()) return;
  for (const JsonValue& token : added.elements(limits::kVocabulary)) {
    // The model has no row for such a one, as Gemma's text model has none for an image.
    if (token["id"].integer() >= vocabulary.tokens.size()) continue;
    token["single_word"].require("false", "tokens that match only as a word of their own");
    const auto strips = static_cast<uint8_t>((token["lstrip"].boolean(false) ? kStripsLeft : 0) |
                                             (token["rstrip"].boolean(false) ? kStripsRight : 0));
    const std::string text = token["content"].string();
    // Some models leave their turn markers unflagged, and a user's text must not forge one.
    const bool control =
        token["special"].boolean(false) || (text.starts_with("<|") && text.ends_with("|>"));
    vocabulary.tokens[read_id(token["id"], vocabulary)] = {
        text, control ? GgufTokenType::control : GgufTokenType::user_defined, strips};
  }
}

// It is spelled "left right" or ["left", "right"].
std::string read_merge(const JsonValue& merge) {
  std::string text;
  if (merge.is_string()) {
    text = merge.string();
  } else if (const std::vector<JsonValue> pair = merge.elements(); pair.size() == 2) {
    text = pair[0].string() + " " + pair[1].string();
  }
  if (std::ranges::count(text, ' ') != 1) merge.refuse("expected two tokens without spaces");
  return text;
}

void mark_sentence_piece_tokens(VocabularySpec& vocabulary) {
  for (auto& [text, type, strips] : vocabulary.tokens) {
    if (type == GgufTokenType::normal && decode_byte_name(text)) type = GgufTokenType::byte;
    // Other readers print an added token as it stands.
    if (type == GgufTokenType::user_defined) {
      text.resize(decode_spelling(Spelling::sentence_piece, std::string(text), text.data()));
    }
  }
}

void show_gemma4_markers(VocabularySpec& vocabulary) {
  for (VocabularySpec::Entry& token : vocabulary.tokens) {
    if (token.type == GgufTokenType::control &&
        std::ranges::count(kShownMarkersOfGemma4, token.text) > 0) {
      token.type = GgufTokenType::user_defined;
    }
  }
}

// GGUF orders SentencePiece's merges by a score of the token that each makes.
void turn_merges_into_scores(VocabularySpec& vocabulary) {
  constexpr float kNeverMade = -1e9F;
  std::unordered_map<std::string, size_t> ranks;
  for (std::string& merge : vocabulary.merges) {
    ranks.try_emplace(merge.erase(merge.find(' '), 1), ranks.size());
  }
  vocabulary.merges.clear();
  for (const VocabularySpec::Entry& token : vocabulary.tokens) {
    const auto found = ranks.find(token.text);
    vocabulary.scores.push_back(found == ranks.end() ? kNeverMade
                                                     : -static_cast<float>(found->second));
  }
}

void read_tokenizer_json(const JsonValue& tokenizer, const JsonValue& config,
                         VocabularySpec& vocabulary) {
  const KnownSteps& kind = recognise_tokenizer(tokenizer, text_of(config["model_type"]));
  vocabulary.pre_tokenizer = kind.pre_tokenizer;
  vocabulary.whole_words = kind.whole_words;
  vocabulary.add_space = kind.add_space;
  read_tokens(tokenizer["model"]["vocab"], vocabulary);
  read_added_tokens(tokenizer["added_tokens"], vocabulary);
  for (const JsonValue& merge : tokenizer["model"]["merges"].elements(limits::kMerges)) {
    vocabulary.merges.push_back(read_merge(merge));
  }
  if (!tokenizer["model"]["byte_fallback"].boolean(false)) return;
  vocabulary.pre_tokenizer == VocabularySpec::kGemma4 ? show_gemma4_markers(vocabulary)
                                                      : turn_merges_into_scores(vocabulary);
  mark_sentence_piece_tokens(vocabulary);
}

// These two files say nothing of how words are cut, so they serve only for GPT-2's own tokenizer.
bool has_gpt2_files(const fs::path& folder, const JsonValue& config) {
  const std::string type = config["model_type"].string();
  return (type == "gpt2" || type == "opt") && is_present(folder / "vocab.json");
}

void read_gpt2_files(const fs::path& folder, const JsonValue& settings,
                     VocabularySpec& vocabulary) {
  settings["add_prefix_space"].require("false", "a space before a text for this tokenizer");
  vocabulary.pre_tokenizer = "gpt-2";
  read_tokens(JsonValue::read(folder / "vocab.json"), vocabulary);
  std::istringstream lines(read_text_file(folder / "merges.txt"));
  for (std::string line; std::getline(lines, line);) {
    line.erase(line.find_last_not_of(" \t") + 1);
    if (!line.empty() && !line.starts_with("#version")) vocabulary.merges.push_back(line);
  }
}

// `name` is a token's text, or an object with it as the content.
std::optional<uint32_t> find_token(const JsonValue& name, const VocabularySpec& vocabulary,
                                   bool needed = true) {
  if (name.is_null()) return {};
  const std::string text = name.is_string() ? name.string() : name["content"].string();
  if (text.empty()) return {};
  const auto found = std::ranges::find(vocabulary.tokens, text, &VocabularySpec::Entry::text);
  if (found != vocabulary.tokens.end())
    return static_cast<uint32_t>(found - vocabulary.tokens.begin());
  if (needed) name.refuse("the tokenizer has no such token within the model's vocab_size");
  return {};
}

void read_named_tokens(const fs::path& folder, const JsonValue& settings,
                       VocabularySpec& vocabulary) {
  const JsonValue names = JsonValue::read_optional(folder / "special_tokens_map.json");
  const auto find = [&](const char* key, bool needed = true) {
    return find_token(settings[key].otherwise(names[key]), vocabulary, needed);
  };
  vocabulary.bos = find("bos_token");
  vocabulary.eos = find("eos_token");
  vocabulary.unknown = find("unk_token");
  vocabulary.padding = find("pad_token", /*needed=*/false);
}

// `ids` is null, one id or a list.
void read_end_tokens(const JsonValue& ids, VocabularySpec& vocabulary) {
  if (ids.is_null()) return;
  std::vector<uint32_t>& others = vocabulary.other_end_tokens;
  for (const JsonValue& value : ids.is_array() ? ids.elements() : std::vector{ids}) {
    const uint32_t id = read_id(value, vocabulary);
    if (!vocabulary.eos) vocabulary.eos = id;
    if (id != vocabulary.eos && std::ranges::count(others, id) == 0) others.push_back(id);
  }
  if (others.size() >= limits::kEndTokens) {
    ids.refuse("the limit is " + std::to_string(limits::kEndTokens) +
               " tokens that end generation");
  }
}

// A template says what surrounds a text, and overrides add_bos_token.
void read_post_processor(const JsonValue& stage, VocabularySpec& vocabulary) {
  for (const JsonValue& step : steps_of(stage, "processors")) {
    if (step["type"].string() == "ByteLevel") continue;
    step["type"].require(R"("TemplateProcessing")", "this post-processor");
    const std::vector<JsonValue> parts = step["single"].elements();
    if (parts.empty() || parts.size() > 2 || parts.back()["Sequence"].is_null()) {
      step["single"].refuse("Shears can only put one token in front of a text");
    }
    vocabulary.add_bos = parts.size() == 2;
    if (vocabulary.add_bos) vocabulary.bos = find_token(parts[0]["SpecialToken"]["id"], vocabulary);
  }
}

std::string read_chat_template(const fs::path& folder, const JsonValue& settings) {
  if (const fs::path path = folder / "chat_template.jinja"; is_present(path))
    return read_text_file(path);
  const JsonValue value = settings["chat_template"];
  if (!value.is_array()) return value.is_null() ? "" : value.string();
  for (const JsonValue& named : value.elements()) {
    if (named["name"].string() == "default") return named["template"].string();
  }
  value.refuse("expected a template named 'default'");
}

}  // namespace

VocabularySpec read_tokenizer(const fs::path& folder, const JsonValue& config, size_t size) {
  const bool has_json = is_present(folder / "tokenizer.json");
  if (!has_json && !has_gpt2_files(folder, config)) {
    throw Failure(folder.string() +
                  ": it has no tokenizer.json; download it, or make it with the tokenizer's "
                  "save_pretrained() in transformers");
  }
  const JsonValue tokenizer = JsonValue::read_optional(folder / "tokenizer.json");
  const JsonValue settings = JsonValue::read_optional(folder / "tokenizer_config.json");
  const JsonValue generation = JsonValue::read_optional(folder / "generation_config.json");

  VocabularySpec vocabulary;
  vocabulary.tokens.resize(size);
  has_json ? read_tokenizer_json(tokenizer, config, vocabulary)
           : read_gpt2_files(folder, settings, vocabulary);
  read_named_tokens(folder, settings, vocabulary);
  if (!vocabulary.bos && !config["bos_token_id"].is_null()) {
    vocabulary.bos = read_id(config["bos_token_id"], vocabulary);
  }
  read_end_tokens(generation["eos_token_id"].otherwise(config["eos_token_id"]), vocabulary);
  for (const std::optional<uint32_t> id : {vocabulary.bos, vocabulary.eos, vocabulary.padding}) {
    if (id && !has_json) vocabulary.tokens[*id].type = GgufTokenType::control;
  }
  vocabulary.add_bos = settings["add_bos_token"].boolean(false);
  read_post_processor(tokenizer["post_processor"], vocabulary);
  // Gemma 4 needs its BOS, though its tokenizer may leave that to the chat template.
  if (vocabulary.pre_tokenizer == VocabularySpec::kGemma4 && vocabulary.bos)
    vocabulary.add_bos = true;
  vocabulary.chat_template = read_chat_template(folder, settings);
  return vocabulary;
}

}  // namespace shears
