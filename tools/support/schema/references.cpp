#include "tools/support/schema/references.h"

#include <algorithm>
#include <charconv>

namespace shears::schema {
namespace {

// The name that a part of a URI's fragment stands for.
std::string unescaped(std::string_view part) {
  std::string name;
  for (size_t i = 0; i < part.size(); ++i) {
    const std::string_view rest = part.substr(i);
    auto byte = static_cast<uint8_t>(part[i]);
    if (rest.starts_with("~0") || rest.starts_with("~1")) {
      byte = part[++i] == '0' ? '~' : '/';
    } else if (byte == '%' && rest.size() >= 3) {
      if (std::from_chars(&rest[1], &rest[2] + 1, byte, 16).ptr == &rest[2] + 1) i += 2;
    }
    name += static_cast<char>(byte);
  }
  return name;
}

std::string_view before_fragment(std::string_view uri) { return uri.substr(0, uri.find('#')); }

// Neither has a fragment. A path with ".." is left as it is.
std::string absolute_uri(const std::string& base, std::string_view uri) {
  if (uri.empty()) return base;
  if (uri.find(':') < uri.find('/')) return std::string(uri);
  if (uri.starts_with("./")) uri.remove_prefix(2);
  size_t kept = base.rfind('/') + 1;
  if (const size_t host = base.find("//"); host != std::string::npos) {
    const size_t path = std::min(base.find('/', host + 2), base.size());
    if (uri.starts_with('/')) kept = uri.starts_with("//") ? host : path;
    if (path == base.size() && !uri.starts_with('/')) return base + "/" + std::string(uri);
  } else if (uri.starts_with('/')) {
    kept = 0;
  }
  return base.substr(0, kept) + std::string(uri);
}

}  // namespace

References::References(const SchemaDocument& document)
    : document_(document), top_(named_.emplace("", &document.root()).first) {
  const Json* dialect = document.find(&document.root(), "$schema");
  if (dialect == nullptr || !dialect->is_string()) return;
  const auto mentions = [dialect](const char* part) {
    return text_of(*dialect).find(part) != std::string::npos;
  };
  ref_hides_id_ = mentions("draft-0");
  if (mentions("draft-03") || mentions("draft-04")) id_keyword_ = "id";
}

References::Scope References::enter(const Json& schema, Scope outer) {
  const auto text_at = [&](std::string_view keyword) {
    const Json* value = document_.find(&schema, keyword);
    return value != nullptr && value->is_string() ? std::string_view(text_of(*value)) : "";
  };
  const auto add = [&](const std::string& uri) {
    document_.effort().spend(96 + uri.size());
    return named_.emplace(uri, &schema).first;
  };
  Scope scope = outer;
  const std::string_view id = before_fragment(text_at(id_keyword_));
  const bool is_hidden = ref_hides_id_ && document_.find(&schema, "$ref") != nullptr;
  if (!id.empty() && !is_hidden) scope = add(absolute_uri(outer->first, id));

  for (const std::string_view keyword : {"$id", "id"}) {
    const std::string_view name = text_at(keyword);
    if (name.starts_with('#')) add(scope->first + std::string(name));
  }
  for (const std::string_view keyword : {"$anchor", "$dynamicAnchor"}) {
    const std::string_view name = text_at(keyword);
    if (!name.empty()) add(scope->first + "#" + std::string(name));
  }
  return scope;
}

const Json* References::follow_pointer(const Json* json, std::string_view pointer) const {
  while (json != nullptr && !pointer.empty()) {
    const size_t size = std::min(pointer.find('/', 1), pointer.size());
    const std::string name = unescaped(pointer.substr(1, size - 1));
    pointer.remove_prefix(size);
    if (!json->is_array()) {
      json = document_.find(json, name);
      continue;
    }
    size_t index = json->size();
    const char* end = name.data() + name.size();
    if (std::from_chars(name.data(), end, index).ptr != end) return nullptr;
    json = index < json->size() ? &elements_of(*json)[index] : nullptr;
  }
  return json;
}

References::Target References::find(const Json& reference, Scope scope) const {
  const std::string_view uri = text_of(reference);
  document_.effort().spend(96 + 2 * (uri.size() + scope->first.size()));
  const std::string_view path = before_fragment(uri);
  const std::string_view fragment = uri.substr(std::min(path.size() + 1, uri.size()));
  scope = named_.find(absolute_uri(scope->first, path));
  if (scope == named_.end()) {
    document_.refuse(reference, "names another document, which is not supported");
  }
  const Json* target = nullptr;
  if (fragment.empty() || fragment.starts_with('/')) {
    target = follow_pointer(scope->second, fragment);
  } else if (const auto anchor = named_.find(scope->first + "#" + std::string(fragment));
             anchor != named_.end()) {
    target = anchor->second;
  }
  if (target != nullptr) return {target, scope};
  const bool is_inner = scope->second != &document_.root();
  document_.refuse(reference, std::string("names a definition that is missing") +
                                  (is_inner ? " from the schema with the inner $id" : ""));
}

}  // namespace shears::schema
