#include "tools/support/hub/name.h"

#include <algorithm>
#include <cctype>
#include <charconv>
#include <filesystem>

#include "runtime/model/gguf.h"
#include "tools/support/convert/quantize.h"
#include "tools/support/files/characters.h"
#include "tools/support/program/flags.h"
#include "tools/support/program/limits.h"

namespace shears {
namespace {

namespace fs = std::filesystem;

constexpr std::string_view kGgufEnding = ".gguf";

bool is_letter_or_digit(char c) { return std::isalnum(static_cast<unsigned char>(c)) != 0; }

bool is_safe_component(std::string_view name) {
  const auto is_plain = [](char c) {
    return is_letter_or_digit(c) || std::string_view("-_.+=@,()").find(c) != std::string_view::npos;
  };
  return !name.empty() && name.size() <= limits::kHubNameBytes && name[0] != '.' &&
         std::all_of(name.begin(), name.end(), is_plain);
}

bool remove_prefix(std::string_view& text, std::string_view prefix) {
  if (!text.starts_with(prefix)) return false;
  text.remove_prefix(prefix.size());
  return true;
}

// Takes all that comes before the first of `stops` off the front of `text`.
std::string_view take_until(std::string_view& text, std::string_view stops) {
  const std::string_view taken = text.substr(0, text.find_first_of(stops));
  text.remove_prefix(taken.size());
  return taken;
}

// Takes a path's first component, and the slash after it.
std::string take_component(std::string_view& path) {
  const std::string_view component = take_until(path, "/");
  remove_prefix(path, "/");
  return std::string(component);
}

// A stray % is kept, so the result is then no safe path.
std::string url_decoded(std::string_view text) {
  std::string decoded;
  for (size_t i = 0; i < text.size(); ++i) {
    uint8_t byte = 0;
    const char* digits = text.data() + i + 1;
    const bool is_escape = text[i] == '%' && i + 2 < text.size() &&
                           std::from_chars(digits, digits + 2, byte, 16).ptr == digits + 2;
    decoded += is_escape ? static_cast<char>(byte) : text[i];
    if (is_escape) i += 2;
  }
  return decoded;
}

// A part that is given must not be empty.
std::optional<HubName> checked_name(std::string_view repository,
                                    std::optional<std::string> revision,
                                    std::optional<std::string> file_or_tag) {
  if (std::ranges::count(repository, '/') != 1 || !is_safe_path(repository)) return {};
  if (revision && !is_safe_path(*revision)) return {};
  if (file_or_tag && !is_safe_path(*file_or_tag)) return {};
  HubName name{std::string(repository)};
  if (revision && *revision != "main") name.revision = *revision;
  if (file_or_tag) (file_or_tag->ends_with(kGgufEnding) ? name.file : name.tag) = *file_or_tag;
  return name;
}

std::optional<HubName> parse_short_name(std::string_view text) {
  const std::string_view repository = take_until(text, "@:");
  std::optional<std::string> revision;
  if (remove_prefix(text, "@")) revision = url_decoded(take_until(text, ":"));
  if (!remove_prefix(text, ":")) return checked_name(repository, revision, {});
  // The revision may come last too, although a file's name can hold an @ of its own.
  const size_t at = text.rfind('@');
  if (!revision && at != std::string_view::npos && !text.ends_with(kGgufEnding)) {
    revision = url_decoded(text.substr(at + 1));
    text = text.substr(0, at);
  }
  return checked_name(repository, revision, std::string(text));
}

// In an address, only the hub's own references have slashes that are not escaped.
std::string take_revision(std::string_view& path) {
  for (const char* kind : {"refs/pr/", "refs/convert/"}) {
    if (remove_prefix(path, kind)) return kind + take_component(path);
  }
  return url_decoded(take_component(path));
}

bool is_checkpoint_file(const std::string& path) {
  return path == "config.json" ||
         (path.starts_with("model") && path.find('/') == std::string::npos &&
          path.find(".safetensors") != std::string::npos);
}

// `text` follows "hf://" or the site's name. Only on the site is there a route, such as "blob".
std::optional<HubName> parse_address(std::string_view text, bool has_route) {
  std::string_view path = take_until(text, "?#");
  if (path.find(':') != std::string_view::npos) return parse_short_name(path);
  if (path.ends_with('/')) path.remove_suffix(1);
  const std::string owner = take_component(path);
  if (owner == "datasets" || owner == "spaces") return {};
  const std::string repository = owner + "/" + std::string(take_until(path, "/@"));

  std::optional<std::string> revision;
  if (remove_prefix(path, "@")) {
    revision = take_revision(path);
  } else if (remove_prefix(path, "/") && has_route) {
    const std::set<std::string> routes = {"resolve", "blob", "raw", "tree", "commit"};
    if (!routes.contains(take_component(path))) return {};
    revision = take_revision(path);
  }
  // A model's page has this query while it shows one of its GGUF files.
  if (path.empty() && remove_prefix(text, "?show_file_info=")) path = take_until(text, "&#");
  const std::string file = url_decoded(path);
  if (file.empty() || is_checkpoint_file(file)) return checked_name(repository, revision, {});
  return checked_name(repository, revision, file);
}

// The site is the hub's own, or the mirror that HF_ENDPOINT names.
bool remove_site(std::string_view& text) {
  std::string mirror(trimmed(setting("HF_ENDPOINT")));
  if (!mirror.ends_with('/')) mirror += '/';
  if (mirror.starts_with("http") && remove_prefix(text, mirror)) return true;
  for (const std::string scheme : {"https://", "http://", ""}) {
    for (const char* host : {"huggingface.co/", "www.huggingface.co/", "hf.co/"}) {
      if (remove_prefix(text, scheme + host)) return true;
    }
  }
  return false;
}

bool looks_local(const fs::path& path) {
  for (const char* extension : {".gguf", ".safetensors", ".bin", ".json"}) {
    if (path.extension() == extension) return true;
  }
  std::error_code unreadable;
  return fs::is_directory(path.parent_path(), unreadable);
}

// Image projectors, importance matrices and draft heads are GGUF files too.
bool is_companion(const std::string& file) {
  const std::string name = fs::path(file).filename();
  for (const char* mark : {"imatrix", "mtp-", "eagle3-", "dflash-", "dspark-"}) {
    if (name.find(mark) != std::string::npos) return true;
  }
  return lower_case(name).find("mmproj") != std::string::npos;
}

// In lower case, without the ending or the number of the part.
std::string stem_of(const std::string& file) {
  const std::optional<PartName> split = PartName::parse(file);
  return lower_case(split ? split->stem : file.substr(0, file.size() - kGgufEnding.size()));
}

// A tag is a whole word, so F16 does not fit BF16, and Q4_K does not fit Q4_K_M.
bool holds_tag(const std::string& file, const std::string& tag) {
  const std::string stem = "/" + stem_of(file) + "/";
  const std::string word = lower_case(tag);
  for (size_t at = stem.find(word); at != std::string::npos; at = stem.find(word, at + 1)) {
    const char next = stem[at + word.size()];
    if (!is_letter_or_digit(stem[at - 1]) && !is_letter_or_digit(next) && next != '_') return true;
  }
  return false;
}

std::optional<std::string> file_with_tag(std::vector<std::string> files, const std::string& tag) {
  std::erase_if(files, [&](const std::string& file) { return !holds_tag(file, tag); });
  for (const std::string& file : files) {
    if (ends_with_tag(file, tag)) return file;
  }
  return files.empty() ? std::nullopt : std::optional(files[0]);
}

}  // namespace

std::string HubName::text() const {
  const std::string chosen = file + tag;
  return repository + (revision.empty() ? "" : "@" + revision) +
         (chosen.empty() ? "" : ":" + chosen);
}

std::optional<HubName> parse_hub_name(std::string_view text) {
  std::string_view address = trimmed(text);
  if (remove_prefix(address, "hf://models/") || remove_prefix(address, "hf://")) {
    return parse_address(address, /*has_route=*/false);
  }
  if (remove_site(address)) return parse_address(address, /*has_route=*/true);
  if (text.find(':') == std::string_view::npos && looks_local(text)) return {};
  return parse_short_name(text);
}

bool is_safe_path(std::string_view path) {
  for (size_t slash = path.find('/'); slash != std::string_view::npos; slash = path.find('/')) {
    if (!is_safe_component(path.substr(0, slash))) return false;
    path.remove_prefix(slash + 1);
  }
  return is_safe_component(path);
}

std::string url_encoded(std::string_view text, std::string_view kept) {
  constexpr std::string_view kDigits = "0123456789ABCDEF";
  std::string encoded;
  for (const char c : text) {
    const auto byte = static_cast<unsigned char>(c);
    if (is_letter_or_digit(c) || kept.find(c) != std::string_view::npos) {
      encoded += c;
    } else {
      encoded += {'%', kDigits[byte >> 4], kDigits[byte & 15]};
    }
  }
  return encoded;
}

std::vector<std::string> parts_of(const std::string& file) {
  const std::optional<PartName> split = PartName::parse(file);
  if (!split) return {file};
  // One part past the limit is enough to show that the model has too many.
  std::vector<std::string> parts(std::min(split->parts, limits::kParts + 1));
  for (size_t i = 0; i < parts.size(); ++i) parts[i] = split->path_of(i).data();
  return parts;
}

std::vector<std::string> model_files(const std::set<std::string>& files) {
  std::vector<std::string> models;
  for (const std::string& file : files) {
    if (file.ends_with(kGgufEnding) && !is_companion(file) && parts_of(file)[0] == file) {
      models.push_back(file);
    }
  }
  return models;
}

bool ends_with_tag(const std::string& file, const std::string& tag) {
  return holds_tag(file, tag) && stem_of(file).ends_with(lower_case(tag));
}

std::optional<WeightType> encodable_type(std::string_view name) {
  for (size_t i = 0; i < kEncodableFormats.size(); ++i) {
    if (lower_case(name) == kEncodableFormats[i].name) return static_cast<WeightType>(i);
  }
  return {};
}

std::optional<HubName> choose_model(const HubName& name, const std::set<std::string>& files,
                                    bool has_weights) {
  const auto weights = [&](std::optional<WeightType> type) {
    return has_weights && type ? std::optional(name.with_type(*type)) : std::nullopt;
  };
  if (name.type) return weights(name.type);
  if (!name.file.empty()) return files.contains(name.file) ? std::optional(name) : std::nullopt;
  if (name.tag.empty() && has_weights) return weights(kDefaultWeightType);

  const std::vector<std::string> models = model_files(files);
  if (!name.tag.empty() && name.tag != kLatestTag) {
    const std::optional<std::string> file = file_with_tag(models, name.tag);
    return file ? name.with_file(*file) : weights(encodable_type(name.tag));
  }
  // This is llama.cpp's order, but only its own tag settles for the first of several files.
  for (const char* tag : {kUsualTag, "Q8_0"}) {
    if (const auto file = file_with_tag(models, tag)) return name.with_file(*file);
  }
  if (models.empty()) return weights(kDefaultWeightType);
  if (models.size() == 1 || name.tag == kLatestTag) return name.with_file(models[0]);
  return {};
}

}  // namespace shears
