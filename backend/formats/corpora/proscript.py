"""ProScript (Sakaguchi et al., 2021), and Schema-11 (Dror et al., 2023), which is published in its format."""

from collections.abc import Iterator

from pydantic import BaseModel, ConfigDict

from whenwhy.backend.errors import UserError, truncate_text
from whenwhy.backend.formats.base import Format, ReadContext, Record, locate_errors
from whenwhy.backend.formats.io.files import InputFile
from whenwhy.backend.formats.io.json_objects import iterate_objects, lower_keys, read_first_keys
from whenwhy.backend.labels.schema import Document, Event, Labels, TemporalLink
from whenwhy.backend.text.typed_input import make_content_id


class _Script(BaseModel):
    """One script of the published files."""

    model_config = ConfigDict(str_strip_whitespace=True, coerce_numbers_to_str=True)

    scenario: str
    events: dict[str, str]
    gold_edges_for_prediction: list[str]
    context: str | None = None
    minutes: float | None = None


def read_proscript(file: InputFile, _: ReadContext) -> Iterator[Record]:
    """Yield a record for each script in `file`."""
    for location, item in iterate_objects(file):
        with locate_errors(location):
            record = _build_record(_Script.model_validate(lower_keys(item)), location)
        yield record


def _build_record(script: _Script, location: str) -> Record:
    events = tuple(
        Event(id=event_id, text=f"decided to {script.scenario}" if text == "NONE" else text)
        for event_id, text in sorted(script.events.items(), key=lambda item: (len(item[0]), item[0]))
    )
    links = tuple(dict.fromkeys(map(_parse_edge, script.gold_edges_for_prediction)))
    # The files have no ids and titles repeat. An id made from the content is the same in every copy of a split.
    content = sorted([f"{event.id} {event.text}" for event in events] + [" ".join(link.key) for link in links])
    meta = {"context": script.context, "minutes": script.minutes}
    document = Document(
        id=make_content_id(script.scenario, *content),
        title=script.scenario,
        meta={key: value for key, value in meta.items() if value not in (None, "NONE")},
    )
    return Record(document, Labels(events=events, temporal=links), location=location)


def _parse_edge(edge: str) -> TemporalLink:
    source, arrow, target = edge.partition("->")
    if not arrow:
        raise UserError(f"the edge '{truncate_text(edge)}' is not of the form 0->1")
    return TemporalLink(source=source.strip(), target=target.strip())


FORMAT = Format(
    "proscript",
    "ProScript or Schema-11",
    matches_file=lambda file: len({"scenario", "events", "gold_edges_for_prediction"} & read_first_keys(file)) > 1,
    read=read_proscript,
    aliases=("schema11", "schema-11"),
)
