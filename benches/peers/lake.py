"""The peer and the checker of the `lake` stage. It runs in the benchmark's folder.

Usage: lake.py write|export|compare
"""

import importlib
import importlib.resources
import os
import sys
import time

# The linters' environment has neither.
duckdb = importlib.import_module("duckdb")
parquet = importlib.import_module("pyarrow.parquet")

FILES = "'parquet/*.parquet'"
COLUMNS = "* EXCLUDE (\"table\", op_type, op_ts, current_ts, pos)"


def write() -> None:
    """Prints the seconds and the CPU seconds that pyarrow takes to write our files' rows, after a warm-up."""
    table = parquet.read_table("parquet").combine_chunks()
    for _ in range(2):
        began, cpu = time.perf_counter(), time.process_time()
        with open("pyarrow.parquet", "wb") as file:
            parquet.write_table(table, file, compression="zstd")
            os.fsync(file.fileno())
        times = time.perf_counter() - began, time.process_time() - cpu
    print(*times)


def export() -> None:
    """Our files as JSON Lines, each row as the image after its change."""
    rows = f"SELECT * REPLACE (rtrim(rtrim(amount::text, '0'), '.') AS amount) FROM {FILES}"
    fields = duckdb.sql(f"SELECT {COLUMNS} FROM {FILES}").columns
    duckdb.sql(f"COPY (SELECT op_type, struct_pack({', '.join(fields)}) AS after FROM ({rows})) TO 'parquet.jsonl'")


def compare() -> None:
    """Fails unless the Iceberg table has each key's last row in our files."""
    for name in ("avro", "iceberg"):
        folder = importlib.resources.files(f"duckdb_extension_{name}") / "extensions" / f"v{duckdb.__version__}"
        duckdb.sql(f"LOAD '{folder / name}.duckdb_extension'")
    is_last = "row_number() OVER (PARTITION BY id ORDER BY pos DESC) = 1"
    digest = "SELECT count(*), sum(hash(found)) FROM ({}) found"
    expected = duckdb.sql(digest.format(f"SELECT {COLUMNS} FROM {FILES} QUALIFY {is_last} AND op_type <> 'D'")).fetchone()
    found = duckdb.sql(digest.format("FROM iceberg_scan('lake/bench/items')")).fetchone()
    if found != expected:
        sys.exit(f"the table sums up to {found}, not {expected}")


{"write": write, "export": export, "compare": compare}[sys.argv[1]]()
