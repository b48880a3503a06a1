"""Loads a folder's handler as the Endpoints toolkit does, and answers a request a line."""

import importlib.util
import json
import sys

folder = sys.argv[1]
spec = importlib.util.spec_from_file_location("handler.EndpointHandler", f"{folder}/handler.py")
module = sys.modules[spec.name] = importlib.util.module_from_spec(spec)
spec.loader.exec_module(module)
for line in sys.stdin:
    path, request = json.loads(line)
    print(json.dumps(module.EndpointHandler(path or folder)(request)))
