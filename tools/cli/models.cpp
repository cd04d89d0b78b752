// shears pull and shears convert: the commands that make a model's file.
#include <algorithm>
#include <cstdio>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "kernels/weight_types.h"
#include "runtime/base/status.h"
#include "runtime/base/system/mapped_file.h"
#include "runtime/model/gguf.h"
#include "tools/cli/commands.h"
#include "tools/support/convert/convert.h"
#include "tools/support/convert/quantize.h"
#include "tools/support/files/input_file.h"
#include "tools/support/files/output_file.h"
#include "tools/support/hub/name.h"
#include "tools/support/hub/resolve.h"
#include "tools/support/hub/stored.h"
#include "tools/support/program/console.h"
#include "tools/support/program/failure.h"
#include "tools/support/program/flags.h"
#include "tools/support/program/interrupt.h"

namespace shears {
namespace {

void add_type_flag(Flags& flags, std::optional<WeightType>& type) {
  const std::string names = NameList(kEncodableFormats, &WeightFormat::name).c_str();
  const auto set = [&type, names](const std::string& name) {
    type = encodable_type(name);
    if (type) return;
    throw UsageError(std::string("'") + Printable(name).c_str() + "' is not one of " + names);
  };
  flags.custom("--type,--outtype", "TYPE",
               "The type to convert or quantize safetensors weights to: " + names +
                   " (default: " + format_of(kDefaultWeightType).name + ")",
               set);
}

struct PullOptions {
  std::string name;
  std::string model_flag;
  std::optional<WeightType> type;
  std::string output;
  bool no_check = false;
};

void copy(const InputFile& from, OutputFile& to) {
  std::vector<std::byte> buffer(1 << 20);
  for (uint64_t offset = 0; offset < from.size(); offset += buffer.size()) {
    throw_if_interrupted();
    const auto size = static_cast<size_t>(std::min<uint64_t>(buffer.size(), from.size() - offset));
    const std::span piece(buffer.data(), size);
    from.read(offset, piece);
    to.write(piece);
  }
  const MappedFile copied = unwrap(MappedFile::open(to.sync().c_str()), from.name());
  check(Gguf::parse(copied.bytes()).status(), from.name());
  to.commit();
}

void pull(const PullOptions& options) {
  if (!options.name.empty() && !options.model_flag.empty()) {
    throw UsageError("name the model once, with or without -m");
  }
  // It is opened first, so that a bad path is found before a long download.
  std::optional<OutputFile> output;
  if (!options.output.empty()) {
    require_replaceable(options.output, FileKind::model);
    output.emplace(options.output);
  }

  const std::filesystem::path model =
      resolve_model(options.name.empty() ? options.model_flag : options.name, options.type,
                    options.no_check ? HeaderCheck::off : HeaderCheck::on);
  // A file in Hugging Face's cache was not checked when it was downloaded.
  const std::optional<std::filesystem::path> theirs = hf_cache_folder();
  if (!options.no_check && theirs && model.string().starts_with((*theirs / "models--").string())) {
    check(check_runnable(model.c_str()), model.string());
  }
  if (output && PartName::parse(model.native())) {
    throw Failure("-o takes one file, and this model is split; copy " + model.string() +
                  " and the other parts beside it");
  }
  if (output) copy(InputFile(model), *output);
  std::puts(output ? options.output.c_str() : model.c_str());
}

Action declare_pull(Flags& flags) {
  const auto options = std::make_shared<PullOptions>();
  flags.text("name", "[MODEL]", options->name,
             "The model to download, in any form that -m accepts");
  add_model_flag(flags, options->model_flag);
  add_type_flag(flags, options->type);
  flags.text("-o,--output", "FILE", options->output,
             "Also copy the model to FILE, and print that path instead");
  flags.toggle("--no-check", options->no_check,
               "Download a GGUF file even if Shears cannot run it");
  return [options] { pull(*options); };
}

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

const Command kPullCommand = {
    "pull",
    "Download a model and print its path",
    "Downloads a model from huggingface.co into the model cache, as GGUF, and prints its\n"
    "path. An interrupted download resumes where it stopped, and a cached model needs no\n"
    "network. Files that are already in Hugging Face's cache ($HF_HUB_CACHE or $HF_HOME)\n"
    "are not downloaded again. Shears checks a file's header first, and does not download\n"
    "the weights of a model that it cannot run.\n\n"
    "The model cache is $SHEARS_CACHE, by default ~/.cache/shears. Set HF_TOKEN for a\n"
    "private or gated model, and HF_ENDPOINT for a mirror.\n\n"
    "  shears pull HuggingFaceTB/SmolLM2-135M-Instruct\n"
    "  shears pull owner/name:Q4_K_M\n"
    "  shears pull https://huggingface.co/owner/name/resolve/main/FILE.gguf\n"
    "  shears pull owner/name:FILE.gguf -o model.gguf\n"
    "  shears run -m \"$(shears pull --type q4_0)\" -p \"Hello\"",
    declare_pull,
};

const Command kConvertCommand = {
    .name = "convert",
    .summary = "Convert a Hugging Face model folder to a GGUF file",
    .description =
        "Converts a Hugging Face model folder to a standard GGUF file, which llama.cpp can also\n"
        "run. It needs no Python and little memory. FILE is replaced only after the new file is\n"
        "complete and has been checked.\n\n"
        "Quantizing to q8_0 loses almost no quality. q4_0 is smaller and faster, but makes\n"
        "small models noticeably worse.\n\n"
        "Example:\n"
        "  shears convert SmolLM2-360M-Instruct -o smollm2.gguf --type q8_0",
    .declare = declare_convert,
};

}  // namespace shears
