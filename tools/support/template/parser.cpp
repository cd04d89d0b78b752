// Builds a template's tree from its lexemes, by recursive descent.
#include <algorithm>
#include <initializer_list>

#include "tools/support/program/failure.h"
#include "tools/support/program/limits.h"
#include "tools/support/template/syntax.h"

namespace shears::jinja {
namespace {

using Kind = Syntax::Kind;
using Words = std::initializer_list<std::string_view>;

// From those that bind most loosely. `not` and the comparisons have rules of their own.
enum class Level : uint8_t { either, both, negation, comparison, sum, join, product, power, unary };
constexpr std::pair<std::string_view, Level> kOperators[] = {
    {"or", Level::either}, {"and", Level::both},  {"+", Level::sum},     {"-", Level::sum},
    {"~", Level::join},    {"*", Level::product}, {"/", Level::product}, {"//", Level::product},
    {"%", Level::product}, {"**", Level::power}};

class Parser {
 public:
  explicit Parser(std::string_view source) : lexemes_(scan(source)) {}

  // It ends before the first tag that has one of those names, or else with the template.
  Syntax block(Words endings = {}) {
    const Nesting nesting(*this);
    Syntax block = make(Kind::block);
    while (next().kind != Lexeme::Kind::end) {
      if (next().kind == Lexeme::Kind::text) {
        add(block, constant(Value::string(take().text)));
      } else if (skip("{{")) {
        add(block, expressions());
        expect("}}");
      } else {
        expect("{%");
        if (is_any(endings)) return block;
        add(block, statement());
        expect("%}");
      }
    }
    if (endings.size() > 0) expect(*std::prev(endings.end()));
    return block;
  }

 private:
  class Nesting {
   public:
    explicit Nesting(Parser& parser) : parser_(parser) { parser.check_depth(++parser.depth_); }
    Nesting(const Nesting&) = delete;
    Nesting& operator=(const Nesting&) = delete;
    ~Nesting() { --parser_.depth_; }

   private:
    Parser& parser_;
  };

  // ---- Lexemes

  const Lexeme& next(size_t ahead = 0) const {
    return lexemes_[std::min(place_ + ahead, lexemes_.size() - 1)];
  }
  const Lexeme& take() { return lexemes_[std::min(place_++, lexemes_.size() - 1)]; }
  bool is(std::string_view word, size_t ahead = 0) const {
    return next(ahead).kind != Lexeme::Kind::text && next(ahead).text == word;
  }
  bool is_any(Words words) const {
    return std::ranges::any_of(words, [&](std::string_view word) { return is(word); });
  }
  bool skip(std::string_view word) { return is(word) && !take().text.empty(); }

  [[noreturn]] void refuse_for(const std::string& needed) const {
    const std::string found = next().kind == Lexeme::Kind::end ? "the template's end"
                              : next().kind == Lexeme::Kind::literal
                                  ? "a constant"
                                  : std::string("'") + Printable(next().text).c_str() + "'";
    refuse_line(next().line, found + " stands where " + needed + " is needed");
  }
  void expect(std::string_view word) {
    if (!skip(word)) refuse_for("'" + std::string(word) + "'");
  }
  std::string name() {
    if (next().kind != Lexeme::Kind::name) refuse_for("a name");
    return take().text;
  }

  // ---- Nodes

  void check_depth(size_t depth) const {
    if (depth <= limits::kTemplateDepth) return;
    refuse_line(next().line,
                "it nests more than " + std::to_string(limits::kTemplateDepth) + " levels deep");
  }
  Syntax make(Kind kind, std::string name = {}) const {
    return {kind, next().line, std::move(name)};
  }
  Syntax constant(Value value) const {
    return {Kind::constant, next().line, {}, {}, std::move(value)};
  }
  void add(Syntax& parent, Syntax child) const {
    parent.height = std::max(parent.height, child.height + 1);
    check_depth(parent.height);
    parent.children.push_back(std::move(child));
  }
  Syntax around(Kind kind, std::string name, Syntax child) const {
    Syntax parent{kind, child.line, std::move(name)};
    add(parent, std::move(child));
    return parent;
  }

  // Calls `read` for each element, up to the closing bracket. A comma may follow the last.
  template <class Read>
  void list_until(std::string_view closing, Read read) {
    while (!skip(closing)) {
      read();
      if (!is(closing)) expect(",");
    }
  }

  // ---- Statements. Each starts after its "{%", and ends before its last "%}".

  Syntax statement() {
    if (skip("if")) return branch();
    if (skip("for")) return loop();
    if (skip("set")) return set();
    if (skip("macro")) return macro();
    if (skip("filter")) return filtered_body("endfilter", /*starts_with_filter=*/true);
    if (skip("generation")) return around(Kind::scope, "", body("endgeneration"));
    if (loops_ > 0 && is_any({"break", "continue"})) return make(Kind::jump, name());
    if (is_any({"include", "import", "from", "extends", "block", "call", "with", "autoescape",
                "do"})) {
      refuse_line(next().line, "the tag '" + next().text + "' is not supported");
    }
    refuse_for("a tag that fits here");
  }

  // No `break` can leave it.
  Syntax body(std::string_view ending) {
    expect("%}");
    const size_t outer_loops = std::exchange(loops_, 0);
    Syntax found = block({ending});
    loops_ = outer_loops;
    take();
    return found;
  }

  Syntax branch() {
    Syntax branch = make(Kind::branch);
    do {
      add(branch, expressions(/*conditional=*/false));
      expect("%}");
      add(branch, block({"elif", "else", "endif"}));
    } while (skip("elif"));
    if (skip("else")) {
      expect("%}");
      add(branch, constant(Value::boolean(true)));
      add(branch, block({"endif"}));
    }
    expect("endif");
    return branch;
  }

  Syntax loop() {
    Syntax loop = around(Kind::loop, "", targets());
    expect("in");
    add(loop, expressions(/*conditional=*/false));
    add(loop, skip("if") ? expression() : constant(Value::boolean(true)));
    if (is("recursive")) refuse_line(next().line, "a recursive loop is not supported");
    expect("%}");
    ++loops_;
    add(loop, block({"else", "endfor"}));
    --loops_;
    add(loop, around(Kind::scope, "", take().text == "else" ? body("endfor") : make(Kind::block)));
    return loop;
  }

  Syntax targets() {
    const Nesting nesting(*this);
    Syntax tuple = make(Kind::tuple);
    bool has_comma = false;
    do {
      if (skip("(")) {
        add(tuple, targets());
        expect(")");
      } else {
        add(tuple, make(Kind::variable, name()));
      }
      has_comma |= is(",");
    } while (skip(",") && !is_any({"in", ")"}));
    return std::move(has_comma ? tuple : tuple.children[0]);
  }

  Syntax set() {
    Syntax target = targets();
    if (skip(".")) target = around(Kind::attribute, name(), std::move(target));
    Syntax set = around(Kind::set, "", std::move(target));
    add(set, skip("=") ? expressions() : filtered_body("endset", /*starts_with_filter=*/false));
    return set;
  }

  // The filters come first in the source, and the body that they apply to after them.
  Syntax filtered_body(std::string_view ending, bool starts_with_filter) {
    std::vector<Syntax> filters;
    while (std::exchange(starts_with_filter, false) || skip("|")) {
      filters.push_back(filter(make(Kind::constant)));
    }
    Syntax subject = around(Kind::capture, "", body(ending));
    for (Syntax& next_filter : filters) {
      next_filter.height = std::max(next_filter.height, subject.height + 1);
      check_depth(next_filter.height);
      next_filter.children[0] = std::move(subject);
      subject = std::move(next_filter);
    }
    return subject;
  }

  Syntax macro() {
    Syntax macro = around(Kind::macro, name(), make(Kind::block));
    expect("(");
    list_until(")", [&] {
      const std::string parameter = name();
      add(macro, around(Kind::named, parameter,
                        skip("=") ? expression() : constant(Value::undefined(parameter))));
    });
    add(macro, body("endmacro"));
    macro.children[0] = std::move(macro.children.back());
    macro.children.pop_back();
    return macro;
  }

  // ---- Expressions

  // One, or a tuple of those with commas between them.
  Syntax expressions(bool conditional = true) {
    Syntax tuple = make(Kind::tuple);
    bool has_comma = false;
    do {
      add(tuple, conditional ? expression() : operand(Level::either));
      has_comma |= is(",");
    } while (skip(",") && !is_any({")", "}}", "%}"}));
    return std::move(has_comma ? tuple : tuple.children[0]);
  }

  Syntax expression() {
    const Nesting nesting(*this);
    Syntax value = operand(Level::either);
    while (skip("if")) {
      Syntax conditional = around(Kind::conditional, "", operand(Level::either));
      add(conditional, std::move(value));
      add(conditional, skip("else") ? expression() : constant(Value::undefined("else")));
      value = std::move(conditional);
    }
    return value;
  }

  // With all operators of that level, and of those that bind more tightly.
  Syntax operand(Level level) {
    const Nesting nesting(*this);
    Syntax left = level <= Level::negation && skip("not")
                      ? around(Kind::unary, "not", operand(Level::negation))
                      : filters_and_tests(signed_value());
    while (true) {
      if (level <= Level::comparison && is_comparison()) {
        left = comparison(std::move(left));
        continue;
      }
      const auto* found =
          std::ranges::find_if(kOperators, [&](auto& row) { return is(row.first); });
      if (found == std::end(kOperators) || found->second < level) return left;
      left = around(Kind::binary, take().text, std::move(left));
      add(left, operand(static_cast<Level>(static_cast<int>(found->second) + 1)));
    }
  }

  bool is_comparison() const {
    return is_any({"==", "!=", "<", "<=", ">", ">=", "in"}) || (is("not") && is("in", 1));
  }

  Syntax comparison(Syntax first) {
    Syntax chain = around(Kind::comparison, "", std::move(first));
    while (is_comparison()) {
      const std::string symbol = take().text;
      if (symbol == "not") take();
      add(chain, around(Kind::named, symbol == "not" ? "not in" : symbol, operand(Level::sum)));
    }
    return chain;
  }

  Syntax signed_value() {
    if (!is_any({"-", "+"})) return postfixes(primary());
    const Nesting nesting(*this);
    const std::string sign = take().text;
    return around(Kind::unary, sign, signed_value());
  }

  Syntax primary() {
    if (next().kind == Lexeme::Kind::literal) {
      if (!next().literal.is_string()) return constant(take().literal);
      std::string text;
      while (next().literal.is_string()) text += take().literal.text();
      return constant(Value::string(std::move(text)));
    }
    if (skip("true") || skip("True")) return constant(Value::boolean(true));
    if (skip("false") || skip("False")) return constant(Value::boolean(false));
    if (skip("none") || skip("None")) return constant(Value::none());
    if (next().kind == Lexeme::Kind::name) return make(Kind::variable, name());
    if (skip("(")) {
      Syntax inner = is(")") ? make(Kind::tuple) : expressions();
      expect(")");
      return inner;
    }
    if (!is_any({"[", "{"})) refuse_for("a value");
    const bool is_dict = take().text == "{";
    Syntax container = make(is_dict ? Kind::dict : Kind::list);
    list_until(is_dict ? "}" : "]", [&] {
      add(container, expression());
      if (!is_dict) return;
      expect(":");
      add(container, expression());
    });
    return container;
  }

  Syntax postfixes(Syntax subject) {
    while (true) {
      if (is("(")) {
        subject = with_arguments(around(Kind::call, "", std::move(subject)));
      } else if (skip("[")) {
        subject = subscript(std::move(subject));
      } else if (!skip(".")) {
        return subject;
      } else if (next().literal.is_whole()) {
        subject = around(Kind::item, "", std::move(subject));
        add(subject, constant(take().literal));
      } else {
        subject = around(Kind::attribute, name(), std::move(subject));
      }
    }
  }

  Syntax subscript(Syntax subject) {
    const auto bound = [&] { return is_any({":", "]"}) ? constant(Value::none()) : expression(); };
    Syntax item = around(Kind::item, "", std::move(subject));
    add(item, is(":") ? bound() : expression());
    if (skip(":")) {
      item.kind = Kind::slice;
      add(item, bound());
      add(item, skip(":") ? bound() : constant(Value::none()));
    }
    expect("]");
    return item;
  }

  // Those in brackets, if any follow.
  Syntax with_arguments(Syntax call) {
    if (!skip("(")) return call;
    list_until(")", [&] {
      if (is_any({"*", "**"})) refuse_line(next().line, "unpacking arguments is not supported");
      if (!is("=", 1)) return add(call, expression());
      const std::string keyword = name();
      take();
      add(call, around(Kind::named, keyword, expression()));
    });
    return call;
  }

  Syntax filter(Syntax subject) {
    return with_arguments(around(Kind::filter, name(), std::move(subject)));
  }

  Syntax filters_and_tests(Syntax subject) {
    while (is_any({"|", "is"})) {
      if (take().text == "|") {
        subject = filter(std::move(subject));
        continue;
      }
      const bool is_negated = skip("not");
      subject = around(Kind::test, name(), std::move(subject));
      const bool is_word = next().kind == Lexeme::Kind::name && !is_any({"else", "or", "and"});
      if (is_word || next().kind == Lexeme::Kind::literal || is_any({"[", "{"})) {
        add(subject, postfixes(primary()));
      } else {
        subject = with_arguments(std::move(subject));
      }
      if (is_negated) subject = around(Kind::unary, "not", std::move(subject));
    }
    return subject;
  }

  std::vector<Lexeme> lexemes_;
  size_t place_ = 0;
  size_t depth_ = 0;
  size_t loops_ = 0;
};

}  // namespace

Syntax parse(std::string_view source) {
  if (source.size() > limits::kTemplateBytes) {
    refuse(std::string("it is larger than ") + SizeText(limits::kTemplateBytes).c_str());
  }
  return Parser(source).block();
}

}  // namespace shears::jinja
