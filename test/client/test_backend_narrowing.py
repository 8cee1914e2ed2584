"""The backend leaves out the rows of products that nothing reads."""

import random
import re

import pytest

import warptune

torch = pytest.importorskip("torch", reason="PyTorch is not installed")

from backend_cases import Attention, GatedInOne  # noqa: E402
from simulated_backend import SimulatedBackend, check, compiled, problems  # noqa: E402
from torch import nn  # noqa: E402
from torch._inductor.decomposition import select_decomp_table  # noqa: E402
from torch._inductor.fx_passes.post_grad import view_to_reshape  # noqa: E402
from torch._inductor.virtualized import V  # noqa: E402
from torch.fx.experimental.proxy_tensor import make_fx  # noqa: E402
from torch.nn import functional  # noqa: E402

from warptune._torch.backend.narrowing import Narrowing  # noqa: E402


@pytest.fixture(autouse=True)
def gpu(monkeypatch):
    torch.manual_seed(0)
    return SimulatedBackend(monkeypatch)


def rows():
    return sorted(int(re.search(r" m=(\d+)", line)[1]) for line in problems())


class Block(nn.Module):
    def __init__(self, norm=nn.LayerNorm):
        super().__init__()
        self.attention, self.gated, self.down = Attention((True,) * 3), GatedInOne(True, 128), nn.Linear(128, 128)
        self.norms, self.head = nn.ModuleList([norm(128), norm(128)]), nn.Linear(128, 24)

    def forward(self, x):
        x = x + self.attention(x)
        return self.norms[1](x + self.down(self.gated(self.norms[0](x))))


@pytest.mark.parametrize(
    ("norm", "keep", "kept"),
    [(nn.RMSNorm, lambda h: h[:, -1:], 3), (nn.LayerNorm, lambda h: h[:, 0], 3), (nn.RMSNorm, lambda h: h[:, 2:5], 9)],
)
@torch.no_grad()
def test_the_products_after_attention_compute_only_the_tokens_that_are_kept(norm, keep, kept):
    block = Block(norm)
    check(lambda x: block.head(keep(block(x))), torch.randn(3, 8, 128))
    assert rows() == [kept] * 4 + [24]
    assert sum("acc2" in line for line in problems()) == 1


@torch.no_grad()
def test_gate_and_up_stay_a_pair_where_their_input_is_cut():
    gate, up = nn.Linear(8, 16), nn.Linear(8, 16)
    check(lambda x: (functional.silu(gate(x)) * up(x))[:, -1].flip(0), torch.randn(3, 8, 8))
    assert rows() == [3]


@torch.no_grad()
def test_any_length_and_batch_keep_their_last_token(gpu):
    gpu.reads_lines, block = False, Block()

    def last(x):
        return block.head(block(x)[:, -1:])

    fast = compiled(last, dynamic=None)
    for number, shape in enumerate([(3, 7), (2, 2), (5, 33)]):
        x = torch.randn(*shape, 128)
        torch._dynamo.maybe_mark_dynamic(x, [0, 1])
        gpu.ran.clear()
        with torch.compiler.set_stance("fail_on_recompile" if number else "default"):
            torch.testing.assert_close(fast(x), last(x), rtol=1e-4, atol=1e-4)
    # The rows that the first narrowed product reads are a dynamic distance apart, so it is Inductor's.
    assert [line.split()[1] for line in gpu.ran] == ["m=192"] + ["m=16"] * 3


@pytest.mark.parametrize(
    ("kind", "options", "narrowed"),
    [("LlamaForCausalLM", {"logits_to_keep": 1, "use_cache": False}, 4), ("BertForSequenceClassification", {}, 5)],
)
@torch.no_grad()
def test_a_stock_models_last_layer_is_narrowed(kind, options, narrowed):
    model_class = getattr(pytest.importorskip("transformers"), kind)
    sizes = {"hidden_size": 64, "intermediate_size": 128, "num_attention_heads": 2, "vocab_size": 96}
    model = model_class(model_class.config_class(num_hidden_layers=2, **sizes)).eval()
    check(lambda ids: model(ids, **options).logits, torch.randint(96, (3, 8)))
    assert rows().count(3) == narrowed


@pytest.mark.parametrize(
    "read",
    [
        lambda h: (h[:, 0] + 1, h),
        lambda h: h[:, 0] + h[:, 1],
        lambda h: h[:, :-1] + 1,
        lambda h: h[:, 0],
        lambda h: h[:, 0].as_strided([4], [16]) + 1,
        lambda h: (h - h.mean(1, keepdim=True))[:, 0] + 1,
        lambda h: h[..., :4] + 1,
    ],
)
@torch.no_grad()
def test_all_rows_are_computed_if_others_are_read_or_their_places_matter(read):
    layer = nn.Linear(8, 16)
    check(lambda x: read(layer(x)), torch.randn(2, 6, 8))
    assert rows() == [12]


@pytest.mark.parametrize(
    "read", [lambda y: y.as_strided([15], [1]) + 1, lambda y: y.view(torch.int16)[..., 1::2].float().sign()]
)
@torch.no_grad()
def test_the_order_in_memory_stays_for_a_later_step_that_reads_it(read):
    x, w, other = torch.randn(3, 4, 5), torch.randn(5, 5), torch.randn(3, 4, 5)
    by_columns = torch.randn(5, 3).t()[:, None]
    check(lambda x, w, a: read(torch.where(a > 0, other, x @ w)[:, :1] * 2), x, w, by_columns)


@pytest.mark.parametrize(("mark", "first"), [("mark_unbacked", 3), ("mark_dynamic", 0)])
@torch.fx.experimental._config.patch(backed_size_oblivious=True)
@torch.no_grad()
def test_a_batch_may_be_empty(gpu, mark, first):
    gpu.reads_lines, layer, x = False, nn.Linear(16, 16), torch.randn(first, 8, 16)
    fast = compiled(lambda x: layer(x)[:, 0] + 1, dynamic=None)
    getattr(torch._dynamo.decorators, mark)(x, 0)
    for batch in x, x[:0]:
        torch.testing.assert_close(fast(batch), layer(batch)[:, 0] + 1)


def test_gradients_are_those_of_the_whole_product():
    block, x = Block(), torch.randn(2, 6, 128, requires_grad=True)

    def loss(x):
        return block.head(block(x)[:, 0]).square().sum()

    found, wanted = (torch.autograd.grad(each(x), [x, *block.parameters()]) for each in (compiled(loss), loss))
    torch.testing.assert_close(found, wanted, rtol=1e-3, atol=1e-3)


@torch.no_grad()
def test_with_no_server_the_graph_is_inductors(monkeypatch):
    def refuse(*_):
        raise warptune.UnavailableError("no server answers")

    monkeypatch.setattr(warptune._dispatch, "find_launch", refuse)
    layer = nn.Linear(8, 16)
    with pytest.warns(RuntimeWarning, match="no server"):
        check(lambda x: layer(x)[:, 0] + 1, torch.randn(2, 6, 8))
    assert [row.problem.split()[1] for row in warptune.torch.report().rows] == ["m=12"]


def random_program(seed):
    """Steps that mostly treat rows apart, on tensors whose axes are easy to mistake for each other."""

    def program(x, w, row):
        draw, values = random.Random(seed), [x @ w]
        for _ in range(draw.randint(1, 6)):
            h, other, axis = values[-1], draw.choice(values), draw.randrange(-3, 3)
            steps = [
                lambda h=h: functional.linear(h, w, row),
                lambda h=h, other=other: torch.addmm(other.flatten(0, 1), h.flatten(0, 1), w).view_as(h),
                lambda h=h: (h.flatten(0, 1) @ h.flatten(0, 1)[:4]).view_as(h),
                lambda h=h, other=other: torch.where(other > 0, h, other * h),
                lambda h=h: h * draw.choice([row, w, x, w[:, :1], w[:, None], w[..., None]]),
                lambda h=h, axis=axis: h - h.mean(axis, keepdim=True),
                lambda h=h, axis=axis: h - h.sum(axis),
                lambda h=h: functional.layer_norm(h, [4] * draw.randint(1, 2)),
                lambda h=h: h.reshape(draw.choice([(2, 32), (8, 8), (64,), (2, 2, 1, 16)])).tanh().view_as(h),
                lambda h=h, axis=axis: h.transpose(axis, 1).cos(),
                lambda h=h, axis=axis: torch.mul(*h.chunk(4, axis)[1:3]) + h,
                lambda h=h, axis=axis: h.narrow(axis, 1, 1) + h,
                lambda h=h, axis=axis: h.cumsum(axis),
            ]
            values.append(draw.choice(steps)())
        last = values[-1].reshape(draw.choice([(4, 4, 4), (4, 4, 4), (16, 4), (2, 8, 4), (8, 2, 4)]))
        places = 0, -1, 1, slice(-1, None), slice(1, 3), slice(None, 1), slice(0, None, 2), slice(-2, -1)
        return last[(slice(None),) * draw.randrange(2) + (draw.choice(places),)] * 2

    return program


def test_random_programs_keep_their_results():
    inputs, narrowed = [torch.randn(shape, dtype=torch.float64) for shape in ((4, 4, 4), (4, 4), (4,))], 0
    for seed in range(500):
        program = random_program(seed)
        module = make_fx(program, select_decomp_table(), tracing_mode="fake")(*inputs)
        view_to_reshape(module)
        module.graph.eliminate_dead_code()
        narrowing = Narrowing(module.graph)
        with V.set_fake_mode(next(iter(module.graph.nodes)).meta["val"].fake_mode):
            narrowing.apply()
        module.graph.lint()
        module.recompile()
        torch.testing.assert_close(module(*inputs), program(*inputs), msg=f"seed {seed}")
        narrowed += bool(narrowing.products)
    assert narrowed > 50
