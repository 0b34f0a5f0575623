"""Each line of its input is a request in JSON, with a `url` and a Python `expression`, and each line of its output an answer.

The expression may use `client`, which is MongoDB's own, and the functions here.
"""

import json
import sys
import time
import traceback

import bson
import pymongo


def initiate():
    """Makes a replica set of the one server, unless it is one, and waits for its primary."""
    if "setName" not in client.admin.command("hello"):
        client.admin.command("replSetInitiate", {"_id": "rs", "members": [{"_id": 0, "host": "{}:{}".format(*client.address)}]})
    while not client.admin.command("hello")["isWritablePrimary"]:
        time.sleep(0.05)


def tables(database):
    """Each collection's documents, in the order of their ids."""
    return {name: list(client[database][name].find().sort("_id")) for name in sorted(client[database].list_collection_names())}


def typed(document):
    """With the name of each value's type in front of it."""
    return {name: f"{type(value).__name__} {plain(value)}" for name, value in document.items()}


def plain(value):
    if isinstance(value, bson.Decimal128):
        return format(value.to_decimal(), "f")
    return value.hex() if isinstance(value, bytes) else str(value)


for line in sys.stdin:
    request = json.loads(line)
    try:
        with pymongo.MongoClient(request["url"]) as client:
            answer = {"result": eval(request["expression"])}
    except Exception:  # noqa: BLE001 - the test that asked gets the whole trace
        answer = {"error": traceback.format_exc()}
    print(json.dumps(answer, default=plain), flush=True)
