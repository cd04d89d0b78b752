#include "runtime/model/part_name.h"

#include <charconv>
#include <cstdio>

#include "runtime/base/limits.h"

namespace shears {

std::optional<PartName> PartName::parse(std::string_view path) {
  constexpr std::string_view kEnding = "-#####-of-#####.gguf";
  if (path.size() < kEnding.size() || path.size() >= sizeof(Path)) return {};
  PartName name{path.substr(0, path.size() - kEnding.size()), 0};
  const std::string_view ending = path.substr(name.stem.size());
  for (size_t i = 0; i < kEnding.size(); ++i) {
    const bool is_digit = ending[i] >= '0' && ending[i] <= '9';
    if (kEnding[i] == '#' ? !is_digit : ending[i] != kEnding[i]) return {};
  }
  std::from_chars(&ending[kEnding.rfind('-') + 1], &ending.back(), name.parts);
  return name.parts > 1 ? std::optional(name) : std::nullopt;
}

Status PartName::check_count() const {
  if (parts <= limits::kParts) return {};
  return fail(Code::unsupported, "the model is split into %zu parts; the limit is %zu", parts,
              limits::kParts);
}

PartName::Path PartName::path_of(size_t index) const {
  Path path{};
  std::snprintf(path.data(), path.size(), "%.*s-%05zu-of-%05zu.gguf", static_cast<int>(stem.size()),
                stem.data(), index + 1, parts);
  return path;
}

}  // namespace shears
