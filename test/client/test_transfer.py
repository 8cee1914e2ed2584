"""export and import."""

import csv
import io
import json

import pytest
from client_harness import ask, refusal, run, stop_embedded_servers

NAMES = ["=1+1", "'tis", "@home, -3"]


@pytest.fixture
def tuned(recorded):
    for problem, name in zip(recorded, NAMES, strict=False):
        run("tune", f'{problem} name="{name}"', "--replay", "frozen", "--trials", 2)
    return recorded


@pytest.fixture
def other(tmp_path):
    """The flags for a second database."""
    path = tmp_path / "other.db"
    yield ("--db", path)
    stop_embedded_servers(path)


@pytest.fixture
def shipped(monkeypatch):
    """The export of the shipped results, as a header and rows."""
    monkeypatch.delenv("WARPTUNE_NO_SHIPPED")
    return list(csv.reader(io.StringIO(run("export", "--shipped").stdout)))


def as_csv(rows, **dialect):
    text = io.StringIO()
    csv.writer(text, **dialect).writerows(rows)
    return text.getvalue()


def without_importer(export):
    """Its lines without the last column, imported_by."""
    return [line.rpartition(",")[0] for line in export.splitlines()]


def test_both_formats_round_trip_and_keep_formulas_as_text(tuned, other, tmp_path):
    table = run("export").stdout
    assert [row["name"] for row in csv.DictReader(io.StringIO(table))] == ["'" + name for name in NAMES]
    run("export", "-o", tmp_path / "results.jsonl")
    lines = (tmp_path / "results.jsonl").read_text()
    assert [json.loads(line)["name"] for line in lines.splitlines()] == NAMES

    assert run("import", "-", *other, stdin=table).stdout.startswith("3 added, 0 replaced, 0 unchanged")
    assert without_importer(run("export", *other).stdout) == without_importer(table)
    assert without_importer(run("export", "--format", "jsonl", *other).stdout) == without_importer(lines)
    for database in (other, ()):
        assert {row["verdict"] for row in ask("import", tmp_path / "results.jsonl", *database)} == {"unchanged"}
    (answer,) = ask("best", tuned[0], "--replay", "frozen", *other)
    assert (answer["source"], answer["checked"]) == ("exact", False)


@pytest.mark.usefixtures("tuned")
def test_a_row_with_no_timing_method_is_chained(other):
    row = ask("export")[0]
    assert row.pop("timing_method") == "interleaved"
    assert "chained" in ask("import", "-", stdin=json.dumps(row))[0]["reason"]
    assert "write interleaved" in run("import", "-", stdin=json.dumps(row | {"timing_method": "x"}), status=2).stderr
    run("import", "-", *other, stdin=json.dumps(row))
    assert [(each["timing_method"], each["stale"]) for each in ask("results", *other)] == [("chained", True)]


def test_a_spreadsheets_copy_reads_the_same(shipped, other, tmp_path):
    header, *rows = shipped[:4]
    for row in rows:
        row[:] = [c.replace(".", ",") if n.endswith("_us") else c for n, c in zip(header, row, strict=True)]
    path = tmp_path / "sheet.csv"
    path.write_bytes(as_csv([["Our results"], [], [n.upper() for n in header], *rows], delimiter=";").encode("utf-16"))
    run("import", path, *other)
    assert without_importer(run("export", *other).stdout) == without_importer(run("export", "--shipped").stdout)[:4]


def test_rows_that_are_not_taken_are_named(shipped, other):
    header, *rows = shipped[:4]
    run("import", "-", *other, stdin=as_csv([header, rows[0]]))
    rows[0][header.index("measured_at")] = "2001-01-01"
    rows[0][header.index("revision")] += "1"
    rows[1][header.index("time_us")] = "fast"
    done = run("import", "-", *other, stdin=as_csv([header, *rows]), status=2)
    assert done.stdout == "1 added, 0 replaced, 0 unchanged, 1 passed over, 1 refused.\n"
    assert "stdin:2: the server's result is newer" in done.stderr
    assert "stdin:3: time_us is 'fast'" in done.stderr
    assert "1 replaced" in run("import", "-", "--replace", *other, stdin=as_csv([header, rows[0]])).stdout


def test_dates_may_be_written_as_spreadsheets_do(shipped, other):
    dates = {
        "2025-01-31": "2025-01-31T00:00:00.000Z",
        "2025/1/31 7:45": "2025-01-31T07:45:00.000Z",
        "2025-01-31 17:45:10,1239 UTC": "2025-01-31T17:45:10.123Z",
        "2025-01-31t17:45:10+0530": "2025-01-31T12:15:10.000Z",
        "1/2/2025": None,
        "25-01-31": None,
        "2025-02-30": None,
        "infinite-past": None,
    }
    header, *rows = shipped[: 1 + len(dates)]
    for row, date in zip(rows, dates, strict=True):
        row[header.index("measured_at")] = date
    done = run("import", "-", *other, stdin=as_csv([header, *rows]), status=2)
    stored = {(row["problem"], row["device"]): row["measured_at"] for row in ask("export", *other)}
    assert [stored.get((row[0], row[2])) for row in rows] == list(dates.values())
    assert "measured_at is '1/2/2025'" in done.stderr


def test_bad_input_is_refused(tmp_path):
    assert "warptune export" in refusal("import", "-", stdin="m,n,k\n1,2,3\n")
    assert "has no config" in refusal("import", "-", stdin="problem,device,family,time_us\n")
    assert "cannot read" in refusal("import", tmp_path / "absent.csv")
    assert "cannot write" in refusal("export", "-o", tmp_path / "absent/results.csv")
    assert "xml" in refusal("export", "--format", "xml")


def test_a_deeply_nested_line_is_refused_alone():
    line = '{"notes":' + "[" * 500_000 + "]" * 500_000 + ',"a":1,"b":2}'
    assert "stdin:1: the JSON is more than 64 levels deep" in run("import", "-", stdin=line, status=2).stderr
