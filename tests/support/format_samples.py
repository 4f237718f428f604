"""A small model-written sample of each import format."""

import io
import json
import zipfile

from tests.support.samples import FLOOD
from whenwhy.backend import formats
from whenwhy.backend.formats import jsonl

TRACIE = "".join(
    f"event: Al {verb} starts {word} he ate story: Al {verb}. He ate.\tanswer: {answer}\n"
    for verb in ("cooked", "shopped")
    for word, answer in (("before", "positive"), ("after", "negative"))
)
MCTACO = "".join(
    f'Al said "hi.\tHow long did it take?\t{row}\tEvent Duration\n' for row in ("2 seconds\tyes", "2 days\tno")
)
BRAT_TEXT = "Al fell down. He was in pain.\r\n***\r\nA wall kept out the flood in May.\r\n"
BRAT_ANNOTATIONS = (
    "T1\tEvent 3 7\tfell\nT2\tEvent 17 20;24 28\twas pain\nR1\tCAUSE_BEFORE Arg1:T1 Arg2:T2\t\n"
    "T3\tEvent 43 47\tkept\nT4\tEvent 56 61\tflood\nT5\tTime 65 68\tMay\nR2\tPREVENT_OVERLAPS Arg1:T3 Arg2:T4\n"
    "R3\tDURING Arg1:T3 Arg2:T4\nR4\tAt Arg1:T4 Arg2:T5\nR5\tBEFORE Arg1:T1 Arg2:T3\n#1\tAnnotatorNotes T1\thm\n"
)


def make_tempeval_csv(word, answer):
    rows = [
        f'{n},{n}.tml,IS e1 {word.upper()} e2,Did Al eat {word} noon? (YES),{answer},"Al ate, at {n}."' for n in (1, 2)
    ]
    return "\n".join(["qID,filename,relation,question,answer,events", *rows])


TIMEML = """<?xml version="1.0"?>
<TimeML>
<DOCID>storm</DOCID>
<DCT><TIMEX3 tid="t0" type="DATE" value="2020-05-04" functionInDocument="CREATION_TIME">4 May</TIMEX3></DCT>
<TITLE>Wind &amp; rain</TITLE>
<TEXT>
A storm <EVENT eid="e1" class="OCCURRENCE">hit</EVENT> on <TIMEX3 tid="t1" type="DATE" value="2020">Monday</TIMEX3>.
Trees <EVENT eid="e2" class="OCCURRENCE">fell</EVENT> as it <EVENT eid="e3" class="STATE">rained</EVENT>.
</TEXT>
<MAKEINSTANCE eiid="ei7" eventID="e1"/>
<MAKEINSTANCE eiid="ei8" eventID="e2"/>
<MAKEINSTANCE eiid="ei9" eventID="e3"/>
<MAKEINSTANCE eiid="ei10" eventID="e3"/>
<TLINK lid="l1" relType="IS_INCLUDED" eventInstanceID="ei7" relatedToTime="t1"/>
<TLINK lid="l2" relType="IS_INCLUDED" eventInstanceID="ei8" relatedToEventInstance="ei10"/>
<TLINK lid="l3" relType="BEGINS" eventInstanceID="ei7" relatedToEventInstance="ei9"/>
<TLINK lid="l4" relType="BEFORE" eventInstanceID="ei7" relatedToTime="t0"/>
<TLINK lid="l5" relType="AFTER" eventInstanceID="ei8" relatedToTime="t1"/>
<CLINK lid="l6" eventInstanceID="ei7" relatedToEventInstance="ei8"/>
<SLINK lid="l7" relType="MODAL" eventInstanceID="ei7" subordinatedEventInstance="ei8"/>
</TimeML>
"""
TABLES = {
    "passages": 'id,title,text,genre\na,Rain,"It rained, so Zoë left.",news\nb,Sun,The sun rose.,diary\n',
    "events": "title,step,event\nTea,2,pour it\nTea,1,boil water\nTea,3,drink\nNap,1,lie down\nNap,2,sleep\n",
    "edges": "document,source,relation,target\nd,rain,CAUSE_BEFORE,flood\nd,dam,blocks,flood\nd,repair,after,flood\n",
    "questions": "passage,question,label\nAl ate. He left.,Did Al eat first?,yes\nAl ate. He left.,Did he stay?,no\n",
    "spans": "id,text,event,start,end,time\nd,Al sang in May and left.,sang,3,7,May\nd,,left,19,23,\n",
}
STEPS = "Make tea\n1. Boil water.\n2. Pour it.\n3. Drink.\n\nNap\n1) Lie down\n2) Sleep\n"
WIKIHOW = {
    "train": [{"title": "Nap", "ordered": 1, "sections": [{"steps": ["Lie down"]}, {"steps": ["Sleep", "Wake"]}]}],
    "test": [{"title": "Relax", "ordered": 0, "category": "Health", "steps": ["Walk", "Read"]}],
}


def make_region(name, tag, start, end, text):
    return {"id": name, "type": "labels", "value": {"start": start, "end": end, "text": text, "labels": [tag]}}


def make_label_studio_task(*labels, direction="right"):
    """Return a task as Label Studio exports it, with one annotation for each of the relation `labels`."""
    regions = [make_region("x1", "Event", 8, 12, "flew"), make_region("x2", "Event", 26, 32, "landed")]
    link = {"type": "relation", "from_id": "x1", "to_id": "x2", "direction": direction}
    annotations = [
        {"completed_by": n, "result": [*regions, link | {"labels": [label]}]} for n, label in enumerate(labels, 1)
    ]
    prediction = {"model_version": "v1", "result": [regions[0] | {"score": 0.25}]}
    return {
        "id": 7,
        "data": {"body": "👩‍🔬 She flew to Oslo, and landed."},
        "annotations": annotations,
        "predictions": [prediction],
    }


DAM = {
    "id": "dam-1",
    "date": "2024-06-14",
    "split": "test",
    "text": "The dam burst on Tuesday while it rained. The failure may close the road.",
    "labels": {
        "events": [
            {"id": "e1", "text": "burst", "span": [8, 13], "attributes": {"tense": "PAST"}},
            {"id": "e2", "text": "rained", "span": [34, 40]},
            {"id": "e3", "text": "failure", "span": [46, 53], "same_as": "e1"},
            {"id": "e4", "text": "close", "span": [58, 63], "attributes": {"factuality": "hypothetical"}},
        ],
        "temporal": [{"source": "e2", "target": "e1", "relation": "before", "interval": "contains"}],
        "causal": [{"source": "e2", "target": "e4", "relation": "none"}],
        "partial_layers": ["temporal", "causal"],
        "context": [{"event": "e1", "kind": "time", "text": "Tuesday", "span": [17, 24], "value": "2024-06-11"}],
    },
}
"""A document with every optional field."""
INVALID_FIELDS = {
    "unknown interval": ("interval", "contains", "during"),
    "contradictory interval": ("interval", "contains", "equals"),
    "impossible date": ("date", "2024-06-14", "2024-06-31"),
    "impossible time value": ("value", "2024-06-11", "2023-02-29"),
    "same_as loop": ("same_as", "e1", "e3"),
    "dangling same_as": ("same_as", "e1", "e9"),
}
"""A field of `DAM`, its value there, and an invalid value."""


def make_invalid_line(case):
    field, valid_value, invalid_value = INVALID_FIELDS[case]
    return json.dumps(DAM).replace(f'"{field}": "{valid_value}"', f'"{field}": "{invalid_value}"')


def _export_sample(name, document=FLOOD):
    export = formats.write_export(jsonl.read(json.dumps(document)), name, "a", lambda _: None)
    if export.is_directory:
        archive = zipfile.ZipFile(io.BytesIO(export.data))
        return {name: archive.read(name) for name in archive.namelist() if name.startswith(document["id"])}
    return {export.name: export.data}


def make_zip(files):
    with zipfile.ZipFile(buffer := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as archive:
        for name, content in files.items():
            archive.writestr(zipfile.ZipInfo(name), content, zipfile.ZIP_DEFLATED)
    return buffer.getvalue()


def _make_json_file(*items):
    return {"a.json": json.dumps(list(items)).encode()}


_RUN_FIELDS = {
    "status": "ok",
    "sample": 1,
    "calls": [{"prompt": "p", "output": "o"}],
    "run": {"method": "m"},
    "meta": {"a": 1},
}
_PROSCRIPT_ITEM = {
    "scenario": "nap",
    "events": {"0": "lie down", "1": "NONE"},
    "gold_edges_for_prediction": ["1->0"],
    "minutes": 9,
}
_CONTEXT_ENTRY = {"id": "1", "pre_context": "In Lima, Al ", "text": "sang", "post_context": " in May.\\n"}
_TORQUESTRA_ITEM = {
    "text": "Al trained and won.",
    "questions": ["What happened before Al won?", "Why did Al win?"],
    "answers": [["trained"], "he trained; luck"],
    "causal_graph": [{"head": "Entity::Al", "tail": "Al won", "rel": "ENABLES"}],
}
_BRAT_FILES = {
    "s.txt": BRAT_TEXT.encode(),
    "s.ann": (BRAT_ANNOTATIONS + "E1\tEvent:T4 Time:T5\n*\tIDENTITY T1 T2\nA1\tNeg E1\n").encode(),
}

SAMPLES = {
    "jsonl": [{"a.jsonl": json.dumps(FLOOD).encode()}, _make_json_file(FLOOD | _RUN_FIELDS), _make_json_file(DAM)],
    "proscript": [_make_json_file(_PROSCRIPT_ITEM)],
    "scenario-context": [
        _make_json_file(
            _CONTEXT_ENTRY | {"contents": "location: Lima;time: May, 2020"}, _CONTEXT_ENTRY | {"contents": ""}
        )
    ],
    "torquestra": [_make_json_file(_TORQUESTRA_ITEM)],
    "tracie": [{"a.txt": TRACIE.encode()}],
    "mctaco": [{"a.tsv": MCTACO.encode()}],
    "tempevalqa-bi": [{"a.csv": make_tempeval_csv("after", "no").encode()}],
    "brat": [_BRAT_FILES, _export_sample("brat"), _export_sample("brat", DAM)],
    "timeml": [{"a.tml": TIMEML.encode()}, _export_sample("timeml"), _export_sample("timeml", DAM)],
    "label-studio": [
        _make_json_file(make_label_studio_task("before", "after")),
        _export_sample("label-studio"),
        _export_sample("label-studio", DAM),
    ],
    "steps": [{"a.txt": STEPS.encode()}, {"a.json": json.dumps(WIKIHOW).encode()}],
    "text": [{"a.txt": BRAT_TEXT.encode()}],
    "csv": [
        *({"a.csv": table.encode()} for table in TABLES.values()),
        _export_sample("csv"),
        _export_sample("tsv"),
        _export_sample("csv", DAM),
    ],
    "xlsx": [_export_sample("xlsx")],
    "zip": [{"a.zip": make_zip({f"in/{name}": data for name, data in (_BRAT_FILES | _make_json_file(FLOOD)).items()})}],
}
"""For each parser, sets of valid files."""
INVALID_SAMPLES = {"jsonl": [{"a.jsonl": make_invalid_line(case).encode()} for case in INVALID_FIELDS]}
"""For some parsers, sets of files with one invalid field."""
