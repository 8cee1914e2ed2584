#include "core/expr/lexer.h"

#include <algorithm>
#include <array>
#include <functional>
#include <string>
#include <utility>

#include "core/base/fail.h"

namespace warptune::expr {
namespace {

// kMaxNodes of the longest names fit in the longest text, so a canonical spelling is never refused.
constexpr size_t kMaxNameLength = 64;
constexpr size_t kMaxTextLength = 65536;
constexpr size_t kMaxFormulaTokens = 4096;

constexpr auto kKeywords =
    std::to_array<std::string_view>({"and", "or", "not", "if", "else", "True", "False", "inf", "nan"});

constexpr auto kDigraphs =
    std::to_array<std::string_view>({"**", "//", "<=", ">=", "==", "!=", "<<", ">>", "&&", "||"});
constexpr std::string_view kArithmeticSymbols = "+-*/%<>()[],";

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
bool is_keyword(std::string_view word) { return std::ranges::find(kKeywords, word) != kKeywords.end(); }
bool continues_character(char c) { return (static_cast<unsigned char>(c) & 0xC0) == 0x80; }

/// Moves `position` forward to the next boundary between UTF-8 characters, unless it is on one.
size_t character_end(std::string_view text, size_t position) {
  while (position < text.size() && continues_character(text[position])) ++position;
  return std::min(position, text.size());
}

/// Includes trailing letters, so that "2x" and "1.0f" are each reported as one mistake.
size_t number_length(std::string_view rest) {
  size_t n = 1;
  const auto is_exponent_sign = [&] {
    return (rest[n] == '+' || rest[n] == '-') && (rest[n - 1] == 'e' || rest[n - 1] == 'E') && !rest.starts_with("0x");
  };
  while (n < rest.size() && (continues_name(rest[n]) || rest[n] == '.' || is_exponent_sign())) ++n;
  return n;
}

Token token_at(std::string_view text, size_t position, bool is_formula) {
  const std::string_view rest = text.substr(position);
  if (is_digit(rest[0]) || (rest[0] == '.' && (is_formula || (rest.size() > 1 && is_digit(rest[1]))))) {
    return {Token::Kind::kNumber, rest.substr(0, number_length(rest)), position};
  }
  if (starts_name(rest[0])) {
    // A formula's name may have dots, as in math.ceil. It has no keywords, so a size may be named `in`.
    const auto is_inside = [&](char c) { return continues_name(c) || (is_formula && c == '.'); };
    const std::string_view word(rest.begin(), std::ranges::find_if_not(rest, is_inside));
    if (!is_formula && word.size() > kMaxNameLength) {
      fail_at(text, position, fmt::format("this name is too long; use at most {} characters", kMaxNameLength));
    }
    return {!is_formula && is_keyword(word) ? Token::Kind::kSymbol : Token::Kind::kName, word, position};
  }
  if (is_formula && (rest[0] == '\'' || rest[0] == '"')) {
    const size_t end = rest.find(rest[0], 1);
    if (end == std::string_view::npos) fail_at(text, position, "this quote is never closed; close it");
    return {Token::Kind::kString, rest.substr(0, end + 1), position};
  }
  if (std::ranges::count(kDigraphs, rest.substr(0, 2)) > 0) return {Token::Kind::kSymbol, rest.substr(0, 2), position};
  if (is_formula || kArithmeticSymbols.find(rest[0]) != std::string_view::npos)
    return {Token::Kind::kSymbol, rest.substr(0, character_end(rest, 1)), position};
  for (const auto& [symbol, remedy] : kForeignSymbols) {
    if (rest[0] == symbol) fail_at(text, position, fmt::format("'{}' is not an operator; {}", symbol, remedy));
  }
  fail_at(text, position, "this character has no meaning in an expression; use ASCII names, numbers and operators");
}

}  // namespace

std::vector<Token> tokenize(std::string_view text, Dialect dialect) {
  if (text.size() > kMaxTextLength) {
    fail(Code::kInvalidArgument, "the expression is {} bytes long; shorten it to {}", text.size(), kMaxTextLength);
  }
  std::vector<Token> tokens;
  const bool is_formula = dialect == Dialect::kFormula;
  const std::string_view blanks = is_formula ? " \t\n\r" : " \t\n\r\v\f";
  for (size_t position = 0; (position = text.find_first_not_of(blanks, position)) != std::string_view::npos;) {
    if (is_formula && tokens.size() == kMaxFormulaTokens)
      fail_at(text, position, fmt::format("it has more than {} words and signs; shorten it", kMaxFormulaTokens));
    tokens.push_back(token_at(text, position, is_formula));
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
  // A long text is cut around the mistake, at whole characters, so that the caret stays on the screen.
  constexpr size_t kReach = 70;
  const size_t begin = position > kReach ? character_end(text.substr(0, position), position - kReach) : 0;
  const size_t end = character_end(text, position + kReach);
  const size_t column = std::ranges::count_if(text.substr(begin, position - begin), std::not_fn(continues_character));
  const std::string lead = begin > 0 ? "..." : "";
  std::string shown(text.substr(begin, end - begin));
  std::ranges::replace_if(shown, [](char c) { return static_cast<unsigned char>(c) < ' '; }, ' ');
  fail(Code::kInvalidArgument, "{}\n  {}{}{}\n  {}^", message, lead, shown, end < text.size() ? "..." : "",
       std::string(lead.size() + column, ' '));
}

}  // namespace warptune::expr
