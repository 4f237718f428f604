"""Published results, and detection of the datasets that they apply to. Proportions are percentages, as printed."""

import re
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

from whenwhy.backend.labels.schema import Document
from whenwhy.backend.scoring.metrics import UNBOUNDED_METRICS

Rows = dict[tuple[str, str], tuple[float, ...]]
"""The published figures, by method and model."""


class PublishedResults(NamedTuple):
    """One table of a paper, with a predicate that recognizes the documents of its dataset."""

    source: str
    """The paper, its table and the items that it was measured on."""
    matches_document: Callable[[Document], bool]
    metrics: tuple[str, ...]
    rows: Rows

    def iterate_scores(self) -> Iterator[tuple[str, str, dict[str, float]]]:
        """Yield each row's method, model and scores, with percentages converted to proportions."""
        for (method, model), figures in self.rows.items():
            pairs = zip(self.metrics, figures, strict=True)
            yield method, model, {name: figure if name in UNBOUNDED_METRICS else figure / 100 for name, figure in pairs}


def _build_ordering_rows(*figures: tuple[float, ...]) -> Rows:
    methods = ("standard", "chain of thought", "NoT, no reference", "NoT, alphabetical", "NoT, descriptive")
    rows = [
        ("random", ""),
        *((method, "Llama-3-8B") for method in methods),
        ("standard", "GPT-3.5"),
        ("standard", "GPT-4"),
    ]
    return dict(zip(rows, figures, strict=True))


def _build_consistency_rows(*figures: tuple[float, ...]) -> Rows:
    rows = [*((method, "Llama-3-8B") for method in ("standard", "chain of thought", "CCP")), ("CCP", "GPT-4o")]
    return dict(zip(rows, figures, strict=True))


def _build_tag_eqa_rows(model: str, *figures: float) -> Rows:
    cells = (f"{strategy}, {modality}" for strategy in ("zero", "few", "cot") for modality in ("text", "graph", "tag"))
    return {(cell, model): (figure,) for cell, figure in zip(cells, figures, strict=True)}


def _build_category_matcher(*categories: str | None) -> Callable[[Document], bool]:
    return lambda document: (
        bool(document.questions) and all(q.group and q.category in categories for q in document.questions)
    )


_ORDER_METRICS = ("temporal.paper_f1", "temporal.ged", "temporal.components", "temporal.consistency")
_ANSWER_METRICS = ("answers.accuracy", "answers.f1", "answers.inconsistency")
_SCHEMA11_ID = re.compile(
    "(bombing|business|civil|disater|election|international|kidnapping|mass|pandemic|sports|terrorism)[a-z-]*-[0-9a-f]{8}"
)
PUBLISHED = (
    PublishedResults(
        "Zhang et al., Narrative-of-Thought, Table 1, on ProScript's test split",
        lambda document: not document.text and "minutes" in document.meta,
        _ORDER_METRICS,
        _build_ordering_rows(
            *((14.0, 1.47, 1.00, 7.8), (25.1, 2.39, 1.18, 19.9), (30.1, 2.06, 1.00, 23.3), (35.5, 1.88, 1.00, 25.3)),
            *((39.5, 1.87, 1.01, 28.8), (38.7, 1.86, 1.01, 28.4), (43.4, 1.71, 1.07, 38.8), (63.9, 1.64, 1.02, 61.4)),
        ),
    ),
    PublishedResults(
        "Zhang et al., Narrative-of-Thought, Table 1, on Schema-11",
        lambda document: not (document.text or document.meta) and bool(_SCHEMA11_ID.fullmatch(document.id)),
        _ORDER_METRICS,
        _build_ordering_rows(
            *((19.4, 3.91, 1.00, 7.8), (28.3, 4.42, 1.24, 19.9), (37.3, 5.79, 0.85, 23.5), (52.6, 3.18, 1.12, 35.0)),
            *((59.0, 3.72, 1.12, 39.1), (61.5, 3.57, 1.09, 45.6), (62.8, 3.30, 1.36, 50.2), (44.1, 7.97, 0.64, 46.3)),
        ),
    ),
    PublishedResults(
        "Kim and Hwang, Counterfactual-Consistency Prompting, Table 2, on their TempEvalQA-Bi items",
        lambda document: document.title.endswith(".tml") and _build_category_matcher(None)(document),
        _ANSWER_METRICS,
        _build_consistency_rows((65.4, 63.0, 57.6), (69.6, 70.6, 50.0), (75.9, 75.2, 32.7), (93.8, 93.8, 8.0)),
    ),
    PublishedResults(
        "Kim and Hwang, Counterfactual-Consistency Prompting, Table 2, on their TRACIE items",
        _build_category_matcher("starts", "ends"),
        _ANSWER_METRICS,
        _build_consistency_rows((57.4, 66.9, 75.2), (63.0, 64.9, 56.0), (68.8, 70.4, 39.8), (85.8, 84.7, 17.6)),
    ),
    PublishedResults(
        "Kim and Hwang, Counterfactual-Consistency Prompting, Table 2, on their MC-TACO items",
        _build_category_matcher("Event Duration", "Event Ordering", "Frequency", "Stationarity", "Typical Time"),
        _ANSWER_METRICS,
        _build_consistency_rows((77.7, 69.4, 59.8), (77.6, 69.8, 63.4), (78.7, 81.7, 57.7), (90.4, 88.8, 35.0)),
    ),
    PublishedResults(
        "Kadam and Ferraro, TAG-EQA, Tables 8 and 9, on their own yes/no questions from TORQUESTRA",
        lambda document: "torque_id" in document.meta,
        ("answers.accuracy",),
        _build_tag_eqa_rows("T5-XXL", 54.1, 58.0, 52.6, 58.5, 57.5, 51.9, 55.2, 56.9, 50.4)
        | _build_tag_eqa_rows("QwQ-32B", 66.8, 66.8, 74.5, 70.2, 70.5, 79.4, 65.8, 72.7, 74.8),
    ),
    PublishedResults(
        "Noriega-Atala et al., Tables 1 and 2, on their test split, whose passages were also trained on",
        lambda document: bool(document.text) and "records" in document.meta,
        ("context.time.paper_span_f1", "context.location.paper_span_f1"),
        {
            ("annotations only", "t5-base"): (74, 80),
            ("with generated passages", "t5-base"): (78, 76),
            ("prompted", "GPT-4o"): (24, 22),
        },
    ),
)


def find_published_results(sample: Sequence[Document]) -> PublishedResults | None:
    """Return the first published results whose dataset matches over half of the documents in `sample`."""
    return next((paper for paper in PUBLISHED if 2 * sum(map(paper.matches_document, sample)) > len(sample)), None)
