// What a reply may consist of: a thought, text or JSON, and tool calls. One automaton holds the
// whole reply to that.
#pragma once

#include <cstddef>
#include <nlohmann/json_fwd.hpp>
#include <string>
#include <vector>

#include "tools/support/chat/syntax.h"
#include "tools/support/schema/schema.h"

namespace shears {

// What a parser needs to know of a reply.
struct ReplyForm {
  const ThoughtSyntax* thought = nullptr;  // Null if it has none.
  bool starts_in_thought = false;
  const CallSyntax* calls = nullptr;  // Null if it has none.
  bool calls_lead = false;
  // For a notation in which only the schema tells a string from another value: an automaton that
  // takes a tool's name, and then its arguments as JSON.
  std::vector<std::byte> argument_types{};
};

struct ReplyDemands {
  struct Tool {
    std::string name;
    const nlohmann::ordered_json* parameters;
    std::string source;  // It opens a message about them.
  };

  std::vector<Tool> tools{};  // Those that may be called.
  bool must_call = false;
  bool may_call_several = true;
  const nlohmann::ordered_json* schema = nullptr;  // Of a reply that has no call.
  std::string schema_source{};
};

// `form` has its syntaxes, and gets the rest. There is a tool or a schema. Throws a Failure that
// names the keyword at fault.
Schema compile_reply(const ReplyDemands& demands, ReplyForm& form);

}  // namespace shears
