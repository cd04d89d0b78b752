// Work done in a process of its own, so that none of the memory it touches stays with this one.
//
// A command may promise a bound on its resident memory, and a download and conversion would leave
// megabytes behind that no free() returns: the code of TLS, and a resolver thread's stack and heap.
#pragma once

#include <functional>
#include <string>

namespace shears {

// Returns what `work` returns. Its exceptions come back as Failure or Interrupted. It is
// interrupted when this process is, and dies if this process does.
std::string run_in_child(const std::function<std::string()>& work);

}  // namespace shears
