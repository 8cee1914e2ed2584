"""The operations and `accelerate` on PyTorch's tensors, with the GPU simulated."""

import copy
import pickle

import pytest

import warptune
from warptune._operation import Operation

torch = pytest.importorskip("torch", reason="PyTorch is not installed")

from operation_cases import CASES, assert_equal, check_gradients, integers, reals, small_model  # noqa: E402
from simulated_gpu import SimulatedGpu, parsed  # noqa: E402
from torch.nn.utils import parametrize, prune  # noqa: E402


@pytest.fixture(autouse=True)
def gpu(monkeypatch):
    torch.manual_seed(0)
    return SimulatedGpu(monkeypatch)


@pytest.mark.parametrize("name", CASES)
def test_an_operation_matches_pytorch(name, gpu):
    CASES[name]("cpu")
    assert gpu.ran


@pytest.mark.parametrize(
    ("a", "b"), [((4,), (4,)), ((4,), (4, 3)), ((2, 3, 4), (4,)), ((4,), (2, 4, 3)), ((2, 1, 3, 4), (3, 4, 2))]
)
def test_matmul_has_gradients(a, b):
    a, b = reals("cpu", *a), reals("cpu", *b)
    assert_equal(warptune.matmul(a, b), a @ b)
    check_gradients(warptune.matmul, a, b)


@pytest.mark.parametrize(
    ("spec", "a", "b"),
    [
        ("iik,kj->ij", (3, 3, 4), (4, 2)),
        ("ixk,jk", (3, 2, 4), (5, 4)),
        ("ik,kj->j", (3, 1), (4, 2)),
        ("i,->", (3,), ()),
    ],
)
def test_einsum_has_gradients_of_diagonals_sums_and_broadcasts(spec, a, b):
    a, b = reals("cpu", *a), reals("cpu", *b)
    assert_equal(warptune.einsum(spec, a, b), torch.einsum(spec, a, b))
    check_gradients(lambda a, b: warptune.einsum(spec, a, b), a, b)


def test_gradients_have_gradients():
    def layer(x, w, gain):
        return warptune.conv(x, w, stride=2, epilogue="tanh(acc) * gain[k,q] + p", gain=gain)

    tensors = reals("cpu", 1, 2, 5, 7), reals("cpu", 2, 2, 2, 3), reals("cpu", 2, 3)
    check_gradients(layer, *tensors)
    assert torch.autograd.gradgradcheck(layer, tensors, fast_mode=True)


def test_a_tensor_read_at_two_places_gets_both_gradients():
    check_gradients(lambda x: warptune.elementwise("x * exp(x[j,i])", x=x), reals("cpu", 3, 3))


def test_out_is_seen_by_autograd():
    x, w, y = integers("cpu", 4, 8), integers("cpu", 8, 8), integers("cpu", 4, 8)
    loss = (y * w.requires_grad_()[0]).sum()
    with pytest.raises(warptune.InvalidArgumentError, match="out= has no gradient"):
        warptune.matmul(x, w, out=y)
    warptune.matmul(x, w.detach(), out=y)
    with pytest.raises(RuntimeError, match="modified by an inplace operation"):
        loss.backward()


def test_a_result_of_inference_mode_does_not_taint_later_ones():
    x = integers("cpu", 8, 8)
    with torch.inference_mode():
        warptune.matmul(x, x, out=warptune.matmul(x, x))
    assert not warptune.matmul(x, x).is_inference()


def test_a_negated_view_is_resolved():
    x = torch.randn(4, 4, dtype=torch.complex128).conj().imag
    assert_equal(warptune.elementwise("x + 1", x=x), x + 1)


def test_meta_tensors_get_shapes(gpu):
    x, w = torch.empty(2, 8, 9, 9, device="meta"), torch.empty(4, 8, 3, 3, device="meta")
    assert warptune.conv(x, w, stride=2).shape == (2, 4, 4, 4)
    assert not gpu.ran


def test_a_custom_op_keeps_pytorchs_rules():
    operation = repr(
        Operation("linear", expression="silu(acc) * alpha", bias=True, tensors=("bias",), scalars=("alpha",))
    )
    tensors = [reals("cpu", 2, 3, 8), reals("cpu", 4, 8), reals("cpu", 4)]
    warptune.linear(*tensors)
    assert set(torch.library.opcheck(torch.ops.warptune.linear, (operation, tensors, [0.5])).values()) == {"SUCCESS"}


@pytest.mark.parametrize("dynamic", [False, True])
def test_the_operations_compile_to_one_graph(dynamic):
    def program(x, w, v, bias, total):
        y = warptune.conv(x, w, bias, padding=1, epilogue="relu(acc)").flatten(2)
        y = warptune.einsum("nkp,jk->npj", y, v)
        y = warptune.elementwise("y * sigmoid(alpha * y)", y=warptune.linear(y, v, bias), alpha=0.5)
        warptune.matmul(v.detach(), v.detach(), out=total)
        return warptune.matmul(y, v)

    torch.compiler.reset()
    compiled = torch.compile(program, backend="aot_eager", fullgraph=True, dynamic=dynamic)
    for batch in 2, 5:
        tensors = reals("cpu", batch, 3, 6, 7), reals("cpu", 4, 3, 3, 3), reals("cpu", 4, 4), reals("cpu", 4)
        totals = [torch.zeros(4, 4, dtype=torch.float64) for _ in range(2)]
        found, wanted = compiled(*tensors, totals[0]), program(*tensors, totals[1])
        torch.testing.assert_close((found, totals[0]), (wanted, totals[1]))
        torch.testing.assert_close(*(torch.autograd.grad(y.sum(), tensors) for y in (found, wanted)))


def test_only_tuned_problems_are_routed(gpu):
    model, x = small_model("cpu")
    fast = warptune.torch.accelerate(copy.deepcopy(model))
    with torch.no_grad():
        assert torch.equal(fast(x), model(x))
        assert not gpu.ran
        (fused,) = [line for line in warptune.torch.routes() if "relu" in line]
        gpu.tuned.add(parsed(fused)["problem"])
        warptune.set_default_client(None)
        torch.testing.assert_close(fast(x), model(x))
    assert gpu.ran == [*gpu.tuned]


def test_an_untuned_backward_pass_is_left_to_pytorch(gpu):
    model, x = small_model("cpu")
    fast = warptune.torch.accelerate(copy.deepcopy(model))
    fast(x.requires_grad_())
    gpu.tuned = {parsed(line)["problem"] for line in warptune.torch.routes()}
    warptune.set_default_client(None)
    found, wanted = (torch.autograd.grad(each(x).sum(), [x, *each.parameters()]) for each in (fast, model))
    torch.testing.assert_close(found, wanted)
    assert sorted(gpu.ran) == sorted(gpu.tuned)
    assert len(gpu.ran) == 3


@pytest.mark.parametrize(("untuned", "launches"), [(True, 3), (False, 0)])
def test_an_accelerated_model_compiles(gpu, untuned, launches):
    model, x = small_model("cpu")
    torch.compiler.reset()
    fast = warptune.torch.accelerate(copy.deepcopy(model), untuned=untuned)
    with torch.no_grad():
        torch.testing.assert_close(torch.compile(fast, backend="aot_eager", fullgraph=True)(x), model(x))
    assert len(gpu.ran) == launches


@pytest.mark.parametrize(
    "activation", [torch.nn.ReLU6(), torch.nn.SiLU(), torch.nn.GELU(), torch.nn.GELU("tanh"), torch.nn.Sigmoid()]
)
def test_an_activation_is_fused_unless_a_hook_watches(gpu, activation):
    model, x = torch.nn.Sequential(torch.nn.Linear(8, 8), activation).double(), 10 * reals("cpu", 4, 8)
    fast, seen = warptune.torch.accelerate(copy.deepcopy(model), untuned=True), []
    with torch.no_grad():
        assert_equal(fast(x), model(x))
        fast[0].register_forward_hook(lambda module, inputs, output: seen.append(output))
        assert_equal(fast(x), model(x))
        assert_equal(*seen, model[0](x))
    assert ['epilogue="acc + bias[j]"' in line for line in gpu.ran] == [False, True]


def test_what_warptune_cannot_do_is_left_to_pytorch(gpu):
    class Doubled(torch.nn.Linear):
        def forward(self, x):
            return 2 * super().forward(x)

    cases = [
        (torch.nn.Conv2d(4, 4, 3, padding=1, padding_mode="reflect"), torch.randn(1, 4, 5, 5)),
        (torch.nn.Conv2d(4, 4, 3), torch.randn(4, 5, 5)),
        (torch.nn.Linear(4, 4, dtype=torch.complex64), torch.randn(2, 4, dtype=torch.complex64)),
        (torch.nn.Linear(4, 4), torch.randn(2, 4).to_sparse()),
        (Doubled(4, 4), torch.randn(2, 4)),
    ]
    for layer, x in cases:
        assert torch.equal(warptune.torch.accelerate(copy.deepcopy(layer), untuned=True)(x), layer(x))
    layer, x = warptune.torch.accelerate(torch.nn.Linear(4, 4), untuned=True), torch.randn(3, 4)
    torch.testing.assert_close(torch.vmap(layer)(x), x @ layer.weight.T + layer.bias)
    assert not gpu.ran


def pruned(layer):
    prune.l1_unstructured(layer, "weight", 0.5)


def parametrized(layer):
    parametrize.register_parametrization(layer, "weight", torch.nn.ReLU())


def shadowed(layer):
    vars(layer)["bias"] = layer.bias + 1


@pytest.mark.parametrize("change", [pruned, parametrized, shadowed])
def test_a_layer_runs_with_the_weights_that_pytorch_would_use(gpu, change):
    layer, x = torch.nn.Linear(8, 4, dtype=torch.float64), reals("cpu", 3, 8)
    change(warptune.torch.accelerate(layer, untuned=True))
    assert_equal(layer(x), torch.nn.functional.linear(x, layer.weight, layer.bias))
    assert gpu.ran


def test_inside_tuning_each_new_problem_is_tuned_before_it_runs(gpu):
    model, x = small_model("cpu")
    fast, a = warptune.torch.accelerate(model), torch.ones(4, 4)
    warptune.matmul(a, a)
    fast(x)
    assert (len(gpu.ran), gpu.jobs) == (1, [])
    for _ in range(2):
        gpu.ran.clear()
        with warptune.tuning(budget=2):
            warptune.matmul(a, a)
            fast(x).sum().backward()
        assert len(gpu.ran) == 9
        assert [(parsed(line)["problem"], budget) for (line,), budget in gpu.jobs] == [(line, 2) for line in gpu.ran]
    warptune.matmul(a, a[:, :2])
    assert len(gpu.jobs) == 9
    for budget in "1s", 0:
        with pytest.raises(warptune.InvalidArgumentError, match="number of seconds"), warptune.tuning(budget):
            pass


def test_an_accelerated_model_is_saved_as_it_was():
    model, x = small_model("cpu")
    fast = pickle.loads(pickle.dumps(warptune.torch.accelerate(copy.deepcopy(model), untuned=True)))
    torch.testing.assert_close(fast.state_dict(), model.state_dict())
    torch.testing.assert_close(fast(x), model(x))
