"""The JSON that the editor's routes accept and return."""

import json

import pytest
from pydantic.json_schema import models_json_schema
from starlette.applications import Starlette
from starlette.testclient import TestClient

from tests.support.samples import FLOOD, make_document, make_link_dicts
from whenwhy.backend.workspace.annotation import tasks
from whenwhy.backend.workspace.annotation.context_id import ContextId, ContextKind
from whenwhy.backend.workspace.documents import find_document
from whenwhy.components.editor import protocol
from whenwhy.components.editor.routes import ENDPOINTS, ROUTES, sign_annotator_token

ADD_EVENT = {"id": "edit", "action": "add", "add": {"events": [{"id": "new", "text": "new event"}]}}


@pytest.fixture
def post_request():
    """Return a function that posts to a route in process, and checks that its model round-trips the response."""
    client = TestClient(Starlette(routes=ROUTES))

    def post_to_route(route, status=200, **body):
        headers = {"Authorization": f"Bearer {sign_annotator_token('me')}"}
        response = client.post(f"/workbench/{route}", json=body, headers=headers)
        assert (response.status_code, response.headers["Content-Type"]) == (status, "application/json")
        response_type = ENDPOINTS[route].response_type if status == 200 else protocol.ErrorResponse
        assert response_type.model_validate_json(response.content).to_dict() == response.json()
        return response.json()

    return post_to_route


@pytest.fixture
def document_key(import_documents, workspace):
    import_documents(make_document("x", "a>b b>c"))
    return find_document(workspace, "d", "x").key


def test_view_keeps_nulls_and_omits_unset_label_fields(post_request, document_key):
    view = post_request("edits", document=document_key, edits=[])["view"]
    assert (view["run"], view["revision"], view["proposal"]) == (None, None, {})
    assert view["labels"]["events"][0] == {"id": "a", "text": "event a"}
    assert not view.keys() & {"layers", "compared", "differences"}


def test_invalid_edit_does_not_fail_its_batch(post_request, document_key):
    response = post_request("edits", document=document_key, edits=[{"id": "invalid"}, ADD_EVENT])
    assert (list(response["rejected"]), response["view"]["revision"]) == (["invalid"], "edit")


def test_edits_response_omits_the_view_in_an_unknown_context(post_request, document_key):
    assert list(post_request("edits", document=document_key, edits=[ADD_EVENT], desk="unknown")) == ["rejected"]


def test_answer_cards_pass_imported_notes_through(post_request, import_documents, workspace):
    import_documents(FLOOD)
    labels = {"answers": [{"question": "q1", "answer": "yes", "confidence": 0.9}]}
    notes = {"questions": {"q1": {"counterfactuals": [{"text": "Did it?", "answer": [1], "confidence": "high"}]}}}
    import_documents({"id": FLOOD["id"], "labels": labels, "notes": notes}, source="run:r")
    key = find_document(workspace, "d", FLOOD["id"]).key
    answered, unanswered = post_request("edits", document=key, run="r", edits=[])["view"]["cards"]
    [counterfactual] = answered["counterfactuals"]
    assert (counterfactual["answer"], counterfactual["confidence"], answered["given"]["earlier"]) == ([1], "high", None)
    assert unanswered.keys() == {"id", "text", "pending", "flags", "gold"}


def test_review_view_has_the_overlay_and_the_differences(post_request, document_key, import_documents):
    import_documents(make_document("x", "a>b"), source="annotator:first")
    import_documents(make_document("x", "b>a"), source="annotator:second")
    view = post_request("edits", document=document_key, edits=[], desk=ContextId.for_review(2))["view"]
    assert [link["only"] for link in view["compared"]["labels"]["temporal"]] == ["B", "A"]
    assert [option["who"] for option in view["differences"][0]["options"]] == [["first"], ["second"], []]


def test_reapply_response_counts_conflicts(post_request, document_key):
    edit = {"id": "edit", "action": "link", "add": {"temporal": make_link_dicts("a>removed")}}
    assert post_request("reapply", document=document_key, edits=[edit])["conflict_count"] == 1


def test_guide_response_includes_the_verdict(post_request, document_key):
    verdict = {"source": "a", "target": "b", "relation": "before"}
    assert verdict in post_request("guide", document=document_key, verdict=verdict)["temporal"]


def test_queue_response_has_a_null_view_at_the_end(post_request, document_key, workspace):
    tasks.create_task(workspace, "t", "d", tasks.TaskSettings())
    context_id = tasks.list_tasks(workspace)[0].context_id
    assert post_request("queue", desk=context_id, action="open")["view"]["layers"] == ["temporal"]
    assert post_request("queue", desk=context_id, action="skip", document=document_key)["view"] is None


@pytest.mark.parametrize("route", ENDPOINTS)
def test_invalid_request_gets_an_error_response(post_request, route):
    assert "is missing" in post_request(route, status=400)["error"]


def test_json_schema_is_generated_for_every_message():
    requests = [protocol.EditorRequest, *(endpoint.request_type for endpoint in ENDPOINTS.values())]
    messages = [protocol.ComponentData, protocol.QueueData, protocol.EditorData, protocol.ErrorResponse]
    messages += [endpoint.response_type for endpoint in ENDPOINTS.values()]
    request_schemas = models_json_schema([(model, "validation") for model in requests])[1]["$defs"]
    schemas = models_json_schema([(model, "serialization") for model in messages])[1]["$defs"]
    assert request_schemas["EditsRequest"]["properties"]["edits"]["items"] == {"$ref": "#/$defs/Edit"}
    assert schemas["EditorView"]["properties"]["labels"] == {"$ref": "#/$defs/Labels"}
    assert "revision" in schemas["EditorView"]["required"] and "layers" not in schemas["EditorView"]["required"]
    assert "#/$defs/CausalLink" in json.dumps(schemas["DifferenceOption"])


@pytest.mark.parametrize(
    ("context_id", "expected"),
    [
        ("", ContextKind.WORKBENCH),
        ("task 0a1b", ContextKind.TASK),
        ("review 12", ContextKind.REVIEW),
        ("task", None),
        ("review -1", None),
        ("workbench", None),
    ],
)
def test_context_id_parses_its_kind(context_id, expected):
    assert ContextId(context_id).kind is expected
