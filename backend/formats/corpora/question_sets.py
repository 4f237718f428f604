"""Readers of question benchmarks. The rows of one passage become one document.

- MC-TACO (Zhou et al., 2019): sentence, question, candidate, label and category, separated by tabs.
- TRACIE (Zhou et al., 2021): statements about implicit events, in counterfactual pairs.
- TempEvalQA-Bi (Qiu et al., 2024): two CSV files, in which the same `qID` is a before/after pair.
"""

import hashlib
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import dropwhile, islice, zip_longest

from whenwhy.backend.errors import UserError, truncate_text
from whenwhy.backend.formats.base import Format, Record, locate_errors
from whenwhy.backend.formats.io import spreadsheets
from whenwhy.backend.formats.io.files import InputFile
from whenwhy.backend.labels.schema import Answer, Document, Labels, Question
from whenwhy.backend.text.typed_input import make_content_id

_ANSWERS = {
    **dict.fromkeys(("yes", "y", "positive", "true", "1"), "yes"),
    **dict.fromkeys(("no", "n", "negative", "false", "0"), "no"),
}
_MCTACO_MAX_HEADING_ROWS = 5
_MCTACO_CATEGORIES = ("event duration", "event ordering", "frequency", "stationarity", "typical time")
_TRACIE_LINE_START = re.compile(r"(?:^|[,;\t|])[ \t]*\"?event:[^\n]*?\bstory:", re.IGNORECASE | re.MULTILINE)
_TRACIE_ANSWER = re.compile(r'([,;\t|]) *"?answer:|^"?answer: *\w+"?([,;\t|])', re.IGNORECASE | re.MULTILINE)
_TRACIE_RELATION = re.compile(r"\b(starts|ends) (?:before|after)\b")
_TRACIE_MAX_TITLE_ROWS = 5
_TEMPEVAL_COLUMNS = ("qid", "question", "answer", "events")
_TEMPEVAL_LEAKED_ANSWER = re.compile(r"\((?:yes|no|unknown)\)$", re.IGNORECASE)


@dataclass(frozen=True)
class QuestionRow:
    """One question of a benchmark file, with its passage and its unparsed answer."""

    location: str
    passage: str
    question: Question
    answer: str
    title: str = ""


def make_short_id(prefix: str, *content: str | None) -> str:
    """Return `prefix` with a hash of `content`. A sequential id could leak the answer through the file's order."""
    return f"{prefix}-{hashlib.sha256(repr(content).encode()).hexdigest()[:10]}"


def is_answer(label: str) -> bool:
    """Return whether `label` is a spelling of yes or no."""
    return label.strip().lower() in _ANSWERS


def parse_answer(label: str) -> str:
    """Return "yes" or "no" for `label`, or raise `UserError`."""
    if not is_answer(label):
        raise UserError(f"the answer '{truncate_text(label)}' is neither yes nor no")
    return _ANSWERS[label.strip().lower()]


def group_into_documents(rows: Iterable[QuestionRow]) -> Iterator[Record]:
    """Yield a record for each passage in `rows`. Groups keep the file's order, and each is sorted by question text."""
    by_passage: dict[str, dict[str, QuestionRow]] = defaultdict(dict)
    for row in rows:
        with locate_errors(row.location):
            parse_answer(row.answer)
        rows_by_id, question_id = by_passage[row.passage], row.question.id
        # The published files list a few questions twice, not always with one answer. Each counts, as it does there.
        while question_id in rows_by_id:
            question_id += "+"
        rows_by_id[question_id] = row
    for passage, rows_by_id in by_passage.items():
        first_row, groups = (
            next(iter(rows_by_id.values())),
            list(dict.fromkeys(row.question.group for row in rows_by_id.values())),
        )
        group_indices = {group: n for n, group in enumerate(groups)}
        question_ids = sorted(
            rows_by_id,
            key=lambda n: (
                group_indices[rows_by_id[n].question.group],
                rows_by_id[n].question.text,
                rows_by_id[n].question.candidate or "",
            ),
        )
        with locate_errors(first_row.location):
            document = Document(
                id=make_content_id(first_row.title or truncate_text(passage, 30), passage),
                title=first_row.title,
                text=passage,
                questions=tuple(
                    rows_by_id[question_id].question.model_copy(update={"id": question_id})
                    for question_id in question_ids
                ),
            )
            answers = (
                Answer.model_validate({"question": n, "answer": parse_answer(rows_by_id[n].answer)})
                for n in question_ids
            )
            record = Record(document, Labels(answers=tuple(answers)), location=first_row.location)
        yield record


def _detect_mctaco_separator(file: InputFile) -> str | None:
    """Return the separator under which an early row of `file` is an MC-TACO item, or None."""
    for separator in (
        spreadsheets.SEPARATORS if any(name in file.head[:9000].lower() for name in _MCTACO_CATEGORIES) else ()
    ):
        for _, row in spreadsheets.read_head_rows(file, separator)[: _MCTACO_MAX_HEADING_ROWS + 1]:
            if (
                len(row) >= 5
                and is_answer(row[3])
                and row[4].strip().lower() in _MCTACO_CATEGORIES
                and not any(row[5:])
            ):
                return separator
    return None


def _read_mctaco_rows(file: InputFile) -> Iterator[QuestionRow]:
    def is_heading(entry: tuple[int, spreadsheets.Row]) -> bool:
        row_index, (_, row) = entry
        return row_index < _MCTACO_MAX_HEADING_ROWS and (not any(row[2:]) or row[1].strip().lower() == "question")

    for _, (location, row) in dropwhile(
        is_heading, enumerate(spreadsheets.read_delimited_rows(file, _detect_mctaco_separator(file) or "\t"))
    ):
        if len(row) < 5 or any(row[5:]):
            raise UserError(
                f"{location}: expected 5 fields (sentence, question, candidate, label, category), not {len(row)}"
            )
        sentence, question_text, candidate, label, category = (cell.strip() for cell in row[:5])
        question = Question(
            id=make_short_id("q", question_text, candidate),
            text=question_text,
            candidate=candidate,
            category=category,
            group=make_short_id("g", question_text),
        )
        yield QuestionRow(location, sentence, question, label)


MCTACO = Format(
    "mctaco",
    "MC-TACO",
    matches_file=lambda file: _detect_mctaco_separator(file) is not None,
    read=lambda file, _: group_into_documents(_read_mctaco_rows(file)),
    aliases=("mc-taco",),
)


def _read_tracie_rows(file: InputFile) -> Iterator[QuestionRow]:
    separator = (match[1] or match[2]) if (match := _TRACIE_ANSWER.search(file.head)) else "\t"
    has_data = False
    for row_index, (location, cells) in enumerate(spreadsheets.read_delimited_rows(file, separator)):
        line = separator.join(sorted(cells, key=lambda cell: cell.lstrip().lower().startswith("answer:")))
        parts = re.split(r"\b(?:event|story|answer):", line, flags=re.IGNORECASE)
        if len(parts) == 1 and not has_data and row_index < _TRACIE_MAX_TITLE_ROWS:
            continue
        if len(parts) != 4:
            raise UserError(f"{location}: expected 'event: … story: …', a tab, and 'answer: positive' or 'negative'")
        has_data = True
        statement, story, answer = (" ".join(part.split()).rstrip(separator) for part in parts[1:])
        relation = _TRACIE_RELATION.search(statement)
        question = Question(
            id=make_short_id("q", statement),
            text=statement,
            category=relation[1] if relation else None,
            group=make_short_id("g", _TRACIE_RELATION.sub(r"\1", statement)),
        )
        yield QuestionRow(location, story, question, answer)


TRACIE = Format(
    "tracie",
    "TRACIE",
    matches_file=lambda file: bool(_TRACIE_LINE_START.search(file.head[:5000])),
    read=lambda file, _: group_into_documents(_read_tracie_rows(file)),
)


def _find_tempeval_header(file: InputFile) -> tuple[str, int] | None:
    """Return the separator and the row index of the TempEvalQA-Bi header in `file`, or None."""
    for separator in spreadsheets.SEPARATORS if "qid" in spreadsheets.normalize_header(file.head[:2000]) else ():
        for row_index, (_, row) in enumerate(spreadsheets.read_head_rows(file, separator)[:6]):
            if set(_TEMPEVAL_COLUMNS) <= set(map(spreadsheets.normalize_header, row)):
                return separator, row_index
    return None


def _read_tempeval_rows(file: InputFile) -> Iterator[QuestionRow]:
    if not (header := _find_tempeval_header(file)):
        raise UserError(f"there is no header with the columns {', '.join(_TEMPEVAL_COLUMNS)}")
    rows = islice(spreadsheets.read_delimited_rows(file, header[0]), header[1], None)
    names = [spreadsheets.normalize_header(cell) for cell in next(rows, ("", []))[1]]
    for location, row in rows:
        fields = dict(zip_longest(names, map(str.strip, row), fillvalue=""))
        if empty_column := next((name for name in _TEMPEVAL_COLUMNS if not fields.get(name)), None):
            raise UserError(f"{location}: '{empty_column}' is empty")
        fields["qid"] = fields["qid"].removesuffix(".0")
        question_text = _TEMPEVAL_LEAKED_ANSWER.sub("", fields["question"]).rstrip()
        question = Question(
            id=make_short_id("q", fields["qid"], fields.get("relation"), question_text),
            text=question_text,
            group=f"g-{fields['qid']}",
        )
        yield QuestionRow(location, fields["events"], question, fields["answer"], fields.get("filename", ""))


TEMPEVAL_QA = Format(
    "tempevalqa-bi",
    "TempEvalQA-Bi",
    matches_file=lambda file: _find_tempeval_header(file) is not None,
    read=lambda file, _: group_into_documents(_read_tempeval_rows(file)),
    aliases=("tempevalqa",),
)
