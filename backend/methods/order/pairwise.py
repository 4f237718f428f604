"""Pairwise ordering: score pairs of events in both directions, then decode one consistent partial order."""

from collections.abc import Sequence

from pydantic import Field

from whenwhy.backend.engines.catalog import READER_MODEL
from whenwhy.backend.labels.predictions import Prediction
from whenwhy.backend.labels.schema import Labels, TemporalLink
from whenwhy.backend.methods.base import Item, Method, Session
from whenwhy.backend.methods.order.constraints import OrderConstraints
from whenwhy.backend.methods.order.evidence import TEMPLATES, PairwiseScorer, ScoringFailed
from whenwhy.backend.methods.order.scenario import ShuffleOptions, require_events
from whenwhy.backend.temporal.links import reduce_links

MAX_EVENTS = 300
_MAX_EVENTS_WITH_EVIDENCE = 30
"""Up to this many events, a prediction stores its evidence in `notes`, for guided questions to decode again."""


class Options(ShuffleOptions):
    """The branching thresholds, and the language model for lists of steps."""

    branch_below: float = Field(
        0.5, ge=0, le=1, description="Two events stay unordered if the chance of their order is below this"
    )
    branch_below_in_passage: float = Field(0.65, ge=0, le=1, description="The same, for the events of a passage")
    reader: str = Field(
        READER_MODEL,
        description="The language model that says which step of a list reads best after which; empty for none",
    )


def predict(items: Sequence[Item], session: Session[Options]) -> list[Prediction]:
    """Predict the temporal order of each item's events."""
    return [_predict_order(item, session) for item in items]


def _predict_order(item: Item, session: Session[Options]) -> Prediction:
    fixed = item.fixed.temporal or ()
    constraints = OrderConstraints(
        item.labels.events or (), fixed, item.refused.temporal or (), item.fixed.causal or ()
    )
    scorer = PairwiseScorer(item.document, constraints.events, constraints.chain_forced, session)
    try:
        chain, before = scorer.score_and_decode()
    except ScoringFailed as failure:
        status, message = failure.reply.status, failure.reply.message
        labels = Labels(events=item.labels.events)
        return Prediction(labels=labels, status=status, message=message, calls=tuple(scorer.calls))
    threshold = session.options.branch_below_in_passage if item.document.text else session.options.branch_below
    predicted_links = constraints.build_predicted_links(chain, before, threshold)
    labels = Labels(events=item.labels.events, temporal=_merge_links(fixed, predicted_links))
    notes = {}
    if len(chain) <= _MAX_EVENTS_WITH_EVIDENCE:
        lead, follow = (matrix.round(2).tolist() for matrix in (scorer.evidence.lead, scorer.evidence.follow))
        notes["evidence"] = {
            "events": [e.id for e in constraints.events],
            "lead": lead,
            "follow": follow,
            "least": threshold,
        }
    return Prediction(labels=labels, notes=notes, calls=tuple(scorer.calls))


def _merge_links(fixed: Sequence[TemporalLink], predicted: Sequence[TemporalLink]) -> tuple[TemporalLink, ...]:
    """Return both lists, without the plain `before` links of `fixed` that the others imply. A move fixes many."""
    needed_keys = {link.key for link in reduce_links([*fixed, *predicted])} if fixed else set()
    kept_links = {
        link.key: link for link in fixed if link.key in needed_keys or link.relation != "before" or link.interval
    }
    return (*kept_links.values(), *predicted)


METHOD = Method(
    name="order/pairwise",
    title="Order: pairwise",
    summary="Scores pairs of events both ways, then finds the likeliest consistent order. It never has a cycle.",
    options=Options,
    predict=predict,
    writes=("temporal",),
    require=lambda document, labels: require_events(document, labels, MAX_EVENTS),
    prompts=TEMPLATES,
    model="order",
    keeps=("temporal",),
    default=True,
)
