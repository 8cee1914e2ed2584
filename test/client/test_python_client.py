"""The Python package without a GPU: its errors, and how a launch checks its arguments."""

import os
import subprocess
import sys
from types import SimpleNamespace

import pytest
from client_harness import BUILD, PROBLEM

import warptune

HALF = "gemm m=200 n=264 k=512 dtype=f16 b=col"


def array(shape, strides=None, typestr="<f2", address=1 << 40):
    """Stands in for an array on a GPU. Its strides are in bytes."""
    interface = {"version": 3, "shape": shape, "strides": strides, "typestr": typestr, "data": (address, False)}
    return SimpleNamespace(__cuda_array_interface__=interface)


def operands(m=200):
    return {
        "a": array((m, 512)),
        "b": array((512, 264), (2, 1024), address=2 << 40),
        "d": array((m, 264), address=3 << 40),
    }


def look_up(problem):
    return warptune.Client(device="h100").lookup(problem, libraries=False)


def test_a_lookup_describes_its_launch():
    launch = look_up(HALF)
    assert (launch.device, launch.source, launch.time_us, launch.checked) == ("h100-sxm", "default", None, False)
    assert launch.signature.tensors[1] == warptune.Parameter("b", "f16", (512, 264), (1, 512), 0)
    assert (launch.signature.output, launch.signature.inplace) == ("d", None)


def test_errors_carry_their_grpc_codes(dead_address):
    with pytest.raises(warptune.InvalidArgumentError, match="colour") as bad:
        warptune.Client().tune(f"{PROBLEM} colour=red")
    with pytest.raises(warptune.UnavailableError, match=dead_address) as absent:
        warptune.Client(dead_address).lookup(PROBLEM)
    assert (bad.value.code, absent.value.code) == (3, 14)
    with pytest.raises(ValueError, match="NUL"):
        warptune.Client().lookup(f"{PROBLEM}\0 d=col")


def test_wrong_arguments_are_refused_even_after_right_ones():
    launch = look_up(HALF)
    launch.check(**operands())
    mistakes = {
        r"tensor a has shape \[100, 512\], but .* \[200, 512\]": {"a": array((100, 512))},
        r"tensor a has shape \[1, 200, 512\]": {"a": array((1, 200, 512))},
        r"tensor b has strides \[264, 1\], but .* \[1, 512\]": {"b": array((512, 264))},
        "not whole elements": {"a": array((200, 512), (1025, 2))},
        "tensor d has type f32, but .* f16": {"d": array((200, 264), typestr="<f4")},
        "tensor d: unknown type": {"d": array((200, 264), typestr="<c8")},
        "unknown argument c; this launch takes a, b, d": {"c": array((200, 264))},
        "a must be a tensor": {"a": 1.0},
        "a is a builtins.list": {"a": [[0.0]]},
        "not a stream": {"stream": "side"},
        "workspace has gaps": {"workspace": array((4, 4), (16, 2))},
    }
    for message, change in mistakes.items():
        with pytest.raises(warptune.InvalidArgumentError, match=message):
            launch(**operands() | change)
    with pytest.raises(warptune.InvalidArgumentError, match="argument b is missing"):
        launch(a=operands()["a"], d=operands()["d"])


@pytest.mark.parametrize("m", [0, 1])
def test_strides_that_reach_no_element_are_ignored(m):
    look_up(HALF.replace("m=200", f"m={m}")).check(**operands(m) | {"a": array((m, 512), (14, 2))})


def test_addresses_reach_the_launcher_whatever_their_order():
    launch = look_up(HALF)
    given = operands() | {"b": array((512, 264), (2, 1024), address=(2 << 40) + 2)}
    for order in "abd", "dab", "bda":
        with pytest.raises(warptune.InvalidArgumentError, match=r"\bb\b.*(align|boundary)"):
            launch(**{name: given[name] for name in order})


def test_scalars_and_in_place_outputs():
    launch = look_up(f'{HALF} epilogue="alpha * acc + beta * c" inplace=c')
    assert (launch.signature.scalars, launch.signature.inplace) == (("alpha", "beta"), "c")
    a, b, d = operands().values()
    launch.check(a=a, b=b, d=d, alpha=0.5, beta=1)
    launch.check(a=a, b=b, c=d, alpha=0.5, beta=1)
    with pytest.raises(warptune.InvalidArgumentError, match="beta is missing"):
        launch(a=a, b=b, d=d, alpha=0.5)
    with pytest.raises(warptune.InvalidArgumentError, match="alpha must be a number"):
        launch(a=a, b=b, d=d, alpha=d, beta=1)
    with pytest.raises(warptune.InvalidArgumentError, match="place"):
        launch(a=a, b=b, d=d, c=array((200, 264), address=4 << 40), alpha=0.5, beta=1)


@pytest.mark.parametrize("layout", ["nhwc", "nchw"])
@pytest.mark.parametrize("size", [(9,), (9, 7), (9, 7, 5)])
@pytest.mark.parametrize(("which", "output"), [("fprop", "y"), ("dgrad", "x"), ("wgrad", "w")])
def test_a_convolutions_tensors_have_their_channels_last_in_either_layout(which, output, size, layout):
    def view(shape, layout):
        last = len(shape) - 1
        fastest_first = [*range(last - 1, 0, -1), last, 0] if layout == "nchw" else range(last, -1, -1)
        strides, stride = [0] * len(shape), 2
        for axis in fastest_first:
            strides[axis], stride = stride, stride * shape[axis]
        return array(shape, tuple(strides))

    extents = "x".join(map(str, size))
    launch = look_up(f"conv pass={which} n=2 c=8 k=16 size={extents} filter=3 pad=1 layout={layout} dtype=f16")
    shapes = {"x": (2, *size, 8), "w": (16, *[3] * len(size), 8), "y": (2, *size, 16)}
    given = {name: view(shape, layout) for name, shape in shapes.items()}
    assert launch.signature.output == output
    launch.check(**given)
    with pytest.raises(warptune.InvalidArgumentError, match="tensor x has strides"):
        launch.check(**given | {"x": view(shapes["x"], "nhwc" if layout == "nchw" else "nchw")})
    with pytest.raises(warptune.InvalidArgumentError, match=r"tensor x has shape .* movedim\(1, -1\)"):
        launch.check(**given | {"x": array((2, 8, *size))})


def test_a_missing_library_is_named(tmp_path):
    environment = os.environ | {"WARPTUNE_LIBRARY": str(tmp_path / "absent.so")}
    command = [sys.executable, "-c", "import warptune; warptune.Client()"]
    done = subprocess.run(command, env=environment, capture_output=True, text=True)
    assert "FailedPreconditionError: cannot load" in done.stderr


def test_the_library_exports_only_its_api():
    command = ["nm", "--dynamic", "--defined-only", "--demangle", "--format=just-symbols", BUILD / "lib/libwarptune.so"]
    symbols = subprocess.run(command, capture_output=True, text=True, check=True).stdout.splitlines()
    api = ("warptune_", "warptune::Client::", "warptune::Job::", "warptune::Launch::")
    assert "warptune_launch_run" in symbols
    assert [name for name in symbols if not name.startswith(api) and not name.endswith("for warptune::Error")] == []
