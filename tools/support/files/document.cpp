#include "tools/support/files/document.h"

#include <algorithm>
#include <cerrno>

#include "tools/support/program/failure.h"

namespace shears {
namespace {

void require_temporary_file(bool works) {
  if (!works) check(fail_with(errno), "comparing the prompt needs a temporary file");
}

}  // namespace

bool Document::skip_if_it_starts_with(const TextMark& start) {
  require_text();
  const bool is_pipe = input_ && (path_ == "-" || input_->total_bytes() == 0);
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
  if (!is_pipe) piece_ = text_;
  if (!is_pipe && input_) input_.emplace(path_, options_);
  require_temporary_file(!compared || std::fseek(compared.get(), 0, SEEK_SET) == 0);
  compared_ = std::move(compared);
  return false;
}

void Document::require_text() {
  if (!input_ || compared_ || bytes_ > 0) return;
  if (piece_.empty()) piece_ = input_->read();
  if (piece_.empty()) throw Failure(input_->name() + " is empty");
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
    if (piece_.empty() && input_) piece_ = input_->read();
    taken = piece_.substr(0, at_most(piece_.size()));
    piece_.remove_prefix(taken.size());
  }
  has_ended_ = taken.empty();
  bytes_ += taken.size();
  hash_.add(taken);
  return taken;
}

}  // namespace shears
