#include "tests/fuzz/gguf_mutator.h"

#include "runtime/model/gguf.h"
#include "tests/support/gguf_fields.h"

namespace shears::fuzz {
namespace {

std::span<std::byte> writable(std::string& file) { return std::as_writable_bytes(std::span(file)); }

size_t padded(size_t bytes) {
  return (bytes + kGgufAlignment - 1) / kGgufAlignment * kGgufAlignment;
}

// The tensors' data moves with the header's end.
void mutate_string(std::string& file, const GgufField& length, size_t header_bytes) {
  const auto size = static_cast<size_t>(length.get(writable(file)));
  std::string text = file.substr(length.offset + length.size, size);
  mutate_bytes(text, 32);
  std::string header = file.substr(0, header_bytes);
  header.replace(length.offset + length.size, size, text);
  length.set(writable(header), text.size());
  header.resize(padded(header.size()));
  file.replace(0, padded(header_bytes), header);
}

void mutate_number(std::string& file, const GgufField& field, Random& random) {
  const uint64_t sound = field.get(writable(file));
  std::string bytes = file.substr(field.offset, field.size);
  mutate_bytes(bytes, 0);
  file.replace(field.offset, bytes.size(), bytes);
  const uint64_t values[] = {field.get(writable(file)), below(48, random),
                             uint64_t{1} << below(8 * field.size, random),
                             one_of(boundary_values(field, sound), random)};
  field.set(writable(file), one_of(values, random));
}

}  // namespace

void mutate_gguf(std::string& file, Random& random) {
  if (!Gguf::parse(bytes_of(file)).ok()) return mutate_bytes(file, 8);
  const std::vector<GgufField> fields = gguf_fields(bytes_of(file));
  // Most fields describe tensors, and few changes to those get far.
  const GgufField field = fields[below(1 + below(fields.size(), random), random)];
  if (field.kind != GgufField::Kind::length) return mutate_number(file, field, random);
  const GgufField& last = fields.back();
  const uint64_t tail = last.kind == GgufField::Kind::length ? last.get(writable(file)) : 0;
  mutate_string(file, field, last.offset + last.size + static_cast<size_t>(tail));
}

}  // namespace shears::fuzz
