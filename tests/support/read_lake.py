"""Reads Parquet files, objects and Iceberg tables with pyarrow, boto3, pyiceberg and DuckDB.

Each line of its input is a request in JSON, and each line of its output an answer. A request names a function below
in `action`, and has that function's arguments.
"""

import datetime
import decimal
import functools
import importlib.resources
import io
import json
import pathlib
import sys
import traceback

import boto3
import duckdb
import pyarrow.parquet
import pyiceberg.types
from pyiceberg.catalog import load_catalog


def text(value):
    match value:
        case None:
            return None
        case bool():
            return str(value).lower()
        case float() | decimal.Decimal():
            return format(decimal.Decimal(value), "f")
        case bytes():
            return value.hex()
        case datetime.datetime(tzinfo=None):
            return value.isoformat(" ", "microseconds")
        case datetime.datetime():
            return text(value.astimezone(datetime.UTC).replace(tzinfo=None)) + "Z"
        case dict():
            return "{" + ",".join(f"{name}={text(item)}" for name, item in value.items()) + "}"
        case list() | tuple():
            return "[" + ",".join(str(text(item)) for item in value) + "]"
    return str(value)


def rows_of(table):
    columns = [column.to_pylist() for column in table.columns]
    return {"columns": table.column_names, "rows": [[text(value) for value in row] for row in zip(*columns)]}


def client(s3):
    keys = {"aws_access_key_id": s3["S3_ACCESS_KEY"], "aws_secret_access_key": s3["S3_SECRET_KEY"]}
    return boto3.client("s3", endpoint_url=s3["S3_ENDPOINT"], region_name="us-east-1", **keys)


def duck(s3):
    """A new session, which has seen no file."""
    return duck_database(json.dumps(s3)).cursor()


@functools.cache
def duck_database(server):
    """Loading the extensions takes longer than most queries."""
    s3, settings = json.loads(server), {"autoinstall_known_extensions": False, "enable_external_file_cache": False, "threads": 1}
    connection = duckdb.connect(config=settings)
    for name in ("avro", "httpfs", "iceberg"):
        folder = importlib.resources.files(f"duckdb_extension_{name}") / "extensions" / f"v{duckdb.__version__}"
        connection.execute(f"LOAD '{folder / name}.duckdb_extension'")
    connection.execute("SET GLOBAL TimeZone = 'UTC'")
    if s3:
        connection.execute(
            f"CREATE SECRET (TYPE s3, KEY_ID '{s3['S3_ACCESS_KEY']}', SECRET '{s3['S3_SECRET_KEY']}', REGION 'us-east-1', "
            f"ENDPOINT '{s3['S3_ENDPOINT'].removeprefix('http://')}', URL_STYLE 'path', USE_SSL false)"
        )
    return connection


def query(sql, folder, s3=None):
    """What DuckDB answers in that folder."""
    connection = duck(s3)
    connection.execute("SET file_search_path = ?", [folder])
    return rows_of(connection.execute(sql).to_arrow_table())


def parquet(path, s3=None):
    """A file as pyarrow sees it."""
    source = io.BytesIO(client(s3).get_object(Bucket=s3["S3_BUCKET"], Key=path)["Body"].read()) if s3 else path
    file = pyarrow.parquet.ParquetFile(source)
    groups = [file.metadata.row_group(number) for number in range(file.num_row_groups)]
    chunks = [group.column(number) for group in groups for number in range(group.num_columns)]
    return rows_of(file.read()) | {
        "types": [str(field.type) for field in file.schema_arrow],
        "groups": [group.num_rows for group in groups],
        "codecs": sorted({chunk.compression for chunk in chunks}),
        "has_statistics": all(chunk.is_stats_set for chunk in chunks),
    }


def download(prefix, folder, s3):
    """Copies the objects under the prefix into that folder, and gives their names and sizes."""
    store, sizes = client(s3), {}
    for page in store.get_paginator("list_objects_v2").paginate(Bucket=s3["S3_BUCKET"], Prefix=prefix):
        for found in page.get("Contents", []):
            path = pathlib.Path(folder, found["Key"].removeprefix(prefix))
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_bytes(store.get_object(Bucket=s3["S3_BUCKET"], Key=found["Key"])["Body"].read())
            sizes[found["Key"].removeprefix(prefix)] = found["Size"]
    return sizes


def create_bucket(s3):
    client(s3).create_bucket(Bucket=s3["S3_BUCKET"])


def upload(key, content, s3):
    client(s3).put_object(Bucket=s3["S3_BUCKET"], Key=key, Body=content.encode())


def read(catalog, tables, warehouse=None, s3=None):
    """Each table as pyiceberg reads it, and as DuckDB does: by its folder in a local warehouse."""
    catalog, connection, found = load_catalog("default", **catalog), duck(s3), {}
    for name in tables:
        identifier = tuple(name.split(".", 1))
        if catalog.table_exists(identifier):
            table = catalog.load_table(identifier)
            location = "/".join([warehouse, *identifier]) if warehouse and name.replace(".", "").isidentifier() else table.metadata_location
            scanned = connection.execute("SELECT * FROM iceberg_scan(?)", [location]).to_arrow_table()
            found[name] = {"pyiceberg": rows_of(table.scan().to_arrow()), "DuckDB": rows_of(scanned)}
    return found


def evaluate(catalog, table, code):
    """An expression about a table and its catalog in pyiceberg."""
    catalog = load_catalog("default", **catalog)
    names = {"catalog": catalog, "table": table and catalog.load_table(table), "types": pyiceberg.types, "pyarrow": pyarrow}
    return eval(code, names)


for line in sys.stdin:
    request = json.loads(line)
    try:
        answer = {"result": globals()[request.pop("action")](**request)}
    except Exception:  # noqa: BLE001 - the test that asked gets the whole trace
        answer = {"error": traceback.format_exc()}
    print(json.dumps(answer, default=str), flush=True)
