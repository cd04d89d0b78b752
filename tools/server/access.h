// Who may use the server: the API key, and the web pages that a browser lets reach it.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "tools/server/http.h"
#include "tools/server/serve_flags.h"
#include "tools/support/files/digest.h"

namespace shears {

class Access {
 public:
  explicit Access(const ServeFlags& given);

  // Lets a page of an allowed origin read the response. Returns true if the request was a
  // browser's preflight, which it has then answered. Throws HttpError.
  bool share_with_origin(Exchange& exchange) const;
  // Throws HttpError.
  void authorize(const Exchange& exchange) const;

 private:
  bool allows(const std::string& origin) const;

  std::optional<Digest> key_;
  std::vector<std::string> origins_;
};

}  // namespace shears
