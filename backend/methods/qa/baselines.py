"""The baselines of the CCP paper: standard prompting, chain of thought, self-consistency, reflection and debate."""

from pydantic import Field

from whenwhy.backend.methods.base import Session
from whenwhy.backend.methods.qa.few_shot import TEMPLATE, answer_questions, sample_answers
from whenwhy.backend.methods.qa.pipeline import (
    QuestionState,
    ShotOptions,
    Verdict,
    assign_verdicts,
    define_qa_method,
    select_majority,
)


def answer_directly(states: list[QuestionState], session: Session[ShotOptions]) -> None:
    """Answer with no reasoning (standard prompting)."""
    assign_verdicts(states, answer_questions(session, states, "answer", reasoned=False))


STANDARD = define_qa_method(
    "qa/standard",
    "Standard prompting",
    "The model answers yes or no straight away.",
    ShotOptions,
    answer_directly,
    prompts=(TEMPLATE,),
)


def answer_with_reasoning(states: list[QuestionState], session: Session[ShotOptions]) -> None:
    """Answer after a chain of thought (Wei et al., 2022)."""
    assign_verdicts(states, answer_questions(session, states, "answer"))


CHAIN_OF_THOUGHT = define_qa_method(
    "qa/cot",
    "Chain of thought",
    "The model reasons step by step, then answers.",
    ShotOptions,
    answer_with_reasoning,
    prompts=(TEMPLATE,),
)


class SelfConsistencyOptions(ShotOptions):
    """The number of samples."""

    votes: int = Field(40, ge=1, le=200, description="Chains of thought to sample")


def answer_with_votes(states: list[QuestionState], session: Session[SelfConsistencyOptions]) -> None:
    """Take the majority of sampled chains of thought (self-consistency; Wang et al., 2023)."""
    stage_names = [f"sample {index + 1}" for index in range(session.options.votes)]
    assign_verdicts(states, [select_majority(votes) for votes in sample_answers(session, states, stage_names)])


SELF_CONSISTENCY = define_qa_method(
    "qa/self-consistency",
    "Self-consistency",
    "Many sampled chains of thought vote.",
    SelfConsistencyOptions,
    answer_with_votes,
    prompts=(TEMPLATE,),
)


class ReflectionOptions(ShotOptions):
    """The number of revisions."""

    rounds: int = Field(2, ge=1, le=10, description="Times that the model checks its last answer")


def answer_with_reflection(states: list[QuestionState], session: Session[ReflectionOptions]) -> None:
    """Answer, then revise the answer in each round (self-reflection; Madaan et al., 2024; Shinn et al., 2024)."""
    verdicts = answer_questions(session, states, "answer")
    for index in range(session.options.rounds):
        earlier = [[("Your last answer", verdict.reasoning)] for verdict in verdicts]
        verdicts = answer_questions(session, states, f"reflection {index + 1}", earlier=earlier)
    assign_verdicts(states, verdicts)


REFLECTION = define_qa_method(
    "qa/reflection",
    "Self-reflection",
    "The model reasons, then checks and revises its own answer.",
    ReflectionOptions,
    answer_with_reflection,
    prompts=(TEMPLATE,),
)


class DebateOptions(ShotOptions):
    """The numbers of agents and rounds."""

    agents: int = Field(3, ge=2, le=10, description="Copies of the model that take part")
    rounds: int = Field(2, ge=1, le=10, description="Rounds; from the second, each agent reads the last round")


def answer_with_debate(states: list[QuestionState], session: Session[DebateOptions]) -> None:
    """Take the majority of agents that read each other's answers (multi-agent debate; Du et al., 2024)."""
    agents = range(session.options.agents)
    verdicts: list[list[Verdict]] = []
    for round_number in range(1, session.options.rounds + 1):
        earlier = [
            [
                ("You" if speaker == agent else "Another agent", verdict.reasoning)
                for speaker, verdict in enumerate(question_verdicts)
            ]
            for question_verdicts in verdicts
            for agent in agents
        ]
        verdicts = sample_answers(
            session, states, [f"round {round_number}, agent {index + 1}" for index in agents], earlier
        )
    assign_verdicts(states, [select_majority(votes) for votes in verdicts])


DEBATE = define_qa_method(
    "qa/debate",
    "Debate",
    "Several copies of the model answer, read each other, answer again and vote.",
    DebateOptions,
    answer_with_debate,
    prompts=(TEMPLATE,),
)
