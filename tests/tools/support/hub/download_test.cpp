#include <doctest/doctest.h>
#include <netinet/in.h>
#include <unistd.h>

#include <csignal>
#include <thread>

#include "tests/tools/support/hub/puller.h"
#include "tools/support/files/digest.h"
#include "tools/support/program/console.h"
#include "tools/support/program/late_library.h"
#include "tools/support/program/limits.h"

namespace shears {
namespace {

using Body = Fault::Body;

// Returns once a pull has written the bytes that come before a stall.
void wait_for_stall(const Puller& puller) {
  for (const Stopwatch watch; watch.seconds() < 60;) {
    for (const auto& file : Puller::files_under(puller.cache)) {
      if (file_size(file) == kBytesBeforeCut) return;
    }
    std::this_thread::sleep_for(std::chrono::milliseconds(5));
  }
  FAIL("the download never began");
}

TEST_CASE("a library or a function that is loaded late is named when it is missing") {
  CHECK(find_function("libm.so.6", "cos") != nullptr);
  CHECK_THROWS_WITH(find_function("libabsent.so.1", "cos"),
                    doctest::Contains("this needs libabsent.so.1"));
  CHECK_THROWS_WITH(find_function("libm.so.6", "absent_function"),
                    doctest::Contains("absent_function"));
}

TEST_CASE("hashes equal those of sha256sum and git hash-object") {
  CHECK(hash_of_bytes("hello\n", HashKind::sha256) ==
        "5891b5b522d5df086d0ff0b110fbd9d21bb4fc7163af34d08286a2e846f6be03");
  CHECK(hash_of_bytes("hello\n", HashKind::git_blob) == "ce013625030ba8dba906f756967f9e9ca394464a");
}

TEST_CASE_FIXTURE(Puller, "a cached model needs no network") {
  const Outcome first = pull();
  check_pulled(first);
  CHECK(path_from(first) == cache / "v1/hub/owner/name/files/m.gguf");
  const size_t requests = hub.requests().size();
  const Outcome second = pull();
  CHECK(second.out == first.out);
  CHECK(second.err.empty());
  CHECK(hub.requests().size() == requests);
}

TEST_CASE_FIXTURE(Puller, "files come from the revision that was listed") {
  hub.publish_mid_pull({{"m.gguf", runnable_file(2)}});
  check_pulled(pull());
}

TEST_CASE_FIXTURE(Puller, "a mirror that lists only branches serves too") {
  hub.inject("/tree/", {.status = 404});
  check_pulled(pull());
  CHECK(!hub.requests("/tree/main").empty());
}

TEST_CASE_FIXTURE(Puller, "the token goes to the endpoint, and to no other server") {
  hub.publish({{"a", "1"}, {"b", "2"}, {"c", "3"}, {"m.gguf", model}});
  hub.inject("/cdn/", {Body::cut});
  environment["HF_TOKEN"] = "hf_made_up\r\n";
  const Outcome outcome = pull();
  check_pulled(outcome);
  CHECK(outcome.err.find("hf_made_up") == std::string::npos);
  CHECK(hub.requests("/cdn/").size() == 2);
  for (const SeenRequest& request : hub.requests()) {
    CHECK(request.authorization ==
          (request.target.starts_with("/cdn/") ? "" : "Bearer hf_made_up"));
  }
}

TEST_CASE_FIXTURE(Puller, "a redirect keeps the token on the endpoint, and drops it elsewhere") {
  MockHub other;
  other.publish({{"m.gguf", model}});
  environment["HF_TOKEN"] = "hf_made_up";
  const std::string newest = "/api/models/owner/name/revision/main";
  const auto redirect = [](const std::string& url) {
    return Fault{.status = 307, .headers = {{"Location", url}}};
  };
  hub.inject("/revision/", redirect(newest));  // As for a repository that was renamed.
  hub.inject("/revision/", redirect(other.endpoint() + newest));
  SUBCASE("the other server answers") { check_pulled(pull()); }
  SUBCASE("it asks for the token") {
    other.inject("/revision/", {.status = 401, .headers = {{"WWW-Authenticate", "Bearer"}}});
    check_refused(pull(), "401");
  }
  CHECK(hub.requests("/revision/").at(1).authorization == "Bearer hf_made_up");
  REQUIRE(other.requests().size() == 1);
  CHECK(other.requests()[0].authorization.empty());
}

TEST_CASE_FIXTURE(Puller, "redirects and lists of files come to an end") {
  constexpr int kEndless = 1000;
  SUBCASE("redirects") {
    hub.inject("/resolve/",
               {.status = 302, .headers = {{"Location", "/resolve/again"}}, .times = kEndless});
    check_refused(pull(), "redirects followed\nCheck HF_ENDPOINT");
    CHECK(hub.requests("/resolve/").size() == 1 + limits::kHubRedirects);
  }
  SUBCASE("pages") {
    hub.inject("/tree/", {.status = 200,
                          .headers = {{"Link", "</?cursor=a>; rel=\"next\""}},
                          .text = "[]",
                          .times = kEndless});
    check_refused(pull(), "its list of files has no end");
    CHECK(hub.requests("/tree/").size() == limits::kHubPages);
  }
}

TEST_CASE_FIXTURE(Puller, "a file's name is escaped in its URL") {
  hub.publish({{"a+b@(1).gguf", model}});
  check_pulled(pull({"owner/name:a+b@(1).gguf"}));
  CHECK(hub.requests("/resolve/").at(0).target.ends_with("/a%2Bb%40%281%29.gguf"));
}

TEST_CASE_FIXTURE(Puller, "cuts are resumed for as long as bytes arrive") {
  hub.inject("/cdn/", {.body = Body::cut, .times = 8});
  check_pulled(pull());
  CHECK(hub.requests("/cdn/").back().range == "bytes=8000-");
}

TEST_CASE_FIXTURE(Puller, "a server that ignores ranges still gives a whole file") {
  hub.inject("/cdn/", {Body::cut});
  hub.inject("/cdn/", {Body::ignoring_range});
  check_pulled(pull());
  CHECK(hub.requests("/cdn/").size() == 2);
}

TEST_CASE_FIXTURE(Puller, "a stalled transfer is given up and resumed") {
  environment["HF_HUB_DOWNLOAD_TIMEOUT"] = "1";
  hub.inject("/cdn/", {Body::stalled});
  check_pulled(pull());
  CHECK(hub.requests("/cdn/").back().range == "bytes=1000-");
}

TEST_CASE_FIXTURE(Puller, "server errors are tried again, after the time that the server asks") {
  hub.inject("/revision/", {.status = 500, .text = "<html>"});
  hub.inject("/tree/", {.status = 429, .headers = {{"RateLimit", "\"api\";r=0;t=1"}}});
  hub.inject("/resolve/", {.status = 429, .headers = {{"Retry-After", "1"}}});
  hub.inject("/cdn/", {.status = 503, .text = "<html>"});
  const Stopwatch watch;
  const Outcome outcome = pull();
  CHECK(watch.seconds() > 2);
  check_pulled(outcome);
  check_mentions(outcome.err, "HTTP status 429; trying again in 1 s");
}

TEST_CASE_FIXTURE(Puller, "retries come to an end") {
  hub.inject("/cdn/", {.status = 503, .headers = {{"Retry-After", "0"}}, .times = 7});
  check_refused(pull(), "HTTP status 503\nTry again");
  hub.inject("/cdn/", {.status = 429, .headers = {{"Retry-After", "86400"}}});
  check_refused(pull(), "The hub limits requests");
  hub.inject("/cdn/", {.status = 429, .headers = {{"RateLimit", "\"api\"; r = 0; t = 86400"}}});
  check_refused(pull(), "The hub limits requests");
  CHECK(hub.requests("/cdn/").size() == 9);
  CHECK(files_under(cache).empty());
}

TEST_CASE_FIXTURE(Puller, "damaged bytes never become a model") {
  hub.inject("/cdn/", {.body = Body::corrupt, .times = 3});
  check_refused(pull(), "the hub lists " + hash_of_bytes(model, HashKind::sha256));
  CHECK(files_under(cache).empty());
  check_pulled(pull());
}

TEST_CASE_FIXTURE(Puller, "a body is not read past its listed size") {
  hub.inject("/cdn/", {Body::too_long});
  check_refused(pull(), "m.gguf goes on past its 100000 bytes");
}

TEST_CASE_FIXTURE(Puller, "each refusal says what to do, and is not tried again") {
  const auto check_status = [&](const Fault& fault, const std::string& message) {
    const size_t before = hub.requests().size();
    hub.inject("/revision/", fault);
    check_refused(pull(), message);
    CHECK(hub.requests().size() == before + 1);
  };
  check_status({.status = 401}, "No public model has that name");
  check_status({.status = 401, .headers = {{"X-Error-Code", "GatedRepo"}}}, "accept its terms");
  check_status({.status = 403, .headers = {{"X-Error-Message", "no\x1b[2J"}}}, "403: no\\x1b[2J");
  check_status({.status = 404}, "cannot pull owner/name:m.gguf: HTTP status 404\nThe hub has no");
  check_status({.status = 200, .text = "<html>Log in</html>"},
               "answer does not look like the hub's");
  check_status({.status = 200, .text = R"({"sha":"../.."})"}, "the commit is ../..");
  check_status({.status = 200, .text = std::string(5 << 20, ' ')}, "it is too long");
  environment["HF_TOKEN"] = "hf_made_up";
  check_status({.status = 401}, "Check HF_TOKEN");
  check_status({.status = 401, .headers = {{"X-Error-Code", "RepoNotFound"}}}, "No model has that");
  CHECK(files_under(cache).empty());
}

TEST_CASE_FIXTURE(Puller, "bad settings are refused before any request") {
  const auto check_setting = [&](const char* name, const std::string& value, const char* message) {
    Invocation changed = invocation();
    changed.environment[name] = value;
    check_refused(run_program(changed), message);
  };
  check_setting("HF_HUB_OFFLINE", "True", "HF_HUB_OFFLINE forbids");
  check_setting("HF_ENDPOINT", hub.endpoint().substr(sizeof("http:/")), "must start with https://");
  check_setting("HF_TOKEN", "two\nlines", "it is not a valid token");
  write_file(home / "file", "");
  check_setting("SHEARS_CACHE", home / "file", "Set SHEARS_CACHE");
  CHECK(hub.requests().empty());
}

TEST_CASE_FIXTURE(Puller, "without a network it fails at once") {
  // The port is ours, and nothing listens on it.
  const int closed = socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0);
  sockaddr_in address{AF_INET, 0, {htonl(INADDR_LOOPBACK)}, {}};
  socklen_t size = sizeof(address);
  REQUIRE(bind(closed, reinterpret_cast<sockaddr*>(&address), size) == 0);
  REQUIRE(getsockname(closed, reinterpret_cast<sockaddr*>(&address), &size) == 0);
  environment["HF_ENDPOINT"] = "http://127.0.0.1:" + std::to_string(ntohs(address.sin_port));
  const Outcome outcome = pull();
  close(closed);
  check_refused(outcome, "Check the network");
  CHECK(outcome.err.find("trying again") == std::string::npos);
}

TEST_CASE_FIXTURE(Puller, "requests go through the proxy") {
  const MockHub beyond;
  environment["HF_ENDPOINT"] = beyond.endpoint() + "/";
  environment["http_proxy"] = hub.endpoint();
  environment["no_proxy"] = environment["NO_PROXY"] = std::nullopt;
  check_pulled(pull());
  CHECK(beyond.requests().empty());
}

TEST_CASE_FIXTURE(Puller, "a proxy's refusal is named, of a tunnel too") {
  const MockHub plain;
  const MockHub secure(home / "hub.pem");
  environment["http_proxy"] = environment["https_proxy"] = hub.endpoint();
  environment["no_proxy"] = environment["NO_PROXY"] = std::nullopt;
  for (const MockHub* beyond : {&plain, &secure}) {
    environment["HF_ENDPOINT"] = beyond->endpoint();
    hub.inject("", {.status = 407});
    check_refused(pull(), "the proxy answered with HTTP status 407\nThe proxy wants a login");
  }
  hub.inject("", {.status = 403});
  check_refused(pull(), "the proxy answered with HTTP status 403\nCheck https_proxy");
}

TEST_CASE_FIXTURE(Puller, "a certificate is trusted only if the environment names it") {
  MockHub secure(home / "hub.pem");
  secure.publish({{"m.gguf", model}});
  environment["HF_ENDPOINT"] = secure.endpoint();
  environment["SSL_CERT_FILE"] = environment["CURL_CA_BUNDLE"] = std::nullopt;
  check_refused(pull(), "set SSL_CERT_FILE");
  SUBCASE("SSL_CERT_FILE") { environment["SSL_CERT_FILE"] = home / "hub.pem"; }
  SUBCASE("CURL_CA_BUNDLE") { environment["CURL_CA_BUNDLE"] = home / "hub.pem"; }
  check_pulled(pull());
}

TEST_CASE_FIXTURE(Puller, "a full disk leaves no model, and the next pull goes on") {
  Invocation cramped = invocation();
  cramped.limits[RLIMIT_FSIZE] = 5000;
  check_refused(run_program(cramped), "Make room");
  check_pulled(pull());
  CHECK(hub.requests("/cdn/").back().range == "bytes=5000-");
}

TEST_CASE_FIXTURE(Puller, "a file that cannot fit is refused before it is fetched") {
  hub.inject("/tree/", {.status = 200, .text = R"([{"type":"file", "path":"m.gguf", "oid":"0",
                                                   "size":1152921504606846976}])"});
  check_refused(pull(), "the download needs 1.0 EiB");
  CHECK(hub.requests("/resolve/").empty());
}

TEST_CASE_FIXTURE(Puller, "a stopped pull leaves no model and no lock, and the next goes on") {
  hub.inject("/cdn/", {Body::stalled});
  Process process(invocation());
  wait_for_stall(*this);
  SUBCASE("Ctrl-C") {
    process.send(SIGINT);
    CHECK(process.finish().status == 130);
  }
  SUBCASE("SIGTERM") {
    process.send(SIGTERM);
    CHECK(process.finish().status == 130);
  }
  SUBCASE("a kill") {
    process.send(SIGKILL);
    CHECK(process.finish().status == -SIGKILL);
  }
  CHECK(files_under(cache / "v1/hub").empty());
  check_pulled(pull());
  CHECK(hub.requests("/cdn/").back().range == "bytes=1000-");
}

TEST_CASE_FIXTURE(Puller, "the start of an older revision is not continued") {
  hub.inject("/cdn/", {Body::cut});
  hub.inject("/cdn/", {.status = 404});
  check_refused(pull(), "404");
  model = runnable_file(2);
  hub.publish({{"m.gguf", model}});
  check_pulled(pull());
  CHECK(hub.requests("/cdn/").size() == 3);
}

TEST_CASE_FIXTURE(Puller, "two pulls at once download once") {
  hub.inject("/cdn/", {Body::stalled});
  Process first(invocation());
  wait_for_stall(*this);
  Process second(invocation());
  second.wait_for_error_output();
  hub.end_stalls();
  const Outcome waited = second.finish();
  check_mentions(waited.err, "Waiting for another shears");
  check_pulled(first.finish());
  check_pulled(waited);
  CHECK(hub.requests("/cdn/").size() == 1);
}

TEST_CASE_FIXTURE(Puller, "a pull that waited takes over from one that is killed") {
  hub.inject("/cdn/", {Body::stalled});
  Process first(invocation());
  wait_for_stall(*this);
  Process second(invocation());
  second.wait_for_error_output();
  first.send(SIGKILL);
  check_pulled(second.finish());
  CHECK(hub.requests("/cdn/").back().range == "bytes=1000-");
}

TEST_CASE_FIXTURE(Puller, "with standard error closed, no message gets into a copy") {
  Invocation silent = invocation({kGguf, "-o", "copy.gguf"});
  silent.redirections[STDERR_FILENO] = std::nullopt;
  CHECK(run_program(silent).status == 0);
  CHECK((read_file(home / "copy.gguf") == model));
}

TEST_CASE_FIXTURE(Puller, "a large download is not held in memory") {
  const uint64_t small = pull().peak_resident_bytes;
  hub.publish({{"large.gguf", model + std::string((64 << 20) - model.size(), 'x')}});
  const Outcome large = pull({"owner/name:large.gguf"});
  CHECK(file_size(path_from(large)) == 64 << 20);
  CHECK(large.peak_resident_bytes < small + (16 << 20));
}

}  // namespace
}  // namespace shears
