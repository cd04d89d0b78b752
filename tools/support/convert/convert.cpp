#include "tools/support/convert/convert.h"

#include <vector>

#include "runtime/text/utf8.h"
#include "tools/support/convert/describe.h"
#include "tools/support/convert/runnable.h"
#include "tools/support/convert/tensor_sources.h"
#include "tools/support/convert/tokenizer_json.h"
#include "tools/support/files/output_file.h"
#include "tools/support/program/console.h"
#include "tools/support/program/failure.h"
#include "tools/support/program/interrupt.h"

namespace shears {
namespace {

// A folder's name may be any bytes, and GGUF's strings are UTF-8.
void add_name(Metadata& metadata, const std::string& name) {
  if (valid_utf8_size(name) == name.size()) metadata["general.name"] = name;
}

void write_with_progress(const Metadata& metadata, std::span<const TensorSource> tensors,
                         OutputFile& file) {
  Progress progress;
  const uint64_t total = data_bytes(tensors);
  const SizeText total_text(total);
  uint64_t written = 0;
  write_gguf(metadata, tensors, [&](std::span<const std::byte> bytes) {
    throw_if_interrupted();
    file.write(bytes);
    written += bytes.size();
    progress.show(written, total, "converting to %s of GGUF", total_text.c_str());
  });
}

}  // namespace

void convert_folder(const std::filesystem::path& folder, const std::filesystem::path& output,
                    WeightType type, const std::string& name) {
  check_model_folder(folder);
  const JsonValue config_json = JsonValue::read(folder / "config.json");
  const ModelConfig config = read_config(config_json);
  Metadata metadata = describe_model(*config.architecture, config.shape, type,
                                     read_tokenizer(folder, config_json, config.shape.vocabulary));
  add_name(metadata, name.empty() ? std::filesystem::canonical(folder).filename().string() : name);
  const std::vector<TensorSource> tensors = take_tensors(Checkpoint(folder), config, type);

  OutputFile file(output);
  write_with_progress(metadata, tensors, file);
  check(check_runnable(file.sync().c_str()), folder.string());
  throw_if_interrupted();
  file.commit();
}

}  // namespace shears
