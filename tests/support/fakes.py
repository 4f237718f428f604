"""A scripted engine, and helpers that build its replies and scores."""

import re
from itertools import pairwise

from whenwhy.backend.engines.protocols import Reply


class ScriptedEngine:
    """A fake `EnginePool` that is also its only engine.

    Each item of `script` is a text, a dict of Reply fields, or a function from the prompt to either. `odds` maps
    a
    prompt to the log-odds of the first answer against each of the others.
    """

    name, model, revision, traits, max_concurrent_batches = (
        "scripted",
        "scripted",
        "1",
        {},
        1,
    )

    def __init__(self, script, *, repeat=False, batch_size=2, odds=None):
        self.odds = odds
        self.script, self.repeat, self.batch_size = list(script), repeat, batch_size
        self.requests = []

    def get_default_model(self):
        return self.model

    def free_memory(self, required_bytes):
        """Do nothing: this pool loads no models."""

    def get_engine(self, model, notify):
        return self

    def generate(self, requests, stream=None):
        replies = []
        for request in requests:
            assert self.script, "the script ran out"
            step = self.script[0] if self.repeat else self.script.pop(0)
            self.requests.append(request)
            step = step(request.prompt) if callable(step) else step
            replies.append(Reply(request.prompt, **(step if isinstance(step, dict) else {"text": step})))
            stream(replies[-1].text)
        return replies

    def score(self, prompts, answers, stream=None, *, plain=False):
        stream("")
        return [
            Reply(prompt, scores=(0 if plain else self.odds(prompt), *[0] * (len(answers) - 1))) for prompt in prompts
        ]


def make_order_odds(*order):
    """Return an `odds` function that ranks each event by the first word of `order` in it. Other prompts get 0."""

    def compute_log_odds(prompt):
        match = re.search(r'"([^"]*)" happen before or after "([^"]*)"', prompt)
        if not match:
            return 0
        first, second = (next(index for index, word in enumerate(order) if word in name) for name in match.groups())
        return 1 + 20 * ((first < second) - (first > second))

    return compute_log_odds


def parse_prompt_steps(prompt):
    """Map each event's text to its step name, in the last class of `prompt`."""
    return {
        text: name
        for name, text in re.findall(r'def (step\w+)\(self\):\n +return "(.*)"', prompt.split("\nclass ")[-1])
    }


def reply_alphabetically(prompt):
    """Return a reply that chains the events of `prompt` in alphabetical order."""
    names = [name for _, name in sorted(parse_prompt_steps(prompt).items())]
    links = "".join(f'"{a} -> {b}",\n' for a, b in pairwise(names))
    return f'def get_narrative(self):\n  return "A to Z."\ndef get_relations(self):\n  return [\n{links}]\n# END'
