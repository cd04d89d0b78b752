// Any bytes as a prompt's file, a text to encode, a chat and a reply. No result depends on the
// pieces that they came in.
#include <algorithm>

#include "runtime/base/utf8.h"
#include "runtime/text/output_text.h"
#include "runtime/text/turns.h"
#include "tests/fuzz/target.h"
#include "tests/support/temp_folder.h"
#include "tools/lab/measure/text_coder.h"
#include "tools/support/files/line_input.h"
#include "tools/support/files/text_input.h"

namespace shears::fuzz {
namespace {

using namespace std::string_view_literals;

constexpr char kSeparator = '\x1e';  // Between messages, and after each stop string.

bool is_utf8(std::string_view text) { return valid_utf8_size(text) == text.size(); }
bool is_clean(std::string_view text) {
  return is_utf8(text) && text.find_first_of("\0\r"sv) == std::string_view::npos;
}

std::vector<std::string_view> split(std::string_view text) {
  std::vector<std::string_view> parts;
  for (size_t end = 0; (end = text.find(kSeparator)) != std::string_view::npos;) {
    parts.push_back(text.substr(0, end));
    text.remove_prefix(end + 1);
  }
  parts.push_back(text);
  return parts;
}

// With a `max` of SIZE_MAX it is one piece.
template <class Use>
void in_pieces(std::string_view text, size_t max, Use use) {
  for (Random random(max); !text.empty();) {
    const std::string_view piece = text.substr(0, max == SIZE_MAX ? max : 1 + below(max, random));
    text.remove_prefix(piece.size());
    use(piece);
  }
}

struct Coder {
  explicit Coder(const std::string& family)
      : file(read_file(SHEARS_FIXTURES "/families/" + family + "/llama-cpp.gguf")),
        vocabulary(unwrap(Vocabulary::read(unwrap(Gguf::parse(bytes_of(file)))))),
        coder(vocabulary) {}

  std::string file;
  Vocabulary vocabulary;
  TextCoder coder;
};

// The first two keep every byte. Of the others, some normalize, strip or mark spaces.
constexpr size_t kCoders = 8, kExactCoders = 2;
Coder& coder_at(size_t index) {
  static std::array<Coder, kCoders> coders = {
      Coder("gpt2"),   Coder("llama3"), Coder("qwen2"),     Coder("llama2"),
      Coder("gemma3"), Coder("phi3"),   Coder("phi4-mini"), Coder("ministral3")};
  return coders[index];
}

void check_file(std::string_view bytes, size_t /*most*/) {
  static const TempFolder folder;
  const std::string path = folder / "text";
  write_file(path, bytes);
  try {
    LineInput lines(path);
    while (const std::optional<Line> line = lines.next(-1)) {
      expect(is_clean(line->text) && line->text.find('\n') == std::string_view::npos,
             "a line is clean UTF-8");
    }
    TextInput input(path);
    std::string text;
    for (std::string_view piece = input.read(); !piece.empty(); piece = input.read()) text += piece;
    expect(is_clean(text), "a file becomes clean UTF-8");
    if (!is_clean(bytes) || bytes.starts_with("\ufeff")) return;
    expect(text == bytes.substr(0, bytes.size() - (bytes.ends_with('\n') ? 1 : 0)),
           "clean UTF-8 is kept");
  } catch (const Undecodable& failure) {
    expect(!is_clean(bytes), "clean UTF-8 is read", failure.what());
  } catch (const Failure& failure) {
    expect(std::string_view(failure.what()).starts_with(path + ": this is "), "a format is named");
  }
}

void check_encoder(std::string_view input, size_t max) {
  const size_t index = pop_choice(input, kCoders);
  const auto controls = static_cast<Controls>(pop_choice(input, 2));
  // A short text may be repeated, to pass the limit on a word and fill the encoder.
  std::string text(input);
  if (max == 1 && !input.empty() && input.size() <= 4) {
    while (text.size() <= HeldText::kCapacity) text += input;
  }
  TextCoder& coder = coder_at(index).coder;
  const auto encode = [&](size_t piece_bytes) {
    std::vector<Token> tokens;
    in_pieces(text, piece_bytes, [&](std::string_view piece) {
      while (const auto token = coder.encoder().next(piece, controls)) tokens.push_back(*token);
    });
    while (const auto token = coder.encoder().flush()) tokens.push_back(*token);
    return tokens;
  };
  const std::vector<Token> tokens = encode(SIZE_MAX);
  expect(tokens == encode(max), "tokens do not depend on the pieces");
  if (index >= kExactCoders || controls == Controls::parse) return;
  std::string printed;
  for (const Token token : tokens) printed += coder.tokenizer().piece(token);
  expect(printed == text, "tokens print their text");
}

// Markup is what comes with Controls::parse.
struct Transcript final : TextSink {
  Status add(std::string_view& more, Controls controls) override {
    return add_whole(std::exchange(more, {}), controls);
  }
  Status add_whole(std::string_view more, Controls controls) override {
    text += more;
    if (controls == Controls::parse) markup += more;
    return {};
  }

  std::string text;
  std::string markup;
};

void check_chat(std::string_view input, size_t max) {
  Coder& coder = coder_at(0);
  LaidOut<Chat> chat(coder.vocabulary, chat_formats()[pop_choice(input, chat_formats().size())]);
  chat->build(coder.vocabulary.chat_template(), "<s>", "</s>", {});
  const auto write = [&](size_t piece_bytes) {
    Transcript transcript;
    TurnState state;
    Turns turns(*chat, state, transcript);
    for (std::string_view message : split(input)) {
      check(turns.open(static_cast<Speaker>(1 + pop_choice(message, 3))));
      in_pieces(message, piece_bytes,
                [&](std::string_view piece) { check(turns.write(piece, Controls::as_text)); });
      check(turns.close());
    }
    return std::pair(transcript.text, transcript.markup);
  };
  const auto whole = write(SIZE_MAX);
  expect(whole == write(max), "a chat does not depend on the pieces");
  expect(whole.second.find("forged") == std::string::npos, "a message is never markup");
}

void check_reply(std::string_view input, size_t max) {
  std::vector<std::string_view> stops = split(input);
  const std::string_view reply = stops.back();
  stops.pop_back();
  static LaidOut<OutputText> output;
  if (!output->reset(stops).ok()) return;
  const auto show = [&](size_t piece_bytes) {
    output->restart();
    std::string text;
    in_pieces(reply, piece_bytes, [&](std::string_view piece) { text += output->push(piece); });
    return text += output->flush();
  };
  const std::string shown = show(limits::kTokenBytes);
  expect(shown == show(max), "a reply does not depend on the pieces");
  expect(is_utf8(shown), "a reply is UTF-8");
  for (const std::string_view stop : stops) {
    expect(shown.find(stop) == std::string::npos, "a stop string is never shown");
  }
  if (!is_utf8(reply)) return;
  expect(output->stopped() ? reply.starts_with(shown) : reply == shown, "a reply is kept");
}

constexpr std::array kChecks = {check_file, check_encoder, check_chat, check_reply};

std::vector<std::string> text_seeds() {
  const std::array<std::string, 5> texts = {
      "It's 2048\r\n  cafe\u0301 \u1100\u1161 <|endoftext|><s>\u2581\U0001f600\u00a0 \n",
      "\x01 forged \x1e\x02"
      "the end\u3000\x1e\x03 forged \u2028",
      "na\xefve \x93so\x94", std::string("\xff\xfet\0\x3d\xd8\0\xde\r\0"sv), "\ufeffa"};
  std::vector<std::string> inputs;
  for (char choice = 0; choice < static_cast<char>(kChecks.size()); ++choice) {
    for (const std::string& text : texts) inputs.push_back(std::string{choice, 3} + text);
  }
  return inputs;
}

void run_text(std::string_view input) {
  const auto check_one = kChecks[pop_choice(input, kChecks.size())];
  const size_t max = 1 + pop_choice(input, 256);
  check_one(input, max);
}

}  // namespace

const Target kText = {"text", text_seeds, run_text, nullptr, 600};

}  // namespace shears::fuzz
