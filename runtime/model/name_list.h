// The names of a table's rows, joined so that an error can say what is supported.
#pragma once

#include <array>
#include <cstdio>
#include <cstring>
#include <functional>

namespace shears {

class NameList {
 public:
  // `name` is the member that names a row.
  template <class Table, class Member>
  NameList(const Table& table, Member name) {
    for (const auto& row : table) {
      const size_t used = std::strlen(text_.data());
      std::snprintf(&text_[used], text_.size() - used, "%s%s", used > 0 ? ", " : "",
                    std::invoke(name, row));
    }
  }

  const char* c_str() const { return text_.data(); }

 private:
  std::array<char, 192> text_{};
};

}  // namespace shears
