"""The backend of torch.compile, and layers under autocast, on a real GPU."""

import copy

import pytest

import warptune

torch = pytest.importorskip("torch", reason="PyTorch is not installed")
pytestmark = [
    pytest.mark.skipif(not torch.cuda.is_available(), reason="there is no GPU"),
    pytest.mark.usefixtures("fresh_start"),
]

from backend_cases import Attention, GatedInOne, check_random_programs  # noqa: E402
from torch import nn  # noqa: E402

import warptune.torch  # noqa: E402
from warptune._torch.backend import choosing  # noqa: E402


@pytest.fixture
def always_taken(monkeypatch):
    monkeypatch.setattr(choosing, "_LEAST_GAIN", 0)


class Block(nn.Module):
    def __init__(self):
        super().__init__()
        self.gate, self.up, self.down = nn.Linear(512, 1024), nn.Linear(512, 1024), nn.Linear(1024, 512)

    def forward(self, x):
        return x + self.down(nn.functional.silu(self.gate(x)) * self.up(x))


def runners():
    return [row.runner for row in warptune.torch.report().rows]


@pytest.mark.usefixtures("always_taken")
@pytest.mark.parametrize(("seeds", "with_gradients"), [(range(16), False), (range(100, 106), True)])
def test_random_programs_give_pytorchs_results(seeds, with_gradients):
    check_random_programs(seeds, "cuda", torch.float64, with_gradients, 1e-6)
    assert runners().count("warptune") >= len(seeds) // 2


@pytest.mark.usefixtures("always_taken")
@pytest.mark.parametrize("graphs", [False, True])
@torch.no_grad()
def test_a_block_is_as_exact_as_with_inductor(graphs):
    model = Block().cuda().bfloat16()
    fast = torch.compile(model, backend="warptune", options={"budget": 6, "triton.cudagraphs": graphs})
    plain, exact = torch.compile(model), copy.deepcopy(model).double()
    for x in torch.randn(4, 256, 512, device="cuda", dtype=torch.bfloat16):
        ours, theirs = ((each(x) - exact(x.double())).norm() for each in (fast, plain))
        assert ours < 1.05 * theirs
    assert runners() == ["warptune"] * 2, str(warptune.torch.report())
    assert all(1 < row.warptune_us < 100 and 1 < row.pytorch_us < 100 for row in warptune.torch.report().rows)


@pytest.mark.usefixtures("always_taken")
@torch.no_grad()
def test_a_decoder_layer_takes_any_length_with_no_lookup(monkeypatch):
    model = nn.Sequential(Attention((True, False, True), 512), GatedInOne(True, 512), Block()).cuda().half()
    fast, exact = (
        torch.compile(model, backend="warptune", dynamic=True, options={"budget": 10}),
        copy.deepcopy(model).float(),
    )
    for shape in (2, 37), (3, 2), (2, 411), (5, 77), (9, 1001):
        x = torch.randn(*shape, 512, device="cuda", dtype=torch.float16)
        torch.testing.assert_close(fast(x).float(), exact(x.float()), rtol=0, atol=0.002)
        monkeypatch.setattr(warptune.default_client(), "_ask", None)
    assert "warptune" in runners(), str(warptune.torch.report())


@pytest.mark.usefixtures("always_taken")
@torch.no_grad()
def test_a_block_computes_only_the_last_token_if_that_is_all_that_is_read():
    model, x = Block().cuda().half(), torch.randn(3, 100, 512, device="cuda", dtype=torch.float16)
    fast = torch.compile(lambda x: model(x)[:, -1].tanh(), backend="warptune", options={"budget": 6})
    torch.testing.assert_close(
        fast(x).float(), copy.deepcopy(model).float()(x.float())[:, -1].tanh(), rtol=0, atol=0.002
    )
    assert [(row.runner, row.problem.split()[1]) for row in warptune.torch.report().rows] == [("warptune", "m=3")] * 2


def test_a_training_step_under_autocast_is_as_exact_as_with_inductor():
    model, x = Block().cuda(), torch.randn(2048, 512, device="cuda")

    def gradients(function, casts):
        with torch.autocast("cuda", torch.bfloat16, enabled=casts):
            loss = function(x).square().sum()
        return torch.cat([each.flatten() for each in torch.autograd.grad(loss, [*model.parameters()])])

    fast, exact = torch.compile(model, backend="warptune", options={"budget": 15}), gradients(model, False)
    ours, theirs = ((gradients(each, True) - exact).norm() for each in (fast, torch.compile(model)))
    assert ours < 1.05 * theirs
    assert {row.stage for row in warptune.torch.report().rows if row.warptune_us} == {"forward", "backward"}


@torch.no_grad()
def test_an_accelerated_layer_shares_autocasts_copy_of_its_weight():
    layer, x = nn.Linear(2048, 2048, device="cuda"), torch.randn(8, 2048, device="cuda")
    fast = warptune.torch.accelerate(copy.deepcopy(layer))
    with torch.autocast("cuda", torch.bfloat16), warptune.tuning(budget=0.5):
        torch.testing.assert_close(fast(x), layer(x), rtol=0.02, atol=0.02)
        before = torch.cuda.memory_stats()["allocated_bytes.all.allocated"]
        fast(x)
        allocated = torch.cuda.memory_stats()["allocated_bytes.all.allocated"] - before
    (launch,) = warptune.torch.routes().values()
    assert allocated - launch.workspace_bytes < layer.weight.numel()
