// The C functions for downloads, schemas and templates, which serve programs that run an engine
// themselves.
#include <cstdlib>
#include <cstring>
#include <deque>

#include "tools/support/api/guard.h"
#include "tools/support/engine/turn_style.h"
#include "tools/support/hub/resolve.h"
#include "tools/support/program/console.h"
#include "tools/support/schema/schema.h"
#include "tools/support/template/chat_template.h"

struct shears_template {
  const shears_model* model;
  shears::TurnStyle turns;
  std::deque<shears::ChosenFormat> applied;  // Options point into these.
};

namespace shears {
namespace {

// For shears_free. A NUL follows the bytes.
char* handed_over(std::span<const std::byte> bytes) {
  auto* copy = static_cast<char*>(std::calloc(bytes.size() + 1, 1));
  if (copy == nullptr) throw std::bad_alloc();
  std::memcpy(copy, bytes.data(), bytes.size());
  return copy;
}

char* handed_over(const std::string& text) { return handed_over(std::as_bytes(std::span(text))); }

}  // namespace
}  // namespace shears

using namespace shears;

void shears_free(void* bytes) { std::free(bytes); }

shears_code shears_pull(const char* name, shears_observer* observer, char** path,
                        shears_error* error) {
  clear_result(path);
  return guarded(observer, error, SHEARS_IO, [&] {
    required(path, "path");
    *path = handed_over(resolve_model(name == nullptr ? "" : name).string());
  });
}

shears_code shears_schema_compile(const char* schema, shears_observer* observer, void** automaton,
                                  size_t* size, shears_error* error) {
  clear_result(automaton);
  clear_result(size);
  return guarded(observer, error, SHEARS_BAD_ARGUMENT, [&] {
    required(automaton, "automaton");
    required(size, "size");
    const Schema compiled = compile_schema(&required(schema, "schema"), "schema");
    for (const std::string& warning : compiled.warnings) warn("%s", warning.c_str());
    *automaton = handed_over(compiled.automaton);
    *size = compiled.automaton.size();
  });
}

shears_code shears_template_create(const shears_model* model, const char* source, size_t flags,
                                   shears_template** jinja, shears_error* error) {
  clear_result(jinja);
  return guarded(nullptr, error, SHEARS_BAD_ARGUMENT, [&] {
    required(jinja, "jinja");
    if ((flags & ~size_t{SHEARS_NO_REASONING}) != 0) {
      throw UsageError("flags must be 0 or SHEARS_NO_REASONING");
    }
    std::string text = source == nullptr ? "" : source;
    if (text.ends_with('\n')) text.pop_back();      // As from a file, so that states name it alike.
    static_cast<void>(ChatTemplate(text, "", ""));  // It throws for bad syntax.
    const TurnStyle turns{.template_path = source == nullptr ? "" : "the chat template",
                          .template_source = text,
                          .reasoning = flags == 0};
    if (info_of(model).chat_template_length == 0 && source == nullptr) {
      throw ApiError(SHEARS_UNSUPPORTED, "the model has no chat template; give one as `source`");
    }
    *jinja = new shears_template{model, turns, {}};
  });
}

void shears_template_destroy(shears_template* jinja) { delete jinja; }

shears_code shears_template_apply(shears_template* jinja, shears_observer* observer,
                                  shears_engine_options* options, shears_error* error) {
  return guarded(observer, error, SHEARS_UNSUPPORTED, [&] {
    auto& [model, turns, applied] = required(jinja, "jinja");
    shears_engine_options chosen = current_version(&required(options, "options"), "options");
    chosen.chat_template = nullptr;
    chosen.chat_format = nullptr;
    const ChosenFormat& format = applied.emplace_back(turns.choose_format(model, chosen));
    if (!format.warning.empty()) warn("%s", format.warning.c_str());
    check_argument(write_struct(chosen, options, "options"));
  });
}

shears_code shears_template_render(const shears_template* jinja, const char* request, char** prompt,
                                   size_t* length, shears_error* error) {
  clear_result(prompt);
  clear_result(length);
  return guarded(nullptr, error, SHEARS_BAD_ARGUMENT, [&] {
    required(prompt, "prompt");
    required(length, "length");
    const jinja::Value chat = jinja::from_json(&required(request, "request"), "request");
    const std::string text = required(jinja, "jinja").turns.render(jinja->model, chat);
    *prompt = handed_over(text);
    *length = text.size();
  });
}
