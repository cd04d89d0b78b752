#include "tools/support/files/input_file.h"

#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <cstring>
#include <vector>

#include "runtime/model/gguf.h"
#include "tools/support/files/text_input.h"
#include "tools/support/program/limits.h"

namespace shears {

InputFile::InputFile(const std::filesystem::path& path) : name_(path.string()) {
  std::error_code error;
  const bool regular = std::filesystem::is_regular_file(path, error);
  if (!regular) refuse(error ? error.message() : "this is not a regular file");
  file_.reset(std::fopen(path.c_str(), "rbe"));
  if (!file_) refuse(std::strerror(errno));
  size_ = std::filesystem::file_size(path);

  std::vector<std::byte> opening(static_cast<size_t>(std::min<uint64_t>(size_, kSniffBytes)));
  read(0, opening);
  if (const char* explanation = explain_failed_download(opening)) refuse(explanation);
}

void InputFile::read(uint64_t offset, std::span<std::byte> bytes) const {
  while (!bytes.empty()) {
    const ssize_t count =
        pread(fileno(file_.get()), bytes.data(), bytes.size(), static_cast<off_t>(offset));
    if (count < 0) refuse(std::strerror(errno));
    if (count == 0) refuse("the file is cut off; download it again");
    offset += count;
    bytes = bytes.subspan(count);
  }
}

void InputFile::refuse(const std::string& reason) const { throw Failure(name_ + ": " + reason); }

std::string read_text_file(const std::filesystem::path& path) {
  const InputFile file(path);
  if (file.size() > limits::kJsonBytes) {
    file.refuse("it has " + std::to_string(file.size()) + " bytes; the limit is " +
                std::to_string(limits::kJsonBytes));
  }
  TextInput input(file.name());
  std::string text;
  for (std::string_view piece = input.read(); !piece.empty(); piece = input.read()) text += piece;
  return text;
}

}  // namespace shears
