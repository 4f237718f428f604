"""A file with one question on each line is merged into one document, without rebuilding it for each line."""

import pytest

from tests.support.helpers import make_files
from whenwhy.backend.errors import UserError
from whenwhy.backend.workspace.datasets import import_plan
from whenwhy.backend.workspace.datasets.importing import ImportOptions, import_files


def make_line(number, answer="yes", **question_fields):
    question = {"id": f"q{number}", "text": f"Question {number:03}?"} | question_fields
    labels = {"answers": [{"question": question["id"], "answer": answer}]}
    return {"id": "x", "text": "Rain fell.", "questions": [question], "labels": labels}


def test_document_is_serialized_a_constant_number_of_times(cli, workspace, monkeypatch):
    calls, serialize = [], import_plan.document_to_columns
    monkeypatch.setattr(import_plan, "document_to_columns", lambda document: calls.append(1) or serialize(document))
    lines = [make_line(number) for number in reversed(range(600))]
    assert import_files(workspace, make_files(*lines), ImportOptions("d")).sizes["answers"] == 600
    assert not import_files(workspace, make_files(*lines), ImportOptions("d")).adds_anything
    answers = [{"id": "x", "labels": make_line(number, "no")["labels"]} for number in range(600)]
    import_files(workspace, make_files(*answers), ImportOptions("d", "annotator:ann"))
    assert len(calls) == 6
    [line] = cli("export", "--dataset", "d", "--labels", "annotator:ann").lines
    assert [question["id"] for question in line["questions"]] == [f"q{number}" for number in range(600)]
    assert [answer["answer"] for answer in line["labels"]["answers"]] == ["no"] * 600


def test_later_line_adds_document_fields_and_a_repeat_is_counted(cli, workspace):
    lines = [make_line(1), make_line(2) | {"date": "2024-06-14"}, make_line(1)]
    plan = import_files(workspace, make_files(*lines), ImportOptions("d"))
    assert plan.notes == ["Left out 1 exact repeat of an earlier record."]
    assert cli("export", "--dataset", "d").lines[0]["date"] == "2024-06-14"


@pytest.mark.parametrize(
    ("line", "message"),
    [
        (make_line(1, "no"), "the answer to the question 'q1' occurs 2 times"),
        (make_line(1, text="Another?"), "the question id 'q1' occurs 2 times"),
        (make_line(3) | {"labels": make_line(9)["labels"]}, "an answer names the question 'q9'"),
        (make_line(3) | {"text": "Snow fell."}, "the id 'x' is also used at d.jsonl: line 1"),
    ],
)
def test_conflicting_line_is_refused_at_its_location(workspace, line, message):
    with pytest.raises(UserError, match=f"line 3: {message}"):
        import_files(workspace, make_files(make_line(1), make_line(2), line), ImportOptions("d"))
