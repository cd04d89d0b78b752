// A stand-in for the hub on loopback, with one repository, that fails in the ways a test asks for.
//
// Like the real one it pages its listings, and redirects large files to a second server.
#pragma once

#include <cstdint>
#include <filesystem>
#include <map>
#include <memory>
#include <string>
#include <vector>

namespace shears {

struct Fault {
  enum class Body { whole, cut, stalled, corrupt, too_long, ignoring_range };

  Body body = Body::whole;  // A cut or a stall comes after kBytesBeforeCut.
  int status = 0;           // If it is not zero, this is sent with `text` in place of the body.
  std::map<std::string, std::string> headers{};
  std::string text{};
  int times = 1;
};

inline constexpr size_t kBytesBeforeCut = 1000;

struct SeenRequest {
  std::string target;
  std::string range;
  std::string authorization;
};

class MockHub {
 public:
  static constexpr const char* kName = "owner/name";

  // With a path, it speaks HTTPS, and writes its own self-signed certificate there.
  explicit MockHub(const std::filesystem::path& certificate = {});
  ~MockHub();

  std::string endpoint() const;

  // Makes a new commit on `branch`, and returns it. Earlier ones can still be fetched.
  std::string publish(const std::map<std::string, std::string>& files,
                      const std::string& branch = "main");
  // Publishes `files` just after the next request for the newest commit.
  void publish_mid_pull(const std::map<std::string, std::string>& files);

  // Requests whose target holds `part` meet `fault`, after any faults queued before it. The second
  // server's targets start with "/cdn/".
  void inject(const std::string& part, Fault fault);
  // Lets stalled responses go on to their ends.
  void end_stalls();

  // Those so far whose target holds `part`.
  std::vector<SeenRequest> requests(const std::string& part = "") const;

 private:
  struct State;
  std::unique_ptr<State> state_;
};

}  // namespace shears
