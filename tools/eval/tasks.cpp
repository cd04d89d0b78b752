#include "tools/eval/tasks.h"

#include <algorithm>
#include <cctype>
#include <filesystem>

#include "runtime/base/limits.h"
#include "tools/cli/failure.h"
#include "tools/eval/task_file.h"

namespace shears {
namespace {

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
    if (label.is_null()) label.refuse(expected());
    const auto index = find(label.is_string() ? label.string() : std::to_string(label.integer()));
    if (!index) label.refuse(expected());
    return *index;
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

template <Item (*read_item)(const JsonValue&)>
std::vector<Item> read_records(const TaskFile& file) {
  std::vector<Item> items;
  for (const JsonValue& record : file.records()) items.push_back(read_item(record));
  return items;
}

// HellaSwag

void replace_all(std::string& text, std::string_view from, std::string_view to) {
  for (size_t at = 0; (at = text.find(from, at)) != kNowhere; at += to.size()) {
    text.erase(at, from.size()).insert(at, to);  // With replace(), GCC 12 warns falsely.
  }
}

// The items from WikiHow have tags such as [title] and [step].
std::string without_tags(std::string_view tagged) {
  std::string text(trimmed(tagged));
  replace_all(text, " [title]", ". ");
  for (size_t open = 0, close = 0;
       (open = text.find('[', open)) != kNowhere && (close = text.find(']', open)) != kNowhere;) {
    text.erase(open, close + 1 - open);
  }
  replace_all(text, "  ", " ");
  return text;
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

std::vector<Item> read_hellaswag(const TaskPaths& paths) {
  const TaskFile file(paths.items);
  if (file.is_json()) return read_records<read_hellaswag_record>(file);

  constexpr size_t kEndings = 4;
  constexpr size_t kLines = 2 + kEndings;
  const std::vector<TaskFile::Line> all = file.lines();
  std::vector<Item> items;
  for (std::span lines(all); !lines.empty(); lines = lines.subspan(kLines)) {
    if (lines.size() < kLines) {
      throw Failure(lines[0].place + ": this item has " + std::to_string(lines.size()) +
                    " lines; expected a context, a label and four endings");
    }
    Texts endings;
    for (const TaskFile::Line& line : lines.subspan(2, kEndings)) endings.push_back(line.text);
    items.push_back(hellaswag_item(lines[0].place, with_capital_ctx_b(lines[0].text), endings,
                                   Labels{'0', kEndings}.read(lines[1])));
  }
  return items;
}

// PIQA

// The data set has valid-labels.lst beside valid.jsonl.
std::string labels_beside(const std::string& items) {
  std::string path = std::filesystem::path(items).replace_extension().string() + "-labels.lst";
  if (std::filesystem::exists(path)) return path;
  throw Failure(items + " has no labels, and there is no " + path + "; give --labels FILE");
}

std::vector<Item> read_piqa(const TaskPaths& paths) {
  const TaskFile file(paths.items);
  const std::vector<JsonValue> records = file.records();
  std::vector<Item> items;
  items.reserve(records.size());
  for (const JsonValue& record : records) {
    const std::string context = as_question(record["goal"]);
    items.push_back(with_endings(record.source(), context,
                                 {record["sol1"].string(), record["sol2"].string()}, 0));
  }

  constexpr Labels kLabels{'0', 2};
  if (!paths.labels && !records[0]["label"].is_null()) {
    for (size_t i = 0; i < items.size(); ++i) items[i].answer = kLabels.read(records[i]["label"]);
    return items;
  }
  const TaskFile labels(paths.labels ? *paths.labels : labels_beside(paths.items));
  const std::vector<TaskFile::Line> lines = labels.lines();
  if (lines.size() != items.size()) {
    throw Failure(labels.name() + " has " + std::to_string(lines.size()) + " labels; " +
                  file.name() + " has " + std::to_string(items.size()) + " items");
  }
  for (size_t i = 0; i < items.size(); ++i) items[i].answer = kLabels.read(lines[i]);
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
  Texts texts;
  for (size_t mark = 1; (mark = text.find(kMark, mark)) != kNowhere; ++mark) {
    const char letter = text[mark - 1];
    const size_t start = mark + kMark.size();
    const size_t end = letter == 'e' ? text.size() : text.find(", ", start);
    if (letter < 'a' || letter > 'e' || end == kNowhere) continue;
    texts.push_back(text.substr(start, end - start));
    texts.back().erase(texts.back().find_last_not_of(" ,") + 1);
    mark = end;
  }
  if (texts.size() < 2) options.refuse("expected options such as 'a ) 24 , b ) 120 , ...'");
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
  return read_records<read_item>(TaskFile(paths.items));
}

constexpr Task kTasks[] = {
    {.name = "hellaswag", .normalized = true, .read = read_hellaswag},
    {.name = "piqa", .normalized = true, .read = read_piqa},
    {.name = "winogrande", .normalized = false, .read = read_json<read_winogrande_record>},
    {.name = "mathqa", .normalized = false, .read = read_json<read_mathqa_record>},
};

}  // namespace

std::span<const Task> tasks() { return kTasks; }

const Task* find_task(std::string_view name) {
  const Task* found = std::ranges::find(kTasks, name, &Task::name);
  return found == std::end(kTasks) ? nullptr : found;
}

}  // namespace shears
