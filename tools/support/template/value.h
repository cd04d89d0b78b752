// The values of a Jinja template, which behave as Python's do. They are immutable, so none can hold
// itself, and each has a bound on its size and its depth.
#pragma once

#include <cstdint>
#include <memory>
#include <nlohmann/json_fwd.hpp>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

namespace shears::jinja {

// Throws a Failure. The interpreter adds the line.
[[noreturn]] void refuse(const std::string& reason);

// Says where a text came from, by a number of the caller's. The template's own text has none, and
// whatever a template makes of another text keeps that one's. So a request's text can always be
// told from markup.
using Origin = uint32_t;
inline constexpr Origin kNoOrigin = 0;

// Bytes of a string that have one origin. That of an empty string has none.
struct Span {
  uint32_t begin;
  uint32_t end;
  Origin origin;
};

class Value {
 public:
  enum class Type : uint8_t {
    undefined,
    none,
    boolean,
    integer,
    real,
    string,
    markup,  // A string that was marked safe. What is added to it is escaped.
    list,
    tuple,
    view,       // A range, or the keys, values or items of a dict.
    generator,  // It is always true, and gives its items only once.
    dict,       // Its items are keys and values in turn.
    loop,       // Its one item is the list, and its integer the place in that.
    function,   // Its text is its name. A method's one item is its subject.
    macro,      // The integer of these two is an index into the interpreter's own.
    space,      // A namespace().
  };

  // An argument that was not given. It is undefined, and has no name.
  Value() = default;
  static Value undefined(std::string name) { return of(Type::undefined, {}, std::move(name)); }
  static Value none() { return {Type::none, 0}; }
  static Value boolean(bool value) { return {Type::boolean, value ? 1 : 0}; }
  static Value integer(int64_t value) { return {Type::integer, value}; }
  static Value count(size_t value) { return integer(static_cast<int64_t>(value)); }
  static Value real(double value);
  static Value string(std::string text) { return of(Type::string, {}, std::move(text)); }
  static Value string_from(Origin origin, std::string text, Type type = Type::string);
  static Value list(std::vector<Value> items) { return of(Type::list, std::move(items)); }
  // Of keys and values in turn. The last value of a key counts.
  static Value dict(const std::vector<Value>& items);
  static Value of(Type type, std::vector<Value> items, std::string text = {}, int64_t integer = 0);

  Type type() const { return type_; }
  bool is(Type type) const { return type_ == type; }
  bool is_missing() const { return is(Type::undefined) && !body_; }
  bool is_whole() const { return is(Type::boolean) || is(Type::integer); }
  bool is_number() const { return is_whole() || is(Type::real); }
  bool is_string() const { return is(Type::string) || is(Type::markup); }
  bool is_array() const { return is(Type::list) || is(Type::tuple); }
  bool is_iterable() const;
  bool is_true() const;
  Value otherwise(const Value& fallback) const { return is_missing() ? fallback : *this; }

  // As they are stored, whatever the type.
  int64_t index() const { return integer_; }
  const std::string& text() const;
  std::span<const Value> items() const;
  // About the bytes of it and of all that it holds.
  size_t weight() const;

  // In order. They do not overlap.
  std::span<const Span> spans() const;
  // The first of all that it holds.
  Origin origin() const;
  // Of a string, where `part` is a view of its text.
  Value substring(std::string_view part) const;

  // These refuse another type.
  int64_t as_integer() const;
  double as_real() const;
  const std::string& as_string() const;
  // A string's characters, a dict's keys, or the items of any other iterable.
  std::vector<Value> iterate() const;
  size_t length() const;

  // A dict's value for that key.
  std::optional<Value> find(const Value& key) const;

  bool operator==(const Value& other) const;
  bool is_less_than(const Value& other) const;
  bool contains(const Value& item) const;

  // Throws "X is undefined", or "a list ..." and `complaint`.
  [[noreturn]] void refuse_to(const std::string& complaint) const;

 private:
  friend class StringBuilder;
  struct Body;

  Value(Type type, int64_t integer) : type_(type), integer_(integer) {}

  Type type_ = Type::undefined;
  int64_t integer_ = 0;  // Or the bits of a real.
  std::shared_ptr<const Body> body_;
};

// Joins texts, which keep their origins.
class StringBuilder {
 public:
  // A text that no template will see may be larger than a value.
  explicit StringBuilder(bool is_bounded = true) : is_bounded_(is_bounded) {}

  // As Python's str() writes it.
  StringBuilder& append(const Value& value);
  StringBuilder& append(std::string_view text, Origin origin = kNoOrigin);
  // `part` is a view of the string's text.
  StringBuilder& append(const Value& string, std::string_view part);

  const std::string& text() const { return text_; }
  std::span<const Span> spans() const { return spans_; }
  size_t weight() const { return text_.size() + spans_.size() * sizeof(Span); }
  Value finish(Value::Type type = Value::Type::string);

 private:
  void add(Span span);

  bool is_bounded_;
  std::string text_;
  std::vector<Span> spans_;
};

// Refuses a text that would be larger than any value may be.
void check_size(uint64_t bytes);

// As Python's str() writes it.
std::string to_text(const Value& value);

// The arguments of Python's json.dumps().
struct JsonLayout {
  bool ascii = false;
  bool sorts_keys = false;
  std::optional<std::string> indent{};
  std::string comma = ", ";
  std::string colon = ": ";
};
std::string to_json(const Value& value, const JsonLayout& layout);
// `source` opens the message for a text that is not JSON.
Value from_json(std::string_view text, const std::string& source, Origin origin = kNoOrigin);
// All of its strings and keys have that origin.
Value from_json(const nlohmann::ordered_json& json, Origin origin);

}  // namespace shears::jinja
