"""The name and meaning of every kind of error that is counted."""

from typing import NamedTuple

from whenwhy.backend.labels.schema import CONTEXT_KINDS


class ErrorType(NamedTuple):
    """The title and the explanation that pages show for an error type."""

    title: str
    meaning: str


_SPAN_ERROR_TEXTS = {
    "spurious": ("Spurious {}", "A value where gold has none."),
    "missing": ("Missing {}", "No value where gold has one."),
    "mistaken": ("Mistaken {}", "No word in common with gold."),
    "partial": ("Partial {}", "Only some of gold's words."),
    "overprediction": ("Over-predicted {}", "All of gold's words and more."),
    "other": ("Other {} error", "Any other difference from gold, or a failure."),
}
_ERROR_TEXTS = {
    "temporal.reversed": ("Reversed link", "Gold has the two events the other way round."),
    "temporal.missing": ("Missing link", "A link of gold's reduced graph that is there in neither direction."),
    "temporal.spurious": (
        "Spurious link",
        "Gold judges that the two events have no order, or the link names no event.",
    ),
    "temporal.implied": ("Implied link (harmless)", "It is not one of gold's links, but follows from them."),
    "temporal.cyclic": ("Cyclic graph", "An event comes before itself."),
    "temporal.disconnected": ("Disconnected graph", "It is in more pieces than gold is."),
    "temporal.flattened": ("Branch flattened", "One chain, where gold leaves some events unordered."),
    "temporal.copied": (
        "Copy of the input order",
        "A wrong chain that repeats the order in which the events were given.",
    ),
    "temporal.unfaithful": ("Unfaithful to the narrative", "The judge found that it does not follow its own story."),
    "causal.reversed": ("Reversed cause", "Gold has the link the other way round."),
    "causal.relation": ("Wrong kind of cause", "It enables where gold blocks, or the reverse."),
    "causal.missing": ("Missing cause", "Gold links two events that the run does not."),
    "causal.spurious": ("Spurious cause", "The run links two events that gold judges unrelated."),
    "events.missing": ("Missing event", "An event of gold's that was not found."),
    "events.spurious": ("Spurious event", "An event that is not in gold."),
    "answers.wrong": ("Wrong answer", "Yes for no, or no for yes."),
    "answers.contradictory": ("Contradictory answers", "A question and its opposite got the same answer."),
    "answers.counterfactual": ("Wrong counterfactual", "It was no opposite, or its answer goes against gold."),
    "answers.helped": ("Helped by the graph", "Right, where the same run on the text alone is wrong."),
    "answers.harmed": ("Harmed by the graph", "Wrong, where the same run on the text alone is right."),
    "failed.unparsable": ("Unparsable", "The reply could not be read."),
    "failed.truncated": ("Truncated", "The reply did not finish."),
    "failed.too_long": ("Too long", "The prompt did not fit the model."),
    "failed.error": ("Model error", "The model or its server failed."),
} | {
    f"context.{kind}.{name}": (title.format("place" if kind == "location" else kind), meaning)
    for kind in CONTEXT_KINDS
    for name, (title, meaning) in _SPAN_ERROR_TEXTS.items()
}
ERROR_TYPES = {name: ErrorType(*words) for name, words in _ERROR_TEXTS.items()}


def get_short_title(name: str) -> str:
    """Return the title of the error type `name` for use in a one-line list."""
    return name.removeprefix("temporal.") if name.startswith("temporal.") else ERROR_TYPES[name].title.lower()
