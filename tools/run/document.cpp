#include "tools/run/document.h"

#include <algorithm>
#include <cerrno>

#include "tools/cli/failure.h"

namespace shears {
namespace {

void require_temporary_file(bool works) {
  if (!works) check(fail_with(errno), "comparing the prompt needs a temporary file");
}

}  // namespace

bool Document::skip_if_it_starts_with(const TextMark& start) {
  decltype(compared_) compared(input_ ? std::tmpfile() : nullptr, std::fclose);
  require_temporary_file(compared || !input_);
  for (std::string_view piece;
       bytes_ < start.bytes && !(piece = take(start.bytes - bytes_)).empty();) {
    require_temporary_file(!compared ||
                           std::fwrite(piece.data(), piece.size(), 1, compared.get()) == 1);
  }
  if (mark() == start) return true;

  bytes_ = 0;
  hash_ = {};
  if (!input_) piece_ = text_;
  require_temporary_file(!compared || std::fseek(compared.get(), 0, SEEK_SET) == 0);
  compared_ = std::move(compared);
  return false;
}

std::string_view Document::read() { return take(UINT64_MAX); }

std::string_view Document::take(uint64_t most) {
  std::string_view taken;
  if (compared_) {
    taken = {replayed_.data(), std::fread(replayed_.data(), 1, replayed_.size(), compared_.get())};
    require_temporary_file(std::ferror(compared_.get()) == 0);
  }
  if (taken.empty()) {
    compared_.reset();
    if (piece_.empty() && input_) piece_ = input_->read();
    taken = piece_.substr(0, static_cast<size_t>(std::min<uint64_t>(most, piece_.size())));
    piece_.remove_prefix(taken.size());
  }
  bytes_ += taken.size();
  hash_.add(taken);
  return taken;
}

}  // namespace shears
