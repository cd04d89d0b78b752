#include <doctest/doctest.h>

#include "tests/tools/support/hub/puller.h"

namespace shears {
namespace {

// A file of 3 MB, whose header needs a second request.
std::string with_long_header(TinyModel model) {
  model.metadata["general.tags"] = std::vector<std::string>(300, std::string(1000, 'x'));
  std::string file = gguf_of(model);
  file.resize(3'000'000);
  return file;
}

std::string ranges_asked(const MockHub& hub) {
  std::string ranges;
  for (const SeenRequest& request : hub.requests("/cdn/")) ranges += request.range + " ";
  return ranges;
}

TEST_CASE_FIXTURE(Puller, "a file that would not run is refused from its header") {
  TinyModel tiny = minimal_model({});
  std::string reason;
  SUBCASE("its architecture") {
    tiny.metadata["general.architecture"] = std::string("clip");
    reason = "the architecture is 'clip'";
  }
  SUBCASE("its tensors") {
    tiny.tensors.back().name = "other.weight";
    reason = "the tensor";
  }
  SUBCASE("its tokenizer") {
    tiny.metadata["tokenizer.ggml.pre"] = std::string("unheard-of");
    reason = "unheard-of";
  }
  hub.publish({{"m.gguf", with_long_header(tiny)}});
  const Outcome outcome = pull();
  check_refused(outcome, "m.gguf would not run: ");
  check_mentions(outcome.err, reason);
  CHECK(ranges_asked(hub) == "bytes=0-262143 bytes=262144-1048575 ");
  CHECK(files_under(cache).empty());
}

TEST_CASE_FIXTURE(Puller, "the download goes on from the header") {
  model = with_long_header(minimal_model({}));
  hub.publish({{"m.gguf", model}});
  SUBCASE("with ranges") {
    check_pulled(pull());
    CHECK(ranges_asked(hub) == "bytes=0-262143 bytes=262144-1048575 bytes=1048576- ");
  }
  SUBCASE("without") {
    hub.inject("/cdn/", {.body = Fault::Body::ignoring_range, .times = 3});
    check_pulled(pull());
  }
}

TEST_CASE_FIXTURE(Puller, "a model of each family passes by its header alone") {
  for (const TinyOptions& options : tiny_families()) {
    hub.publish({{"m.gguf", model = gguf_of(TinyModel(options))}});
    check_pulled(pull());
    std::filesystem::remove_all(cache);
  }
}

TEST_CASE_FIXTURE(Puller, "the header of every part is checked before any part is downloaded") {
  TinyModel odd;
  odd.tensors.back().name = "other.weight";
  auto parts = split_in_two(TinyModel(), odd);
  for (std::string& part : parts) part.resize(1'000'000);
  hub.publish({{"m-00001-of-00002.gguf", parts[0]}, {"m-00002-of-00002.gguf", parts[1]}});
  check_refused(pull({MockHub::kName}), "would not run: the tensor");
  CHECK(ranges_asked(hub) == "bytes=0-262143 bytes=0-262143 ");
  hub.publish({{"m-00001-of-00002.gguf", parts[0]}});
  check_refused(pull({MockHub::kName}), "lacks the part m-00002-of-00002.gguf");
}

TEST_CASE_FIXTURE(Puller, "a file that is cut off, or is no GGUF file, is refused") {
  for (const auto& [bytes, reason] :
       std::map<std::string, std::string>{{"", "the file is empty"},
                                          {"version https://git-lfs", "Git LFS pointer"},
                                          {model.substr(0, 100), "the file ends inside its header"},
                                          {model.substr(0, 10'000), "the file has 10000 bytes"}}) {
    hub.publish({{"m.gguf", bytes}});
    check_refused(pull(), reason);
  }
}

TEST_CASE_FIXTURE(Puller,
                  "a file that would not run can still be pulled, inspected and tokenized") {
  TinyModel tiny = minimal_model({});
  tiny.tensors.resize(1);
  const std::string unfit = gguf_of(tiny);
  tiny.tensors.clear();
  hub.publish({{"a.gguf", unfit}, {"b.gguf", unfit}, {"c.gguf", unfit}, {"d.gguf", gguf_of(tiny)}});
  check_refused(shears({"run", "-m", "owner/name:a.gguf", "-p", "the"}), "pull --no-check");
  CHECK((read_file(path_from(pull({"owner/name:a.gguf", "--no-check"}))) == unfit));
  check_mentions(shears({"inspect", "owner/name:b.gguf"}).out, "token_embd.weight");
  CHECK(shears({"tokenize", "-m", "owner/name:c.gguf", "-p", "the"}).status == 0);
  const Outcome vocabulary = pull({"owner/name:d.gguf"});
  CHECK(vocabulary.status == 0);
  check_mentions(vocabulary.err, "holds only a vocabulary");
}

}  // namespace
}  // namespace shears
