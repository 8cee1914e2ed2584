#include "test/client/workloads/reading.h"

namespace warptune::workloads {
namespace {

const std::string kLoggedCall =
    "[2025-01-01 00:00:00][cublasLt][7][Trace][cublasLtMatmul] A=0X10 Adesc=[type=R_16BF rows=40 cols=60 ld=40] "
    "B=0X20 Bdesc=[type=R_16BF rows=40 cols=16 ld=50] C=0X30 Cdesc=[type=R_16BF rows=60 cols=16 ld=60] D=0X30 "
    "Ddesc=[type=R_16BF rows=60 cols=16 ld=60] computeDesc=[computeType=COMPUTE_32F scaleType=R_32F transa=OP_T] "
    "algo=[algoId=21 tile=MATMUL_TILE_64x64] workSpace=0X0 workSpaceSizeInBytes=0 beta=0 outOfPlace=0 stream=0X0\n";
const std::string kLoggedProblem = "gemm m=16 n=60 k=40 dtype=bf16 a.strides=50x1 b=col";

std::string logged_with(const std::string& attributes) { return replaced(kLoggedCall, "OP_T", "OP_T " + attributes); }

TEST(CublasLtLog, CountsTraceLinesAmongOtherOutput) {
  const std::string log = "step=1 isn't done\n" + kLoggedCall + replaced(kLoggedCall, "Trace", "Api") + "50%|" +
                          replaced(kLoggedCall, "LtMatmul", "LtTSTMatmul") + replaced(kLoggedCall, " B=", "\n  B=");
  EXPECT_EQ(lines_of(log), canonical({kLoggedProblem + " count=3"}));
  EXPECT_EQ(remarks_of(log), "");
  expect_refused(replaced(kLoggedCall, "Trace", "Api"), "CUBLASLT_LOG_LEVEL=2");
}

TEST(CublasLtLog, Epilogues) {
  EXPECT_EQ(lines_of(replaced(logged_with("epilogue=EPILOGUE_GELU_BIAS"), "beta=0", "beta=?")),
            canonical({kLoggedProblem + " epilogue=gelu_tanh(acc+beta*c+bias[j]) count=1"}));
  EXPECT_EQ(lines_of(replaced(replaced(kLoggedCall, "beta=0", "beta=1"), "C=0X30", "C=0X0")),
            canonical({kLoggedProblem + " count=1"}));
  const std::string scaled = logged_with("aScalePointer=0x1 bScalePointer=0x2 aScaleMode=OUTER_VEC_32F");
  EXPECT_EQ(lines_of(replaced(replaced(scaled, "16BF", "8F_E4M3"), "16BF", "8F_E5M2")),
            canonical({"gemm m=16 n=60 k=40 dtype=e4m3 a.dtype=e5m2 d.dtype=bf16 a.strides=50x1 b=col "
                       "epilogue=acc*a_scale[]*col[j] count=1"}));
}

TEST(CublasLtLog, BatchesAndRowOrder) {
  std::string call = replaced(kLoggedCall, "ld=40", "ld=64 order=ORDER_ROW batchCount=3 stridedBatchOffset=0");
  call = replaced(call, "ld=50", "ld=50 batchCount=3 stridedBatchOffset=800");
  call = replaced(call, "ld=60] compute", "ld=60 batchCount=3 stridedBatchOffset=960] compute");
  EXPECT_EQ(lines_of(call),
            canonical({"gemm batch=3 m=16 n=60 k=40 dtype=bf16 a.strides=800x50x1 b.strides=0x64x1 count=1"}));
}

TEST(CublasLtLog, ReportsWhatItCannotUse) {
  expect_skipped(kLoggedCall + logged_with("aScaleMode=VEC32_UE8M0"), 2, "block by block");
  expect_skipped(logged_with("epilogue=EPILOGUE_DGELU"), 1, "epilogue_dgelu");
  expect_skipped(replaced(kLoggedCall, "R_16BF", "R_4F_E2M1"), 1, "r_4f_e2m1");
  expect_skipped(replaced(kLoggedCall, "ld=40", "ld=40 planeOffset=8"), 1, "planeoffset");
  expect_skipped(replaced(kLoggedCall, "OP_T", "OP_N"), 1, "does not give");
  for (size_t length = kLoggedCall.find(" A="); length < kLoggedCall.find("beta="); ++length) {
    expect_skipped(kLoggedCall.substr(0, length), 1, "cut short");
  }
}

}  // namespace
}  // namespace warptune::workloads
