#include "tools/support/hub/name.h"

#include <doctest/doctest.h>

namespace shears {
namespace {

std::string as_read(const std::string& text) {
  const std::optional<HubName> name = parse_hub_name(text);
  return name ? name->text() : "nothing";
}

// The file that `name` means, or the type that the weights get.
std::string as_chosen(const std::string& name, const std::set<std::string>& files,
                      bool has_weights = false) {
  const std::optional<HubName> chosen =
      choose_model(parse_hub_name(name).value_or(HubName{}), files, has_weights);
  if (!chosen) return "nothing";
  return chosen->type ? format_of(*chosen->type).name : chosen->file;
}

TEST_CASE("hub names are read, with or without the site") {
  for (const char* text : {"a/b-1.7B", "hf.co/a/b-1.7B", "https://huggingface.co/a/b-1.7B"}) {
    CHECK(parse_hub_name(text).value_or(HubName{}).text() == "a/b-1.7B");
  }
  CHECK(parse_hub_name("a/b.gguf:q4/c.gguf").value_or(HubName{}).file == "q4/c.gguf");
  CHECK(parse_hub_name("hf.co/a/b.gguf"));
}

TEST_CASE("a name that could leave the cache or change a URL is no hub name") {
  for (const char* text : {"a",
                           "a/",
                           "/a",
                           "a/b/c",
                           "../b",
                           "a/..",
                           "a/b:",
                           "a/b:/c.gguf",
                           "a/b?c",
                           "a/b:../c.gguf",
                           "a/b:c//d.gguf",
                           "a/b:%2e%2e/c.gguf",
                           "a/b\n",
                           "~/b",
                           "a/b@",
                           "a/b@..",
                           "a/b@%2e%2e",
                           "a/b@c/../d",
                           "a/b:c@",
                           "hf://a",
                           "hf://a/b/../c.gguf",
                           "hf://../b",
                           "hf://datasets/a/b.gguf",
                           "hf.co/a/b/blob",
                           "hf.co/a/b/discussions/1",
                           "hf.co/a/b/blob/main/%2e%2e/c.gguf",
                           "hf.co/a/b/blob/main/c%00.gguf",
                           "hf.co/a/b/blob/main/c%",
                           "hf.co/a/b?show_file_info=../c.gguf",
                           "https://huggingface.co.test/a/b"}) {
    CHECK_MESSAGE(!parse_hub_name(text), text);
  }
}

TEST_CASE("addresses are read as a browser or huggingface_hub gives them") {
  const std::string site = "https://huggingface.co/a/b";
  CHECK(as_read(site + "/resolve/main/q/c.gguf?download=true") == "a/b:q/c.gguf");
  CHECK(as_read(" " + site + "/blob/v1.0/c%2Bd.gguf#top\r\n") == "a/b@v1.0:c+d.gguf");
  CHECK(as_read(site + "/blob/refs%2Fpr%2F3/c.gguf") == "a/b@refs/pr/3:c.gguf");
  CHECK(as_read(site + "/resolve/refs/pr/3/c.gguf") == "a/b@refs/pr/3:c.gguf");
  CHECK(as_read(site + "?show_file_info=q%2Fc.gguf&library=x") == "a/b:q/c.gguf");
  CHECK(as_read(site + "/tree/main/Q8_0") == "a/b:Q8_0");
  CHECK(as_read(site + "/tree/dev") == "a/b@dev");
  CHECK(as_read(site + "/blob/main/model-00001-of-00002.safetensors") == "a/b");
  CHECK(as_read("huggingface.co/a/b/") == "a/b");
  CHECK(as_read("hf.co/a/b:Q4_K_M") == "a/b:Q4_K_M");
  CHECK(as_read("hf://a/b") == "a/b");
  CHECK(as_read("hf://a/b:Q4_K_M") == "a/b:Q4_K_M");
  CHECK(as_read("hf://a/b/blob/c.gguf") == "a/b:blob/c.gguf");
  CHECK(as_read("hf://models/a/b@x%2Fy/c.gguf") == "a/b@x/y:c.gguf");
}

TEST_CASE("a revision may come before or after the file or tag") {
  for (const char* text : {"a/b@refs/pr/3:c@d.gguf", "a/b:c@d.gguf", "a/b@v1:Q8_0", "a/b@v1"}) {
    CHECK(as_read(text) == text);
  }
  CHECK(as_read("a/b:Q8_0@v1") == "a/b@v1:Q8_0");
  CHECK(as_read("a/b:c.gguf@v1") == "a/b@v1:c.gguf");
  CHECK(as_read("a/b@main") == "a/b");
}

TEST_CASE("a tag is a whole word of a model's file name, in any case") {
  const std::set<std::string> files = {"Q6_K/m-00001-of-00002.gguf",
                                       "Q6_K/m-00002-of-00002.gguf",
                                       "a-mmproj-F16.gguf",
                                       "m-BF16-Q5_0.gguf",
                                       "m-BF16.gguf",
                                       "m-IQ4_XS.gguf",
                                       "m-Q4_K_M.gguf",
                                       "m-UD-Q4_K_XL.gguf",
                                       "m.f16.gguf",
                                       "m_q4_0-v2.gguf"};
  CHECK(as_chosen("a/b:q4_k_m", files) == "m-Q4_K_M.gguf");
  CHECK(as_chosen("a/b:F16", files) == "m.f16.gguf");
  CHECK(as_chosen("a/b:BF16", files) == "m-BF16.gguf");
  CHECK(as_chosen("a/b:Q4_0", files) == "m_q4_0-v2.gguf");
  CHECK(as_chosen("a/b:Q4_K_XL", files) == "m-UD-Q4_K_XL.gguf");
  CHECK(as_chosen("a/b:UD-Q4_K_XL", files) == "m-UD-Q4_K_XL.gguf");
  CHECK(as_chosen("a/b:Q6_K", files) == "Q6_K/m-00001-of-00002.gguf");
  for (const std::string tag : {"Q4_K", "Q4_XS", "Q8_0", "gguf", "mmproj"}) {
    CHECK(as_chosen("a/b:" + tag, files) == "nothing");
  }
  CHECK(as_chosen("a/b:Q8_0", files, true) == "q8_0");
  CHECK(as_chosen("a/b:Q4_K", files, true) == "nothing");
}

TEST_CASE("without a tag the usual file is chosen, and only a bare name prefers the weights") {
  std::set<std::string> files = {"imatrix.gguf", "mmproj-Q4_K_M.gguf", "mtp-Q8_0.gguf"};
  CHECK(as_chosen("a/b:latest", files) == "nothing");
  CHECK(as_chosen("a/b:latest", files, true) == "q8_0");
  files.insert("n-F16.gguf");
  CHECK(as_chosen("a/b", files) == "n-F16.gguf");
  files.insert("n-F32.gguf");
  CHECK(as_chosen("a/b", files) == "nothing");
  CHECK(as_chosen("a/b:latest", files, true) == "n-F16.gguf");
  for (const std::string better : {"o-Q8_0.gguf", "p-Q4_K_M.gguf"}) {
    files.insert(better);
    CHECK(as_chosen("a/b", files) == better);
    CHECK(as_chosen("a/b:latest", files, true) == better);
    CHECK(as_chosen("a/b", files, true) == "q8_0");
  }
}

}  // namespace
}  // namespace shears
