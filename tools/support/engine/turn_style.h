// How turns are written: by the model's own template, by one in a file, or in a built-in format.
#pragma once

#include <memory>
#include <optional>
#include <string>

#include "tools/support/engine/api.h"
#include "tools/support/program/flags.h"

namespace shears {

class ChatWriter;
class ProbedFormat;
namespace jinja {
class Value;
}

// The chat format of an engine's options, which point into it.
struct ChosenFormat {
  std::shared_ptr<const ProbedFormat> probed{};
  std::string warning{};
};

struct TurnStyle {
  // --chat-template-file and --reasoning.
  void declare_template(Flags& flags);

  // Whether they have no markup, for that model.
  bool is_raw(const shears_model* model) const;
  // Throws a Failure if the template cannot be used, and resembles no built-in format.
  ChosenFormat choose_format(const shears_model* model, shears_engine_options& options) const;
  // For whole chats, in the style that choose_format() has chosen.
  std::shared_ptr<const ChatWriter> make_writer(const shears_model* model) const;
  // What the template makes of a whole chat request.
  std::string render(const shears_model* model, const jinja::Value& request) const;

  std::optional<std::string> system{};  // The default is the model's own.
  std::string chat_template{};          // The name of a built-in format.
  std::string template_path{};          // With neither, it is the model's own, or else raw text.
  std::string template_source{};
  bool reasoning = true;
  unsigned text_flags = 0;  // For shears_feed_text.
};

}  // namespace shears
