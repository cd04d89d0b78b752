#include "runtime/base/state_file.h"

#include <algorithm>
#include <cinttypes>

namespace shears {
namespace {

using Magic = std::array<char, 8>;
constexpr Magic kMagic = {'S', 'H', 'R', 'S', 'T', 'A', 'T', 'E'};
constexpr uint32_t kVersion = 2;
constexpr size_t kFirstField = sizeof(kMagic) + sizeof(kVersion);
constexpr size_t kChecksumBytes = sizeof(uint64_t);

}  // namespace

Status StateWriter::open(const char* path) {
  SHEARS_TRY(file_.open(path, /*permissions=*/0600));
  put<Magic>(kMagic);
  put<uint32_t>(kVersion);
  return {};
}

void StateWriter::put_bytes(std::span<const std::byte> bytes) {
  if (measured_) {
    *measured_ += bytes.size();
    return;
  }
  checksum_.add(bytes);
  file_.write(bytes);
}

Status StateWriter::finish() {
  put<uint64_t>(checksum_.value());
  SHEARS_TRY(file_.sync());
  return file_.commit();
}

Status StateReader::open(const char* path) {
  SHEARS_TRY(file_.open(path));
  const std::optional<uint64_t> size = file_.size();
  if (!size) {
    return fail(Code::bad_file, "this is a folder or a device, not a saved state");
  }
  size_ = *size;
  check_start();
  check_sum();
  return begin();
}

Status StateReader::view(std::span<const std::byte> file) {
  filled_ = file;
  size_ = next_offset_ = file.size();
  check_start();
  return begin();
}

Status StateReader::begin() {
  SHEARS_TRY(status_);
  size_ -= kChecksumBytes;
  seek(section_end_ = kFirstField);
  return {};
}

void StateReader::check_start() {
  seek(0);
  if (size_ < kFirstField + kChecksumBytes || get<Magic>() != kMagic) {
    refuse(fail(Code::bad_file, "this is not a saved state of Shears"));
  }
  version_ = get<uint32_t>();
  if (version_ < 1 || version_ > kVersion) {
    refuse(fail(Code::unsupported,
                "the state has version %" PRIu32 "; this build reads 1 to %" PRIu32, version_,
                kVersion));
  }
}

void StateReader::check_sum() {
  seek(0);
  Hash checksum;
  std::array<std::byte, 512> piece{};
  while (ok() && left_ > kChecksumBytes) {
    const auto size = static_cast<size_t>(std::min<uint64_t>(piece.size(), left_ - kChecksumBytes));
    get_bytes(std::span(piece).first(size));
    checksum.add(std::span(piece).first(size));
  }
  if (get<uint64_t>() != checksum.value()) {
    refuse(fail(Code::bad_file, "the state is damaged or cut off: its checksum does not match"));
  }
}

void StateReader::seek(uint64_t offset) {
  require(offset <= size_, "length");
  if (!ok()) return;
  left_ = size_ - offset;
  if (offset <= next_offset_ && next_offset_ - offset <= filled_.size()) {
    buffered_ = filled_.last(static_cast<size_t>(next_offset_ - offset));
    return;
  }
  filled_ = buffered_ = {};
  next_offset_ = offset;
}

void StateReader::start_applying() {
  seek(section_end_ = kFirstField);
  applying_ = true;
}

void StateReader::pass_optional_sections(std::optional<SectionTag> wanted) {
  require(offset() == section_end_, "sections");
  while (ok() && left_ > 0) {
    const auto tag = get<decltype(SectionTag::letters)>();
    const auto bytes = get<uint64_t>();
    require(bytes <= left_, "length");
    if (tag[0] < 'a' || tag[0] > 'z' || (wanted && tag == wanted->letters))
      return seek(section_end_);
    seek(section_end_ = offset() + bytes);
  }
}

void StateReader::begin_section(SectionTag tag) {
  if (version_ == 1) return;
  pass_optional_sections();
  if (const auto found = get<decltype(tag.letters)>(); found != tag.letters) {
    refuse(fail(Code::unsupported, "the state has the section '%s' where this build needs '%.4s'",
                Printable({found.data(), found.size()}).c_str(), tag.letters.data()));
  }
  const auto bytes = get<uint64_t>();
  section_end_ = offset() + bytes;
}

bool StateReader::begin_section_if(SectionTag tag) {
  if (version_ == 1) return false;
  pass_optional_sections(tag);
  if (left_ == 0 || get<decltype(tag.letters)>() != tag.letters) {
    seek(section_end_);
    return false;
  }
  const auto bytes = get<uint64_t>();
  section_end_ = offset() + bytes;
  return true;
}

void StateReader::finish() {
  if (version_ == 1) return require(left_ == 0, "length");
  pass_optional_sections();
  if (left_ == 0) return;
  const auto found = get<decltype(SectionTag::letters)>();
  refuse(fail(Code::unsupported, "the state has the section '%s', which this build does not know",
              Printable({found.data(), found.size()}).c_str()));
}

void StateReader::refuse(const Status& status) {
  if (ok()) status_ = status;
}

void StateReader::require(bool holds, const char* what) {
  if (!holds) refuse(fail(Code::bad_file, "the state is damaged in its %s", what));
}

void StateReader::get_bytes(std::span<std::byte> bytes) {
  require(bytes.size() <= left_, "length");
  while (ok() && !bytes.empty()) {
    if (buffered_.empty()) {
      const Result<size_t> size = file_.read_at(next_offset_, buffer_);
      refuse(size.status());
      filled_ = buffered_ = std::span(buffer_).first(size.ok() ? *size : 0);
      require(!buffered_.empty(), "length");
      next_offset_ += buffered_.size();
    }
    const size_t size = std::min(bytes.size(), buffered_.size());
    std::ranges::copy(buffered_.first(size), bytes.begin());
    buffered_ = buffered_.subspan(size);
    bytes = bytes.subspan(size);
    left_ -= size;
  }
  std::ranges::fill(bytes, std::byte{0});
}

std::string_view StateReader::get_text(std::span<char> room, const char* what) {
  const std::span<char> text = room.first(get_count(room.size(), what));
  get_bytes(std::as_writable_bytes(text));
  return {text.data(), text.size()};
}

}  // namespace shears
