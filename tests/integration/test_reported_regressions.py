"""Bugs that users of other annotation tools have reported, and that no single-feature test covers."""

from contextlib import contextmanager

from sqlalchemy import event

from tests.support.helpers import make_files
from tests.support.samples import format_links, make_document, make_link_dicts
from whenwhy.backend.temporal.graph import TemporalGraph
from whenwhy.backend.workspace.annotation.edit_log import save_edits
from whenwhy.backend.workspace.annotation.editor_state import load_editor_state
from whenwhy.backend.workspace.datasets.browsing import browse_documents
from whenwhy.backend.workspace.datasets.importing import ImportOptions, import_files, preview_import
from whenwhy.backend.workspace.documents import find_document


def test_running_a_model_over_a_dataset_leaves_its_corrections_untouched(cli, import_documents, workspace):
    import_documents(make_document("x", "a>b b>c"), make_document("y", "a>b b>c"))
    change = {"id": "1", "action": "unlink", "remove": {"temporal": make_link_dicts("b>c")}}
    submit = {"id": "2", "revision": "1", "action": "submit", "covers": ["temporal"]}
    keys = [find_document(workspace, "d", name).key for name in "xy"]
    assert not save_edits(workspace, keys[0], "ann", [change, submit])
    assert not save_edits(workspace, keys[1], "ann", [change | {"id": "3"}])

    def export_sources():
        return [cli("export", "--dataset", "d", "--labels", source).lines for source in ("gold", "annotator:ann")]

    before = export_sources()
    cli("run", "order/random", "--dataset", "d", "--name", "r")
    assert export_sources() == before and format_links(before[0][0]["labels"]["temporal"]) == "a>b"
    submitted, edited = (load_editor_state(workspace, key, "ann", "r").labels for key in keys)
    assert format_links(submitted.temporal) == "a>b"
    assert TemporalGraph.from_labels(edited).get_relation("b", "c") == "unordered"


@contextmanager
def count_database_work(workspace):
    """Count the rows that reach Python, and SQLite's virtual machine steps in hundreds."""
    counts = {"rows": 0, "steps": 0}

    def increment_count(counter, result=None):
        counts[counter] += 1
        return result

    def install_counters(connection, *_):
        connection.set_progress_handler(lambda: increment_count("steps"), 100)
        connection.row_factory = lambda _, row: increment_count("rows", row)

    event.listen(workspace.db.engine, "checkout", install_counters)
    yield counts
    event.remove(workspace.db.engine, "checkout", install_counters)
    workspace.db.engine.dispose()


def test_a_large_dataset_is_filtered_in_the_database_and_added_to_through_its_index(workspace):
    measurements = []
    for size in (100, 2000):
        lines = [make_document(f"x{n}", "a>b") for n in range(size)]
        import_files(workspace, make_files(*lines), ImportOptions("d"))
        with count_database_work(workspace) as browse_counts:
            assert browse_documents(workspace, "d", search="about", only="Not worked on").matches == size
        with count_database_work(workspace) as import_counts:
            preview_import(workspace, make_files(*lines[:20]), ImportOptions("d"))
        measurements.append((browse_counts["rows"], import_counts["steps"]))
    (rows, steps), (more_rows, more_steps) = measurements
    assert rows == more_rows > 0 and 0 < more_steps < 2 * steps
