"""Ordering as code completion: Narrative-of-Thought (Zhang, Beauchamp and Wang, 2024) and the paper's baselines.

The baselines are NoT without reference narratives, chain of thought, standard prompting and a random chain.
"""

from collections.abc import Sequence
from functools import partial
from itertools import pairwise
from typing import Any, Literal

from whenwhy.backend.engines.protocols import Reply, Request
from whenwhy.backend.labels.predictions import Prediction
from whenwhy.backend.labels.schema import Labels, TemporalLink
from whenwhy.backend.methods.base import Item, Method, Session, record
from whenwhy.backend.methods.order import scenario as code
from whenwhy.backend.methods.order.demonstrations import FewShotOptions, NarrativeOptions, select_demonstrations
from whenwhy.backend.methods.order.faithfulness import JudgeOptions, judge_predictions
from whenwhy.backend.methods.order.scenario import ShuffleOptions, parse_narrative, require_events, shuffle_events

Thought = Literal["none", "reasoning", "narrative"]
"""The kind of text that the model generates before the relations."""


def complete_scenarios(
    items: Sequence[Item], session: Session[Any], *, template: str, thought: Thought, references: bool = False
) -> list[Prediction]:
    """Have the model complete each item's class. With `references`, the demonstrations include narratives."""
    scenarios = [
        code.build_scenario(item.document, item.labels, session.random(item.document.id, item.sample)) for item in items
    ]
    demonstrations = select_demonstrations(items, session, narrated=references)
    requests = [
        Request(
            session.render_prompt(template, scenario=scenario, demonstrations=examples),
            max_tokens=_compute_token_limit(scenario, thought, constrained=session.options.grammar),
            grammar=_build_grammar(scenario, thought) if session.options.grammar else None,
            stop=code.END,
        )
        for (scenario, _), examples in zip(scenarios, demonstrations, strict=True)
    ]
    replies = session.generate(requests)
    return [_parse_reply(item, reply, ids) for item, reply, (_, ids) in zip(items, replies, scenarios, strict=True)]


def _build_grammar(scenario: code.Scenario, thought: Thought) -> str:
    prose = code.build_prose_grammar(code.get_narrative_word_limit(scenario))
    opening = {
        "none": "",
        "reasoning": f"    # {prose}\n",
        "narrative": f'    def get_narrative\\(self\\):\n        return "{prose}"\n\n',
    }
    return opening[thought] + code.build_relations_grammar(scenario)


def _compute_token_limit(scenario: code.Scenario, thought: Thought, *, constrained: bool) -> int:
    """Return the tokens for the longest reply that the grammar allows. Unconstrained models often repeat the class."""
    prose_tokens = 0 if thought == "none" else 3 * code.get_narrative_word_limit(scenario)
    repetition_tokens = 0 if constrained else 100 + sum(15 + len(step.text) // 2 for step in scenario.steps)
    return 40 + 26 * len(scenario.steps) + prose_tokens + repetition_tokens


def _parse_reply(item: Item, reply: Reply, ids: dict[str, str]) -> Prediction:
    links, stray_count = code.parse_links(reply.text, ids)
    failed = reply.status != "ok"
    notes = {"narrative": code.parse_narrative(reply.text), "stray_links": stray_count, "steps": ids}
    return Prediction(
        labels=Labels(events=item.labels.events, temporal=links if links and not failed else None),
        status=reply.status if failed or links else "unparsable",
        message=reply.message if failed or links else "The reply has no link between two of the events.",
        notes={name: value for name, value in notes.items() if value},
        calls=(record(reply, "order"),),
    )


class NarrativeOfThoughtOptions(JudgeOptions, NarrativeOptions):
    """The options of the judge and of the reference narratives."""


def predict_with_references(items: Sequence[Item], session: Session[NarrativeOfThoughtOptions]) -> list[Prediction]:
    """Run Narrative-of-Thought, then the optional judge."""
    graphs = complete_scenarios(items, session, template="order/not", thought="narrative", references=True)
    return judge_predictions(items, graphs, session)


NARRATIVE_OF_THOUGHT = Method(
    name="order/not",
    title="Narrative-of-Thought",
    summary="The model tells the events as a story, then reads the order off its story.",
    options=NarrativeOfThoughtOptions,
    predict=predict_with_references,
    writes=("temporal",),
    require=require_events,
    prompts=("order/not", "order/class", "order/meta", "order/judge"),
    preview=parse_narrative,
)


def predict_without_references(items: Sequence[Item], session: Session[JudgeOptions]) -> list[Prediction]:
    """Run Narrative-of-Thought with no narratives in its demonstrations, then the optional judge."""
    return judge_predictions(
        items, complete_scenarios(items, session, template="order/not", thought="narrative"), session
    )


NO_REFERENCE = Method(
    name="order/not-no-reference",
    title="NoT without reference narratives",
    summary="The model is asked for a story, but its demonstrations show none.",
    options=JudgeOptions,
    predict=predict_without_references,
    writes=("temporal",),
    require=require_events,
    prompts=("order/not", "order/class", "order/judge"),
    preview=parse_narrative,
)


CHAIN_OF_THOUGHT = Method(
    name="order/cot",
    title="Chain of thought",
    summary="The model reasons step by step in a comment, then writes the links.",
    options=FewShotOptions,
    predict=partial(complete_scenarios, template="order/cot", thought="reasoning"),
    writes=("temporal",),
    require=require_events,
    prompts=("order/cot", "order/class"),
)


STANDARD = Method(
    name="order/standard",
    title="Standard prompting",
    summary="The model writes the links at once.",
    options=FewShotOptions,
    predict=partial(complete_scenarios, template="order/standard", thought="none"),
    writes=("temporal",),
    require=require_events,
    prompts=("order/standard", "order/class"),
)


def predict_random_chain(items: Sequence[Item], session: Session[ShuffleOptions]) -> list[Prediction]:
    """Link each item's events in a random order."""
    predictions = []
    for item in items:
        events = shuffle_events(item.labels.events or (), session.random(item.document.id, item.sample))
        chain = tuple(TemporalLink(source=a.id, target=b.id) for a, b in pairwise(events))
        predictions.append(Prediction(labels=Labels(events=item.labels.events, temporal=chain)))
    return predictions


RANDOM_CHAIN = Method(
    name="order/random",
    title="Random chain",
    summary="The shuffled events, linked one after another. Needs no model.",
    options=ShuffleOptions,
    predict=predict_random_chain,
    writes=("temporal",),
    require=partial(require_events, max_event_count=None),
    model=None,
)
