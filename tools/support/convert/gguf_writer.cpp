#include "tools/support/convert/gguf_writer.h"

#include <array>

#include "runtime/model/gguf.h"

namespace shears {
namespace {

GgufType type_of(uint32_t) { return GgufType::u32; }
GgufType type_of(int32_t) { return GgufType::i32; }
GgufType type_of(uint64_t) { return GgufType::u64; }
GgufType type_of(float) { return GgufType::f32; }
GgufType type_of(bool) { return GgufType::boolean; }
GgufType type_of(const std::string&) { return GgufType::string; }
template <class T>
GgufType type_of(const std::vector<T>&) {
  return GgufType::array;
}

uint64_t padded_bytes(const TensorSource& tensor) {
  return (Checked(tensor.rows) * row_bytes(tensor.type, tensor.columns))
      .rounded_up(kGgufAlignment)
      .value();
}

class FieldWriter {
 public:
  explicit FieldWriter(const ByteSink& sink) : sink_(sink) {}

  void bytes(std::span<const std::byte> part) {
    sink_(part);
    written_ += part.size();
  }

  void pad() {
    constexpr std::array<std::byte, kGgufAlignment> kZeros{};
    bytes(std::span(kZeros).first((kGgufAlignment - written_ % kGgufAlignment) % kGgufAlignment));
  }

  template <class T>
  void put(T number) {
    bytes(std::as_bytes(std::span(&number, 1)));
  }

  void put(const std::string& text) {
    put(uint64_t{text.size()});
    bytes(std::as_bytes(std::span(text)));
  }

  template <class T>
  void put(const std::vector<T>& elements) {
    put(type_of(T{}));
    put(uint64_t{elements.size()});
    for (const T& element : elements) put(element);
  }

 private:
  const ByteSink& sink_;
  uint64_t written_ = 0;
};

void put_entry(FieldWriter& out, const std::string& key, const MetadataValue& value) {
  out.put(key);
  std::visit(
      [&](const auto& held) {
        out.put(type_of(held));
        out.put(held);
      },
      value);
}

void put_record(FieldWriter& out, const TensorSource& tensor, uint64_t offset) {
  const bool is_vector = tensor.rows == 1;
  out.put(tensor.name);
  out.put(is_vector ? uint32_t{1} : uint32_t{2});
  out.put(uint64_t{tensor.columns});
  if (!is_vector) out.put(uint64_t{tensor.rows});
  out.put(format_of(tensor.type).gguf_id);
  out.put(offset);
}

void put_data(FieldWriter& out, const TensorSource& tensor) {
  std::vector<std::byte> encoded(row_bytes(tensor.type, tensor.columns));
  for (size_t row = 0; row < tensor.rows; ++row) {
    tensor.read_row(row, encoded);
    out.bytes(encoded);
  }
  out.pad();
}

}  // namespace

uint64_t data_bytes(std::span<const TensorSource> tensors) {
  uint64_t total = 0;
  for (const TensorSource& tensor : tensors) total += padded_bytes(tensor);
  return total;
}

void write_gguf(const Metadata& metadata, std::span<const TensorSource> tensors,
                const ByteSink& sink) {
  FieldWriter out(sink);
  out.put(kGgufMagic);
  out.put(kGgufVersion);
  out.put(uint64_t{tensors.size()});
  out.put(uint64_t{metadata.size()});
  for (const auto& [key, value] : metadata) put_entry(out, key, value);

  uint64_t offset = 0;
  for (const TensorSource& tensor : tensors) {
    put_record(out, tensor, offset);
    offset += padded_bytes(tensor);
  }
  out.pad();
  for (const TensorSource& tensor : tensors) put_data(out, tensor);
}

}  // namespace shears
