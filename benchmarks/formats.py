"""CPU time to write and read each format: python -m benchmarks.formats [DOCUMENTS] [FORMAT...]"""

import sys
import time

from whenwhy.backend import formats
from whenwhy.backend.formats.base import Record
from whenwhy.backend.labels.schema import Document, Event, Labels, TemporalLink

STORY = "Rain fell on town {}. The river rose, the bridge closed, people left, and later the water drained away. "
VERBS = ("fell", "rose", "closed", "left", "drained")


def generate_records(count):
    """Yield `count` records, each with a passage of about 300 characters, five events and four links."""
    links = tuple(TemporalLink(source=f"e{n}", target=f"e{n + 1}") for n in range(1, len(VERBS)))
    for number in range(count):
        text = STORY.format(number) * 3
        events = tuple(
            Event(id=f"e{n}", text=verb, span=(text.index(verb), text.index(verb) + len(verb)))
            for n, verb in enumerate(VERBS, start=1)
        )
        yield Record(Document(id=f"d{number}", text=text), Labels(events=events, temporal=links))


if __name__ == "__main__":
    count = int(sys.argv[1]) if sys.argv[1:] else 10_000
    for name in sys.argv[2:] or ("jsonl", "text", "csv", "xlsx", "timeml", "brat", "label-studio"):
        start = time.process_time()
        export = formats.write_export(generate_records(count), name, "out", lambda _: None)
        write_end = time.process_time()
        files = formats.collect_files([formats.InputFile.from_bytes(export.name, export.data)])
        assert sum(1 for _ in formats.read_records(files)) == count
        print(f"{name}: write {write_end - start:.1f} s, read {time.process_time() - write_end:.1f} s", flush=True)
