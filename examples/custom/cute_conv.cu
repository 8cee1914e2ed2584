// A 3x3 convolution in CuTe. The sliding window is only a layout, in which p and r share a stride and so do q and s.
// With that, the kernel is a plain tiled product.
#include <cute/tensor.hpp>

using namespace cute;

__global__ void __launch_bounds__(256) convolve(const float* x, const float* w, float* y, int images, int size, int channels, int filters) {
  const int out = size - 2, row = size * channels;
  const int pixels = images * out * out, depth = 9 * channels;
  const Tensor windows = make_tensor(make_gmem_ptr(x),
                                     make_shape(make_shape(out, out, images), make_shape(channels, _3{}, _3{})),
                                     make_stride(make_stride(channels, row, size * row), make_stride(_1{}, channels, row)));
  const Tensor weights = make_tensor(make_gmem_ptr(w), make_shape(filters, depth), LayoutRight{});
  const Tensor output = make_tensor(make_gmem_ptr(y), make_shape(pixels, filters), LayoutRight{});

  // Columns of the shared tiles are one longer than they need be, which spreads a warp's stores over the banks.
  __shared__ float left_memory[(TILE_PIXELS + 1) * TILE_DEPTH], right_memory[(TILE_FILTERS + 1) * TILE_DEPTH];
  const Tensor left = make_tensor(make_smem_ptr(left_memory), Shape<Int<TILE_PIXELS>, Int<TILE_DEPTH>>{}, Stride<_1, Int<TILE_PIXELS + 1>>{});
  const Tensor right = make_tensor(make_smem_ptr(right_memory), Shape<Int<TILE_FILTERS>, Int<TILE_DEPTH>>{}, Stride<_1, Int<TILE_FILTERS + 1>>{});

  const int first_pixel = blockIdx.x * TILE_PIXELS, first_filter = blockIdx.y * TILE_FILTERS;
  const auto load = [&](const auto& from, int first_row, int first_k, const auto& tile) {
    for (int item = threadIdx.x; item < cute::size(tile); item += blockDim.x) {
      const int r = item / TILE_DEPTH, k = item % TILE_DEPTH;
      tile(r, k) = first_row + r < cute::size<0>(from) && first_k + k < depth ? from(first_row + r, first_k + k) : 0;
    }
  };

  const Layout threads = make_layout(Shape<_16, _16>{}, LayoutRight{});
  const Tensor places = local_partition(make_identity_tensor(Shape<Int<TILE_PIXELS>, Int<TILE_FILTERS>>{}), threads, threadIdx.x);
  const Tensor own_left = local_partition(left, threads, threadIdx.x, Step<_1, X>{});
  const Tensor own_right = local_partition(right, threads, threadIdx.x, Step<X, _1>{});
  Tensor sums = make_tensor<float>(shape(places));
  clear(sums);
  for (int first_k = 0; first_k < depth; first_k += TILE_DEPTH) {
    load(windows, first_pixel, first_k, left);
    load(weights, first_filter, first_k, right);
    __syncthreads();
    gemm(own_left, own_right, sums);
    __syncthreads();
  }
  CUTE_UNROLL
  for (int i = 0; i < cute::size(sums); ++i) {
    const int pixel = first_pixel + get<0>(places(i)), filter = first_filter + get<1>(places(i));
    if (pixel < pixels && filter < filters) output(pixel, filter) = sums(i);
  }
}
