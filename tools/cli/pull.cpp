// shears pull: gets a model into the cache and prints its path.
#include <algorithm>
#include <cstdio>
#include <memory>
#include <optional>
#include <vector>

#include "runtime/base/mapped_file.h"
#include "runtime/model/gguf.h"
#include "tools/cli/commands.h"
#include "tools/cli/type_flag.h"
#include "tools/support/files/input_file.h"
#include "tools/support/files/output_file.h"
#include "tools/support/hub/resolve.h"
#include "tools/support/program/failure.h"
#include "tools/support/program/interrupt.h"

namespace shears {
namespace {

struct PullOptions {
  std::string name;
  std::string model_flag;
  std::optional<WeightType> type;
  std::string output;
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
      resolve_model(options.name.empty() ? options.model_flag : options.name, options.type);
  if (output && PartName::parse(model.native())) {
    throw Failure("-o takes one file, and this model is split; copy " + model.string() +
                  " and the other parts beside it");
  }
  if (output) copy(InputFile(model), *output);
  std::puts(output ? options.output.c_str() : model.c_str());
}

Action declare_pull(Flags& flags) {
  const auto options = std::make_shared<PullOptions>();
  flags.text("name", "[MODEL]", options->name, "The same as -m MODEL");
  add_model_flag(flags, options->model_flag);
  add_type_flag(flags, options->type);
  flags.text("-o,--output", "FILE", options->output, "Also copy the model to FILE, and print that");
  return [options] { pull(*options); };
}

}  // namespace

const Command kPullCommand = {
    "pull",
    "Download a model and print its path",
    "Gets a model from huggingface.co into the cache, as GGUF, and prints its path. A download\n"
    "that was cut goes on where it stopped, and a cached model needs no network.\n"
    "\n"
    "The cache is $SHEARS_CACHE, by default ~/.cache/shears. Set HF_TOKEN for a private or gated\n"
    "model, and HF_ENDPOINT for a mirror.\n"
    "\n"
    "  shears pull HuggingFaceTB/SmolLM2-135M-Instruct\n"
    "  shears pull owner/name:FILE.gguf -o model.gguf\n"
    "  shears run -m \"$(shears pull --type q4_0)\" -p \"Hello\"",
    declare_pull,
};

}  // namespace shears
