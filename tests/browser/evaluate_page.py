"""Helpers for the Evaluate page. Its tables are drawn on a canvas, with a DOM copy for screen readers."""

_ROW_HEIGHT = 35


def get_table(page, name):
    return page.get_by_test_id("stDataFrame").filter(has=page.get_by_label(f"Search: {name}", exact=True))


def read_rows(page, name):
    get_table(page, name).locator("td").first.wait_for(state="attached")
    return [
        row_locator.locator("td").all_text_contents() for row_locator in get_table(page, name).locator("tbody tr").all()
    ]


def click_row(page, name, row_index):
    """Point at the row, and return the function that clicks it."""
    get_table(page, name).locator("td").first.wait_for(state="attached")
    get_table(page, name).hover(position={"x": 50, "y": _ROW_HEIGHT * (row_index + 1.5)})
    return lambda: (page.mouse.down(), page.mouse.up())


def read_run_scores(page):
    return page.locator(".ww-table td:last-child").all_text_contents()
