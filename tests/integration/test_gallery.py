"""The gallery's examples and their stored output."""

from dataclasses import replace

import pytest

from tests.support.fakes import make_order_odds
from tests.support.samples import make_document
from whenwhy.backend.formats import jsonl
from whenwhy.backend.gallery import load_examples, load_stored_runs
from whenwhy.backend.labels.schema import Labels
from whenwhy.backend.workspace.documents import GALLERY
from whenwhy.backend.workspace.gallery import open_example


@pytest.mark.parametrize("example", load_examples().values(), ids=load_examples())
def test_stored_output_matches_example_and_its_known_errors(example):
    outputs = list(load_stored_runs(example).values())
    assert [record.run.method for record in outputs] == list(example.methods)
    for record in outputs:
        assert record.document == example.record.document, "run `whenwhy gallery`"
        assert record.run.revision and record.prediction.calls and record.prediction.status == "ok"
    assert example.find_known_errors(outputs) == [error.why for error in example.mistakes] != []
    assert example.find_known_errors(replace(record, labels=Labels()) for record in outputs) == []


def test_opening_examples_adds_no_gold_and_preserves_user_data(workspace, cli, import_documents):
    import_documents(make_document("x", "a>b"), dataset="gallery")
    original_export = cli("export", "--dataset", "gallery").out
    for example in [*load_examples().values()] * 2:
        name, run = open_example(workspace, example)
        assert [line["id"] for line in cli("export", "--dataset", GALLERY, "--labels", f"run:{run}").lines] == [name]
    assert cli("export", "--dataset", "gallery").out == original_export
    sizes = {row["name"]: row["documents"] for row in cli("list", "datasets", "--json").json}
    assert sizes == {"gallery": 1, GALLERY: len(load_examples())}
    assert {layer for line in cli("export", "--dataset", GALLERY).lines for layer in line["labels"]} == {"events"}


def test_regeneration_stores_output_and_reports_missing_known_error(
    cli, install_scripted_engine, tmp_path, monkeypatch
):
    unused_home = tmp_path / "unused"  # the `cli` fixture creates the default workspace
    monkeypatch.setenv("WHENWHY_HOME", str(unused_home))
    engine = install_scripted_engine(odds=make_order_odds("heat", "mix", "knead", "rise", "bake", "slice"))
    result = cli("gallery", "how-to", "-o", tmp_path / "out")
    [record] = jsonl.read((tmp_path / "out" / "how-to.jsonl").read_text(encoding="utf-8"))
    assert record.run.model == engine.model and len(record.labels.temporal) == 5
    assert "no longer says 'knead the dough before heat the oven'" in result.err
    assert not unused_home.exists()
    cli("gallery", "nope", fails="news")
