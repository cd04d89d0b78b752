// What stands between a C caller and the support code: arguments are checked, notices go to the
// observer, and no exception gets out.
#pragma once

#include <functional>
#include <string_view>

#include "runtime/base/sized.h"
#include "tools/support/api/shears_support.h"
#include "tools/support/engine/api.h"

namespace shears {

// Runs `work`, and reports what it throws. A Failure that has no code of its own gets `fallback`.
shears_code guarded(shears_observer* observer, shears_error* error, shears_code fallback,
                    const std::function<void()>& work);

// Call it first for each result, so that a caller can free that after any failure.
template <class T>
void clear_result(T* result) {
  if (result != nullptr) *result = {};
}

// These throw an ApiError for a bad argument.

template <class T>
T& required(T* pointer, const char* name) {
  if (pointer == nullptr) throw ApiError(SHEARS_BAD_ARGUMENT, name + std::string(" is NULL"));
  return *pointer;
}

template <class T>
std::span<T> list_of(T* first, size_t count, const char* name) {
  return {count == 0 ? nullptr : &required(first, name), count};
}

inline void check_argument(const Status& status) {
  if (!status.ok()) throw ApiError(static_cast<shears_code>(status.code()), status.message());
}

// A caller's struct of any version, as ours. NULL has all the defaults.
template <class Struct>
Struct current_version(const Struct* theirs, const char* name, Struct ours = sized<Struct>()) {
  if (theirs != nullptr) check_argument(read_struct(theirs, ours, name));
  ours.size = sizeof(ours);
  return ours;
}

}  // namespace shears
