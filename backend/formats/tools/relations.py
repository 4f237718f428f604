"""Maps the relation labels of other annotation schemes to links between start points, and back."""

import re
from collections.abc import Callable, Iterator

from whenwhy.backend.formats.base import WarningCollector
from whenwhy.backend.labels.schema import CausalLink, Labels, Link, TemporalLink

RelationMapping = tuple[tuple[str, bool], ...]
"""Each WhenWhy relation that a label implies, and whether its arguments are reversed."""
Scheme = Callable[[str], RelationMapping]
CAUSAL_RELATIONS = frozenset(("enables", "blocks", "none"))
NO_CAUSE_LABEL = "no_cause"
"""The label of the causal relation `none`. Other schemes use NONE for a pair that has no temporal order."""


def _build_relation_table(before: str, after: str, simultaneous: str, unordered: str) -> dict[str, tuple[str, bool]]:
    return {
        **dict.fromkeys(before.split(), ("before", False)),
        **dict.fromkeys(after.split(), ("before", True)),
        **dict.fromkeys(simultaneous.split(), ("simultaneous", False)),
        **dict.fromkeys(unordered.split(), ("unordered", False)),
    }


_TIMEML_LABELS = _build_relation_table(
    before="BEFORE IBEFORE INCLUDES ENDED_BY",
    after="AFTER IAFTER IS_INCLUDED ENDS",
    simultaneous="SIMULTANEOUS IDENTITY BEGINS BEGUN_BY DURING DURING_INV",
    unordered="VAGUE NONE UNKNOWN",
)
# In CaTeRS, DURING is strictly inside. In TimeML it lasts throughout.
_TEMPORAL_LABELS = _TIMEML_LABELS | _build_relation_table(
    "OVERLAPS OVERLAP CONTAINS PRECEDES", "DURING FOLLOWS", "EQUAL", "UNORDERED TEMP"
)
del _TEMPORAL_LABELS["NONE"], _TEMPORAL_LABELS["DURING_INV"]
_CAUSAL_LABEL = re.compile(r"(?:(CAUSE_TO_END|PREVENTS?|BLOCKS?)|CAUSES?|ENABLES?|PRECONDITION)(?:_(.+))?")
_PASSIVE_CAUSAL_LABEL = re.compile(r"(?:IS_)?(?:(PREVENTED|BLOCKED)|CAUSED|ENABLED)_BY")


def _normalize_label(label: str) -> str:
    return "_".join(label.upper().replace("-", " ").split())


def map_label(label: str) -> RelationMapping:
    """Map a WhenWhy, CaTeRS or TimeML `label`. CAUSE_BEFORE gives two relations, and an unknown label none."""
    name = _normalize_label(label)
    if name == NO_CAUSE_LABEL.upper():
        return (("none", False),)
    if passive := _PASSIVE_CAUSAL_LABEL.fullmatch(name):
        return (("blocks" if passive[1] else "enables", True),)
    if not (cause := _CAUSAL_LABEL.fullmatch(name)):
        return (_TEMPORAL_LABELS[name],) if name in _TEMPORAL_LABELS else ()
    causal = ("blocks" if cause[1] else "enables", False)
    if cause[2]:
        return (causal, _TEMPORAL_LABELS[cause[2]]) if cause[2] in _TEMPORAL_LABELS else ()
    return (causal,)


def map_tlink_label(label: str) -> RelationMapping:
    """Map the `label` of a TimeML TLINK. An unknown label gives no relation."""
    return (_TIMEML_LABELS[name],) if (name := _normalize_label(label)) in _TIMEML_LABELS else ()


def get_relation_label(relation: str) -> str:
    """Return the label that an export writes for `relation`, and that `map_label` maps back to it."""
    return NO_CAUSE_LABEL if relation == "none" else relation


def build_links(
    label: str, source: str, target: str, scheme: Scheme = map_label, confidence: object = None
) -> list[Link]:
    """Return the links that `label` states between `source` and `target` under `scheme`."""
    return [
        (CausalLink if relation in CAUSAL_RELATIONS else TemporalLink).model_validate(
            {
                "source": target if is_reversed else source,
                "target": source if is_reversed else target,
                "relation": relation,
                "original": None if label.lower() == get_relation_label(relation) else label,
                "confidence": confidence,
            }
        )
        for relation, is_reversed in scheme(label)
    ]


def label_links(
    labels: Labels, warnings: WarningCollector, scheme: Scheme = map_label
) -> Iterator[tuple[str, str, str, Link]]:
    """Yield (label, source, target, link) for the links of `labels`.

    An imported label is written back only if every link that it implies still exists.
    """
    links = [*(labels.temporal or ()), *(labels.causal or ())]
    originals = {link.key: link.original for link in links}
    written_keys: set[tuple[str, ...]] = set()
    for link in (link for link in links if link.key not in written_keys):
        label = link.original or ""
        if (
            re.fullmatch(r"\w+", label, re.ASCII)
            and (is_reversed := dict(scheme(label)).get(link.relation)) is not None
        ):
            source, target = (link.target, link.source) if is_reversed else (link.source, link.target)
            implied_keys = [other.key for other in build_links(label, source, target, scheme)]
            if all(originals.get(key) == label for key in implied_keys):
                written_keys.update(implied_keys)
                yield label, source, target, link
                continue
        warnings.record_omission("original label", "beside the relation that it was mapped to", bool(label))
        yield get_relation_label(link.relation), link.source, link.target, link
