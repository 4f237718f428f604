"""Starting many runs at once: every method with every model and every value of its options."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import islice, product
from pathlib import Path
from typing import Any

from whenwhy.backend.errors import UserError
from whenwhy.backend.methods import find_method
from whenwhy.backend.workspace.runs.runs import RunRequest

MAX_RUNS = 100


@dataclass(frozen=True)
class RunGrid:
    """The Cartesian product of methods, models and option values."""

    methods: Sequence[str] = ()
    options: Mapping[str, Sequence[Any]] = field(default_factory=dict)
    """Each applies to those of the methods that have it."""
    models: Sequence[str] = ()
    seed: int = 0
    input: str = "gold"

    def list_requests(self) -> list[tuple[str, RunRequest]]:
        """Return each request with a name stem built from the values that vary. All options are validated first."""
        requests = list(islice(self._iterate_requests(), MAX_RUNS + 1))
        if len(requests) > MAX_RUNS:
            raise UserError(f"That is more than {MAX_RUNS} runs. Choose fewer values.")
        return requests

    def _iterate_requests(self) -> Iterator[tuple[str, RunRequest]]:
        for method in map(find_method, self.methods):
            method_options = {
                name: values for name, values in self.options.items() if values and name in method.options.model_fields
            }
            models: Sequence[str | None] = self.models if self.models and method.model else [None]
            for model, values in product(models, product(*method_options.values())):
                options = dict(zip(method_options, values, strict=True))
                validated = method.parse_options(options).model_dump(mode="json")
                name_parts = [
                    _format_option(name, validated[name]) for name in method_options if len(method_options[name]) > 1
                ]
                if model and len(models) > 1:
                    name_parts.append(Path(model).name)
                stem = "-".join([method.name.rpartition("/")[2], *name_parts])[:90].strip()
                yield (
                    stem,
                    RunRequest(
                        method.name, {name: validated[name] for name in method_options}, model, self.seed, self.input
                    ),
                )


def _format_option(option: str, value: Any) -> str:
    if isinstance(value, bool):
        return option if value else f"no-{option}"
    if isinstance(value, str):
        return Path(value).name or f"no-{option}"
    return f"{option}{value}"


_THREE_SHUFFLES = {"shuffles": [3]}
_ORDER_METHODS = ("order/random", "order/standard", "order/cot", "order/not-no-reference", "order/not")
_NAMING = {"naming": ["alphabetical", "descriptive"]}
PRESETS = {
    "Narrative-of-Thought: main table": RunGrid(_ORDER_METHODS, _THREE_SHUFFLES | _NAMING),
    "Narrative-of-Thought: by shots": RunGrid(
        ["order/standard", "order/not"], _THREE_SHUFFLES | {"shots": [0, 1, 3, 5, 10]}
    ),
    "Narrative-of-Thought: by meta prompt": RunGrid(
        ["order/not"],
        _THREE_SHUFFLES | _NAMING | {"style": ["news-report", "simple-english", "role-play", "simple-report"]},
    ),
    "Narrative-of-Thought: faithfulness": RunGrid(["order/not"], {"judge": [True]}),
    "Counterfactual consistency: main table": RunGrid(
        ["qa/standard", "qa/cot", "qa/self-consistency", "qa/reflection", "qa/debate", "qa/ccp"]
    ),
    "Counterfactual consistency: ablations": RunGrid(
        ["qa/ccp"], {"variant": ["full", "direct", "retrieved", "one-call"]}
    ),
    "Counterfactual consistency: by counterfactuals": RunGrid(["qa/ccp"], {"counterfactuals": [1, 3, 5]}),
    "TAG-EQA: the nine configurations": RunGrid(
        ["qa/tag-eqa"], {"strategy": ["zero", "few", "cot"], "modality": ["text", "graph", "tag"]}
    ),
    "Scenario context: T5 and the baselines": RunGrid(["context/t5", "context/llm", "context/nearest"]),
}
