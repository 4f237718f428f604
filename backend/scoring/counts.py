"""The named counts of one document. Scores and slices are computed from their sums."""

from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence
from typing import NamedTuple
from zlib import crc32

from whenwhy.backend.labels.predictions import Prediction
from whenwhy.backend.labels.schema import Labels, Layer, Question
from whenwhy.backend.scoring import answers
from whenwhy.backend.scoring.alignment import AlignedPrediction, PredictedItem
from whenwhy.backend.scoring.context import compute_context_metrics
from whenwhy.backend.scoring.prf import compute_prf
from whenwhy.backend.scoring.temporal import compute_consistency
from whenwhy.backend.temporal.graph import TemporalGraph

CONFIDENCE_THRESHOLD = 0.8
BIN_COUNT = 10
RIGHT, WRONG = 1, 2
SHAPES = {"chain": 1, "branching": 2, "partial": 3}
"""The values of the column `trait:shape`."""
Count = tuple[str, float]


class ScoringCase(NamedTuple):
    """One document's predictions, and the labels expected for it."""

    predictions: Sequence[Prediction]
    expected: Labels
    questions: Sequence[Question] = ()
    question_ids: Collection[str] | None = None
    """The ids of the only questions to score."""


class DocumentCounts(NamedTuple):
    """One document's row of a `CountMatrix`, in two parts that are cached separately."""

    totals: dict[str, float]
    """The columns that metrics read. `X.size` is the denominator of the mean of `X`."""
    details: dict[str, float]
    """The columns that slices read: `error:`, `trait:`, `category:`, `confidence:`, `question:` and `dispute:`."""


def count_document(case: ScoringCase, layers: Collection[Layer], *, imported: bool = False) -> DocumentCounts:
    """Count the `layers` of one scoring `case`. `imported` means that the predictions came from a file."""
    totals: dict[str, float] = defaultdict(float)
    details: dict[str, float] = defaultdict(float)
    samples: list[dict[str, float]] = []
    outcomes = (
        answers.collect_outcomes(case.predictions, case.questions, case.expected, case.question_ids)
        if "answers" in layers
        else []
    )
    for prediction in case.predictions:
        aligned = AlignedPrediction(prediction, case.expected, layers)
        averaged, pooled = _count_averaged(aligned), list(_iterate_context_counts(aligned))
        if (averaged or pooled) and aligned.distinct_event_count:
            averaged["events.shared"] = len(aligned.matches) / aligned.distinct_event_count
            averaged["events.shared.size"] = 1
        if not (averaged or pooled or outcomes):
            continue
        samples.append(averaged)
        for name, value in (
            *pooled,
            ("predictions", 1),
            ("failed", prediction.status != "ok"),
            ("stale", aligned.is_stale),
        ):
            totals[name] += value
        for name, value in _iterate_error_counts(aligned, imported):
            details[f"error:{name}"] += value
        for item in aligned.iterate_items(case.questions):
            if item.confidence is not None:
                bin_prefix = f"confidence:{item.layer}:{min(int(item.confidence * BIN_COUNT), BIN_COUNT - 1)}"
                for name, value in (("size", 1), ("right", item.is_correct), ("sum", item.confidence)):
                    details[f"{bin_prefix}:{name}"] += value
            if prediction is case.predictions[0] and is_dispute(item):
                details[f"dispute:{item.unit}"] = hash_text(item.description)
        if "temporal" in aligned.layers:
            details["trait:shape"] = SHAPES[aligned.graphs.shape]

    totals |= _average_samples(samples)
    if "temporal.size" in totals and len(case.predictions) > 1:
        consistency = compute_consistency([prediction.labels for prediction in case.predictions])
        totals |= {"temporal.consistency": consistency, "temporal.consistency.size": 1}
    totals["context.size"] = "context.time.size" in totals
    if totals["context.size"]:
        details |= {f"error:{name.replace('.errors.', '.')}": n for name, n in totals.items() if ".errors." in name}
    totals |= count_judged(case.expected, case.questions)
    details["trait:events"] = len(case.expected.events or ())
    if outcomes:
        _add_answer_counts(case, outcomes, DocumentCounts(totals, details))
    return DocumentCounts(totals, details)


def count_judged(expected: Labels, questions: Sequence[Question]) -> dict[str, float]:
    """Count what `expected` judges in each layer: questions for answers, events for context, and otherwise 1 or 0."""
    counts: dict[str, float] = {f"judged.{layer}": 1 for layer in expected.layers}
    if expected.is_partial("temporal"):
        counts["judged.temporal"] = any(TemporalGraph.from_labels(expected).judged)
    if expected.is_partial("causal"):
        counts["judged.causal"] = bool(expected.causal)
    answered_ids = {answer.question for answer in expected.answers or ()}
    counts["judged.answers"] = sum(question.id in answered_ids for question in questions)
    counts["judged.context"] = len(expected.judged_events)
    return counts


def is_dispute(item: PredictedItem) -> bool:
    """Return whether `item` confidently contradicts the expected labels. A missing confidence counts as confident."""
    return bool(item.unit) and (item.confidence is None or item.confidence >= CONFIDENCE_THRESHOLD)


def hash_text(text: str) -> int:
    """Return a nonzero checksum that represents `text` in a `CountMatrix`."""
    return 1 + crc32(text.encode(errors="replace"))


def _average_samples(samples: Sequence[dict[str, float]]) -> dict[str, float]:
    """Return the mean of each count over the `samples` that have it."""
    if len(samples) == 1:
        return samples[0]
    values_by_name = defaultdict(list)
    for sample in samples:
        for name, value in sample.items():
            values_by_name[name].append(value)
    return {name: sum(values) / len(values) for name, values in values_by_name.items()}


def _count_averaged(aligned: AlignedPrediction) -> dict[str, float]:
    """Return the counts that are averaged over a document's shuffles."""
    counts: dict[str, float] = {}
    if "events" in aligned.layers:
        scores = compute_prf(len(aligned.matches), len(aligned.predicted_events), len(aligned.expected_events))
        counts |= {"events.size": 1, "events.f1": scores.f1}
    if "temporal" in aligned.layers:
        graphs = aligned.graphs
        counts |= {"temporal.size": 1, "temporal.partial": graphs.is_partial}
        counts |= {f"temporal.{name}": value for name, value in graphs.compute_metrics().items()}
        counts |= {f"baseline.temporal.{name}": value for name, value in graphs.score_random_chain().items()}
        if "faithfulness" in (notes := aligned.prediction.notes):
            counts["temporal.faithfulness"] = notes["faithfulness"] in ("yes", "largely yes")
            counts["temporal.faithfulness.size"] = 1
    if "causal" in aligned.layers:
        predicted, expected = aligned.causal_keys
        counts |= {
            "causal.size": 1,
            "causal.right": len(predicted & expected),
            "causal.predicted": len(predicted) or aligned.predicted.causal is None,
            "causal.expected": len(expected),
        }
    return counts


def _iterate_context_counts(aligned: AlignedPrediction) -> Iterator[Count]:
    """Yield the counts of times and places.

    They are averaged over events, so a document's weight is its event count.
    """
    for _, kind, predicted, expected in aligned.context if "context" in aligned.layers else ():
        texts = None if predicted is None else [value.text for value in predicted]
        scores = compute_context_metrics(texts, [value.text for value in expected]) | {
            "size": 1,
            "paper.size": bool(expected),
        }
        yield from ((f"context.{kind}.{name}", value) for name, value in scores.items() if value)


def _iterate_error_counts(aligned: AlignedPrediction, imported: bool) -> Iterator[Count]:
    """Yield one prediction's count for each key of `ERROR_TYPES`, other than those of context and answers."""
    prediction = aligned.prediction
    for status in {prediction.status, *prediction.statuses.values()} - {"ok"}:
        yield f"failed.{status}", 1
    if "events" in aligned.layers and prediction.labels.events is not None:
        yield "events.missing", len(aligned.expected_events) - len(aligned.matches)
        yield "events.spurious", len(aligned.predicted_events) - len(aligned.matches)
    if "temporal" in aligned.layers:
        yield from (
            (f"temporal.{name}", count)
            for name, count in aligned.graphs.count_errors(aligned.iterate_input_orders(imported)).items()
        )
        yield "temporal.unfaithful", prediction.notes.get("faithfulness") in ("no", "largely no")
    if "causal" in aligned.layers and prediction.labels.causal is not None:
        predicted, expected = aligned.causal_keys
        predicted_pairs, expected_pairs = ({key[:2] for key in keys} for keys in (predicted, expected))
        for a, b, _ in predicted - expected:
            if (a, b) in expected_pairs:
                yield "causal.relation", 1
            elif (b, a) in expected_pairs:
                yield "causal.reversed", 1
            else:
                yield "causal.spurious", 1
        yield "causal.missing", sum(not {(a, b), (b, a)} & predicted_pairs for a, b, _ in expected - predicted)


def _add_answer_counts(
    case: ScoringCase, outcomes: Sequence[answers.AnswerOutcome], document_counts: DocumentCounts
) -> None:
    """Add the counts of `outcomes` to `document_counts`: in total, by question and by category."""
    counts = answers.count_outcomes(outcomes)
    document_counts.totals.update({f"answers.{name}": value for name, value in counts.items()})
    document_counts.totals["answers.questions"] = len({outcome.question.id for outcome in outcomes})
    document_counts.totals["answers.asked"] = hash_text(
        "\n".join(dict.fromkeys(outcome.question.id for outcome in outcomes))
    )
    errors = dict(answers.count_answer_errors(outcomes, case.predictions), contradictory=counts.get("contradictory", 0))
    document_counts.details.update({f"error:answers.{name}": value for name, value in errors.items()})
    question_indices = {question.id: n for n, question in enumerate(case.questions)}
    by_category = defaultdict(list)
    for outcome in outcomes:
        document_counts.details.setdefault(
            f"question:{question_indices[outcome.question.id]}",
            RIGHT if outcome.predicted == outcome.expected else WRONG,
        )
        if outcome.question.category:
            by_category[outcome.question.category].append(outcome)
    for category, category_outcomes in by_category.items():
        document_counts.details.update(
            {
                f"{get_category_prefix(category)}answers.{name}": n
                for name, n in answers.count_outcomes(category_outcomes).items()
            }
        )


def get_category_prefix(category: str) -> str:
    """Return the column prefix of `category`. It ends in NUL, so that no category's prefix starts with another's."""
    return f"category:{category}\0"
