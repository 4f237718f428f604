"""TORQUESTRA (Regan et al., 2023): passages with causal graphs. Its open questions become yes/no items."""

import re
from collections.abc import Iterator

from pydantic import BaseModel, ConfigDict

from whenwhy.backend.errors import UserError, truncate_text
from whenwhy.backend.formats.base import Format, ReadContext, Record, locate_errors
from whenwhy.backend.formats.corpora.question_sets import make_short_id
from whenwhy.backend.formats.io.files import InputFile
from whenwhy.backend.formats.io.json_objects import iterate_objects, lower_keys, read_first_keys
from whenwhy.backend.labels.matching import normalize_text
from whenwhy.backend.labels.schema import Answer, CausalLink, Document, Event, Labels, Question
from whenwhy.backend.text.sentences import get_word_stems
from whenwhy.backend.text.typed_input import make_content_id

CATEGORIES = {
    "counterfactual": r"\b(?:if|would|could have|might have|may have|should have)\b",
    "causal": r"^why\b|\b(?:caus\w*|because|leads? to|led to|result\w*|effects?|reasons?|consequences?)\b",
    "negative": r"\b(?:not happen|not occur|never)\b|n't\b|\b(?:did|will|does|might|may) not\b",
    "possible": r"\b(?:might|may|could|likely|probably|possibl\w*|should|expected)\b",
    "positive": r"\b(?:definitely|certainly|must|actually)\b",
    "temporal_conflict": r"\b(?:before|after|while|during|until|since|when|prior|same time)\b",
    "future": r"\b(?:will|future|going to)\b",
    "present": r"\b(?:begun|happening|ongoing|now|currently|still|started but)\b",
    "past": r"\b(?:already|finished|ended|past)\b",
    "existential": r"\b(?:is there|are there|was there|were there|exist\w*)\b",
    "occurrence": r"\b(?:happen\w*|occur\w*|t(?:ake|ook) place)\b",
    "event": r"\b(?:events?|actions?|refer\w*|includ\w*|involv\w*)\b",
    "unknown": "",
}
"""The keyword pattern of each of TAG-EQA's thirteen categories, in order of precedence."""

_ASKS_FOR_EVENTS = re.compile(
    r"what(?: (?P<noun>events?))? (?P<rest>(?:(?:has|have|had|is|are|was|were|will|would|might|may|could|should|must|"
    r"can|be|been|not|never|already|likely|\w+ly|\w+n't|did not|does not) )*"
    r"(?:happen|occur|beg[aiu]n|start|finish|end(?:ed|s)|t(?:ake|akes|ook|aken) place|continu|caused|led to)"
    r"\w*\b.*?)\W*",
    re.IGNORECASE | re.DOTALL,
)


class _Edge(BaseModel):
    """One edge of a causal graph."""

    head: str
    tail: str
    rel: str


class _Item(BaseModel):
    """One passage of the published files."""

    model_config = ConfigDict(coerce_numbers_to_str=True)

    text: str
    causal_graph: list[_Edge]
    questions: list[str] = []
    answers: list[list[str] | str] = []
    torque_id: str | None = None
    split: str | None = None


def classify_question(question: str) -> str:
    """Return the first of `CATEGORIES` whose pattern matches `question`."""
    return next(name for name, pattern in CATEGORIES.items() if re.search(pattern, question.strip(), re.IGNORECASE))


def build_yes_no_question(question_text: str, candidate: str) -> Question:
    """Convert the open `question_text` into a yes/no question about `candidate`.

    A question that asks for events is rewritten. Any other keeps its text, and gets `candidate` as a field.
    """
    question_text = " ".join(question_text.split())
    common_fields = {"id": make_short_id("q", question_text, candidate), "category": classify_question(question_text)}
    if not (match := _ASKS_FOR_EVENTS.fullmatch(question_text)):
        return Question(text=question_text, candidate=candidate, **common_fields)
    noun_phrase = "one of the events" if (match["noun"] or "").lower() == "events" else "an event"
    ending = '"?' if match["rest"].count('"') % 2 else "?"
    return Question(text=f"Is “{candidate}” {noun_phrase} that {match['rest']}{ending}", **common_fields)


def _build_questions(item: _Item) -> dict[str, tuple[Question, str]]:
    """Pair each question of `item` with each answer in the passage, and return (question, yes or no) by id.

    A paraphrase of a question's correct answer is skipped, since it is not a valid negative.
    """
    if len(item.questions) != len(item.answers):
        raise UserError(f"there are {len(item.questions)} questions and {len(item.answers)} answers")
    correct_answers: dict[str, set[str]] = {}
    for question_text, answer in zip(item.questions, item.answers, strict=True):
        phrases = answer.split(";") if isinstance(answer, str) else answer
        correct_answers.setdefault(" ".join(question_text.split()), set()).update(
            filter(None, (" ".join(phrase.split()) for phrase in phrases))
        )
    questions = {}
    for question_text, correct in correct_answers.items():
        for candidate in sorted(set().union(*correct_answers.values())):
            stems = get_word_stems(candidate)
            if candidate in correct or not any(
                2 * len(stems & get_word_stems(other)) > min(len(stems), len(get_word_stems(other)))
                for other in correct
            ):
                question = build_yes_no_question(question_text, candidate)
                questions[question.id] = (question, "yes" if candidate in correct else "no")
    return questions


def _build_record(item: _Item, location: str) -> Record:
    events: dict[str, Event] = {}

    def get_or_add_event(node: str) -> str:
        name = " ".join(node.removeprefix("Entity::").split())
        return events.setdefault(normalize_text(name), Event(id=make_short_id("e", normalize_text(name)), text=name)).id

    all_links = (
        CausalLink.model_validate(
            {"source": get_or_add_event(edge.head), "target": get_or_add_event(edge.tail), "relation": edge.rel}
        )
        for edge in item.causal_graph
    )
    # "Entity::storm" enabling "storm" would join an event to itself.
    links = tuple(link for link in dict.fromkeys(all_links) if link.source != link.target)
    questions = _build_questions(item)
    meta = {"torque_id": item.torque_id, "published_split": item.split}
    document = Document(
        id=make_content_id(
            truncate_text(item.text, 30),
            item.text,
            item.torque_id or "",
            *questions,
            *(" ".join(link.key) for link in links),
        ),
        text=item.text,
        questions=tuple(question for question, _ in questions.values()),
        meta={key: value for key, value in meta.items() if value},
    )
    answers = tuple(
        Answer.model_validate({"question": name, "answer": answer}) for name, (_, answer) in questions.items()
    )
    return Record(
        document, Labels(events=tuple(events.values()), causal=links, answers=answers or None), location=location
    )


def read_torquestra(file: InputFile, _: ReadContext) -> Iterator[Record]:
    """Yield a record for each passage in `file`."""
    for location, item in iterate_objects(file):
        with locate_errors(location):
            record = _build_record(_Item.model_validate(lower_keys(item)), location)
        yield record


FORMAT = Format(
    "torquestra", "TORQUESTRA", matches_file=lambda file: "causal_graph" in read_first_keys(file), read=read_torquestra
)
