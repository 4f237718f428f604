"""The gallery's examples, each with the stored output of real runs. `whenwhy gallery` generates that output."""

import hashlib
import tomllib
from collections.abc import Iterable
from functools import cache
from itertools import permutations
from pathlib import Path

from whenwhy.backend.errors import make_unknown_name_error
from whenwhy.backend.formats import jsonl
from whenwhy.backend.formats.base import Record
from whenwhy.backend.labels.schema import FrozenModel, Labels, Question
from whenwhy.backend.temporal.graph import TemporalGraph
from whenwhy.backend.text import typed_input

OUTPUT_DIRECTORY = Path(__file__).with_name("outputs")


class KnownError(FrozenModel):
    """An error in an example's output: the statements that make it up (`says`), and its explanation (`why`)."""

    says: tuple[str, ...]
    why: str


class Example(FrozenModel):
    """An entry of examples.toml."""

    name: str
    kind: str
    title: str
    text: str = ""
    events: tuple[str, ...] = ()
    questions: tuple[str, ...] = ()
    methods: tuple[str, ...]
    mistakes: tuple[KnownError, ...] = ()

    @property
    def record(self) -> Record:
        """The document as if the user had typed it. Its id is derived from its content."""
        document, labels = (
            typed_input.parse_passage(self.title, self.text)
            if self.text
            else typed_input.parse_event_list(self.title, "\n".join(self.events))
        )
        questions = tuple(Question(id=f"q{n}", text=text) for n, text in enumerate(self.questions, start=1))
        return Record(document.model_copy(update={"questions": questions}), labels)

    def find_known_errors(self, outputs: Iterable[Record]) -> list[str]:
        """Return the explanation of each known error whose statements are all in `outputs`."""
        statements = {statement for error in self.mistakes for statement in error.says}
        true_statements = {
            statement for record in outputs for statement in select_true_statements(statements, record.labels)
        }
        return [error.why for error in self.mistakes if true_statements.issuperset(error.says)]


@cache
def load_examples() -> dict[str, Example]:
    """Load the examples by name."""
    entries = tomllib.loads(Path(__file__).with_name("examples.toml").read_text(encoding="utf-8"))
    return {name: Example(name=name, **fields) for name, fields in entries.items()}


def find_example(name: str) -> Example:
    """Return the example `name`, or raise `UserError`."""
    if name not in load_examples():
        raise make_unknown_name_error("example", name, load_examples())
    return load_examples()[name]


@cache
def load_stored_runs(example: Example) -> dict[str, Record]:
    """Load the stored outputs by run name. Predictions are immutable, so the name includes a hash of the file."""
    text = (OUTPUT_DIRECTORY / f"{example.name}.jsonl").read_text(encoding="utf-8")
    digest = hashlib.sha256(text.encode()).hexdigest()[:4]
    base_name = f"stored-{example.name}-{digest}"
    return {f"{base_name}-{index + 1}" if index else base_name: record for index, record in enumerate(jsonl.read(text))}


def select_true_statements(statements: set[str], labels: Labels) -> set[str]:
    """Return the `statements` that `labels` makes: `fell before rose`, `fell enables rose`, `fell time May`, `q1 yes`.

    A temporal statement is true if the order states or implies it. A pair that is not judged makes none.
    """
    names = {event.id: event.text for event in labels.events or ()}
    graph, causes = TemporalGraph.from_labels(labels), (link for link in labels.causal or () if link.relation != "none")
    mentioned_ids = [event_id for event_id, name in names.items() if any(name in text for text in statements)]
    return statements & {
        *(f"{name} is an event" for name in names.values()),
        *(
            f"{names[a]} {relation} {names[b]}"
            for a, b in permutations(mentioned_ids, 2)
            if (relation := graph.get_relation(a, b)) in ("before", "simultaneous")
        ),
        *(f"{names[link.source]} {link.relation} {names[link.target]}" for link in causes),
        *(f"{names[value.event]} {value.kind} {value.text}" for value in labels.context or ()),
        *(f"{answer.question} {answer.answer}" for answer in labels.answers or ()),
    }
