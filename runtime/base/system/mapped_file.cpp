#include "runtime/base/system/mapped_file.h"

#include <sys/mman.h>
#include <sys/stat.h>

#include <algorithm>
#include <cerrno>
#include <cinttypes>
#include <cstring>

#include "runtime/base/checked.h"
#include "runtime/base/system/input_descriptor.h"
#include "runtime/base/system/pages.h"

namespace shears {

Result<MappedFile> MappedFile::open(const char* path) {
  InputDescriptor file;
  SHEARS_TRY(file.open(path));
  return map(file.get());
}

Result<MappedFile> MappedFile::map(int descriptor, uint64_t offset, uint64_t size) {
  struct stat info {};
  if (fstat(descriptor, &info) != 0) return fail_with(errno);
  if (S_ISDIR(info.st_mode)) return fail(Code::bad_file, "this is a folder, not a file");
  if (!S_ISREG(info.st_mode)) {
    return fail(Code::bad_file, "this is a pipe or a device; save it to a regular file first");
  }
  const auto whole = static_cast<uint64_t>(info.st_size);
  if (!(Checked(offset) + size).at_most(whole)) {
    return fail(Code::bad_argument,
                "%" PRIu64 " bytes from offset %" PRIu64 " pass the end of the file, at %" PRIu64,
                size, offset, whole);
  }
  if (size == 0) size = whole - offset;
  MappedFile file;
  if (size == 0) return file;

  const auto lead = static_cast<size_t>(offset % page_bytes());
  if (size > PTRDIFF_MAX - lead) {
    return fail(Code::out_of_memory,
                "the file has %" PRIu64 " bytes, and a %zu-bit program can address one of %td",
                size, 8 * sizeof(void*), PTRDIFF_MAX);
  }
  const size_t length = lead + static_cast<size_t>(size);
  void* start =
      mmap(nullptr, length, PROT_READ, MAP_SHARED, descriptor, static_cast<off_t>(offset - lead));
  if (start == MAP_FAILED) {
    return fail(errno == ENOMEM ? Code::out_of_memory : Code::io,
                "mapping the file needs %" PRIu64 " bytes of address space: %s", size,
                std::strerror(errno));
  }
  file.pages_ = {static_cast<const std::byte*>(start), length};
  file.lead_ = lead;
  return file;
}

Result<MappedFile> MappedFile::join(std::span<MappedFile> parts,
                                    std::span<std::span<const std::byte>> places) {
  Checked size;
  for (const MappedFile& part : parts) size = (size + part.pages_.size()).rounded_up(page_bytes());
  const auto refusal = [&] {
    return fail(Code::out_of_memory, "mapping the parts needs %" PRIu64 " bytes of address space",
                size.value());
  };
  if (!size.at_most(PTRDIFF_MAX)) return refusal();
  const auto length = static_cast<size_t>(size.value());
  void* start = mmap(nullptr, length, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (start == MAP_FAILED) return refusal();
  MappedFile joined;
  joined.pages_ = {static_cast<const std::byte*>(start), length};

  auto* place = static_cast<std::byte*>(start);
  for (size_t i = 0; i < parts.size(); ++i) {
    const size_t bytes = parts[i].pages_.size();
    if (bytes > 0 && mremap(const_cast<std::byte*>(parts[i].pages_.data()), bytes, bytes,
                            MREMAP_MAYMOVE | MREMAP_FIXED, place) == MAP_FAILED) {
      return refusal();
    }
    parts[i].pages_ = {};
    places[i] = {place, bytes};
    place += divide_up(bytes, page_bytes()) * page_bytes();
  }
  return joined;
}

MappedFile::MappedFile(MappedFile&& other) noexcept { *this = std::move(other); }

MappedFile& MappedFile::operator=(MappedFile&& other) noexcept {
  std::swap(pages_, other.pages_);
  std::swap(lead_, other.lead_);
  return *this;
}

MappedFile::~MappedFile() {
  if (!pages_.empty()) munmap(const_cast<std::byte*>(pages_.data()), pages_.size());
}

void MappedPages::release(std::span<const std::byte> part) const {
  if (all.empty() || part.empty()) return;
  // A fault maps the pages around it too, as far as a huge page, so those go as well.
  const auto offset = static_cast<size_t>(part.data() - all.data());
  const size_t first = (offset - std::min(offset, kHugePageBytes)) / page_bytes() * page_bytes();
  const size_t end = std::min(all.size(), offset + part.size() + kHugePageBytes);
  madvise(const_cast<std::byte*>(&all[first]), end - first, MADV_DONTNEED);
}

}  // namespace shears
