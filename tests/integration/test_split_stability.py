"""Test data stays test data, through renames and near copies."""

import pytest
from sqlmodel import delete, update

from tests.support.samples import make_document, make_passage
from whenwhy.backend.formats.base import Record
from whenwhy.backend.labels.schema import Document, Labels
from whenwhy.backend.training.split import assign_splits, get_passage_key, is_held_out
from whenwhy.backend.training.trainers import CONTEXT_TRAINER, ORDER_TRAINER
from whenwhy.backend.workspace.datasets import browsing
from whenwhy.backend.workspace.documents import load_documents
from whenwhy.backend.workspace.models import versions
from whenwhy.backend.workspace.models.training_store import TrainingStore
from whenwhy.db.tables import DocumentRow
from whenwhy.db.tables.training import SplitRow


def make_text(seed, word_count=40):
    return " ".join(f"w{seed}x{index}" for index in range(word_count))


def get_sides(workspace, dataset="d", trainer=ORDER_TRAINER):
    records, _ = versions.load_training_data(workspace, [dataset], trainer)
    return {record.document.id.partition("/")[2]: record.document.meta["split"] for record in records}


def rename_titles(workspace):
    with workspace.db.write() as session:
        session.exec(update(DocumentRow).values(title=DocumentRow.title + " renamed"))


def split_texts(texts):
    return assign_splits([Document(id=str(index), text=text) for index, text in enumerate(texts)], texts)


@pytest.mark.parametrize("has_split_rows", [True, False])
def test_sides_survive_new_titles_and_a_renamed_dataset(import_documents, workspace, has_split_rows):
    import_documents(*(make_document(f"x{index}", "a>b b>c") for index in range(30)))
    expected = get_sides(workspace)
    versions.start_training(workspace, "m", ["d"], {}, task=ORDER_TRAINER)
    if not has_split_rows:  # as in a workspace of format 0005, where only data.jsonl has the sides
        with workspace.db.write() as session:
            session.exec(delete(SplitRow))
    rename_titles(workspace)
    browsing.rename_dataset(workspace, "d", "e")
    assert get_sides(workspace, "e") == expected and set(expected.values()) == {"train", "test"}


def test_exported_sides_survive_new_titles(import_documents, workspace):
    import_documents(*(make_document(f"x{index}", "a>b b>c") for index in range(30)))
    with workspace.db.read() as session:
        stored = load_documents(session)
        exported = versions.add_splits([Record(item.document, Labels()) for item in stored], stored, workspace)
    rename_titles(workspace)
    assert get_sides(workspace) == {record.document.id: record.document.meta["split"] for record in exported}


def test_a_later_near_copy_of_a_trained_passage_is_unused(import_documents, workspace):
    texts = {f"p{index}": f"It [1 rained] in {{l1 Oslo}}. {make_text(index)}" for index in range(20)}
    import_documents(*(make_passage(name, text) for name, text in texts.items()))
    expected = get_sides(workspace, trainer=CONTEXT_TRAINER)
    versions.start_training(workspace, "m", ["d"], {})
    trained_text = next(texts[name] for name, side in expected.items() if side == "train")
    copies = (make_passage("copy", f"{trained_text} ending {index}") for index in range(99))
    import_documents(next(copy for copy in copies if is_held_out(get_passage_key(copy["text"]))))
    assert get_sides(workspace, trainer=CONTEXT_TRAINER) == expected | {"copy": "unused"}


@pytest.mark.parametrize("copy_count", [30, 2000])
def test_any_number_of_near_copies_stay_on_one_side(copy_count):
    texts = [f"{make_text('same')} {make_text(index, 5)}" for index in range(copy_count)]
    assert set(split_texts(texts)) == {"test", "unused"}


def test_a_common_footer_makes_no_near_copies():
    texts = [f"{make_text(index, 60)} {make_text('footer', 10)}" for index in range(60)]
    assert set(split_texts(texts)) == {"train", "test"}


def set_splits(workspace, split):
    with workspace.db.write() as session:
        session.exec(update(DocumentRow).values(split=split))


def test_split_field_decides_the_side(import_documents, workspace):
    sides_by_split = {"train": "train", "dev": "test", "test": "test", "extra": "unused"}
    splits = {f"{split}{index}": split for split in sides_by_split for index in range(10)}
    import_documents(*(make_document(name, "a>b b>c") | {"split": split} for name, split in splits.items()))
    expected = {name: sides_by_split[split] for name, split in splits.items()}
    assert get_sides(workspace) == expected
    versions.start_training(workspace, "m", ["d"], {}, task=ORDER_TRAINER)
    records = TrainingStore(workspace, "m").load_records()
    assert {record.document.id[2:]: record.document.meta["split"] for record in records} == expected
    set_splits(workspace, None)
    sides = get_sides(workspace)
    assert all(sides[name] == side or side == "unused" != sides[name] for name, side in expected.items())


def test_new_split_outranks_a_recorded_side_but_never_tests_on_trained_data(import_documents, workspace):
    import_documents(*(make_document(f"x{index}", "a>b b>c") for index in range(30)))
    first_sides = get_sides(workspace)
    versions.start_training(workspace, "m", ["d"], {}, task=ORDER_TRAINER)
    set_splits(workspace, "test")
    assert get_sides(workspace) == {name: "test" if side == "test" else "unused" for name, side in first_sides.items()}
    set_splits(workspace, "train")
    assert set(get_sides(workspace).values()) == {"train"}


@pytest.mark.parametrize(
    ("splits", "expected"), [(("train", "test"), ["unused", "test"]), (("train", None), ["train", "unused"])]
)
def test_near_copies_with_splits_stay_on_one_side(splits, expected):
    copies = (f"{make_text('same')} {index}" for index in range(99))
    texts = [make_text("same"), next(text for text in copies if is_held_out(get_passage_key(text)))]
    documents = [Document(id=text[-9:], text=text, split=split) for text, split in zip(texts, splits, strict=True)]
    assert assign_splits(documents, texts) == expected
