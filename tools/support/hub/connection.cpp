#include "tools/support/hub/connection.h"

#include <curl/curl.h>

#include <algorithm>
#include <array>
#include <cctype>
#include <charconv>
#include <exception>
#include <optional>
#include <utility>

#include "tools/support/files/characters.h"
#include "tools/support/program/console.h"
#include "tools/support/program/failure.h"
#include "tools/support/program/flags.h"
#include "tools/support/program/interrupt.h"
#include "tools/support/program/late_library.h"
#include "tools/support/program/limits.h"

namespace shears {
namespace {

constexpr int kAttempts = 7;  // In a row, without a new byte.
constexpr double kFirstPauseSeconds = 0.25;
constexpr long kStallSeconds = 30;

struct Libcurl {
  decltype(&curl_global_init) global_init = SHEARS_FIND(SHEARS_LIBCURL, curl_global_init);
  decltype(&curl_global_cleanup) global_cleanup = SHEARS_FIND(SHEARS_LIBCURL, curl_global_cleanup);
  decltype(&curl_easy_init) init = SHEARS_FIND(SHEARS_LIBCURL, curl_easy_init);
  decltype(&curl_easy_cleanup) cleanup = SHEARS_FIND(SHEARS_LIBCURL, curl_easy_cleanup);
  decltype(&curl_easy_setopt) setopt = SHEARS_FIND(SHEARS_LIBCURL, curl_easy_setopt);
  decltype(&curl_easy_getinfo) getinfo = SHEARS_FIND(SHEARS_LIBCURL, curl_easy_getinfo);
  decltype(&curl_easy_perform) perform = SHEARS_FIND(SHEARS_LIBCURL, curl_easy_perform);
  decltype(&curl_easy_strerror) strerror = SHEARS_FIND(SHEARS_LIBCURL, curl_easy_strerror);
};

const Libcurl& libcurl() {
  static const Libcurl functions;
  return functions;
}

std::optional<uint32_t> leading_number(std::string_view text) {
  uint32_t value = 0;
  const bool ok = std::from_chars(text.data(), text.data() + text.size(), value).ec == std::errc();
  return ok ? std::optional(value) : std::nullopt;
}

// One request and what came of it.
class Attempt {
 public:
  Attempt(CURL* curl, const Receiver& receiver, uint64_t offset)
      : curl_(curl), receiver_(receiver), unwanted_(offset) {
    // CURLOPT_RESUME_FROM would fail on a server that ignores ranges.
    const std::string range =
        std::to_string(offset) + "-" +
        (receiver.end == Receiver::kNoEnd ? "" : std::to_string(receiver.end - 1));
    libcurl().setopt(curl, CURLOPT_RANGE, range == "0-" ? nullptr : range.c_str());
    libcurl().setopt(curl, CURLOPT_HEADERFUNCTION, &forward<&Attempt::take_header>);
    libcurl().setopt(curl, CURLOPT_HEADERDATA, this);
    libcurl().setopt(curl, CURLOPT_WRITEFUNCTION, &forward<&Attempt::take_body>);
    libcurl().setopt(curl, CURLOPT_WRITEDATA, this);
    libcurl().setopt(curl, CURLOPT_ERRORBUFFER, error_.data());
    result_ = libcurl().perform(curl);
    libcurl().setopt(curl, CURLOPT_ERRORBUFFER, nullptr);
    throw_if_interrupted();
    if (thrown_) std::rethrow_exception(thrown_);
  }

  CURLcode result() const { return result_; }
  const Headers& headers() const { return headers_; }
  // Status 416 says that there is nothing after the offset.
  bool succeeded() const { return (result_ == CURLE_OK && has_body()) || status() == 416; }

  // Zero if no server answered.
  long status() const {
    long status = 0;
    libcurl().getinfo(curl_, CURLINFO_RESPONSE_CODE, &status);
    return status;
  }

  // The status with which a proxy refused the request, or a tunnel for it, and otherwise zero.
  long proxy_refusal() const {
    long tunnel = 0;
    libcurl().getinfo(curl_, CURLINFO_HTTP_CONNECTCODE, &tunnel);
    if (tunnel >= 300) return tunnel;
    return status() == 407 ? 407 : 0;
  }

  std::string header(const std::string& name) const {
    return headers_.contains(name) ? headers_.at(name) : "";
  }

  std::string fault() const {
    if (const long refusal = proxy_refusal(); refusal != 0) {
      return "the proxy answered with HTTP status " + std::to_string(refusal);
    }
    if (result_ != CURLE_OK && result_ != CURLE_HTTP_RETURNED_ERROR) {
      return error_[0] != '\0' ? error_.data() : libcurl().strerror(result_);
    }
    const std::string message = Printable(header("x-error-message")).c_str();
    return "HTTP status " + std::to_string(status()) + (message.empty() ? "" : ": " + message);
  }

 private:
  // An exception must not unwind through libcurl.
  template <void (Attempt::*take)(std::string_view)>
  static size_t forward(char* bytes, size_t /*one*/, size_t count, void* self) {
    auto* attempt = static_cast<Attempt*>(self);
    try {
      (attempt->*take)({bytes, count});
      return count;
    } catch (...) {
      attempt->thrown_ = std::current_exception();
      return 0;
    }
  }

  bool has_body() const { return status() == 200 || status() == 206; }

  void take_header(std::string_view line) {
    if (line.starts_with("HTTP/")) headers_.clear();
    const size_t colon = line.find(':');
    if (colon == std::string_view::npos || headers_.size() == limits::kHubHeaders) return;
    headers_[lower_case(trimmed(line.substr(0, colon)))] = trimmed(line.substr(colon + 1));
  }

  void take_body(std::string_view bytes) {
    if (!has_body()) return;
    if (status() == 200) {
      const auto dropped = static_cast<size_t>(std::min<uint64_t>(unwanted_, bytes.size()));
      bytes.remove_prefix(dropped);
      unwanted_ -= dropped;
    }
    receiver_.append(bytes);
  }

  CURL* curl_;
  const Receiver& receiver_;
  uint64_t unwanted_;  // What the receiver has already, should the whole body come.
  Headers headers_;
  std::array<char, CURL_ERROR_SIZE> error_{};
  std::exception_ptr thrown_;
  CURLcode result_ = CURLE_OK;
};

bool is_unreachable(CURLcode result) {
  return result == CURLE_COULDNT_RESOLVE_HOST || result == CURLE_COULDNT_RESOLVE_PROXY ||
         result == CURLE_COULDNT_CONNECT;
}

bool may_pass(const Attempt& attempt) {
  if (attempt.proxy_refusal() != 0) return attempt.proxy_refusal() >= 500;
  switch (attempt.result()) {
    case CURLE_HTTP_RETURNED_ERROR:
      return attempt.status() >= 500 || attempt.status() == 408 || attempt.status() == 429;
    case CURLE_PARTIAL_FILE:
    case CURLE_OPERATION_TIMEDOUT:
    case CURLE_GOT_NOTHING:
    case CURLE_SEND_ERROR:
    case CURLE_RECV_ERROR:
    case CURLE_SSL_CONNECT_ERROR:
    case CURLE_HTTP2:
    case CURLE_HTTP2_STREAM:
      return true;
    default:
      return is_unreachable(attempt.result());
  }
}

double seconds_before_retry(const Attempt& attempt, int failures) {
  if (const auto seconds = leading_number(attempt.header("retry-after"))) return *seconds;
  // The hub's own form is `RateLimit: "api";r=0;t=55`, perhaps with spaces.
  std::string limit = attempt.header("ratelimit");
  std::erase(limit, ' ');
  if (const size_t at = limit.find(";t="); attempt.status() == 429 && at != std::string::npos) {
    if (const auto seconds = leading_number(limit.substr(at + 3))) return *seconds;
  }
  return kFirstPauseSeconds * (1 << (failures - 1));
}

const char* advice(const Attempt& attempt, bool has_token) {
  if (attempt.proxy_refusal() == 407) {
    return "The proxy wants a login: set https_proxy to http://USER:PASSWORD@HOST:PORT.";
  }
  if (attempt.proxy_refusal() != 0) return "Check https_proxy, and that the proxy allows the hub.";
  if (attempt.result() == CURLE_PEER_FAILED_VERIFICATION ||
      attempt.result() == CURLE_SSL_CACERT_BADFILE) {
    return "Install ca-certificates, or set SSL_CERT_FILE to the certificates to trust.";
  }
  if (attempt.result() == CURLE_TOO_MANY_REDIRECTS) {
    return "Check HF_ENDPOINT, and whether this network wants a login first.";
  }
  if (attempt.header("x-error-code") == "GatedRepo") {
    return "The model is gated: accept its terms on its page, and set HF_TOKEN to a token of that "
           "account.";
  }
  if (attempt.header("x-error-code") == "RevisionNotFound") {
    return "The repository has no such branch, tag or commit.";
  }
  if (has_token && attempt.header("x-error-code") == "RepoNotFound") {
    return "No model has that name, or the account of HF_TOKEN may not read it.";
  }
  switch (attempt.status()) {
    case 0:
      return "Check the network, https_proxy and HF_ENDPOINT, or name a local file with -m.";
    case 401:  // The hub does not tell strangers whether a repository exists.
      return has_token ? "Check HF_TOKEN: the hub refuses it."
                       : "No public model has that name. For a private one, set HF_TOKEN.";
    case 403:
      return "Access is refused. Check the name, and that HF_TOKEN is set and may read it.";
    case 404:
      return "The hub has no such model or file. Check the name.";
    case 429:
      return "The hub limits requests. Try again later; with HF_TOKEN set it allows more.";
    default:
      return "Try again: the download will go on from where it stopped.";
  }
}

std::string endpoint_setting() {
  std::string endpoint(trimmed(setting("HF_ENDPOINT", "https://huggingface.co")));
  if (!endpoint.starts_with("https://") && !endpoint.starts_with("http://")) {
    throw Failure(std::string("HF_ENDPOINT is '") + Printable(endpoint).c_str() +
                  "'; it must start with https:// or http://");
  }
  if (endpoint.ends_with('/')) endpoint.pop_back();
  return endpoint;
}

std::string token_setting() {
  std::string token(trimmed(setting("HF_TOKEN")));
  if (!std::ranges::all_of(token, [](unsigned char c) { return std::isgraph(c) != 0; })) {
    throw Failure("HF_TOKEN holds a space or a control character, so it is not a valid token");
  }
  return token;
}

void refuse_if_offline() {
  const std::string offline = lower_case(setting("HF_HUB_OFFLINE"));
  if (offline == "1" || offline == "true" || offline == "yes" || offline == "on") {
    throw Failure("it is not in the cache, and HF_HUB_OFFLINE forbids downloads");
  }
}

// libcurl reads the proxy variables itself, but leaves these to its caller.
void trust_certificates(CURL* curl) {
  const std::string file = setting("CURL_CA_BUNDLE", setting("SSL_CERT_FILE"));
  if (!file.empty()) libcurl().setopt(curl, CURLOPT_CAINFO, file.c_str());
  const std::string folder = setting("SSL_CERT_DIR");
  if (!folder.empty()) libcurl().setopt(curl, CURLOPT_CAPATH, folder.c_str());
}

void stop_when_stalled_or_interrupted(CURL* curl) {
  const long seconds = std::clamp<uint32_t>(
      leading_number(setting("HF_HUB_DOWNLOAD_TIMEOUT")).value_or(kStallSeconds), 1, 3600);
  libcurl().setopt(curl, CURLOPT_CONNECTTIMEOUT, seconds);
  libcurl().setopt(curl, CURLOPT_LOW_SPEED_TIME, seconds);
  libcurl().setopt(curl, CURLOPT_LOW_SPEED_LIMIT, 1L);
  const curl_xferinfo_callback poll = [](void*, curl_off_t, curl_off_t, curl_off_t, curl_off_t) {
    return interrupted() ? 1 : 0;
  };
  libcurl().setopt(curl, CURLOPT_XFERINFOFUNCTION, poll);
  libcurl().setopt(curl, CURLOPT_NOPROGRESS, 0L);
  libcurl().setopt(curl, CURLOPT_NOSIGNAL, 1L);
}

}  // namespace

HubConnection::Curl::Curl() {
  refuse_if_offline();  // Before libcurl is loaded, which an offline user need not have.
  handle = libcurl().global_init(CURL_GLOBAL_DEFAULT) == CURLE_OK ? libcurl().init() : nullptr;
  if (handle == nullptr) throw Failure("libcurl cannot start");
}

HubConnection::Curl::~Curl() {
  libcurl().cleanup(handle);
  libcurl().global_cleanup();
}

HubConnection::HubConnection() : endpoint_(endpoint_setting()), token_(token_setting()) {
  CURL* curl = curl_.handle;
  libcurl().setopt(curl, CURLOPT_USERAGENT, "shears/" SHEARS_VERSION);
  libcurl().setopt(curl, CURLOPT_FAILONERROR, 1L);
  libcurl().setopt(curl, CURLOPT_FOLLOWLOCATION, 1L);
  libcurl().setopt(curl, CURLOPT_MAXREDIRS, long{limits::kHubRedirects});
  if (!token_.empty()) {
    // libcurl keeps it from a redirect to any other host, port or scheme.
    libcurl().setopt(curl, CURLOPT_HTTPAUTH, CURLAUTH_BEARER);
    libcurl().setopt(curl, CURLOPT_XOAUTH2_BEARER, token_.c_str());
  }
  trust_certificates(curl);
  stop_when_stalled_or_interrupted(curl);
}

Headers HubConnection::get(const std::string& path, const Receiver& receiver) {
  libcurl().setopt(curl_.handle, CURLOPT_URL, (endpoint_ + path).c_str());
  uint64_t offset = receiver.resume();
  for (int failures = 1;; ++failures) {
    const Attempt attempt(curl_.handle, receiver, offset);
    has_answered_ = has_answered_ || attempt.status() != 0;
    if (attempt.succeeded()) return attempt.headers();

    const uint64_t before = std::exchange(offset, receiver.resume());
    if (offset > before) failures = 1;
    const double seconds = seconds_before_retry(attempt, failures);
    // A machine that has no network should hear so at once.
    const bool offline = !has_answered_ && (is_unreachable(attempt.result()) || failures > 1);
    if (offline || !may_pass(attempt) || failures == kAttempts ||
        seconds > limits::kHubPauseSeconds) {
      const std::string message = attempt.fault() + "\n" + advice(attempt, !token_.empty());
      if (attempt.status() == 401 || attempt.status() == 403) throw AccessRefused(message);
      if (attempt.status() == 404) throw NotOnHub(message);
      throw Failure(message);
    }
    warn("%s; trying again in %g s", attempt.fault().c_str(), seconds);
    pause_for(seconds);
  }
}

}  // namespace shears
