// The values and tables of a spec in TOML. Every error starts with its line's number.
#pragma once

#include <google/protobuf/repeated_ptr_field.h>
#include <toml++/toml.h>

#include <algorithm>

#include "core/base/fail.h"
#include "core/base/spelling.h"
#include "core/spec/formula.h"

namespace warptune::spec {

using Keys = std::vector<std::string>;

/// Runs `work`, and puts the node's line number before any error that has none.
template <class Work>
auto at_line(const toml::node& node, const Work& work) {
  try {
    return work();
  } catch (const Error& error) {
    if (std::string_view(error.what()).starts_with("line ")) throw;
    fail(error.code(), "line {}: {}", node.source().begin.line, error.what());
  }
}

[[noreturn]] inline void refuse_node(const toml::node& node, std::string_view message) {
  fail(Code::kInvalidArgument, "line {}: {}", node.source().begin.line, message);
}

/// Returns a number, a boolean or a string as text.
inline std::string word_of(const toml::node& node) {
  if (const auto* text = node.as_string()) return text->get();
  if (const auto* whole = node.as_integer()) return std::to_string(whole->get());
  if (const auto* real = node.as_floating_point()) return Value{real->get()}.text();
  if (const auto* truth = node.as_boolean()) return truth->get() ? "1" : "0";
  refuse_node(node, "a number or a text in quotes belongs here");
}

inline std::string formula_of(const toml::node& node) {
  std::string text = word_of(node);
  at_line(node, [&] { return HostFormula(text); });
  return text;
}

inline double number_of(const toml::node& node) {
  if (!node.is_number()) refuse_node(node, "a number belongs here");
  return node.is_integer() ? static_cast<double>(node.as_integer()->get()) : node.as_floating_point()->get();
}

class Section {
 public:
  /// Refuses a key that is not among `keys`, unless that list is empty.
  explicit Section(const toml::node& node, const Keys& keys = {}) : table_(node.as_table()) {
    if (table_ == nullptr) refuse_node(node, "a table belongs here");
    for (const auto& [key, value] : *table_) {
      if (keys.empty() || std::ranges::count(keys, key.str()) > 0) continue;
      refuse_node(value, fmt::format("unknown key '{}'; {}", key.str(), suggest(key.str(), keys)));
    }
  }

  [[nodiscard]] const toml::node& node() const { return *table_; }
  const toml::node* operator[](std::string_view key) const { return table_->get(key); }

  [[nodiscard]] std::string word(std::string_view key, std::string_view fallback = "") const {
    return (*this)[key] != nullptr ? word_of(*(*this)[key]) : std::string(fallback);
  }

  [[nodiscard]] std::string formula(std::string_view key) const {
    return (*this)[key] != nullptr ? formula_of(*(*this)[key]) : "";
  }

  /// The items of an array. Any other value counts as one.
  [[nodiscard]] std::vector<const toml::node*> items(std::string_view key) const {
    std::vector<const toml::node*> all;
    const toml::node* value = (*this)[key];
    if (value != nullptr && !value->is_array()) return {value};
    if (value == nullptr) return all;
    for (const toml::node& item : *value->as_array()) all.push_back(&item);
    return all;
  }

  /// Returns the entries of a nested table, in the order of the file.
  [[nodiscard]] std::vector<std::pair<std::string, const toml::node*>> entries(std::string_view key) const {
    std::vector<std::pair<std::string, const toml::node*>> all;
    if ((*this)[key] == nullptr) return all;
    for (const auto& [name, value] : *Section(*(*this)[key]).table_) all.emplace_back(name.str(), &value);
    std::ranges::sort(all,
                      [](const auto& a, const auto& b) { return a.second->source().begin < b.second->source().begin; });
    return all;
  }

  void add_formulas(std::string_view key, google::protobuf::RepeatedPtrField<std::string>& to) const {
    for (const toml::node* item : items(key)) to.Add(formula_of(*item));
  }

  void refuse_any(const Keys& keys, std::string_view why) const {
    for (const std::string& key : keys) {
      if ((*this)[key] != nullptr) refuse_node(*(*this)[key], fmt::format("{}; remove its {}", why, key));
    }
  }

 private:
  const toml::table* table_;
};

}  // namespace warptune::spec
