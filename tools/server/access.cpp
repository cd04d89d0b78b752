#include "tools/server/access.h"

#include <strings.h>

#include <algorithm>
#include <array>

#include "tools/support/files/characters.h"

namespace shears {
namespace {

// Any site can have its own name resolve to this machine, and its pages then seem to be ours. So
// the host must be an address, or a name that nobody can register.
bool is_our_page(const Exchange& exchange) {
  const std::string host = lower_case(exchange.header("Host"));
  if (lower_case(exchange.header("Origin")) != "http://" + host) return false;
  const std::string name = host.substr(0, host.find(':'));
  const auto is_private = [&](const char* domain) { return name.ends_with(domain); };
  return name.find('.') == name.npos || name.find_first_not_of("0123456789.") == name.npos ||
         std::ranges::any_of(std::array{".local", ".localhost", ".internal", ".home.arpa"},
                             is_private);
}

HttpError origin_not_allowed(const std::string& origin) {
  return {403, "origin_not_allowed",
          std::string("a page of ") + Printable(origin).c_str() +
              " needs a server with --cors-origin for that origin"};
}

}  // namespace

Access::Access(const ServeFlags& given) : origins_(given.cors_origins) {
  // In any case, so that a failure of OpenSSL comes at the start.
  const Digest key = digest_of(given.api_key);
  if (!given.api_key.empty()) key_ = key;
}

bool Access::allows(const std::string& origin) const {
  return std::ranges::count(origins_, lower_case(origin)) + std::ranges::count(origins_, "*") > 0;
}

// A preflight has no key.
bool Access::share_with_origin(Exchange& exchange) const {
  const std::string origin = exchange.header("Origin");
  if (!origins_.empty()) exchange.set_header("Vary", "Origin");
  if (origin.empty()) return false;
  if (allows(origin)) exchange.set_header("Access-Control-Allow-Origin", origin);
  if (exchange.method() != "OPTIONS") return false;
  if (!allows(origin)) throw origin_not_allowed(origin);
  exchange.set_header("Access-Control-Allow-Methods", "GET, POST");
  const std::string asked = exchange.header("Access-Control-Request-Headers");
  exchange.set_header("Access-Control-Allow-Headers",
                      asked.empty() ? "Authorization, Content-Type" : asked);
  exchange.set_header("Access-Control-Allow-Private-Network", "true");
  exchange.set_header("Access-Control-Max-Age", "3600");
  exchange.respond(204, "text/plain", "");
  return true;
}

// Hashes are compared, so the time that it takes tells nothing of the key. Without a key, any page
// that the user visits could have the browser post to this machine.
void Access::authorize(const Exchange& exchange) const {
  constexpr std::string_view kScheme = "Bearer ";
  if (!key_) {
    const std::string origin = exchange.header("Origin");
    if (exchange.method() == "GET" || origin.empty() || allows(origin) || is_our_page(exchange))
      return;
    throw origin_not_allowed(origin);
  }
  const std::string given = exchange.header("Authorization");
  const bool is_bearer = strncasecmp(given.c_str(), kScheme.data(), kScheme.size()) == 0;
  if (is_bearer && digest_of(given.substr(kScheme.size())) == *key_) return;
  throw HttpError(
      401, "invalid_api_key",
      is_bearer ? "the API key is wrong" : "send the API key as Authorization: Bearer KEY");
}

}  // namespace shears
