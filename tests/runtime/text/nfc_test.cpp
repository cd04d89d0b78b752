// nfc_test.py compares every character with Python's normalization.
#include <doctest/doctest.h>

#include "tests/runtime/text/text_model.h"

namespace shears {
namespace {

TinyVocabulary with_nfc() {
  TinyVocabulary file;
  file.metadata["tokenizer.ggml.pre"] = std::string("qwen2");
  return file;
}

TEST_CASE("a text is composed wherever it was cut, and bytes that are no text stay") {
  TextModel model(with_nfc());
  const std::string text = "e\u0302\u0323 \u1112\u1161\u11ab \u212b\u0958 e\xcc e\x81\xff\u0301";
  for (size_t cut = 0; cut <= text.size(); ++cut) {
    model.feed(text.substr(0, cut));
    CHECK(model.decode(model.encode(text.substr(cut))) ==
          "\u1ec7 \ud55c \u00c5\u0915\u093c e\xcc e\x81\xff\u0301");
  }
}

TEST_CASE("a long text that shrinks, grows or is all marks loses nothing") {
  TextModel model(with_nfc());
  for (const auto& [given, composed] : {std::pair("e\u0301", "\u00e9"),
                                        {"\U0001d160", "\U0001d158\U0001d165\U0001d16e"},
                                        {"\u0344", "\u0308\u0301"}}) {
    std::string text;
    std::string expected;
    for (size_t i = 0; i < 14'000; ++i) {
      text += given;
      expected += composed;
    }
    CHECK((model.decode(model.encode(text)) == expected));
  }
}

}  // namespace
}  // namespace shears
