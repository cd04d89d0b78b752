#include "tools/support/engine/prompt_cache.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <cinttypes>
#include <cstring>
#include <filesystem>

#include "tools/support/files/output_file.h"
#include "tools/support/program/console.h"

namespace shears {
namespace {

static_assert(sizeof(StateNote) == 5 * sizeof(uint64_t));

// An empty file, as mktemp makes, is no state either.
bool is_missing(const std::string& path) {
  struct stat info {};
  return stat(path.c_str(), &info) == 0 ? S_ISREG(info.st_mode) && info.st_size == 0
                                        : errno == ENOENT;
}

// The copy is on the disk before the file itself is replaced.
void keep_original(const std::string& path) {
  namespace fs = std::filesystem;
  std::string copy = path + ".original";
  std::error_code error;
  for (size_t number = 2; fs::exists(fs::symlink_status(copy, error)); ++number) {
    copy = path + ".original." + std::to_string(number);
  }
  if (fs::copy_file(path, copy, error)) {
    const int descriptor = open(copy.c_str(), O_RDONLY | O_CLOEXEC);
    if (descriptor < 0 || fsync(descriptor) != 0) error.assign(errno, std::generic_category());
    if (descriptor >= 0) close(descriptor);
  }
  if (!error) return note("the original of %s is kept as %s", path.c_str(), copy.c_str());
  if (error != std::errc::file_exists) unlink(copy.c_str());
  throw CannotSave("cannot save " + path + ", since its original cannot be kept as " + copy + ": " +
                   error.message());
}

}  // namespace

uint64_t script_hash(const TurnStyle& turns, bool reasoning_off,
                     std::span<const std::string> questions) {
  Hash hash;
  const auto add = [&](const std::string& text) {
    hash.add(text.size());
    hash.add(text);
  };
  hash.add((turns.system ? 1 : 0) + (turns.text_flags == SHEARS_SPECIAL ? 2 : 0) +
           (reasoning_off ? 4 : 0));
  if (turns.system) add(*turns.system);
  for (const std::string& question : questions) add(question);
  if (!turns.template_path.empty()) add(turns.template_source);
  return hash.value();
}

StateNote read_note(const std::string& path, StateNote::Kind kind) {
  std::array<char, SHEARS_NOTE_BYTES> bytes{};
  size_t size = 0;
  check(attempt(shears_read_state_note, path.c_str(), bytes.data(), &size), path);
  StateNote note{};
  std::memcpy(&note, bytes.data(), sizeof(note));
  if (size >= sizeof(note) && note.kind == kind) return note;
  throw ApiError(SHEARS_BAD_FILE, path + ": this state was not saved by shears " +
                                      (kind == StateNote::Kind::run ? "run" : "chat") +
                                      "; name another file");
}

std::optional<StateNote> read_note_if_any(const std::string& path, StateNote::Kind kind) {
  if (is_missing(path)) return std::nullopt;
  return read_note(path, kind);
}

void StateFiles::loaded(const shears_conversation* conversation, const std::string& path) {
  const shears_statistics now = statistics_of(conversation);
  if (now.load_forgotten_tokens > 0) {
    note("the history has no room for %" PRIu64 " of the tokens in %s. The original file is kept",
         now.load_forgotten_tokens, path.c_str());
    cut_down_.push_back(path);
  }
  if (now.load_evicted_slots + now.load_coarsened_slots == 0) return;
  note("%s is cut down to fit this cache: of all heads' slots, %" PRIu64 " are evicted and %" PRIu64
       " get fewer bits. The original file is kept",
       path.c_str(), now.load_evicted_slots, now.load_coarsened_slots);
  cut_down_.push_back(path);
}

void StateFiles::save(shears_conversation* conversation, const std::string& path,
                      const StateNote& note) {
  const auto is_this_file = [&](const std::string& other) {
    std::error_code missing;
    return std::filesystem::equivalent(other, path, missing);
  };
  if (std::ranges::any_of(cut_down_, is_this_file)) {
    keep_original(path);
    std::erase_if(cut_down_, is_this_file);
  }
  const shears_error error =
      attempt(shears_save_state, conversation, path.c_str(), &note, sizeof(note));
  if (error.code == SHEARS_IO) throw CannotSave("cannot save " + path + ": " + error.message);
  check(error, path);
}

void PromptCacheFlags::declare(Flags& flags, const std::string& help) {
  flags.text("--prompt-cache", "FILE", path_, help);
  flags.toggle("--prompt-cache-ro", read_only_,
               "Load the file of --prompt-cache, but never write to it");
}

std::optional<StateNote> PromptCacheFlags::open(StateNote::Kind kind) const {
  if (read_only_ && !path_) throw UsageError("--prompt-cache-ro needs --prompt-cache FILE");
  if (!path_) return std::nullopt;
  if (read_only_) return read_note(*path_, kind);
  const OutputFile trial(*path_);
  return read_note_if_any(*path_, kind);
}

}  // namespace shears
