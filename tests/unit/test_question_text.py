"""What is read from a question's wording, and from a model's reply."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.support.samples import FLOOD
from whenwhy.backend.engines.protocols import Reply
from whenwhy.backend.labels.schema import Labels, Question
from whenwhy.backend.methods.qa.few_shot import classify_question, select_demonstrations
from whenwhy.backend.methods.qa.pipeline import parse_verdict
from whenwhy.backend.text.questions import answer_from_order, are_opposites, diff_words, is_yes_no, parse_order_question
from whenwhy.backend.text.sentences import GAP, select_related_sentences, split_sentences

WORDS = st.lists(
    st.sampled_from(["Did", "rain", "fall", "before", "After", "not", "starts", "Mr.", ",", "?", ".", "“", "\n\n", "é"])
).map(" ".join)


def make_question(text, candidate=None):
    return Question(id="q", text=text, candidate=candidate)


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("Did it rain?", True),
        ("did it rain", True),
        ("The river rose before the rain fell.", True),
        ("When the rain fell, did the river rise?", True),
        ("When it rained, the river rose.", True),
        ("Did Ann, who was late, leave?", True),
        ("Why did the river rise?", False),
        ("what happened next", False),
        ("In which month did it rain?", False),
        ("After the rain, what happened?", False),
        ("Did it rain before or after the flood?", False),
        ("Explain the flood.", False),
        ("??", False),
    ],
)
def test_yes_no_questions(text, expected):
    assert is_yes_no(make_question(text)) == expected


@pytest.mark.parametrize(
    ("text", "parts"),
    [
        ("Did the river rise before the rain fell?", ("the river rise", "before", "the rain fell")),
        ("After the rain fell, did the river rise?", ("the river rise", "after", "the rain fell")),
        ("Al ate after work. starts before he slept", ("Al ate after work", "before", "he slept")),
        ("Is “ruled” an event that happened after he left?", ("ruled", "after", "he left")),
        ("Did it flood two days after the rain?", None),
        ("Did it flood right after the rain?", None),
        ("Is “ruled” an event that did not happen after he left?", None),
        ("Didn't it flood after the rain?", None),
        ("Did it rain before noon and after dawn?", None),
        ("Did Ann look after the dog?", None),
        ("Had it rained before?", None),
    ],
)
def test_only_a_plain_before_or_after_is_a_comparison(text, parts):
    found = parse_order_question(make_question(text))
    assert (found and (found.first, found.relation, found.second)) == parts


@given(WORDS)
def test_the_counterfactual_of_a_counterfactual_is_the_question(text):
    if asked := parse_order_question(make_question(text)):
        other = make_question(asked.counterfactual)
        assert parse_order_question(other).counterfactual == " ".join(text.split())
        assert are_opposites(make_question(text), other) and (parse_order_question(other).first == asked.first)


@given(WORDS, WORDS)
def test_marked_pieces_make_up_the_text(text, other):
    assert "".join(piece for piece, _ in diff_words(text, other)) == text


@given(WORDS, st.integers(1, 60))
def test_sentences_lose_nothing_and_an_excerpt_keeps_to_its_size(text, size):
    assert "".join("".join(text[a:b].split()) for a, b in split_sentences(text)) == "".join(text.split())
    assert len("".join(select_related_sentences(text, "rain", size).replace(GAP, "").split())) <= size


def test_the_order_on_screen_answers_only_what_it_can():
    texts = [
        "Did the river rise before the rain fell?",
        "Did the rain fall before the river rose?",
        "Did it snow after lunch?",
    ]
    questions = [Question(id=str(n), text=text) for n, text in enumerate(texts)]
    assert answer_from_order(questions, FLOOD["text"], Labels(**FLOOD["labels"])) == {"0": "no", "1": "yes"}


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("Yes", "yes"),
        ("**No.** It came later.", "no"),
        ("Yes, there is no doubt.", "yes"),
        ("At first the answer is no. But May is earlier, so the answer is yes.", "yes"),
        ("Final answer: NO", "no"),
        ("The answer is no because it never rained.", "no"),
        ("<think>So the answer is yes.</think>No.", "no"),
        ("<think>So the answer is yes.", None),
        ("I do not know.", None),
        ("There is no evidence, and nobody noticed.", None),
        ("Answer: yes or no", None),
        ("Answer: yes/no", None),
        ("", None),
    ],
)
def test_the_last_stated_answer_in_whole_words(text, expected):
    verdict = parse_verdict(Reply("", text), direct=False)
    assert (verdict.answer, verdict.status) == (expected, "ok" if expected else "unparsable")


def test_reasoning_that_was_cut_off_is_no_answer():
    reply = Reply("", "Yes, if it", status="truncated", watched=(("yes", 0.8),))
    assert parse_verdict(reply, direct=False).status == "truncated"
    assert (parse_verdict(reply, direct=True).answer, parse_verdict(reply, direct=True).confidence) == ("yes", 0.8)


@pytest.mark.parametrize(
    ("asked", "kind"),
    [
        (make_question("Did they marry after they moved?"), "relation"),
        (make_question("What did they do after the trial?", "they wept"), "event"),
        (make_question("How long has it stood?", "a year"), "duration"),
        (make_question("Did it rain every month?"), "frequency"),
        (make_question("Is she still in town?"), "stationarity"),
        (make_question("When did he die?", "40 years later"), "time"),
    ],
)
def test_each_kind_of_counterfactual_has_demonstrations_in_the_questions_form(asked, kind):
    assert classify_question(asked) == kind
    for shown in select_demonstrations(asked, 3):
        assert (shown.original.question.candidate is None) == (asked.candidate is None)
        assert shown.original.text != shown.counterfactual.text and shown.original.answer != shown.counterfactual.answer
    assert len({shown.passage for shown in select_demonstrations(asked, 12)}) == 12


@pytest.mark.parametrize(
    "sentences",
    [
        ["The dam burst on Jan. 5 at 3 p.m. near St. Louis.", "Ms. Reed fled."],
        ["Its debt-to-G.D.P. ratio rose.", "Nobody\nnoticed."],
        ["A title", "雨が降った。", "川が溢れた。"],
    ],
)
def test_abbreviations_do_not_end_a_sentence(sentences):
    text = (" " if sentences[0].endswith(".") else "\n\n").join(sentences)
    assert [text[start:end] for start, end in split_sentences(text)] == sentences
