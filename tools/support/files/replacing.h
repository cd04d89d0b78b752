// What -o may replace, so that a slip of it costs nobody a model.
#pragma once

#include <filesystem>

namespace shears {

enum class FileKind { model, profile, other };

// Throws unless a new file of that kind may take the place of whatever `path` holds.
void require_replaceable(const std::filesystem::path& path, FileKind kind);

}  // namespace shears
