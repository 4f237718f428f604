"""The job that makes a run's predictions. The worker and the command line both run it."""

from collections.abc import Callable
from typing import Any

from whenwhy.backend.engines.protocols import Engine, EnginePool
from whenwhy.backend.formats.base import Warn
from whenwhy.backend.labels.schema import Labels
from whenwhy.backend.methods import find_method
from whenwhy.backend.methods.runner import DEFAULT_BATCH_SIZE, MethodRequest, run_method
from whenwhy.backend.workspace.job_queue import Job, Progress, ProgressReporter
from whenwhy.backend.workspace.runs.prediction_store import PredictionStore
from whenwhy.backend.workspace.workspace import Workspace


class PredictionJob:
    """Connects `run_method` to a run's stored inputs, pinned models and progress."""

    def __init__(
        self, workspace: Workspace, job: Job, get_pool: Callable[[], EnginePool], reporter: ProgressReporter
    ) -> None:
        self._store, self._reporter = PredictionStore(workspace, job), reporter
        self._models = self._store.create_pinned_models(get_pool)
        settings = self._store.settings
        method = find_method(settings.method)
        self._request = MethodRequest(
            method,
            options=method.parse_options(settings.options),
            seed=settings.seed,
            prompts=self._store.prompts,
            get_engine=self._get_engine,
            get_default_model=self._models.get_default_model,
            load_gold=self._store.load_gold,
            memo=self._store.memo,
            # For one document the model is loaded on first use, so that earlier stages need not wait for it.
            batch_size=DEFAULT_BATCH_SIZE if self._store.scope.document else None,
            input_name=settings.input,
        )
        self._progress = Progress(message=method.title)

    def run_predictions(self, warn: Warn) -> None:
        """Make the predictions that are missing or that the job's scope retries, and store each finished batch."""
        documents, inputs = self._store.load_inputs()
        for batch in run_method(
            self._request,
            inputs,
            should_predict=lambda index, sample: self._store.is_pending(documents[index], sample),
            on_progress=lambda progress: self._update_progress(**progress._asdict()),
            on_stage=self._report_stage,
            on_checked=lambda reasons: self._store.store_skip_reasons(documents, reasons),
            warn=warn,
        ):
            self._store.store_batch([(documents[index], prediction) for index, prediction in batch])
        if total := self._progress.total:  # 0 if no prediction was pending
            self._reporter.report_completion(self._progress.model_copy(update={"done": total}))

    def _update_progress(self, **changes: Any) -> None:
        self._progress = self._progress.model_copy(update=changes)
        self._reporter(self._progress)

    def _report_stage(self, next_stage: str, labels: Labels) -> None:
        if self._store.scope.document:
            self._update_progress(message=next_stage, ready=labels)

    def _get_engine(self, model: str | None) -> Engine:
        def report_loading(message: str, done: int, total: int) -> None:
            self._reporter(Progress(message=message, done=done, total=total, unit="B", ready=self._progress.ready))

        return self._models.get_engine(model, report_loading)
