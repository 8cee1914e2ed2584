// Looks up a linear layer's product, launches it, and checks the result against the CPU.
//
// usage: example_gemm [SERVER]
#include <warptune/client.h>

#include <bit>
#include <cmath>
#include <cstdint>
#include <iostream>
#include <random>
#include <vector>

#include "driver.h"

namespace {

constexpr const char* kProblem = "gemm m=16 n=4096 k=4096 dtype=bf16 b=col";
constexpr int64_t kM = 16;
constexpr int64_t kN = 4096;
constexpr int64_t kK = 4096;

using Matrix = std::vector<uint16_t>;  // Of bf16, which is the upper half of a float.

float to_float(uint16_t bf16) { return std::bit_cast<float>(uint32_t{bf16} << 16); }

Matrix random_matrix(int64_t rows, int64_t columns, unsigned seed) {
  std::mt19937 engine(seed);
  std::uniform_real_distribution<float> uniform(-1, 1);
  Matrix matrix(rows * columns);
  for (uint16_t& value : matrix) value = std::bit_cast<uint32_t>(uniform(engine)) >> 16;
  return matrix;
}

void* upload(const Matrix& matrix) {
  CUdeviceptr address = 0;
  DRIVER(cuMemAlloc, &address, matrix.size() * sizeof(uint16_t));
  DRIVER(cuMemcpyHtoD, address, matrix.data(), matrix.size() * sizeof(uint16_t));
  return std::bit_cast<void*>(address);
}

int64_t count_wrong(const Matrix& x, const Matrix& w, const Matrix& y) {
  int64_t wrong = 0;
  for (int64_t i = 0; i < kM; ++i) {
    for (int64_t j = 0; j < kN; ++j) {
      double sum = 0;
      for (int64_t k = 0; k < kK; ++k) sum += to_float(x[i * kK + k]) * to_float(w[j * kK + k]);
      const bool close = std::abs(to_float(y[i * kN + j]) - sum) <= 0.01 * (1 + std::abs(sum));
      wrong += close ? 0 : 1;
    }
  }
  return wrong;
}

int run(const char* server) {
  const warptune::Client client({.address = server});
  const warptune::Launch launch = client.lookup(kProblem);
  std::cout << launch.info().problem << ": " << launch.info().family << " " << launch.info().config << "\n";

  CUdevice device = 0;
  CUcontext context = nullptr;
  DRIVER(cuInit, 0);
  DRIVER(cuDeviceGet, &device, 0);
  DRIVER(cuDevicePrimaryCtxRetain, &context, device);
  DRIVER(cuCtxSetCurrent, context);

  // y = x wᵀ, with the weight stored [n, k]. As b[k, n] it is column-major.
  const Matrix x = random_matrix(kM, kK, 1);
  const Matrix w = random_matrix(kN, kK, 2);
  Matrix y(kM * kN);
  constexpr auto kBf16 = warptune::DataType::kBf16;
  const warptune::Tensor a{.data = upload(x), .dtype = kBf16, .shape = {kM, kK}};
  const warptune::Tensor b{.data = upload(w), .dtype = kBf16, .shape = {kK, kN}, .strides = {1, kK}};
  const warptune::Tensor d{.data = upload(y), .dtype = kBf16, .shape = {kM, kN}};

  launch({{"a", a}, {"b", b}, {"d", d}});  // On the default stream, which the copy below waits for.

  DRIVER(cuMemcpyDtoH, y.data(), std::bit_cast<CUdeviceptr>(d.data), y.size() * sizeof(uint16_t));
  const int64_t wrong = count_wrong(x, w, y);
  std::cout << (wrong == 0 ? "correct: " : "WRONG: ") << wrong << " of " << y.size() << " elements differ\n";
  return wrong == 0 ? 0 : 1;
}

}  // namespace

int main(int argc, char** argv) {
  try {
    return run(argc > 1 ? argv[1] : "");
  } catch (const std::exception& error) {
    std::cerr << "example_gemm: " << error.what() << "\n";
    return 1;
  }
}
