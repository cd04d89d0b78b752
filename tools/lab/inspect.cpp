// shears inspect: shows what a GGUF file holds, and whether Shears can run it.
#include <algorithm>
#include <cinttypes>
#include <cstdio>
#include <map>
#include <memory>
#include <nlohmann/json.hpp>
#include <string>
#include <vector>

#include "runtime/base/system/mapped_file.h"
#include "runtime/model/gguf.h"
#include "tools/lab/commands.h"
#include "tools/support/convert/convert.h"
#include "tools/support/files/json.h"
#include "tools/support/hub/resolve.h"
#include "tools/support/program/console.h"
#include "tools/support/program/failure.h"

namespace shears {
namespace {

using Json = nlohmann::ordered_json;

constexpr size_t kShownElements = 4;

struct InspectFlags {
  std::string file;
  std::string model;
  bool json = false;
};

struct Contents {
  std::string path;
  size_t file_bytes = 0;
  uint32_t version = 0;
  Status runnable;
  Checked parameters;
  std::vector<GgufEntry> entries;   // By key.
  std::vector<GgufTensor> tensors;  // As they lie in the file.
};

Contents read_contents(const std::string& path, std::span<const std::byte> file) {
  const Result<Gguf> parsed = Gguf::parse(file);
  check(parsed.status(), path);
  const Gguf& gguf = *parsed;
  Contents contents{path, file.size(), gguf.version(), check_runnable(path.c_str()), 0, {}, {}};
  for (size_t i = 0; i < gguf.entry_count(); ++i) contents.entries.push_back(gguf.entry(i));
  for (size_t i = 0; i < gguf.tensor_count(); ++i) {
    contents.tensors.push_back(gguf.tensor_record(i));
    contents.parameters = contents.parameters + contents.tensors.back().elements();
  }
  std::ranges::sort(contents.tensors, {}, &GgufTensor::offset);
  return contents;
}

std::string type_name(const GgufTensor& tensor) {
  const WeightFormat* format = tensor.format();
  return format != nullptr ? format->name : "type " + std::to_string(tensor.type_id);
}

void print_scalar(uint64_t value) { std::printf("%" PRIu64, value); }
void print_scalar(int64_t value) { std::printf("%" PRId64, value); }
void print_scalar(double value) { std::printf("%.7g", value); }
void print_scalar(bool value) { std::fputs(value ? "true" : "false", stdout); }
void print_scalar(std::string_view value) { std::printf("\"%s\"", Printable(value).c_str()); }

void print_entry(GgufEntry entry) {
  std::printf("  %-40s ", Printable(entry.key).c_str());
  if (entry.is_array) std::printf("%" PRIu64 " of %s [", entry.count, name_of(entry.type));
  for (size_t i = 0; i < kShownElements && entry.count > 0; ++i) {
    std::visit([](auto value) { print_scalar(value); }, entry.pop());
    if (entry.count > 0) std::fputs(", ", stdout);
  }
  std::printf("%s%s\n", entry.count > 0 ? "..." : "", entry.is_array ? "]" : "");
}

void print_tensor(const GgufTensor& tensor) {
  std::printf("  %-40s %-8s %-18s %10s\n", Printable(tensor.name).c_str(),
              type_name(tensor).c_str(), DimensionsText(tensor).c_str(),
              tensor.format() != nullptr ? SizeText(tensor.bytes().value()).c_str() : "?");
}

// It comes last, where a long listing leaves it in view.
void print_summary(const Contents& contents) {
  std::printf("\n%s: GGUF version %" PRIu32 ", %s\n", contents.path.c_str(), contents.version,
              SizeText(contents.file_bytes).c_str());
  if (const std::optional<PartName> split = PartName::parse(contents.path)) {
    std::printf("It is one of %zu parts, and this one has ", split->parts);
  }
  std::printf("%" PRIu64 " parameters in %zu tensors", contents.parameters.value(),
              contents.tensors.size());
  std::map<std::string, size_t> by_type;
  for (const GgufTensor& tensor : contents.tensors) ++by_type[type_name(tensor)];
  const char* separator = ":";
  for (const auto& [type, count] : by_type) {
    std::printf("%s %zu %s", std::exchange(separator, ","), count, type.c_str());
  }
  std::printf("\nShears %s%s\n", contents.runnable.ok() ? "can run it." : "cannot run it: ",
              contents.runnable.message());
}

void print_text(const Contents& contents) {
  std::puts("Metadata");
  for (const GgufEntry& entry : contents.entries) print_entry(entry);
  if (!contents.tensors.empty()) std::puts("\nTensors");
  for (const GgufTensor& tensor : contents.tensors) print_tensor(tensor);
  print_summary(contents);
}

Json json_of(GgufEntry entry) {
  const auto next = [&] { return std::visit([](auto value) { return Json(value); }, entry.pop()); };
  if (!entry.is_array) return next();
  Json array = {{"type", name_of(entry.type)}, {"length", entry.count}, {"first", Json::array()}};
  for (size_t i = 0; i < kShownElements && entry.count > 0; ++i) array["first"].push_back(next());
  return array;
}

Json json_of(const GgufTensor& tensor) {
  return {
      {"name", tensor.name},
      {"type", type_name(tensor)},
      {"shape", std::vector(tensor.dimensions.begin(), tensor.dimensions.begin() + tensor.rank)},
      {"bytes", tensor.format() != nullptr ? Json(tensor.bytes().value()) : Json()}};
}

void print_json(const Contents& contents) {
  Json report = {{"path", contents.path},
                 {"file_bytes", contents.file_bytes},
                 {"version", contents.version},
                 {"parameters", contents.parameters.value()},
                 {"runnable", contents.runnable.ok()},
                 {"problem", contents.runnable.ok() ? Json() : Json(contents.runnable.message())},
                 {"metadata", Json::object()},
                 {"tensors", Json::array()}};
  for (const GgufEntry& entry : contents.entries)
    report["metadata"][std::string(entry.key)] = json_of(entry);
  for (const GgufTensor& tensor : contents.tensors) report["tensors"].push_back(json_of(tensor));
  std::puts(dump_json(report, JsonStyle::indented_ascii).c_str());
}

void inspect(const InspectFlags& options) {
  if (!options.file.empty() && !options.model.empty())
    throw UsageError("give FILE or -m, not both");
  const std::string path =
      resolve_model(options.file.empty() ? options.model : options.file, {}, HeaderCheck::off);
  const MappedFile file = unwrap(MappedFile::open(path.c_str()), path);
  const Contents contents = read_contents(path, file.bytes());
  options.json ? print_json(contents) : print_text(contents);
}

Action declare_inspect(Flags& flags) {
  const auto options = std::make_shared<InspectFlags>();
  flags.text("file", "FILE", options->file,
             "The GGUF file to inspect, which can also be given with -m");
  add_model_flag(flags, options->model);
  flags.toggle("--json", options->json,
               "Print the results as one JSON object, without shortening long strings");
  return [options] { inspect(*options); };
}

}  // namespace

const Command kInspectCommand = {
    .name = "inspect",
    .summary = "Show what a GGUF file holds, and whether Shears can run it",
    .description =
        "Lists the metadata and tensors of a GGUF file of any architecture and weight type, and\n"
        "says whether Shears can run it, or why not. It fails if the file is not valid GGUF, or\n"
        "if its metadata has an array of arrays.\n\n"
        "Examples:\n"
        "  shears inspect model.gguf\n"
        "  shears inspect model.gguf --json | jq -r '.metadata[\"tokenizer.chat_template\"]'",
    .declare = declare_inspect,
};

}  // namespace shears
