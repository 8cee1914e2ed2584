#include "client/cli/standalone/execution_spaces.h"

#include <algorithm>
#include <cctype>
#include <initializer_list>
#include <span>
#include <utility>
#include <vector>

namespace warptune::cli {
namespace {

bool is_in_word(char c) { return std::isalnum(static_cast<unsigned char>(c)) != 0 || c == '_' || c == '\''; }

bool is_any(std::string_view token, std::initializer_list<std::string_view> choices) {
  return std::ranges::count(choices, token) > 0;
}

/// The length of the comment, directive, literal, word or other character that the text starts with.
size_t token_length(std::string_view text) {
  size_t end = 1;
  if (text.starts_with("//")) return std::min(text.find('\n'), text.size());
  if (text.starts_with("/*")) return std::min(text.find("*/"), text.size() - 2) + 2;
  if (text[0] == '#') {
    while (end < text.size() && (text[end] != '\n' || text[end - 1] == '\\')) ++end;
  } else if (text[0] == '"' || text[0] == '\'') {
    while (end < text.size() && text[end] != text[0]) end += text[end] == '\\' ? 2 : 1;
    ++end;
  } else if (is_in_word(text[0])) {
    while (end < text.size() && is_in_word(text[end])) ++end;
  }
  return std::min(end, text.size());
}

/// Walks over the declarations of namespaces and classes, and skips all else.
class Declarations {
 public:
  explicit Declarations(std::string_view code) {
    while (!code.empty()) {
      const std::string_view token = code.substr(0, token_length(code));
      code.remove_prefix(token.size());
      if (!token.starts_with("//") && !token.starts_with("/*") &&
          std::isspace(static_cast<unsigned char>(token[0])) == 0)
        tokens_.push_back(token);
    }
    while (!at_end()) read_declaration();
  }

  /// Where each function with no execution space starts, after its template's head and its attributes.
  std::vector<const char*> bare_functions;

 private:
  [[nodiscard]] bool at_end() const { return next_ >= tokens_.size(); }
  [[nodiscard]] std::string_view peek(size_t ahead = 0) const {
    return next_ + ahead < tokens_.size() ? tokens_[next_ + ahead] : ";";
  }

  /// Skips a token, or all up to the bracket that closes it.
  void skip() {
    int depth = 0;
    do {
      depth += is_any(peek(), {"(", "[", "{"}) ? 1 : is_any(peek(), {")", "]", "}"}) ? -1 : 0;
      ++next_;
    } while (depth > 0 && !at_end());
  }

  void skip_template_arguments() {
    for (++next_; !at_end() && peek() != ">";) peek() == "<" ? skip_template_arguments() : skip();
    ++next_;
  }

  void read_declaration() {
    if (peek().starts_with('#') || is_any(peek(), {";", "}", ":", "public", "protected", "private"})) return skip();
    while (is_any(peek(), {"template", "requires", "["})) {
      if (peek() != "[") ++next_;
      if (peek() != "<") skip();
      if (peek() == "<") skip_template_arguments();
    }
    if (is_any(peek(), {"namespace", "struct", "class", "union"})) {
      while (!at_end() && !is_any(peek(), {"{", ";"})) peek() == "<" ? skip_template_arguments() : skip();
      ++next_;  // Its members are the next declarations.
      return;
    }
    const size_t start = next_;
    const bool is_function = reaches_parameters();
    const auto head = std::span(tokens_).subspan(start, next_ - start);
    const auto states_space = [](std::string_view word) {
      return is_any(word, {"__device__", "__global__"}) || word.starts_with("WARPTUNE_");
    };
    const bool has_body = skip_rest(is_function);
    const bool is_implicit =
        !has_body && next_ >= 2 && is_any(tokens_[std::min(next_, tokens_.size()) - 2], {"default", "delete"});
    if (is_function && !is_implicit && std::ranges::none_of(head, states_space))
      bare_functions.push_back(tokens_[start].data());
  }

  /// Goes as far as a function's parameters would start.
  bool reaches_parameters() {
    if (is_any(peek(), {"using", "static_assert", "enum", "concept"})) return false;
    while (!at_end() && !is_any(peek(), {"(", "operator", "=", "{", ";"})) {
      if (is_any(peek(), {"decltype", "alignas", "__align__", "__launch_bounds__"})) ++next_;
      peek() == "<" ? skip_template_arguments() : skip();
    }
    return is_any(peek(), {"(", "operator"});
  }

  /// Returns whether it ended with a function's body. A directive ends a macro's call.
  bool skip_rest(bool is_function) {
    while (!at_end() && !peek().starts_with('#')) {
      const std::string_view token = peek();
      skip();
      if (token == ";") break;
      // A comma or the body follows a member's initializer.
      if (token == "{" && is_function && !is_any(peek(), {",", "{"})) return true;
    }
    return false;
  }

  std::vector<std::string_view> tokens_;
  size_t next_ = 0;
};

}  // namespace

std::string with_execution_spaces(std::string_view code) {
  std::string marked;
  const char* copied = code.data();
  for (const Declarations found(code); const char* start : found.bare_functions)
    marked.append(std::exchange(copied, start), start).append("__device__ ");
  return marked.append(copied, code.data() + code.size());
}

}  // namespace warptune::cli
