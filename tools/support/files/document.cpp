#include "tools/support/files/document.h"

#include <algorithm>
#include <cerrno>
#include <utility>

#include "tools/support/files/characters.h"
#include "tools/support/program/failure.h"
#include "tools/support/program/limits.h"

namespace shears {
namespace {

void require_temporary_file(bool works) {
  if (!works) check(fail_with(errno), "comparing the prompt needs a temporary file");
}

}  // namespace

Document::Document(std::span<const std::string> paths, const TextInputOptions& options)
    : options_(options) {
  if (paths.size() > limits::kFiles) {
    throw Failure("up to " + std::to_string(limits::kFiles) +
                  " files can be read at once; --skim takes any number");
  }
  for (const std::string& path : paths) {
    File& file = files_.emplace_back(path, options);
    if (paths.size() == 1) break;
    file.heading = (files_.size() == 1 ? "" : "\n\n") + valid_utf8(file.input->name()) + ":\n";
  }
}

uint64_t Document::bytes_read() const {
  uint64_t bytes = 0;
  for (const File& file : files_) bytes += file.input->bytes_read();
  return bytes;
}

uint64_t Document::total_bytes() const {
  uint64_t bytes = 0;
  for (const File& file : files_) {
    if (file.input->total_bytes() == 0) return 0;
    bytes += file.input->total_bytes();
  }
  return bytes;
}

bool Document::skip_if_it_starts_with(const TextMark& start) {
  require_text();
  const bool is_pipe =
      has_files() && (total_bytes() == 0 || std::ranges::count(files_, "-", &File::path) > 0);
  decltype(compared_) compared(is_pipe ? std::tmpfile() : nullptr, std::fclose);
  require_temporary_file(compared || !is_pipe);
  for (std::string_view piece;
       bytes_ < start.bytes && !(piece = read(start.bytes - bytes_)).empty();) {
    require_temporary_file(!compared ||
                           std::fwrite(piece.data(), piece.size(), 1, compared.get()) == 1);
  }
  if (mark() == start) return true;

  bytes_ = 0;
  hash_ = {};
  if (!is_pipe) {
    piece_ = text_;
    file_ = 0;
    for (File& file : files_) {
      file.input.emplace(file.path, options_);
      file.is_headed = false;
      file.first_piece = {};
    }
  }
  require_temporary_file(!compared || std::fseek(compared.get(), 0, SEEK_SET) == 0);
  compared_ = std::move(compared);
  return false;
}

void Document::require_text() {
  if (std::exchange(is_checked_, true)) return;
  bool has_text = !has_files();
  for (File& file : files_) {
    file.first_piece = file.input->read();
    has_text = has_text || !file.first_piece.empty();
  }
  if (has_text) return;
  throw Failure(files_.size() == 1 ? files_[0].input->name() + " is empty"
                                   : "all of the files are empty");
}

std::string_view Document::next_piece() {
  for (; file_ < files_.size(); ++file_) {
    File& file = files_[file_];
    if (!std::exchange(file.is_headed, true) && !file.heading.empty()) return file.heading;
    if (!file.first_piece.empty()) return std::exchange(file.first_piece, {});
    if (const std::string_view piece = file.input->read(); !piece.empty()) return piece;
  }
  return {};
}

std::string_view Document::read(uint64_t max_bytes) {
  const auto at_most = [&](uint64_t size) {
    return static_cast<size_t>(std::min(size, max_bytes));
  };
  std::string_view taken;
  if (compared_) {
    const size_t size = at_most(replayed_.size());
    taken = {replayed_.data(), std::fread(replayed_.data(), 1, size, compared_.get())};
    require_temporary_file(std::ferror(compared_.get()) == 0);
  }
  if (taken.empty()) {
    compared_.reset();
    if (piece_.empty()) piece_ = next_piece();
    taken = piece_.substr(0, at_most(piece_.size()));
    piece_.remove_prefix(taken.size());
  }
  has_ended_ = taken.empty();
  bytes_ += taken.size();
  hash_.add(taken);
  return taken;
}

}  // namespace shears
