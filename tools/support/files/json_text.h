// Parses JSON that anyone may have written, within bounds.
#pragma once

#include <nlohmann/json_fwd.hpp>
#include <string>
#include <string_view>

namespace shears {

// Each throws a Failure, which `source` opens, for text that is not JSON or nests too deep.
nlohmann::json parse_json(std::string_view text, const std::string& source);
// Objects keep their order. They are searched from end to end, so their size is bounded too.
nlohmann::ordered_json parse_ordered_json(std::string_view text, const std::string& source);

// Of an object that was parsed. A name that it repeats counts each time.
size_t count_members(std::string_view object);

}  // namespace shears
