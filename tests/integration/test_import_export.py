"""Importing and exporting through the command line."""

import copy
import json

import pytest

from tests.support.samples import FLOOD, format_links, make_document

SCRIPT = {
    "scenario": "wash a dog",
    "events": {"0": "dry the dog", "1": "fill the tub", "2": "NONE", "3": "wash a dog"},
    "context": "NONE",
    "gold_edges_for_prediction": ["2->1", "1->0", "0->3"],
}


def replace_field(path, value):
    result = target = copy.deepcopy(FLOOD)
    for key in path[:-1]:
        target = target[key]
    target[path[-1]] = value
    return result


def test_export_matches_import(cli, import_documents):
    edge_case = replace_field(["meta"], {"note": "line\u2028break", "n": [1, 2]}) | {"id": "odd"}
    edge_case["labels"] |= {"context_covers": ["e1"], "causal": []}
    edge_case["labels"]["temporal"][0]["original"] = "INCLUDES"
    import_documents(FLOOD, edge_case, {"id": "bare", "text": "No labels."})
    assert cli("export", "--dataset", "d").lines == [
        FLOOD,
        edge_case,
        {"id": "bare", "text": "No labels.", "labels": {}},
    ]


def test_run_round_trip_preserves_predictions_and_scores(cli, import_documents, install_scripted_engine, tmp_path):
    install_scripted_engine('"stepA -> stepB"', "no idea")
    import_documents(make_document("x", "a>b b>c"))
    cli("run", "order/not", "--dataset", "d", "--name", "r", "--set", "shuffles=2")
    cli("export", "--dataset", "d", "--labels", "run:r", "-o", tmp_path / "run.jsonl")
    cli("export", "--dataset", "d", "-o", tmp_path / "gold.jsonl")
    scores = cli("score", "r", "--json").json

    cli("import", tmp_path / "run.jsonl", "--dataset", "e", "--workspace", tmp_path / "other", fails="--as run:NAME")
    cli("import", tmp_path / "run.jsonl", "--dataset", "e", "--as", "run:copy")
    cli("import", tmp_path / "gold.jsonl", "--dataset", "e")
    assert cli("export", "--dataset", "e", "--labels", "run:copy").out == (tmp_path / "run.jsonl").read_text()
    assert cli("score", "copy", "--json").json == scores | {"coverage": {"copy": scores["coverage"]["r"]}}


def test_importing_twice_adds_nothing(import_documents):
    for source in ("reference", "annotator:ann", "run:r"):
        assert f"and 1 new {source} label set." in import_documents(FLOOD, source=source).out
        assert f"0 new documents, and 0 new {source} label sets" in import_documents(FLOOD, source=source).out


def test_links_alone_attach_to_a_documents_events(cli, import_documents):
    import_documents(make_document("x", "a>b b>c"))
    import_documents({"id": "x", "labels": {"temporal": [{"source": "a", "target": "b"}]}}, source="run:r")
    assert cli("score", "r", "--json").get_metric("temporal.recall") == 0.5


def test_annotators_imported_work_decides_gold(cli, import_documents):
    import_documents(make_document("x", "a>b"))
    import_documents(make_document("x", "b>a") | {"submitted": False}, source="annotator:cy")
    assert format_links(cli("export", "--dataset", "d").lines[0]["labels"]["temporal"]) == "a>b"
    assert cli("export", "--dataset", "d", "--labels", "annotator:cy").lines[0]["submitted"] is False
    import_documents(make_document("x", "b>a"), source="annotator:ann")
    assert format_links(cli("export", "--dataset", "d").lines[0]["labels"]["temporal"]) == "b>a"
    import_documents(make_document("x", "a>b"), source="annotator:bo")
    assert "temporal" not in cli("export", "--dataset", "d").lines[0]["labels"]


@pytest.mark.parametrize(
    ("invalid_line", "message"),
    [
        ({"text": "No id."}, "'id' is missing"),
        ({"id": "x"}, "needs a text or labels.events"),
        ({"id": "x", "text": "t", "events": []}, "'events' belongs inside 'labels'"),
        ({"id": "x", "text": "half \ud83d"}, "half of a character"),
        ({"id": "x", "text": "t" * 1_000_001}, "has 1,000,001 characters, and the limit is 1,000,000"),
        (replace_field(["labels", "events", 0, "span"], [4, 8]), "holds 'fel', not 'fell'"),
        (replace_field(["labels", "events", 0, "span"], [5, 99]), "does not fit"),
        (replace_field(["labels", "events", 1, "id"], "e1"), "event id 'e1' occurs 2 times"),
        (replace_field(["labels", "temporal", 0, "target"], "e9"), "names the event 'e9'"),
        (replace_field(["labels", "temporal", 0, "target"], "e1"), "to itself"),
        (replace_field(["labels", "temporal", 0, "relation"], "during"), "'before', 'simultaneous' or 'unordered'"),
        (replace_field(["labels", "context_covers"], ["e2"]), "not in context_covers"),
        (replace_field(["labels", "answers", 0, "question"], "q9"), "names the question 'q9'"),
        (replace_field(["labels", "temporl"], []), "'labels.temporl' is not a known field"),
        (make_document("fine", "b>a"), "the id 'fine' is also used at"),
    ],
)
def test_invalid_line_is_reported_and_nothing_is_stored(cli, import_documents, invalid_line, message):
    assert (
        "documents.jsonl: line 2: " in import_documents(make_document("fine", "a>b"), invalid_line, fails=message).err
    )
    assert cli("list", "datasets", "--json").json == []


def test_existing_id_with_different_content_is_rejected(import_documents):
    import_documents(FLOOD, make_document("x", "a>b"))
    import_documents({"id": "flood-1", "text": "Snow fell."}, fails="'flood-1' is already here with a different text")
    import_documents(make_document("x", "c>d"), fails="'x' is already here with different events")


def test_predictions_cannot_be_replaced(import_documents):
    import_documents(make_document("x", "a>b"), source="run:r")
    import_documents(make_document("x", "b>a"), source="run:r", fails="predictions never change")


@pytest.mark.parametrize(
    "make_variant",
    [
        lambda line: "\ufeff\r\n" + line + "\r\n\r\n",
        lambda line: json.dumps([json.loads(line)], indent=2),
        lambda line: json.dumps(json.loads(line), indent=2),
        lambda line: line.replace('"before"', '"BEFORE"').replace('"no"', '"No"').replace('"title"', '"Title"'),
    ],
)
def test_json_variants_are_imported(cli, tmp_path, make_variant):
    (tmp_path / "f.txt").write_bytes(make_variant(json.dumps(FLOOD)).encode())
    cli("import", tmp_path / "f.txt", "--dataset", "d")
    assert cli("export", "--dataset", "d").lines == [FLOOD]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"", "is empty"),
        (b"[]", "no documents"),
        (b"a,b\n1,2", "no documents in a known format"),
        (b'{"id": "a", "text": "caf\xe9"}', "not UTF-8"),
        (b'{"id": "a", "text": "t"}\n\n{"id": "b", ', "line 3: not valid JSON"),
        (b'{"id": "a", "text": "t"}\n7', "line 2: expected an object"),
        (b"[" * 100_000, "nested too deeply"),
    ],
    ids=range(7),
)
def test_invalid_file_gives_one_line_error(cli, tmp_path, content, message):
    (tmp_path / "f").write_bytes(content)
    cli("import", tmp_path / "f", "--dataset", "d", fails=message)


def test_spans_count_code_points_across_windows_line_ends(cli, import_documents):
    text = "👩‍🔬 One.\r\nTwo.\r\nShe flew."
    line = {"id": "x", "text": text, "labels": {"events": [{"id": "e", "text": "flew", "span": [20, 24]}]}}
    import_documents(line)
    assert cli("export", "--dataset", "d").lines == [line]


def test_proscript_reads_the_same_as_an_array_and_as_lines(cli, tmp_path):
    same_title = SCRIPT | {"events": SCRIPT["events"] | {"0": "towel the dog"}}
    (tmp_path / "a.json").write_text(json.dumps([SCRIPT, same_title], indent=2))
    (tmp_path / "b.jsonl").write_text(json.dumps(SCRIPT) + "\n")
    cli("import", tmp_path / "a.json", tmp_path / "b.jsonl", "--dataset", "d")
    first, second = cli("export", "--dataset", "d").lines
    assert first["title"] == second["title"] and first["id"] != second["id"]
    assert first["labels"]["events"][2]["text"] == "decided to wash a dog"
    assert format_links(first["labels"]["temporal"]) == "0>3 1>0 2>1"
    assert (
        "1 new document"
        in cli("import", tmp_path / "a.json", "--dataset", "e", "--limit", 1, "--format", "schema11").out
    )


def test_html_export_writes_one_file_and_warns_about_omissions(cli, import_documents, tmp_path, monkeypatch):
    import_documents(FLOOD, make_document("x", "a>b"))
    (directory := tmp_path / "out").mkdir()
    monkeypatch.chdir(directory)
    cli("export", "--dataset", "d", "--format", "html", fails="--document")
    outcome = cli("export", "--dataset", "d", "--format", "html", "--document", "flood-1", "-o", "page.html")
    assert "Left out 2 answers" in outcome.err
    assert [path.name for path in directory.iterdir()] == ["page.html"]


def test_any_character_is_stored_as_text(cli, import_documents, workspace):
    line = {"id": "x", "text": "a\x00b 🌧", "labels": {"events": [{"id": "e", "text": "🌧", "span": [4, 5]}]}}
    import_documents(line)
    assert cli("export", "--dataset", "d").lines == [line]
    with workspace.db.engine.connect() as connection:
        types = connection.exec_driver_sql("SELECT typeof(text), typeof(labels) FROM documents, claims")
        assert types.one() == ("text", "text")
