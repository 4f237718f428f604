"""TAG-EQA (Kadam and Ferraro, 2025): questions over the text, its causal graph, or both."""

from typing import Any, Literal

import networkx as nx
from pydantic import Field

from whenwhy.backend.errors import UserError
from whenwhy.backend.labels.schema import Document, Labels
from whenwhy.backend.methods.base import Session
from whenwhy.backend.methods.qa.few_shot import load_bank
from whenwhy.backend.methods.qa.pipeline import (
    DIRECT_TOKEN_LIMIT,
    REASONED_TOKEN_LIMIT,
    AskOptions,
    QuestionState,
    assign_verdicts,
    define_qa_method,
    format_question,
    generate_verdicts,
)

STRATEGIES, MODALITIES = ("zero", "few", "cot"), ("text", "graph", "tag")
_INPUTS_BY_MODALITY = {"text": ["passage"], "graph": ["graph"], "tag": ["passage", "graph"]}


class Options(AskOptions):
    """The prompting strategy and the input modality."""

    strategy: Literal["zero", "few", "cot"] = Field(
        "zero", description="No demonstrations, three, or three with reasoning"
    )
    modality: Literal["text", "graph", "tag"] = Field("tag", description="Read the passage, the causal graph, or both")

    def validate_input(self, document: Document, labels: Labels) -> None:
        if self.modality != "text" and labels.causal is None:
            raise UserError("There is no causal graph to read. Find or draw one first, or use modality=text.")
        if self.modality == "text" and not document.text:
            raise UserError("There is no passage to read. Use modality=graph.")


def _verbalize_link(source: str, relation: str, target: str) -> str:
    return f'The event "{source}" {relation} the event "{target}".'


def verbalize_graph(labels: Labels) -> list[str]:
    """Return a sentence per causal link, in topological order. A cycle's events share a rank, and names break ties.

    A `none` link is not a cause, and has no sentence.
    """
    causes = [link for link in labels.causal or () if link.relation != "none"]
    names = {event.id: " ".join(event.name.split()) for event in labels.events or ()}
    components = nx.condensation(nx.DiGraph((link.source, link.target) for link in causes))
    ordered = nx.lexicographical_topological_sort(
        components, key=lambda index: min(names[e] for e in components.nodes[index]["members"])
    )
    rank = {event: index for index, component in enumerate(ordered) for event in components.nodes[component]["members"]}
    links = sorted(
        (rank[link.source], rank[link.target], names[link.source], link.relation, names[link.target]) for link in causes
    )
    return [_verbalize_link(source, relation, target) for _, _, source, relation, target in links]


def _build_demonstrations(reads: list[str]) -> list[dict[str, Any]]:
    return [
        entry
        | {
            "graph": [_verbalize_link(*link) for link in entry["links"]],
            "reasoning": " ".join(entry[f"from_{part}"] for part in reads),
        }
        for entry in load_bank()["with_graph"]
    ]


def answer_with_tag_eqa(states: list[QuestionState], session: Session[Options]) -> None:
    """Answer each question from the passage, the verbalized causal graph, or both."""
    reads, strategy = _INPUTS_BY_MODALITY[session.options.modality], session.options.strategy
    demonstrations = [] if strategy == "zero" else _build_demonstrations(reads)
    for state in states:  # unread inputs are removed, so that a user's template cannot render them either
        state.graph = verbalize_graph(state.item.labels) if "graph" in reads else []
        if "passage" not in reads:
            state.passage, state.notes = "", {}

    def build_prompt(index: int) -> str:
        state = states[index]
        values = {"passage": state.passage, "graph": state.graph, "question": format_question(state.question)}
        return session.render_prompt(
            "qa/tag-eqa", demonstrations=demonstrations, reads=reads, reasoned=strategy == "cot", **values
        )

    assign_verdicts(
        states,
        generate_verdicts(
            session, states, "answer", build_prompt, REASONED_TOKEN_LIMIT if strategy == "cot" else DIRECT_TOKEN_LIMIT
        ),
    )


METHOD = define_qa_method(
    "qa/tag-eqa",
    "TAG-EQA",
    "The model answers from the passage, from its causal graph put into sentences, or from both.",
    Options,
    answer_with_tag_eqa,
    prompts=("qa/tag-eqa",),
    reads=("events", "causal"),
)
