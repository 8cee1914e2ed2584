"""Puts results in a database that no replay gives: a custom kernel's, and very many.

Each is a copy of the first search. Fields that are appended to a Protobuf message replace its own, or merge with them.
"""

import contextlib
import sqlite3
import struct
import zlib


def _varint(value):
    return bytes([value]) if value < 128 else bytes([value & 127 | 128]) + _varint(value >> 7)


def field(number, value):
    if isinstance(value, int):
        return _varint(number << 3) + _varint(value)
    if isinstance(value, float):
        return _varint(number << 3 | 1) + struct.pack("<d", value)
    data = value.encode() if isinstance(value, str) else value
    return _varint(number << 3 | 2) + _varint(len(data)) + data


def trial(family, config, time_us=None, reason=None, library_version=0):
    candidate = field(1, field(1, family) + field(2, config) + field(4, library_version))
    if reason is not None:
        return candidate + field(6, field(1, 1) + field(2, reason))
    return candidate + field(5, field(1, time_us) + field(2, time_us * 0.995) + field(3, time_us * 1.005))


def _checksum(*values):
    """As server/store/checksums.h has it."""
    data = b""
    for value in values:
        if isinstance(value, str | bytes):
            body = value.encode() if isinstance(value, str) else value
            data += struct.pack("<Bq", 3 if isinstance(value, str) else 4, len(body)) + body
        elif isinstance(value, float):
            data += struct.pack("<Bd", 2, value)
        else:
            data += struct.pack("<Bq", 5 if value is None else 1, value or 0)
    return zlib.crc32(data)


def reseal(db):
    """Gives the searches and trials the checksums of what they now hold."""
    db.create_function("row_checksum", -1, _checksum)
    for table in ("searches", "attempts"):
        columns = [row[1] for row in db.execute(f"PRAGMA table_info({table})")][:-1]
        db.execute(f"UPDATE {table} SET checksum = row_checksum({', '.join(columns)})")


@contextlib.contextmanager
def _opened(database):
    with contextlib.closing(sqlite3.connect(database)) as db, db:
        db.execute("PRAGMA synchronous = OFF")
        db.row_factory = sqlite3.Row
        yield db
        reseal(db)


def _insert(db, table, like, **changes):
    row = dict(like) | changes | {"id": None}
    return db.execute(f"INSERT INTO {table} VALUES ({','.join('?' * len(row))})", list(row.values())).lastrowid


def plant_custom(database, problem, name, reason):
    """An unchecked result of a search for the least energy that was cut short, with two rivals and a failure."""
    trials = [
        trial("custom", f"BLOCK={block},SHAPE=Tile<{items}, 2>", 50.0 + block / 64 + items)
        for block in (128, 256)
        for items in (1, 4)
    ]
    result = field(1, problem) + field(2, name) + field(4, trials[0] + field(8, 0.02) + field(9, 700))
    result += field(7, 5) + field(8, 1)
    result += field(10, 8e6) + field(13, "nvcc 13.0") + field(14, "580.1") + field(17, 1_700_000_000_000)
    result += field(20, 1) + field(21, 1) + field(22, "majority")
    result += field(23, trial("hopper_gemm", "stages=4", 45.0))
    result += field(23, trial("cublaslt", "algo=1", 40.0, library_version=130100))
    with _opened(database) as db:
        search = db.execute("SELECT * FROM searches").fetchone()
        attempt = db.execute("SELECT * FROM attempts").fetchone()
        message = result + field(3, search["device"])
        new = _insert(db, "searches", search, problem=problem, revision="", is_current=1, message=message)
        for number, message in enumerate([*trials, trial("custom", "BLOCK=512", reason=reason)]):
            _insert(db, "attempts", attempt, search_id=new, config=str(number), revision="", message=message)


def plant_disturbed(database):
    """Makes the first result one of a shared GPU."""
    with _opened(database) as db:
        search = db.execute("SELECT * FROM searches").fetchone()
        message = search["message"] + field(12, field(6, 1))
        db.execute("UPDATE searches SET disturbed = 1, message = ? WHERE id = ?", [message, search["id"]])


def plant_many(database, count):
    """Adds `count` results of 100 trials each."""
    with _opened(database) as db:
        search = db.execute("SELECT * FROM searches").fetchone()
        for n in range(count):
            m, k = 1 + n % 500, 64 * (1 + n // 500)
            problem = f"gemm m={m} n=512 k={k} dtype=bf16 b=col"
            message = search["message"] + field(1, problem) + field(9, 1024.0 * m * k) + field(10, 1024.0 * (m + k))
            _insert(db, "searches", search, problem=problem, message=message)
        db.execute(
            "WITH RECURSIVE numbers(n) AS (SELECT 1 UNION ALL SELECT n + 1 FROM numbers WHERE n < 100)"
            " INSERT INTO attempts (search_id, family, config, revision, finalist, registers, shared_bytes, message)"
            " SELECT s.id, '', '', '', 0, 0, 0, ? FROM searches AS s CROSS JOIN numbers WHERE s.id > ?",
            [trial("hopper_gemm", "stages=4", 7.0), search["id"]],
        )
