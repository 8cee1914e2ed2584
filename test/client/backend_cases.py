"""Random programs of a product and the work after it, for the backend of torch.compile on a GPU or a simulated one."""

import functools
import math
import random

import torch
from torch import nn
from torch.nn import functional

# These spare Inductor most of its time in the C++ compiler.
QUICK = {"cpp.vec_isa_ok": False, "cpp_cache_precompile_headers": False}

UNARY = [
    *(torch.relu, torch.sigmoid, torch.tanh, torch.erf, torch.abs, torch.neg, torch.sin),
    *(functional.gelu, functional.silu, functional.hardswish, functional.relu6, functional.leaky_relu),
    functools.partial(functional.gelu, approximate="tanh"),
    lambda y: y * 0.3 - 2,
    lambda y: 1.5 - y,
    lambda y: y**2,
    lambda y: y / 3,
    lambda y: 1 / (y.abs() + 1),
    lambda y: (y * y + 1).rsqrt(),
    lambda y: (y * y + 1).log(),
    lambda y: y.clamp(-0.5, 0.7),
    lambda y: y.masked_fill(y > 0.5, -0.25),
    lambda y: torch.where((y > -1) & ~(y >= 1), y, 0),
    lambda y: y - y.mean(-1, keepdim=True),
    lambda y: y * y.mT if y.dim() > 1 and y.shape[-1] == y.shape[-2] else y,
    lambda y: y.contiguous(),
]
BINARY = [
    torch.add,
    torch.mul,
    torch.maximum,
    lambda y, t: t - y,
    lambda y, t: torch.add(y, t, alpha=-0.5),
    lambda y, t: torch.sub(t, y, alpha=2),
    lambda y, t: y / (t * t + 1),
    lambda y, t: y * t.sigmoid() + t,
    lambda y, t: torch.where(t > 0, y, t),
    lambda y, t: torch.addcmul(t, y, t),
    lambda y, t: y + t.cumsum(-1),
    lambda y, t: y * t.float(),
]


class Attention(nn.Module):
    """Four heads of queries share two of keys and values. `biases` says which of q, k and v have one."""

    def __init__(self, biases, width=128):
        super().__init__()
        self.q, self.k, self.v = (nn.Linear(width, width // n, bias) for n, bias in zip((1, 2, 2), biases, strict=True))
        self.out = nn.Linear(width, width)

    def forward(self, x):
        heads = (layer(x).unflatten(-1, (-1, x.shape[-1] // 4)).transpose(1, 2) for layer in (self.q, self.k, self.v))
        return self.out(functional.scaled_dot_product_attention(*heads, enable_gqa=True).transpose(1, 2).flatten(2))


class GatedInOne(nn.Module):
    def __init__(self, bias, width=16):
        super().__init__()
        self.both = nn.Linear(width, 2 * width, bias)

    def forward(self, x):
        gate, up = self.both(x).chunk(2, -1)
        return functional.silu(gate) * up


class Program:
    """`program(*program.inputs)` gives a list of tensors."""

    def __init__(self, seed, device, dtype):
        self._random, self._generator = random.Random(seed), torch.Generator().manual_seed(seed)
        self._device, self._dtype = device, dtype
        self.inputs, self._steps = [], []
        y = self._add_step(None, *self._product())
        self._kept = set()
        for _ in range(self._random.randrange(6)):
            if self._random.random() < 0.1:
                self._kept.add(len(self._steps) - 1)
            y = self._add_step(y, *self._random.choice([self._unary, self._binary, self._binary, self._view])(y))
        self._kept.add(len(self._steps) - 1)

    def __call__(self, *inputs):
        y, results = None, []
        for index, (function, first, last) in enumerate(self._steps):
            y = function(y, *inputs[first:last])
            if index in self._kept:
                results.append(y)
        return results

    def _add_step(self, y, function, *tensors):
        self._steps.append((function, len(self.inputs), len(self.inputs) + len(tensors)))
        self.inputs += tensors
        return function(y, *tensors)

    def _extent(self):
        return self._random.choice([1, 2, 3, 4, 4, 6, 8])

    def _tensor(self, *shape):
        """Now and then its axes lie in another order, or it is a slice of a larger one."""
        order = [*range(len(shape))]
        if self._random.random() < 0.3:
            self._random.shuffle(order)
        margin = self._random.choice([0] * 12 + [1, 8, 8, 8]) if shape else 0
        stored = [shape[axis] + margin * (axis == order[-1]) for axis in order]
        tensor = torch.randn(stored, generator=self._generator, dtype=torch.float64).to(self._device, self._dtype)
        tensor = tensor[..., margin:] if margin else tensor
        return tensor.permute([order.index(axis) for axis in range(len(shape))])

    def _broadcast(self, shape):
        shape = [extent if self._random.random() < 0.7 else 1 for extent in shape]
        return self._tensor(*shape[self._random.choice([0, 0, self._random.randrange(len(shape) + 1)]) :])

    def _product(self):
        tensor, choice = self._tensor, self._random.choice
        z, m, n, k = self._extent(), self._extent(), self._extent(), 1 + self._extent()
        factors = {"alpha": choice([1, 1, -0.5]), "beta": choice([1, 1, 0, 2])}
        match choice(["mm", "linear", "addmm", "bmm", "baddbmm", "pair", "conv", "conv", "transposed"]):
            case "mm":
                return lambda _, a, b: a @ b, tensor(m, k), tensor(k, n)
            case "linear":
                return lambda _, *given: functional.linear(*given), tensor(z, m, k), tensor(n, k), tensor(n)
            case "addmm":
                return lambda _, *g: torch.addmm(*g, **factors), self._broadcast((m, n)), tensor(m, k), tensor(k, n)
            case "bmm":
                return lambda _, a, b: a @ b, tensor(2, z, m, k), tensor(2, z, k, n)
            case "baddbmm":
                tensors = self._broadcast((z, m, n)), tensor(z, m, k), tensor(z, k, n)
                return lambda _, *given: torch.baddbmm(*given, **factors), *tensors
            case "pair":
                gate, tensors = choice(UNARY), (tensor(z, m, k), tensor(n, k), tensor(n), tensor(n, k))
                return lambda _, x, w, bias, up: gate(functional.linear(x, w, bias)) * (x @ up.T), *tensors
            case kind:
                axes, groups = choice([1, 2, 2, 3]), choice([1, 1, 2])
                settings = {"stride": choice([1, 2]), "padding": choice([0, 1]), "groups": groups}
                x, taps = tensor(z, k * groups, *(3 + self._extent() for _ in range(axes))), [choice([1, 3])] * axes
                w = tensor(n * groups, k, *taps) if kind == "conv" else tensor(k * groups, n, *taps)
                function = getattr(functional, f"conv{'' if kind == 'conv' else '_transpose'}{axes}d")
                return lambda _, *given: function(*given, **settings), x, w, *[tensor(n * groups)] * choice([0, 1])

    def _unary(self, y):
        return (self._random.choice(UNARY),)

    def _binary(self, y):
        if self._random.random() < 0.15:
            return lambda y, mask: y * mask, self._broadcast(y.shape) > 0
        return self._random.choice(BINARY), self._broadcast((2, *y.shape) if self._random.random() < 0.1 else y.shape)

    def _view(self, y):
        axis, order = self._random.randrange(y.dim()), self._random.sample(range(y.dim()), y.dim())
        views = [lambda y: y.permute(order), lambda y: y.flatten(axis), lambda y: y.unsqueeze(axis), torch.flatten]
        half = math.gcd(y.shape[axis], 2)
        return (self._random.choice([*views, lambda y: y.unflatten(axis, (-1, half))]),)


def check_random_programs(seeds, device, dtype, with_gradients, tolerance, **options):
    """Compiles the programs as one graph, and compares their results and strides with eager PyTorch's."""
    programs = [Program(seed, device, dtype) for seed in seeds]
    inputs = [[t.detach().requires_grad_(with_gradients and t.is_floating_point()) for t in p.inputs] for p in programs]

    def all_programs(inputs):
        return [program(*given) for program, given in zip(programs, inputs, strict=True)]

    def outcomes(function):
        results, generator = function(inputs), torch.Generator().manual_seed(0)
        if not with_gradients:
            return [(each, None) for each in results]
        flat, leaves = [y for each in results for y in each], [t for each in inputs for t in each if t.requires_grad]
        grads = [torch.randn(y.shape, generator=generator).to(y) for y in flat]
        found = dict(zip(leaves, torch.autograd.grad(flat, leaves, grads, materialize_grads=True), strict=True))
        return [(each, [found.get(t) for t in given]) for each, given in zip(results, inputs, strict=True)]

    fast = torch.compile(all_programs, backend="warptune", fullgraph=True, dynamic=False, options=QUICK | options)
    for seed, found, wanted in zip(seeds, outcomes(fast), outcomes(all_programs), strict=True):
        torch.testing.assert_close(found, wanted, rtol=tolerance, atol=tolerance, msg=f"seed {seed}: {{}}".format)
