"""An export followed by an import preserves every label that the format can represent."""

import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.support.samples import DATA, FLOOD, needs_data
from whenwhy.backend import formats
from whenwhy.backend.formats import jsonl
from whenwhy.backend.formats.base import Record
from whenwhy.backend.labels.schema import Answer, CausalLink, Context, Document, Event, Labels, Question, TemporalLink
from whenwhy.backend.labels.units import split_units
from whenwhy.backend.labels.validation import validate_labels

WORDS = [
    *(
        "👩‍🔬",
        "e\u0301",
        "שלום",
        "雨",
        "𝔸",
        "\u202eup",
        "İ",
        "<b>rose</b>",
        "&amp;",
        "]]>",
        "?>",
        '"',
        "'=1",
        "\\n",
        "\\N",
    ),
    *("=1+1", "@a", "-2", "_x000D_", "a,b;c|d", "***", "1.", "e1", "T1", "#N/A", "text", "\ufeffx"),
]
words = st.sampled_from(WORDS)
separators = st.sampled_from([" ", " ", "\n", "\r\n", "\r", "\t", "\xa0", "\u2028", "\x85", "\n***\n"])
phrases = st.lists(words, min_size=1, max_size=3).map(" ".join)


def make_optional(strategy):
    return st.none() | strategy


@st.composite
def generate_record(draw, *, inline=False, lossless=False):
    """Draw a record. `inline` excludes overlaps and locations. `lossless` adds confidences and items with no span."""
    text, spans = draw(st.sampled_from(["", " ", "\n"])), []
    for word in draw(st.lists(words, min_size=2, max_size=8)):
        spans.append((len(text), len(text) + len(word)))
        text += word + draw(separators)
    if draw(st.booleans()):  # over a gap, which may be a line break
        spans[: 2 if inline else 0] = [(spans[0][0], spans[1][1])]
    spans, is_list = draw(st.permutations(spans)), draw(st.integers(0, 4)) == 0

    def draw_mention(span):
        if is_list or (lossless and draw(st.integers(0, 4)) == 0):
            return {"text": f"{draw(phrases)} {span}"}
        return {"text": text[span[0] : span[1]], "span": span}

    def draw_confidence():
        return draw(make_optional(st.sampled_from([0, 0.125, 1e-07, 1]))) if lossless else None

    ids = draw(st.lists(words, min_size=1, max_size=min(len(spans), 4), unique=True))
    events = [
        Event(
            id=event_id, label=draw(make_optional(phrases)), confidence=draw_confidence(), **draw_mention(spans[index])
        )
        for index, event_id in enumerate(ids)
    ]

    def draw_links(link_type, *relations):
        triples = st.lists(
            st.tuples(st.sampled_from(ids), st.sampled_from(ids), st.sampled_from(relations)), max_size=5
        )
        candidates = (
            link_type(source=source, target=target, relation=relation, confidence=draw_confidence())
            for source, target, relation in draw(triples)
            if source != target
        )
        return tuple({link.key: link for link in candidates}.values()) if draw(st.booleans()) else None

    covers = draw(st.lists(st.sampled_from(ids), unique=True))
    kinds = st.sampled_from(["time"] if inline else ["time", "location"])
    values = [
        Context(event=name, kind=draw(kinds), confidence=draw_confidence(), **draw_mention(span))
        for name in covers
        for span in spans[len(ids) if inline else 0 :][:3]
        if draw(st.booleans())
    ]
    questions = [
        Question(id=name, text=draw(phrases), candidate=draw(make_optional(phrases)), group=draw(make_optional(words)))
        for name in draw(st.lists(words, max_size=2, unique=True))
    ]
    answers = [
        Answer(question=question.id, answer=draw(st.sampled_from(["yes", "no"])), confidence=draw_confidence())
        for question in questions
    ]
    labels = Labels(
        events=events,
        temporal=draw_links(TemporalLink, "before", "simultaneous", "unordered"),
        causal=draw_links(CausalLink, "enables", "blocks"),
        context=values if covers else None,
        context_covers=covers or None,
        answers=answers[: draw(st.integers(0, 2))] or None,
    )
    document = Document(
        id=draw(phrases | st.sampled_from(["../up", "README", "a/b"])),
        title=draw(make_optional(phrases)) or "",
        text="" if is_list else text,
        questions=questions,
        meta=draw(st.dictionaries(words, words | st.integers(), max_size=1)),
    )
    validate_labels(document, labels)
    return Record(document, labels)


def export_and_import(records, name):
    warnings = []
    export = formats.write_export(records, name, "out", warnings.append)
    imported = list(
        formats.read_records(formats.collect_files([formats.InputFile.from_bytes(export.name, export.data)]))
    )
    for record in imported:
        validate_labels(record.document, record.labels)
    return {record.document.id: record for record in imported}, warnings


def get_unit_sets(labels, *, answers=True, original=True):
    """Return the items of each unit of `labels` as a set, so that comparisons ignore order."""
    units_by_name = {
        unit: value.items for unit, value in split_units(labels).items() if answers or not unit.startswith("answers")
    }
    return {
        unit: {item if original or not hasattr(item, "original") else item.key for item in items}
        for unit, items in units_by_name.items()
    }


@pytest.mark.parametrize("name", ["jsonl", "csv", "tsv", "xlsx"])
@settings(max_examples=40)
@given(data=st.data())
def test_lossless_format_round_trip(name, data):
    record = data.draw(generate_record(lossless=True))
    imported, warnings = export_and_import([record], name)
    assert [(r.document, get_unit_sets(r.labels)) for r in imported.values()] == [
        (record.document, get_unit_sets(record.labels))
    ]
    assert not warnings


@settings(max_examples=60)
@given(generate_record())
def test_label_studio_round_trip(record):
    imported, warnings = export_and_import([record], "label-studio")
    assert [(r.document, get_unit_sets(r.labels)) for r in imported.values()] == [
        (record.document, get_unit_sets(record.labels))
    ]
    assert not warnings


@pytest.mark.parametrize("name", ["brat", "timeml"])
@settings(max_examples=60)
@given(data=st.data())
def test_standoff_round_trip(name, data):
    record = data.draw(generate_record(inline=name == "timeml"))
    imported, warnings = export_and_import([record], name)
    [imported_record] = imported.values()
    assert imported_record.document == record.document.model_copy(update={"questions": (), "meta": {}})
    expected = record.labels
    if name == "timeml" and expected.temporal:  # `unordered` is exported as VAGUE, which the import keeps as `original`
        links = (
            link.model_copy(update={"original": "VAGUE"}) if link.relation == "unordered" else link
            for link in expected.temporal
        )
        expected = expected.model_copy(update={"temporal": tuple(links)})
    assert get_unit_sets(imported_record.labels) == get_unit_sets(expected, answers=False)
    assert len(warnings) == sum(map(bool, (record.document.questions, record.document.meta, record.labels.answers)))


@needs_data
@pytest.mark.parametrize("name", ["jsonl", "brat", "timeml", "label-studio", "csv", "xlsx"])
@pytest.mark.parametrize("directory", ["timeml", "caters/dev", "schema11"])
def test_published_corpus_round_trip(directory, name):
    records = list(formats.read_file(DATA / directory))
    imported, _ = export_and_import(records, name)
    keeps_original_labels = name in ("jsonl", "csv", "xlsx", {"timeml": "timeml", "caters/dev": "brat"}.get(directory))
    assert len(imported) == len(records) >= 10
    for record in records:
        imported_record = imported[record.document.id]
        assert imported_record.document.text == record.document.text
        assert get_unit_sets(imported_record.labels, original=keeps_original_labels) == get_unit_sets(
            record.labels, original=keeps_original_labels
        )


@pytest.mark.parametrize("name", ["brat", "timeml"])
def test_original_label_is_dropped_when_implied_link_is_deleted(name):
    line = json.loads(json.dumps(FLOOD))
    line["labels"]["temporal"] = []
    line["labels"]["causal"][0]["original"] = "CAUSE_BEFORE"
    imported, warnings = export_and_import(jsonl.read(json.dumps(line)), name)
    assert imported["flood-1"].labels.temporal == () and len(imported["flood-1"].labels.causal) == 1
    assert any("1 original label" in warning for warning in warnings)
