"""Prints, as JSON, the records that other people's readers find in each folder under the given one.

A folder's name begins with its kind of file.
"""

import csv
import gzip
import io
import json
import sys
from decimal import Decimal
from pathlib import Path
from xml.etree import ElementTree

import fastavro
import jsonschema

if sys.version_info >= (3, 14):
    from compression import zstd
else:
    from backports import zstd


def beside(path, suffix):
    return json.loads(path.with_name(f"_{path.name}.{suffix}").read_text())


def content(path):
    unpack = {".gz": gzip.decompress, ".zst": zstd.decompress}.get(path.suffix, bytes)
    return unpack(path.read_bytes())


def datums(data, schema):
    stream = io.BytesIO(data)
    while stream.tell() < len(data):
        yield fastavro.schemaless_reader(stream, schema)


def read_ocf(path):
    return list(fastavro.reader(io.BytesIO(content(path))))


def read_bare(path):
    return list(datums(content(path), beside(path, "avsc")))


def read_wrapped(path):
    schema = beside(path, "avsc")
    canonical = fastavro.schema.to_parsing_canonical_form(schema)
    fingerprint = bytes.fromhex(fastavro.schema.fingerprint(canonical, "CRC-64-AVRO"))
    for wrapper in datums(content(path), beside(path, "generic_wrapper.avsc")):
        assert wrapper["schema_fingerprint"] == int.from_bytes(fingerprint, "little", signed=True)
        yield from datums(wrapper["payload"], schema)


def read_json(path):
    for line in content(path).splitlines():
        record = json.loads(line, parse_float=Decimal)
        jsonschema.validate(record, beside(path, "schema.json"))
        yield record


def read_csv(path):
    return list(csv.reader(io.StringIO(content(path).decode(), newline=""), strict=True))


def read_xml(path):
    for line in content(path).splitlines():
        operation = ElementTree.fromstring(line)
        images = {col.get("name"): {image.tag: image.attrib or image.text for image in col} for col in operation}
        yield {**operation.attrib, **images}


def plain(value):
    if isinstance(value, Decimal):
        text = format(value, "f")
        return text.rstrip("0").rstrip(".") if "." in text else text
    return value.hex() if isinstance(value, bytes) else value.isoformat()


def read_folder(folder):
    read = globals()["read_" + folder.name.split("-")[0]]
    return [record for path in sorted(folder.iterdir()) if path.name[0] not in "_." for record in read(path)]


if __name__ == "__main__":
    found = {folder.name: read_folder(folder) for folder in Path(sys.argv[1]).iterdir()}
    print(json.dumps(found, default=plain))
