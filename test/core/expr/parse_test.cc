#include <gmock/gmock.h>

#include "core/expr/expr.h"
#include "test/core/expr/testing.h"

namespace warptune::expr {
namespace {

using testing::HasSubstr;

std::string parenthesized(const v1::Expr& tree) {
  if (!tree.has_call()) return format(tree);
  std::string text = "(" + tree.call().function();
  for (const v1::Expr& argument : tree.call().arguments()) text += " " + parenthesized(argument);
  return text + ")";
}

std::string repeated(const std::string& piece, int times) {
  std::string text;
  for (int i = 0; i < times; ++i) text += piece;
  return text;
}

TEST(Parse, GroupsAsPythonDoes) {
  for (const auto& [text, tree] : std::vector<std::pair<std::string, std::string>>{
           {"a - b - c * d // e % f", "(- (- a b) (% (// (* c d) e) f))"},
           {"-a ** 2", "(- (** a 2))"},
           {"a ** b ** c", "(** a (** b c))"},
           {"2 ** -a * b", "(* (** 2 (- a)) b)"},
           {"not a < b and c or d", "(or (and (not (< a b)) c) d)"},
           {"0 <= i < 4 != j", "(and (and (<= 0 i) (< i 4)) (!= 4 j))"},
           {"(a < b) < c", "(< (< a b) c)"},
           {"a if b else c if d else e", "(where b a (where d c e))"},
           {"min(a, b, c,)", "(min (min a b) c)"},
           {"+True - False", "(- 1 0)"},
           {"y[ j , i ] * s[]", "(* y[j,i] s[])"},
       }) {
    EXPECT_EQ(parenthesized(parse(text)), tree) << text;
  }
}

TEST(Format, KeepsOnlyTheParenthesesThatMatterAndTheKindOfEachLiteral) {
  EXPECT_EQ(format(parse("((a+b))*(c)-(d-e)")), "(a + b) * c - (d - e)");
  EXPECT_EQ(format(parse("(-a)**(-b)")), "(-a) ** -b");
  EXPECT_EQ(format(parse("2+2.+.5+1E3+1e-8+1e300+inf")), "2 + 2.0 + 0.5 + 1000.0 + 1e-08 + 1e+300 + inf");
}

TEST(Format, ParsesBackToTheSameTree) {
  check_property(500, [] {
    std::vector<v1::Expr> leaves = {parse("x"), parse("y[j,i]"), parse("s[]"), parse("7"), parse("inf"), {}};
    leaves.back().set_real(*rc::gen::nonNegative<double>());
    const v1::Expr tree = draw_tree(leaves, 4);
    RC_ASSERT(parse(format(tree)).SerializeAsString() == tree.SerializeAsString());
  });
}

TEST(Format, RefusesTreesThatNoTextSpells) {
  v1::Expr tree = parse("exp(x)");
  tree.mutable_call()->mutable_arguments(0)->set_name("x) + (y");
  EXPECT_THAT(refusal_of([&] { format(tree); }), HasSubstr("cannot be a name"));
  tree.mutable_call()->mutable_arguments(0)->Clear();
  EXPECT_THAT(refusal_of([&] { format(tree); }), HasSubstr("is empty"));
  tree.mutable_call()->clear_arguments();
  EXPECT_THAT(refusal_of([&] { format(tree); }), HasSubstr("no function 'exp' takes 0 arguments"));
}

TEST(Parse, PutsACaretUnderTheMistake) {
  EXPECT_EQ(refusal_of([] { parse("1 + gleu(acc)"); }),
            "unknown function 'gleu'; did you mean 'gelu'?\n"
            "  1 + gleu(acc)\n"
            "      ^");
}

TEST(Parse, NamesEachMistakeAndItsPlace) {
  struct Case {
    std::string text;
    size_t column;
    std::string message;
  };
  for (const Case& mistake : std::vector<Case>{
           {"", 0, "ends too soon"},
           {"(a + b", 6, "add ')'"},
           {"a + b)", 5, "closes nothing"},
           {"a b", 2, "expected an operator"},
           {"a + * b", 4, "unexpected '*'"},
           {"a ^ 2", 2, "write ** for a power"},
           {"a if b", 6, "add 'else'"},
           {"a + not b", 4, "write (not x)"},
           {"1 + clamp(a, 0)", 4, "clamp takes 3 arguments, not 2"},
           {"max(a)", 0, "at least 2 arguments"},
           {"ceil_div(a, 2)", 0, "unknown function"},
           {"x[0]", 2, "a coordinate's name"},
           {"x[i+1]", 3, "bare coordinate"},
           {"a * 1.0f", 4, "not a number"},
           {"9223372036854775808", 0, "64 bits"},
           {"1e999", 0, "range of f64"},
           {"a × b", 2, "ASCII"},
           {"nan", 0, "no literal for NaN"},
           {"'half'", 0, "no meaning"},
           {"[1, 2]", 0, "unexpected '['"},
           {"(1, 2)", 2, "expected ')'"},
           {"max(i for i in x)", 6, "unexpected 'for'"},
           {"a in b", 2, "expected an operator"},
           {"a << 1", 2, "expected an operator"},
           {"0x10", 0, "not a number"},
           {"1_000", 0, "not a number"},
       }) {
    const std::string message = refusal_of([&] { parse(mistake.text); });
    EXPECT_THAT(message.substr(0, message.find('\n')), HasSubstr(mistake.message));
    EXPECT_THAT(message, testing::EndsWith("\n  " + std::string(mistake.column, ' ') + "^"));
  }
}

TEST(Parse, LimitsDepthAndSize) {
  for (const auto& [text, limit] : std::vector<std::pair<std::string, std::string>>{
           {repeated("(", 30000), "nested too deeply"},
           {repeated("-", 30000) + "x", "nested too deeply"},
           {repeated("x if x else ", 5000) + "x", "nested too deeply"},
           {"x" + repeated(" + x", kMaxDepth), "operations deep"},
           {repeated("(0 < ", 15) + "x" + repeated(" < 1)", 15), "parts"},
           {repeated("x", 65), "name is too long"},
           {repeated(" ", 70000), "bytes long"},
       }) {
    const std::string message = refusal_of([&input = text] { parse(input); });
    EXPECT_THAT(message, HasSubstr(limit));
    EXPECT_LT(message.size(), 400);
  }
}

TEST(Parse, TheDeepestTreeCrossesTheWire) {
  v1::Problem sent;
  *sent.mutable_epilogue() = parse("x[i]" + repeated(" + x", kMaxDepth - 1));
  EXPECT_TRUE(v1::Problem().ParseFromString(sent.SerializeAsString()));
}

}  // namespace
}  // namespace warptune::expr
