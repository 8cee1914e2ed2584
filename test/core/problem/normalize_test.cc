#include <fmt/core.h>
#include <gmock/gmock.h>

#include "core/expr/expr.h"
#include "core/problem/problem.h"
#include "test/core/expr/testing.h"

namespace warptune {
namespace {

std::string draw_layout(const std::string& tensor, bool batched) {
  const std::vector<std::string> strides = {"64x1", "1x64", tensor == "d" ? "128x2" : "0x3"};
  return draw_from<std::string>({"", tensor + "=col",
                                 fmt::format("{}.strides={}{}", tensor, batched ? "9000x" : "", draw_from(strides))}) +
         fmt::format(" {}.offset={} ", tensor, draw(0, 2) * draw(0, 40));
}

std::string draw_epilogue() {
  std::vector<v1::Expr> leaves;
  for (const char* leaf : {"acc", "i", "c", "c", "bias[j]", "y[j,i]", "s[]", "beta", "gain", "3", "0.1"}) {
    leaves.push_back(expr::parse(leaf));
  }
  const std::string text = expr::format(draw_tree(leaves, 3));
  return draw_from<std::string>({
      "",
      fmt::format("scalars=gain epilogue='gain * ({})'", text),
      fmt::format("inplace=c bias.dtype=i32 bias.strides=2 epilogue='c if bias[j] else {}'", text),
  });
}

std::string draw_line() {
  const std::vector<int> extents = {0, 1, 2, 17, 64};
  const bool batched = draw(0, 2) == 1;
  std::string line = fmt::format("gemm m={} n={} k={} ", draw_from(extents), draw_from(extents), draw_from(extents));
  if (batched) line += fmt::format("batch={} ", draw_from(extents));
  line += draw_from<std::string>({"dtype=bf16 ", "dtype=f32 math=tf32 ", "dtype=f64 d.dtype=i8 workspace=0 ",
                                  "dtype=i8 d.dtype=i32 ", "dtype=f16 a.dtype=e5m2 b.dtype=e4m3 "});
  for (const char* tensor : {"a", "b", "d"}) line += draw_layout(tensor, batched);
  return line + draw_epilogue();
}

TEST(Normalize, TheCanonicalLineAndTheTypedFieldsEachGiveTheProblemBack) {
  check_property(500, [] {
    v1::Problem problem = parse_problem(draw_line());
    const std::string expected = problem.DebugString();
    RC_ASSERT(parse_problem(problem.text()).DebugString() == expected);
    RC_ASSERT(normalize(problem).DebugString() == expected);
    problem.clear_text();
    RC_ASSERT(normalize(problem).DebugString() == expected);
  });
}

TEST(Normalize, ADamagedLineIsRefusedOrStillRoundTrips) {
  check_property(1000, [] {
    std::string line = draw_line();
    line.replace(draw(0, std::ssize(line)), draw(0, 4), *rc::gen::resize(2, rc::gen::string<std::string>()));
    std::string text;
    if (refusal_of([&] { text = parse_problem(line).text(); }) == "(accepted)") {
      RC_ASSERT(parse_problem(text).text() == text);
    }
  });
}

TEST(Normalize, CompletesSparseTypedFields) {
  v1::Problem typed;
  typed.mutable_gemm()->set_m(4);
  typed.mutable_gemm()->set_n(6);
  typed.add_tensors()->set_name("a");
  typed.mutable_tensors(0)->set_dtype(v1::DATA_TYPE_F16);
  *typed.mutable_epilogue() = expr::parse("acc + c");
  typed.set_name("label");
  EXPECT_EQ(normalize(typed).text(), "gemm m=4 n=6 k=0 dtype=f16 epilogue=\"acc + c\"");
  EXPECT_EQ(normalize(typed).name(), "label");
}

TEST(Normalize, KeepsTheLabelInAText) {
  v1::Problem request;
  request.set_text("gemm name=label m=4 n=6 k=8 dtype=half");
  EXPECT_EQ(normalize(request).name(), "label");
}

TEST(Normalize, ChecksTypedFieldsAsItChecksText) {
  using Change = void (*)(v1::Problem&);
  for (const auto& [change, message] : std::vector<std::pair<Change, std::string>>{
           {[](v1::Problem& p) { p.Clear(); }, "is empty"},
           {[](v1::Problem& p) { p.clear_gemm(); }, "no operation"},
           {[](v1::Problem& p) { p.mutable_gemm()->set_k(-1); }, "k is negative"},
           {[](v1::Problem& p) { p.mutable_gemm()->set_k(9); }, "a has shape [4x8]"},
           {[](v1::Problem& p) { p.mutable_tensors(1)->set_strides(0, -6); }, "b.strides is negative"},
           {[](v1::Problem& p) { p.mutable_tensors(1)->set_dtype(static_cast<v1::DataType>(77)); }, "names no type"},
           {[](v1::Problem& p) { p.add_tensors()->set_name("extra"); }, "no tensor 'extra'"},
           {[](v1::Problem& p) { p.add_tensors()->set_name("x=1"); }, "cannot name a tensor"},
           {[](v1::Problem& p) { p.set_name("two\nlines"); }, "control characters"},
           {[](v1::Problem& p) { p.set_text("gemm m=5 n=6 k=8 dtype=f16"); }, "give only one of them"},
       }) {
    v1::Problem problem = parse_problem("gemm m=4 n=6 k=8 dtype=f16");
    problem.clear_text();
    change(problem);
    EXPECT_THAT(refusal_of([&] { normalize(problem); }), testing::HasSubstr(message));
  }
}

}  // namespace
}  // namespace warptune
