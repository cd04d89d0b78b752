// Jinja's operators, filters and tests, and the methods of Python's types that templates call.
#pragma once

#include <cstdint>
#include <initializer_list>
#include <string>
#include <string_view>
#include <vector>

#include "tools/support/template/value.h"

namespace shears::jinja {

// Counts the work of one rendering, and so bounds its time and its memory.
class StepMeter {
 public:
  explicit StepMeter(uint64_t max_steps) : max_steps_(max_steps) {}

  void charge(uint64_t steps);
  // For making or visiting all of a value, that many times.
  void charge_for(const Value& value, uint64_t times = 1);
  // For what iterating over it costs beside that.
  void charge_for_items(const Value& value);

 private:
  uint64_t max_steps_;
  uint64_t steps_ = 0;
};

struct Arguments {
  // One value for each parameter, which is missing if it was not given. Others are refused.
  std::vector<Value> bind(std::initializer_list<std::string_view> parameters) const;

  std::vector<Value> positional{};
  std::vector<Value> named{};  // Names and values in turn.
};

// ---- operators.cpp

// One of + - * / // % ** ~
Value calculate(std::string_view symbol, const Value& left, const Value& right);
// One of == != < <= > >= in, or "not in".
bool compare(std::string_view symbol, const Value& left, const Value& right);
// subject.name and subject[key]. Each falls back on the other.
Value attribute_of(const Value& subject, const std::string& name);
Value item_of(const Value& subject, const Value& key);
Value slice_of(const Value& subject, const Value& start, const Value& stop, const Value& step);

// ---- methods.cpp

bool has_method(const Value& subject, std::string_view name);
Value call_method(const Value& subject, const std::string& name, const Arguments& arguments);

// ---- filters.cpp

Value apply_filter(const std::string& name, const Value& subject, const Arguments& arguments,
                   StepMeter& meter);
bool apply_test(const std::string& name, const Value& subject, const Arguments& arguments);

// Throws "the KIND 'NAME' is not supported".
[[noreturn]] void refuse_unsupported(const char* kind, const std::string& name);

}  // namespace shears::jinja
