// A model's chat template, run on whole chats.
#pragma once

#include <ctime>
#include <string>
#include <string_view>

#include "tools/support/program/limits.h"
#include "tools/support/template/syntax.h"

namespace shears {

class ChatTemplate {
 public:
  // `bos` and `eos` spell those tokens. All errors are Failures.
  ChatTemplate(std::string source, std::string bos, std::string eos,
               std::time_t now = std::time(nullptr));

  // The prompt for the body of a request to OpenAI's chat API. `reasoning` is the template's
  // enable_thinking, unless the request's chat_template_kwargs have that.
  std::string render(const jinja::Value& request, bool reasoning,
                     uint64_t max_steps = limits::kTemplateSteps) const {
    return render_at(now_, request, reasoning, max_steps).text();
  }
  // The same at another time, as a string that has the origins of the request's.
  jinja::Value render_at(std::time_t now, const jinja::Value& request, bool reasoning,
                         uint64_t max_steps = limits::kTemplateSteps) const;

  const std::string& source() const { return source_; }
  const std::string& bos() const { return bos_; }
  const std::string& eos() const { return eos_; }
  std::time_t now() const { return now_; }

 private:
  std::string source_;
  jinja::Syntax tree_;
  std::string bos_;
  std::string eos_;
  std::time_t now_;
};

// Some templates open a thought whatever they are told. This closes one that ends the prompt.
std::string_view end_of_open_thought(std::string_view prompt);

// Joins the parts of a message's content. Those whose words would run together get a line each.
void append_content_part(std::string& text, std::string_view part);

}  // namespace shears
