"""The dashboard's server: its port, whom it refuses, and bad requests."""

import contextlib
import csv
import http.client
import json
import socket
import time
from urllib.parse import urlencode

import pytest
from client_harness import ask, run, stop_embedded_servers
from planting import plant_custom, plant_disturbed, plant_many

DECODE = "gemm m=16 n=4096 k=4096 dtype=bf16 b=col"
CUSTOM = "custom kernel=saxpy n=1000000"
FREE_PORT = ("--http", "127.0.0.1:0")
JSON = {"Content-Type": "application/json"}


def fetch(server, path, form=None, headers=None):
    """The status and the text."""
    with contextlib.closing(http.client.HTTPConnection(server.dashboard.removeprefix("http://"))) as connection:
        if form is None:
            connection.request("GET", path, headers=headers or {})
        else:
            connection.request("POST", path, json.dumps(form), JSON | (headers or {}))
        response = connection.getresponse()
        return response.status, response.read().decode()


def view(server, name, **query):
    status, text = fetch(server, f"/api/{name}?{urlencode(query)}")
    assert status == 200, text
    return json.loads(text)


@pytest.fixture
def tuned(recorded, database):
    ask("tune", DECODE, "--replay", "frozen", "--trials", 2)
    stop_embedded_servers(database)


def test_only_a_port_that_was_asked_for_must_be_free(serve, tmp_path):
    first, second = serve(), serve("--db", tmp_path / "second.db")
    assert first.dashboard != second.dashboard
    assert fetch(second, "/")[0] == 200
    with socket.create_server(("127.0.0.1", 0)) as holder:
        taken = f"127.0.0.1:{holder.getsockname()[1]}"
        refused = run("serve", "--listen", "127.0.0.1:0", "--db", tmp_path / "third.db", "--http", taken, status=1)
    assert "the port is in use" in refused.stderr
    assert "HOST:PORT" in run("serve", "--http", "7472", status=2).stderr


def test_other_sites_are_refused(serve):
    server = serve(*FREE_PORT, "--http-host", "tuner.example")
    for path in ("/", "/api/results", "/results.csv"):
        assert fetch(server, path, headers={"Host": "rebound.example:7472"})[0] == 403
        assert fetch(server, path, headers={"Host": "127.0.0.1.rebound.example"})[0] == 403
        for host in ("localhost:9000", "[::1]:7472", "Tuner.example"):
            assert fetch(server, path, headers={"Host": host})[0] == 200
    foreign = [{"Origin": "http://other.example"}, {"Origin": "null"}, {"Sec-Fetch-Site": "same-site"}]
    for headers in [*foreign, {"Content-Type": "text/plain"}]:
        assert fetch(server, "/api/submit", {"problems": DECODE}, headers)[0] == 403
        assert fetch(server, "/api/cancel", {"id": 1}, headers)[0] == 403
    assert fetch(server, "/api/submit?" + urlencode({"problems": DECODE}))[0] == 404
    assert ask("jobs") == []
    assert fetch(server, "/api/check", {"problems": DECODE}, {"Origin": server.dashboard})[0] == 200


def test_bad_requests_get_a_remedy(serve):
    server = serve(*FREE_PORT)
    for path, form, status, words in [
        ("/api/results?sort=tflop", None, 400, "did you mean 'tflops'"),
        ("/api/results?page=0", None, 400, "from 1 on"),
        ("/api/results?q=%FF", None, 400, "UTF-8"),
        ("/api/jobs?before=x", None, 400, "page token"),
        ("/api/problem?" + urlencode({"problem": DECODE, "device": "h9"}), None, 404, "unknown device"),
        ("/../CMakeLists.txt", None, 404, "start at /"),
        ("/api/submit", [], 400, "JSON object"),
        ("/api/submit", json.loads('{"a":' * 65 + "1" + "}" * 65), 400, "64 levels"),
        ("/api/submit", dict.fromkeys(range(5000)), 400, "4096 members"),
        ("/api/submit", {"problems": f"gemm m={'1,' * 200}1 n={'1,' * 200}1 k=8 dtype=f16"}, 400, "warptune tune -f"),
        ("/api/submit", {"problems": 3}, 400, "must be a text"),
        ("/api/submit", {"problems": ""}, 400, "no problems"),
        ("/api/submit", {"problems": "gemm m=1..20000 n=8 k=8 dtype=f16"}, 400, "warptune tune -f"),
        ("/api/submit", {"problems": DECODE, "budget_seconds": -1}, 400, "out of range"),
        ("/api/cancel", {"id": 5}, 404, "job 5"),
    ]:
        answer, text = fetch(server, path, form)
        assert (answer, words in json.loads(text)["error"]) == (status, True), text


@pytest.mark.usefixtures("tuned")
def test_custom_kernels_need_the_flag_and_their_text_stays_text(serve, database):
    plant_custom(database, CUSTOM, " @SUM(A1)", '-2+3,"x"\nnext')
    subject = urlencode({"problem": CUSTOM, "device": "replay:h200-sxm"})
    server = serve(*FREE_PORT)
    for status, text in (
        fetch(server, "/api/submit", {"problems": CUSTOM}),
        fetch(server, f"/api/code?{subject}&form=source"),
    ):
        assert status >= 400
        assert "--allow-custom" in text

    def last_row(path):
        return list(csv.DictReader(fetch(server, path)[1].splitlines(keepends=True)))[-1]

    assert last_row("/results.csv?op=custom")["name"] == "' @SUM(A1)"
    assert last_row(f"/trials.csv?{subject}")["reason"] == '\'-2+3,"x"\nnext'
    assert view(server, "results", q="' OR 1=1 --")["matching"] == 0
    server.stop()
    assert json.loads(fetch(serve(*FREE_PORT, "--allow-custom"), "/api/check", {"problems": CUSTOM})[1])["count"] == 1


@pytest.mark.usefixtures("tuned")
def test_pages_cover_the_results_once_and_follow_new_ones(serve, database):
    plant_many(database, 120)
    server = serve(*FREE_PORT)
    for sort in ("ratio", "-tflops"):
        rows = [row for page in (1, 2, 3) for row in view(server, "results", sort=sort, page=page)["rows"]]
        assert len({row["problem"] for row in rows}) == len(rows) == 121
    assert [row["tflops"] for row in rows] == sorted((row["tflops"] for row in rows), reverse=True)
    assert view(server, "results", q="m=11")["matching"] == 1
    assert len(fetch(server, "/results.csv?size=m=1..5&q=n=512+k%3d64")[1].splitlines()) == 1 + 5

    (again,) = ask("tune", DECODE, "--replay", "frozen", "--trials", 2)
    latest = view(server, "results")
    assert (latest["total"], latest["rows"][0]["result_id"]) == (121, again["id"])
    earlier = view(server, "problem", problem=DECODE, device=again["device"], result=1)
    assert (earlier["result"]["result_id"], [row["result_id"] for row in earlier["history"]]) == (1, [again["id"], 1])


@pytest.mark.usefixtures("tuned")
def test_a_download_imports_with_both_its_configurations(serve, tmp_path):
    server = serve(*FREE_PORT)
    (tmp_path / "results.csv").write_text(fetch(server, "/results.csv?only=stored")[1])
    other = ("--db", tmp_path / "other.db")
    run("import", tmp_path / "results.csv", *other)
    (sent,), (taken,) = ask("export"), ask("export", *other)
    stop_embedded_servers(tmp_path / "other.db")
    assert sent["other_family"]
    assert taken | {"measured_at": ""} == sent | {"measured_at": "", "imported_by": taken["imported_by"]}
    assert "@" in taken["imported_by"]


@pytest.mark.usefixtures("tuned")
def test_a_disturbed_result_is_listed_as_by_the_command_line(serve, database):
    plant_disturbed(database)
    server = serve(*FREE_PORT)
    (row,) = view(server, "results", only="stale")["rows"]
    assert (row["stale"], row["disturbed"]) == (False, True)
    assert len(ask("results", "--stale")) == view(server, "overview")["stale"] == 1
    assert view(server, "results", only="current")["rows"] == ask("results", "--current") == []


def test_the_overview_is_of_one_device_and_keeps_stale_results_apart(recorded, serve, database, monkeypatch):
    monkeypatch.delenv("WARPTUNE_NO_SHIPPED")
    _, current = (ask("tune", line, "--replay", "frozen", "--trials", 2)[0] for line in recorded[:2])
    stop_embedded_servers(database)
    plant_disturbed(database)
    server = serve(*FREE_PORT)
    overview = view(server, "overview")
    assert (overview["device"], overview["results"], overview["stale"]) == (current["device"], 2, 1)
    assert overview["ratio"] == {"count": 1, "median": pytest.approx(current["ratio"])}
    assert overview["share_of_limit"]["median"] == pytest.approx(current["limit_us"] / current["time_us"])
    assert not overview["are_all_stale"]

    shipped = view(server, "overview", device="h200-sxm")
    assert (
        shipped["results"] == shipped["shipped"] == len(ask("results", "--device", "h200", "--server", server.address))
    )
    assert {row["device"] for row in shipped["losers"]} <= {"h200-sxm"}
    assert fetch(server, "/api/overview?device=h999")[0] == 404


def test_sass_is_shown_or_the_remedy_is(serve):
    status, text = fetch(
        serve(*FREE_PORT), "/api/code?" + urlencode({"problem": DECODE, "device": "h100", "form": "sass"})
    )
    assert "HGMMA" in text if status == 200 else "needs nvdisasm" in text


@pytest.mark.parametrize(
    "sent", [b"", b"GET / HTTP/1.1\r\nHost:", b"POST /api/check HTTP/1.1\r\nContent-Length: 99\r\n\r\n{"]
)
def test_idle_and_slow_connections_do_not_delay_a_probe(serve, sent):
    server = serve(*FREE_PORT)
    host, port = server.dashboard.removeprefix("http://").split(":")
    with contextlib.ExitStack() as stack:
        for _ in range(700):
            stack.enter_context(socket.create_connection((host, int(port)), timeout=2)).sendall(sent)
        start = time.monotonic()
        assert fetch(server, "/healthz") == (200, "ok\n")
        assert fetch(server, "/api/jobs")[0] == 200
        server.stop()
        assert time.monotonic() - start < 3
