// The program's own bounds on what a file or a user can choose. docs/limits.md lists them.
#pragma once

#include <cstddef>

#include "runtime/base/limits.h"

namespace shears::limits {

// Hugging Face folders: each JSON file, and the header of each safetensors file.
inline constexpr size_t kJsonBytes = 1 << 26;
inline constexpr size_t kJsonDepth = 32;
inline constexpr size_t kJsonElements = 256;  // Of a list, other than of tokens or merges.

// Text.
inline constexpr size_t kFiles = 256;                  // That are read as one document.
inline constexpr size_t kSystemPromptBytes = 1 << 20;  // Of a file that has one.
inline constexpr size_t kLineBytes = 1 << 20;          // Of input that is read by lines.
inline constexpr size_t kLineReplyBytes = 1 << 16;     // A longer reply to one ends as if by -n.
inline constexpr size_t kLogprobTokens = 1 << 14;      // So does one under --logprobs.

// Schemas.
inline constexpr size_t kSchemaBytes = 1 << 16;
inline constexpr size_t kSchemaEffort = 12 << 20;  // Bytes kept and steps taken in compiling one.
inline constexpr size_t kSchemasAtOnce = 64;       // That apply to one value, as through $ref.
inline constexpr size_t kOrderedMembers = 1024;    // Of a JSON object whose order is kept.
inline constexpr size_t kValueDepth = 16;          // Of arrays and objects in a reply.
inline constexpr size_t kIndentBytes = 32;
inline constexpr size_t kIntegerDigits = 18;  // So it fits in 64 bits.
inline constexpr size_t kRealDigits = 15;     // So no two numbers round to the same double.

// Chat templates.
inline constexpr size_t kTemplateBytes = 1 << 20;
inline constexpr size_t kTemplateDepth = 256;  // Of its tags and expressions, through macros too.
inline constexpr size_t kTemplateSteps = 1 << 23;       // Of one rendering.
inline constexpr size_t kProbeSteps = 1 << 18;          // Of one of those that find its markup.
inline constexpr size_t kTemplateStepBytes = 32;        // Handling that many is a step.
inline constexpr size_t kTemplateValueBytes = 1 << 24;  // Of one value, and of the output.
inline constexpr size_t kTemplateValueDepth = 64;

// The server, and the chats of shears_support.h.
inline constexpr size_t kQueuedRequests = 1024;
inline constexpr size_t kHttpHeadBytes = 1 << 14;  // A request's first line and headers.
inline constexpr size_t kSpareConnections = 8;     // Beyond the conversations and the queue.
// For a chat's reply that has no limit of its own. It ends that of a model which never stops.
inline constexpr size_t kDefaultReplyTokens = 4096;
inline constexpr size_t kServedReplyBytes = 1 << 17;
inline constexpr size_t kChatValues = 1 << 16;   // That a template is given of one request,
inline constexpr size_t kReplyValues = 1 << 12;  // and of one reply.
inline constexpr size_t kTools = 512;
inline constexpr size_t kToolNameBytes = 128;
inline constexpr size_t kServedChoices = 128;  // The replies to all prompts of one request.
inline constexpr size_t kLogitBiases = 1024;
inline constexpr size_t kTopLogprobs = 20;

// Measurements.
inline constexpr size_t kSampleTokens = 1 << 26;
inline constexpr size_t kTaskBytes = 1 << 26;  // Of a task's file, or of the book for recall.
inline constexpr size_t kTaskItems = 1 << 17;
inline constexpr size_t kItemBytes = 1 << 20;
inline constexpr size_t kChoices = 10;  // A label is one digit.
inline constexpr size_t kShots = 1000;
inline constexpr size_t kRecallCases = 10'000;
inline constexpr size_t kDistractors = 15;
inline constexpr size_t kRepetitions = 1'000'000;

// The hub.
inline constexpr size_t kHubNameBytes = 255;  // Of each part of a path.
inline constexpr size_t kHubAnswerBytes = 4 << 20;
inline constexpr size_t kHubPages = 50;           // Of a list of files.
inline constexpr size_t kHubPageFiles = 1 << 16;  // The hub sends 1,000.
inline constexpr size_t kHubHeaders = 200;
inline constexpr size_t kHubRedirects = 10;
inline constexpr size_t kHubPauseSeconds = 300;  // Its rate limits last five minutes.

}  // namespace shears::limits
