"""`tune_kernel` on a real GPU. In each kernel, MODE 0 is right and the other modes are wrong."""

import math
import runpy
from pathlib import Path

import pytest

import warptune

torch = pytest.importorskip("torch", reason="PyTorch is not installed")
numpy = pytest.importorskip("numpy", reason="NumPy is not installed")
pytestmark = pytest.mark.skipif(not torch.cuda.is_available(), reason="there is no GPU")
needs_hopper = pytest.mark.skipif(
    torch.cuda.is_available() and torch.cuda.get_device_capability() < (9, 0), reason="it needs a Hopper GPU"
)

ROOT = Path(__file__).resolve().parents[2]

SCALE = """
__global__ void scale(float* y, const float* x, float alpha, int n) {
  const int i = blockIdx.x * BLOCK + threadIdx.x;
  if (i < (MODE == 1 ? n - 1 : n)) y[i] = (MODE == 2 ? 2 : alpha) * x[MODE == 3 ? 0 : i];
}
__global__ void plainly(float* y, const float* x, float alpha, int n) {
  for (int i = threadIdx.x; i < n; i += blockDim.x) y[i] = alpha * x[i];
}
"""


@pytest.fixture(scope="module", autouse=True)
def _one_server(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("WARPTUNE_DB", str(tmp_path_factory.mktemp("tune_kernel") / "results.db"))
        patch.delenv("WARPTUNE_SERVER", raising=False)
        yield


def randn(*shape, **options):
    return torch.randn(shape, device="cuda", **options)


def tune_scale(x, modes=(0,), blocks=(256,), y=None, **options):
    return warptune.tune_kernel(
        SCALE,
        "scale",
        arguments={"y": torch.zeros_like(x) if y is None else y, "x": x, "alpha": 2, "n": len(x)},
        parameters={"MODE": modes, "BLOCK": blocks},
        grid="ceil_div(n, BLOCK)",
        block="BLOCK",
        **{"reference": lambda x, alpha: alpha * x} | options,
    )


def reasons(launch):
    return {row["MODE"]: row["reason"] for row in launch.trials if row["failure"]}


def test_the_winner_launches_and_is_found_again():
    x, y = randn(2, 10000)
    before = y.clone()
    launch = tune_scale(x, blocks=[64, 256, 2048], y=y)
    assert y.equal(before)
    assert (launch.checked, launch.result.reference, launch.result.tried) == (True, "function", 3)
    assert [row["failure"] for row in launch.trials] == [None, None, "launch"]
    best = launch.trials[0]
    assert launch.parameters == {"MODE": 0, "BLOCK": best["BLOCK"]}
    assert 0 < best["low_us"] <= best["time_us"] <= best["high_us"]

    launch(y=y, x=x, alpha=-0.5)
    assert y.equal(-0.5 * x)
    launch(y=y, x=x, alpha=3, n=10000)
    assert y.equal(3 * x)
    with pytest.raises(warptune.InvalidArgumentError, match="tuned for n=10000"):
        launch(y=y, x=x, alpha=3, n=5)

    again = tune_scale(randn(10000), blocks=[64, 256, 2048])
    assert again.result.tried <= 1
    assert (again.parameters, len(again.trials)) == (launch.parameters, 3)


@pytest.mark.parametrize(
    "reference",
    [lambda x, alpha: alpha * x, {"y": "alpha * x"}, {"kernel": "plainly", "grid": 1, "block": 256}],
    ids=["function", "expression", "kernel"],
)
def test_faults_that_the_samples_hide_are_found(reference):
    x = torch.ones(1000, device="cuda")
    with pytest.raises(warptune.FailedPreconditionError, match="all 3 candidates failed"):
        tune_scale(x, modes=[1, 2, 3], y=2 * x, reference=reference, outputs=["y"])
    launch = tune_scale(x, y=2 * x, reference=reference, outputs=["y"])
    assert (launch.checked, [row["MODE"] for row in launch.trials]) == (True, [0])


def test_wrong_configurations_are_named_and_warned_of():
    x = randn(2000)
    with pytest.warns(UserWarning, match="2 of the 3 configurations of scale are faulty"):
        launch = tune_scale(x, modes=[1, 3, 0], reference={"y": 2 * x})
    assert (launch.parameters["MODE"], launch.result.reference) == (0, "data")
    assert "left 1 of the 2000 elements of y unwritten" in reasons(launch)[1]
    assert "elements are wrong" in reasons(launch)[3]
    with pytest.raises(warptune.FailedPreconditionError, match=r"pass inout=\['y'\]"):
        tune_scale(x, modes=[1])


def test_constant_data_that_cannot_vary_is_warned_of():
    x = torch.ones(300, device="cuda")
    with pytest.warns(UserWarning, match="every array that scale reads is constant"):
        tune_scale(x, modes=[3], reference=lambda: 2 * x)
    x = randn(300)
    with pytest.raises(warptune.FailedPreconditionError, match="299 of 300 elements are wrong"):
        tune_scale(x, modes=[3], reference=lambda: 2 * x)


def test_numpy_arrays_a_template_and_a_constant_array():
    source = """
        __constant__ double taps[8];
        template <class T> __global__ void smooth(T* y, T* x, T* same_taps, int n) {
          const int i = blockIdx.x * block_size_x + threadIdx.x;
          if (i < n) y[i] = taps[0] * x[i] + taps[1] * x[i + 1] + taps[2] * x[i + 2];
        }"""
    x, taps = numpy.random.default_rng(0).random(502), numpy.array([0.2, 0.5, 0.3])
    arguments = {"y": numpy.zeros(500), "x": x, "weights": taps, "n": numpy.int32(500)}
    launch = warptune.tune_kernel(
        source,
        "smooth<double>",
        arguments=arguments | {"taps": {"data": taps, "symbol": True}},
        parameters={"block_size_x": [64, 128]},
        grid="ceil_div(n, block_size_x)",
        block="block_size_x",
        reference=lambda x, weights: {"y": numpy.correlate(x, weights)},
    )
    assert launch.result.failed == 0
    y, on_gpu, weights = (torch.tensor(each, device="cuda") for each in (numpy.zeros(500), x, taps))
    launch(y=y, x=on_gpu, weights=weights, taps=weights)
    numpy.testing.assert_allclose(y.cpu().numpy(), numpy.correlate(x, taps), rtol=1e-12)


def test_a_struct_with_padding_and_an_integer_at_launch():
    source = """
        struct Terms { char small; double wide; short tail; };
        struct View { float* y; int count; Terms terms; const float* x; float floor; };
        __global__ void add(char first, View v) {
          const int i = threadIdx.x;
          if (i < (MODE == 1 ? max(v.count, 1) : v.count))
            v.y[i] = fmaxf(v.x[i], v.floor) + first + v.terms.small + v.terms.wide + v.terms.tail;
        }"""
    x, y = randn(2, 64)

    def reference(x, y, wide, count):
        y[:count] = x[:count] - 3 + 2 + wide + 70
        return y

    terms = {"small": numpy.int8(2), "wide": numpy.float64(0.25), "tail": {"value": 70, "type": "i16"}}
    fields = {"y": y, "count": {"value": 40, "range": [0, 64]}, "terms": {"fields": terms}, "x": x, "floor": -math.inf}

    def tune(mode):
        arguments, space = {"first": -3, "view": {"fields": fields}}, {"MODE": [mode]}
        options = {"grid": 1, "block": 64, "reference": reference, "outputs": ["y"]}
        return warptune.tune_kernel(source, "add", arguments=arguments, parameters=space, **options)

    with pytest.raises(warptune.FailedPreconditionError, match="count=0"):
        tune(1)
    launch, wanted = tune(0), reference(x, y.clone(), 8.0, 17)
    launch(y=y, x=x, wide=8.0, count=17, floor=-math.inf)
    torch.testing.assert_close(y, wanted)
    with pytest.raises(warptune.InvalidArgumentError, match="from 0 to 64"):
        launch(y=y, x=x, wide=8.0, count=65)


def test_views_keep_their_strides_and_their_gaps():
    source = """
        __global__ void twice(float* y, const float* x, int y_row, int x_column) {
          y[blockIdx.x * y_row + threadIdx.x] = 2 * x[blockIdx.x + threadIdx.x * x_column];
          if (MODE == 1) y[blockDim.x] = 0;
        }"""
    whole, x = torch.zeros(8, 24, device="cuda"), randn(20, 12)[:, :8].T
    arguments = {"y": whole[:, :20], "x": x, "y_row": 24, "x_column": 12}
    options = {"parameters": {"MODE": [1, 0]}, "grid": "y_0", "block": "y_1", "reference": lambda x: 2 * x}
    with pytest.warns(UserWarning, match="it wrote outside the elements of y"):
        launch = warptune.tune_kernel(source, "twice", arguments=arguments, **options)
    launch(**arguments)
    assert whole.equal(torch.nn.functional.pad(2 * x, (0, 4)))
    with pytest.raises(warptune.InvalidArgumentError, match="strides"):
        launch(**arguments | {"x": x.contiguous()})


def test_a_shape_and_a_type_that_depend_on_parameters():
    source = """
        __global__ void sums(T* y, const T* x, T* spare) {
          spare[blockIdx.x] = 0;
          for (int i = blockIdx.x; i < 64; i += parts) spare[blockIdx.x] += x[i];
          y[blockIdx.x] = spare[blockIdx.x];
        }"""
    x = torch.rand(64, device="cuda", dtype=torch.float64)
    launch = warptune.tune_kernel(
        source,
        "sums",
        arguments={"y": {"shape": "parts", "type": "T"}, "x": {"data": x, "type": "T"}, "spare": {"scratch": 64}},
        parameters={"parts": [2, 8], "T": ["float", "double"]},
        grid="parts",
        block=1,
        reference=lambda x, parts: x.view(-1, parts).sum(0),
    )
    assert (launch.result.tried, launch.result.failed) == (4, 0)
    parts, x = launch.parameters["parts"], x.to(getattr(torch, launch.parameters["T"]))
    launch(y=(y := x.new_empty(parts)), x=x)
    torch.testing.assert_close(y, x.view(-1, parts).sum(0))


@needs_hopper
def test_clusters_in_three_dimensions():
    source = """
        __global__ void shape(int* y) {
          unsigned x_blocks, y_blocks, z_blocks;
          asm("mov.u32 %0, %%cluster_nctaid.x; mov.u32 %1, %%cluster_nctaid.y; mov.u32 %2, %%cluster_nctaid.z;"
              : "=r"(x_blocks), "=r"(y_blocks), "=r"(z_blocks));
          y[(blockIdx.z * 4 + blockIdx.y) * 4 + blockIdx.x] = x_blocks == 1 && y_blocks == Y && z_blocks == 2;
        }"""
    y = torch.zeros(64, device="cuda", dtype=torch.int32)
    options = {"grid": [4, 4, 4], "block": 1, "cluster": [1, "Y", 2], "reference": {"y": "1"}}
    launch = warptune.tune_kernel(source, "shape", arguments={"y": y}, parameters={"Y": [1, 3, 4]}, **options)
    assert {row["Y"]: row["failure"] for row in launch.trials} == {1: None, 3: "launch", 4: None}
    launch(y=y)
    assert y.equal(torch.ones_like(y))


TILES = r"""
#include <cuda.h>
#include <cuda_fp16.h>
struct Maps { half* y; CUtensorMap tiles, flat; };

// Adds 8 rows of 64, as a swizzled tile, to the same elements as two flat boxes.
__global__ void twice(const __grid_constant__ Maps maps) {
  __shared__ alignas(1024) half tile[8][64];
  __shared__ alignas(128) half flat[512];
  __shared__ uint64_t arrival;
  const auto address = [](const void* shared) { return uint32_t(__cvta_generic_to_shared(shared)); };
  const int i = threadIdx.x, first = blockIdx.x * 512;
  if (i == 0) {
    asm volatile("mbarrier.init.shared.b64 [%0], 1; fence.proxy.async;"
                 "mbarrier.arrive.expect_tx.shared.b64 _, [%0], 2048;" ::"r"(address(&arrival)) : "memory");
    asm volatile("cp.async.bulk.tensor.2d.shared::cluster.global.mbarrier::complete_tx::bytes"
                 " [%0], [%1, {%2, %3}], [%4];"
                 ::"r"(address(tile)), "l"(&maps.tiles), "r"(0), "r"(first / 64), "r"(address(&arrival)) : "memory");
    for (int at = 0; at < 512; at += 256) {
      asm volatile("cp.async.bulk.tensor.1d.shared::cluster.global.mbarrier::complete_tx::bytes [%0], [%1, {%2}], [%3];"
                   ::"r"(address(flat + at)), "l"(&maps.flat), "r"(first + at), "r"(address(&arrival)) : "memory");
    }
  }
  __syncthreads();
  for (int is_there = 0; !is_there;) {
    asm volatile("{ .reg .pred p; mbarrier.try_wait.parity.shared.b64 p, [%1], 0; selp.b32 %0, 1, 0, p; }"
                 : "=r"(is_there) : "r"(address(&arrival)) : "memory");
  }
  maps.y[first + i] = __hadd(tile[i / 64][i % 64 ^ i / 64 * 8], flat[i]);
}
"""


@needs_hopper
def test_tensor_maps_in_a_struct_with_a_swizzle_and_a_flat_view():
    x, y = randn(20, 64, dtype=torch.float16), randn(24, 64, dtype=torch.float16)
    fields = {"y": y, "x": {"data": x, "box": [8, 64], "swizzle": "SWIZZLE"}}
    fields["flat"] = {"tensor": "x", "shape": "x_0 * x_1", "box": 256}

    def reference(x):
        return torch.nn.functional.pad(2 * x, (0, 0, 0, 4))

    options = {"parameters": {"SWIZZLE": [0, 64, 128]}, "grid": 3, "block": 512, "reference": reference, "outputs": "y"}
    with pytest.warns(UserWarning, match="1 of the 3 configurations"):
        launch = warptune.tune_kernel(TILES, "twice", arguments={"maps": {"fields": fields}}, **options)
    assert {row["SWIZZLE"]: row["failure"] for row in launch.trials} == {0: "wrong", 64: "launch", 128: None}
    other = torch.randn_like(x)
    launch(y=y, x=other)
    assert y.equal(reference(other))


@needs_hopper
def test_the_transpose_example(capsys):
    runpy.run_path(str(ROOT / "examples/custom/tma_transpose.py"), run_name="__main__")
    assert "The transpose is right" in capsys.readouterr().out
