"""CSV, TSV and xlsx of passages, events, links and questions."""

import datetime
import io

import openpyxl
import pytest

from tests.support.format_samples import TABLES
from tests.unit.test_reading import read_files
from whenwhy.backend import formats
from whenwhy.backend.errors import UserError
from whenwhy.backend.formats import ColumnMappingError, InputFile


def describe_temporal_links(record):
    names = {event.id: event.text for event in record.labels.events}
    return [f"{names[link.source]} {link.relation} {names[link.target]}" for link in record.labels.temporal or ()]


def make_workbook(**sheets):
    workbook = openpyxl.Workbook()
    for name, rows in sheets.items():
        sheet = workbook.create_sheet(name)
        for row in rows:
            sheet.append(row)
    workbook.save(buffer := io.BytesIO())
    return buffer.getvalue()


def test_passages_keep_their_other_columns_as_meta():
    first, _ = read_files({"a.csv": TABLES["passages"].replace("genre", "source")})
    assert (first.document.id, first.document.text) == ("a", "It rained, so Zoë left.")
    assert first.document.meta == {"source": "news"} and first.location == "a.csv: line 2"


@pytest.mark.parametrize(
    ("table", "expected"),
    [
        (TABLES["events"], ["boil water before pour it", "pour it before drink"]),
        ("title,step\nTea,boil\n,pour\nTEA.,boil", ["boil before pour", "pour before boil"]),
        ('title,steps\nTea,"1. boil\n2. pour"', ["boil before pour"]),
        ("title,steps\nTea,\"['boil', 'pour']\"", ["boil before pour"]),
        ("id,order,event\n1,2,b\n2,1,a\n3,2,c", ["a before b", "b simultaneous c"]),
        ("title,events\nTea,boil; pour", []),
        ("from,to\nWake,eat\nwake,wash", ["Wake before eat", "Wake before wash"]),
        (TABLES["edges"], ["rain before flood", "flood before repair"]),
    ],
)
def test_events_are_ordered_only_by_explicit_order(table, expected):
    record = read_files({"a.csv": table})[0]
    assert describe_temporal_links(record) == expected and len(record.labels.events) > 1


def test_causal_question_and_span_columns_are_read():
    assert read_files({"a.csv": "cause,effect\nrain,flood"})[0].labels.causal[0].relation == "enables"
    [question_record] = read_files({"a.csv": TABLES["questions"]})
    assert [answer.answer for answer in question_record.labels.answers] == ["yes", "no"]
    [span_record] = read_files({"a.csv": TABLES["spans"]})
    assert [event.span for event in span_record.labels.events] == [(3, 7), (19, 23)]
    assert span_record.labels.context[0].span == (11, 14) and span_record.labels.context_covers == ("e1",)
    [aligned_record] = read_files({"a.csv": "text,event\nAl ran and ran and fell.,ran\n,fell"})
    assert [event.span for event in aligned_record.labels.events] == [
        None,
        (19, 23),
    ] and "1 event not found" in read_files.warnings


def test_bare_link_ids_refer_to_stored_events(cli, import_documents, tmp_path):
    import_documents({"id": "d", "labels": {"events": [{"id": "e1", "text": "wake"}, {"id": "e2", "text": "eat"}]}})
    (tmp_path / "a.csv").write_text("document,source,relation,target\nd,e2,after,e1\n")
    cli("import", tmp_path / "a.csv", "--dataset", "d")
    labels = cli("export", "--dataset", "d").lines[0]["labels"]
    assert labels["events"][0]["text"] == "wake" and labels["temporal"][0]["source"] == "e1"


@pytest.mark.parametrize("name", ["events", "edges", "questions", "spans"])
@pytest.mark.parametrize(
    "make_variant",
    [
        lambda table: "\ufeffsep=;\r\n" + table.replace(",", ";").replace("\n", "\r\n"),
        lambda table: "My events\t\t\nMade in May\n\n" + table.replace(",", "\t").replace("\n", "\n\t\t\n"),
        lambda table: (
            "```csv\n" + table.partition("\n")[0].upper().replace(",", " , ") + "\n" + table.partition("\n")[2] + "```"
        ),
        lambda table: make_workbook(Data=[["Report"], [], *(line.split(",") for line in table.splitlines())]),
    ],
)
def test_table_variant_matches_canonical_table(name, make_variant):
    canonical, variant = (
        [(record.document, record.labels) for record in read_files({"a.csv": content})]
        for content in (TABLES[name], make_variant(TABLES[name]))
    )
    assert canonical == variant


def test_a_workbook_joins_its_sheets_and_reads_numbers_and_dates_as_text():
    workbook = make_workbook(
        Notes=[["Made by the lab"]],
        Texts=[["ID", "Text", "Day"], [7.0, "Al ate.", datetime.datetime(2020, 5, 4)]],
        Asked=[["ID", "Question", "Answer"], [7, "Did Al eat?", True]],
    )
    [record] = read_files({"a.xlsx": workbook})
    assert (record.document.id, record.document.meta) == ("7", {"Day": "2020-05-04"})
    assert (
        record.labels.answers[0].answer == "yes" and "1 sheet" in read_files.warnings and "Notes" in read_files.warnings
    )


def test_unknown_columns_need_explicit_mapping():
    table = "Ref;Wortlaut\na;It rained, a lot.\n"
    with pytest.raises(ColumnMappingError, match="--column 'text=Wortlaut'"):
        read_files({"a.csv": table})
    view = formats.describe_table(InputFile.from_bytes("a.csv", table.encode()))
    assert (view.names, view.rows, view.columns) == (["Ref", "Wortlaut"], [["a", "It rained, a lot."]], {})
    [record] = read_files({"a.csv": table}, columns={"id": "ref", "text": "Wortlaut"})
    assert (record.document.id, record.document.text) == ("a", "It rained, a lot.")
    assert len(read_files({"a.tsv": 'a\t"Hi," he said.\nb\tIt rained.'}, columns={"text": "Column 2"})) == 2
    assert read_files({"a.csv": TABLES["passages"]}, columns={"title": ""})[0].document.meta["title"] == "Rain"
    with pytest.raises(UserError, match=r"no column 'Body'\. Choose from: Ref, Wortlaut"):
        read_files({"a.csv": table}, columns={"text": "Body"})


@pytest.mark.parametrize(
    ("table", "message"),
    [
        ("id,text\na,It rained, a lot.", "line 2: 'a lot.' lies past the last"),
        ('id,text\na,"It rained.\nb,It snowed.', "line 2: a cell that opens with a quote"),
        ("id,text,Text\na,b,c", "two columns are named 'text'"),
        ("source,relation,target\na,near,b", "line 2: the relation 'near' is not"),
        ("source,relation,target\na,,b", "line 2: 'relation' is empty"),
        ("step,event\n1,a\nn/a,b\n3,c", "line 3: 'position' must be a plain number, not 'n/a'"),
        ("text,event,start,end\nAl ran.,ran,1.200,6", "'start' must be a plain number, not '1.200'"),
        ("text,event,start,end\nAl ran.,ran,0,2", "line 2: the span 0 2 holds 'Al', not 'ran'"),
        ("text,question,answer\nA.,B?,maybe", "line 2: the answer 'maybe'"),
        ("id,text,question\na,A.,B?\na,C.,D?", "line 3: the document 'a' has a different text at line 2"),
        (make_workbook(Data=[["id", "text"], ["a", "=A1"]]), "a formula has no saved value"),
    ],
    ids=range(11),
)
def test_table_error_names_row(table, message):
    with pytest.raises(UserError) as error_info:
        read_files({"a.csv": table})
    assert message in str(error_info.value)
