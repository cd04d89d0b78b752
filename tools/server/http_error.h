// Why a request is refused, in the terms of OpenAI's errors.
#pragma once

#include <stdexcept>
#include <string>
#include <utility>

namespace shears {

struct HttpError : std::runtime_error {
  HttpError(int http_status, const char* error_code, const std::string& message,
            std::string field = {})
      : std::runtime_error(message),
        status(http_status),
        code(error_code),
        param(std::move(field)) {}

  int status;
  const char* code;
  std::string param;  // The field at fault, if one is.
};

inline HttpError system_prompt_too_long(const std::string& sizes) {
  return {400, "context_length_exceeded",
          "the system prompt is too long to pin (" + sizes +
              "); shorten it, or raise the server's --max-pinned and -c",
          "messages"};
}

inline HttpError shutting_down() { return {503, "shutting_down", "the server is shutting down"}; }

}  // namespace shears
