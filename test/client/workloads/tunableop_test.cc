#include "test/client/workloads/reading.h"

namespace warptune::workloads {
namespace {

TEST(TunableOp, EachKindOfRecord) {
  const std::string scaled = "gemm m=5 n=6 k=8 dtype=e4m3 d.dtype=f16 b=col";
  EXPECT_EQ(
      lines_of("Validator,PT_VERSION,2.9.1\n"
               "GemmTunableOp_Half_TN,tn_30_24_10_ld_10_16_30,Default,inf,m: 30, n: 24\n"
               "GemmTunableOp_tf32_NT,nt_30_24_10\n"
               "GemmAndBiasTunableOp_BFloat16_TN,tn_30_1_10_ld_10_999_1\n"
               "GemmAndBiasTunableOp_BFloat16_TN,tn_30_1_10_ld_10_1_30\n"
               "GemmStridedBatchedTunableOp_float_TN,tn_6_5_8_B_4_ld_10_32_6\n"
               "ScaledGemmTunableOp_Float8_e4m3fn_Float8_e5m2_Half_TN,tn_6_5_8_ld_8_8_6_rw_1_bias_None\n"
               "ScaledGemmTunableOp_Float8_e4m3fn_Float8_e4m3fn_Half_TN,tn_6_5_8_ld_8_8_6_rw_0_bias_Half\n"),
      canonical({"gemm m=24 n=30 k=10 dtype=f16 a.strides=16x1 b=col", "gemm m=24 n=30 k=10 dtype=f32 math=tf32 a=col",
                 "gemm m=1 n=30 k=10 dtype=bf16 b=col epilogue=acc+bias[j]",
                 "gemm batch=4 m=5 n=6 k=8 dtype=f32 a.strides=8x32x1 b.strides=60x1x10",
                 scaled + " a.dtype=e5m2 epilogue=acc*row[i]*col[j]",
                 scaled + " bias.dtype=f16 epilogue=acc*a_scale[]*b_scale[]+bias[j]"}));
}

TEST(TunableOp, ReportsWhatItCannotUse) {
  expect_skipped("Validator;X;1\nGemmTunableOp_c10::complex<float>_NN;nn_1_2_3\n", 2, "complex");
  expect_skipped("ScaledGemmTunableOp_Float8_e4m3fnuz_Float8_e4m3fnuz_Half_TN,tn_1_2_3", 1, "fnuz");
  expect_skipped("GemmTunableOp_Half_TN,taT_m1_n2_k3_bias1_dev0", 1, "not in the form");
  expect_skipped("GemmTunableOp_Half_TN,tn_8_8_8_ld_8_8", 1, "not in the form");
  expect_skipped("GemmTunableOp_Half_TN,nn_8_8_8", 1, "transposes");
  expect_skipped("GemmTunableOp_Half_TN,tn_8_8_8_ld_4_8_8", 1, "lda is 4");
}

}  // namespace
}  // namespace warptune::workloads
