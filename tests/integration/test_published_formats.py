"""The question benchmarks and brat, in small model-written files of their formats."""

import json

import pytest

from tests.support.format_samples import BRAT_ANNOTATIONS, BRAT_TEXT, MCTACO, TRACIE, make_tempeval_csv
from tests.support.samples import DATA, format_links, needs_data
from whenwhy.backend.formats.corpora.torquestra import CATEGORIES, build_yes_no_question, classify_question


@pytest.fixture
def import_files(cli, tmp_path):
    def import_and_export(files, *arguments, dataset="d", fails=None):
        directory = tmp_path / dataset
        directory.mkdir()
        for name, text in files.items():
            (directory / name).write_bytes(text.encode())
        import_and_export.outcome = cli("import", directory, "--dataset", dataset, *arguments, fails=fails)
        return None if fails else cli("export", "--dataset", dataset).lines

    return import_and_export


def list_answers(line):
    answers = {answer["question"]: answer["answer"] for answer in line["labels"]["answers"]}
    return [(question["text"], question.get("candidate"), answers[question["id"]]) for question in line["questions"]]


def test_tracie_groups_pairs_independently_of_row_order(import_files):
    [line] = import_files({"a.txt": TRACIE}, "--limit", 1)
    assert list_answers(line) == [
        ("Al cooked starts after he ate", None, "no"),
        ("Al cooked starts before he ate", None, "yes"),
    ]
    assert len({question["group"] for question in line["questions"]}) == 1
    assert import_files({"a.txt": "".join(TRACIE.splitlines(keepends=True)[1::-1])}, dataset="turned") == [line]


def test_mctaco_variant_matches_published_format(import_files):
    [line] = import_files({"a.tsv": MCTACO})
    assert [item[1:] for item in list_answers(line)] == [("2 days", "no"), ("2 seconds", "yes")]
    assert line["questions"][0]["category"] == "Event Duration"
    variant = "\ufeffMy items\nSentence\tQuestion\tAnswer\tLabel\tType\n\t\t\t\t\n" + MCTACO.replace("yes", "YES")
    assert import_files({"A.TSV": variant.replace("\n", "\r\n")}, dataset="saved") == [line]


def test_tempevalqa_pairs_rows_across_its_two_files_even_under_a_limit(import_files):
    [line] = import_files(
        {"negative.csv": make_tempeval_csv("before", "yes"), "original.csv": make_tempeval_csv("after", "no")},
        "--limit",
        1,
    )
    assert list_answers(line) == [("Did Al eat after noon?", None, "no"), ("Did Al eat before noon?", None, "yes")]
    assert {question["group"] for question in line["questions"]} == {"g-1"}


def test_torquestra_becomes_yes_no_items_with_its_graph(import_files):
    graph = [
        {"head": "Entity::Al", "tail": "Al won", "rel": "ENABLES"},
        {"head": "Al won", "tail": "rematch", "rel": "BLOCKS"},
    ]
    train = {"text": "Al trained and won.", "questions": ["What happened before Al won?", "What will happen?"]}
    dev = {"text": "Al won, so he left.", "questions": ["Why did Al leave?", "What came next?"]}
    passages = [train | {"answers": [["trained"], []]}, dev | {"answers": ["Al won; the win", "he left"]}]
    first, second = import_files({"t.json": json.dumps([item | {"causal_graph": graph} for item in passages])})
    assert list_answers(first) == [
        ("Is “trained” an event that happened before Al won?", None, "yes"),
        ("Is “trained” an event that will happen?", None, "no"),
    ]
    assert list_answers(second)[:3] == [
        ("Why did Al leave?", *rest) for rest in (("Al won", "yes"), ("he left", "no"), ("the win", "yes"))
    ]
    assert [event["text"] for event in first["labels"]["events"]] == ["Al", "Al won", "rematch"]
    assert [link["relation"] for link in first["labels"]["causal"]] == ["enables", "blocks"]


def test_torquestra_questions_are_rewritten_and_classified():
    assert (
        build_yes_no_question("What events have already finished?", "ran").text
        == "Is “ran” one of the events that have already finished?"
    )
    assert build_yes_no_question("What did the court do?", "ruled").candidate == "ruled"
    assert len(CATEGORIES) == 13
    assert [
        classify_question(question) for question in ("What might happen after it?", "What did not happen?", "Who?")
    ] == [
        "possible",
        "negative",
        "unknown",
    ]


def test_brat_stories_have_spans_and_both_link_layers(import_files):
    first, second = (line["labels"] for line in import_files({"s.txt": BRAT_TEXT, "s.ann": BRAT_ANNOTATIONS}))
    assert [event["text"] for event in first["events"]] == ["fell", "was in pain"]
    assert format_links(first["temporal"]) == "T1>T2" and first["causal"][0]["original"] == "CAUSE_BEFORE"
    assert format_links(second["temporal"]) == "T3>T4 T4>T3" and second["causal"][0]["relation"] == "blocks"
    assert second["context"] == [{"event": "T4", "kind": "time", "text": "May", "span": [29, 32]}]
    assert "1 BEFORE link" in import_files.outcome.err and "1 attribute or note" in import_files.outcome.err


@pytest.mark.parametrize(
    ("files", "message"),
    [
        ({"a.txt": TRACIE + "event: broken\n"}, "a.txt: line 5: expected"),
        ({"a.txt": TRACIE.replace("negative", "maybe")}, "line 2: the answer 'maybe'"),
        ({"a.tsv": MCTACO + "a\tb\tc\n"}, "line 3: expected 5 fields"),
        ({"a.csv": make_tempeval_csv("after", "")}, "line 2: 'answer' is empty"),
        ({"s.ann": BRAT_ANNOTATIONS}, "needs a .txt file"),
        ({"s.txt": " " + BRAT_TEXT, "s.ann": BRAT_ANNOTATIONS}, "line 1: the span 3 7 holds 'fel', not 'fell'"),
        (
            {"s.txt": BRAT_TEXT, "s.ann": BRAT_ANNOTATIONS + "R9\tBEFORE Arg1:T1 Arg2:T99"},
            "line 12: there is no annotation T99",
        ),
    ],
)
def test_error_names_line_and_stores_nothing(import_files, cli, files, message):
    import_files(files, fails=message)
    assert cli("list", "datasets", "--json").json == []


@needs_data
@pytest.mark.parametrize(
    ("path", "documents", "questions"),
    [
        ("tracie/tracie_train_uniform_prior.txt", 84, 860),
        ("mctaco", 151, 3783),
        ("tempevalqa-bi", 24, 142),
        ("torquestra", 878, 57077),
        ("caters", 260, 0),
    ],
)
def test_published_corpus_has_expected_counts(cli, path, documents, questions):
    cli("import", DATA / path, "--dataset", "d")
    lines = cli("export", "--dataset", "d").lines
    assert (len(lines), sum(len(line["labels"].get("answers", ())) for line in lines)) == (documents, questions)
    assert not any("(YES)" in question["text"] for line in lines for question in line.get("questions", ()))
