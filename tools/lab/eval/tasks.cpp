#include "tools/lab/eval/tasks.h"

#include <algorithm>
#include <cctype>
#include <cmath>
#include <cstdlib>
#include <cstring>
#include <filesystem>
#include <utility>

#include "tools/support/files/characters.h"
#include "tools/support/files/json.h"
#include "tools/support/program/console.h"
#include "tools/support/program/failure.h"

namespace shears {
namespace {

[[noreturn]] void refuse_length(const std::string& what, size_t limit) {
  throw Failure(what + " is longer than the limit of " + SizeText(limit).c_str());
}

// A data set's file, read as lines or as JSON records, each of which can name its place.
// It holds one line or record at a time. Each function throws Failure past a limit.
class TaskFile {
 public:
  struct Line {
    std::string place;  // "FILE:NUMBER"
    std::string text;
  };

  // It takes any encoding that TextInput does, and refuses an empty file.
  explicit TaskFile(const std::string& path) : input_(path) {
    skip_blanks();
    if (peek() == kEnd) throw Failure(name() + " is empty");
    is_json_ = peek() == '{' || peek() == '[';
  }

  const std::string& name() const { return input_.name(); }
  bool is_json() const { return is_json_; }

  // The next that is not blank.
  std::optional<Line> next_line() {
    if (skip(kEnd)) return std::nullopt;
    Line line{place(), ""};
    while (peek() != kEnd && peek() != '\n') take_into(line);
    return line;
  }

  // The next object, alone or in an array, on one line or on several. There is at least one.
  std::optional<JsonValue> next_record() {
    in_array_ = in_array_ || skip('[');
    skip(',');
    in_array_ = in_array_ && !skip(']');
    if (skip(kEnd)) {
      if (in_array_) throw Failure(name() + " is cut off: its array has no end");
      if (records_ == 0) throw Failure(name() + " has no items");
      return std::nullopt;
    }
    ++records_;
    if (peek() != '{') {
      const Line line = *next_line();
      throw Failure(line.place + ": found '" + Printable(line.text).c_str() +
                    "'; expected a JSON object");
    }
    constexpr std::string_view kParserPlace = "parse error at line ";
    const size_t first_line = line_number_;
    const Line object = read_object();
    try {
      return JsonValue::parse(object.text, object.place);
    } catch (const Failure& failure) {
      // The parser counts lines from the start of the record, and the user from that of the file.
      const char* detail = std::strstr(failure.what() + object.place.size(), kParserPlace.data());
      if (detail == nullptr) throw;
      char* rest = nullptr;
      size_t line = first_line - 1 + std::strtoul(detail + kParserPlace.size(), &rest, 10);
      if (std::string_view(rest).starts_with(", column 0")) --line;  // It stopped at a line's end.
      throw Failure(name() + ":" + std::to_string(line) + ": this is not valid JSON, in record " +
                    std::to_string(records_) + std::strchr(rest, ':'));
    }
  }

 private:
  static constexpr char kEnd = '\0';  // No text holds it.

  char peek() {
    if (piece_.empty()) piece_ = read_within_limit(input_);
    return piece_.empty() ? kEnd : piece_.front();
  }

  char take() {
    const char byte = peek();
    if (byte != kEnd) piece_.remove_prefix(1);
    if (byte == '\n') ++line_number_;
    return byte;
  }

  void take_into(Line& line) {
    if (line.text.size() == limits::kItemBytes) {
      refuse_length(line.place + ": this item", limits::kItemBytes);
    }
    if (peek() != kEnd) line.text += take();
  }

  // Passes over white space, and then over `wanted` if that follows.
  bool skip(char wanted) {
    skip_blanks();
    return peek() == wanted && take() == wanted;
  }

  void skip_blanks() {
    while (kAsciiSpaces.find(peek()) != std::string_view::npos) take();
  }

  std::string place() const { return name() + ":" + std::to_string(line_number_); }

  // It only finds the end: the parser says what is wrong on the way there.
  Line read_object() {
    Line object{place(), ""};
    bool in_string = false;
    for (int depth = 0; peek() != kEnd && (depth > 0 || object.text.empty());) {
      const char byte = peek();
      take_into(object);
      if (byte == '"') in_string = !in_string;
      if (in_string && byte == '\n') break;
      if (in_string && byte == '\\') take_into(object);
      if (!in_string) depth += (byte == '{' ? 1 : 0) - (byte == '}' ? 1 : 0);
    }
    return object;
  }

  TextInput input_;
  std::string_view piece_;
  size_t line_number_ = 1;
  size_t records_ = 0;
  bool is_json_ = false;
  bool in_array_ = false;
};

using Texts = std::vector<std::string>;
constexpr size_t kNowhere = std::string::npos;

// Labels are consecutive characters, such as 0 to 3, 1 to 2 or a to e.
struct Labels {
  char first;
  size_t count;

  std::optional<size_t> find(std::string_view text) const {
    text = trimmed(text);
    if (text.size() != 1 || text[0] < first) return std::nullopt;
    const auto index = static_cast<size_t>(text[0] - first);
    return index < count ? std::optional(index) : std::nullopt;
  }
  std::string expected() const {
    return std::string("expected a label from ") + first + " to " +
           static_cast<char>(static_cast<size_t>(first) + count - 1);
  }

  size_t read(const TaskFile::Line& line) const {
    if (const auto index = find(line.text)) return *index;
    throw Failure(line.place + ": found '" + Printable(line.text).c_str() + "'; " + expected());
  }
  size_t read(const JsonValue& label) const {
    if (label.is_string()) {
      if (const auto index = find(label.string())) return *index;
    } else if (const double number = label.real(-1); number >= 0 && number < 10) {
      // A table that had a gap in it saves 1 as 1.0.
      const auto index = find(std::to_string(static_cast<int>(number)));
      if (index && number == std::floor(number)) return *index;
    }
    label.refuse(expected());
  }
};

Texts read_choices(const JsonValue& array) {
  Texts texts;
  for (const JsonValue& element : array.elements()) texts.push_back(element.string());
  if (texts.size() < 2 || texts.size() > limits::kChoices) {
    array.refuse("expected from 2 to " + std::to_string(limits::kChoices) + " choices");
  }
  return texts;
}

Item with_endings(const std::string& place, const std::string& context, const Texts& endings,
                  size_t answer) {
  Item item{place, {}, answer};
  for (const std::string& ending : endings) item.choices.push_back({context, ending});
  return item;
}

std::string as_question(const JsonValue& text) {
  return "Question: " + text.string() + "\nAnswer:";
}

void add(std::vector<Item>& items, Item item) {
  if (items.size() == limits::kTaskItems) {
    throw Failure(item.place + ": there are more items than the limit of " +
                  std::to_string(limits::kTaskItems));
  }
  items.push_back(std::move(item));
}

template <class ReadItem>
std::vector<Item> read_records(TaskFile& file, ReadItem read_item) {
  std::vector<Item> items;
  while (const auto record = file.next_record()) add(items, read_item(*record));
  return items;
}

// HellaSwag

std::string replaced(std::string_view text, std::string_view from, std::string_view to) {
  std::string result;
  for (size_t at = 0; (at = text.find(from)) != kNowhere; text.remove_prefix(at + from.size())) {
    result.append(text.substr(0, at)).append(to);
  }
  return result.append(text);
}

// The items from WikiHow have tags such as [title] and [step].
std::string without_tags(std::string_view tagged) {
  const std::string text = replaced(trimmed(tagged), " [title]", ". ");
  std::string bare;
  std::string_view rest = text;
  for (size_t open = 0, close = 0;
       (open = rest.find('[')) != kNowhere && (close = rest.find(']', open)) != kNowhere;
       rest.remove_prefix(close + 1)) {
    bare += rest.substr(0, open);
  }
  return replaced(bare.append(rest), "  ", " ");
}

// As Python's str.capitalize(), for ASCII.
std::string capitalized(std::string text) {
  for (size_t i = 0; i < text.size(); ++i) {
    const auto byte = static_cast<unsigned char>(text[i]);
    text[i] = static_cast<char>(i == 0 ? std::toupper(byte) : std::tolower(byte));
  }
  return text;
}

Item hellaswag_item(const std::string& place, const std::string& context, Texts endings,
                    size_t answer) {
  for (std::string& ending : endings) ending = without_tags(ending);
  return with_endings(place, without_tags(context), endings, answer);
}

Item read_hellaswag_record(const JsonValue& record) {
  const std::string context = record["activity_label"].string() + ": " + record["ctx_a"].string() +
                              " " + capitalized(record["ctx_b"].string());
  const Texts endings = read_choices(record["endings"]);
  return hellaswag_item(record.source(), context, endings,
                        Labels{'0', endings.size()}.read(record["label"]));
}

// llama.cpp's layout joins ctx_a and ctx_b. The second is what follows the last whole sentence.
std::string with_capital_ctx_b(std::string_view context) {
  const size_t stop = context.find_last_of(".!?");
  if (stop == kNowhere || !context.substr(stop + 1).starts_with(' ')) return std::string(context);
  return std::string(context.substr(0, stop + 2)) +
         capitalized(std::string(context.substr(stop + 2)));
}

Item read_hellaswag_lines(const TaskFile::Line& context, TaskFile& file) {
  constexpr size_t kEndings = 4;
  size_t lines = 1;
  const auto next_line = [&] {
    std::optional<TaskFile::Line> line = file.next_line();
    if (!line) {
      throw Failure(context.place + ": this item has " + std::to_string(lines) +
                    " lines; expected a context, a label and four endings");
    }
    ++lines;
    return std::move(*line);
  };
  const size_t answer = Labels{'0', kEndings}.read(next_line());
  Texts endings(kEndings);
  for (std::string& ending : endings) ending = next_line().text;
  return hellaswag_item(context.place, with_capital_ctx_b(context.text), endings, answer);
}

std::vector<Item> read_hellaswag(const TaskPaths& paths) {
  TaskFile file(paths.items);
  if (file.is_json()) return read_records(file, read_hellaswag_record);
  std::vector<Item> items;
  while (const auto context = file.next_line()) add(items, read_hellaswag_lines(*context, file));
  return items;
}

// PIQA

// The data set has valid-labels.lst beside valid.jsonl.
std::string labels_beside(const std::string& items, const JsonValue& first_label) {
  std::string path = std::filesystem::path(items).replace_extension().string() + "-labels.lst";
  if (std::filesystem::exists(path)) return path;
  first_label.refuse("record 1 needs a label of 0 or 1, since there is no " + path +
                     "; give --labels FILE");
}

constexpr Labels kPiqaLabels{'0', 2};

void read_labels(const std::string& path, const std::string& items_name, std::span<Item> items) {
  TaskFile file(path);
  size_t count = 0;
  for (; const auto line = file.next_line(); ++count) {
    const size_t answer = kPiqaLabels.read(*line);
    if (count < items.size()) items[count].answer = answer;
  }
  if (count == items.size()) return;
  throw Failure(file.name() + " has " + std::to_string(count) + " labels; " + items_name + " has " +
                std::to_string(items.size()) + " items");
}

std::vector<Item> read_piqa(const TaskPaths& paths) {
  TaskFile file(paths.items);
  std::optional<std::string> labels = paths.labels;
  bool is_first = true;  // The first record decides whether the labels are in a file of their own.
  std::vector<Item> items = read_records(file, [&](const JsonValue& record) {
    const std::string context = as_question(record["goal"]);
    const Texts endings = {record["sol1"].string(), record["sol2"].string()};
    const JsonValue label = record["label"];
    if (std::exchange(is_first, false) && !labels && label.is_null()) {
      labels = labels_beside(paths.items, label);
    }
    return with_endings(record.source(), context, endings, labels ? 0 : kPiqaLabels.read(label));
  });
  if (labels) read_labels(*labels, file.name(), items);
  return items;
}

// Winogrande

Item read_winogrande_record(const JsonValue& record) {
  Item item{record.source(), {}, 0};
  if (const JsonValue contexts = record["context_options"]; !contexts.is_null()) {
    for (const std::string& context : read_choices(contexts)) {
      item.choices.push_back({context, std::string(trimmed(record["continuation"].string()))});
    }
    item.answer = Labels{'0', item.choices.size()}.read(record["gold"]);
    return item;
  }
  const std::string& sentence = record["sentence"].string();
  const size_t blank = sentence.find('_');
  if (blank == kNowhere) record["sentence"].refuse("expected a _ for the options to fill");
  for (const char* option : {"option1", "option2"}) {
    item.choices.push_back({sentence.substr(0, blank) + record[option].string(),
                            std::string(trimmed(sentence.substr(blank + 1)))});
  }
  item.answer = Labels{'1', 2}.read(record["answer"]);
  return item;
}

// MathQA

// They read "a ) 24 , b ) 120 , ... e ) none". Each but the last ends at its first ", ".
Texts read_mathqa_options(const JsonValue& options) {
  constexpr std::string_view kMark = " ) ";
  const std::string& text = options.string();
  const size_t last_comma = text.rfind(", ");
  Texts texts;
  for (size_t mark = 1; (mark = text.find(kMark, mark)) != kNowhere; ++mark) {
    const char letter = text[mark - 1];
    const size_t start = mark + kMark.size();
    const bool ends = letter == 'e' || (last_comma != kNowhere && start <= last_comma);
    if (letter < 'a' || letter > 'e' || !ends) continue;
    const size_t end = letter == 'e' ? text.size() : text.find(", ", start);
    texts.push_back(text.substr(start, end - start));
    texts.back().erase(texts.back().find_last_not_of(" ,") + 1);
    mark = end;
  }
  if (texts.size() < 2 || texts.size() > limits::kChoices) {
    options.refuse("expected from 2 to " + std::to_string(limits::kChoices) +
                   " options, such as 'a ) 24 , b ) 120 , ...'");
  }
  return texts;
}

Item read_mathqa_record(const JsonValue& record) {
  if (const JsonValue query = record["query"]; !query.is_null()) {
    const Texts letters = read_choices(record["choices"]);
    return with_endings(record.source(), std::string(trimmed(query.string())), letters,
                        Labels{'0', letters.size()}.read(record["gold"]));
  }
  const std::string context = as_question(record["Problem"]);
  const Texts options = read_mathqa_options(record["options"]);
  return with_endings(record.source(), context, options,
                      Labels{'a', options.size()}.read(record["correct"]));
}

template <Item (*read_item)(const JsonValue&)>
std::vector<Item> read_json(const TaskPaths& paths) {
  TaskFile file(paths.items);
  return read_records(file, read_item);
}

constexpr Task kTasks[] = {
    {.name = "hellaswag", .normalized = true, .read = read_hellaswag},
    {.name = "piqa", .normalized = true, .read = read_piqa},
    {.name = "winogrande", .normalized = false, .read = read_json<read_winogrande_record>},
    {.name = "mathqa", .normalized = false, .read = read_json<read_mathqa_record>},
};

}  // namespace

std::string_view read_within_limit(TextInput& input) {
  const std::string_view piece = input.read();
  if (input.bytes_read() > limits::kTaskBytes) refuse_length(input.name(), limits::kTaskBytes);
  return piece;
}

std::span<const Task> tasks() { return kTasks; }

const Task* find_task(std::string_view name) {
  const Task* found = std::ranges::find(kTasks, name, &Task::name);
  return found == std::end(kTasks) ? nullptr : found;
}

}  // namespace shears
