"""Causal links on the pairs of events that a source has judged."""

from collections.abc import Iterable

from whenwhy.backend.labels.schema import CausalLink, Labels


def select_judged_causes(links: Iterable[CausalLink] | None, *sources: Labels) -> list[CausalLink]:
    """Return the `links`, other than `none`, on the pairs that all of `sources` judge.

    A complete causal layer judges every pair. A partial one judges those that it links, in either direction.
    """
    causes = [link for link in links or () if link.relation != "none"]
    for labels in sources:
        if labels.is_partial("causal"):
            judged_pairs = {frozenset((link.source, link.target)) for link in labels.causal or ()}
            causes = [link for link in causes if frozenset((link.source, link.target)) in judged_pairs]
    return causes
