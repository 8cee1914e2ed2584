"""The operations without PyTorch or a GPU: the problems that they read off arrays."""

import subprocess
import sys
from types import SimpleNamespace

import pytest
from client_harness import ask

import warptune
from warptune import _dispatch

FIND_LAUNCH = _dispatch.find_launch


class AskedError(Exception):
    pass


@pytest.fixture(autouse=True)
def _stop_at_the_lookup(monkeypatch):
    def find_launch(line, array, wanted):
        raise AskedError(line)

    monkeypatch.setattr(_dispatch, "find_launch", find_launch)


def array(*shape, strides=None, typestr="<f2", offset=0):
    """Stands in for an array on a GPU. Its strides and its offset are in elements."""
    size = int(typestr[2:])
    interface = {"version": 3, "shape": shape, "strides": strides and [size * s for s in strides], "typestr": typestr}
    interface["data"] = (id(interface) * 4096 + offset * size, False)
    return SimpleNamespace(__cuda_array_interface__=interface)


def canonical(line):
    return ask("problems", line)[0]["problem"]


def in_place():
    total = array(4, 6, strides=(8, 1))
    warptune.elementwise("x + alpha * y", x=total, y=array(6, typestr="<f4"), alpha=2, out=total)


PROBLEMS = {
    "gemm m=6 n=5 k=8 dtype=f16 b=col epilogue='relu(acc + bias[j])'": lambda: warptune.linear(
        array(2, 3, 8), array(5, 8), array(5), epilogue="relu(acc)", out=array(2, 3, 5)
    ),
    "gemm batch=6 m=4 n=5 k=8 dtype=i8 d.dtype=i32 a.strides=0x8x1": lambda: warptune.matmul(
        array(4, 8, typestr="|i1"), array(2, 3, 8, 5, typestr="|i1"), out=array(2, 3, 4, 5, typestr="<i4")
    ),
    "conv n=2 c=4 k=6 size=9x8 filter=3 stride=2 pad=1x0 layout=nchw dtype=f16": lambda: warptune.conv(
        array(2, 4, 9, 8), array(6, 4, 3, 3), stride=2, padding=(1, 0), out=array(2, 6, 5, 3)
    ),
    "contract spec=ik,kj->ij extents=i:80,k:80,j:80 dtype=f16 a.strides=100x1 d.strides=1x100 d.offset=3": lambda: (
        warptune.einsum(
            "ik,kj", array(80, 80, strides=(100, 1)), array(80, 80), out=array(80, 80, strides=(1, 100), offset=3)
        )
    ),
    "elementwise shape=4x6 dtype=f16 expr=x+alpha*y inplace=x out.strides=8x1 y.dtype=f32 y.strides=0x1": in_place,
}


@pytest.mark.parametrize("line", PROBLEMS)
def test_the_problem_is_read_off_the_arrays(line):
    with pytest.raises(AskedError) as asked:
        PROBLEMS[line]()
    assert canonical(str(asked.value)) == canonical(line)


@pytest.mark.parametrize(
    "epilogue",
    [
        "-acc ** 2 + +acc * -1.5e-3 - (acc - 1) // 2 % 3",
        "acc if 0 < acc <= i < 6 and not j else max(acc, 1, -inf) or 2 ** -acc",
        "acc" + " + 1" * 38,
        "-(" * 38 + "acc" + ")" * 38,
    ],
)
def test_a_bias_is_added_to_each_acc_and_changes_nothing_else(epilogue):
    with pytest.raises(AskedError) as asked:
        warptune.linear(array(4, 8), array(5, 8), array(5), epilogue=epilogue, out=array(4, 5))
    written_out = epilogue.replace("acc", "(acc + bias[j])")
    assert canonical(str(asked.value)) == canonical(f"gemm m=4 n=5 k=8 dtype=f16 b=col epilogue='{written_out}'")


def test_a_call_reaches_the_launcher_and_is_kept_until_a_refresh(monkeypatch):
    monkeypatch.setattr(_dispatch, "find_launch", FIND_LAUNCH)
    asked = []
    monkeypatch.setattr(_dispatch, "device_of", lambda array: asked.append(array) or "h200")
    warptune.set_default_client(None)
    x, y, out = array(4096), array(4096, offset=1), array(4096)
    for lookups in 1, 1, 2:
        if lookups == 2:
            warptune.default_client().refresh()
        # The launcher has found each address as the problem says, and goes on to the driver.
        with pytest.raises(warptune.Error, match=r"driver|GPU's memory"):
            warptune.elementwise("alpha * x + y", y=y, alpha=2, x=x, out=out)
        assert len(asked) == lookups
    assert [call.launch.device for call in _dispatch.CALLS.values()] == ["h200-sxm"]
    warptune.set_default_client(None)


def test_mistakes_are_named():
    a, d, image = array(4, 4), array(4, 4), array(1, 4, 5, 5)
    mistakes = {
        "summed extents must agree": lambda: warptune.matmul(a, array(5, 4), out=d),
        "do not broadcast": lambda: warptune.matmul(array(2, 4, 4), array(3, 4, 4), out=d),
        r"out has shape \(4, 5\)": lambda: warptune.matmul(a, a, out=array(4, 5)),
        "pass out=": lambda: warptune.matmul(a, a),
        "out overlaps a": lambda: warptune.matmul(a, d, out=a),
        "unevenly spaced": lambda: warptune.matmul(array(2, 2, 4), a, out=array(2, 2, 4, strides=(16, 4, 1))),
        "must agree": lambda: warptune.matmul(a, a, out=d, dtype="float32"),
        "no type <c8": lambda: warptune.matmul(array(4, 4, typestr="<c8"), a, out=d),
        "operand 2 is a number": lambda: warptune.matmul(a, 2, out=d),
        "is a builtins.list": lambda: warptune.matmul(a, [[1]], out=d),
        "does not use the argument stream": lambda: warptune.matmul(a, a, out=d, stream=0),
        "pass it as skip=": lambda: warptune.matmul(a, a, out=d, epilogue="acc + skip"),
        "j already has a meaning": lambda: warptune.matmul(a, a, out=d, epilogue="acc + j", j=1),
        "indexed by coordinates: i, j": lambda: warptune.matmul(a, a, out=d, epilogue="v[q]", v=array(4)),
        r"bias has shape \(5,\)": lambda: warptune.linear(a, a, array(5), out=d),
        "must read like Python": lambda: warptune.elementwise("x +", x=a, out=d),
        "not a number": lambda: warptune.elementwise('x + "1"', x=a, out=d),
        "x has 4 channels": lambda: warptune.conv(image, array(2, 3, 3, 3), out=d),
        "stride is 0": lambda: warptune.conv(image, array(2, 4, 3, 3), stride=0, out=d),
        "give whole numbers": lambda: warptune.conv(image, array(2, 4, 3, 3), stride=(1, 1.5), out=d),
        "does not fit": lambda: warptune.conv(image, array(2, 4, 7, 7), out=d),
        "one side more": lambda: warptune.conv(image, array(2, 4, 2, 2), padding="same", out=d),
        "name each axis": lambda: warptune.einsum("..k,kj", a, a, out=d),
        "extents 4 and 5": lambda: warptune.einsum("ik,kj", a, array(5, 4), out=d),
    }
    for message, call in mistakes.items():
        with pytest.raises(warptune.InvalidArgumentError, match=message):
            call()


def test_importing_loads_no_library():
    program = """if True:
        import sys, warptune
        print(bool({"torch", "triton", "ray"} & {*sys.modules}), "libwarptune" in open("/proc/self/maps").read())
    """
    assert subprocess.run([sys.executable, "-c", program], capture_output=True, text=True).stdout == "False False\n"
