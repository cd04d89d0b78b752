// The bound on every quantity that a file or a caller can choose. docs/limits.md lists them.
#pragma once

#include <cstddef>

namespace shears::limits {

// GGUF files.
inline constexpr size_t kMetadataKeys = 1024;
inline constexpr size_t kTensors = 4096;
inline constexpr size_t kHeaderBytes = 1 << 28;
inline constexpr size_t kNameBytes = 256;  // Of a key or a tensor.
inline constexpr size_t kStringBytes = 1 << 26;
inline constexpr size_t kArrayElements = 1 << 24;
inline constexpr size_t kParts = 16;  // Of a split model.

// Models.
inline constexpr size_t kLayers = 256;
inline constexpr size_t kWidth = 1 << 15;
inline constexpr size_t kFeedForward = 1 << 17;
inline constexpr size_t kHeads = 256;
inline constexpr size_t kHeadSize = 512;
inline constexpr size_t kVocabulary = 1 << 20;
inline constexpr size_t kTrainedContext = 1 << 24;
inline constexpr size_t kWindow = 1 << 15;

// Text.
inline constexpr size_t kTokenBytes = 1024;
inline constexpr size_t kMerges = 1 << 21;
inline constexpr size_t kEndTokens = 64;  // That a file lists.
inline constexpr size_t kWordBytes = 1 << 14;
inline constexpr size_t kStrippedBytes = 256;    // Of white space before a token with lstrip.
inline constexpr size_t kTrimmedBytes = 256;     // Of white space at the end of a message.
inline constexpr size_t kMarkupBytes = 1 << 16;  // Of a chat format that a caller gives.
inline constexpr size_t kFormatNameBytes = 64;
inline constexpr size_t kPenaltyWindow = 1024;
inline constexpr size_t kStopStrings = 16;
inline constexpr size_t kStopStringBytes = 256;

// Schemas.
inline constexpr size_t kAutomatonBytes = 1 << 18;
inline constexpr size_t kAutomatonCalls = 20;    // That have not returned.
inline constexpr size_t kAutomatonSteps = 1024;  // Instructions run for one byte.
inline constexpr size_t kAutomatonCount = (1 << 16) - 1;

// Engines.
inline constexpr size_t kThreads = 256;
inline constexpr size_t kChunk = 4096;
inline constexpr size_t kConversations = 256;
inline constexpr size_t kBudget = 1 << 24;
inline constexpr size_t kReach = (1 << 16) - 16;  // The oldest that an unpinned token can grow.
inline constexpr size_t kDraftTokens = 7;
inline constexpr size_t kQuestions = 32;
inline constexpr size_t kQuestionTokens = 128;  // Of each.

// Histories.
inline constexpr size_t kHistory = 1 << 26;
inline constexpr size_t kRecalledTokens = 512;  // In one turn.

// Saved states.
inline constexpr size_t kNoteBytes = 1024;

// Profiles.
inline constexpr size_t kHorizons = 8;

// The C API.
inline constexpr size_t kStructBytes = 4096;

}  // namespace shears::limits
