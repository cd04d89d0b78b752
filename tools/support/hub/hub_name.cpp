#include "tools/support/hub/hub_name.h"

#include <algorithm>
#include <cctype>
#include <filesystem>

#include "runtime/base/limits.h"

namespace shears {
namespace {

namespace fs = std::filesystem;

bool is_safe_component(std::string_view name) {
  const auto is_plain = [](unsigned char c) {
    return std::isalnum(c) != 0 ||
           std::string_view("-_.+=@,()").find(static_cast<char>(c)) != std::string_view::npos;
  };
  return !name.empty() && name.size() <= limits::kHubNameBytes && name[0] != '.' &&
         std::all_of(name.begin(), name.end(), is_plain);
}

bool remove_prefix(std::string_view& text, std::string_view prefix) {
  if (!text.starts_with(prefix)) return false;
  text.remove_prefix(prefix.size());
  return true;
}

bool looks_local(const fs::path& path) {
  for (const char* extension : {".gguf", ".safetensors", ".bin", ".json"}) {
    if (path.extension() == extension) return true;
  }
  std::error_code unreadable;
  return fs::is_directory(path.parent_path(), unreadable);
}

}  // namespace

bool is_safe_path(std::string_view path) {
  for (size_t slash = path.find('/'); slash != std::string_view::npos; slash = path.find('/')) {
    if (!is_safe_component(path.substr(0, slash))) return false;
    path.remove_prefix(slash + 1);
  }
  return is_safe_component(path);
}

std::optional<HubName> parse_hub_name(std::string_view text) {
  const bool prefixed =
      remove_prefix(text, "https://huggingface.co/") || remove_prefix(text, "hf.co/");
  const size_t colon = text.find(':');
  HubName name{std::string(text.substr(0, colon))};
  if (std::ranges::count(name.repository, '/') != 1 || !is_safe_path(name.repository)) return {};
  if (colon != std::string_view::npos) {
    name.file = text.substr(colon + 1);
    if (!is_safe_path(name.file)) return {};
  } else if (!prefixed && looks_local(name.repository)) {
    return {};
  }
  return name;
}

}  // namespace shears
