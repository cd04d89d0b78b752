// Checks a GGUF header, rule by rule, and indexes its records.

#include <strings.h>

#include <algorithm>
#include <bit>
#include <cinttypes>
#include <string_view>

#include "runtime/model/gguf.h"

namespace shears {
namespace {

using namespace std::string_view_literals;

struct Signature {
  size_t offset;
  std::string_view bytes;
  const char* explanation;
};

constexpr const char* kOldGgml =
    "this is a model in the GGML format that GGUF replaced; download a GGUF file of it, or convert "
    "its Hugging Face folder";
constexpr const char* kPickle =
    "this is a PyTorch checkpoint (a pickle) or a zip archive; get the model as GGUF, or as a "
    "folder with safetensors for 'shears convert'";
constexpr const char* kCompressed = "this is a compressed file; unpack it first";

constexpr Signature kOtherFormats[] = {
    {0, "lmgg", kOldGgml},
    {0, "fmgg", kOldGgml},
    {0, "tjgg", kOldGgml},
    // A 64-bit length that is under 2^32, then a JSON object.
    {4, "\0\0\0\0{"sv,
     "this is a safetensors file; give the folder that holds it, with its config.json and "
     "tokenizer.json"},
    {0, "PK\x03\x04", kPickle},
    {0, "\x80\x02", kPickle},
    {0, "\x80\x04", kPickle},
    {0, "\x1f\x8b", kCompressed},
    {0, "\x28\xb5\x2f\xfd", kCompressed},
    {0, "\xfd\x37zXZ", kCompressed},
    {0, "{",
     "this is JSON, such as a config.json or a server's error; give a GGUF file or a model's whole "
     "folder"},
};

constexpr std::string_view kMarkupOpenings[] = {"<!doctype", "<!--", "<html", "<head", "<?xml"};

std::string_view opening(std::span<const std::byte> file) {
  return {reinterpret_cast<const char*>(file.data()), std::min(file.size(), kSniffBytes)};
}

bool is_markup(std::string_view text) {
  text.remove_prefix(std::min(text.size(), text.find_first_not_of("\xef\xbb\xbf \t\r\n")));
  const auto opens_with = [&](std::string_view tag) {
    return text.size() >= tag.size() && strncasecmp(text.data(), tag.data(), tag.size()) == 0;
  };
  return std::ranges::any_of(kMarkupOpenings, opens_with);
}

// The smallest records: a name of one byte, then a one-byte value or one dimension.
constexpr size_t kMinEntryBytes = 8 + 1 + 4 + 1;
constexpr size_t kMinTensorBytes = 8 + 1 + 4 + 8 + 4 + 8;
// The format's own minimum, which also aligns the elements of every type.
constexpr uint64_t kMinAlignment = 8;

Status header_overrun(std::span<const std::byte> file) {
  if (file.size() > limits::kHeaderBytes) {
    return fail(Code::bad_file, "the header is damaged, or longer than the limit of %zu bytes",
                limits::kHeaderBytes);
  }
  return fail(Code::bad_file,
              "the file ends inside its header, after %zu bytes: it is cut off or damaged; "
              "download it again",
              file.size());
}

Status not_gguf(std::span<const std::byte> file) {
  if (const char* explanation = explain_not_gguf(file))
    return fail(Code::bad_file, "%s", explanation);
  const std::string_view start(reinterpret_cast<const char*>(file.data()),
                               std::min<size_t>(file.size(), 16));
  return fail(Code::bad_file, "this is not a GGUF file: it begins with '%s', not 'GGUF'",
              Printable(start).c_str());
}

Status check_version(uint32_t version) {
  if (version == 2 || version == kGgufVersion) return {};
  if (version != 0 && version % 0x10000 == 0) {
    return fail(Code::unsupported, "this GGUF file is big-endian; get a little-endian one");
  }
  return fail(Code::unsupported, "this is GGUF version %" PRIu32 "; Shears reads versions 2 and 3",
              version);
}

Status check_count(const char* what, uint64_t count, size_t limit) {
  if (count <= limit) return {};
  return fail(Code::bad_file, "the header lists %" PRIu64 " %s; the limit is %zu", count, what,
              limit);
}

Status check_name(const char* what, std::string_view name) {
  if (!name.empty() && name.size() <= limits::kNameBytes) return {};
  return fail(Code::bad_file, "the %s '%s' has %zu bytes; expected 1 to %zu", what,
              Printable(name).c_str(), name.size(), limits::kNameBytes);
}

Status check_entry(const GgufEntry& entry) {
  SHEARS_TRY(check_name("key", entry.key));
  const Printable key(entry.key);
  if (!is_valid(entry.type)) {
    return fail(Code::bad_file, "%s has the type tag %" PRIu32 "; expected 0 to %" PRIu32,
                key.c_str(), static_cast<uint32_t>(entry.type),
                static_cast<uint32_t>(GgufType::f64));
  }
  if (entry.type == GgufType::array) {
    return fail(Code::unsupported, "%s is an array of arrays; only flat arrays are supported",
                key.c_str());
  }
  if (entry.count > limits::kArrayElements) {
    return fail(Code::bad_file, "%s has %" PRIu64 " elements; the limit is %zu", key.c_str(),
                entry.count, limits::kArrayElements);
  }
  return {};
}

Status check_bools(std::string_view key, std::span<const std::byte> bools) {
  const auto bad = std::ranges::find_if(bools, [](std::byte byte) { return byte > std::byte{1}; });
  if (bad == bools.end()) return {};
  return fail(Code::bad_file, "%s has a bool of %d; expected 0 or 1", Printable(key).c_str(),
              static_cast<int>(*bad));
}

Status skip_elements(const GgufEntry& entry, Cursor& cursor) {
  if (entry.type != GgufType::string) {
    const std::span<const std::byte> bytes =
        cursor.take(Checked(entry.count) * size_of(entry.type));
    return entry.type == GgufType::boolean ? check_bools(entry.key, bytes) : Status();
  }
  for (uint64_t i = 0; i < entry.count && !cursor.overran(); ++i) {
    const auto bytes = cursor.read<uint64_t>();
    if (bytes > limits::kStringBytes) {
      return fail(Code::bad_file, "%s has a string of %" PRIu64 " bytes; the limit is %zu",
                  Printable(entry.key).c_str(), bytes, limits::kStringBytes);
    }
    cursor.take(bytes);
  }
  return {};
}

Status check_tensor(const GgufTensor& tensor) {
  SHEARS_TRY(check_name("tensor name", tensor.name));
  const Printable name(tensor.name);
  if (tensor.rank < 1 || tensor.rank > kGgufRank) {
    return fail(Code::bad_file, "%s has %" PRIu32 " dimensions; expected 1 to %zu", name.c_str(),
                tensor.rank, kGgufRank);
  }
  if (tensor.elements().value() == 0) {
    return fail(Code::bad_file, "%s has shape %s; no dimension may be 0", name.c_str(),
                DimensionsText(tensor).c_str());
  }
  if (tensor.elements().overflowed() || tensor.bytes().overflowed()) {
    return fail(Code::bad_file, "%s has shape %s, whose size overflows 64 bits", name.c_str(),
                DimensionsText(tensor).c_str());
  }
  const WeightFormat* format = tensor.format();
  if (format != nullptr && tensor.dimensions[0] % format->block_columns != 0) {
    return fail(Code::bad_file, "%s has rows of %" PRIu64 "; %s needs a multiple of %zu",
                name.c_str(), tensor.dimensions[0], format->name, format->block_columns);
  }
  return {};
}

Status check_aligned(const GgufTensor& tensor, uint64_t alignment) {
  if (tensor.offset % alignment == 0) return {};
  return fail(Code::bad_file, "%s is at offset %" PRIu64 "; expected a multiple of %" PRIu64,
              Printable(tensor.name).c_str(), tensor.offset, alignment);
}

Status check_apart(const GgufTensor& first, const GgufTensor& second) {
  if ((first.bytes() + first.offset).at_most(second.offset)) return {};
  return fail(Code::bad_file, "the data of %s overlaps that of %s", Printable(first.name).c_str(),
              Printable(second.name).c_str());
}

}  // namespace

const char* explain_failed_download(std::span<const std::byte> file) {
  const std::string_view text = opening(file);
  if (text.empty()) return "the file is empty; download it again";
  if (text.starts_with("version https://git-lfs")) {
    return "this is a Git LFS pointer that stands in for the real file; run 'git lfs pull' in its "
           "repository, or use 'shears pull'";
  }
  if (is_markup(text)) {
    return "this is an HTML or XML page, probably an error or a sign-in page saved by a download; "
           "download the raw file, or use 'shears pull'";
  }
  if (text.find_first_not_of('\0') == std::string_view::npos) {
    return "the file begins with zeros, as an unfinished download does; download it again";
  }
  return nullptr;
}

const char* explain_not_gguf(std::span<const std::byte> file) {
  const std::string_view text = opening(file);
  for (const Signature& signature : kOtherFormats) {
    if (text.substr(std::min(signature.offset, text.size())).starts_with(signature.bytes)) {
      return signature.explanation;
    }
  }
  return explain_failed_download(file);
}

Result<Gguf> Gguf::parse(std::span<const std::byte> file) {
  Result<Gguf> gguf(std::in_place);
  gguf.keep_if(gguf->load(file));
  return gguf;
}

Status Gguf::load(std::span<const std::byte> file) {
  parts_[0] = {file, {}};
  part_count_ = 1;
  Cursor cursor(file.first(std::min(file.size(), limits::kHeaderBytes)));
  SHEARS_TRY(read_preamble(cursor));
  SHEARS_TRY(index_entries(cursor));
  SHEARS_TRY(index_tensors(cursor));
  SHEARS_TRY(sort_by_name({entries_.data(), entry_count_}, "key"));
  SHEARS_TRY(check_tensor_data(offset_of(cursor)));
  return sort_by_name({tensors_.data(), tensor_count_}, "tensor");
}

Status Gguf::add_part(std::span<const std::byte> file) {
  Gguf part;
  SHEARS_TRY(part.load(file));
  SHEARS_LET(number, part.integer("split.no"));
  if (number != part_count_) {
    return fail(Code::bad_file, "split.no is %" PRIu64 "; expected %zu", number, part_count_);
  }
  SHEARS_TRY(check_count("tensors", tensor_count_ + part.tensor_count_, limits::kTensors));
  for (size_t i = 0; i < part.tensor_count_; ++i) {
    tensors_[tensor_count_++] = static_cast<uint32_t>(part_count_) * kPartUnit + part.tensors_[i];
  }
  parts_[part_count_++] = part.parts_[0];
  return sort_by_name({tensors_.data(), tensor_count_}, "tensor");
}

Status Gguf::read_preamble(Cursor& cursor) {
  if (cursor.read<uint32_t>() != kGgufMagic) return not_gguf(first_file());
  version_ = cursor.read<uint32_t>();
  const auto tensors = cursor.read<uint64_t>();
  const auto entries = cursor.read<uint64_t>();
  if (cursor.overran()) return header_overrun(first_file());
  SHEARS_TRY(check_version(version_));
  SHEARS_TRY(check_count("tensors", tensors, limits::kTensors));
  SHEARS_TRY(check_count("keys", entries, limits::kMetadataKeys));
  const Checked min = Checked(entries) * kMinEntryBytes + Checked(tensors) * kMinTensorBytes;
  if (!min.at_most(cursor.rest().size())) return header_overrun(first_file());
  tensor_count_ = static_cast<size_t>(tensors);
  entry_count_ = static_cast<size_t>(entries);
  return {};
}

Status Gguf::index_entries(Cursor& cursor) {
  for (size_t i = 0; i < entry_count_; ++i) {
    entries_[i] = offset_of(cursor);
    const GgufEntry entry = GgufEntry::read(cursor);
    if (cursor.overran()) break;
    SHEARS_TRY(check_entry(entry));
    SHEARS_TRY(skip_elements(entry, cursor));
  }
  return cursor.overran() ? header_overrun(first_file()) : Status();
}

Status Gguf::index_tensors(Cursor& cursor) {
  for (size_t i = 0; i < tensor_count_; ++i) {
    tensors_[i] = offset_of(cursor);
    const GgufTensor tensor = GgufTensor::read(cursor);
    if (cursor.overran()) return header_overrun(first_file());
    SHEARS_TRY(check_tensor(tensor));
  }
  return {};
}

Status Gguf::check_tensor_data(size_t header_bytes) {
  SHEARS_LET(alignment, integer("general.alignment", kGgufAlignment));
  if (!std::has_single_bit(alignment) || alignment < kMinAlignment) {
    return fail(Code::bad_file,
                "general.alignment is %" PRIu64 "; expected a power of two of at least %" PRIu64,
                alignment, kMinAlignment);
  }
  // A file without tensors may leave out the padding.
  if (tensor_count_ == 0) return {};

  std::ranges::sort(std::span(tensors_.data(), tensor_count_), {}, [this](uint32_t record) {
    Cursor cursor = cursor_at(record);
    return GgufTensor::read(cursor).offset;
  });
  for (size_t i = 0; i < tensor_count_; ++i) {
    SHEARS_TRY(check_aligned(tensor_record(i), alignment));
    if (i > 0) SHEARS_TRY(check_apart(tensor_record(i - 1), tensor_record(i)));
  }

  const GgufTensor last = tensor_record(tensor_count_ - 1);
  const Checked start = Checked(header_bytes).rounded_up(alignment);
  const Checked end = start + last.offset + last.bytes();
  if (!end.at_most(first_file().size())) {
    return fail(Code::bad_file,
                "the file has %zu bytes, but %s ends at byte %" PRIu64
                ": it is cut off or damaged; download it again",
                first_file().size(), Printable(last.name).c_str(), end.value());
  }
  parts_[0].data = first_file().subspan(static_cast<size_t>(start.value()));
  return {};
}

Status Gguf::sort_by_name(std::span<uint32_t> records, const char* what) const {
  const auto name = [this](uint32_t record) { return name_at(record); };
  std::ranges::sort(records, {}, name);
  const auto twin = std::ranges::adjacent_find(records, {}, name);
  if (twin == records.end()) return {};
  return fail(Code::bad_file, "the %s %s appears twice", what, Printable(name(*twin)).c_str());
}

}  // namespace shears
