"""A wheel, a git URL and a .deb each give a warptune that works in an empty folder. All reuse the build's objects."""

import json
import os
import re
import shutil
import subprocess
import sys
import sysconfig
import zipfile
from dataclasses import dataclass, field
from pathlib import Path

import pytest
from client_harness import BUILD, ROOT, stop_embedded_servers

PROBLEM = "gemm m=16 n=4096 k=4096 dtype=bf16 b=col"
CUDA_12 = ROOT / ".deps/cuda-12.4"
PIP = [sys.executable, "-m", "pip", "--disable-pip-version-check"]
OFFLINE = ["--no-deps", "--no-index", "--no-build-isolation", "--no-cache-dir"]
USERS = {name: value for name, value in os.environ.items() if not name.startswith(("WARPTUNE_", "PYTHON", "VIRTUAL_"))}
# Hatchling is among this interpreter's packages.
BUILDERS = USERS | {"WARPTUNE_BUILD": str(BUILD), "PYTHONPATH": sysconfig.get_path("purelib")}


def run(*command, status=0, **options):
    done = subprocess.run(list(map(str, command)), capture_output=True, text=True, timeout=900, **options)
    assert done.returncode == status, done.stdout + done.stderr
    return done


@dataclass
class Install:
    prefix: Path
    python: Path
    variables: dict[str, str] = field(default_factory=dict)

    @property
    def warptune(self):
        return self.prefix / "bin/warptune"


def pip_install(folder, requirement, environment=BUILDERS, status=0):
    run(sys.executable, "-m", "venv", "--without-pip", folder)
    return run(
        *PIP, "--python", folder / "bin/python", "install", *OFFLINE, requirement, env=environment, status=status
    )


@pytest.fixture(scope="module")
def wheel_file(tmp_path_factory):
    folder = tmp_path_factory.mktemp("dist")
    run(*PIP, "wheel", *OFFLINE, "--wheel-dir", folder, ROOT, env=BUILDERS)
    (file,) = folder.iterdir()
    return file


@pytest.fixture(scope="module")
def wheel(wheel_file, tmp_path_factory):
    prefix = tmp_path_factory.mktemp("wheel") / "an env"
    pip_install(prefix, wheel_file)
    return Install(prefix, prefix / "bin/python")


@pytest.fixture(scope="module")
def git_url(tmp_path_factory):
    """A repository of the working tree, with its uncommitted changes."""
    folder = tmp_path_factory.mktemp("repository")
    git = ["git", "-c", "user.name=test", "-c", "user.email=test@localhost", "-c", "commit.gpgsign=false"]
    run(*git, "init", folder)
    git += ["--git-dir", folder / ".git", "--work-tree", ROOT]
    run(*git, "add", "--all", cwd=ROOT)
    run(*git, "commit", "--no-verify", "--message", "The working tree", cwd=ROOT)
    return f"git+file://{folder}"


@pytest.fixture(scope="module")
def git(git_url, tmp_path_factory):
    prefix = tmp_path_factory.mktemp("git")
    pip_install(prefix, git_url)
    return Install(prefix, prefix / "bin/python")


@pytest.fixture(scope="module")
def deb_file(tmp_path_factory):
    if not shutil.which("dpkg-shlibdeps"):
        pytest.skip("a .deb needs dpkg-dev")
    folder = tmp_path_factory.mktemp("cpack")
    run("cpack", "-B", folder, cwd=BUILD)
    (file,) = folder.glob("*.deb")
    return file


@pytest.fixture(scope="module")
def deb(deb_file, tmp_path_factory):
    """Unpacked, so that the test leaves the system alone."""
    root = tmp_path_factory.mktemp("deb")
    run("dpkg-deb", "--extract", deb_file, root)
    return Install(root / "usr", Path(sys.executable), {"PYTHONPATH": str(root / "usr/lib/python3/dist-packages")})


@pytest.fixture(scope="module")
def cubin_cache(tmp_path_factory):
    return tmp_path_factory.mktemp("cache")


@pytest.fixture
def as_user(tmp_path, cubin_cache):
    """Runs commands in an empty folder, with a new database."""
    database = tmp_path / "data/results.db"
    (tmp_path / "empty").mkdir()
    environment = USERS | {"WARPTUNE_DB": str(database), "WARPTUNE_CACHE": str(cubin_cache), "CUDA_VISIBLE_DEVICES": ""}
    yield lambda *command, status=0, **more: run(
        *command, status=status, cwd=tmp_path / "empty", env=environment | more
    )
    stop_embedded_servers(database)


@pytest.fixture(params=["wheel", "git", "deb"])
def install(request):
    return request.getfixturevalue(request.param)


def test_the_command_tunes_and_looks_up(install, as_user):
    as_user(install.warptune, "tune", PROBLEM, "--replay", "h200", "--trials", 4)
    answer = json.loads(as_user(install.warptune, "best", PROBLEM, "--replay", "h200", "--json").stdout)
    assert (answer["source"], answer["device"]) == ("exact", "replay:h200-sxm")
    assert "--listen" in as_user(install.prefix / "bin/warptuned", "--help").stdout


def test_python_tunes_and_looks_up_with_the_installed_library(install, as_user):
    script = f"""if True:
        import ssl, warptune
        client = warptune.Client(replay="h200")
        client.tune({PROBLEM!r}, trials=4).wait()
        print(client.lookup({PROBLEM!r}, libraries=False).source, warptune._native.library_path())
    """
    source, library = as_user(install.python, "-c", script, **install.variables).stdout.split(maxsplit=1)
    assert source == "exact"
    assert Path(library.strip()).is_relative_to(install.prefix)


def test_capture_brings_the_package_to_a_python_that_lacks_it(install, as_user):
    script = "import sys; print(sys.modules['warptune._capture'].__file__)"
    done = as_user(install.warptune, "capture", "-o", "shapes.txt", "--", sys.executable, "-c", script, status=1)
    assert Path(done.stdout.strip()).resolve().is_relative_to(install.prefix)


def test_the_programs_and_the_package_give_one_version(install, as_user):
    script = "import warptune; print(warptune.__version__)"
    version = as_user(install.python, "-c", script, **install.variables).stdout
    assert re.fullmatch(r"\d+\.\d+\.\d+\n", version)
    for program in ("warptune", "warptuned"):
        assert as_user(install.prefix / "bin" / program, "--version").stdout == f"{program} {version}"


def test_a_package_has_the_notices_of_what_is_compiled_into_it(install):
    (notices,) = install.prefix.glob("**/share/doc/warptune/third-party")
    assert "University of Cincinnati" in (notices / "libcli11-dev.txt").read_text()
    assert "Chart.js" in (notices / "libjs-chart.js.txt").read_text()
    assert "Apache License" in (notices / "common-licenses/Apache-2.0").read_text()


def test_the_wheel_has_a_notice_for_each_library_that_it_carries(wheel):
    (package,) = wheel.prefix.glob("lib/python3*/site-packages/warptune")
    libraries = {file.name.rsplit("-", 1)[0] for file in package.glob("lib/*-*")}
    packages = [file.stem for file in package.glob("share/doc/warptune/third-party/*.txt")]
    listing = run("dpkg-query", "--listfiles", *[name for name in packages if not name.endswith("-dev")]).stdout
    assert len(libraries) > 10
    assert libraries <= {Path(line).name.split(".so")[0] for line in listing.splitlines()}


def test_one_small_wheel_serves_every_python(wheel_file):
    assert re.fullmatch(r"warptune-[\d.]+-py3-none-manylinux_2_\d+_\w+\.whl", wheel_file.name)
    assert wheel_file.stat().st_size < 20 * 2**20 or BUILD.name != "build"
    assert not [name for name in zipfile.ZipFile(wheel_file).namelist() if "example" in name or "_test" in name]


def test_the_wheels_command_names_its_python_and_restores_signals(wheel, as_user):
    script = 'echo "$WARPTUNE_PYTHON"; trap -p PIPE'
    done = as_user(wheel.warptune, "capture", "-o", "shapes.txt", "--", "bash", "-c", script, status=1)
    assert done.stdout == f"{wheel.python}\n"


@pytest.mark.skipif(not CUDA_12.exists(), reason="deploy/setup.sh --tests installs CUDA 12")
def test_with_an_old_driver_a_wheel_takes_nvrtc_12_from_its_own_environment(wheel, as_user):
    """The build's CUDA 13 is there too, and the environment is not activated."""
    (packages,) = wheel.prefix.glob("lib/python3*/site-packages")
    (packages / "nvidia").mkdir()
    (packages / "nvidia/cuda_nvrtc").symlink_to(CUDA_12)
    old_driver = {"WARPTUNE_CUDA": str(BUILD / "test/fake_driver"), "FAKE_CUDA": "12040"}
    ptx = as_user(wheel.warptune, "show", PROBLEM, "--ptx", "--device", "h100", **old_driver).stdout
    assert "release 12." in ptx


def test_pip_says_what_to_install_first(git_url, tmp_path):
    if not shutil.which("apt-get"):
        pytest.skip("the advice is for apt")
    (tmp_path / "dpkg-query").symlink_to(shutil.which("false"))  # As if nothing were installed.
    bare = BUILDERS | {"WARPTUNE_BUILD": "", "PATH": f"{tmp_path}:{USERS['PATH']}"}
    said = pip_install(tmp_path / "env", git_url, bare, status=1).stderr
    assert re.search(r"as root, run: apt-get install g\+\+ .*libgrpc\+\+-dev .*patchelf", said)
    assert "Traceback" not in said


def test_the_deb_depends_on_its_libraries_and_holds_the_service(deb_file, deb):
    depends = run("dpkg-deb", "--field", deb_file, "Depends").stdout
    assert all(name in depends for name in ("libc6 (>=", "libgrpc++", "libprotobuf", "libsqlite3", "adduser"))
    assert "-dev" not in depends
    root = deb.prefix.parent
    assert (root / "lib/systemd/system/warptune.service").is_file()
    for file in run("dpkg-deb", "--info", deb_file, "conffiles").stdout.split():
        assert (root / file.lstrip("/")).is_file()


def test_a_cmake_project_finds_the_client(deb, as_user, tmp_path):
    build = tmp_path / "consumer"
    run("cmake", "-G", "Ninja", "-S", ROOT / "test/deploy/consumer", "-B", build, f"-DCMAKE_PREFIX_PATH={deb.prefix}")
    run("cmake", "--build", build)
    assert "tile_m=" in as_user(build / "consumer", PROBLEM).stdout
    assert as_user(build / "consumer", "gemm m=1", status=1).stderr  # An Error is caught outside the library.
