"""An annotator who knows the gold order."""

import json

# Runs on a page under /workbench/static. At each step it makes the gesture that leaves the fewest links to draw or
# delete, and looks no further ahead. It returns the gestures' names and the links that they lead to.
GESTURES = """async ([ids, start, gold]) => {
    const order = await import("./order.js");
    const {getGraph} = await import("./temporal_graph.js");
    const holds = (links, {source, target}) => getGraph(links).hasStrictPath(source, target);
    const pairs = ids.flatMap((a) => ids.filter((b) => a !== b).map((b) => order.before(a, b)));
    const right = pairs.filter((pair) => holds(gold, pair));
    const among = (links, {source, target}) => links.some((link) => link.source === source && link.target === target);
    const direct = gold.filter((link) => !holds(order.without(gold, link), link));
    const distance = (links) =>
        links.filter((link) => !among(right, link)).length + direct.filter((link) => !among(links, link)).length
        + pairs.filter((pair) => holds(links, pair) !== among(right, pair)).length / (pairs.length + 1);
    let [links, made] = [start, []];
    while (distance(links) > 0) {
        const choices = [
            ...pairs.flatMap(({source, target}) =>
                ["before", "after", "beside"].map((where) => ["move", order.move(links, source, where, target)])),
            ...direct.filter((k) => !order.contradiction(links, k)).map((k) => ["link", order.withLink(links, k)]),
            ...links.map((link) => ["unlink", order.without(links, link)]),
        ].map(([name, after]) => [distance(after), name, after]);
        const [, name, after] = choices.reduce((best, choice) => (choice[0] < best[0] ? choice : best));
        [links, made] = [after, [...made, name]];
    }
    return [made, links];
}"""


def answer_from_gold(facts, a, b):
    """Their answer to a guided question, given the gold closure."""
    for first, second in ((a, b), (b, a)):
        for relation in ("before", "simultaneous"):
            if (first, second, relation) in facts:
                return {json.dumps([first, second]): relation}
    return {json.dumps([a, b]): "unordered"}
