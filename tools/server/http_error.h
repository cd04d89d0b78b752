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

inline HttpError client_left() { return {400, "client_left", "the client closed the connection"}; }
inline HttpError shutting_down() { return {503, "shutting_down", "the server is shutting down"}; }

}  // namespace shears
