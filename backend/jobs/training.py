"""The job that trains a version: augment, fine-tune, then compare. A resumed job skips the finished steps."""

from collections.abc import Callable, Sequence
from functools import partial
from time import monotonic
from typing import Any

from whenwhy.backend.atomic import write_file
from whenwhy.backend.engines.local.hardware import pick_device
from whenwhy.backend.engines.local.loading import TRAITS_FILE, find_model_files, translate_load_errors
from whenwhy.backend.engines.protocols import Engine, EnginePool
from whenwhy.backend.errors import UserError
from whenwhy.backend.formats import jsonl
from whenwhy.backend.formats.base import Record
from whenwhy.backend.labels.predictions import Prediction
from whenwhy.backend.methods.base import Item, Session
from whenwhy.backend.methods.runner import MethodProgress, MethodRequest, run_method
from whenwhy.backend.training.finetune import OnStep, finetune_model
from whenwhy.backend.training.trainers import TRAINERS
from whenwhy.backend.workspace.job_queue import Job, Progress, ProgressReporter
from whenwhy.backend.workspace.models.splits import exclude_trained
from whenwhy.backend.workspace.models.training_data import filter_by_split
from whenwhy.backend.workspace.models.training_store import TrainingStore
from whenwhy.backend.workspace.models.versions import TrainingPlan, find_version_directory
from whenwhy.backend.workspace.workspace import Workspace

_TEST_BATCH_SIZE = 8
_MEMORY_FACTOR = 2
"""The memory that training needs, as a multiple of the size of the starting model's files."""


class TrainingJob:
    """Executes the `TrainingPlan` in a job's payload with the trainer that the plan names."""

    def __init__(
        self, workspace: Workspace, job: Job, pool: Callable[[], EnginePool], report: ProgressReporter
    ) -> None:
        self._workspace, self._pool, self._report = workspace, pool, report
        self._plan = TrainingPlan.model_validate_json(job.payload)
        self._trainer = TRAINERS[self._plan.task]
        self._store = TrainingStore(workspace, self._plan.name)

    def run_training(self) -> None:
        """Fine-tune the model unless its weights are already saved, then compare it with the plan's `old_model`."""
        records = self._store.load_records()
        if not (self._store.directory / TRAITS_FILE).exists():
            self._finetune_model(filter_by_split(records, "train"))
        if test_records := self._select_test_records(records):
            self._compare_models(test_records)

    def _finetune_model(self, records: Sequence[Record]) -> None:
        options, device = self._plan.options, pick_device(self._workspace.config.device)
        find_directory = partial(find_version_directory, self._workspace)
        with translate_load_errors(options.start, device):
            start = find_model_files(options.start, find_directory, self._report.report_loading, lambda _: None)
        records = [*records, *self._augment_records(records)]
        data = self._trainer.build_rows(records, options, self._plan.prompts, start.traits)
        self._report(Progress(message=f"Loading {options.start}"))
        self._pool().free_memory(_MEMORY_FACTOR * start.stored_size)
        on_step = self._make_step_callback()
        finetune_model(
            start, data.rows, options, self._store.directory, traits=data.traits, device=device, on_step=on_step
        )

    def _make_step_callback(self) -> OnStep:
        """Return a callback that saves the loss curve and reports progress, timed from its first call."""
        first_call: tuple[int, float] | None = None

        def report_step(step: int, step_count: int, curve: list[tuple[int, float]]) -> None:
            nonlocal first_call
            first_step, start_time = first_call = first_call or (step, monotonic())
            timed_steps, elapsed = step - first_step, monotonic() - start_time
            self._store.save_loss_curve(curve)
            remaining = round(elapsed / timed_steps * (step_count - step)) if timed_steps else None
            self._report(Progress(message="Training", done=step, total=step_count, unit="step", seconds_left=remaining))

        return report_step

    def _augment_records(self, records: Sequence[Record]) -> list[Record]:
        """Return the model-made records. Each batch is cached in a file, so a resumed job does not request it again."""
        augmentation = self._trainer.plan_augmentation(records, self._plan.options)
        directory, batch_count = self._store.directory / "model-made", len(augmentation.batches)
        records_by_id: dict[str, Record] = {}
        for index, generate_batch in enumerate(augmentation.batches):
            path = directory / f"{index:05}.jsonl"
            if not path.exists():
                progress = Progress(message="Writing model-made passages", done=index, total=batch_count, unit="batch")
                content = "".join(jsonl.write(generate_batch(self._create_writer_session(progress)), print))
                directory.mkdir(exist_ok=True)
                write_file(path, content)
            records_by_id |= {record.document.id: record for record in jsonl.read(path.read_text(encoding="utf-8"))}
        self._store.save_augmentation_counts(augmentation.requested_count, len(records_by_id))
        return list(records_by_id.values())

    def _create_writer_session(self, progress: Progress) -> Session[Any]:
        options, get_engine = self._plan.options, partial(self._get_engine, self._resolve_writer())
        return Session(
            options,
            options.seed,
            self._plan.prompts,
            engine=get_engine,
            gold=lambda _: [],
            stream=lambda _: self._report(progress),
        )

    def _resolve_writer(self) -> str:
        """Return the plan's writer. If it has none, store the local chat model that suits the hardware."""
        plan = self._plan
        if writer := plan.writer or self._trainer.get_writer(plan.options):
            server = self._workspace.config.get_server(writer)
            if plan.writer_url and (not server or server.url != plan.writer_url):
                raise UserError(
                    f"This training's writer '{writer}' was at {plan.writer_url}, and config.toml no longer has it "
                    "there. Restore that server, or train under a new name."
                )
            return writer
        writer = self._pool().get_default_model()
        self._plan = plan.model_copy(update={"writer": writer})
        self._store.save_plan(self._plan)
        return writer

    def _get_engine(self, default_model: str, model: str | None) -> Engine:
        return self._pool().get_engine(model or default_model, self._report.report_loading)

    def _select_test_records(self, records: Sequence[Record]) -> list[Record]:
        untrained_records = exclude_trained(self._workspace, filter_by_split(records, "test"))
        return self._trainer.select_test_records(untrained_records, self._plan.options)

    def _compare_models(self, records: Sequence[Record]) -> None:
        old_model = self._plan.old_model
        old, new = (self._predict_records(model, records) for model in (old_model, self._plan.name))
        compared_records = [records[index] for index in new]  # the method skips the same inputs with both models
        self._store.save_comparison(
            self._trainer.compare_models(old_model, compared_records, list(old.values()), list(new.values()))
        )

    def _predict_records(self, model: str, records: Sequence[Record]) -> dict[int, Prediction]:
        """Return the prediction of `model` by index in `records`. Context is predicted only for the judged events."""

        def report_progress(progress: MethodProgress) -> None:
            self._report(
                Progress(message=f"Testing {model}", done=progress.done, total=progress.total, unit="document")
            )

        request = MethodRequest(
            self._trainer.method,
            seed=self._plan.options.seed,
            prompts=self._plan.prompts,
            get_engine=partial(self._get_engine, model),
            batch_size=_TEST_BATCH_SIZE,
            keep_context_covers=True,
            input_name="the held-out gold",
        )
        inputs = [
            Item(record.document, record.labels.model_copy(update={"context_covers": (*record.labels.judged_events,)}))
            for record in records
        ]
        batches = run_method(request, inputs, on_progress=report_progress)
        return {index: prediction for batch in batches for index, prediction in batch}
