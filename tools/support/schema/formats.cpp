#include "tools/support/schema/formats.h"

#include <vector>

namespace shears::schema {
namespace {

std::string anchored(const std::string& pattern) { return "^(" + pattern + ")$"; }

// A day that exists, in the years 1000 to 9999.
std::string date_pattern() {
  const std::string to_28 = "0[1-9]|1[0-9]|2[0-8]";
  const std::string day = "02-(" + to_28 + ")|(0[469]|11)-(" + to_28 +
                          "|29|30)|(0[13578]|1[02])-(" + to_28 + "|29|3[01])";
  const std::string leap_year =
      "[1-9][0-9](0[48]|[2468][048]|[13579][26])|([2468][048]|[13579][26])00";
  return "([1-9][0-9]{3}-(" + day + ")|(" + leap_year + ")-02-29)";
}

// To the microsecond, and with the offset that RFC 3339 asks for.
std::string time_pattern() {
  const std::string clock = "([01][0-9]|2[0-3]):[0-5][0-9]";
  return clock + ":[0-5][0-9](\\.[0-9]{1,6})?(Z|[+-]" + clock + ")";
}

// RFC 3339 allows no gap between two units of the date or of the time.
std::string duration_pattern() {
  const std::string n = "[0-9]{1,5}";
  const auto units = [&n](char first, char second, char third) {
    const std::string from_second = n + second + "(" + n + third + ")?";
    return "(" + n + first + "(" + from_second + ")?|" + from_second + "|" + n + third + ")";
  };
  const std::string clock = "T" + units('H', 'M', 'S');
  return "P(" + units('Y', 'M', 'D') + "(" + clock + ")?|" + clock + "|" + n + "W)";
}

std::string uuid_pattern(const std::string& version, const std::string& variant) {
  const std::string hex = "[0-9a-fA-F]";
  return anchored(hex + "{8}-" + hex + "{4}-" + version + hex + "{3}-" + variant + hex + "{3}-" +
                  hex + "{12}");
}

// Eight groups, or at most seven with one "::" among them.
std::string ipv6_pattern() {
  const std::string group = "[0-9a-fA-F]{1,4}";
  const auto groups = [&group](const std::string& more) {
    return group + "(:" + group + "){" + more + "}";
  };
  std::string pattern = groups("7") + "|" + groups("6") + "::";
  for (int before = 0; before < 7; ++before) {
    pattern += "|" + (before == 0 ? "" : groups(std::to_string(before - 1)));
    pattern += "::(" + groups("0," + std::to_string(6 - before)) + ")?";
  }
  return pattern;
}

std::vector<Format> all_formats() {
  const std::string octet = "(25[0-5]|2[0-4][0-9]|1[0-9][0-9]|[1-9]?[0-9])";
  const std::string ipv4 = "(" + octet + "\\.){3}" + octet;

  // A last label starts with a letter, so that no name is taken for an address.
  const std::string label = "[a-zA-Z0-9](-?[a-zA-Z0-9])*";
  const std::string host = "(" + label + "\\.)*[a-zA-Z](-?[a-zA-Z0-9])*";
  const std::string email = "[\\w+'-]+(\\.[\\w+'-]+)*@(" + label + "\\.)+[a-zA-Z]{2,}";

  const std::string path_char = "([\\w.~!$&'()*+,;=:@/-]|%[0-9a-fA-F]{2})";
  const std::string query = "(\\?(" + path_char + "|\\?)*)?(#(" + path_char + "|\\?)*)?";
  const std::string path = "(/" + path_char + "*)?" + query;
  const std::string port = "(:([1-9][0-9]{0,3}|[1-5][0-9]{4}))?";
  const std::string uri = "[a-z][a-z0-9+.-]*://(" + host + "|" + ipv4 + ")" + port + path +
                          "|(file:///|(urn|mailto|tel|data):[\\w+])" + path_char + "*" + query;
  const std::string reference = uri + "|(?!//)[\\w.~-]*" + path;

  const std::string pointer = "(/([^~/]|~[01])*)*";
  const std::string base64 = "[A-Za-z0-9+/]";
  const std::string bytes =
      "(" + base64 + "{4})*(" + base64 + "[AQgw]==|" + base64 + "{2}[AEIMQUYcgkosw048]=)?";

  // These lengths keep each label, and the name before an @, within its own limit.
  constexpr size_t kHostLength = 63;
  constexpr size_t kEmailLength = 64;
  std::vector<Format> formats = {
      {"date", anchored(date_pattern())},
      {"time", anchored(time_pattern())},
      {"date-time", anchored(date_pattern() + "T" + time_pattern())},
      {"duration", anchored(duration_pattern())},
      {"uuid", uuid_pattern("[0-9a-fA-F]", "[0-9a-fA-F]")},
      {"email", anchored(email), kEmailLength},
      {"idn-email", anchored(email), kEmailLength},
      {"hostname", anchored(host), kHostLength},
      {"idn-hostname", anchored(host), kHostLength},
      {"ipv4", anchored(ipv4)},
      {"ipv6", anchored(ipv6_pattern())},
      {"uri", anchored(uri)},
      {"url", anchored(uri)},
      {"iri", anchored(uri)},
      {"uri-reference", anchored(reference)},
      {"iri-reference", anchored(reference)},
      {"uri-template", anchored("([\\w.~!$&()*+,;=:@/?#-]|\\{[+#./;?&]?\\w+(,\\w+)*\\})*")},
      {"json-pointer", anchored(pointer)},
      {"relative-json-pointer", anchored("[0-9](#|" + pointer + ")")},
      {"regex", anchored(R"(\^?(([\w .,:@/-]|\\[dws.]|\[(a-z|A-Z|0-9|_)+\])[*+?]?)*\$?)")},
      {"byte", anchored(bytes)},
      {"base64", anchored(bytes)},
      {"binary", ""},
      {"password", ""},
      {"double", "", kUnbounded, kNumber},
      {"int32", "", kUnbounded, kInteger, "-2147483648", "2147483647"},
      {"int64", "", kUnbounded, kInteger, "-9223372036854775808", "9223372036854775807"},
  };
  // Pydantic's names.
  for (const std::string_view name :
       {"uuid1", "uuid3", "uuid4", "uuid5", "uuid6", "uuid7", "uuid8"}) {
    formats.push_back({name, uuid_pattern(std::string(name.substr(4)), "[89abAB]")});
  }
  return formats;
}

}  // namespace

const Format* find_format(std::string_view name) {
  static const std::vector<Format> formats = all_formats();
  for (const Format& format : formats) {
    if (format.name == name) return &format;
  }
  return nullptr;
}

}  // namespace shears::schema
