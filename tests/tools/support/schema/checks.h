// Checks on what a schema compiles to.
#pragma once

#include <doctest/doctest.h>

#include <initializer_list>
#include <string>

#include "tests/support/automaton_texts.h"
#include "tests/support/mentions.h"
#include "tools/support/program/failure.h"
#include "tools/support/schema/schema.h"

namespace shears {

using Texts = std::initializer_list<std::string>;

inline std::string repeated(const std::string& part, size_t times) {
  std::string text;
  for (size_t i = 0; i < times; ++i) text += part;
  return text;
}

// `count` parts with commas between them, each with its number in place of the "@".
inline std::string numbered(const std::string& part, size_t count) {
  std::string list;
  for (size_t i = 0; i < count; ++i) {
    list += (i == 0 ? "" : ",") + std::string(part).replace(part.find('@'), 1, std::to_string(i));
  }
  return list;
}

// It also takes random walks, which find any dead end that is easy to reach.
inline void check_texts(const std::string& json, Texts accepted, Texts refused) {
  INFO("schema: ", json);
  const Schema schema = compile_schema(json, "test");
  const Automaton automaton = unwrap(Automaton::parse(schema.automaton));
  for (const std::string& text : accepted) CHECK_MESSAGE(accepts_text(automaton, text), text);
  for (const std::string& text : refused) CHECK_MESSAGE(!accepts_text(automaton, text), text);
  Random random(1);
  for (int walk = 0; walk < 20; ++walk) random_text(automaton, random);
}

inline void check_refused(const std::string& json, const std::string& part) {
  try {
    compile_schema(json, "test");
    FAIL_CHECK("this compiled: ", json);
  } catch (const Failure& failure) {
    CHECK(std::string(failure.what()).starts_with("test: "));
    check_mentions(failure.what(), part);
  }
}

}  // namespace shears
