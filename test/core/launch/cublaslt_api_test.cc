// Holds warptune's own declaration of cuBLASLt against NVIDIA's.
#include "core/launch/vendor/cublaslt_api.h"

#include <gtest/gtest.h>

#include "test/declares.h"

// NVIDIA's wheels have the first of these without the second, which it needs.
#if __has_include(<cublasLt.h>) && __has_include(<crt/host_defines.h>)
#include <cublasLt.h>

namespace warptune::launch::lt {
namespace {

TEST(CublasLtApi, StatusesAndTypes) {
  EXPECT_EQ(kSuccess, CUBLAS_STATUS_SUCCESS);
  EXPECT_EQ(kAllocFailed, CUBLAS_STATUS_ALLOC_FAILED);
  EXPECT_EQ(kF16, CUDA_R_16F);
  EXPECT_EQ(kBf16, CUDA_R_16BF);
  EXPECT_EQ(kF32, CUDA_R_32F);
  EXPECT_EQ(kF64, CUDA_R_64F);
  EXPECT_EQ(kE4m3, CUDA_R_8F_E4M3);
  EXPECT_EQ(kE5m2, CUDA_R_8F_E5M2);
  EXPECT_EQ(kI8, CUDA_R_8I);
  EXPECT_EQ(kI32, CUDA_R_32I);
  EXPECT_EQ(kI64, CUDA_R_64I);
  EXPECT_EQ(kCompute32F, CUBLAS_COMPUTE_32F);
  EXPECT_EQ(kCompute64F, CUBLAS_COMPUTE_64F);
  EXPECT_EQ(kCompute32I, CUBLAS_COMPUTE_32I);
  EXPECT_EQ(kComputeTf32, CUBLAS_COMPUTE_32F_FAST_TF32);
}

TEST(CublasLtApi, Attributes) {
  EXPECT_EQ(kLayoutBatchCount, CUBLASLT_MATRIX_LAYOUT_BATCH_COUNT);
  EXPECT_EQ(kLayoutBatchStride, CUBLASLT_MATRIX_LAYOUT_STRIDED_BATCH_OFFSET);
  EXPECT_EQ(kTransposeA, CUBLASLT_MATMUL_DESC_TRANSA);
  EXPECT_EQ(kTransposeB, CUBLASLT_MATMUL_DESC_TRANSB);
  EXPECT_EQ(kEpilogue, CUBLASLT_MATMUL_DESC_EPILOGUE);
  EXPECT_EQ(kBiasPointer, CUBLASLT_MATMUL_DESC_BIAS_POINTER);
  EXPECT_EQ(kMaxWorkspace, CUBLASLT_MATMUL_PREF_MAX_WORKSPACE_BYTES);
  EXPECT_EQ(kReductionMask, CUBLASLT_MATMUL_PREF_REDUCTION_SCHEME_MASK);
  EXPECT_EQ(kAlignmentA, CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_A_BYTES);
  EXPECT_EQ(kAlignmentA + 1, CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_B_BYTES);
  EXPECT_EQ(kAlignmentA + 2, CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_C_BYTES);
  EXPECT_EQ(kAlignmentA + 3, CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_D_BYTES);
  EXPECT_EQ(kReduceInComputeType, CUBLASLT_REDUCTION_SCHEME_COMPUTE_TYPE);
  EXPECT_EQ(kAlgorithmId, CUBLASLT_ALGO_CONFIG_ID);
  EXPECT_EQ(kFirstShortAttribute, CUBLASLT_ALGO_CONFIG_INNER_SHAPE_ID);
  EXPECT_EQ(kAttributeCount - 1, CUBLASLT_ALGO_CONFIG_CLUSTER_SHAPE_ID);
}

#if CUBLAS_VERSION >= 120900
TEST(CublasLtApi, BlockScales) {
  EXPECT_EQ(kScalePointerA, CUBLASLT_MATMUL_DESC_A_SCALE_POINTER);
  EXPECT_EQ(kScalePointerA + 1, CUBLASLT_MATMUL_DESC_B_SCALE_POINTER);
  EXPECT_EQ(kScaleModeA, CUBLASLT_MATMUL_DESC_A_SCALE_MODE);
  EXPECT_EQ(kScaleModeA + 1, CUBLASLT_MATMUL_DESC_B_SCALE_MODE);
  EXPECT_EQ(kScaleForEach128, CUBLASLT_MATMUL_MATRIX_SCALE_VEC128_32F);
}
#endif

TEST(CublasLtApi, Structures) {
  EXPECT_EQ(sizeof(Status), sizeof(cublasStatus_t));
  EXPECT_EQ(sizeof(Algorithm), sizeof(cublasLtMatmulAlgo_t));
  EXPECT_EQ(alignof(Algorithm), alignof(cublasLtMatmulAlgo_t));
  EXPECT_EQ(sizeof(HeuristicResult), sizeof(cublasLtMatmulHeuristicResult_t));
  EXPECT_EQ(offsetof(HeuristicResult, algorithm), offsetof(cublasLtMatmulHeuristicResult_t, algo));
  EXPECT_EQ(offsetof(HeuristicResult, workspace_bytes), offsetof(cublasLtMatmulHeuristicResult_t, workspaceSize));
  EXPECT_EQ(offsetof(HeuristicResult, status), offsetof(cublasLtMatmulHeuristicResult_t, state));
}

TEST(CublasLtApi, Functions) {
  EXPECT_DECLARES(GetVersion, cublasLtGetVersion);
  EXPECT_DECLARES(GetStatusName, cublasLtGetStatusName);
  EXPECT_DECLARES(Create, cublasLtCreate);
  EXPECT_DECLARES(Create, cublasLtMatmulPreferenceCreate);
  EXPECT_DECLARES(Destroy, cublasLtMatmulDescDestroy);
  EXPECT_DECLARES(SetAttribute, cublasLtMatmulDescSetAttribute);
  EXPECT_DECLARES(SetAttribute, cublasLtMatrixLayoutSetAttribute);
  EXPECT_DECLARES(SetAttribute, cublasLtMatmulPreferenceSetAttribute);
  EXPECT_DECLARES(SetAttribute, cublasLtMatmulAlgoConfigSetAttribute);
  EXPECT_DECLARES(DescCreate, cublasLtMatmulDescCreate);
  EXPECT_DECLARES(LayoutCreate, cublasLtMatrixLayoutCreate);
  EXPECT_DECLARES(AlgoInit, cublasLtMatmulAlgoInit);
  EXPECT_DECLARES(AlgoGetAttribute, cublasLtMatmulAlgoConfigGetAttribute);
  EXPECT_DECLARES(GetHeuristic, cublasLtMatmulAlgoGetHeuristic);
  EXPECT_DECLARES(Matmul, cublasLtMatmul);
}

}  // namespace
}  // namespace warptune::launch::lt

#else

TEST(CublasLtApi, MatchesTheHeader) { GTEST_SKIP() << "it needs the CUDA toolkit's cublasLt.h"; }

#endif
