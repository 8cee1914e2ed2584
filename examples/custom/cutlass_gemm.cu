// d = a * b^T with a causal mask, in CUTLASS 3 for Hopper. The mask is an epilogue that knows the output's coordinates.
#include <cutlass/epilogue/collective/collective_builder.hpp>
#include <cutlass/gemm/collective/collective_builder.hpp>
#include <cutlass/gemm/kernel/gemm_universal.hpp>
// The adapter needs the kernel's header first.
#include <cutlass/gemm/device/gemm_universal_adapter.h>

#include <cutlass/util/packed_stride.hpp>

using namespace cute;
namespace epilogue = cutlass::epilogue;
namespace gemm = cutlass::gemm;

/// A node of CUTLASS's epilogue tree that keeps a sum where column <= row, and gives zero elsewhere.
struct CausalMask : epilogue::fusion::Sm90VisitorImpl<> {
  using Sm90VisitorImpl<>::Sm90VisitorImpl;

  template <class Coordinates>
  struct Callbacks : epilogue::fusion::EmptyConsumerStoreCallbacks {
    Coordinates coordinates;  ///< This thread's (row, column) pairs, by element and by piece of the tile.

    template <class Sum, int kCount>
    CUTLASS_DEVICE cutlass::Array<Sum, kCount> visit(cutlass::Array<Sum, kCount> sums, int fragment, int piece_m, int piece_n) {
      const auto piece = coordinates(_, _, _, piece_m, piece_n);
      CUTLASS_PRAGMA_UNROLL
      for (int i = 0; i < kCount; ++i) {
        const auto at = piece(fragment * kCount + i);
        if (get<1>(at) > get<0>(at)) sums[i] = 0;
      }
      return sums;
    }
  };

  template <bool kReferenceSource, class... Types>
  CUTLASS_DEVICE auto get_consumer_store_callbacks(const epilogue::fusion::ConsumerStoreArgs<Types...>& args) {
    const auto all = make_identity_tensor(select<0, 1, 3>(args.problem_shape_mnkl));
    const auto own = epilogue::fusion::sm90_partition_for_epilogue<kReferenceSource>(
        all, args.tile_shape_mnk, args.tile_coord_mnkl, args.epi_tile, args.tiled_copy, args.thread_idx);
    return Callbacks<remove_const_t<decltype(own)>>{{}, own};
  }
};

using Element = cutlass::bfloat16_t;
using Round = epilogue::fusion::Sm90Compute<epilogue::thread::Identity, Element, float, cutlass::FloatRoundStyle::round_to_nearest>;
using TileShape = Shape<Int<TILE_ROWS>, Int<TILE_COLUMNS>, _64>;
using ClusterShape = Shape<Int<CLUSTER_ROWS>, _1, _1>;
using RowMajor = cutlass::layout::RowMajor;

using Epilogue = epilogue::collective::CollectiveBuilder<
    cutlass::arch::Sm90, cutlass::arch::OpClassTensorOp, TileShape, ClusterShape, epilogue::collective::EpilogueTileAuto,
    float, float, void, RowMajor, 8, Element, RowMajor, 8, epilogue::TmaWarpSpecializedCooperative,
    epilogue::fusion::Sm90EVT<Round, CausalMask>>::CollectiveOp;

using Mainloop = gemm::collective::CollectiveBuilder<
    cutlass::arch::Sm90, cutlass::arch::OpClassTensorOp, Element, RowMajor, 8, Element, cutlass::layout::ColumnMajor, 8, float,
    TileShape, ClusterShape, gemm::collective::StageCount<STAGE_COUNT>, gemm::KernelTmaWarpSpecializedCooperative>::CollectiveOp;

using Kernel = gemm::kernel::GemmUniversal<Shape<int, int, int, int>, Mainloop, Epilogue>;

cutlass::Status causal_gemm(const Element* a, const Element* b, Element* d, int m, int n, int k, int multiprocessors, cudaStream_t stream) {
  using Gemm = gemm::device::GemmUniversalAdapter<Kernel>;
  const auto d_strides = cutlass::make_cute_packed_stride(Kernel::StrideD{}, {m, n, 1});
  Gemm::Arguments arguments{gemm::GemmUniversalMode::kGemm,
                            {m, n, k, 1},
                            {a, cutlass::make_cute_packed_stride(Kernel::StrideA{}, {m, k, 1}), b,
                             cutlass::make_cute_packed_stride(Kernel::StrideB{}, {n, k, 1})},
                            {{}, nullptr, d_strides, d, d_strides}};
  arguments.hw_info.sm_count = multiprocessors;
  const cutlass::Status status = Gemm::can_implement(arguments);
  return status == cutlass::Status::kSuccess ? Gemm().run(arguments, nullptr, stream) : status;
}
