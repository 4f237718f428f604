"""The parsers of model output, each with model-written seed replies. None may raise any exception."""

from tests.support.fakes import ScriptedEngine
from tests.support.samples import FLOOD
from whenwhy.backend.engines.protocols import Reply
from whenwhy.backend.labels.schema import Document, Labels
from whenwhy.backend.labels.validation import validate_labels
from whenwhy.backend.methods import find_method, templates
from whenwhy.backend.methods.base import Item, Session
from whenwhy.backend.methods.context import baselines, t5
from whenwhy.backend.methods.order import faithfulness, scenario
from whenwhy.backend.methods.qa.pipeline import parse_verdict
from whenwhy.backend.text.spans import locate_value
from whenwhy.backend.training import augment

DOCUMENT = Document(**{key: value for key, value in FLOOD.items() if key != "labels"})


def _make_session(options, reply, prompts):
    engine = ScriptedEngine([reply], repeat=True)
    return Session(options, 0, templates.load_templates(prompts, ()), lambda _: engine, list)


def parse_order_reply(reply):
    links, _ = scenario.parse_links(reply, {"stepA": "a", "stepB": "b", "stepC": "c"})
    assert all(link.source != link.target for link in links)
    scenario.parse_narrative(reply).encode()
    faithfulness.parse_verdict(reply)


def parse_answer_reply(reply):
    assert parse_verdict(Reply("", reply), direct=False).answer in ("yes", "no", None)
    method = find_method("qa/ccp")
    options = method.parse_options({"shots": 0, "variant": ("full", "one-call")[len(reply) % 2]})
    [prediction] = method.predict(
        [Item(DOCUMENT, Labels(), asked=("q1",))], _make_session(options, reply, method.prompts)
    )
    validate_labels(DOCUMENT, prediction.labels)
    prediction.to_json()


def parse_context_reply(reply):
    for values in (
        baselines.parse_json_reply(reply),
        t5.parse_output(reply, "marked"),
        t5.parse_output(reply, "authors"),
    ):
        for _, value in (values or ())[:20]:
            span = locate_value(value, DOCUMENT.text, (5, 9))
            assert span is None or DOCUMENT.text[span[0] : span[1]].strip()


def parse_passage_reply(reply):
    for record in augment.generate_records([0], _make_session(None, reply, ("context/invent", "context/narrate"))):
        validate_labels(record.document, record.labels)


PARSERS = {
    "order-reply": (
        parse_order_reply,
        '<think>a</think>def get_narrative(self):\n return "A, \\"then\\" B."\n'
        'def get_relations(self):\n return ["stepA -> stepB",\n"stepB -> stepC"]\n# END',
        "Answer: largely yes\nRationale: It does.\nLinks: 2",
    ),
    "answer-reply": (
        parse_answer_reply,
        "Rewritten: Did the river rise after the rain fell?\nIt rose later, so the answer to it is yes.",
        "Related question: Did it rain? Related answer: no\n**Answer:** No, because it fell.",
    ),
    "context-reply": (
        parse_context_reply,
        '{"locations": ["Leeds", "river"], "times": ["in May"]}',
        "time: May | in May; location: Leeds, none",
    ),
    "passage-reply": (parse_passage_reply, "\n".join(f"{fact}: word{n}" for n, fact in enumerate(augment._FACTS))),
}
