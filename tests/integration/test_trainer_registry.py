"""A registered trainer of two layers runs through the training job."""

import json
from dataclasses import replace

import pytest

from tests.support import tiny_models
from tests.support.samples import make_document
from whenwhy.backend.engines.local.loading import TRAITS_FILE
from whenwhy.backend.jobs.worker import Worker
from whenwhy.backend.labels.predictions import Prediction
from whenwhy.backend.labels.schema import Labels
from whenwhy.backend.methods.base import Method, Options
from whenwhy.backend.training.options import TrainOptions
from whenwhy.backend.training.rows import TrainingRows
from whenwhy.backend.training.trainers import CONTEXT_TRAINER, ORDER_TRAINER, TRAINERS, Trainer, register_trainer
from whenwhy.backend.workspace.kinds import JobState
from whenwhy.backend.workspace.models import versions

LAYERS = ("temporal", "causal")


class GraphOptions(TrainOptions):
    separator: str = " and "


def predict_no_links(items, session):
    session.engine(None)
    assert all(item.labels.temporal is None and item.labels.causal is None for item in items)
    return [Prediction(labels=Labels(events=item.labels.events, temporal=(), causal=())) for item in items]


def build_link_rows(records, options, _prompts, _start_traits):
    rows = [
        (f"{layer}: {link.source}{options.separator}{link.target}", link.relation)
        for record in records
        for layer in LAYERS
        for link in getattr(record.labels, layer) or ()
    ]
    return TrainingRows(rows, {"relations": " ".join(sorted({target for _, target in rows}))})


def make_linked_document(document_id, layers):
    document = make_document(document_id, "a>b")
    [link] = document["labels"].pop("temporal")
    links = {"temporal": [link], "causal": [link | {"relation": "enables"}]}
    document["labels"] |= {layer: links[layer] for layer in layers}
    return document


@pytest.fixture
def graph_trainer(tmp_path):
    trainer = Trainer(
        name="graph",
        title="Graph",
        method=Method("analyze/graph", "Graph", "", Options, predict_no_links, writes=LAYERS),
        layers=LAYERS,
        built_in=str(tmp_path / "t5"),
        options=GraphOptions,
        presets={"corrections": {"steps": 1, "epochs": 1, "batch_size": 64}},
        prompts=(),
        needs="links",
        unit="graph",
        count_units=lambda labels: 1,
        select_labels=lambda gold: gold,
        count_usable=len,
        build_rows=build_link_rows,
        list_changes=lambda record, old, new: iter(()),
        metrics={"order F1": "temporal.f1", "cause F1": "causal.f1"},
        headline=("F1", ("temporal.f1", "causal.f1")),
    )
    register_trainer(trainer)
    yield trainer
    del TRAINERS[trainer.name]


def test_two_layer_trainer_trains_and_compares_both_layers(graph_trainer, import_documents, workspace, tmp_path):
    tiny_models.build_model("t5", tmp_path / "t5")
    import_documents(*(make_linked_document(f"x{index}", LAYERS) for index in range(20)))
    job = versions.start_training(workspace, "m", ["d"], {"separator": ", "}, task=graph_trainer, inline=True)
    assert Worker(workspace).run_job(job) == (JobState.DONE, None)
    [version] = versions.list_versions(workspace)
    assert version.plan.options.separator == ", "
    assert json.loads((workspace.models / "m" / TRAITS_FILE).read_text()) == {"relations": "before enables"}
    assert [row["held out (95% interval)"] for row in version.table] == ["order F1", "cause F1"]
    assert version.comparison.units == version.data.test > 0


def test_trainer_loads_documents_with_any_of_its_layers(graph_trainer, import_documents, workspace):
    for dataset, layers in {"ordered": ["temporal"], "caused": ["causal"], "unlinked": []}.items():
        import_documents(make_linked_document(dataset, layers), dataset=dataset)
    assert versions.list_labelled_datasets(workspace, graph_trainer) == {"ordered", "caused"}
    records, _ = versions.load_training_data(workspace, ["ordered", "caused", "unlinked"], graph_trainer)
    assert {record.document.id for record in records} == {"ordered/ordered", "caused/caused"}


@pytest.mark.parametrize("trainer", [CONTEXT_TRAINER, ORDER_TRAINER], ids=lambda trainer: trainer.name)
def test_plan_json_contains_all_of_the_trainers_options(trainer):
    options = trainer.options().model_dump()
    stored = {"name": "m", "task": trainer.name, "options": options, "old_model": "old", "prompts": {}}
    plan = versions.TrainingPlan.model_validate_json(json.dumps(stored))
    assert type(plan.options) is trainer.options
    assert json.loads(plan.to_json()) == stored


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({}, "already registered"),
        ({"name": "other", "layers": ()}, "needs one or more"),
        ({"name": "other", "layers": LAYERS}, "needs one or more"),
    ],
)
def test_invalid_trainer_is_not_registered(changes, message):
    with pytest.raises(ValueError, match=message):
        register_trainer(replace(ORDER_TRAINER, **changes))
    assert list(TRAINERS) == ["context", "order"]
