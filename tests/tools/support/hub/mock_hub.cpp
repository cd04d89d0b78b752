#include "tests/tools/support/hub/mock_hub.h"

#include <httplib.h>

#include <atomic>
#include <mutex>
#include <optional>
#include <thread>
#include <utility>

#include "tests/tools/support/hub/certificate.h"
#include "tools/support/files/digest.h"

namespace shears {
namespace {

using Files = std::map<std::string, std::string>;
using httplib::Request;
using httplib::Response;

bool holds(const std::string& text, const std::string& part) {
  return text.find(part) != std::string::npos;
}

bool is_large(const std::string& path) {
  return path.ends_with(".gguf") || path.ends_with(".safetensors");
}

std::string tree_entry(const std::string& path, const std::string& bytes) {
  const auto fields = [&](const std::string& hashed, HashKind kind) {
    return R"("oid":")" + hash_of_bytes(hashed, kind) + R"(","size":)" +
           std::to_string(bytes.size());
  };
  const std::string start = R"({"type":"file","path":")" + path + "\",";
  if (!is_large(path)) return start + fields(bytes, HashKind::git_blob) + "}";
  return start + fields("a pointer", HashKind::git_blob) + R"(,"lfs":{)" +
         fields(bytes, HashKind::sha256) + "}}";
}

// One server on a free port.
class Listener {
 public:
  Listener(std::unique_ptr<httplib::Server> server, const std::string& scheme,
           const httplib::Server::Handler& handler)
      : server_(std::move(server)),
        url_(scheme + "://127.0.0.1:" + std::to_string(server_->bind_to_any_port("127.0.0.1"))) {
    server_->set_tcp_nodelay(true).Get(".*", handler);
    // As a proxy it can only refuse a tunnel.
    server_->set_pre_routing_handler([handler](const Request& request, Response& response) {
      if (request.method != "CONNECT") return httplib::Server::HandlerResponse::Unhandled;
      handler(request, response);
      return httplib::Server::HandlerResponse::Handled;
    });
    thread_ = std::jthread([this] { server_->listen_after_bind(); });
    while (!server_->is_running()) std::this_thread::yield();
  }
  ~Listener() { server_->stop(); }

  const std::string& url() const { return url_; }

 private:
  std::unique_ptr<httplib::Server> server_;
  std::string url_;
  std::jthread thread_;
};

}  // namespace

struct MockHub::State {
  void answer(const Request& request, Response& response) {
    const std::lock_guard lock(mutex);
    seen.push_back({request.target, request.get_header_value("Range"),
                    request.get_header_value("Authorization")});
    const Fault fault = take_fault(request.target);
    if (fault.status != 0 || fault.body == Fault::Body::ignoring_range) ignore_range(request);
    if (fault.status == 0) return route(request, response, fault.body);
    response.status = fault.status;
    response.body = fault.text;
    response.headers.insert(fault.headers.begin(), fault.headers.end());
  }

  // The server cuts every response to the ranges that it finds in the request.
  static void ignore_range(const Request& request) { const_cast<Request&>(request).ranges.clear(); }

  Fault take_fault(const std::string& target) {
    for (auto& [part, fault] : faults) {
      if (fault.times == 0 || !holds(target, part)) continue;
      --fault.times;
      return fault;
    }
    return {};
  }

  void route(const Request& request, Response& response, Fault::Body body) {
    std::smatch parts;
    // As a proxy, it is sent whole URLs.
    const auto is = [&](const std::string& pattern) {
      return std::regex_match(request.path, parts, std::regex("(?:http://[^/]*)?" + pattern));
    };
    const std::string name = kName;
    if (is("/api/models/" + name + "/revision/(.+)")) {
      // Like the hub, it finds no revision whose slashes are not escaped.
      const std::string revision = request.target.substr(request.target.rfind('/') + 1);
      describe(httplib::detail::decode_url(revision, false), response);
      if (next) commit(*std::exchange(next, std::nullopt), "main");
    } else if (is("/api/models/" + name + "/tree/(\\w+)")) {
      list(commits.at(revisions.at(parts[1])), request, response);
    } else if (is("/" + name + "/resolve/(\\w+)/(.*)") && is_large(parts[2])) {
      ignore_range(request);
      response.set_redirect(cdn->url() + "/cdn/" + parts.str(1) + "/" + parts.str(2));
    } else if (is("(?:/cdn|/" + name + "/resolve)/(\\w+)/(.*)")) {
      send(commits.at(parts[1]).at(parts[2]), body, response);
    } else {
      response.status = 404;
    }
  }

  void describe(const std::string& revision, Response& response) const {
    if (revisions.contains(revision)) {
      response.body = R"({"sha":")" + revisions.at(revision) + "\"}";
    } else {
      response.status = 404;
      response.set_header("X-Error-Code", "RevisionNotFound");
    }
  }

  void list(const Files& files, const Request& request, Response& response) const {
    constexpr int kPerPage = 2;
    response.body = R"([{"type":"directory","path":"onnx","oid":"0","size":0})";
    auto file = files.lower_bound(request.get_param_value("cursor"));
    for (int i = 0; i < kPerPage && file != files.end(); ++i, ++file) {
      response.body += "," + tree_entry(file->first, file->second);
    }
    response.body += "]";
    if (file == files.end()) return;
    // A mirror's links name the original host.
    response.set_header("Link",
                        "<" + cdn->url() + "/cdn/?cursor=" + file->first + ">; rel=\"next\"");
  }

  void send(std::string bytes, Fault::Body body, Response& response) {
    if (body == Fault::Body::corrupt) bytes.back() ^= 1;
    if (body == Fault::Body::too_long) bytes += "more";
    const auto provide = [this, bytes, body](size_t offset, size_t size, httplib::DataSink& sink) {
      const size_t first = std::min(size, kBytesBeforeCut);
      sink.write(&bytes[offset], first);
      if (body == Fault::Body::cut) return false;
      if (body == Fault::Body::stalled) stalls_ended.wait(false);
      return sink.write(&bytes[offset + first], size - first);
    };
    response.set_content_provider(bytes.size(), "application/octet-stream", provide);
  }

  std::string commit(const Files& files, const std::string& branch) {
    const std::string id = hash_of_bytes(std::to_string(commits.size()), HashKind::git_blob);
    commits[id] = files;
    return revisions[branch] = revisions[id] = id;
  }

  std::mutex mutex;
  std::map<std::string, Files> commits;
  std::map<std::string, std::string> revisions;  // The commit of each branch, and of each commit.
  std::optional<Files> next;
  std::vector<std::pair<std::string, Fault>> faults;
  std::vector<SeenRequest> seen;
  std::atomic<bool> stalls_ended = false;
  std::optional<Listener> hub, cdn;
};

MockHub::MockHub(const std::filesystem::path& certificate) : state_(std::make_unique<State>()) {
  const auto answer = [this_state = state_.get()](const Request& request, Response& response) {
    this_state->answer(request, response);
  };
  state_->cdn.emplace(std::make_unique<httplib::Server>(), "http", answer);
  if (certificate.empty()) {
    state_->hub.emplace(std::make_unique<httplib::Server>(), "http", answer);
    return;
  }
  write_loopback_certificate(certificate);
  state_->hub.emplace(
      std::make_unique<httplib::SSLServer>(certificate.c_str(), certificate.c_str()), "https",
      answer);
}

MockHub::~MockHub() { end_stalls(); }

std::string MockHub::endpoint() const { return state_->hub->url(); }

std::string MockHub::publish(const Files& files, const std::string& branch) {
  const std::lock_guard lock(state_->mutex);
  return state_->commit(files, branch);
}

void MockHub::publish_mid_pull(const Files& files) {
  const std::lock_guard lock(state_->mutex);
  state_->next = files;
}

void MockHub::inject(const std::string& part, Fault fault) {
  const std::lock_guard lock(state_->mutex);
  state_->faults.emplace_back(part, std::move(fault));
}

void MockHub::end_stalls() {
  state_->stalls_ended = true;
  state_->stalls_ended.notify_all();
}

std::vector<SeenRequest> MockHub::requests(const std::string& part) const {
  const std::lock_guard lock(state_->mutex);
  std::vector<SeenRequest> found = state_->seen;
  std::erase_if(found, [&](const SeenRequest& request) { return !holds(request.target, part); });
  return found;
}

}  // namespace shears
