"""Runs a method on documents, batch by batch. Nothing here reads or writes a workspace."""

import threading
import warnings
from collections import deque
from collections.abc import Callable, Iterator, Mapping, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass, field, replace
from itertools import groupby, islice
from typing import Any, NamedTuple, NoReturn, TypeVar

from whenwhy.backend.engines.protocols import Engine
from whenwhy.backend.errors import Cancelled, UserError, format_count
from whenwhy.backend.labels.predictions import Prediction, add_vote_confidences
from whenwhy.backend.labels.schema import GRAPH_LAYERS, Document, Labels
from whenwhy.backend.labels.validation import validate_labels
from whenwhy.backend.methods.base import Item, Method, ModelRole, Options, Session
from whenwhy.backend.methods.masking import InputMask
from whenwhy.backend.methods.templates import load_templates

DEFAULT_BATCH_SIZE = 500
"""The number of predictions in a batch when no engine determines it."""

BatchT = TypeVar("BatchT")
ResultT = TypeVar("ResultT")


def _reject_model(model: str | None) -> NoReturn:
    raise RuntimeError("The method needs a model. Set `get_engine` and `get_default_model` in its MethodRequest.")


def _reject_dataset(dataset: str) -> NoReturn:
    raise RuntimeError(f"The method needs the gold of '{dataset}'. Set `load_gold` in its MethodRequest.")


@dataclass(frozen=True)
class MethodRequest:
    """A method, its settings, and the functions through which it gets models and demonstrations."""

    method: Method[Any]
    options: Options | None = None
    """None selects the method's default options."""
    seed: int = 0
    prompts: Mapping[str, str] | None = None
    """Template texts by name. None selects the built-in templates."""
    get_engine: Callable[[str | None], Engine] = _reject_model
    """Returns the engine of the named model, or with None of the run's own model."""
    get_default_model: Callable[[ModelRole], str] = _reject_model
    load_gold: Callable[[str], list[tuple[Document, Labels]]] = _reject_dataset
    memo: dict[str, Any] = field(default_factory=dict)
    """The session's memo, which the method updates in place."""
    batch_size: int | None = None
    """None loads the engine first and uses its batch size and concurrency.

    With a number, batches run one at a time and no engine is loaded until the method requests it.
    """
    keep_context_covers: bool = False
    """Pass each input's `context_covers` to the method, which then predicts the context of those events only."""
    input_name: str = "the input"
    """The source of the input labels, for error messages."""


class MethodProgress(NamedTuple):
    """The numbers of finished and of all predictions, and a preview of the reply that is being generated."""

    done: int
    total: int
    text: str


class IndexedPrediction(NamedTuple):
    """A prediction, with the index of its document in the `inputs` of `run_method`."""

    input_index: int
    prediction: Prediction


class _IndexedItem(NamedTuple):
    input_index: int
    item: Item


def run_method(
    request: MethodRequest,
    inputs: Sequence[Item],
    *,
    should_predict: Callable[[int, int], bool] = lambda input_index, sample: True,
    on_progress: Callable[[MethodProgress], None] = lambda progress: None,
    on_stage: Callable[[str, Labels], None] = lambda next_stage, labels: None,
    on_checked: Callable[[Mapping[int, str]], None] = lambda skip_reasons: None,
    warn: Callable[[str], None] = warnings.warn,
) -> Iterator[list[IndexedPrediction]]:
    """Yield the validated predictions for `inputs`, batch by batch and in input order.

    Args:
        request: The method and its settings.
        inputs: One item per document. Layers that the method does not read are removed from its `labels`,
            and it is repeated for each of the options' samples. The method sees it through an `InputMask`.
        should_predict: Takes an input index and a sample number. Those that it rejects count as done.
        on_progress: Called before each batch and at each step of the engine. It may raise `Cancelled`.
        on_stage: Called by a multi-stage method with the next stage's title and the labels so far.
        on_checked: Called once, before any prediction, with the reason for each skipped input by index.
        warn: Called if the method skips some inputs. If it skips all of them, `UserError` is raised.
    """
    method = request.method
    options = method.options() if request.options is None else request.options
    all_items = [
        _IndexedItem(index, replace(inputs[index], labels=_select_input(request, inputs[index].labels), sample=sample))
        for index in _check_inputs(request, options, inputs, on_checked, warn)
        for sample in range(options.sample_count)
    ]
    pending_items = [entry for entry in all_items if should_predict(entry.input_index, entry.item.sample)]
    if not pending_items:
        return
    done_count, stop_event = len(all_items) - len(pending_items), threading.Event()

    def report_progress(text: str) -> None:
        if stop_event.is_set():
            raise Cancelled
        on_progress(MethodProgress(done_count, len(all_items), text))

    session = Session(
        options,
        request.seed,
        load_templates(method.prompts, []) if request.prompts is None else request.prompts,
        engine=request.get_engine,
        gold=request.load_gold,
        stream=lambda text: report_progress(method.preview(text)),
        memo=request.memo,
        default_model=request.get_default_model,
    )

    def predict_batch(batch: list[_IndexedItem]) -> list[Prediction]:
        session.stream("")
        return _predict_masked(method, batch, session, on_stage)

    report_progress("")
    batch_size, max_concurrent_batches = _get_batch_limits(request)
    batches = _split_into_batches(pending_items, batch_size)
    for batch, predictions in map_concurrently(predict_batch, batches, max_concurrent_batches, stop_event):
        yield _finalize_batch(batch, predictions)
        done_count += len(batch)


def _predict_masked(
    method: Method[Any], batch: list[_IndexedItem], session: Session[Any], on_stage: Callable[[str, Labels], None]
) -> list[Prediction]:
    """Run `method` on the masked `batch`. Its predictions and the stages that it delivers get the real ids."""
    masks = {index: InputMask(_sample_question_groups(item, session)) for index, item in dict(batch).items()}

    def deliver_stage(next_stage: str, labels: Labels) -> None:
        mask = max(masks.values(), key=lambda candidate: candidate.count_known_events(labels))
        on_stage(next_stage, mask.unmask_labels(labels))

    masked_items = [replace(masks[index].item, sample=item.sample) for index, item in batch]
    predictions = method.predict(masked_items, replace(session, deliver=deliver_stage))
    if len(predictions) != len(batch):
        raise UserError(
            f"{method.name} returned {format_count(len(predictions), 'prediction')} for "
            f"{format_count(len(batch), 'item')}. Its `predict` must return one for each."
        )
    return [masks[index].unmask_prediction(result) for (index, _), result in zip(batch, predictions, strict=True)]


def _sample_question_groups(item: Item, session: Session[Any]) -> Item:
    """Restrict `item.asked` to a seeded sample of the question groups, if the options ask for one."""
    questions, group_count = item.document.questions, session.options.question_group_count
    groups = sorted({question.group or question.id for question in questions})
    if item.asked is not None or not 0 < group_count < len(groups):
        return item
    sampled_groups = set(session.random(item.document.id).sample(groups, group_count))
    return replace(item, asked=tuple(q.id for q in questions if (q.group or q.id) in sampled_groups))


def _check_inputs(
    request: MethodRequest,
    options: Options,
    inputs: Sequence[Item],
    on_checked: Callable[[Mapping[int, str]], None],
    warn: Callable[[str], None],
) -> list[int]:
    """Return the indices of the `inputs` that the method accepts, and report the others."""
    skip_reasons: dict[int, str] = {}
    for index, item in enumerate(inputs):
        try:
            request.method.check_input(options, item.document, item.labels)
        except UserError as error:
            skip_reasons[index] = str(error)
    on_checked(skip_reasons)
    if skip_reasons:
        first_index = min(skip_reasons)
        example = f"'{inputs[first_index].document.id}': {skip_reasons[first_index]}"
        if len(skip_reasons) == len(inputs):
            raise UserError(
                f"{request.method.name} can work on none of the documents, as {request.input_name} has them. {example}"
            )
        warn(f"Skipped {format_count(len(skip_reasons), 'document')}, such as {example}")
    return [index for index in range(len(inputs)) if index not in skip_reasons]


def _select_input(request: MethodRequest, labels: Labels) -> Labels:
    readable = request.method.select_read_layers(labels)
    if request.keep_context_covers:
        return readable.model_copy(update={"context_covers": labels.context_covers})
    return readable


def _get_batch_limits(request: MethodRequest) -> tuple[int, int]:
    """Return the batch size and the number of concurrent batches.

    No reference to the engine outlives this call, since the pool may have to unload it to make room for a judge.
    """
    if request.batch_size or not request.method.model:
        return request.batch_size or DEFAULT_BATCH_SIZE, 1
    engine = request.get_engine(None)
    return engine.batch_size, engine.max_concurrent_batches


def _split_into_batches(items: list[_IndexedItem], batch_size: int) -> Iterator[list[_IndexedItem]]:
    """Yield batches of up to `batch_size`. A document's samples share a batch, as they vote on each other's links."""
    batch: list[_IndexedItem] = []
    for _, group in groupby(items, key=lambda entry: entry.input_index):
        samples = list(group)
        if batch and len(batch) + len(samples) > batch_size:
            yield batch
            batch = []
        batch += samples
    yield batch


def map_concurrently(
    function: Callable[[BatchT], ResultT],
    batches: Iterator[BatchT],
    max_concurrent_batches: int,
    stop_event: threading.Event,
) -> Iterator[tuple[BatchT, ResultT]]:
    """Yield each batch with its result, in order. Later batches keep a server busy while the caller stores a result.

    The first batch runs alone, since it initializes what a run computes only once. When a batch fails,
    `stop_event` is set so that the others abort. Those that had finished are yielded before the error is raised.
    """
    for batch in batches if max_concurrent_batches == 1 else islice(batches, 1):
        yield batch, function(batch)
    running: deque[tuple[BatchT, Future[ResultT]]] = deque()
    with ThreadPoolExecutor(max_concurrent_batches) as executor:
        try:
            while True:
                running.extend(
                    (batch, executor.submit(function, batch))
                    for batch in islice(batches, max_concurrent_batches - len(running))
                )
                if not running:
                    return
                batch, future = running.popleft()
                yield batch, future.result()
        except Exception:
            stop_event.set()
            yield from ((batch, future.result()) for batch, future in running if not future.exception())
            raise
        except BaseException:  # KeyboardInterrupt, or the caller has closed the generator
            stop_event.set()
            raise


def _finalize_batch(batch: list[_IndexedItem], predictions: list[Prediction]) -> list[IndexedPrediction]:
    """Validate the `predictions`, record their inputs, and set their confidences."""
    results: list[IndexedPrediction] = []
    for index, group in groupby(zip(batch, predictions, strict=True), key=lambda pair: pair[0].input_index):
        samples = []
        for (_, item), prediction in group:
            validate_labels(item.document, prediction.labels)
            samples.append(_attach_input(item, prediction))
        results += [
            IndexedPrediction(index, drop_invalid_confidences(voted)) for voted in add_vote_confidences(samples)
        ]
    return results


def _attach_input(item: Item, prediction: Prediction) -> Prediction:
    input_labels = item.labels.model_copy(update={layer: getattr(item.fixed, layer) for layer in item.fixed.layers})
    for layer in (layer for layer in GRAPH_LAYERS if layer in item.fixed.layers):
        input_labels = input_labels.set_partial(layer, item.fixed.is_partial(layer))
    return prediction.model_copy(update={"input": input_labels, "sample": item.sample})


def drop_invalid_confidences(prediction: Prediction) -> Prediction:
    """Remove all confidences if the engine reported that a call's scores are not probabilities."""
    if not (caveat := next((call.caveat for call in prediction.calls if call.caveat), None)):
        return prediction
    message = " ".join(filter(None, (prediction.message, caveat)))
    return prediction.model_copy(update={"labels": prediction.labels.drop_confidences(), "message": message})
