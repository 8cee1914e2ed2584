"""Tokens and TLS, through the real programs. test/server/access_test.cc goes through every RPC."""

import base64
import contextlib
import http.client
import json
import re
import socket
import ssl
import subprocess
import time

import pytest
from client_harness import PROBLEM, ROOT, ask, refusal, run

import warptune

TOKENS = {role: f"{role}-3f9c2a7e5b1d8046" for role in ("read", "tune", "custom")}
ROUTES = sorted(set(re.findall(r'"(/(?:[a-z][a-z/.]*)?)"', (ROOT / "server/web/routes.cc").read_text())))
ACTIONS = ["/api/check", "/api/submit", "/api/cancel"]


def make_certificate(folder, name):
    certificate, key = folder / f"{name}.crt", folder / f"{name}.key"
    command = "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:prime256v1 -nodes -days 2 -subj /CN=test"
    names = ["-addext", "subjectAltName=IP:127.0.0.1"]
    subprocess.run([*command.split(), *names, "-out", certificate, "-keyout", key], check=True, capture_output=True)
    return certificate, key


@pytest.fixture
def tokens(tmp_path):
    file = tmp_path / "tokens"
    file.write_text("".join(f"{role}-user {role} {token}\n" for role, token in TOKENS.items()))
    return file


@pytest.fixture
def guarded(serve, tokens, tmp_path, monkeypatch, recorded):
    certificate, key = make_certificate(tmp_path, "server")
    monkeypatch.setenv("WARPTUNE_CA", str(certificate))
    flags = ["--tokens", tokens, "--tls-cert", certificate, "--tls-key", key, "--http", "127.0.0.1:0"]
    server = serve(*flags, "--log-level", "debug", "--replay", "frozen")
    server.trust = ssl.create_default_context(cafile=certificate)
    yield server
    assert not any(token in server.log for token in TOKENS.values())


def fetch(server, path, authorization=None, form=None):
    address = server.dashboard.removeprefix("https://")
    with contextlib.closing(http.client.HTTPSConnection(address, context=server.trust)) as connection:
        headers = {"Content-Type": "application/json"} | ({"Authorization": authorization} if authorization else {})
        connection.request("GET" if form is None else "POST", path, None if form is None else json.dumps(form), headers)
        response = connection.getresponse()
        response.text = response.read().decode()
        return response


def test_every_route_refuses_a_missing_wrong_or_weak_token(guarded):
    assert {"/", "/metrics", "/results.csv", "/api/overview", *ACTIONS} < set(ROUTES)
    for path in [*ROUTES, "/main.js", "/unknown"]:
        form = {} if path in ACTIONS else None
        for header in (None, "Bearer ", f"Bearer {TOKENS['tune']}x", "Basic ????", TOKENS["tune"]):
            response = fetch(guarded, path, header, form)
            assert response.status == 401, path
            assert response.getheader("WWW-Authenticate").startswith("Basic ")
        for role, token in TOKENS.items():
            status = fetch(guarded, path, f"Bearer {token}", form).status
            assert (status == 401, status == 403) == (False, role == "read" and path in ACTIONS), path
    assert fetch(guarded, "/healthz").text == "ok\n"


def test_a_browser_gives_its_token_as_the_password(guarded, recorded):
    for user in ("", "me"):
        header = "Basic " + base64.b64encode(f"{user}:{TOKENS['tune']}".encode()).decode()
        assert fetch(guarded, "/api/submit", header, {"problems": recorded[1]}).status == 200
    assert {job["client"] for job in ask("jobs")} == {"tune-user"}
    assert "role custom" in fetch(guarded, "/api/submit", header, {"problems": "custom kernel=k n=1"}).text


def test_the_clients_bring_their_token_over_tls(guarded, recorded, tmp_path, monkeypatch):
    address = f"tls://{guarded.address}"
    assert "WARPTUNE_TOKEN" in refusal("results", "--server", address, status=1)
    monkeypatch.setenv("WARPTUNE_TOKEN", TOKENS["read"])
    assert ask("results", "--server", address) == []
    assert "needs the role tune" in refusal("tune", PROBLEM, "--server", address, status=1)
    assert "write tls://" in refusal("results", "--server", guarded.address, status=1)

    with pytest.raises(warptune.PermissionDeniedError):
        warptune.Client(address).tune(PROBLEM)
    with pytest.raises(warptune.UnauthenticatedError):
        warptune.Client(address, token="unknown").lookup(PROBLEM)
    client = warptune.Client(address, token=TOKENS["tune"], ca=tmp_path / "server.crt")
    client.tune(recorded[1], trials=1).wait()
    assert client.lookup(recorded[1]).source == "exact"

    monkeypatch.delenv("WARPTUNE_TOKEN")
    (tmp_path / "token").write_text(TOKENS["read"] + "\r\n")
    monkeypatch.setenv("WARPTUNE_TOKEN_FILE", str(tmp_path / "token"))
    assert len(ask("results", "--server", address)) == 1
    monkeypatch.setenv("WARPTUNE_CA", str(make_certificate(tmp_path, "impostor")[0]))
    assert "WARPTUNE_CA" in run("results", "--server", address, status=1).stderr


def test_a_token_does_not_leave_the_host_in_the_clear():
    with pytest.raises(warptune.InvalidArgumentError, match="unencrypted"):
        warptune.Client("192.0.2.1:7471", token=TOKENS["read"])  # Making a client contacts nothing.


def test_other_hosts_need_tokens_and_tls(tokens, tmp_path):
    certificate, key = make_certificate(tmp_path, "server")
    tls = ["--tls-cert", certificate, "--tls-key", key]
    tokens.chmod(0o600)
    for where in (["--listen", "0.0.0.0:0"], ["--listen", "127.0.0.1:0", "--http", "0.0.0.0:0"]):
        assert "needs tokens and TLS" in refusal("serve", *where)
        assert "needs TLS" in refusal("serve", *where, "--tokens", tokens)
        assert "needs tokens;" in refusal("serve", *where, *tls)
    assert "both" in refusal("serve", *tls[:2])
    assert "is not the key" in refusal("serve", *tls[:3], make_certificate(tmp_path, "other")[1])
    assert "no certificate" in refusal("serve", "--tls-cert", tokens, *tls[2:])


def test_a_refused_client_does_not_serve_from_its_disk(guarded, recorded, tmp_path):
    address = f"tls://{guarded.address}"
    first = warptune.Client(address, token=TOKENS["read"]).lookup(recorded[1])
    with pytest.raises(warptune.UnauthenticatedError, match="token"):
        warptune.Client(address, token="withdrawn").lookup(recorded[1])
    with pytest.raises(warptune.UnauthenticatedError, match="not trusted"):
        warptune.Client(address, token=TOKENS["read"], ca=make_certificate(tmp_path, "other")[0]).lookup(recorded[1])
    guarded.stop()
    assert warptune.Client(address, token=TOKENS["read"]).lookup(recorded[1]).config == first.config


def test_stalled_handshakes_do_not_delay_a_probe(guarded):
    host, port = guarded.dashboard.removeprefix("https://").split(":")
    with contextlib.ExitStack() as stack:
        for _ in range(64):
            stack.enter_context(socket.create_connection((host, int(port)))).sendall(b"\x16\x03")
        start = time.monotonic()
        assert fetch(guarded, "/healthz").text == "ok\n"
        assert time.monotonic() - start < 1
