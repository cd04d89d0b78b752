#include "tools/support/engine/turn_style.h"

#include "tools/support/chat/chat_writer.h"
#include "tools/support/engine/engine_flags.h"
#include "tools/support/files/input_file.h"
#include "tools/support/template/interpreter.h"
#include "tools/support/template/probe.h"

namespace shears {
namespace {

std::string source_of(const TurnStyle& turns, const shears_model_info& model) {
  if (!turns.template_path.empty()) return turns.template_source;
  return {model.chat_template, model.chat_template_length};
}

std::string name_of(const TurnStyle& turns) {
  return turns.template_path.empty() ? "the model's chat template" : turns.template_path;
}

ChatTemplate template_of(const TurnStyle& turns, const shears_model_info& model) {
  return {source_of(turns, model),
          {model.bos_text, model.bos_length},
          {model.eos_text, model.eos_length}};
}

}  // namespace

void TurnStyle::declare_template(Flags& flags) {
  flags.custom("--chat-template-file", "FILE",
               "Use the Jinja chat template in FILE instead of the model's own",
               [this](const std::string& value) {
                 template_source = read_text_file(value);
                 template_path = value;
               });
  flags.custom("-rea,--reasoning", "on|off",
               "Whether a reasoning model thinks before it answers (default: on)",
               [this](const std::string& value) {
                 if (value != "on" && value != "off" && value != "auto") {
                   throw UsageError("give on or off");
                 }
                 reasoning = value != "off";
               });
}

bool TurnStyle::is_raw(const shears_model* model) const {
  if (!chat_template.empty()) return chat_template == "raw";
  return template_path.empty() && info_of(model).chat_template_length == 0;
}

ChosenFormat TurnStyle::choose_format(const shears_model* model,
                                      shears_engine_options& options) const {
  if (!reasoning) options.flags |= SHEARS_NO_REASONING;
  if (!chat_template.empty()) options.chat_template = chat_template.c_str();
  if (!chat_template.empty() || is_raw(model)) return {};
  const shears_model_info info = info_of(model);
  try {
    auto probed = std::make_shared<const ProbedFormat>(
        template_of(*this, info), reasoning, source_of(*this, info) == source_of({}, info));
    probed->choose_in(options);
    if (probed->difference().empty()) return {probed};
    return {probed, "Shears prefills a chat turn by turn, so it formats " + probed->difference() +
                        " differently than " + name_of(*this) + " does"};
  } catch (const Failure& failure) {
    const std::string problem = name_of(*this) + " cannot be used: " + failure.what();
    if (!template_path.empty()) throw ApiError(SHEARS_UNSUPPORTED, problem);
    options.chat_template = lookalike_format(source_of(*this, info));
    if (options.chat_template != nullptr) {
      return {nullptr, problem + ". It resembles " + options.chat_template +
                           ", so that built-in format is used instead"};
    }
    throw ApiError(SHEARS_UNSUPPORTED,
                   problem +
                       ".\nGive another with --chat-template-file FILE, name the nearest with "
                       "--chat-template NAME, or continue raw text with -no-cnv.\nThe names are " +
                       option_names("chat_template"));
  }
}

std::shared_ptr<const ChatWriter> TurnStyle::make_writer(const shears_model* model) const {
  const shears_model_info info = info_of(model);
  auto options = sized<shears_engine_options>();
  const bool runs_template = choose_format(model, options).probed != nullptr;
  return std::make_shared<const ChatWriter>(
      ChatWriter::Source{.jinja = source_of(*this, info),
                         .bos = {info.bos_text, info.bos_length},
                         .eos = {info.eos_text, info.eos_length},
                         .adds_bos = info.bos != SHEARS_NO_TOKEN,
                         .built_in = runs_template   ? ""
                                     : is_raw(model) ? "raw"
                                                     : options.chat_template,
                         .is_the_models = source_of(*this, info) == source_of({}, info),
                         .text_flags = text_flags});
}

std::string TurnStyle::render(const shears_model* model, const jinja::Value& request) const {
  if (is_raw(model))
    throw Failure("the model has no chat template; give one with --chat-template-file");
  try {
    return template_of(*this, info_of(model)).render(request, reasoning);
  } catch (const jinja::Raised& raised) {
    throw Failure(name_of(*this) + " refuses this chat: " + raised.what());
  } catch (const Failure& failure) {
    throw Failure(name_of(*this) + " cannot render the request: " + failure.what());
  }
}

}  // namespace shears
