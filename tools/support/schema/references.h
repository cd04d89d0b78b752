// Finds what a $ref names in its own document: by a JSON pointer, an anchor or an $id.
#pragma once

#include <map>
#include <string>
#include <string_view>

#include "tools/support/schema/document.h"

namespace shears::schema {

class References {
 public:
  // The URI that a reference is relative to, and the schema that has that URI.
  using Scope = std::map<std::string, const Json*>::const_iterator;

  struct Target {
    const Json* schema;
    Scope scope;
  };

  explicit References(const SchemaDocument& document);

  Scope top() const { return top_; }
  // Notes the names that `schema` gives itself. The result is the scope inside it.
  Scope enter(const Json& schema, Scope outer);
  // It refuses a reference to another document, or to a name that has not been entered.
  Target find(const Json& reference, Scope scope) const;

 private:
  const Json* follow_pointer(const Json* json, std::string_view pointer) const;

  const SchemaDocument& document_;
  std::string_view id_keyword_ = "$id";
  bool ref_hides_id_ = false;                 // As it does up to draft 7.
  std::map<std::string, const Json*> named_;  // An anchor's URI ends with # and its name.
  Scope top_;
};

}  // namespace shears::schema
