// Puts a file that may be damaged through the C API. It must give a clear error, or work.
#pragma once

#include <cstddef>
#include <memory>
#include <span>
#include <string_view>

#include "runtime/include/shears.h"

namespace shears {

// Throws std::logic_error, which fails a test and stops the fuzzer.
void expect(bool kept, std::string_view promise, std::string_view detail = {});
// An error's message is one printable line, which opens with its subject.
void expect_clear(std::string_view message, std::string_view subject = {});
// Whether `code` is SHEARS_OK. It expects any other to come with a clear message.
bool went_well(shears_code code, const shears_error& error);

// The arguments are all but the last.
template <class Function, class... Arguments>
bool try_calling(Function function, Arguments... arguments) {
  shears_error error;
  return went_well(function(arguments..., &error), error);
}

using ModelHandle = std::unique_ptr<shears_model, decltype(&shears_model_close)>;
using EngineHandle = std::unique_ptr<shears_engine, decltype(&shears_engine_destroy)>;

// One thread, and a small cache.
shears_engine_options trial_options();

// Each is null if it was refused. So is an engine whose plan asks for many megabytes.
ModelHandle try_opening(std::span<const std::byte> file);
EngineHandle try_creating(const shears_model* model, const shears_engine_options& options);

// Reads a few words and generates up to `tokens`. False if the model computes what is not finite.
bool try_generating(shears_conversation* conversation, size_t tokens);

// All three. Returns whether a token came.
bool try_model(std::span<const std::byte> file, const shears_engine_options& options);

}  // namespace shears
