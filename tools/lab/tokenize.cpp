// shears tokenize: prints the ids of a text as a JSON array, while it reads the text.
#include <unistd.h>

#include <cinttypes>
#include <memory>
#include <optional>
#include <string>

#include "runtime/base/system/mapped_file.h"
#include "runtime/model/gguf.h"
#include "runtime/text/encoder.h"
#include "tools/lab/commands.h"
#include "tools/lab/measure/text_coder.h"
#include "tools/support/files/text_input.h"
#include "tools/support/hub/resolve.h"
#include "tools/support/program/failure.h"
#include "tools/support/program/interrupt.h"
#include "tools/support/program/output.h"

namespace shears {
namespace {

struct TokenizeFlags {
  std::string model;
  std::optional<std::string> prompt;
  std::optional<std::string> file;
  std::optional<std::string> binary_file;
  bool no_bos = false;
  bool special = false;
};

// It prints nothing before the first id, so that an early failure leaves no output.
class IdPrinter {
 public:
  void print(Token token) {
    output_.print("%s%" PRId32, empty_ ? "[" : ", ", token);
    empty_ = false;
  }
  void finish() {
    output_.put(empty_ ? "[]\n" : "]\n");
    output_.flush();
  }
  bool is_read() const { return !output_.closed(); }

 private:
  Output output_;
  bool empty_ = true;
};

void check_sources(const TokenizeFlags& options) {
  const int sources =
      options.prompt.has_value() + options.file.has_value() + options.binary_file.has_value();
  if (sources > 1) throw UsageError("give only one of -p, -f and --binary-file");
  if (sources == 0 && isatty(STDIN_FILENO) != 0) {
    throw UsageError("there is no text: give -p TEXT or -f FILE, or pipe it in");
  }
  if (options.prompt) require_utf8(*options.prompt, "-p");
}

void print_ids(const TokenizeFlags& options, std::optional<TextInput>& input, Token bos,
               Encoder& encoder) {
  const Controls controls = options.special ? Controls::parse : Controls::as_text;
  IdPrinter ids;
  std::string_view piece = input ? input->read() : std::string_view(*options.prompt);
  if (bos != kNoToken && !options.no_bos) ids.print(bos);
  while (!piece.empty()) {
    while (const auto token = encoder.next(piece, controls)) ids.print(*token);
    if (!ids.is_read()) return;
    if (input) piece = input->read();
  }
  while (const auto token = encoder.flush()) ids.print(*token);
  ids.finish();
}

void tokenize(const TokenizeFlags& options) {
  check_sources(options);
  std::optional<TextInput> input;
  if (!options.prompt) {
    input.emplace(options.binary_file.value_or(options.file.value_or("-")),
                  TextInputOptions{.binary = options.binary_file.has_value()});
  }

  // The weights are not looked at, so a vocabulary-only file or an unknown architecture will do.
  const std::string given = resolve_model(options.model, {}, HeaderCheck::off);
  const std::optional<PartName> split = PartName::parse(given);
  const std::string path = split ? split->path_of(0).data() : given;
  const MappedFile file = unwrap(MappedFile::open(path.c_str()), path);
  const Result<Gguf> gguf = Gguf::parse(file.bytes());
  check(gguf.status(), path);
  TextCoder coder(unwrap(Vocabulary::read(*gguf), path));
  print_ids(options, input, coder.tokenizer().leading_bos(), coder.encoder());
  throw_if_interrupted();
}

Action declare_tokenize(Flags& flags) {
  const auto options = std::make_shared<TokenizeFlags>();
  add_model_flag(flags, options->model);
  flags.text("-p,--prompt", "TEXT", options->prompt, "The text to tokenize");
  flags.text("-f,--file", "FILE", options->file,
             "Read the text from a file. The name - means standard input");
  flags.text("-bf,--binary-file", "FILE", options->binary_file,
             "Read the text from a file, keeping every byte unchanged");
  flags.toggle("--no-bos", options->no_bos, "Leave out the BOS token, if the model adds one");
  flags.toggle("-sp,--special", options->special,
               "Parse text such as <|im_end|> as a control token");
  return [options] { tokenize(*options); };
}

}  // namespace

const Command kTokenizeCommand = {
    .name = "tokenize",
    .summary = "Print the token ids of a text",
    .description =
        "Prints the token ids of a text as a JSON array. Without -p or -f it reads standard\n"
        "input. A file is read as shears run reads a prompt: line endings become LF, and a byte\n"
        "order mark and one final newline are dropped. No chat template is applied.\n\n"
        "Examples:\n"
        "  shears tokenize -p \"Why is the sky blue?\"\n"
        "  shears tokenize -m model.gguf -f book.txt | jq length",
    .declare = declare_tokenize,
};

}  // namespace shears
