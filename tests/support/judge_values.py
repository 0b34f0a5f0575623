"""Says which values a folder of each format holds exactly, as Python's own readers and fastavro decode them.

Arguments: a JSON list of [type, literal], where case N is the row of table S.TN; and the folder of the folders.
It prints, for each folder, the cases that it holds, and fails at one that it holds changed.
"""

import base64
import csv
import io
import json
import re
import struct
import sys
from datetime import date, datetime, timedelta
from decimal import Decimal
from pathlib import Path
from xml.etree import ElementTree
from zoneinfo import ZoneInfo

import fastavro
from read_files import read_bare

# Python's dates begin with the year 1, so counts since 1970 are left as they are.
for logical in ["int-date", "long-timestamp-millis"]:
    del fastavro.read.LOGICAL_READERS[logical]

TIME = re.compile(r"(-?\d{4})-(\d\d)-(\d\d)[ T](\d\d):(\d\d):(\d\d)(?:\.(\d+))? ?(.*)")
NANOS = {"Date": 86_400 * 10**9, "Timestamp": 10**6, "MicroTimestamp": 1000, "NanoTimestamp": 1}


def nanos(fraction):
    return int((fraction or "").ljust(9, "0"))


def time_of(text):
    *fields, fraction, zone = TIME.fullmatch(text).groups()
    return [*map(int, fields), nanos(fraction)], zone


def since_1970(fields):
    """Oracle has no year 0. The Gregorian calendar repeats every 400 years."""
    year, month, day, hour, minute, second, fraction = fields
    cycles, year = divmod(year + (year < 0) - 2000, 400)
    days = (date(2000 + year, month, day) - date(1970, 1, 1)).days + cycles * 146_097
    return (((days * 24 + hour) * 60 + minute) * 60 + second) * 10**9 + fraction


def offset_of(fields, zone):
    if not zone or zone[0] in "+-Z":
        return datetime.strptime(zone or "Z", "%z").utcoffset()
    region, _, abbreviation = zone.partition(" ")
    times = [datetime(*fields[:6], tzinfo=ZoneInfo(region), fold=fold) for fold in (0, 1)]
    (offset,) = {time.utcoffset() for time in times if abbreviation in ("", time.tzname())}
    return offset


def interval_of(text):
    sign, (first, *rest) = -1 if text[0] == "-" else 1, re.split(r"[- :.]", text[1:])
    if len(rest) == 1:
        return sign * (int(first) * 12 + int(rest[0]))
    seconds = ((int(first) * 24 + int(rest[0])) * 60 + int(rest[1])) * 60 + int(rest[2])
    return sign * (seconds * 10**9 + nanos(rest[3]))


def is_same_time(literal, found, logical):
    fields, zone = time_of(literal)
    if isinstance(found, int):
        return since_1970(fields) == found * NANOS[logical] and offset_of(fields, zone) == timedelta(0)
    if logical != "ZonedTimestamp":
        return time_of(found) == (fields, zone)
    # ISO 8601 has a year 0, and no regions.
    iso, offset = time_of(found)
    return iso == [fields[0] + (fields[0] < 0), *fields[1:]] and offset_of(iso, offset) == offset_of(fields, zone)


def number_of(found, scale):
    if isinstance(found, dict):
        found, scale = found["value"], found["scale"]
    if scale is None:
        return Decimal(str(found))
    unscaled = int.from_bytes(base64.b64decode(found) if isinstance(found, str) else found, "big", signed=True)
    return Decimal(f"{unscaled}e{-int(scale)}")


def is_same(kind, literal, found, logical=None, scale=None):
    if (literal, logical) == ("Infinity", "MicroTimestamp"):
        # As Debezium writes it.
        return found == 2**63 - 1
    if kind.endswith(" ARRAY") or not kind.startswith("BINARY_") and literal in ("NaN", "Infinity", "-Infinity"):
        return found == literal
    if kind.startswith(("NUMBER", "FLOAT")):
        return number_of(found, scale) == Decimal(literal)
    if kind.startswith("BINARY_"):
        width = "f" if kind == "BINARY_FLOAT" else "d"
        return struct.pack(width, float(found)) == struct.pack(width, float(literal))
    if kind.startswith(("DATE", "TIMESTAMP")):
        return is_same_time(literal, found, logical)
    if kind.startswith("INTERVAL") and logical == "MicroDuration":
        return found * 1000 == interval_of(literal) * (2_629_800 * 10**9 if "YEAR" in kind else 1)
    if kind.startswith("INTERVAL"):
        return interval_of(found) == interval_of(literal)
    if kind.startswith(("RAW", "BLOB", "LONG RAW")):
        return (base64.b64decode(found) if isinstance(found, str) else found) == bytes.fromhex(literal)
    return str(found).lower() == literal if kind == "BOOLEAN" else found == literal


def column_of(record):
    return record.get("after", record)["C"]


def last_name(name):
    return name and name.rpartition(".")[2]


def read_avro(path):
    if path.read_bytes()[:4] != b"Obj\x01":
        return [column_of(*read_bare(path))]
    reader = fastavro.reader(io.BytesIO(path.read_bytes()))
    fields = reader.writer_schema["fields"]
    fields = fields[0]["type"][1]["fields"] if fields[0]["name"] == "before" else fields
    kind = next((field["type"][1] for field in fields if field["name"] == "C"), None)
    return column_of(*reader), last_name(kind.get("connect.name")) if isinstance(kind, dict) else None


def read_json(path):
    record = json.loads(path.read_text(), parse_float=Decimal)
    if "payload" not in record:
        return [column_of(record)]
    fields = record["schema"]["fields"]
    (field,) = [field for field in fields[0].get("fields", fields) if field["field"] == "C"]
    return column_of(record["payload"]), last_name(field.get("name")), field.get("parameters", {}).get("scale")


def read_txt(path):
    (fields,) = csv.reader(io.StringIO(path.read_bytes().decode(), newline=""), delimiter="\x01", strict=True)
    return [fields[-1]]


def read_xml(path):
    return [ElementTree.parse(path).find("col[@name='C']/after").text or ""]


def read_redo_log(folder):
    for line in next(folder.glob("[!.]*")).read_text().split("\n")[:-1]:
        record = json.loads(line)
        if record["TABLE_NAME"]:
            literal = record["SQL_REDO"].partition("values ('1',")[2]
            quoted = re.search(r"'((?:[^']|'')*)'", literal)
            text = quoted[1].replace("''", "'") if quoted else ""
            yield int(record["TABLE_NAME"][1:]), [bytes.fromhex(text) if literal.startswith("HEXTORAW") else text]


def read_folder(folder):
    for path in folder.glob("S.T*"):
        yield int(re.match(r"S\.T(\d+)", path.name)[1]), globals()["read_" + path.suffix[1:]](path)


def exact_cases(folder, cases):
    for case, found in read_redo_log(folder) if folder.name == "redo_log" else read_folder(folder):
        assert is_same(*cases[case], *found), f"{folder.name} has {found!r} for {cases[case]}"
        yield case


all_cases = json.loads(Path(sys.argv[1]).read_text())
print(json.dumps({folder.name: sorted(exact_cases(folder, all_cases)) for folder in Path(sys.argv[2]).iterdir()}))
