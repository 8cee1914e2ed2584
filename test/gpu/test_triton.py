"""warptune.autotune on a real GPU."""

import os
import runpy
import time
from pathlib import Path

import pytest

import warptune

torch = pytest.importorskip("torch", reason="PyTorch is not installed")
triton = pytest.importorskip("triton", reason="Triton is not installed")
tl = triton.language
pytestmark = pytest.mark.skipif(not torch.cuda.is_available(), reason="there is no GPU")

EXAMPLES = Path(__file__).resolve().parents[2] / "examples/custom"
N = 5000


@pytest.fixture(scope="module", autouse=True)
def _own_database(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("WARPTUNE_DB", str(tmp_path_factory.mktemp("warptune") / "results.db"))
        patch.setenv("WARPTUNE_CACHE", str(tmp_path_factory.mktemp("cache")))
        patch.delenv("WARPTUNE_SERVER", raising=False)
        yield


@pytest.fixture(autouse=True)
def _seed():
    torch.manual_seed(0)


def configs(*sizes):
    return [triton.Config({"BLOCK": size}) for size in sizes]


def grid(meta):
    return (triton.cdiv(N, meta["BLOCK"]),)


@triton.jit
def scale(x, y, factor, n, BLOCK: tl.constexpr):
    tl.static_assert(BLOCK != 32)
    offsets = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    inside = offsets < (n // 2 if BLOCK == 4096 else n)
    tl.store(y + offsets, factor * tl.load(x + offsets, inside), inside)


@triton.jit
def total(x, out, n, BLOCK: tl.constexpr):
    offsets = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    tl.atomic_add(out, tl.sum(tl.load(x + offsets, offsets < n, other=0)))


@pytest.mark.parametrize("example", ["triton_add.py", "triton_matmul.py"])
def test_an_example_tunes_once(example):
    for searches in (1, 0):
        names = runpy.run_path(str(EXAMPLES / example), run_name="__main__")
        results = names[example.removeprefix("triton_").removesuffix(".py")].results.values()
        assert [result.failed for result in results] == [0] * searches


def test_a_wrong_configuration_loses_although_the_output_already_holds_the_answer():
    kernel = warptune.autotune(configs(4096, 32, 128), ["n"], reference=lambda x, factor: factor * x)(scale)
    x = torch.randn(N + 1, device="cuda")[1:]
    with pytest.warns(UserWarning, match="2 of 3 configurations failed"):
        kernel[grid](x, 1.5 * x, 1.5, N)
    assert kernel.best_config.kwargs == {"BLOCK": 128}


def test_with_no_reference_half_an_output_wins_only_if_no_configuration_writes_more():
    kernel = warptune.autotune(configs(4096, 128), ["n"])(scale)
    x, y = torch.ones(2, N, device="cuda")
    with pytest.warns(UserWarning, match="1 of 2 configurations failed"):
        kernel[grid](x, y, 3.0, N)
    assert y.eq(3).all()
    warptune.autotune(configs(256, 128), ["n"])(scale)[grid](x, y, 5.0, 100)
    assert y.tolist() == [5] * 100 + [3] * (N - 100)


def test_a_kernel_that_works_in_place_runs_once_on_the_callers_data():
    kernel = warptune.autotune(configs(64, 128, 256), ["n"], restore_value=["x"], reference=lambda x: 2 * x)(scale)
    x = torch.ones(N, device="cuda", dtype=torch.bfloat16)
    kernel[grid](x, x, 2.0, N)
    assert x.eq(2).all()
    assert [result.failed for result in kernel.results.values()] == [0]


def test_reset_to_zero_and_pruning():
    pruning = {"early_config_prune": lambda all_configs, named, **_: all_configs[1:]}
    kernel = warptune.autotune(
        configs(64, 128, 256), ["n"], pruning, reset_to_zero=["out"], reference=lambda x: x.sum()
    )(total)
    x, out = torch.ones(N, device="cuda", dtype=torch.int32), torch.full((1,), 7, device="cuda", dtype=torch.int32)
    kernel[grid](x, out, n=N)
    assert out.item() == N
    assert [(result.tried, result.failed) for result in kernel.results.values()] == [(2, 0)]


@pytest.mark.filterwarnings("error::UserWarning")
def test_what_a_hook_clears_is_cleared_before_each_launch():
    hooked = [triton.Config({"BLOCK": size}, pre_hook=lambda named: named["out"].zero_()) for size in (64, 128)]
    kernel = warptune.autotune(hooked, ["n"], reference=lambda x: x.sum())(total)
    x, out = torch.rand(N, device="cuda"), torch.ones(1, device="cuda")
    for _ in range(2):
        kernel[grid](x, out, N)
        torch.testing.assert_close(out[0], x.sum(), rtol=1e-4, atol=0)
    assert outcomes(kernel) == [(0, "data")]


@triton.jit
def double_tiles(x, y, BLOCK: tl.constexpr):
    """Wrong with the largest block."""
    row = tl.program_id(0) * BLOCK
    y.store([row, 0], (3 if BLOCK == 128 else 2) * x.load([row, 0]))


def test_descriptors_get_each_configurations_block():
    from triton.tools.tensor_descriptor import TensorDescriptor

    def set_blocks(named):
        named["x"].block_shape = named["y"].block_shape = [named["BLOCK"], 64]

    hooked = [triton.Config({"BLOCK": size}, pre_hook=set_blocks) for size in (128, 16, 64)]
    kernel = warptune.autotune(hooked, [], reference=lambda x: 2 * x)(double_tiles)
    x, y = torch.randn(2, N, 64, device="cuda", dtype=torch.float16)
    with pytest.warns(UserWarning, match="1 of 3 configurations failed"):
        kernel[grid](*(TensorDescriptor.from_tensor(each, [1, 1]) for each in (x, y)))
    assert torch.equal(y, 2 * x)


def test_a_gluon_kernel_is_checked():
    if torch.cuda.get_device_capability() != (9, 0):
        pytest.skip("the kernel is for Hopper")
    import triton_gluon_cases as gluon_cases

    def reference(a, b, c):
        return {"x": a, "y": b, "z": c @ c.T}

    blocks, arguments = [triton.Config({"BLOCK": size}) for size in (64, 128)], gluon_cases.arguments("cuda")
    kernel = warptune.autotune(blocks, [], reference=reference)(gluon_cases.copies)
    with pytest.warns(UserWarning, match="1 of 2 configurations failed"):
        kernel[(1,)](**arguments)
    assert torch.equal(arguments["y"], arguments["b"])


@triton.jit
def double_each(xs, ys, n, BLOCK: tl.constexpr):
    """Wrong unless BLOCK >= n."""
    x = tl.load(xs + tl.program_id(0)).to(tl.pointer_type(tl.float32))
    y = tl.load(ys + tl.program_id(0)).to(tl.pointer_type(tl.float32))
    offsets = tl.arange(0, BLOCK)
    tl.store(y + offsets, 2 * tl.load(x + offsets, offsets < n), offsets < n)


@pytest.mark.parametrize("reference", [lambda xs: [2 * x for x in xs], None])
def test_the_tensors_behind_a_table_of_pointers_are_checked(reference):
    xs, ys = ([torch.randn(N, device="cuda") for _ in range(3)] for _ in range(2))
    tables = [torch.tensor([each.data_ptr() for each in tensors], device="cuda") for tensors in (xs, ys)]
    with pytest.warns(UserWarning, match="1 of 3 configurations failed"):
        warptune.autotune(configs(4096, 8192, 16384), ["n"], reference=reference)(double_each)[(3,)](*tables, N)
    torch.testing.assert_close(ys, [2 * x for x in xs], rtol=0, atol=0)


@pytest.mark.filterwarnings("error::UserWarning")
def test_a_long_list_is_searched_within_its_budget():
    blocks, warps = (64, 128, 256, 512, 1024, 2048), (1, 2, 4, 8)
    many = [triton.Config({"BLOCK": b}, num_warps=w, num_stages=s) for b in blocks for w in warps for s in range(1, 9)]
    kernel = warptune.autotune(many, ["n"], budget=0.1, reference=lambda x: 2 * x)(scale)
    x, y = torch.randn(2, N, device="cuda")
    kernel[grid](x, y, 2.0, N)
    assert torch.equal(y, 2 * x)
    assert 16 <= len(kernel.configs_timings) < len(many)


COLUMNS = 4096
BLOCKS = 2048, 4096, 8192, 16384


@triton.jit
def row_sum(x, out, factor, n, BLOCK: tl.constexpr):
    """Wrong unless BLOCK >= n."""
    row, columns = tl.program_id(0).to(tl.int64), tl.arange(0, BLOCK)
    tl.store(out + row, factor * tl.sum(tl.load(x + row * n + columns, columns < n, other=0)))


@triton.jit
def double_and_sum(x, y, sums, n, BLOCK: tl.constexpr):
    offsets = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    values = tl.load(x + offsets, offsets < n, other=0)
    tl.store(y + offsets, 2 * values, offsets < n)
    tl.store(sums + tl.program_id(0), tl.sum(values))


@triton.jit
def clamped_copy(x, y, n, BLOCK: tl.constexpr):
    """With the largest block it is fastest by far, and right only for values of 1 or more."""
    for start in range(0, n, BLOCK):
        offsets = start + tl.arange(0, BLOCK)
        values = tl.load(x + offsets, offsets < n)
        tl.store(y + offsets, tl.maximum(values, 1) if BLOCK == 4096 else values, offsets < n)


def sums_of(x, factor):
    return factor * x.sum(1)


def rows(count=256):
    return torch.rand(count, COLUMNS, device="cuda")


def sum_rows(kernel, x, factor=2.0):
    out = torch.empty(len(x), device="cuda")
    kernel[(len(x),)](x, out, factor, COLUMNS)
    return out


def assert_sums(kernel, x, factor=2.0):
    torch.testing.assert_close(sum_rows(kernel, x, factor), sums_of(x, factor), rtol=1e-4, atol=1e-4)


def outcomes(kernel):
    return [(result.failed, result.reference) for result in kernel.results.values()]


@pytest.fixture
def afresh(monkeypatch):
    monkeypatch.setenv("WARPTUNE_FRESH", "1")


@pytest.mark.usefixtures("afresh")
@pytest.mark.parametrize("blocks", [BLOCKS, BLOCKS[::-1]])
def test_the_majority_rejects_a_block_that_is_too_small(blocks):
    kernel = warptune.autotune(configs(*blocks), ["n"])(row_sum)
    with pytest.warns(UserWarning, match=r"1 of 4 configurations failed.*ignore=.*check=False"):
        assert_sums(kernel, rows())
    assert outcomes(kernel) == [(1, "majority")]


@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16, torch.float32])
def test_a_winner_that_is_right_only_on_the_first_data_gives_way(dtype):
    kernel = warptune.autotune(configs(32, 64, 128, 4096), ["n"])(clamped_copy)
    x = (1 + torch.rand(N, device="cuda")).to(dtype)
    y = torch.empty_like(x)
    with pytest.warns(UserWarning, match="1 of 4 configurations failed"):
        kernel[(1,)](x, y, N)
    kernel[(1,)](x - 2, y, N)
    assert torch.equal(y, x - 2)


@pytest.mark.filterwarnings("error::UserWarning")
@pytest.mark.parametrize(("options", "reference"), [({"ignore": ["sums"]}, "majority"), ({"check": False}, "none")])
def test_partial_sums_have_no_majority_until_they_are_ignored(options, reference):
    def call(**options):
        kernel = warptune.autotune(configs(64, 128, 256), ["n"], reset_to_zero=["sums"], **options)(double_and_sum)
        x, y, sums = torch.rand(N, device="cuda"), torch.empty(N, device="cuda"), torch.zeros(N, device="cuda")
        kernel[grid](x, y, sums, N)
        torch.testing.assert_close((y, sums.sum()), (2 * x, x.sum()), rtol=1e-4, atol=0)
        return kernel

    with pytest.raises(warptune.FailedPreconditionError, match=r"(?s)no majority.*sums.*ignore=.*check=False"):
        call()
    assert outcomes(call(**options)) == [(0, reference)]


@pytest.mark.usefixtures("afresh")
@pytest.mark.parametrize("reference", [sums_of, None])
def test_a_first_call_on_zeros_finds_a_right_winner(reference):
    kernel = warptune.autotune(configs(*BLOCKS), ["n"], reference=reference)(row_sum)
    with pytest.warns(UserWarning, match="1 of 4 configurations failed"):
        assert_sums(kernel, 0 * rows())
    assert_sums(kernel, rows())
    assert outcomes(kernel) == [(1, "data" if reference else "majority")]


@pytest.mark.usefixtures("afresh")
@pytest.mark.parametrize("reference", [sums_of, None])
@pytest.mark.parametrize("zero", ["x", "factor"])
def test_tuning_waits_for_data_that_tells_configurations_apart(reference, zero):
    kernel = warptune.autotune(configs(*BLOCKS), ["n"], reference=reference)(row_sum)
    x = (100 * rows()).int()
    with pytest.warns(UserWarning, match="not tuned yet"):
        assert_sums(kernel, *((0 * x, 2.0) if zero == "x" else (x, 0.0)))
    assert_sums(kernel, torch.ones_like(x))
    assert not kernel.results
    with pytest.warns(UserWarning, match="1 of 4 configurations failed"):
        assert_sums(kernel, x)


@pytest.mark.parametrize("blocks", [BLOCKS[:1], BLOCKS])
def test_a_lone_wrong_configuration_raises(blocks):
    pruning = {"early_config_prune": lambda all_configs, named, **_: all_configs[:1]}
    with pytest.raises(warptune.FailedPreconditionError):
        sum_rows(warptune.autotune(configs(*blocks), ["n"], pruning, reference=sums_of)(row_sum), rows())


def test_a_reference_is_honoured_beside_any_hook():
    hooked = [triton.Config({"BLOCK": size}, pre_hook=lambda named: named["out"].fill_(1)) for size in BLOCKS]
    with pytest.warns(UserWarning, match=r"(?s)in this process.*BLOCK=2048"):
        assert_sums(warptune.autotune(hooked, ["n"], reference=sums_of)(row_sum), rows())


@pytest.mark.usefixtures("afresh")
def test_a_reference_is_honoured_under_torch_compile():
    kernel, x = warptune.autotune(configs(*BLOCKS), ["n"], reference=sums_of)(row_sum), rows()
    compiled = torch.compile(lambda x: sum_rows(kernel, x), backend="aot_eager")
    with pytest.warns(UserWarning, match="1 of 4 configurations failed"):
        compiled(x)
    torch.testing.assert_close(compiled(x), sums_of(x, 2.0), rtol=1e-4, atol=0)


def test_a_kernel_without_a_reference_stays_in_the_compiled_graph():
    kernel, x = warptune.autotune(configs(*BLOCKS[1:3]), ["n"])(row_sum), rows()
    compiled = torch.compile(lambda x: sum_rows(kernel, x), backend="eager", fullgraph=True)
    torch.testing.assert_close(compiled(x), sums_of(x, 2.0), rtol=1e-4, atol=0)


def test_a_product_in_tf32_passes_an_exact_reference():
    example = runpy.run_path(str(EXAMPLES / "triton_matmul.py"))
    tiles = [triton.Config({"ROWS": size, "COLUMNS": 64, "DEPTH": 32}) for size in (32, 64)]
    kernel = warptune.autotune(tiles, [], reference=lambda a, b: a.double() @ b.double())(example["matmul"].fn)
    example["multiply"](kernel, *torch.randn(2, 512, 512, device="cuda"))
    assert outcomes(kernel) == [(0, "data")]


@pytest.mark.usefixtures("afresh")
def test_a_tensor_of_9_gib_is_tuned_on_quickly_and_leaves_nothing_behind():
    if torch.cuda.mem_get_info()[0] < 60 << 30:
        pytest.skip("it needs 60 GiB of GPU memory")
    kernel, x = warptune.autotune(configs(*BLOCKS[1:]), ["n"])(row_sum), rows((9 << 30) // (4 * COLUMNS))
    start = time.monotonic()
    assert_sums(kernel, x)
    assert time.monotonic() - start < 15
    assert outcomes(kernel) == [(0, "majority")]
    assert sum(path.stat().st_size for path in Path(os.environ["WARPTUNE_CACHE"]).rglob("*")) < 1 << 28
