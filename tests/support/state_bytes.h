// Takes the bytes of a saved state apart and puts them together, as docs/state.md describes them.
#pragma once

#include <cstdint>
#include <cstring>
#include <string>
#include <string_view>
#include <vector>

#include "runtime/base/hash.h"

namespace shears {

struct StateSection {
  std::string tag;
  std::string fields;
};

template <class Number>
std::string bytes_of_number(Number number) {
  return {reinterpret_cast<const char*>(&number), sizeof(number)};
}

inline std::string with_checksum(const std::string& fields) {
  Hash hash;
  hash.add(fields);
  return fields + bytes_of_number(hash.value());
}

// `state` is a sound one of version 2.
inline std::vector<StateSection> sections_of(const std::string& state) {
  std::vector<StateSection> sections;
  for (size_t at = 12; at + 8 < state.size(); at += 12 + sections.back().fields.size()) {
    uint64_t size = 0;
    std::memcpy(&size, &state[at + 4], sizeof(size));
    sections.push_back({state.substr(at, 4), state.substr(at + 12, static_cast<size_t>(size))});
  }
  return sections;
}

inline std::string state_from(const std::vector<StateSection>& sections) {
  std::string state = "SHRSTATE" + bytes_of_number(uint32_t{2});
  for (const auto& [tag, fields] : sections) {
    state.append(tag).append(bytes_of_number(uint64_t{fields.size()})).append(fields);
  }
  return with_checksum(state);
}

// As the first release would have written it. Its heads are fixed.
inline std::string as_version_1(const std::string& state) {
  std::string old = "SHRSTATE" + bytes_of_number(uint32_t{1});
  for (const auto& [tag, fields] : sections_of(state))
    old += tag == "SIZE" || tag == "NEAR" || tag == "vote" || tag == "hist" ? "" : fields;
  return with_checksum(old);
}

}  // namespace shears
