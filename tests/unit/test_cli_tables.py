"""Tables in the command line's output."""

from whenwhy.backend.cli.output import print_table


def test_cells_are_left_aligned_and_printed_verbatim(capsys):
    print_table([{"name": " [b]x", "value": "0.500", "n": 1}, {"name": "007", "value": None, "n": None}])
    assert capsys.readouterr().out.splitlines() == ["name   value  n", " [b]x  0.500  1", "007"]


def test_control_characters_are_escaped_before_alignment(capsys):
    print_table([{"a\tb": "\x1b[2J\n", "n": 1}, {"a\tb": "\x01", "n": 2}])
    assert capsys.readouterr().out.splitlines() == [r"a\tb       n", r"\x1b[2J\n  1", r"\x01       2"]


def test_no_rows_print_nothing(capsys):
    print_table([])
    assert capsys.readouterr().out == ""
