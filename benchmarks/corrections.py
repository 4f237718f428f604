"""Do 60 corrections that follow a new rule change the answers on new passages, with the default settings?

Each rule is applied to the everyday examples. Sixty changed events are trained on, and held-out passages are scored.
The default settings were chosen on two other rules.
"""

import random
import re
import sys

from benchmarks.common import run_command, use_temporary_workspace, write_lines
from whenwhy.backend.training.everyday import load_everyday_records
from whenwhy.backend.training.split import get_passage_key, is_held_out


def include_articles(value, text):
    """A value includes the article before it: "the kitchen", and not "kitchen"."""
    start, end = value["span"]
    match = re.search(r"\b(?:the|an?)\s\Z", text[:start], re.IGNORECASE)
    return value | {"span": [match.start(), end], "text": text[match.start() : end]} if match else value


def keep_named_locations(value, text):
    """Only a place with a name counts: "Leeds", and not "the kitchen"."""
    return None if value["kind"] == "location" and value["text"].islower() else value


def main(rule, settings):
    corrections, held_out = [], []
    for record in random.Random(1).sample(load_everyday_records(), len(load_everyday_records())):
        text, labels = record.document.text, record.labels.to_dict()
        changed = sorted({value["event"] for value in labels["context"] if rule(value, text) != value})
        is_evaluation_record = is_held_out(get_passage_key(text))
        covers = (
            changed
            if is_evaluation_record
            else changed[: 60 - sum(len(line["labels"]["context_covers"]) for line in corrections)]
        )
        values = [
            corrected for value in labels["context"] if value["event"] in covers and (corrected := rule(value, text))
        ]
        if covers:
            line = {
                "id": record.document.id,
                "text": text,
                "labels": labels | {"context": values, "context_covers": covers},
            }
            (held_out if is_evaluation_record else corrections).append(line)
    with use_temporary_workspace() as home:
        run_command("import", write_lines(home / "d.jsonl", corrections + held_out), "--dataset", "d")
        output, seconds = run_command("train", "context", "--dataset", "d", "--name", "new", *settings)
    print(f"{rule.__doc__}\n{output}{seconds:.0f} s, with the comparison\n", flush=True)


if __name__ == "__main__":
    for rule in (include_articles, keep_named_locations):
        main(rule, sys.argv[1:])
