"""The files for systemd, Docker, Kubernetes and Slurm: checked by their schemas, and their commands run."""

import os
import re
import shutil
import ssl
import subprocess
import types

import dockerfile
import kubernetes_validate
import pytest
import yaml
from client_harness import BUILD, ROOT, ask, refusal, run
from test_security import TOKENS, fetch, make_certificate

DEPLOY = ROOT / "deploy"
MANIFESTS = [each for file in sorted(DEPLOY.glob("kubernetes/*.yaml")) for each in yaml.safe_load_all(file.read_text())]
CONTAINERS = {
    container["name"]: container
    for manifest in MANIFESTS
    if "template" in manifest["spec"]
    for container in manifest["spec"]["template"]["spec"]["containers"]
}

# It runs an array's tasks, or a wrapped command, at once.
SBATCH = """#!/usr/bin/env bash
set -e
if [[ $2 == --wrap=* ]]; then [[ $1 == --dependency=afterany:7 ]]; exec sh -c "${2#--wrap=}"; fi
export SLURM_ARRAY_TASK_COUNT=${2#--array=1-}
for task in $(seq "$SLURM_ARRAY_TASK_COUNT"); do SLURM_ARRAY_TASK_ID=$task "${@:3}" >&2; done
echo '7;cluster'
"""


@pytest.fixture
def on_path(monkeypatch, tmp_path):
    monkeypatch.setenv("PATH", f"{tmp_path}:{BUILD / 'bin'}:{os.environ['PATH']}")


def test_the_unit_is_valid_and_its_settings_start_a_server(serve, tmp_path):
    server = serve("--config", DEPLOY / "systemd/server.toml", "--db", tmp_path / "results.db", "--http", "off")
    assert ask("jobs", "--server", server.address) == []
    if not shutil.which("systemd-analyze"):
        pytest.skip("there is no systemd-analyze")
    unit = tmp_path / "warptune.service"
    unit.write_text((DEPLOY / "systemd/warptune.service").read_text().replace("/usr/bin/warp", f"{BUILD}/bin/warp"))
    said = subprocess.run(["systemd-analyze", "verify", "--man=no", unit], capture_output=True, text=True).stderr
    assert [line for line in said.splitlines() if "warptune" in line and "nvidia-modprobe" not in line] == []


def test_the_dockerfile_parses_and_its_command_asks_for_tokens():
    commands = dockerfile.parse_file(str(DEPLOY / "Dockerfile"))
    assert {command.cmd.lower() for command in commands} <= {name.lower() for name in dockerfile.all_cmds()}
    for command in commands:
        if command.cmd == "RUN":
            subprocess.run(["sh", "-n", "-c", *command.value], check=True)
    assert "needs tokens and TLS" in refusal(*commands[-1].value)


@pytest.mark.parametrize("manifest", MANIFESTS, ids=lambda each: f"{each['kind']}-{each['metadata']['name']}")
def test_a_manifest_keeps_to_its_schema(manifest):
    kubernetes_validate.validate(manifest, "1.34", strict=True)
    with pytest.raises(kubernetes_validate.ValidationError):
        kubernetes_validate.validate(manifest | {"spec": manifest["spec"] | {"misspelt": 1}}, "1.34", strict=True)


@pytest.mark.usefixtures("on_path")
def test_the_containers_commands_run_and_pass_their_probes(serve, tmp_path, recorded):
    (tmp_path / "secrets").mkdir()
    (tmp_path / "secrets/tokens").write_text(f"app read {TOKENS['read']}\n")
    trust = ssl.create_default_context(cafile=make_certificate(tmp_path / "secrets", "tls")[0])

    def moved(word):
        word = re.sub(r"(?<=[= ])/(?=data|secrets|snapshots)", f"{tmp_path}/", word)
        return re.sub(r"0\.0\.0\.0:\d+", "127.0.0.1:0", word)

    def start(name):
        server = serve(*(moved(word) for word in CONTAINERS[name]["args"][1:] if not word.startswith("--listen")))
        site = types.SimpleNamespace(dashboard=server.dashboard, trust=trust)
        for kind in ("startup", "readiness", "liveness"):
            assert fetch(site, CONTAINERS[name][f"{kind}Probe"]["httpGet"]["path"]).status == 200
        return site

    start("server")
    run("tune", recorded[1], "--replay", "frozen", "--trials", 1, "--db", tmp_path / "data/results.db")
    one_round = moved(CONTAINERS["snapshots"]["args"][0]).replace("sleep 60 & wait", "break")
    subprocess.run([*CONTAINERS["snapshots"]["command"], one_round], check=True)
    assert recorded[1] in fetch(start("replica"), "/results.csv", f"Bearer {TOKENS['read']}").text


@pytest.mark.usefixtures("on_path")
def test_the_slurm_example_stores_every_problem(tmp_path, recorded):
    (tmp_path / "sbatch").write_text(SBATCH)
    (tmp_path / "sbatch").chmod(0o755)
    (tmp_path / "suite.txt").write_text("\n".join(recorded))
    arguments = ["2", tmp_path / "suite.txt", tmp_path / "the shards", "--replay=frozen", "--trials=1"]
    subprocess.run([ROOT / "examples/slurm/submit.sh", *arguments], check=True)
    assert sorted(result["problem"] for result in ask("results")) == sorted(recorded)
