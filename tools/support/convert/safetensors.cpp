#include "tools/support/convert/safetensors.h"

#include <algorithm>
#include <utility>

#include "kernels/panels.h"
#include "runtime/base/checked.h"
#include "runtime/base/limits.h"
#include "runtime/base/status.h"
#include "tools/support/files/json_text.h"
#include "tools/support/files/json_value.h"

namespace shears {
namespace {

using std::to_string;

// The file is a 64-bit length, a JSON header of that length, and then the tensors' data.
constexpr uint64_t kLengthBytes = sizeof(uint64_t);

std::string read_header(const InputFile& file) {
  uint64_t bytes = 0;
  file.read(0, std::as_writable_bytes(std::span(&bytes, 1)));
  if (bytes > limits::kJsonBytes) {
    file.refuse("this is no safetensors file, or a damaged one: its header would have " +
                to_string(bytes) + " bytes, and the limit is " + to_string(limits::kJsonBytes));
  }
  std::string header(static_cast<size_t>(bytes), '\0');
  file.read(kLengthBytes, std::as_writable_bytes(std::span(header)));
  return header;
}

WeightType read_type(const JsonValue& dtype) {
  if (dtype.string() == "F32") return WeightType::f32;
  if (dtype.string() == "F16") return WeightType::f16;
  if (dtype.string() == "BF16") return WeightType::bf16;
  dtype.refuse("Shears converts F32, F16 and BF16");
}

void read_place(const JsonValue& span, uint64_t data_start, StoredTensor& tensor) {
  const std::vector<JsonValue> offsets = span.elements();
  if (offsets.size() != 2 || offsets[0].integer() > offsets[1].integer()) {
    span.refuse("expected a start and an end");
  }
  const Checked end = Checked(data_start) + offsets[1].integer();
  if (!end.at_most(tensor.file->size())) {
    tensor.refuse("ends at byte " + to_string(end.value()) + " of " +
                  to_string(tensor.file->size()) +
                  ": the file is cut off or damaged; download it again");
  }
  tensor.begin = data_start + offsets[0].integer();
  tensor.end = end.value();
}

void read_type_and_shape(const JsonValue& record, StoredTensor& tensor) {
  tensor.type = read_type(record["dtype"]);
  Checked bytes = format_of(tensor.type).block_bytes;
  for (const JsonValue& dimension : record["shape"].elements()) {
    tensor.shape.push_back(dimension.integer());
    bytes = bytes * tensor.shape.back();
  }
  if (bytes.overflowed()) record["shape"].refuse("its size overflows 64 bits");
  if (bytes.value() == tensor.end - tensor.begin) return;
  record["data_offsets"].refuse("its shape and type need a span of " + to_string(bytes.value()) +
                                " bytes");
}

// Each byte of the data belongs to exactly one tensor.
void check_cover(std::vector<StoredTensor>& tensors, uint64_t data_start, const InputFile& file) {
  std::ranges::sort(tensors, {}, [](const StoredTensor& t) { return std::pair(t.begin, t.end); });
  uint64_t covered = 0;
  for (size_t i = 0; i < tensors.size(); ++i) {
    if (i > 0 && tensors[i].begin < tensors[i - 1].end) {
      tensors[i].refuse(std::string("overlaps ") + Printable(tensors[i - 1].name).c_str());
    }
    covered += tensors[i].end - tensors[i].begin;
  }
  if (const uint64_t stray = file.size() - data_start - covered; stray > 0) {
    file.refuse(to_string(stray) +
                " bytes belong to no tensor: the file is damaged; download it again");
  }
}

}  // namespace

void StoredTensor::read_row(size_t row, std::span<float> values) const {
  std::vector<std::byte> bytes(row_bytes(type, values.size()));
  file->read(begin + uint64_t{row} * bytes.size(), bytes);
  decode_row(type, bytes.data(), values.size(), values.data());
}

void StoredTensor::refuse(const std::string& complaint) const {
  file->refuse(Printable(name).c_str() + (" " + complaint));
}

std::vector<StoredTensor> read_safetensors(const std::filesystem::path& path,
                                           bool (*wanted)(const std::string& name)) {
  const auto file = std::make_shared<const InputFile>(path);
  const std::string text = read_header(*file);
  const JsonValue header = JsonValue::parse(text, file->name());
  const std::vector<std::string> names = header.keys();
  if (names.size() != count_members(text)) file->refuse("its header names a tensor twice");

  const uint64_t data_start = kLengthBytes + text.size();
  std::vector<StoredTensor> tensors;
  for (const std::string& name : names) {
    if (name == "__metadata__") continue;
    StoredTensor& tensor = tensors.emplace_back();
    tensor.file = file;
    tensor.name = name;
    if (name.size() > limits::kNameBytes) {
      tensor.refuse("has a longer name than the limit of " + to_string(limits::kNameBytes) +
                    " bytes");
    }
    read_place(header[name]["data_offsets"], data_start, tensor);
    if (wanted(name)) read_type_and_shape(header[name], tensor);
  }
  check_cover(tensors, data_start, *file);
  std::erase_if(tensors, [&](const StoredTensor& tensor) { return !wanted(tensor.name); });
  return tensors;
}

}  // namespace shears
