#include "test/client/workloads/reading.h"

namespace warptune::workloads {
namespace {

const std::string kCutlassGemm = "tag,Problem,OperationKind,m,n,k,A,B,C,D,alpha,beta,batch_count\nx,1,";
const std::string kCutlassConv =
    "conv_kind,n,h,w,c,k,r,s,p,q,g,pad_h,pad_w,stride_h,stride_w,dilation_h,dilation_w,Activation,Filter,Output,"
    "conv_mode\ndgrad,16,40,60,96,192,3,3,20,30,1,1,1,2,2,1,1,f32:nhwc,f16:nhwc,f16:nhwc,cross\n";

TEST(CutlassCsv, TheOutputsLayoutDecidesWhetherTheOperandsSwap) {
  EXPECT_EQ(lines_of(kCutlassGemm + "gemm,2,3,5,e4m3:row,e5m2:column,void:column,f16:column,1,1,1"),
            canonical({"gemm m=3 n=2 k=5 dtype=e4m3 a.dtype=e5m2 d.dtype=f16 b=col"}));
  EXPECT_EQ(lines_of(kCutlassGemm + "gemm,2,3,5,s8:column,s8:row,s32:row,s32:row,2,0.5,7"),
            canonical({"gemm batch=7 m=2 n=3 k=5 dtype=i8 d.dtype=i32 c.dtype=i32 a=col epilogue=alpha*acc+beta*c"}));
  EXPECT_EQ(lines_of("CSV Results:\n\nOperationKind,m,n,k,A,B,C\ngemm,2,3,5,tf32:column,tf32:row,f32:column"),
            canonical({"gemm m=3 n=2 k=5 dtype=f32 math=tf32 a=col"}));
}

TEST(CutlassCsv, Convolutions) {
  EXPECT_EQ(lines_of(kCutlassConv),
            canonical({"conv n=16 c=96 k=192 size=40x60 filter=3 stride=2 pad=1 dtype=f16 x.dtype=f32 pass=dgrad"}));
}

TEST(CutlassCsv, ReportsWhatItCannotUse) {
  expect_skipped(kCutlassGemm + "spgemm,2,3,5,f16:row,f16:row,f16:row,f16:row,1,0,1", 2, "spgemm");
  expect_skipped(kCutlassGemm + "gemm,2,3,5,s4:row,s4:row,s32:row,s32:row,1,0,1", 2, "s4");
  expect_skipped(kCutlassGemm + "gemm,2,3,5,s8:nk32,s8:row,s32:row,s32:row,1,0,1", 2, "nk32");
  expect_skipped(replaced(kCutlassConv, "20,30", "20,29"), 2, "q is 29");
  expect_skipped(replaced(kCutlassConv, "cross", "conv"), 2, "flip");
}

}  // namespace
}  // namespace warptune::workloads
