// A LineSource with editing and history, from libedit.
#include <histedit.h>
#include <langinfo.h>

#include <atomic>
#include <clocale>
#include <csignal>
#include <cstdio>
#include <cstring>
#include <exception>
#include <utility>

#include "tools/cli/message_input.h"
#include "tools/support/files/characters.h"
#include "tools/support/files/line_input.h"
#include "tools/support/files/text_input.h"
#include "tools/support/program/console.h"
#include "tools/support/program/failure.h"
#include "tools/support/program/late_library.h"
#include "tools/support/program/limits.h"

namespace shears {
namespace {

// These bound what the library holds.
constexpr int kHistoryEntries = 200;
constexpr size_t kMaxEditedBytes = 4096;  // Of a paste, and of an entry of the history.

// A terminal that is asked to puts marks around a paste, whose line ends then send nothing.
constexpr const char* kMarkPastes = "\x1b[?2004h";
constexpr const char* kStopMarkingPastes = "\x1b[?2004l";
constexpr std::string_view kPasteStart = "\x1b[200~";
constexpr std::string_view kPasteEnd = "\x1b[201~";
constexpr int kSequenceMilliseconds = 50;

struct Libedit {
  decltype(&el_init) init = SHEARS_FIND(SHEARS_LIBEDIT, el_init);
  decltype(&el_end) end = SHEARS_FIND(SHEARS_LIBEDIT, el_end);
  decltype(&el_set) set = SHEARS_FIND(SHEARS_LIBEDIT, el_set);
  decltype(&el_get) get = SHEARS_FIND(SHEARS_LIBEDIT, el_get);
  decltype(&el_gets) read_line = SHEARS_FIND(SHEARS_LIBEDIT, el_gets);
  decltype(&el_resize) resize = SHEARS_FIND(SHEARS_LIBEDIT, el_resize);
  decltype(&el_source) read_settings = SHEARS_FIND(SHEARS_LIBEDIT, el_source);
  decltype(&history_init) init_history = SHEARS_FIND(SHEARS_LIBEDIT, history_init);
  decltype(&history_end) end_history = SHEARS_FIND(SHEARS_LIBEDIT, history_end);
  decltype(&history) use_history = SHEARS_FIND(SHEARS_LIBEDIT, history);
};

const Libedit& libedit() {
  static const Libedit functions;
  return functions;
}

// The library draws and returns characters in the locale's encoding, and our text is UTF-8.
void use_utf8_locale() {
  std::setlocale(LC_CTYPE, "");
  if (std::strcmp(nl_langinfo(CODESET), "UTF-8") != 0) std::setlocale(LC_CTYPE, "C.UTF-8");
}

// Set when the process goes on after Ctrl-Z, with the terminal as the shell left it.
std::atomic<bool> continued = false;

class LineEditor final : public LineSource {
 public:
  explicit LineEditor(WhileIdle while_idle) : while_idle_(std::move(while_idle)) {
    use_utf8_locale();
    history_.reset(libedit().init_history());
    editor_.reset(libedit().init("shears", stdin, stderr, stderr));
    if (!history_ || !editor_) throw std::bad_alloc();
    HistEvent event;
    libedit().use_history(history_.get(), &event, H_SETSIZE, kHistoryEntries);
    libedit().use_history(history_.get(), &event, H_SETUNIQUE, 1);
    EditLine* editor = editor_.get();
    libedit().set(editor, EL_CLIENTDATA, this);
    libedit().set(editor, EL_EDITOR, "emacs");
    libedit().set(editor, EL_HIST, libedit().use_history, history_.get());
    libedit().set(
        editor, EL_PROMPT, +[](EditLine* from) { return of(from).prompt_; });
    libedit().set(
        editor, EL_GETCFN, +[](EditLine* from, wchar_t* key) { return of(from).give_key(*key); });
    libedit().set(editor, EL_BIND, "^I", "ed-insert", nullptr);
    libedit().set(editor, EL_BIND, "^R", "em-inc-search-prev", nullptr);
    libedit().set(editor, EL_BIND, "^W", "ed-delete-prev-word", nullptr);
    libedit().set(editor, EL_BIND, "\\e[3~", "ed-delete-next-char", nullptr);
    libedit().read_settings(editor, nullptr);
    std::signal(SIGCONT, [](int) { continued = true; });
  }

  // A long paste is not shown. It joins the line where that ends.
  std::optional<InputLine> read(const char* prompt) override {
    std::optional<std::string> text = edit(prompt);
    if (!text) return std::nullopt;
    while (paste_.size() > kMaxEditedBytes) {
      std::fprintf(stderr, "[%s pasted]\n", SizeText(paste_.size()).c_str());
      const std::string paste = std::exchange(paste_, {});
      if (text->size() <= limits::kLineBytes) *text += paste;
      *text += edit(". ").value_or("");
    }
    return InputLine{std::move(*text), key_was_pasted_};
  }

  void remember(const std::string& message) override {
    HistEvent event;
    if (message.empty() || message.size() > kMaxEditedBytes) return;
    libedit().use_history(history_.get(), &event, H_ENTER, message.c_str());
  }

 private:
  std::optional<std::string> edit(const char* prompt) {
    prompt_ = prompt;
    continued = false;
    libedit().resize(editor_.get());
    std::fputs(kMarkPastes, stderr);
    int size = 0;
    const char* line = libedit().read_line(editor_.get(), &size);
    std::fputs(kStopMarkingPastes, stderr);
    if (failure_) std::rethrow_exception(std::exchange(failure_, nullptr));
    if (line == nullptr || size <= 0) return std::nullopt;
    std::string text = line;
    if (text.ends_with('\n')) text.pop_back();
    return text;
  }

  static LineEditor& of(EditLine* editor) {
    void* self = nullptr;
    libedit().get(editor, EL_CLIENTDATA, &self);
    return *static_cast<LineEditor*>(self);
  }

  // No exception may pass through the library.
  int give_key(wchar_t& key) {
    try {
      const std::optional<char32_t> next = next_key();
      key = static_cast<wchar_t>(next.value_or(0));
      return next ? 1 : 0;
    } catch (...) {
      failure_ = std::current_exception();
      paste_.clear();
      return -1;
    }
  }

  std::optional<char32_t> next_key() {
    while (paste_.empty() && take(kPasteStart)) read_paste();
    key_was_pasted_ = !paste_.empty();
    if (paste_.size() > kMaxEditedBytes) return U'\n';
    const std::string_view bytes =
        key_was_pasted_ ? std::string_view(paste_) : input_.peek_character();
    if (bytes.empty()) return std::nullopt;
    const Utf8Char key = read_utf8(bytes);
    if (key_was_pasted_) {
      paste_.erase(0, key.size);
    } else {
      input_.advance(key.size);
    }
    return key.whole() ? key.code : U'\ufffd';
  }

  // All at once, since between two lines the terminal would echo it, and drop some. Its control
  // characters must not act as keys. Of one that is too long, enough is kept to show that.
  void read_paste() {
    for (; !take(kPasteEnd) && !input_.peek(1).empty(); input_.advance(1)) {
      const char byte = input_.peek(1)[0];
      const bool is_layout = byte == '\n' || byte == '\r' || byte == '\t';
      const bool is_control = static_cast<unsigned char>(byte) < ' ' || byte == '\x7f';
      if ((is_control && !is_layout) || paste_.size() > limits::kLineBytes) continue;
      paste_ += byte == '\r' ? '\n' : byte;
    }
  }

  void await_input() {
    while (!input_.ready(1, kIdleMilliseconds)) {
      if (continued.exchange(false)) take_terminal_back();
      while_idle_();
    }
  }

  void take_terminal_back() {
    std::fputs(kMarkPastes, stderr);
    libedit().set(editor_.get(), EL_PREP_TERM, 0);
    libedit().set(editor_.get(), EL_PREP_TERM, 1);
    libedit().set(editor_.get(), EL_REFRESH);
  }

  bool take(std::string_view mark) {
    await_input();
    if (!input_.starts_with(mark, kSequenceMilliseconds)) return false;
    input_.advance(mark.size());
    return true;
  }

  std::unique_ptr<History, void (*)(History*)> history_{nullptr, libedit().end_history};
  std::unique_ptr<EditLine, void (*)(EditLine*)> editor_{nullptr, libedit().end};
  WhileIdle while_idle_;
  ByteInput input_{"-"};
  const char* prompt_ = "";
  std::string paste_;  // What the library has yet to get of one.
  bool key_was_pasted_ = false;
  std::exception_ptr failure_;
};

}  // namespace

std::unique_ptr<LineSource> open_line_editor(const WhileIdle& while_idle) {
  try {
    return std::make_unique<LineEditor>(while_idle);
  } catch (const Failure& missing) {
    note("there is no line editing: %s", missing.what());
    return nullptr;
  }
}

}  // namespace shears
