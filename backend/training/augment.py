"""The paper's augmentations, paraphrasing and generation, with any engine. Only events with valid spans are kept."""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

from whenwhy.backend.engines.protocols import Reply, Request, strip_thinking
from whenwhy.backend.formats.base import Record
from whenwhy.backend.labels.schema import Context, ContextKind, Document, Event, Labels
from whenwhy.backend.methods.base import Session
from whenwhy.backend.text.spans import locate_value
from whenwhy.backend.text.typed_input import make_content_id
from whenwhy.backend.text.windows import WINDOW_SIZE
from whenwhy.backend.training.options import ContextOptions

TEMPLATES = ("context/swap", "context/paraphrase", "context/invent", "context/narrate")
_BATCH_SIZE = 8
_PHRASE_PATTERN = r"\w[\w,'-]{0,20}( \w[\w,'-]{0,20}){0,4}"
_FACTS = ("Event", "Place", "Time", "Other place", "Other time")
_FACT_VARIABLES = ("event", "place", "time", "other_place", "other_time")
_TOPICS = (
    "a historical event",
    "a technology conference",
    "a public health emergency",
    "a local festival",
    "an accident",
)
_NARRATORS = ("a news reporter", "a historian", "a school student", "an eyewitness", "a city official")
_ExpectedValues = dict[str, list[tuple[ContextKind, str]]]
"""The times and locations that a new passage must contain, by event phrase."""


@dataclass(frozen=True)
class Augmentation:
    """The model-made records to request before fine-tuning."""

    batches: Sequence[Callable[[Session[Any]], list[Record]]] = ()
    """Each generates some records with the writer's session. A job caches their results by index."""
    requested_count: int = 0
    """The number of passages that the batches request."""


def get_requested_writer(options: ContextOptions) -> str | None:
    """Return the writer that `options` name, which is empty for the default, or None if they need no writer."""
    return options.writer if options.paraphrases or options.generated else None


def plan_augmentation(records: Sequence[Record], options: ContextOptions) -> Augmentation:
    """Divide the paraphrases of `records` and the generated passages that `options` request into batches."""
    originals = [record for record in records if not record.document.meta.get("model_made")]
    paraphrase_batches = [
        partial(paraphrase_records, originals[start : start + _BATCH_SIZE], iteration=iteration)
        for iteration in range(options.paraphrases)
        for start in range(0, len(originals), _BATCH_SIZE)
    ]
    indices = range(options.generated)
    generation_batches = [
        partial(generate_records, indices[start : start + _BATCH_SIZE]) for start in indices[::_BATCH_SIZE]
    ]
    requested_count = options.paraphrases * len(originals) + options.generated
    return Augmentation([*paraphrase_batches, *generation_batches], requested_count)


def paraphrase_records(records: Sequence[Record], session: Session[Any], *, iteration: int) -> list[Record]:
    """Replace the times and locations in each of `records`, then paraphrase it. `iteration` varies the seeds."""
    records = [record for record in records if len(record.document.text) <= 2 * WINDOW_SIZE]
    values = [list(dict.fromkeys((v.kind, v.text) for v in r.labels.context or () if v.span)) for r in records]
    replacements = iter(
        session.generate(
            [
                _build_request(
                    session, "context/swap", (iteration, record.document.id), 24, _PHRASE_PATTERN, kind=kind, value=text
                )
                for record, record_values in zip(records, values, strict=True)
                for kind, text in record_values
            ]
        )
    )
    drafts = [
        _substitute_values(record, {text: _get_reply_text(next(replacements)) or text for _, text in record_values})
        for record, record_values in zip(records, values, strict=True)
    ]
    requests = [
        _build_request(
            session,
            "context/paraphrase",
            iteration,
            60 + len(passage) // 2,
            passage=passage,
            phrases=_list_phrases(expected),
        )
        for passage, expected in drafts
    ]
    candidates = (
        _build_valid_record(
            _get_reply_text(reply), expected, {"model_made": "paraphrase", "original": record.document.id}
        )
        for record, (_, expected), reply in zip(records, drafts, session.generate(requests), strict=True)
        if _get_reply_text(reply).split() != record.document.text.split()
    )
    return [record for record in candidates if record]


def generate_records(indices: Sequence[int], session: Session[Any]) -> list[Record]:
    """Generate a passage for each of `indices`: first an event's time, place and distractors, then a narrative."""
    grammar = "\n".join(f"{fact}: {_PHRASE_PATTERN}" for fact in _FACTS)
    fact_replies = session.generate(
        [_build_request(session, "context/invent", n, 150, grammar, topic=_TOPICS[n % len(_TOPICS)]) for n in indices]
    )
    requests = []
    expected: list[_ExpectedValues] = []
    for index, fact_reply in zip(indices, fact_replies, strict=True):
        if match := re.fullmatch(r"\s+".join(f"{fact}: (.+)" for fact in _FACTS), _get_reply_text(fact_reply)):
            facts = {name: text.strip(" ,") for name, text in zip(_FACT_VARIABLES, match.groups(), strict=True)}
            rng = session.random("narrator", index)
            narrator, sentences = rng.choice(_NARRATORS), rng.randint(3, 6)
            requests.append(
                _build_request(session, "context/narrate", index, 400, narrator=narrator, sentences=sentences, **facts)
            )
            expected.append({facts["event"]: [("location", facts["place"]), ("time", facts["time"])]})
    candidates = (
        _build_valid_record(_get_reply_text(reply), values, {"model_made": "generated"})
        for reply, values in zip(session.generate(requests), expected, strict=True)
    )
    return [record for record in candidates if record]


def _build_request(
    session: Session[Any], template: str, key: object, max_tokens: int, grammar: str | None = None, **values: Any
) -> Request:
    """Render `template` with `values`. The request's seed depends on the prompt and on `key`."""
    prompt = session.render_prompt(template, **values)
    return Request(prompt, max_tokens, grammar, temperature=0.7, seed=session.random(prompt, key).getrandbits(31))


def _get_reply_text(reply: Reply) -> str:
    return strip_thinking(reply.text).strip(" ,\n") if reply.status == "ok" else ""


def _list_phrases(expected: _ExpectedValues) -> list[str]:
    return list(dict.fromkeys([*expected, *(text for values in expected.values() for _, text in values)]))


def _substitute_values(record: Record, replacements: dict[str, str]) -> tuple[str, _ExpectedValues]:
    """Return the text of `record` with `replacements` applied, and the values that its paraphrase must contain."""
    pattern = "|".join(map(re.escape, sorted(replacements, key=len, reverse=True)))

    def substitute_text(text: str) -> str:
        if replacements:
            text = re.sub(rf"(?<!\w)({pattern})(?!\w)", lambda match: replacements[match[0]], text)
        return " ".join(text.split())

    labels = record.labels
    events = [event for event, _ in labels.judged_mentions]
    # Two events with identical text would be ambiguous in the new text.
    distinct = [event for event in events if sum(other.text == event.text for other in events) == 1]
    expected = {
        substitute_text(e.text): [(v.kind, substitute_text(v.text)) for v in labels.context or () if v.event == e.id]
        for e in distinct
    }
    return substitute_text(record.document.text), expected


def _build_valid_record(passage: str, expected: _ExpectedValues, meta: dict[str, str]) -> Record | None:
    """Keep each event that occurs exactly once in `passage` with all of its values. Return None if there is none."""
    events: list[Event] = []
    context: dict[object, Context] = {}
    for phrase, values in expected.items():
        mentions = list(re.finditer(rf"(?<!\w){re.escape(phrase)}(?!\w)", passage, re.IGNORECASE))
        if not phrase.strip() or len(mentions) != 1 or any(event.span == mentions[0].span() for event in events):
            continue
        event = Event(id=f"e{len(events) + 1}", text=mentions[0][0], span=mentions[0].span())
        spans = [(kind, span) for kind, text in values if (span := locate_value(text, passage, mentions[0].span()))]
        if len(spans) == len(values):
            events.append(event)
            located = (Context(event=event.id, kind=kind, text=passage[a:b], span=(a, b)) for kind, (a, b) in spans)
            context |= {value.key: value for value in located}
    if not events:
        return None
    document = Document(id=make_content_id(meta["model_made"], passage), text=passage, meta=meta | {"split": "train"})
    return Record(document, Labels(events=tuple(events), context=tuple(context.values())))
