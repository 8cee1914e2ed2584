"""The operations against NumPy's and PyTorch's on random arguments, and integer scalars. The GPU is simulated."""

import random

import numpy
import pytest

import warptune

torch = pytest.importorskip("torch", reason="PyTorch is not installed")

from operation_cases import assert_equal, integers  # noqa: E402
from simulated_gpu import SimulatedGpu  # noqa: E402


@pytest.fixture(autouse=True)
def gpu(monkeypatch):
    torch.manual_seed(0)
    simulated = SimulatedGpu(monkeypatch)
    simulated.reads_lines = False
    yield simulated
    simulated.check_lines()


def agrees(ours, theirs, shapes, judge=None):
    """Whether there is a result. Both refuse, or else the results and their gradients are equal."""
    tensors = [
        integers("cpu", *shape, dtype=torch.float64) if shape else torch.tensor(3.0).double() for shape in shapes
    ]
    try:
        wanted = torch.as_tensor(judge(*[tensor.numpy() for tensor in tensors]) if judge else theirs(*tensors))
    except (ValueError, RuntimeError):
        with pytest.raises(warptune.InvalidArgumentError):
            ours(*tensors)
        return False
    found = ours(*[tensor.requires_grad_() for tensor in tensors])
    assert_equal(found, wanted)
    grad = torch.randn_like(found)
    for pair in zip(*(torch.autograd.grad(y, tensors, grad) for y in (found, theirs(*tensors))), strict=True):
        assert_equal(*pair)
    return True


def random_einsum(rng):
    extents = {letter: rng.choice([0, 1, 2, 2, 2, 3, 3, 3]) for letter in "abZB"}
    batch, terms, shapes = [rng.choice([1, 2, 3]) for _ in range(2)], [], []
    for _ in range(2):
        term = rng.choices([*extents], k=rng.randint(0, 3))
        own = {letter: rng.choice([extent] * 8 + [1, 1, 4]) for letter, extent in extents.items()}
        shape = [own[letter] if rng.random() < 0.97 else 1 for letter in term]
        if rng.random() < 0.4:
            at = rng.randint(0, len(term))
            term.insert(at, "...")
            shape[at:at] = [rng.choice([extent, extent, 1]) for extent in batch[rng.randint(0, 2) :]]
        terms.append(term)
        shapes.append(shape)
    words = [*terms[0], ",", *terms[1]]
    if rng.random() < 0.6:
        output = [
            word for word in dict.fromkeys([*terms[0], *terms[1]]) if rng.random() < (0.9 if word == "..." else 0.6)
        ]
        words += ["->", *rng.sample(output, len(output))]
    if rng.random() < 0.25:
        words.insert(rng.randint(0, len(words)), rng.choice([" ", " ", " ", "...", "..", "a", "1", "-", ">", ",", "é"]))
    return "".join(words), shapes


def test_einsum_is_numpys():
    def check(spec, shapes):
        try:
            return agrees(
                lambda a, b: warptune.einsum(spec, a, b),
                lambda a, b: torch.einsum(spec, a, b),
                shapes,
                lambda a, b: numpy.einsum(spec, a, b),
            )
        except BaseException as error:
            raise AssertionError((spec, shapes)) from error

    assert 400 < sum(check(*random_einsum(random.Random(seed))) for seed in range(800)) < 750


def test_matmul_and_linear_are_numpys_and_pytorchs():
    rng, results = random.Random(0), 0
    for _ in range(400):
        shapes = [rng.choices([0, 1, 1, 2, 2, 2, 2, 2, 3], k=rng.randint(0, 4)) for _ in range(2)]
        results += agrees(warptune.matmul, torch.matmul, shapes, numpy.matmul)
        if len(shapes[1]) == 2:
            results += agrees(warptune.linear, torch.nn.functional.linear, [*shapes, shapes[1][:1]])
    assert results > 100


def test_conv_is_pytorchs():
    def check(rng):
        axes, groups = rng.randint(1, 3), rng.choice([1, 1, 2])
        x = [rng.choice([0, 1, 2, 2]), groups * rng.randint(1, 2), *rng.choices(range(1, 7), k=axes)]
        w = [rng.choice([2, 3, 4, 4]), x[1] // groups, *rng.choices([1, 3], k=axes)]
        stride, dilation = (rng.choice([1, 1, 2, tuple(rng.choices([1, 2], k=axes))]) for _ in range(2))
        settings = stride, rng.choice([0, 1, [2], "same", "valid"]), dilation, groups
        theirs = getattr(torch.nn.functional, f"conv{axes}d")
        return agrees(lambda *t: warptune.conv(*t, *settings), lambda *t: theirs(*t, *settings), [x, w, w[:1]])

    assert sum(check(random.Random(seed)) for seed in range(150)) > 60


@pytest.mark.parametrize(
    ("text", "dtype", "exact"),
    [
        ("x * n + clamp(x, -n, 2 * n) + (x < n) + i / n + where(x, n, 0)", torch.float32, 0),
        ("n * i * x + x ** n + n ** 3 * x", torch.float32, 0),
        ("where(i < n, x, 0)", torch.float32, 1),
        ("x * (n + 1) + (i * n) % n", torch.float32, 3),
        ("where(x > 0, n, -n)", torch.int64, 2),
        ("x + int(n)", torch.float32, 1),
    ],
)
def test_only_an_integer_that_meets_integers_changes_the_problem(gpu, text, dtype, exact):
    for n in 3.0, 3:
        warptune.elementwise(text, x=torch.ones(4), n=n, dtype=dtype)
    assert gpu.ran[1].count("int(n)") == exact
    assert exact or gpu.ran[0] == gpu.ran[1]


def test_an_integer_beta_of_0_still_ignores_nan():
    c = torch.full((4,), torch.nan)
    assert warptune.elementwise("1 + 2 * beta * i * c", c=c, beta=0).tolist() == [1] * 4


def test_a_huge_integer_is_taken_where_it_meets_only_floats():
    assert warptune.elementwise("x * n", x=torch.ones(1), n=2**70).tolist() == [2.0**70]
    with pytest.raises(warptune.InvalidArgumentError, match="beyond the range of f64"):
        warptune.elementwise("x * n", x=torch.ones(1), n=10**400)


def test_an_integer_product_stays_exact_with_an_integer_scalar():
    a = torch.full((2, 3), 127, dtype=torch.int8)
    found = warptune.matmul(a, a.T, epilogue="alpha * acc + 1", alpha=2**40 + 1, dtype=torch.int64)
    assert found.unique().tolist() == [(2**40 + 1) * 3 * 127 * 127 + 1]


@pytest.mark.parametrize("needs_gradient", [False, True])
@pytest.mark.parametrize(("text", "fits", "overflows"), [("(i + n) ** 5", 6207, 6208), ("n * n + 1", 2**31, -(2**32))])
def test_integer_scalars_do_not_overflow(text, fits, overflows, needs_gradient):
    def last(n):
        x = torch.ones(2, dtype=torch.float64, requires_grad=needs_gradient)
        return warptune.elementwise(f"x * ({text})", x=x, n=n)[-1].item()

    for n in fits, float(overflows):
        assert last(n) == pytest.approx(eval(text, {"i": 1, "n": n}))
    with pytest.raises(warptune.InvalidArgumentError, match="can overflow"):
        last(overflows)


def test_a_wide_integer_is_not_divided_by_a_rounded_power_of_a_scalar(gpu):
    warptune.elementwise("x // n ** i % n", x=torch.arange(8), n=16, dtype=torch.float16)
    with pytest.raises(warptune.InvalidArgumentError, match="would be computed in floats"):
        warptune.Client(device="h100").lookup(gpu.ran[-1])


def test_the_backward_pass_may_divide_coordinates_by_a_power_as_the_forward_pass_does(gpu):
    x = torch.ones(4, 2, requires_grad=True)
    warptune.elementwise("x * (i // 2 ** j % 2)", x=x).sum().backward()
    assert x.grad.tolist() == [[0, 0], [1, 0], [0, 1], [1, 1]]
    assert warptune.Client(device="h100").lookup(gpu.ran[-1]).signature.output == "out"
