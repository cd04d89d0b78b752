#include "runtime/model/gguf.h"

#include <doctest/doctest.h>

#include <fstream>
#include <string>
#include <vector>

#include "runtime/base/system/mapped_file.h"
#include "tests/support/mentions.h"
#include "tests/support/temp_folder.h"

namespace shears {
namespace {

using namespace std::string_literals;

constexpr uint32_t kF32 = 0;
constexpr uint32_t kQ8 = 8;

// The fields of a file, spelled out here so that the reader is not tested against our own writer.
template <class T>
std::string raw(T value) {
  return {reinterpret_cast<const char*>(&value), sizeof(value)};
}
std::string u32(uint32_t value) { return raw(value); }
std::string u64(uint64_t value) { return raw(value); }
std::string text(const std::string& bytes) { return u64(bytes.size()) + bytes; }

std::string entry(const std::string& key, GgufType type, const std::string& value) {
  return text(key) + raw(type) + value;
}

std::string array(const std::string& key, GgufType type, uint64_t count,
                  const std::string& elements) {
  return entry(key, GgufType::array, raw(type) + u64(count) + elements);
}

std::string record(const std::string& name, const std::vector<uint64_t>& shape,
                   uint32_t type = kF32, uint64_t offset = 0) {
  std::string bytes = text(name) + u32(static_cast<uint32_t>(shape.size()));
  for (const uint64_t size : shape) bytes += u64(size);
  return bytes + u32(type) + u64(offset);
}

std::string file_of(const std::vector<std::string>& entries,
                    const std::vector<std::string>& tensors = {}, size_t data_bytes = 256) {
  std::string file = "GGUF" + u32(3) + u64(tensors.size()) + u64(entries.size());
  for (const std::string& part : entries) file += part;
  for (const std::string& part : tensors) file += part;
  file.resize(divide_up<size_t>(file.size(), 32) * 32);
  return file + std::string(data_bytes, 'd');
}

Result<Gguf> parse(const std::string& file) { return Gguf::parse(std::as_bytes(std::span(file))); }
std::string parse_error(const std::string& file) { return parse(file).status().message(); }
std::string entry_error(const std::string& entry) { return parse_error(file_of({entry})); }
std::string tensor_error(const std::vector<std::string>& tensors) {
  return parse_error(file_of({}, tensors));
}

TEST_CASE("a header that is longer than the limit is refused, though the file holds it") {
  const TempFolder folder;
  const uint64_t count = limits::kArrayElements;
  // Each array is a hole of half the limit.
  static_assert(2 * count * sizeof(uint64_t) >= limits::kHeaderBytes);
  write_file(folder / "file", "GGUF" + u32(3) + u64(0) + u64(2));
  for (const char* key : {"a", "b"}) {
    std::ofstream(folder / "file", std::ios::app) << array(key, GgufType::u64, count, "");
    resize_file(folder / "file", file_size(folder / "file") + count * sizeof(uint64_t));
  }
  const Result<MappedFile> file = MappedFile::open((folder / "file").c_str());
  REQUIRE(file.ok());
  check_mentions(Gguf::parse(file->bytes()).status().message(), "longer than the limit");
}

TEST_CASE("values of every type are read, at any alignment") {
  const std::string file = file_of({
      entry("u8", GgufType::u8, "\xff"),
      entry("i8", GgufType::i8, "\x7f"),
      entry("u16", GgufType::u16, "\xff\xff"),
      entry("i16", GgufType::i16, "\x01\x02"),
      entry("u32", GgufType::u32, u32(UINT32_MAX)),
      entry("i32", GgufType::i32, u32(7)),
      entry("u64", GgufType::u64, u64(UINT64_MAX)),
      entry("i64", GgufType::i64, u64(1ULL << 40)),
      entry("f32", GgufType::f32, raw(0.5F)),
      entry("f64", GgufType::f64, raw(0.1)),
      entry("bool", GgufType::boolean, "\x01"),
      entry("string", GgufType::string, text("a\0b"s)),
      array("strings", GgufType::string, 3, text("one") + text("") + text("three")),
      array("integers", GgufType::i32, 2, u32(5) + raw(int32_t{-6})),
  });
  const Result<Gguf> gguf = parse(file);
  REQUIRE(gguf.ok());
  CHECK(*gguf->integer("u8") == 255);
  CHECK(*gguf->integer("i8") == 127);
  CHECK(*gguf->integer("u16") == 65535);
  CHECK(*gguf->integer("i16") == 513);
  CHECK(*gguf->integer("u32") == UINT32_MAX);
  CHECK(*gguf->integer("i32") == 7);
  CHECK(*gguf->integer("u64") == UINT64_MAX);
  CHECK(*gguf->integer("i64") == 1ULL << 40);
  CHECK(*gguf->real("f32") == 0.5);
  CHECK(*gguf->real("f64") == 0.1);
  CHECK(*gguf->boolean("bool"));
  CHECK(std::string(*gguf->string("string")) == "a\0b"s);

  GgufStrings strings = *gguf->strings("strings");
  std::string joined;
  while (strings.size() > 0) joined += std::string(strings.pop()) + ",";
  CHECK(joined == "one,,three,");
  const GgufIntegers integers = *gguf->integers("integers");
  REQUIRE(integers.size() == 2);
  CHECK(integers[1] == -6);
}

TEST_CASE("a fallback serves a missing key, but not one of the wrong type") {
  const std::string file =
      file_of({entry("n", GgufType::i8, "\xff"), entry("x", GgufType::f32, raw(1.0F)),
               array("list", GgufType::u8, 1, "\x01")});
  const Result<Gguf> gguf = parse(file);
  REQUIRE(gguf.ok());
  CHECK(gguf->has("x"));
  CHECK_FALSE(gguf->has("y"));
  CHECK(*gguf->integer("y", 4) == 4);
  check_mentions(gguf->integer("y").status().message(), "key y is missing");
  check_mentions(gguf->integer("n", 4).status().message(), "n is -1");
  check_mentions(gguf->integer("x", 4).status().message(),
                 "x has the type float32; expected an integer");
  check_mentions(gguf->integer("list", 4).status().message(), "array of uint8");
  check_mentions(gguf->boolean("n", true).status().message(), "expected a bool");
  check_mentions(gguf->string("x", "").status().message(), "expected a string");
  check_mentions(gguf->strings("list").status().message(), "expected an array of strings");
  check_mentions(gguf->integers("list").status().message(), "expected an array of 32-bit");
  check_mentions(gguf->floats("x").status().message(), "expected an array of 32-bit floats");
}

TEST_CASE("a file that is not GGUF is told for what it is") {
  check_mentions(parse_error(""), "empty");
  check_mentions(parse_error("version https://git-lfs.github.com/spec/v1\noid sha256:00\n"),
                 "git lfs pull");
  check_mentions(parse_error("\n<!DOCTYPE html><html>"), "HTML");
  check_mentions(parse_error("<?xml version=\"1.0\"?><Error>"), "XML");
  check_mentions(parse_error(R"({"error": "Not found"})"), "JSON");
  check_mentions(parse_error(std::string(4096, '\0')), "unfinished download");
  check_mentions(parse_error("tjgg" + u32(3)), "GGML");
  check_mentions(parse_error("PK\x03\x04...."), "pickle");
  check_mentions(parse_error("\x80\x02\x8a\x0a"), "pickle");
  check_mentions(parse_error(u64(0x280) + "{\"a\""), "safetensors file");
  check_mentions(parse_error("\x1f\x8b\x08"), "unpack");
  check_mentions(parse_error("Entry not found\x1b"), "begins with 'Entry not found\\x1b'");
}

TEST_CASE("the version, byte order and counts are checked") {
  CHECK(parse_error("GGUF" + u32(2) + u64(0) + u64(0)).empty());
  check_mentions(parse_error("GGUF" + u32(1) + u64(0) + u64(0)), "version 1");
  check_mentions(parse_error("GGUF" + u32(4) + u64(0) + u64(0)), "version 4");
  check_mentions(parse_error("GGUF" + u32(3 << 24) + u64(0) + u64(0)), "big-endian");
  check_mentions(parse_error("GGUF" + u32(3) + u64(limits::kTensors + 1) + u64(0)), "4097 tensors");
  check_mentions(parse_error("GGUF" + u32(3) + u64(0) + u64(UINT64_MAX)), "keys; the limit");
  check_mentions(parse_error("GGUF" + u32(3) + u64(9) + u64(0) + std::string(99, '\0')), "cut off");
}

TEST_CASE("each rule for metadata is checked") {
  const std::string flag = entry("k", GgufType::boolean, "\x01");
  check_mentions(parse_error(file_of({flag, entry("a", GgufType::u8, "1"), flag})),
                 "key k appears twice");
  check_mentions(entry_error(entry("", GgufType::u8, "1")), "has 0 bytes");
  check_mentions(entry_error(entry(std::string(257, 'k'), GgufType::u8, "1")), "has 257 bytes");
  check_mentions(entry_error(text("k") + u32(13)), "k has the type tag 13");
  check_mentions(entry_error(entry("k", GgufType::array, u32(99) + u64(0))), "type tag 99");
  check_mentions(entry_error(entry("k", GgufType::boolean, "\x02")), "k has a bool of 2");
  check_mentions(entry_error(array("k", GgufType::boolean, 2, "\x01\xff")), "a bool of 255");
  check_mentions(entry_error(array("k", GgufType::array, 1, "")), "array of arrays");
  check_mentions(entry_error(array("k", GgufType::u64, 1ULL << 61, "")), "elements; the limit");
  check_mentions(entry_error(array("k", GgufType::u64, 1000, "")), "cut off");
  check_mentions(entry_error(entry("k", GgufType::string, u64(UINT64_MAX))), "k has a string of");
  check_mentions(entry_error(array("k", GgufType::string, 1, u64(1000))), "cut off");
  for (const uint32_t alignment : {0U, 2U, 48U}) {
    check_mentions(entry_error(entry("general.alignment", GgufType::u32, u32(alignment))),
                   "a power of two");
  }
  check_mentions(entry_error(entry("general.alignment", GgufType::string, text("32"))),
                 "type string");
}

TEST_CASE("each rule for tensors is checked") {
  check_mentions(tensor_error({record("t", {8}), record("t", {8}, kF32, 32)}), "t appears twice");
  check_mentions(tensor_error({record("", {8})}), "tensor name");
  check_mentions(tensor_error({record("t", {})}), "0 dimensions");
  check_mentions(tensor_error({record("t", {1, 1, 1, 1, 1})}), "5 dimensions");
  check_mentions(tensor_error({record("t", {8, 0})}), "[8, 0]");
  check_mentions(tensor_error({record("t", {48}, kQ8)}), "rows of 48; q8_0 needs a multiple of 32");
  check_mentions(tensor_error({record("t", {1ULL << 32, 1ULL << 32})}), "overflows");
  check_mentions(tensor_error({record("t", {1ULL << 62})}), "overflows");
  check_mentions(tensor_error({record("t", {8}, kF32, 16)}),
                 "offset 16; expected a multiple of 32");
  check_mentions(tensor_error({record("t", {65})}), "cut off");
  check_mentions(tensor_error({record("t", {8}, kF32, UINT64_MAX - 31)}), "cut off");
  check_mentions(tensor_error({record("b", {8}, kF32, 32), record("a", {9})}),
                 "a overlaps that of b");
  check_mentions(tensor_error({record("a", {8}), record("b", {8})}), "overlaps");
}

TEST_CASE("tensors are found in any order, after padding to the file's own alignment") {
  const std::string file = file_of({entry("general.alignment", GgufType::u32, u32(256))},
                                   {record("a", {32, 2, 3}, kQ8, 256), record("b", {8})}, 1024);
  const Result<Gguf> gguf = parse(file);
  REQUIRE(gguf.ok());
  const Tensor tensor = *gguf->tensor("a");
  CHECK(tensor.type == WeightType::q8_0);
  CHECK(tensor.columns == 32);
  CHECK(tensor.rows == 6);
  CHECK(tensor.bytes.size() == 6 * 34);
  CHECK(static_cast<const void*>(tensor.bytes.data()) == &file[512]);
  CHECK(static_cast<const void*>(gguf->tensor("b")->bytes.data()) == &file[256]);
  check_mentions(gguf->tensor("c").status().message(), "tensor c is missing");
}

TEST_CASE("a type that the kernels lack parses, and is named when it is asked for") {
  const std::string file = file_of({}, {record("k", {256}, 21), record("new", {7}, 1000, 160)});
  const Result<Gguf> gguf = parse(file);
  REQUIRE(gguf.ok());
  CHECK(gguf->tensor("k").status().code() == Code::unsupported);
  check_mentions(gguf->tensor("k").status().message(), "has the type iq3_s");
  check_mentions(gguf->tensor("k").status().message(), "iq4_xs, q2_K, q3_K, q4_K, q5_K, q6_K. Get");
  check_mentions(gguf->tensor("new").status().message(), "number 1000");
  check_mentions(parse(file_of({}, {record("arm", {32}, 31)}))->tensor("arm").status().message(),
                 "q4_0_4_4");
}

TEST_CASE("a header at both limits is indexed in full") {
  std::vector<std::string> entries;
  std::vector<std::string> tensors;
  for (size_t i = 0; i < limits::kTensors; ++i) {
    if (i < limits::kMetadataKeys)
      entries.push_back(entry(std::to_string(i), GgufType::u64, u64(i)));
    tensors.push_back(record(std::to_string(i), {8}, kF32, 32 * i));
  }
  const std::string file = file_of(entries, tensors, 32 * limits::kTensors);
  const Result<Gguf> gguf = parse(file);
  REQUIRE(gguf.ok());
  for (size_t i = 0; i < limits::kTensors; ++i) {
    const std::string name = std::to_string(i);
    if (i < limits::kMetadataKeys) CHECK(*gguf->integer(name) == i);
    CHECK(gguf->tensor_record(gguf->find_tensor(name).value()).offset == 32 * i);
  }
}

}  // namespace
}  // namespace shears
