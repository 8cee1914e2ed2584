#include "core/expr/lexer.h"

#include <algorithm>
#include <array>
#include <string>
#include <utility>

#include "core/base/fail.h"

namespace warptune::expr {
namespace {

// kMaxNodes of the longest names fit in the longest text, so a canonical spelling is never refused.
constexpr size_t kMaxNameLength = 64;
constexpr size_t kMaxTextLength = 65536;

constexpr auto kKeywords =
    std::to_array<std::string_view>({"and", "or", "not", "if", "else", "True", "False", "inf", "nan"});

// A symbol stands before any that it starts with.
constexpr auto kSymbols = std::to_array<std::string_view>(
    {"**", "//", "<=", ">=", "==", "!=", "+", "-", "*", "/", "%", "<", ">", "(", ")", "[", "]", ","});

constexpr auto kForeignSymbols = std::to_array<std::pair<char, std::string_view>>({
    {'^', "write ** for a power"},
    {'&', "write 'and'"},
    {'|', "write 'or'"},
    {'!', "write 'not'"},
    {'~', "write 'not'"},
    {'=', "write == to compare"},
    {'?', "write where(condition, x, y)"},
    {':', "write where(condition, x, y) to choose, and bias[j] to broadcast"},
    {'.', "write a function by its bare name, as in exp(x)"},
});

bool is_digit(char c) { return c >= '0' && c <= '9'; }
bool starts_name(char c) { return (c >= 'a' && c <= 'z') || (c >= 'A' && c <= 'Z') || c == '_'; }
bool continues_name(char c) { return starts_name(c) || is_digit(c); }
bool is_blank(char c) { return c == ' ' || (c >= '\t' && c <= '\r'); }
bool is_keyword(std::string_view word) { return std::ranges::find(kKeywords, word) != kKeywords.end(); }
bool continues_character(char c) { return (static_cast<unsigned char>(c) & 0xC0) == 0x80; }

/// Takes in trailing letters too, so that "2x" and "1.0f" are reported whole.
size_t number_length(std::string_view rest) {
  size_t n = 1;
  const auto is_exponent_sign = [&] {
    return (rest[n] == '+' || rest[n] == '-') && (rest[n - 1] == 'e' || rest[n - 1] == 'E');
  };
  while (n < rest.size() && (continues_name(rest[n]) || rest[n] == '.' || is_exponent_sign())) ++n;
  return n;
}

Token token_at(std::string_view text, size_t position) {
  const std::string_view rest = text.substr(position);
  if (is_digit(rest[0]) || (rest[0] == '.' && rest.size() > 1 && is_digit(rest[1]))) {
    return {Token::Kind::kNumber, rest.substr(0, number_length(rest)), position};
  }
  if (starts_name(rest[0])) {
    const std::string_view word(rest.begin(), std::ranges::find_if_not(rest, continues_name));
    if (word.size() > kMaxNameLength) {
      fail_at(text, position, fmt::format("this name is too long; use at most {} characters", kMaxNameLength));
    }
    return {is_keyword(word) ? Token::Kind::kSymbol : Token::Kind::kName, word, position};
  }
  for (const std::string_view symbol : kSymbols) {
    if (rest.starts_with(symbol)) return {Token::Kind::kSymbol, symbol, position};
  }
  for (const auto& [symbol, remedy] : kForeignSymbols) {
    if (rest[0] == symbol) fail_at(text, position, fmt::format("'{}' is not an operator; {}", symbol, remedy));
  }
  fail_at(text, position, "this character has no meaning in an expression; use ASCII names, numbers and operators");
}

}  // namespace

std::vector<Token> tokenize(std::string_view text) {
  if (text.size() > kMaxTextLength) {
    fail(Code::kInvalidArgument, "the expression is {} bytes long; shorten it to {}", text.size(), kMaxTextLength);
  }
  std::vector<Token> tokens;
  for (size_t position = 0; position < text.size();) {
    if (is_blank(text[position])) {
      ++position;
      continue;
    }
    tokens.push_back(token_at(text, position));
    position += tokens.back().text.size();
  }
  tokens.push_back({Token::Kind::kEnd, "", text.size()});
  return tokens;
}

bool is_name(std::string_view text) {
  return !text.empty() && text.size() <= kMaxNameLength && starts_name(text[0]) &&
         std::ranges::all_of(text, continues_name) && !is_keyword(text);
}

void fail_at(std::string_view text, size_t position, std::string_view message) {
  // A long text is cut around the place, at whole characters, so that the caret stays on the screen.
  constexpr size_t kReach = 70;
  const size_t begin = position > kReach ? position - kReach : 0;
  size_t end = std::min(text.size(), position + kReach);
  while (end < text.size() && continues_character(text[end])) ++end;
  const std::string lead = begin > 0 ? "..." : "";
  std::string shown(text.substr(begin, end - begin));
  std::ranges::replace_if(shown, [](char c) { return static_cast<unsigned char>(c) < ' '; }, ' ');
  fail(Code::kInvalidArgument, "{}\n  {}{}{}\n  {}^", message, lead, shown, end < text.size() ? "..." : "",
       std::string(lead.size() + position - begin, ' '));
}

}  // namespace warptune::expr
