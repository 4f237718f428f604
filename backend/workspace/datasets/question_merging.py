"""Merges the records that each hold some questions about one passage, in time linear in their number."""

from collections.abc import Iterable
from dataclasses import replace

from whenwhy.backend.formats.base import Record, WarningCollector, name_document_in_errors
from whenwhy.backend.labels.schema import Document, Labels, Question
from whenwhy.backend.labels.validation import validate_labels
from whenwhy.backend.workspace.datasets.import_rules import reconcile_documents


class QuestionMerger:
    """Accumulates one document's questions and answers. Adding a record reads only the questions that it names."""

    def __init__(self, first: Record, stored_document: Document | None) -> None:
        """Start from `first`, whose document is already reconciled with `stored_document`, if there is one."""
        self._record, self._stored_document = first, stored_document
        self._stored_questions = (
            {question.id: question for question in stored_document.questions} if stored_document else {}
        )
        self._questions = {question.id: question for question in first.document.questions}
        self._answers = {answer.question: answer for answer in first.labels.answers or ()}
        self.has_additions = False
        """Whether any record has added to `first`."""

    def merge_record(self, record: Record, warnings: WarningCollector) -> bool:
        """Merge `record`, or return False if it has another passage or no questions. Raise UserError on a conflict."""
        document, answers = record.document, record.labels.answers or ()
        question_ids = dict.fromkeys(
            [*(question.id for question in document.questions), *(answer.question for answer in answers)]
        )
        if self._stored_document:
            stored_questions = _select_questions(self._stored_questions, question_ids)
            stored_document = self._stored_document.model_copy(update={"questions": stored_questions})
            document = reconcile_documents(stored_document, document, WarningCollector())
        merged_document = self._record.document.model_copy(update={"questions": ()})
        has_same_passage = (document.title, document.text) == (merged_document.title, merged_document.text)
        if not has_same_passage or not (document.questions or self._stored_questions):
            return False

        known_questions = _select_questions(self._questions, question_ids)
        known_answers = [self._answers[question_id] for question_id in question_ids if question_id in self._answers]
        all_questions = tuple(dict.fromkeys((*known_questions, *document.questions)))
        all_answers = tuple(dict.fromkeys((*known_answers, *answers)))
        with name_document_in_errors(document.id):
            validate_labels(document, record.labels)
            validate_labels(document.model_copy(update={"questions": all_questions}), Labels(answers=all_answers))
        extended_document = reconcile_documents(
            merged_document, record.document.model_copy(update={"questions": ()}), warnings
        )
        if (all_questions, list(all_answers), extended_document) == (known_questions, known_answers, merged_document):
            warnings.record_omission("exact repeat", "of an earlier record")
            return True
        self._questions.update((question.id, question) for question in all_questions)
        self._answers.update((answer.question, answer) for answer in all_answers)
        self._record = replace(record, document=extended_document, location=self._record.location)
        self.has_additions = True
        return True

    def build_record(self) -> Record:
        """Return the merged record, with its questions in an order that does not reveal which record held which."""
        groups = dict.fromkeys(question.group for question in self._questions.values())
        group_indexes = {group: index for index, group in enumerate(groups)}
        questions = sorted(
            self._questions.values(), key=lambda question: (group_indexes[question.group], question.text)
        )
        return replace(
            self._record,
            document=self._record.document.model_copy(update={"questions": tuple(questions)}),
            labels=Labels(answers=tuple(self._answers.values()) or None),
        )


def _select_questions(questions: dict[str, Question], question_ids: Iterable[str]) -> tuple[Question, ...]:
    return tuple(questions[question_id] for question_id in question_ids if question_id in questions)
