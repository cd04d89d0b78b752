// Reads a JSON array of cases from standard input, each a `template` and its `requests`. For each
// it writes a JSON line: the `format` that it gets with and without reasoning, and every request's
// prompt, both `rendered` by the interpreter and `streamed` in that format. A failure is an object.
#include <cstdio>
#include <iostream>
#include <nlohmann/json.hpp>

#include "tools/support/program/failure.h"
#include "tools/support/template/probe.h"

namespace shears {
namespace {

using Json = nlohmann::ordered_json;

template <class Work>
Json or_failure(Work work) try {
  return work();
} catch (const Failure& failure) {
  return {{"failure", failure.what()}};
}

std::vector<SpokenTurn> turns_of(const Json& request) {
  std::vector<SpokenTurn> turns;
  for (const Json& message : request.at("messages")) {
    using enum Speaker;
    const Json& role = message.at("role");
    turns.push_back({role == "system" ? system
                     : role == "user" ? user
                                      : assistant,
                     message.at("content")});
  }
  return turns;
}

Json write_chats(const Json& given) {
  constexpr std::time_t kFifthOfMarch2025 = 1'741'132'800;
  const ChatTemplate jinja(given.at("template"), "<s>", "</s>", kFifthOfMarch2025);
  const bool reasoning = given.at("reasoning");
  std::optional<ProbedFormat> probed;
  Json result = {{"is_checked", is_checked_template(jinja.source())}, {"chats", Json::array()}};
  result["format"] = or_failure([&]() -> Json {
    probed.emplace(jinja, reasoning);
    return {{"name", probed->format().name}, {"difference", probed->difference()}};
  });
  for (const Json& request : given.at("requests")) {
    const auto render = [&] {
      return Json(jinja.render(jinja::from_json(request.dump(), "it"), reasoning));
    };
    result["chats"].push_back(
        {{"rendered", or_failure(render)},
         {"streamed", probed ? streamed_chat(probed->format(), jinja, turns_of(request)) : ""}});
  }
  return result;
}

}  // namespace
}  // namespace shears

int main() try {
  using namespace shears;
  for (const Json& given : Json::parse(std::cin)) {
    std::puts(or_failure([&] { return write_chats(given); }).dump().c_str());
  }
  return 0;
} catch (const std::exception& error) {
  std::fprintf(stderr, "%s\n", error.what());
  return 1;
}
