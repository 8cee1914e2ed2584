"""The backend with dynamic sizes."""

import pytest

import warptune

torch = pytest.importorskip("torch", reason="PyTorch is not installed")

from backend_cases import Attention, GatedInOne  # noqa: E402
from simulated_backend import SimulatedBackend, compiled, problems  # noqa: E402
from torch import nn  # noqa: E402
from torch.nn import functional  # noqa: E402

from warptune._torch.backend import choosing  # noqa: E402


@pytest.fixture(autouse=True)
def gpu(monkeypatch):
    torch.manual_seed(0)
    simulated = SimulatedBackend(monkeypatch)
    simulated.reads_lines = False
    yield simulated
    if simulated.ran:
        simulated.check_lines()


def check_shapes(function, inputs_of, shapes):
    """The program is compiled once, for the first shape."""
    fast = compiled(function, dynamic=None)
    for number, shape in enumerate(shapes):
        inputs = inputs_of(*shape)
        for tensor in inputs if number == 0 else ():
            torch._dynamo.maybe_mark_dynamic(tensor, [axis for axis, n in enumerate(tensor.shape) if n in shape])
        with torch.compiler.set_stance("fail_on_recompile" if number else "default"):
            torch.testing.assert_close(fast(*inputs), function(*inputs), rtol=1e-4, atol=1e-4, check_stride=True)
        yield


def reasons():
    return sorted(row.reason for row in warptune.torch.report().rows if row.runner == "pytorch")


@torch.no_grad()
def test_a_new_length_asks_nothing_and_runs_on_the_next_rung(gpu):
    attention, gated, down = Attention((True, False, True)), GatedInOne(True, 128), nn.Linear(128, 128)

    def block(x):
        h = x + attention(x)
        return h + down(gated(h))

    calls = check_shapes(block, lambda *shape: [torch.randn(*shape, 128)], [(3, 7), (2, 5), (5, 33), (2, 64)])
    next(calls)
    asked = gpu.lookups, len(gpu.jobs)
    for rung in 16, 192, 128:
        gpu.ran.clear()
        next(calls)
        assert [line.split()[1] for line in gpu.ran] == [f"m={rung}"] * 4
    assert (gpu.lookups, len(gpu.jobs)) == asked
    assert [sum(word in line for line in problems()) for word in ("parts", "acc2", "t1 + ")] == [1, 1, 2]
    assert {line.split()[1] for line in gpu.jobs[0][0]} == {f"m={rows}" for rows in (16, 32, 64, 256, 1024, 4096)}


@torch.no_grad()
def test_more_rows_than_the_highest_rung_go_in_even_slices(gpu):
    w, bias = torch.randn(6, 10), torch.randn(10)
    shapes = [(20,), (8193,), (17000,)]
    for _ in check_shapes(
        lambda x, y: (x @ w + bias).relu() * y, lambda m: [torch.randn(m, 6), torch.randn(m, 10)], shapes
    ):
        slices, gpu.ran[:] = [line.split()[1] for line in gpu.ran], []
    assert slices == ["m=5888", "m=5888", "m=5888"]


@torch.no_grad()
def test_a_bound_on_the_rows_bounds_the_ladder(gpu):
    x, w = torch.randn(20, 8), torch.randn(8, 8)
    torch._dynamo.mark_dynamic(x, 0, min=2, max=60)
    compiled(lambda x: (x @ w).relu(), dynamic=None)(x)
    assert {line.split()[1] for line in gpu.jobs[0][0]} == {"m=16", "m=32", "m=64"}
    assert gpu.lookups == 2 * 3 + 4  # Those before and after tuning, and the rungs.


@torch.no_grad()
def test_rows_that_depend_on_data_may_be_none():
    w, x = torch.randn(8, 8), torch.randn(30, 8)

    def program(x, least):
        return (x[x[:, 0] > least] @ w).relu()

    with torch._dynamo.config.patch(capture_dynamic_output_shape_ops=True):
        fast = compiled(program)
        for least in torch.tensor([0.0, 99.0, x[:, 0].sort().values[-2]]):
            torch.testing.assert_close(fast(x, least), program(x, least))
    assert len(problems()) == 1


@pytest.mark.parametrize(
    "after",
    [
        lambda y, t: y + t[:1],
        lambda y, t: y + t[:, :1],
        lambda y, t: y * t[..., :1],
        lambda y, t: y + t.transpose(0, 1).contiguous().transpose(0, 1),
        lambda y, t: y.transpose(0, 1) + t.view(t.shape[1], -1, 8),
        lambda y, t: (y.view(*y.shape[:2], 2, 4) * t.view(*y.shape[:2], 2, 4)).relu(),
        lambda y, t: y.view(y.shape[1], -1, 8) * t[0, 0] * y.shape[1],
        lambda y, t: y.unsqueeze(0) + torch.ones(2, 1, 1, 8).cumsum(0),
    ],
)
@torch.no_grad()
def test_work_that_tells_the_rows_apart_stays_right(after):
    w = torch.randn(6, 8)
    list(
        check_shapes(
            lambda x, t: after(x @ w, t), lambda *n: [torch.randn(*n, 6), torch.randn(*n, 8)], [(3, 5), (5, 9)]
        )
    )
    assert len(problems()) == 1


@torch.no_grad()
def test_results_keep_their_axes_when_a_bias_follows_the_reshape():
    key, value = nn.Linear(64, 64), nn.Linear(64, 64)

    def program(x):
        x = x.transpose(1, 2)
        return (key(x).softmax(1) * value(x).cumsum(1)).flatten(0, 1)

    list(check_shapes(program, lambda batch, time: [torch.randn(batch, 64, time)], [(2, 7), (3, 9)]))
    assert problems()


@torch.no_grad()
def test_a_block_that_tunes_keeps_the_ladders(gpu):
    layer = nn.Linear(8, 8)
    calls = check_shapes(layer, lambda rows: [torch.randn(rows, 8)], [(5,), (9,)])
    next(calls)
    asked = gpu.lookups
    with warptune.tuning(1):
        next(calls)
    assert gpu.lookups == asked > 0


def test_other_dynamic_sizes_are_left_to_inductor():
    w, filters = torch.randn(8, 8), torch.randn(4, 8, 3)

    def program(x):
        return x.T @ x, (x @ w) @ x.T, functional.conv1d(x[..., None].expand(-1, 8, 5), filters)

    list(check_shapes(program, lambda rows: [torch.randn(rows, 8)], [(6,), (11,)]))
    assert len(problems()) == 1
    assert reasons() == ["it is a convolution with a dynamic batch or size", "other sizes than its rows are dynamic"]


def test_gradients_with_dynamic_rows_are_right():
    model = nn.Sequential(nn.Linear(8, 16), nn.GELU(), nn.Linear(16, 8))
    fast = compiled(model, dynamic=True)
    for shape in (3, 5), (2, 21):
        x = torch.randn(*shape, 8, requires_grad=True)
        found, wanted = (torch.autograd.grad(f(x).square().sum(), [x, *model.parameters()]) for f in (fast, model))
        torch.testing.assert_close(found, wanted, rtol=1e-4, atol=1e-4)
    assert len(problems()) == 4


@pytest.mark.parametrize(("traced", "others", "is_taken"), [(1.0, 1.1, True), (0.98, 1.5, False), (1.2, 0.95, False)])
@torch.no_grad()
def test_a_product_is_taken_if_it_gains_over_all_and_does_not_lose_as_traced(monkeypatch, traced, others, is_taken):
    monkeypatch.setattr(
        choosing, "times_of", lambda fusion, *_: (1, traced if fusion.output.shape[0] == 20 else others)
    )
    w = torch.randn(8, 8)
    list(check_shapes(lambda x: x @ w, lambda rows: [torch.randn(rows, 8)], [(20,)]))
    assert bool(problems()) == is_taken
