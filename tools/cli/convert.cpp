// shears convert: writes a Hugging Face folder as GGUF.
#include "tools/support/convert/convert.h"

#include <cstdio>
#include <memory>

#include "tools/cli/commands.h"
#include "tools/cli/type_flag.h"
#include "tools/support/files/output_file.h"
#include "tools/support/program/console.h"
#include "tools/support/program/failure.h"

namespace shears {
namespace {

struct ConvertFlags {
  std::string folder;
  std::string output;
  std::optional<WeightType> type;
};

void convert(const ConvertFlags& options) {
  if (options.folder.empty()) throw UsageError("name the folder to convert");
  if (options.output.empty()) throw UsageError("name the file to write, with -o FILE");
  const std::filesystem::path output = options.output;
  require_replaceable(output, FileKind::model);
  const WeightType type = options.type.value_or(kDefaultWeightType);
  convert_folder(options.folder, output, type);
  std::fprintf(stderr, "wrote %s (%s, %s)\n", output.c_str(), format_of(type).name,
               SizeText(std::filesystem::file_size(output)).c_str());
}

Action declare_convert(Flags& flags) {
  const auto options = std::make_shared<ConvertFlags>();
  flags.text("folder", "DIR", options->folder,
             "A folder with config.json, tokenizer.json and safetensors weights");
  flags.text("-o,--output,--outfile", "FILE", options->output, "The GGUF file to write");
  add_type_flag(flags, options->type);
  return [options] { convert(*options); };
}

}  // namespace

const Command kConvertCommand = {
    .name = "convert",
    .summary = "Write a Hugging Face folder as a GGUF file",
    .description =
        "Writes a Hugging Face folder as a standard GGUF file, which llama.cpp runs too.\n"
        "It needs no Python and little memory. FILE is replaced only once the new file is\n"
        "whole and checked.\n"
        "\n"
        "q8_0 loses almost nothing. q4_0 is smaller and faster, but small models feel the loss.\n"
        "\n"
        "Example:\n"
        "  shears convert SmolLM2-360M-Instruct -o smollm2.gguf --type q8_0",
    .declare = declare_convert,
};

}  // namespace shears
