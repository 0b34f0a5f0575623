"""Checks the Kubernetes manifests on standard input against the API's schemas, and prints them as JSON."""

import json
import sys

import kubernetes_validate
import yaml

manifests = list(yaml.safe_load_all(sys.stdin))
for manifest in manifests:
    kubernetes_validate.validate(manifest, "1.33", strict=True)
print(json.dumps(manifests))
