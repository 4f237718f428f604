"""Dates, splits, partial layers and the items' optional fields, through import, undo and every export."""

import io
import json
import zipfile

import networkx as nx
import pytest

from tests.support.format_samples import DAM, INVALID_FIELDS, TIMEML, make_invalid_line
from tests.support.helpers import make_files
from tests.support.samples import make_document
from whenwhy.backend import formats
from whenwhy.backend.errors import UserError
from whenwhy.backend.formats import InputFile, jsonl
from whenwhy.backend.formats.training_rows import MAX_WHOLE_PASSAGE_LENGTH
from whenwhy.backend.labels.schema import Labels
from whenwhy.backend.temporal.graph import TemporalGraph
from whenwhy.backend.text.windows import EventWindow
from whenwhy.backend.workspace.datasets.importing import ImportOptions, import_files


def export_documents(format_name, *documents):
    warnings = []
    records = jsonl.read("\n".join(map(json.dumps, documents)))
    return formats.write_export(records, format_name, "out", warnings.append), " ".join(warnings)


def read_lines(name, data):
    records = formats.read_records(formats.collect_files([InputFile.from_bytes(name, data)]))
    return [json.loads(line) for line in jsonl.write(records, print)]


@pytest.mark.parametrize("source", ["reference", "gold", "annotator:ann"])
def test_document_with_every_field_is_exported_unchanged(cli, import_documents, source):
    plain = make_document("x", "a>b")
    import_documents(plain, DAM, source=source)  # the first row of the bulk insert has null columns
    for exported_source in (source, "gold"):
        assert cli("export", "--dataset", "d", "--labels", exported_source).lines == [plain, DAM]


@pytest.mark.parametrize(
    ("fields", "expected"),
    [
        ({"Date": "2024-06", "SPLIT": "dev"}, {"date": "2024-06", "split": "dev"}),
        ({"date": "last spring", "split": 3}, {"meta": {"date": "last spring", "split": 3}}),
        ({"date": 20240614, "split": ""}, {"meta": {"date": 20240614, "split": ""}}),
        ({"date": None, "split": None}, {}),
        ({"meta": {"date": "2024-06-31", "split": "train"}}, {"meta": {"date": "2024-06-31", "split": "train"}}),
    ],
)
def test_only_a_date_and_a_name_fill_the_fields(fields, expected):
    line = {"id": "x", "text": "Rain.", "labels": {}}
    assert read_lines("a.jsonl", json.dumps(line | fields).encode()) == [line | expected]


def test_table_columns_fill_the_fields():
    lines = read_lines("a.csv", b"id,text,Date,split\na,Rain.,2024-06-14,test\nb,Sun.,last spring,\n")
    assert [(line.get("date"), line.get("split"), line.get("meta")) for line in lines] == [
        ("2024-06-14", "test", None),
        (None, None, {"Date": "last spring"}),
    ]
    [line] = read_lines("a.csv", b"id,event,date\na,rain,2024-06-14\na,flood,2024-06-15\n")
    assert "date" not in line


def test_later_file_adds_a_date_and_a_split_and_undo_removes_them(cli, workspace, import_documents):
    plain = make_document("x", "a>b")
    import_documents(plain)
    import_documents({"id": "x", "date": "2024-06-14"})
    plan = import_files(workspace, make_files({"id": "x", "date": "2020-01-01", "split": "dev"}), ImportOptions("d"))
    assert plan.notes == [
        "Left out 1 date where the document already has another.",
        "Added a date or a split to 1 document.",
    ]
    repeated = make_files({"id": "x", "meta": {"date": "2024-06-14"}})
    assert not import_files(workspace, repeated, ImportOptions("d")).adds_anything
    for fields in ({"date": "2024-06-14", "split": "dev"}, {"date": "2024-06-14"}, {}):
        assert cli("export", "--dataset", "d").lines == [plain | fields]
        cli("undo-import", "--dataset", "d")


@pytest.mark.parametrize("case", INVALID_FIELDS)
def test_invalid_field_error_names_the_document_and_the_field(workspace, case):
    field, valid_value, invalid_value = INVALID_FIELDS[case]
    table = export_documents("csv", DAM)[0].data.decode()
    prefix, _, suffix = table.rpartition(f'"{valid_value}"')
    files = {"a.jsonl": make_invalid_line(case)}
    if field != "same_as":
        files["a.csv"] = f'{prefix}"{invalid_value}"{suffix}'
    for name, content in files.items():
        with pytest.raises(UserError, match=f"^{name}: .*{field}.*'dam-1'"):
            import_files(workspace, [InputFile.from_bytes(name, content.encode())], ImportOptions("d"))


@pytest.mark.parametrize("source", ["reference", "gold", "annotator:ann"])
def test_pairs_on_a_cycle_are_stored_named_and_not_judged(cli, workspace, source):
    document = make_document("x", "a>b b>a b>c")
    plan = import_files(workspace, make_files(document), ImportOptions("d", source))
    assert plan.notes == ["The order of 'x' is stored with 1 pair on a cycle, not judged: event a (a) and event b (b)."]
    assert cli("export", "--dataset", "d", "--labels", source).lines == [document]
    gold = TemporalGraph.from_labels(Labels(**cli("export", "--dataset", "d").lines[0]["labels"]))
    assert (gold.get_relation("a", "b"), gold.get_relation("b", "c")) == (None, "before")


def test_timeml_order_is_partial_unless_it_was_exported_complete():
    [line] = read_lines("a.tml", TIMEML.encode())
    assert line["labels"]["partial_layers"] == ["temporal"]
    del line["labels"]["partial_layers"]
    export, _ = export_documents("timeml", line)
    assert "partial_layers" not in read_lines(export.name, export.data)[0]["labels"]


@pytest.mark.parametrize("format_name", ["csv", "tsv", "xlsx", "brat", "label-studio"])
def test_format_keeps_every_field(format_name):
    export, warnings = export_documents(format_name, DAM)
    assert (read_lines(export.name, export.data), warnings) == ([DAM], "")


def test_timeml_keeps_every_field_but_none_links():
    export, warnings = export_documents("timeml", DAM)
    xml = zipfile.ZipFile(io.BytesIO(export.data)).read("dam-1.tml").decode()
    assert 'relType="INCLUDES"' in xml and 'value="2024-06-11"' in xml and 'value="2024-06-14"' in xml
    assert "CLINK" not in xml and warnings == "Left out 1 'none' link as every CLINK states a cause."
    changed_layers = {"temporal": [DAM["labels"]["temporal"][0] | {"original": "INCLUDES"}], "causal": []}
    assert read_lines(export.name, export.data) == [DAM | {"labels": DAM["labels"] | changed_layers}]


def test_interval_of_a_link_that_was_reversed_in_brat_is_dropped():
    archive = zipfile.ZipFile(io.BytesIO(export_documents("brat", DAM)[0].data))
    annotations = archive.read("dam-1.ann").replace(b"before Arg1:T2 Arg2:T1", b"before Arg1:T1 Arg2:T2")
    files = [InputFile.from_bytes("a.ann", annotations), InputFile.from_bytes("a.txt", archive.read("dam-1.txt"))]
    warnings = []
    [record] = formats.read_records(formats.collect_files(files), warn=warnings.append)
    assert record.labels.temporal[0].interval is None
    assert warnings == ["Left out 1 interval whose link was changed or deleted."]


def test_graphml_keeps_the_fields_and_has_no_edge_for_unrelated_events():
    export, warnings = export_documents("graphml", DAM, make_document("x", "a|b"))
    graph = nx.parse_graphml(export.data.decode())
    assert [edge["interval"] for _, _, edge in graph.edges(data=True)] == ["contains"]
    expected = {"date": "2024-06-14", "partial_layers": "temporal causal", "time_value": "2024-06-11"}
    assert expected.items() <= graph.nodes["d0n0"].items() and graph.nodes["d0n2"]["same_as"] == "e1"
    assert "1 'none' link" in warnings and "1 'unordered' link" in warnings


def test_drawing_counts_the_fields_that_it_omits():
    export, warnings = export_documents("dot", DAM)
    assert export.data.count(b" -> ") == 1 and b"Tuesday (2024-06-11)" in export.data
    for noun in ("2 event attributes", "1 same_as", "1 interval", "partial mark of 2", "1 'none' link", "1 split"):
        assert noun in warnings


@pytest.mark.parametrize(
    ("order", "edge_count"), [("a>b b>c a>c", 2), ("a>b a|c", 1), ("a=b b>c a>c", 2), ("a>b b>c c>a c>d d>e c>e", 5)]
)
def test_drawing_shows_the_reduced_graph_and_its_cycles(order, edge_count):
    assert export_documents("dot", make_document("x", order))[0].data.count(b" -> ") == edge_count


def test_steps_holds_a_partial_order_only_if_every_pair_is_judged():
    documents = [make_document("chain", "c>b b>a c>a") | {"split": "dev"}, make_document("open", "a>b a>c")]
    for document in documents:
        document["labels"]["partial_layers"] = ["temporal"]
    export, warnings = export_documents("steps", *documents)
    [line] = read_lines(export.name, export.data)
    assert (line["split"], [event["text"][-1] for event in line["labels"]["events"]]) == ("dev", ["c", "b", "a"])
    assert warnings == "Left out 1 document whose events are not one chain."


@pytest.mark.parametrize("length", [MAX_WHOLE_PASSAGE_LENGTH, MAX_WHOLE_PASSAGE_LENGTH + 1])
def test_training_row_of_a_long_passage_holds_the_models_window(cli, import_documents, length):
    text = ("In May " + "word " * length)[: length - 15] + " sang in Lisbon"
    event_span = (length - 14, length - 10)
    context = [
        {"event": "e", "kind": "time", "text": "May", "span": [3, 6]},
        {"event": "e", "kind": "location", "text": "Lisbon", "span": [length - 6, length]},
    ]
    labels = {"events": [{"id": "e", "text": "sang", "span": event_span}], "context": context}
    import_documents({"id": "x", "text": text, "labels": labels})
    [row] = cli("export", "--dataset", "d", "--format", "training").lines
    is_long = length > MAX_WHOLE_PASSAGE_LENGTH
    assert row["passage"] == (text[slice(*EventWindow(text, event_span).window)] if is_long else text)
    assert [row["passage"][slice(*span)] for span in (row["event_span"], *row["location_spans"])] == ["sang", "Lisbon"]
    assert (row["times"], row["time_spans"]) == (["May"], [[-1, -1] if is_long else [3, 6]])
