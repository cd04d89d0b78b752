// What bounds the time and the memory that one schema can take.
#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <vector>

#include "runtime/base/limits.h"
#include "tools/support/program/failure.h"

namespace shears::schema {

// A short schema can ask for exponential work. So each part of the compiler spends a unit for every
// byte that it keeps and every few nanoseconds that it takes.
class Effort {
 public:
  explicit Effort(const std::string& source) : source_(source) {}

  void spend(size_t units) {
    if (units > left_) give_up("it would take too long to compile");
    left_ -= units;
  }

  [[noreturn]] void give_up(const std::string& reason) const {
    throw Failure(source_ + ": the schema is too complex: " + reason +
                  "; use fewer branches, optional properties or enum values");
  }

 private:
  const std::string& source_;
  size_t left_ = limits::kSchemaEffort;
};

using Key = std::vector<uint64_t>;

// Remembers a number for each key, so that nothing is built twice.
class Memo {
 public:
  static constexpr uint32_t kNew = UINT32_MAX;

  explicit Memo(Effort& effort) : effort_(effort) {}

  // It is kNew until it is set, and stays in place while others are added.
  uint32_t& operator[](const Key& key) {
    constexpr size_t kEntryBytes = 96;
    const auto [entry, added] = entries_.try_emplace(key, kNew);
    effort_.spend(added ? kEntryBytes + key.size() * sizeof(uint64_t) : 16 + key.size());
    return entry->second;
  }

 private:
  Effort& effort_;
  std::map<Key, uint32_t> entries_;
};

}  // namespace shears::schema
