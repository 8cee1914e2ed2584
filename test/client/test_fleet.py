"""`warptune fleet tune`. Ray itself runs only in fleet_cases.py, where it has no network."""

import importlib.util
import subprocess
import sys

import pytest
from client_harness import PROBLEM, ROOT, refusal

from warptune._fleet import placement
from warptune._fleet.actor import Options

# The first process of a PID namespace takes all the others with it.
ISOLATED = ["unshare", "--map-current-user", "--keep-caps", "--net", "--pid", "--mount-proc", "--kill-child"]


def test_on_a_real_cluster():
    if importlib.util.find_spec("ray") is None:
        pytest.skip("Ray is not installed")
    try:
        probe = subprocess.run([*ISOLATED, "ip", "link", "set", "lo", "up"], capture_output=True, text=True)
    except FileNotFoundError:
        pytest.skip("Ray runs only in a network namespace, and there is no unshare to make one")
    if probe.returncode != 0:
        pytest.skip(f"Ray runs only in a network namespace, and none can be made: {probe.stderr.strip()}")
    cases = [
        sys.executable,
        "-m",
        "pytest",
        "--tb=short",
        "--durations=5",
        "-p",
        "no:cacheprovider",
        str(ROOT / "test/client/fleet_cases.py"),
    ]
    done = subprocess.run(
        [*ISOLATED, "sh", "-c", 'ip link set lo up && "$@"', "sh", *cases], capture_output=True, text=True, timeout=850
    )
    print(done.stdout, done.stderr)
    assert done.returncode == 0


@pytest.fixture
def without_ray(tmp_path, monkeypatch):
    (tmp_path / "ray.py").write_text("raise ImportError('No module named ray')")
    monkeypatch.setenv("PYTHONPATH", str(tmp_path))
    monkeypatch.setenv("WARPTUNE_PYTHON", sys.executable)


@pytest.mark.usefixtures("without_ray")
class TestBeforeRay:
    def test_a_missing_ray_is_named_with_its_remedy(self, serve):
        line = refusal("fleet", "tune", PROBLEM, "--ray", "auto", "--server", serve().address, status=1)
        assert f"{sys.executable} cannot import Ray" in line
        assert "warptune[ray]" in line

    def test_a_missing_python_is_named(self, serve, monkeypatch):
        monkeypatch.setenv("WARPTUNE_PYTHON", "/absent/python")
        line = refusal("fleet", "tune", PROBLEM, "--ray", "auto", "--server", serve().address, status=1)
        assert "cannot start /absent/python" in line

    def test_a_missing_file_of_credentials_is_named(self, serve, monkeypatch):
        address = serve().address
        monkeypatch.setenv("WARPTUNE_CA", "/absent/ca.pem")
        assert "/absent/ca.pem" in refusal("fleet", "tune", PROBLEM, "--ray", "auto", "--server", address)

    def test_the_server_must_answer(self, dead_address):
        assert "give --server" in refusal("fleet", "tune", PROBLEM, "--ray", "auto")
        assert dead_address in refusal("fleet", "tune", PROBLEM, "--ray", "auto", "--server", dead_address, status=1)

    @pytest.mark.parametrize(
        ("words", "reason"),
        [
            ([PROBLEM, "--budget", "soon"], "not a time"),
            ([PROBLEM, "--strategy", "luck"], "see `warptune fleet tune --help`"),
            ([PROBLEM, "--objective", "fame"], "unknown objective"),
            ([PROBLEM, "--actors", "0"], "not a whole number"),
            (["gemm m=1"], "gemm"),
            ([ROOT / "examples/custom/saxpy.toml", "n=1000"], "custom kernel"),
        ],
    )
    def test_bad_input_is_refused(self, words, reason, dead_address):
        assert reason in refusal("fleet", "tune", *words, "--ray", "auto", "--server", dead_address)


def test_there_is_an_actor_for_each_gpu_of_the_model():
    nodes = [
        {"CPU": 0},
        {"CPU": 64, "GPU": 8, "accelerator_type:H100": 1},
        {"CPU": 64, "GPU": 4, "accelerator_type:A100": 1},
        {"CPU": 8, "GPU": 1, "accelerator_type:A10": 1},
    ]
    assert placement(nodes, "", "") == (13, {"num_gpus": 1})
    assert placement(nodes, "a100", "") == (4, {"num_gpus": 1, "accelerator_type": "A100"})
    assert placement(nodes, "h100-sxm", "") == (8, {"num_gpus": 1, "accelerator_type": "H100"})
    count, needs = placement(nodes, "", "h200")
    assert count == 3
    assert "num_gpus" not in needs


def test_credentials_do_not_print():
    assert "sesame" not in repr(Options("", "", "", "", [], False, "sesame", {"WARPTUNE_TOKEN_FILE": b"sesame"}))
