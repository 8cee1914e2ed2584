#include "core/problem/problem.h"

#include <fmt/core.h>
#include <gmock/gmock.h>

#include "core/expr/expr.h"
#include "core/problem/dtype.h"
#include "test/core/expr/testing.h"

namespace warptune {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;
using TextPairs = std::vector<std::pair<std::string, std::string>>;

v1::Problem small_gemm(const std::string& words) { return parse_problem("gemm m=4 n=6 k=8 " + words); }

TEST(Problem, HasItsTensorsInOrderWithShapesAndStrides) {
  const v1::Problem problem = small_gemm(
      "batch=3 dtype=e4m3 d.dtype=bf16 b=col name='First one' epilogue='y[j,i] if s[] else g * c' scalars=g");
  std::vector<std::string> tensors;
  for (const v1::Tensor& tensor : problem.tensors()) {
    tensors.push_back(fmt::format("{} {}", tensor.name(), dtype_name(tensor.dtype())));
    for (int axis = 0; axis < tensor.shape_size(); ++axis) {
      tensors.back() += fmt::format(" {}:{}", tensor.shape(axis), tensor.strides(axis));
    }
  }
  EXPECT_THAT(tensors, ElementsAre("a e4m3 3:32 4:8 8:1", "b e4m3 3:48 8:1 6:8", "d bf16 3:24 4:6 6:1", "s f32",
                                   "y f32 6:4 4:1", "c f32 3:24 4:6 6:1"));
  EXPECT_EQ(expr::format(problem.epilogue()), "where(s[], y[j,i], g * c[z,i,j])");
  EXPECT_THAT(problem.scalars(), ElementsAre("g"));
  EXPECT_THAT(coordinates_of(problem), ElementsAre("z", "i", "j"));
  EXPECT_EQ(problem.name(), "First one");
  EXPECT_EQ(problem.workspace_bytes(), 128 << 20);
  EXPECT_EQ(output_of(problem).name(), "d");
  EXPECT_EQ(tensor_index(problem, "y"), 4);
}

TEST(Problem, SpellingsShareOneCanonicalLine) {
  for (const auto& [typed, canonical] : TextPairs{
           {"B=COL DType=torch.BFloat16 a=row name=x", "dtype=bf16 b=col"},
           {"dtype=half b.strides=1X8 d.strides=6x1", "dtype=f16 b=col"},
           {"dtype=f16 A.Offset=9 b.offset=8 d.strides=16x1", "dtype=f16 a.offset=1 d.strides=16x1"},
           {"dtype=f32 a.dtype=f16 b.dtype=f16", "dtype=f16 d.dtype=f32"},
           {"dtype=e5m2 b.dtype=e4m3 d.dtype=e4m3", "dtype=e4m3 a.dtype=e5m2 d.dtype=e4m3"},
           {"dtype=float math=TF32 workspace=128MiB", "dtype=f32 math=tf32"},
           {"dtype=f16 workspace=2kib epilogue=(acc)", "dtype=f16 workspace=2048"},
           {"dtype=f16 'epilogue=acc+ (c[i, j])'", "dtype=f16 epilogue=\"acc + c\""},
           {"dtype=f16 epilogue=acc\\ *\\ Gain[j] GAIN.DTYPE=f32",
            "dtype=f16 Gain.dtype=f32 epilogue=\"acc * Gain[j]\""},
           {"dtype=f16 scalars='hi, alpha,lo' epilogue=clamp(alpha,lo,hi)",
            "dtype=f16 epilogue=\"clamp(alpha, lo, hi)\" scalars=lo,hi"},
           {"dtype=f16 d=col inplace=c c.strides=1x4 epilogue=acc+c", "dtype=f16 d=col epilogue=\"acc + c\" inplace=c"},
       }) {
    EXPECT_EQ(small_gemm(typed).text(), "gemm m=4 n=6 k=8 " + canonical);
  }
}

TEST(Problem, AnAxisOfExtentOneHasNoStrideButStillCounts) {
  const v1::Problem problem = parse_problem("GEMM M=1 n=6 k=8 batch=1 dtype=f16 a=col d.strides=99x77x1");
  EXPECT_EQ(problem.text(), "gemm batch=1 m=1 n=6 k=8 dtype=f16");
  EXPECT_THAT(output_of(problem).strides(), ElementsAre(0, 0, 1));
}

TEST(Problem, AnInplaceTensorInheritsFromTheOutput) {
  const v1::Problem problem = small_gemm("dtype=f16 d.dtype=f32 d.strides=10x1 d.offset=1 epilogue=acc+c inplace=c");
  v1::Tensor expected = output_of(problem);
  expected.set_name("c");
  EXPECT_EQ(problem.tensors(3).SerializeAsString(), expected.SerializeAsString());
  EXPECT_EQ(footprint_bytes_of(problem), 2 * 32 + 2 * 48 + 4 * 36);
  EXPECT_EQ(traffic_bytes_of(problem), 2 * 32 + 2 * 48 + 2 * 4 * 24);
}

TEST(Problem, CountsABroadcastOperandOnce) {
  const v1::Problem problem = small_gemm("batch=5 dtype=f16 a.strides=0x100x1");
  EXPECT_EQ(flops_of(problem), 2 * 5 * 4 * 6 * 8);
  EXPECT_EQ(traffic_bytes_of(problem), 2 * (32 + 5 * 48 + 5 * 24));
  EXPECT_EQ(element_count(problem.tensors(0)), 160);
  EXPECT_EQ(span_bytes(problem.tensors(0)), 2 * 308);
}

TEST(Problem, EmptyAndHugeOnesAreValid) {
  EXPECT_EQ(span_bytes(parse_problem("gemm m=4 n=6 k=0 dtype=f16").tensors(0)), 0);
  EXPECT_EQ(traffic_bytes_of(parse_problem("gemm m=4 n=0 k=8 dtype=f16")), 0);
  EXPECT_EQ(footprint_bytes_of(parse_problem("gemm batch=0 m=2147483647 n=2147483647 k=1 dtype=f64")), 0);
  EXPECT_EQ(span_bytes(output_of(parse_problem("gemm m=2147483647 n=1024 k=1 dtype=f64"))), 2147483647LL * 8192);
}

TEST(Problem, RefusesBadLinesByName) {
  for (const auto& [line, message] : TextPairs{
           {" ", "is empty"},
           {"m=4 n=4", "operation first"},
           {"matmul m=4", "unknown operation 'matmul'"},
           {"custom n=1", "a custom problem needs kernel=NAME"},
           {"gemm m=4 n=4 dtype=f16", "k is missing"},
           {"gemm m=-4", "m is negative"},
           {"gemm m=4.5", "not a whole number"},
           {"gemm m=2147483648", "at most 2147483647"},
           {"gemm m=99999999999999999999", "m is too large"},
           {"gemm m = 4", "no spaces around the ="},
           {"gemm m=", "m has no value"},
           {"gemm m=4 M=4", "m is given twice"},
           {"gemm name='x", "never closed"},
           {"gemm name=\xFF", "UTF-8"},
           {"gemm batch=2147483647 m=2147483647 n=2147483647 k=2147483647 dtype=f64", "a is too large"},
       }) {
    EXPECT_THAT(refusal_of([&input = line] { parse_problem(input); }), HasSubstr(message)) << line;
  }
}

TEST(Problem, RefusesBadTypesAndLayoutsByName) {
  for (const auto& [words, message] : TextPairs{
           {"", "dtype is missing"},
           {"dtpye=f16", "did you mean 'dtype'?"},
           {"dtype=f16 a.stride=8x1", "did you mean 'a.strides'?"},
           {"dtype=f16 c.dtype=f32", "no tensor 'c'"},
           {"dtype=f16 a.offset=1 A.offset=1", "a.offset is given twice"},
           {"dtype=f17", "unknown type 'f17'"},
           {"dtype=tf32", "dtype=f32 math=tf32"},
           {"dtype=e4m3", "d.dtype=bf16"},
           {"dtype=i32", "cannot multiply i32"},
           {"dtype=f16 b.dtype=bf16", "a is f16 and b is bf16"},
           {"dtype=f16 math=tf32", "for f32 operands"},
           {"dtype=f32 math=fast", "unknown math"},
           {"dtype=f16 b=T", "unknown layout"},
           {"dtype=f16 b=col b.strides=6x1", "contradicts"},
           {"dtype=f16 a.strides=8", "one stride for each axis"},
           {"dtype=f16 a.strides=-8x1", "a stride in a.strides is negative"},
           {"dtype=f16 a.strides=9223372036854775807x1", "reduce its strides"},
           {"dtype=f16 a.offset=-1", "a.offset is negative"},
           {"dtype=f16 d.strides=5x1", "raise the stride 5 to at least 6"},
           {"dtype=f16 d.strides=0x1", "overlap"},
           {"dtype=f16 workspace=1MB", "KiB, MiB or GiB"},
       }) {
    EXPECT_THAT(refusal_of([&input = words] { small_gemm(input); }), HasSubstr(message)) << words;
  }
}

TEST(Problem, RefusesBadEpiloguesByName) {
  for (const auto& [words, message] : TextPairs{
           {"epilogue=acc + c", "put quotes around"},
           {"epilogue=acc+bias[k]", "no coordinate 'k'; use one of i, j\n  acc+bias[k]\n      ^"},
           {"epilogue=acc+z", "no coordinate 'z'"},
           {"epilogue=x[i]+x[j]", "x has shape [6] here and [4] before"},
           {"epilogue=x[i,i]", "indexed by i twice"},
           {"epilogue=acc+b[j]", "cannot read the operand b"},
           {"epilogue=acc+d", "inplace=c"},
           {"epilogue=acc[i]", "write it bare"},
           {"epilogue=alpha[j]", "takes no index"},
           {"epilogue=relu", "relu is a function"},
           {"epilogue=stream", "argument of every launch"},
           {"epilogue=p+q+r+s+t+u+v+w+p+x", "8 different tensor elements"},
           {"epilogue=p+q+r+s+t+u+v+alpha+beta scalars=p,q,r,s,t,u,v", "8 different scalars"},
           {"epilogue=acc*gain scalars=gian", "no expression uses the scalar 'gian'"},
           {"epilogue=acc*i scalars=i", "i is a coordinate"},
           {"epilogue=acc*g scalars=g=2", "cannot name a scalar"},
           {"inplace=a", "names no tensor of the epilogue"},
           {"epilogue=c[j] inplace=c", "read only as c[i,j]"},
           {"epilogue=c inplace=c c.dtype=f32", "c.dtype differs"},
           {"epilogue=c inplace=c c.strides=1x4", "c.strides differs"},
           {"epilogue=c inplace=c c.offset=1", "c.offset differs"},
       }) {
    EXPECT_THAT(refusal_of([&input = words] { small_gemm("dtype=f16 " + input); }), HasSubstr(message)) << words;
  }
}

}  // namespace
}  // namespace warptune
