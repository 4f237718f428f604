"""The stored payload of a run's job."""

import json

from tests.support.samples import FLOOD
from whenwhy.backend.labels.schema import Labels
from whenwhy.backend.workspace.runs.selection import RunScope


def test_payload_with_replaces_still_loads():
    payload = json.dumps({"document": 3, "screen": FLOOD["labels"], "replaces": "revision-1", "redo": ["error"]})
    assert RunScope.model_validate_json(payload) == RunScope(document=3, screen=Labels(**FLOOD["labels"]))
