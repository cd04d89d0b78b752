// A Jinja template as lexemes, and as a tree. Both steps throw a Failure that names the line.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "tools/support/template/value.h"

namespace shears::jinja {

[[noreturn]] void refuse_line(size_t line, const std::string& reason);

struct Lexeme {
  enum class Kind : uint8_t {
    text,     // Outside of any tag.
    literal,  // A string or a number.
    name,
    symbol,  // An operator, or one of {{ }} {% %}
    end,
  };

  Kind kind;
  size_t line;
  std::string text{};
  Value literal{};
};

// White space goes as under trim_blocks and lstrip_blocks, which `transformers` sets.
std::vector<Lexeme> scan(std::string_view source);

// Beside each kind are its children.
struct Syntax {
  enum class Kind : uint8_t {
    // Expressions.
    constant,
    variable,
    list,         // Items.
    tuple,        // Items.
    dict,         // Keys and values in turn.
    attribute,    // The subject.
    item,         // The subject, and the key.
    slice,        // The subject, start, stop and step.
    unary,        // The operand.
    binary,       // Two operands.
    comparison,   // Operands. Each after the first is `named` for the operator before it.
    conditional,  // The condition, and two alternatives.
    call,         // The function, and arguments.
    filter,       // The subject, and arguments.
    test,         // The same.
    named,        // An argument or an operand that has a name.
    capture,      // A block, whose output is its value.
    // Statements. Any other node prints its value.
    block,   // Statements.
    scope,   // Statements, with variables of their own.
    branch,  // Conditions and blocks in turn.
    loop,    // The target, the items, a condition, the body, and the block for no items.
    set,     // The target, and the value.
    macro,   // The body, and parameters, each `named` with its default.
    jump,    // It is named "break" or "continue".
  };

  Kind kind;
  size_t line;
  std::string name{};
  std::vector<Syntax> children{};
  Value value{};      // Of a constant.
  size_t height = 0;  // It is bounded, so that walks of the tree may recurse.
};

Syntax parse(std::string_view source);

}  // namespace shears::jinja
