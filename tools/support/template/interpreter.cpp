#include "tools/support/template/interpreter.h"

#include <algorithm>
#include <array>
#include <map>

#include "tools/support/program/limits.h"
#include "tools/support/template/builtins.h"

namespace shears::jinja {
namespace {

using Kind = Syntax::Kind;
using Type = Value::Type;

constexpr std::string_view kFunctions[] = {"namespace", "dict", "range", "raise_exception",
                                           "strftime_now"};

std::vector<Value> bind_arguments(const Arguments& arguments,
                                  std::span<const std::string_view> parameters) {
  if (arguments.positional.size() > parameters.size()) refuse("a call has too many arguments");
  std::vector<Value> bound = arguments.positional;
  bound.resize(parameters.size());
  for (size_t i = 0; i < arguments.named.size(); i += 2) {
    const std::string& name = arguments.named[i].text();
    const auto place =
        static_cast<size_t>(std::ranges::find(parameters, name) - parameters.begin());
    if (place == parameters.size() || !bound[place].is_missing())
      refuse_unsupported("argument", name);
    bound[place] = arguments.named[i + 1];
  }
  return bound;
}

Value range(const Arguments& arguments) {
  auto given = arguments.bind({"start", "stop", "step"});
  if (given[1].is_missing()) given[1] = std::exchange(given[0], Value::integer(0));
  const int64_t stop = given[1].as_integer();
  const int64_t step = given[2].otherwise(Value::integer(1)).as_integer();
  if (step == 0) refuse("a range has a step of zero");
  std::vector<Value> numbers;
  for (int64_t next = given[0].as_integer(); step > 0 ? next < stop : next > stop;) {
    numbers.push_back(Value::integer(next));
    check_size(numbers.size() * limits::kTemplateStepBytes);
    if (__builtin_add_overflow(next, step, &next)) break;
  }
  return Value::of(Type::view, std::move(numbers));
}

// Of dict() and namespace().
Value dict_of(const Arguments& arguments) {
  std::vector<Value> items;
  for (const Value& given : arguments.positional) {
    if (!given.is(Type::dict)) given.refuse_to("stands where a dict is needed");
    items.insert(items.end(), given.items().begin(), given.items().end());
  }
  items.insert(items.end(), arguments.named.begin(), arguments.named.end());
  return Value::dict(items);
}

class Interpreter {
 public:
  Interpreter(const Value& variables, std::time_t now, uint64_t max_steps)
      : now_(now), scopes_(1), meter_(max_steps) {
    for (const std::string_view name : kFunctions) {
      scopes_[0].variables[std::string(name)] = Value::of(Type::function, {}, std::string(name));
    }
    add_variables(scopes_[0].variables, variables);
  }

  Value render(const Syntax& tree) {
    try {
      run(tree);
    } catch (const Raised&) {
      throw;
    } catch (const Failure& failure) {
      refuse_line(line_, failure.what());
    }
    return output_.finish();
  }

 private:
  using Variables = std::map<std::string, Value>;
  struct Scope {
    Variables variables{};
    size_t parent = 0;
    uint64_t serial = 0;  // It tells a scope from a later one in its place.
  };
  struct Macro {
    const Syntax* definition;
    size_t scope;
    uint64_t serial;
  };
  enum class Flow : uint8_t { on, next_item, out_of_loop };

  static void add_variables(Variables& variables, const Value& dict) {
    for (size_t i = 0; i < dict.items().size(); i += 2) {
      variables[dict.items()[i].as_string()] = dict.items()[i + 1];
    }
  }

  // A failure ends the rendering, so these need not be undone after one.
  void open_scope(size_t parent) { scopes_.push_back({{}, parent, ++serials_}); }
  void open_scope() { open_scope(scopes_.size() - 1); }
  void enter(const Syntax& node) {
    line_ = node.line;
    meter_.charge(1 + node.name.size() / limits::kTemplateStepBytes);
    if (++depth_ > limits::kTemplateDepth) {
      refuse("its macros nest more than " + std::to_string(limits::kTemplateDepth) +
             " levels deep");
    }
  }

  // ---- Statements

  Flow run(const Syntax& node) {
    if (node.kind < Kind::block) {
      const Value value = evaluate(node);
      const size_t before = output_.weight();
      meter_.charge((output_.append(value).weight() - before) / limits::kTemplateStepBytes);
      return Flow::on;
    }
    enter(node);
    const Flow flow = run_statement(node);
    --depth_;
    return flow;
  }

  Flow run_statement(const Syntax& node) {
    const std::vector<Syntax>& children = node.children;
    switch (node.kind) {
      case Kind::block:
        for (const Syntax& child : children) {
          if (const Flow flow = run(child); flow != Flow::on) return flow;
        }
        break;
      case Kind::scope:
        open_scope();
        run(children[0]);
        scopes_.pop_back();
        break;
      case Kind::branch:
        for (size_t i = 0; i < children.size(); i += 2) {
          if (evaluate(children[i]).is_true()) return run(children[i + 1]);
        }
        break;
      case Kind::loop:
        run_loop(children[0], children[1], children[2], children[3], children[4]);
        break;
      case Kind::set:
        assign(children[0], evaluate(children[1]));
        break;
      case Kind::macro:
        scopes_.back().variables[node.name] = handle(Type::macro, macros_.size());
        macros_.push_back({&node, scopes_.size() - 1, scopes_.back().serial});
        break;
      default:
        return node.name == "break" ? Flow::out_of_loop : Flow::next_item;
    }
    return Flow::on;
  }

  // What one pass sets, the next does not see.
  void run_loop(const Syntax& target, const Syntax& sequence, const Syntax& condition,
                const Syntax& body, const Syntax& if_empty) {
    std::vector<Value> passed;
    const Value given = evaluate(sequence);
    meter_.charge_for_items(given);
    for (Value& item : given.iterate()) {
      open_scope();
      assign(target, item);
      if (evaluate(condition).is_true()) passed.push_back(std::move(item));
      scopes_.pop_back();
    }
    const Value items = Value::list(std::move(passed));
    Flow flow = Flow::on;
    bool has_ended_a_pass = false;
    for (size_t i = 0; i < items.length() && flow != Flow::out_of_loop; ++i) {
      open_scope();
      assign(target, items.items()[i]);
      scopes_.back().variables["loop"] =
          Value::of(Type::loop, {items}, "", static_cast<int64_t>(i));
      flow = run(body);
      has_ended_a_pass |= flow == Flow::on;
      scopes_.pop_back();
    }
    if (!has_ended_a_pass) run(if_empty);
  }

  void assign(const Syntax& target, const Value& value) {
    meter_.charge(1 + target.name.size() / limits::kTemplateStepBytes);
    if (target.kind == Kind::variable) {
      scopes_.back().variables[target.name] = value;
    } else if (target.kind == Kind::attribute) {
      const Value space = evaluate(target.children[0]);
      if (!space.is(Type::space))
        space.refuse_to("is not a namespace, so nothing in it can be set");
      spaces_[static_cast<size_t>(space.index())][target.name] = value;
    } else {
      const std::vector<Value> parts = value.iterate();
      if (parts.size() != target.children.size())
        value.refuse_to("has the wrong number of items to unpack");
      for (size_t i = 0; i < parts.size(); ++i) assign(target.children[i], parts[i]);
    }
  }

  // ---- Expressions

  Value evaluate(const Syntax& node) {
    enter(node);
    Value value = evaluate_expression(node);
    --depth_;
    return value;
  }

  // With a charge for a pass over it.
  Value charged(Value value) {
    meter_.charge_for(value);
    return value;
  }

  Value evaluate_expression(const Syntax& node) {
    const std::vector<Syntax>& children = node.children;
    if (node.kind == Kind::constant) return node.value;
    if (node.kind == Kind::variable) return look_up(node.name);
    if (node.kind == Kind::capture) return captured(children[0], scopes_.size() - 1, [] {});
    if (node.kind <= Kind::dict) return evaluate_container(node);

    Value first = evaluate(children[0]);
    switch (node.kind) {
      case Kind::attribute:
        return member_of(first, Value::string(node.name), /*is_attribute=*/true);
      case Kind::item:
        return member_of(first, charged(evaluate(children[1])), /*is_attribute=*/false);
      case Kind::slice: {
        const std::array bounds{evaluate(children[1]), evaluate(children[2]),
                                evaluate(children[3])};
        meter_.charge(first.items().size() + first.text().size() / 8);
        return slice_of(first, bounds[0], bounds[1], bounds[2]);
      }
      case Kind::unary:
        if (node.name == "not") return Value::boolean(!first.is_true());
        if (!first.is_number()) first.refuse_to("cannot have a sign");
        return calculate("*", first, Value::integer(node.name == "-" ? -1 : 1));
      case Kind::binary:
        if (node.name != "and" && node.name != "or") {
          return charged(calculate(node.name, first, evaluate(children[1])));
        }
        return first.is_true() == (node.name == "or") ? first : evaluate(children[1]);
      case Kind::comparison:
        return Value::boolean(holds(first, std::span(children).subspan(1)));
      case Kind::conditional:
        return evaluate(children[first.is_true() ? 1 : 2]);
      case Kind::call:
        return call(first, arguments_of(node));
      case Kind::filter:
        return apply_filter(node.name, first, arguments_of(node), meter_);
      case Kind::test: {
        const Arguments arguments = arguments_of(node);
        if (children.size() > 1) charge_for(arguments, first);
        return Value::boolean(apply_test(node.name, first, arguments));
      }
      default:
        return first;
    }
  }

  Value evaluate_container(const Syntax& node) {
    std::vector<Value> items;
    items.reserve(node.children.size());
    for (const Syntax& child : node.children) items.push_back(evaluate(child));
    if (node.kind != Kind::dict)
      return Value::of(node.kind == Kind::list ? Type::list : Type::tuple, std::move(items));
    for (size_t i = 0; i < items.size(); i += 2) meter_.charge_for(items[i], i / 8);
    return Value::dict(items);
  }

  Value look_up(const std::string& name) const {
    for (size_t scope = scopes_.size() - 1;; scope = scopes_[scope].parent) {
      const Variables& variables = scopes_[scope].variables;
      if (const auto found = variables.find(name); found != variables.end()) return found->second;
      if (scope == 0) return Value::undefined(name);
    }
  }

  Value member_of(const Value& subject, const Value& key, bool is_attribute) {
    if (subject.is(Type::space)) {
      const Variables& variables = spaces_[static_cast<size_t>(subject.index())];
      const auto found = variables.find(key.text());
      return found == variables.end() ? Value::undefined(key.text()) : found->second;
    }
    if (subject.is(Type::dict)) meter_.charge_for(key, subject.items().size() / 16);
    if (subject.is_string() && !is_attribute) meter_.charge(subject.text().size() / 8);
    return is_attribute ? attribute_of(subject, key.text()) : item_of(subject, key);
  }

  bool holds(Value left, std::span<const Syntax> operands) {
    for (const Syntax& operand : operands) {
      Value right = evaluate(operand);
      meter_.charge_for(operand.name.ends_with("in") || right.weight() < left.weight() ? right
                                                                                       : left);
      if (!compare(operand.name, left, right)) return false;
      left = std::move(right);
    }
    return true;
  }

  // ---- Calls

  static Value handle(Type type, size_t index) {
    return Value::of(type, {}, "", static_cast<int64_t>(index));
  }

  Arguments arguments_of(const Syntax& call) {
    Arguments arguments;
    for (const Syntax& argument : std::span(call.children).subspan(1)) {
      const bool is_named = argument.kind == Kind::named;
      if (is_named) arguments.named.push_back(Value::string(argument.name));
      (is_named ? arguments.named : arguments.positional).push_back(evaluate(argument));
    }
    return arguments;
  }

  void charge_for(const Arguments& arguments, const Value& subject) {
    meter_.charge_for(subject);
    for (const Value& argument : arguments.positional) meter_.charge_for(argument);
    for (const Value& argument : arguments.named) meter_.charge_for(argument);
  }

  Value call(const Value& function, const Arguments& arguments) {
    if (function.is(Type::macro))
      return call_macro(macros_[static_cast<size_t>(function.index())], arguments);
    if (function.is(Type::undefined)) {
      // So are those that would change a list or a dict, which `transformers` forbids too.
      refuse_unsupported("function or method", function.text());
    }
    if (!function.is(Type::function)) function.refuse_to("cannot be called");
    charge_for(arguments, function);
    const std::string& name = function.text();
    if (name == "join" && !arguments.positional.empty())
      meter_.charge_for_items(arguments.positional[0]);
    if (!function.items().empty())
      return charged(call_method(function.items()[0], name, arguments));
    if (name == "range") return charged(range(arguments));
    if (name == "raise_exception")
      throw Raised(Printable(to_text(arguments.bind({"message"})[0])).c_str());
    if (name == "strftime_now") return format_now(arguments.bind({"format"})[0]);
    Value dict = dict_of(arguments);
    meter_.charge_for(dict, 1 + dict.items().size() / 16);
    if (name == "dict") return dict;
    add_variables(spaces_.emplace_back(), dict);
    return handle(Type::space, spaces_.size() - 1);
  }

  Value call_macro(Macro macro, const Arguments& arguments) {
    if (macro.scope >= scopes_.size() || scopes_[macro.scope].serial != macro.serial) {
      refuse("calling a macro outside the block that defines it is not supported");
    }
    const std::span parameters = std::span(macro.definition->children).subspan(1);
    meter_.charge(uint64_t{parameters.size()} * (1 + arguments.named.size()));
    std::vector<std::string_view> names(parameters.size());
    for (size_t i = 0; i < names.size(); ++i) names[i] = parameters[i].name;
    const std::vector<Value> given = bind_arguments(arguments, names);
    return captured(macro.definition->children[0], macro.scope, [&] {
      for (size_t i = 0; i < given.size(); ++i) {
        const Value value = given[i].is_missing() ? evaluate(parameters[i]) : given[i];
        scopes_.back().variables[parameters[i].name] = value;
      }
    });
  }

  // The output of a block, in a new scope that `set_up` fills.
  template <class SetUp>
  Value captured(const Syntax& block, size_t parent, SetUp set_up) {
    open_scope(parent);
    set_up();
    StringBuilder outer = std::exchange(output_, StringBuilder());
    run(block);
    scopes_.pop_back();
    return std::exchange(output_, std::move(outer)).finish();
  }

  Value format_now(const Value& given) const {
    const std::string& format = given.as_string();
    std::tm parts{};
    gmtime_r(&now_, &parts);
    std::array<char, 256> text{};
    const size_t size = std::strftime(text.data(), text.size(), format.c_str(), &parts);
    if (size == 0 && !format.empty()) refuse("a date is longer than 255 bytes");
    return Value::string_from(given.origin(), {text.data(), size});
  }

  std::time_t now_;
  std::vector<Scope> scopes_;  // The last is the innermost.
  uint64_t serials_ = 0;
  std::vector<Variables> spaces_;
  std::vector<Macro> macros_;
  StringBuilder output_;
  StepMeter meter_;
  size_t depth_ = 0;
  size_t line_ = 1;
};

}  // namespace

void StepMeter::charge(uint64_t steps) {
  steps_ += steps;
  if (steps_ <= max_steps_) return;
  refuse("it takes more than " + std::to_string(max_steps_) + " steps");
}

void StepMeter::charge_for(const Value& value, uint64_t times) {
  charge(value.weight() / limits::kTemplateStepBytes * times);
}

void StepMeter::charge_for_items(const Value& value) {
  constexpr uint64_t kStepsPerCharacter = 4;  // Each becomes a string of its own.
  if (value.is_string()) charge(kStepsPerCharacter * value.text().size());
}

std::vector<Value> Arguments::bind(std::initializer_list<std::string_view> parameters) const {
  return bind_arguments(*this, parameters);
}

void refuse_unsupported(const char* kind, const std::string& name) {
  refuse(std::string("the ") + kind + " '" + Printable(name).c_str() + "' is not supported");
}

Value render(const Syntax& tree, const Value& variables, std::time_t now, uint64_t max_steps) {
  return Interpreter(variables, now, max_steps).render(tree);
}

}  // namespace shears::jinja
