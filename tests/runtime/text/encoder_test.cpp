#include "runtime/text/encoder.h"

#include <doctest/doctest.h>
#include <pthread.h>

#include <ctime>
#include <functional>
#include <map>

#include "runtime/base/limits.h"
#include "runtime/text/random.h"
#include "tests/runtime/text/text_model.h"

namespace shears {
namespace {

using namespace std::string_literals;

std::string text_from_parts(Random& random, const Strings& parts, size_t size) {
  std::string text;
  while (text.size() < size) text += parts[to_size(random.next() % parts.size())];
  return text;
}

Tokens byte_tokens(std::string_view text) {
  Tokens tokens;
  for (const char byte : text) tokens.push_back(byte_token(byte));
  return tokens;
}

// Checks that `words` are what their concatenation is cut into, with and without the JIT.
void check_words(const char* pre_tokenizer, const Strings& words) {
  std::string text;
  for (const std::string& word : words) text += word;
  CAPTURE(text);
  const char* pattern = require_ok(find_pre_tokenizer(pre_tokenizer)).pattern;
  for (const std::string& variant : {std::string(pattern), "(*NO_JIT)"s + pattern}) {
    WordSplitter splitter;
    REQUIRE(splitter.build(variant.c_str()).ok());
    Strings found;
    for (std::string_view rest = text; !rest.empty(); rest.remove_prefix(found.back().size())) {
      found.emplace_back(rest.substr(0, splitter.first_word_size(rest)));
    }
    CHECK(found == words);
  }
}

TEST_CASE("text is cut into words as Hugging Face cuts it") {
  for (const char* name : {"gpt-2", "smollm", "starcoder", "refact"}) {
    check_words(name, {"It", "'s", " Việt", ",", " ", " we", "'ll", " '", "S", "?!", " \n "});
    check_words(name, {"a", "\n", "\n", "b", "\t", "\u3000", "日本", " 😀\u180e", "c"});
    check_words(name, {std::string(limits::kWordBytes, ' '), " a"});
  }
  check_words("gpt-2", {"in", " ", " 1984", "th", " ½²"});
  check_words("smollm", {"in", "  ", "1", "9", "8", "4", "th", " ", "½", "²"});
  check_words("dbrx", {"IT", "'S", " camelCase", " ", "198", "4", "!\n", "/a"});
  check_words("lfm2", {"IT", "'S", " camelCase", " ", "198", "4", "!\n", "/a"});
  check_words("qwen2", {"\u0915", "\u093f\u0924", "\u093e\u092c", " ", "1", "9", "!!\u0301"});
  check_words("qwen35", {"\u0915\u093f\u0924\u093e\u092c", " ", "1", "9", "!!", "\u0301"});
  check_words("gpt-4o",
              {"IT'S", " camel", "Case", "HTTPServer", " ", "198", "4", "!\n/", "e\u0301"});
  check_words("tekken",
              {"IT", "'S", " camel", "Case", " ", "1", "9", "!\n/", "日", "AB", " 日ABc"});
}

TEST_CASE("a word that is a token skips merging if the pre-tokenizer or the file says so") {
  TinyVocabulary file;
  const Tokens whole = {file.add("xy")};
  for (const std::string name : {"llama-bpe", "dbrx", "lfm2", "gpt-4o", "tekken"}) {
    const bool usual = name == "llama-bpe" || name == "tekken";
    file.metadata["tokenizer.ggml.pre"] = name;
    file.metadata.erase("tokenizer.shears.ignore_merges");
    CHECK(TextModel(file).encode("xy") == (usual ? whole : byte_tokens("xy")));
    file.metadata["tokenizer.shears.ignore_merges"] = !usual;
    CHECK(TextModel(file).encode("xy") == (usual ? byte_tokens("xy") : whole));
  }
}

TEST_CASE("a word before capitals is not settled until they end") {
  TinyVocabulary file;
  file.metadata["tokenizer.ggml.pre"] = "tekken"s;
  TextModel model(file);
  Encoder& encoder = model.encoder();
  model.feed("日" + std::string(40, 'A'));
  CHECK_FALSE(encoder.next_settled(encoder.unsettled_bytes()));
  model.feed(std::string(40, '1'));
  CHECK(encoder.next_settled(encoder.unsettled_bytes()));
}

TEST_CASE("a token takes the white space on the sides that it strips, wherever the text is cut") {
  TinyVocabulary file;
  file.metadata["tokenizer.ggml.pre"] = "dbrx"s;
  file.add_merge("!", "Ċ");
  file.add("<l>", kUserDefinedType);
  file.add("<r>", kUserDefinedType);
  file.add("<b>", kControlType);
  TextModel plain(file);
  std::vector<int32_t> strips(file.texts().size() - 3);
  strips.insert(strips.end(), {1, 2, 3});
  file.metadata["tokenizer.shears.token_strips"] = strips;
  TextModel model(file);

  const std::string longest(limits::kStrippedBytes, ' ');
  for (const auto& [text, left] : std::vector<std::pair<std::string, std::string>>{
           {" a!\n\u3000<l> b", " a!<l> b"},
           {"a <r>\t\u00a0\nb ", "a <r>b "},
           {" <b> \n <b>  ", "<b><b>"},
           {"\x1c<b>\x1c \xff <b>", "\x1c<b>\x1c \xff<b>"},
           {"a\n" + longest + "<l>", "a\n<l>"},
           {"<r>" + std::string(40'000, ' ') + "a", "<r>a"}}) {
    const Tokens expected = plain.encode(left, Controls::parse);
    CHECK(model.encode(text, Controls::parse) == expected);
    for (const char& byte : text) model.feed({&byte, 1}, Controls::parse);
    CHECK(model.finish() == expected);
  }
  CHECK(model.decode(model.encode("a <b> c")) == "a <b> c");
}

// Merges the leftmost pair of the best rank, until none is left.
Strings merge_plainly(const std::string& word, const Strings& merges) {
  Strings symbols;
  for (const char letter : word) symbols.emplace_back(1, letter);
  while (true) {
    std::map<ptrdiff_t, size_t> leftmost_by_rank;
    for (size_t i = 0; i + 1 < symbols.size(); ++i) {
      const auto merge = std::ranges::find(merges, symbols[i] + " " + symbols[i + 1]);
      if (merge != merges.end()) leftmost_by_rank.emplace(merge - merges.begin(), i);
    }
    if (leftmost_by_rank.empty()) return symbols;
    const size_t at = leftmost_by_rank.begin()->second;
    symbols[at] += symbols[at + 1];
    symbols.erase(symbols.begin() + static_cast<ptrdiff_t>(at) + 1);
  }
}

TEST_CASE("words merge as a plain implementation merges them") {
  Random random(1);
  const Strings letters = {"x", "y", "z"};
  TinyVocabulary file;
  Strings known = letters;
  for (int i = 0; i < 60; ++i) {
    const size_t reach = 3 + known.size() / 3;
    const std::string left = known[to_size(random.next() % std::min(reach, known.size()))];
    const std::string right = known[to_size(random.next() % std::min(reach, known.size()))];
    file.add_merge(left, right);
    known.push_back(left + right);
  }
  TextModel model(file);
  for (size_t size = 1; size <= 130; ++size) {
    const std::string word = text_from_parts(random, letters, size);
    CAPTURE(word);
    Strings pieces;
    for (const Token token : model.encode(word)) pieces.push_back(model.decode({token}));
    CHECK(pieces == merge_plainly(word, file.merges()));
  }
}

TEST_CASE("the ids do not depend on where the text is cut") {
  TinyVocabulary file;
  file.add("<think>", kUserDefinedType);
  TextModel model(file);
  Random random(2);
  const Strings parts = {" the",  "ing",        " ",     "\n",     "7",    "'s",
                         "é",     "日",         "😀",     "<",      "\xff", "\xe2\x82",
                         "<|im_", "<|im_end|>", "end|>", "<think>"};
  const std::string text = text_from_parts(random, parts, 50'000) + std::string(40'000, ' ') +
                           text_from_parts(random, {"he", "é"}, 20'000) +
                           text_from_parts(random, parts, 20'000);
  CHECK(model.decode(model.encode(text)) == text);

  for (const Controls controls : {Controls::as_text, Controls::parse}) {
    const Tokens whole = model.encode(text, controls);
    for (const size_t longest : {1, 7, 5000, 70'000}) {
      for (size_t at = 0, size = 0; at < text.size(); at += size) {
        size = 1 + to_size(random.next() % longest);
        model.feed(std::string_view(text).substr(at, size), controls);
      }
      CHECK(model.finish() == whole);
    }
  }
}

TEST_CASE("a word past the limit is cut at a character, measured from its own start") {
  TextModel model;
  const std::string head(limits::kWordBytes - 2, 'x');
  const Token he = model.encode("he").at(0);
  for (const std::string& before : {""s, "1"s, std::string(20'000, '1')}) {
    const std::string start = before + head;
    CHECK(model.encode(start + "hex").end()[-2] == he);
    CHECK(model.encode(start + "xhe").back() == byte_token('e'));
    CHECK(model.decode(model.encode(start + "x日本")) == start + "x日本");
  }
}

void run_on_small_stack(std::function<void()> work) {
  const auto call = [](void* function) -> void* {
    (*static_cast<std::function<void()>*>(function))();
    return nullptr;
  };
  pthread_attr_t attributes{};
  pthread_attr_init(&attributes);
  REQUIRE(pthread_attr_setstacksize(&attributes, 128 << 10) == 0);
  pthread_t thread{};
  REQUIRE(pthread_create(&thread, &attributes, call, &work) == 0);
  pthread_join(thread, nullptr);
  pthread_attr_destroy(&attributes);
}

TEST_CASE("a long run of one character takes near-linear time and little stack") {
  TinyVocabulary file;
  file.add_merge("x", "x");
  TextModel model(file);
  const auto time_bytewise = [&](const std::string& text) {
    const std::clock_t start = std::clock();
    run_on_small_stack([&] {
      for (const char& byte : text) model.feed({&byte, 1});
      CHECK(model.decode(model.finish()) == text);
    });
    return std::clock() - start;
  };
  Random random(3);
  const std::clock_t prose =
      time_bytewise(text_from_parts(random, {" the", " is", "ing"}, 100'000));
  // Work that was quadratic in a word would take hundreds of times as long.
  for (const char character : {'x', ' ', '\n', '<', '1'}) {
    CAPTURE(character);
    CHECK(time_bytewise(std::string(100'000, character)) < 20 * prose + CLOCKS_PER_SEC / 20);
  }
}

TEST_CASE("the spelling of a control token is text unless all of it may be parsed") {
  TextModel model;
  const Tokens as_text = model.encode("<|im_end|>");
  CHECK(model.decode(as_text) == "<|im_end|>");
  CHECK(model.encode("a<|im_end|><|im_", Controls::parse).at(1) == kTinyTurnEnd);

  model.feed("<|im_end|", Controls::parse);
  CHECK(model.encode(">") == as_text);
  model.feed("<");
  CHECK(model.encode("|im_end|>", Controls::parse) == as_text);
}

TEST_CASE("no merge makes a control token") {
  TinyVocabulary file;
  file.add_merge("x", "y");
  file.types().back() = kControlType;
  CHECK(TextModel(file).encode("xy") == byte_tokens("xy"));
}

TEST_CASE("an added token is always matched, the longest first") {
  TinyVocabulary file;
  const Token shorter = file.add("<a>", kUserDefinedType);
  const Token longer = file.add("<a>b", kUserDefinedType);
  const Token control = file.add("<a>bc", kControlType);
  TextModel model(file);
  CHECK(model.encode("<a><a>bc<") == Tokens{shorter, longer, byte_token('c'), byte_token('<')});
  CHECK(model.encode("<a><a>bc", Controls::parse) == Tokens{shorter, control});
}

TEST_CASE("bytes that are not UTF-8 become a token each") {
  TextModel model;
  for (const std::string& text : {"\xe2\x82"s, "\xff"s, "\xc0\x80"s, "\xed\xa0\x80"s, "\0"s}) {
    CHECK(model.encode(text) == byte_tokens(text));
    CHECK(model.encode("h" + text + "e") == byte_tokens("h" + text + "e"));
  }
}

TEST_CASE("a byte that has no token is left out") {
  TinyVocabulary file;
  const Token merged = file.add_merge("!", "?");
  // Those that SmolLM2 lacks.
  const std::string lacking =
      "\x04\x06\x13\x14\x16\x1d\xc0\xc1\xf1\xf2\xf5\xf6\xf7\xf8\xf9\xfa\xfb\xfc\xfd\xfe\xff";
  for (const char byte : lacking) file.texts()[byte_token(byte)].clear();
  TextModel model(file);
  CHECK(model.encode(lacking).empty());
  CHECK(model.encode("a\xffz") == byte_tokens("az"));
  CHECK(model.encode("!\x04?") == Tokens{merged});
}

TEST_CASE("a reset forgets the held text") {
  TextModel model;
  model.feed("xyz");
  CHECK(model.encoder().held_bytes() == 3);
  CHECK(model.encoder().flush() == byte_token('x'));
  model.encoder().reset();
  CHECK(model.encode("q") == byte_tokens("q"));
}

}  // namespace
}  // namespace shears
