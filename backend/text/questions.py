"""Rule-based analysis of English questions: whether they are yes/no, and which two events they compare."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from difflib import SequenceMatcher

from whenwhy.backend.labels.schema import Event, Labels, Question
from whenwhy.backend.temporal.graph import TemporalGraph
from whenwhy.backend.text.sentences import get_word_stems

MAX_QUESTION_LENGTH = 2_000
YES_NO_HINT = (
    "That is not a yes/no question. Try one such as “Did the river rise before the rain fell?”, "
    "or a statement to judge."
)

_AUXILIARY = r"(?:did|does|do|is|are|was|were|has|have|had|will|would|can|could|should|might|may|must)(?:n['’]t)?"
_OPEN = re.compile(
    r"\W*(?:(?:in|on|at|to|for|by|from|since|until|during|after|before) )?"
    r"(?:what|when|where|why|who|whom|whose|which|how)\b",
    re.IGNORECASE,
)
_COMMAND = re.compile(r"\W*(?:please|explain|describe|list|name|tell|summari[sz]e|give)\b", re.IGNORECASE)
_EITHER = re.compile(
    r"\b(?:before or after|after or before|earlier or later|first or (?:last|second))\b", re.IGNORECASE
)
_RELATION = re.compile(r"(?<!named )(?<!look )(?<!looked )(?<!looks )\b(before|after)\b", re.IGNORECASE)
_QUALIFIED = re.compile(
    r"\b(?:right|just|immediately|directly|shortly|soon|long|well|only|even|not|never|"
    r"(?:second|minute|hour|day|week|month|year|decade|time)s?)\s*$"
    r"|(?:\bnot|n['’]t|\bnever) (?:happen|occur|start|begin)\w*\s*$",
    re.IGNORECASE,
)
_FILLER = re.compile(r" (?:an event|one of the events) that.*| (?:happen|occur|take place|took place)\w*$")


def is_yes_no(question: Question) -> bool:
    """Return whether `question` is a yes/no question, a statement, or has a candidate answer to judge."""
    if question.candidate is not None:
        return True
    text = " ".join(question.text.split())
    main = text.rpartition(", ")[2]
    opens = _OPEN.match(text) and not re.match(rf"{_AUXILIARY}\b", main) and (text.endswith("?") or main == text)
    is_open = opens or (text.endswith("?") and _OPEN.match(main) and not re.match(rf"{_AUXILIARY}\b", text.lower()))
    return bool(re.search(r"\w", text)) and not (is_open or _COMMAND.match(text) or _EITHER.search(text))


def is_statement(text: str) -> bool:
    return not (text.rstrip().endswith("?") or re.match(rf"\W*{_AUXILIARY}\b", text, re.IGNORECASE))


@dataclass(frozen=True)
class OrderQuestion:
    """A question of the form "first before second" or "first after second"."""

    first: str
    relation: str
    second: str
    ends: bool
    """It is about the end of the first event, and not its start."""
    counterfactual: str
    """The same question with the other relation."""


def parse_order_question(question: Question) -> OrderQuestion | None:
    """Parse a question that its before/after counterfactual excludes, or return None.

    "Two days after" and "not before" do not qualify. Of several relation words, TRACIE's "starts before" is used.
    """
    text = " ".join(question.text.split())
    words = list(_RELATION.finditer(text))
    marked = [word for word in words if text.endswith((" starts ", " ends "), 0, word.start())]
    if question.candidate is not None or len(marked or words) != 1 or not is_yes_no(question):
        return None
    word = (marked or words)[0]
    first, second = text[: word.start()], text[word.end() :]
    if _QUALIFIED.search(first):
        return None
    if not first:
        second, _, first = second.partition(",")
    ends = first.endswith(" ends ")
    first = re.sub(r" (?:starts|ends) $", "", first).strip()
    if not is_statement(text):
        if re.match(rf"{_AUXILIARY}(?<=t)\b", first, re.IGNORECASE) and not first.lower().startswith(("might", "must")):
            return None  # "Didn't it...?"
        first = _FILLER.sub("", re.sub(rf"^{_AUXILIARY} ", "", first, flags=re.IGNORECASE))
    first, second = (part.strip(' .?!,"“”') for part in (first, second))
    other = "after" if word[0].lower() == "before" else "before"
    flipped = text[: word.start()] + (other.capitalize() if word[0].istitle() else other) + text[word.end() :]
    return OrderQuestion(first, word[0].lower(), second, ends, flipped) if first and second else None


def are_opposites(question: Question, other: Question) -> bool:
    """Return whether the two questions are about the same two events, with opposite relations."""
    parsed, other_parsed = parse_order_question(question), parse_order_question(other)
    if not (parsed and other_parsed):
        return False
    events = [
        [get_word_stems(part) for part in (parsed_question.first, parsed_question.second)]
        for parsed_question in (parsed, other_parsed)
    ]
    return events[0] == (events[1] if parsed.relation != other_parsed.relation else events[1][::-1])


def diff_words(text: str, other: str) -> list[tuple[str, bool]]:
    """Split `text` into pieces, each with whether `other` lacks it."""
    words, other_words = (re.findall(r"\w+|\W+", whole) for whole in (text, other))
    opcodes = SequenceMatcher(None, words, other_words).get_opcodes()
    return [("".join(words[start:end]), operation != "equal") for operation, start, end, _, _ in opcodes if end > start]


def answer_from_order(questions: Sequence[Question], text: str, labels: Labels) -> dict[str, str]:
    """Return the temporal graph's answer, by question id, for each question that compares two of its events.

    A pair that is unordered or not judged gives no answer.
    """
    order_questions = {
        q.id: parsed_question
        for q in questions
        if labels.temporal and (parsed_question := parse_order_question(q)) and not parsed_question.ends
    }
    if not order_questions:
        return {}
    graph, answers = TemporalGraph.from_labels(labels), {}
    for question_id, parsed_question in order_questions.items():
        first, second = (
            _find_referenced_event(part, text, labels.events or ())
            for part in (parsed_question.first, parsed_question.second)
        )
        relation = graph.get_relation(first, second) if first and second else None
        if relation in ("before", "after", "simultaneous"):
            answers[question_id] = "yes" if relation == parsed_question.relation else "no"
    return answers


def _find_referenced_event(phrase: str, text: str, events: Sequence[Event]) -> str | None:
    """Return the id of the one event that, with its subject, shares most stems with `phrase`, and at least half."""
    phrase_stems = get_word_stems(phrase)

    def count_shared_stems(event: Event) -> tuple[int, int]:
        event_stems = get_word_stems(f"{event.name} {event.text}")
        preceding_words = (
            text[max(0, event.span[0] - 40) : event.span[0]].rpartition(".")[2].split()[-2:] if event.span else []
        )
        return len(phrase_stems & (event_stems | get_word_stems(" ".join(preceding_words)))), len(
            phrase_stems & event_stems
        )

    ranked = sorted(((count_shared_stems(event), event.id) for event in events), reverse=True)
    if not ranked or 2 * ranked[0][0][0] < max(len(phrase_stems), 1) or (ranked[1:] and ranked[0][0] == ranked[1][0]):
        return None
    return ranked[0][1]
