"""Reading the files of other tools, formatting variants, and files that exceed a limit."""

import io
import json
import zipfile

import pytest

from tests.fuzz.targets import TARGETS
from tests.support.format_samples import (
    MCTACO,
    SAMPLES,
    STEPS,
    TIMEML,
    TRACIE,
    WIKIHOW,
    make_label_studio_task,
    make_region,
    make_zip,
)
from tests.support.samples import DATA, FLOOD, format_links, needs_data
from whenwhy.backend import formats
from whenwhy.backend.errors import UserError
from whenwhy.backend.formats import InputFile
from whenwhy.backend.formats.io import files, json_objects
from whenwhy.backend.labels.validation import validate_labels


def read_files(contents, **options):
    """Read and validate the records in `contents`, by file name. Store the warnings in `read_files.warnings`."""
    warnings = []
    input_files = [
        InputFile.from_bytes(name, data.encode() if isinstance(data, str) else data) for name, data in contents.items()
    ]
    records = list(
        formats.read_records(formats.collect_files(input_files, warnings.append), warn=warnings.append, **options)
    )
    for record in records:
        validate_labels(record.document, record.labels)
    read_files.warnings = " ".join(warnings)
    return records


@pytest.mark.parametrize("name", [known.name for known in formats.READERS if known.name != "tsv"])
def test_format_is_detected_from_file(name):
    [file] = formats.collect_files(InputFile.from_bytes(*item) for item in SAMPLES[name][0].items())
    assert formats.detect_format(file).name == name and list(formats.read_records([file]))


def test_timeml_links_instances_by_start_points():
    [record] = read_files({"a.tml": TIMEML})
    document, labels = record.document, record.labels
    assert (document.id, document.title, document.meta) == ("storm", "Wind & rain", {"creation_time": "2020-05-04"})
    assert document.text == "A storm hit on Monday.\nTrees fell as it rained."
    assert format_links(labels.temporal) == "e1=e3 e3>e2"
    assert [link.original for link in labels.temporal] == ["IS_INCLUDED", "BEGINS"]
    assert [link.key for link in labels.causal] == [("e1", "e2", "enables")]
    assert [value.key for value in labels.context] == [("e1", "time", (15, 21))] and labels.context_covers == ("e1",)
    for expected in (
        "1 link to the creation time",
        "before or after a time",
        "1 SLINK",
        "1 further instance",
        "no place",
    ):
        assert expected in read_files.warnings


def test_timeml_uses_declared_encoding():
    latin = TIMEML.replace('"1.0"', '"1.0" encoding="ISO-8859-1"').replace("Wind", "Föhn").encode("latin-1")
    assert read_files({"saved": latin})[0].document.title == "Föhn & rain"


@needs_data
def test_published_timeml_corpus_is_read():
    records = list(formats.read_file(DATA / "timeml"))
    assert (len(records), sum(len(record.labels.events) for record in records)) == (10, 437)
    [faa] = [record for record in records if record.document.id == "CNN_20130322_248"]
    assert {"e1>e2", "e100>e8", "e1=e7"} <= set(format_links(faa.labels.temporal).split())
    assert faa.labels.get_context_values("e6", "time") == ["April 7"]


@pytest.mark.parametrize(
    ("text", "start"),
    [
        ("One.\r\nTwo.\r\nShe flew.", 16),
        ("One.\r\nTwo.\r\nShe flew.", 14),  # annotated with Unix line ends
        ("One.\nTwo.\nShe flew.", 16),  # annotated with Windows ones
        ("👩‍🔬 She flew.", 10),  # in UTF-16 units
        ("\ufeffShe flew.", 5),
    ],
)
def test_brat_offset_convention_is_detected(text, start):
    [record] = read_files({"a.txt": text, "a.ann": f"T1\tEvent {start} {start + 4}\tflew\r\n"})
    assert record.document.text == text.lstrip("\ufeff") and record.labels.events[0].text == "flew"


def test_brat_event_lines_and_equivalences():
    lines = (
        "T1\tPerson 0 2\tAl\nT2\tFall 3 7\tfell\nT3\tHurt 12 16\thurt\nT4\tDate 17 22\ttoday\nT5\tSay 24 28\tsaid\n"
        "E1\tFall:T2 Agent:T1\nE2\tHurt:T3 Cause:E1 Time:T4\n*\tSIMULTANEOUS T3 T5\nR1\tBEFORE Arg2:E2 Arg1:E1\n"
    )
    [record] = read_files({"a.txt": "Al fell and hurt today, said Bo.", "a.ann": lines})
    assert format_links(record.labels.temporal) == "T2>T3 T3=T5" and "1 Person span" in read_files.warnings
    assert record.labels.causal[0].key == ("T2", "T3", "enables") and record.labels.get_context_values(
        "T3", "time"
    ) == ["today"]


def test_label_studio_keeps_predictions_apart_from_annotations():
    contents = {"a.json": json.dumps([make_label_studio_task("before", direction="left")])}
    [record] = read_files(contents)
    assert format_links(record.labels.temporal) == "x2>x1" and "--as run:NAME" in read_files.warnings
    [predicted] = read_files(contents, source="run:r")
    assert predicted.document == record.document
    assert [(event.span, event.confidence) for event in predicted.labels.events] == [((8, 12), 0.25)]
    [proposed] = read_files({"a.json": json.dumps([make_label_studio_task()])})
    assert not proposed.labels.layers
    numbered = {"a.json": json.dumps([make_label_studio_task("before") | {"predictions": [12]}])}
    assert read_files(numbered)[0].labels.temporal
    with pytest.raises(UserError, match="lists predictions by number"):
        read_files(numbered, source="run:r")


def test_label_studio_disagreement_gives_no_reference():
    assert read_files({"a.json": json.dumps([make_label_studio_task("before", "before")])})[0].labels.temporal
    contents = {
        "a.json": json.dumps(
            [
                make_label_studio_task("before", "after"),
                make_label_studio_task("before") | {"data": {"text": "12345678flew" + " " * 14 + "landed"}},
            ]
        )
    }
    assert not read_files(contents)[0].labels.layers and "annotators differ" in read_files.warnings
    assert [format_links(record.labels.temporal) for record in read_files(contents, source="annotator:2")] == ["x2>x1"]


def test_label_studio_quote_may_escape_newline():
    item = {"data": {"text": "It\nfell."}, "annotations": [{"result": [make_region("a", "Event", 0, 7, "It\\nfell")]}]}
    assert read_files({"a.json": json.dumps([item])})[0].labels.events[0].text == "It\nfell"


def test_steps_are_chains_unless_marked_as_unordered():
    tea, nap = read_files({"a.txt": STEPS})
    assert (tea.document.title, tea.labels.events[1].text) == ("Make tea", "Pour it.")
    assert (format_links(tea.labels.temporal), format_links(nap.labels.temporal)) == ("e1>e2 e2>e3", "e1>e2")
    nap, relax = read_files({"a.json": json.dumps(WIKIHOW)})
    assert format_links(nap.labels.temporal) == "e1>e2 e2>e3" and relax.labels.temporal is None
    assert relax.document.meta == {"published_split": "test", "category": "Health"}


@pytest.mark.parametrize(
    "text", ["[Reuters] It rained.\r\n", "1. Intro\nIt rained. Then, a question came.\n", "{sic} Hm"]
)
def test_plain_text_is_one_verbatim_passage(text):
    assert [(r.document.id, r.document.text) for r in read_files({"In/News 1.TXT": text})] == [("News 1", text)]


@pytest.mark.parametrize(
    ("name", "canonical", "variant"),
    [
        ("a.json", json.dumps([FLOOD]), f"// saved\n```json\n{json.dumps({'documents': [FLOOD]})}\n```"),
        ("a.txt", TRACIE, "Title\nBy me\n" + TRACIE.replace("\t", ";")),
        ("a.txt", TRACIE, "".join('"' + line.replace("\t", '","') + '"\r\n' for line in TRACIE.splitlines())),
        ("a.csv", MCTACO, MCTACO.replace('Al said "hi.', '"Al said ""hi."').replace("\t", ";")),
    ],
)
def test_file_variant_matches_canonical_file(name, canonical, variant):
    first, second = ([(r.document, r.labels) for r in read_files({name: text})] for text in (canonical, variant))
    assert first == second and first[0][1].answers


def test_json_is_streamed_across_chunks(monkeypatch):
    monkeypatch.setattr(json_objects, "_CHUNK_SIZE", 7)
    lines = [FLOOD | {"id": f"d{n}", "meta": {"a": [None, -1.5e10, "\\👩" * n]}} for n in range(30)]
    for text in ("\n".join(map(json.dumps, lines)), json.dumps(lines, indent=1)):
        assert [record.document.meta for record in read_files({"a.json": text})] == [line["meta"] for line in lines]
    broken = InputFile.from_bytes("a.jsonl", json.dumps(FLOOD).encode() + b"\n" * 99 + b"{oops")
    records = formats.read_records([broken])
    assert next(records).location == "a.jsonl: line 1"
    with pytest.raises(UserError, match="line 100: not valid JSON"):
        next(records)


def test_zip_members_are_not_extracted(tmp_path, monkeypatch):
    (directory := tmp_path / "a" / "b").mkdir(parents=True)
    monkeypatch.chdir(directory)
    names = ("../up.txt", f"{tmp_path}/far.txt", "__MACOSX/._up.txt", "README.txt", "paper.pdf", "inner.zip")
    records = read_files({"a.zip": make_zip(dict.fromkeys(names, "It rained."))})
    assert sorted(record.document.id for record in records) == ["far", "up"] and "2 files" in read_files.warnings
    assert not [path for path in tmp_path.rglob("*") if path.is_file()]


def test_xml_entities_are_rejected(tmp_path):
    (secret := tmp_path / "secret").write_text("hidden")
    (tmp_path / "a.dtd").write_text('<!ENTITY x "hidden">')
    for doctype in (f'[<!ENTITY x SYSTEM "{secret.as_uri()}">]', f'SYSTEM "{tmp_path}/a.dtd"', '[<!ENTITY x "ha ha">]'):
        with pytest.raises(UserError, match="line 1: the XML entity 'x' is not allowed"):
            read_files({"a.tml": f"<!DOCTYPE TimeML {doctype}><TimeML><TEXT>&x;</TEXT></TimeML>"})


def make_zip_with_declared_size(size):
    """Return a zip archive whose only member declares the uncompressed `size`."""
    with zipfile.ZipFile(buffer := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("a.txt", "a" * 10**5)
        archive.infolist()[0].file_size = size
    return buffer.getvalue()


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("a.zip", make_zip_with_declared_size(files.MAX_UNCOMPRESSED_BYTES + 1), "unpacks to more than 2,000 MB"),
        ("a.zip", make_zip_with_declared_size(files.MAX_BYTES + 1), "a.zip/a.txt: the file is larger than 500 MB"),
        ("a.zip", make_zip_with_declared_size(10), "the zip is damaged"),
        ("a.xlsx", make_zip_with_declared_size(files.MAX_BYTES + 1), "unpacks to more than 500 MB"),
        ("a.json", '{"id": "a", "meta": ' + '{"a":' * 60 + "1" + "}" * 61, "line 1: the JSON is nested too deeply"),
        ("a.tml", "<TimeML>" + "<a>" * 60, "line 1: the XML is nested too deeply"),
        ("a.txt", "a" * 1_000_001, "may have 1,000,000 characters"),
        ("a.csv", "text\n" + "a" * 1_000_001, "line 2: 'text' has 1,000,001 characters"),
        ("a.csv", "event\n" + "\n".join(f"do {n}" for n in range(5001)), "line 5002: there are more than 5,000 events"),
        ("a.json", json.dumps({"steps": ["go"] * 5001}), "more than 5,000 steps"),
        (
            "a.tml",
            "<TimeML>" + "".join(f'<EVENT eid="e{n}">a</EVENT>' for n in range(5001)) + "</TimeML>",
            "5,000 events",
        ),
        ("a.tml", TIMEML.replace("&amp;", "&"), "line 5: not valid XML"),
        ("a.xml", "<html/>", "no TimeML element"),
        ("a.csv", "text\ncafé".encode("cp1252"), "line 2: the text is not UTF-8"),
        ("a.txt", "It rained.".encode("utf-16"), "not UTF-8"),
    ],
    ids=lambda value: value[:20] if isinstance(value, str) else "bytes",
)
def test_invalid_or_oversized_file_error_names_file(name, content, message):
    with pytest.raises(UserError, match=f"^{name}") as error_info:
        read_files({name: content})
    assert message in str(error_info.value)


@pytest.mark.parametrize("name", TARGETS)
def test_mutated_input_raises_only_user_errors(name):
    """Run the first seeds of `python -m tests.fuzz`."""
    for seed in range(100):
        _, parse = TARGETS[name](seed)
        parse()


def test_corrupt_zip_member_name_is_reported():
    buffer = bytearray(make_zip({"é.txt": "Rain fell."}))
    buffer[buffer.index("é".encode())] = 0xFA
    with pytest.raises(UserError, match="the zip is damaged"):
        read_files({"a.zip": bytes(buffer)})
