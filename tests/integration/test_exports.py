"""The content, the omission warnings and the escaping of each export format."""

import csv
import io
import json
import zipfile
from xml.etree import ElementTree

import networkx as nx
import openpyxl
import pytest

from tests.support.samples import FLOOD, make_document
from whenwhy.backend import formats
from whenwhy.backend.cli import output
from whenwhy.backend.errors import UserError
from whenwhy.backend.formats import jsonl
from whenwhy.backend.formats.base import WarningCollector
from whenwhy.backend.formats.io.xml_text import escape_xml_text, quote_xml_attribute

NAMES = ["<b>rose</b> & *fell* $5$", '=HYPERLINK("x")', '&amp; \\N \\ "]; </script>', "@a", "+1;=2", "#N/A"]
SPECIAL_CHARACTER_DOCUMENT = {
    "id": "../a\n}",
    "title": "<i>T</i>",
    "labels": {"events": [{"id": name, "text": name} for name in NAMES]},
}


def export_lines(name, *lines):
    """Export the JSONL `lines` in the format `name`. Store the warnings in `export_lines.warnings`."""
    warnings = []
    export = formats.write_export(jsonl.read("\n".join(map(json.dumps, lines))), name, "out", warnings.append)
    export_lines.warnings = " ".join(warnings)
    return export.data


@pytest.mark.parametrize(
    ("name", "omissions"),
    [
        ("text", ["2 events", "1 order link", "1 causal link", "2 context values", "2 answers", "1 title"]),
        ("steps", ["1 causal link", "2 context values", "2 answers", "1 passage"]),
        ("timeml", ["1 place", "2 answers", "2 questions"]),
        *((name, ["2 answers", "2 questions"]) for name in ("brat", "graphml", "dot", "svg", "png", "html")),
    ],
)
def test_export_warns_with_omission_counts(name, omissions):
    assert export_lines(name, FLOOD)
    assert all(f"Left out {expected}" in export_lines.warnings for expected in omissions)


def test_export_warns_about_omitted_trace_and_shuffles():
    first = FLOOD | {"status": "truncated", "calls": [{"prompt": "p", "output": "o"}], "run": {"method": "order/not"}}
    [task] = json.loads(export_lines("label-studio", first, first | {"sample": 1}))
    assert task["predictions"][0]["model_version"] == "order/not" and "annotations" not in task
    assert all(
        expected in export_lines.warnings for expected in ("1 model call", "failure of 1 prediction", "first shuffle")
    )


def test_order_is_bridged_over_event_without_span():
    events = [*FLOOD["labels"]["events"], {"id": "x", "text": "the ground got wet"}]
    links = [{"source": "e1", "target": "x"}, {"source": "x", "target": "e2"}]
    archive = zipfile.ZipFile(
        io.BytesIO(export_lines("brat", FLOOD | {"labels": {"events": events, "temporal": links}}))
    )
    assert "R1\tbefore Arg1:T1 Arg2:T2\n" in archive.read("flood-1.ann").decode()
    assert "1 event with no span" in export_lines.warnings and "2 order links" in export_lines.warnings


def test_steps_are_written_in_order_and_only_for_chains():
    lines = export_lines(
        "steps", make_document("x", "c>a a>b"), make_document("y", "a>b a>c"), make_document("z", "a>b b>a")
    ).splitlines()
    assert [json.loads(line)["steps"] for line in lines] == [["event c", "event a", "event b"]]
    assert "2 documents whose events are not one chain" in export_lines.warnings


@pytest.mark.parametrize(("name", "separator"), [("csv", ","), ("tsv", "\t")])
def test_no_cell_is_a_formula(name, separator):
    cells = [
        cell
        for row in csv.reader(io.StringIO(export_lines(name, SPECIAL_CHARACTER_DOCUMENT).decode()), delimiter=separator)
        for cell in row
    ]
    assert '\'=HYPERLINK("x")' in cells and not any(cell.startswith(tuple("=+-@")) for cell in cells)


def test_workbook_cells_are_text_and_never_truncated():
    cells = [
        cell
        for row in openpyxl.load_workbook(io.BytesIO(export_lines("xlsx", SPECIAL_CHARACTER_DOCUMENT)))["Events"]
        for cell in row
    ]
    assert {cell.data_type for cell in cells if cell.value} == {"s"} and set(NAMES) <= {cell.value for cell in cells}
    with pytest.raises(UserError, match="32,767 characters"):
        export_lines("xlsx", {"id": "a", "text": "a" * 40_000})


def test_drawings_show_names_verbatim():
    svg = ElementTree.fromstring(export_lines("svg", SPECIAL_CHARACTER_DOCUMENT))
    assert {text.text for text in svg.findall(".//{*}text")} == {*NAMES, SPECIAL_CHARACTER_DOCUMENT["title"]}
    assert export_lines("png", SPECIAL_CHARACTER_DOCUMENT).startswith(b"\x89PNG")
    page = export_lines("html", SPECIAL_CHARACTER_DOCUMENT).decode()
    assert page.count("</script>") == 2 and "<b>rose" not in page and "<i>T" not in page
    with pytest.raises(UserError, match="holds 300 events"):
        export_lines("svg", make_document("x", None, [f"e{n}" for n in range(301)]))


def test_xml_escaping_preserves_markup_quotes_and_whitespace():
    text, warnings = '<&amp;> "\r\n\t', WarningCollector()
    assert escape_xml_text(text, warnings) == '&lt;&amp;amp;&gt; "&#13;\n\t'
    assert quote_xml_attribute(text, warnings) == '"&lt;&amp;amp;&gt; &quot;&#13;&#10;&#9;"'


def test_graphml_opens_in_networkx():
    graph = nx.parse_graphml(
        export_lines(
            "graphml",
            FLOOD,
            SPECIAL_CHARACTER_DOCUMENT,
            {"id": "nul", "labels": {"events": [{"id": "a", "text": "a\0"}]}},
        )
    )
    assert [label for _, label in graph.nodes(data="label")] == ["fell", "rose", *NAMES, "a\ufffd"]
    assert [label for *_, label in graph.edges(data="label")] == ["before", "enables"]
    assert graph.nodes["d0n0"]["location"] == "Leeds" and graph.nodes["d0n0"]["start"] == 5
    assert "Replaced 2 control characters" in export_lines.warnings


def test_labelling_config_declares_all_task_fields():
    config = ElementTree.fromstring(export_lines("label-studio-config"))
    [task] = json.loads(export_lines("label-studio", FLOOD))
    results, values = task["annotations"][0]["result"], {element.get("value") for element in config.iter()}
    assert {label for result in results for label in result.get("value", result).get("labels", ())} < values
    assert [result["labels"] for result in results if result.get("to_id") == "e2"] == [
        ["before", "enables"]
    ]  # The editor keeps one.
    assert {result["from_name"] for result in results if "from_name" in result} < {
        element.get("name") for element in config.iter()
    }
    assert {value[1:] for value in values if value and value[0] == "$"} < task["data"].keys()


def test_export_stays_in_output_directory_and_keeps_modified_files(tmp_path, home):
    lines = "\n".join(json.dumps({"id": name, "text": name}) for name in ("../up", "/abs", "A", "a", "CON"))
    export = formats.write_export(jsonl.read(lines), "text", "out", print)
    for _ in range(2):
        output.save_export(export, tmp_path / "out")
    written = [path for path in tmp_path.rglob("*") if path.is_file() and home not in path.parents]
    assert {path.parent for path in written} == {tmp_path / "out"} and len({p.name.lower() for p in written}) == 5
    (tmp_path / "out" / "A.txt").write_text("mine")
    with pytest.raises(UserError, match=r"already has a different A\.txt"):
        output.save_export(export, tmp_path / "out")
