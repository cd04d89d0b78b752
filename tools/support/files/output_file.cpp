#include "tools/support/files/output_file.h"

#include <optional>

#include "runtime/base/system/mapped_file.h"
#include "runtime/cache/profile.h"
#include "runtime/model/gguf.h"

namespace shears {
namespace {

// Nothing, if there is nothing to lose.
std::optional<FileKind> kind_of(const std::filesystem::path& path) {
  const Result<MappedFile> file = MappedFile::open(path.c_str());
  if (!file.ok() || file->bytes().empty()) return {};
  // Every version of a saved state begins so, and a damaged one may still be wanted.
  if (Cursor(file->bytes()).read<std::array<char, 8>>() ==
      std::array{'S', 'H', 'R', 'S', 'T', 'A', 'T', 'E'}) {
    return FileKind::state;
  }
  const Result<Gguf> gguf = Gguf::parse(file->bytes());
  if (!gguf.ok()) return FileKind::other;
  return gguf->has(profile_format::kVersionKey) ? FileKind::profile : FileKind::model;
}

}  // namespace

void require_replaceable(const std::filesystem::path& path, FileKind kind) {
  if (path.extension() == ".safetensors" ||
      (kind == FileKind::model && path.extension() == ".json")) {
    throw UsageError("-o " + path.string() + " could replace a model's own files; use " +
                     (kind == FileKind::model ? "a name that ends in .gguf" : "another name"));
  }
  const FileKind held = kind_of(path).value_or(kind);
  if (held == kind) return;
  if (kind == FileKind::profile) {
    throw Failure(path.string() + " exists and is not a profile, so it is not replaced");
  }
  if (held == FileKind::other) return;
  const char* name = held == FileKind::model   ? "model"
                     : held == FileKind::state ? "saved state"
                                               : "profile";
  throw Failure(path.string() + " is a " + name + ", so it is not replaced");
}

}  // namespace shears
