#include "tools/cli/logprob_list.h"

#include "tools/support/files/characters.h"

namespace shears {

LogprobList::LogprobList(const shears_engine* engine, const Sampling& sampling, size_t replies)
    : engine_(engine), is_wanted_(sampling.top_logprobs.has_value()) {
  list_.reserve(replies * static_cast<size_t>(bytes_for(sampling)) / sizeof(Logprob));
}

void LogprobList::print(Output& out) const {
  if (!is_wanted_) return;
  out.put(R"(,"logprobs":[)");
  for (const Logprob& entry : list_) {
    out.put(&entry == list_.data() ? R"({"token":")" : R"(,{"token":")");
    // A token may be a part of a character.
    for_each_valid_piece(spelling_of(engine_, entry.token),
                         [&](std::string_view piece) { out.put_in_json_string(piece); });
    out.print(R"(","id":%d,"logprob":%.7g})", entry.token, static_cast<double>(entry.value));
  }
  out.put("]");
}

}  // namespace shears
