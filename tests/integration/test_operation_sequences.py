"""Random sequences of ordinary operations never lose submitted work or a reference, and never change a run."""

import json
import shutil
from contextlib import suppress
from itertools import count, pairwise, permutations

from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, initialize, invariant, rule, run_state_machine_as_test

from tests.support.helpers import EditorClient
from tests.support.samples import format_links, make_document, make_link_dicts
from whenwhy.backend.errors import UserError
from whenwhy.backend.workspace.datasets import browsing
from whenwhy.backend.workspace.datasets.exporting import export_file
from whenwhy.backend.workspace.datasets.import_log import undo_last_import
from whenwhy.backend.workspace.documents import find_document, get_dataset_sizes
from whenwhy.backend.workspace.runs import managing, runs
from whenwhy.backend.workspace.workspace import Workspace, get_workspace

DOCUMENT_IDS = st.sampled_from("wxyz")
RUN_NAMES = st.sampled_from(["first", "second", "third"])
ORDERS = st.sampled_from([" ".join(f"{a}>{b}" for a, b in pairwise(order)) for order in permutations("abc")])


def read_orders(workspace, source):
    """Return each document's order in `source`, as a sorted list of links."""
    exported = export_file(workspace, "d", source=source, warn=lambda _: None).data
    lines = map(json.loads, exported.splitlines())
    return {line["id"]: sorted(format_links(line["labels"]["temporal"]).split()) for line in lines}


class WorkspaceMachine(RuleBasedStateMachine):
    """Applies operations, user errors included, to a workspace and to a model of its expected contents."""

    def __init__(self, cli, directory, monkeypatch):
        super().__init__()
        monkeypatch.setenv("WHENWHY_HOME", str(directory / "workspace"))
        directory.mkdir()
        self.cli, self.directory, self.workspace = cli, directory, get_workspace()
        self.reference_stack = [{}]
        self.submitted, self.requests, self.path_indexes = {}, {}, count()

    def make_path(self):
        return self.directory / f"{next(self.path_indexes)}.jsonl"

    @initialize()
    def import_base(self):
        self.import_reference({"w": "a>b b>c", "x": "c>b b>a"})

    @rule(orders=st.dictionaries(DOCUMENT_IDS, ORDERS, min_size=1, max_size=3))
    def import_reference(self, orders):
        path = self.make_path()
        path.write_text("".join(json.dumps(make_document(name, order, "abc")) + "\n" for name, order in orders.items()))
        self.cli("import", path, "--dataset", "d")
        expected = self.reference_stack[-1] | {name: sorted(order.split()) for name, order in orders.items()}
        if expected != self.reference_stack[-1]:
            self.reference_stack.append(expected)

    @rule()
    def undo_import(self):
        if len(self.reference_stack) > 2:
            with suppress(UserError):  # later work depends on it
                undo_last_import(self.workspace, "d")
                self.reference_stack.pop()

    @rule(name=RUN_NAMES, seed=st.integers(0, 2), selection=st.sampled_from([None, "limit", "sample"]))
    def start_or_resume_run(self, name, seed, selection):
        arguments = ["run", "order/random", "--dataset", "d", "--name", name]
        if run := self.find_run(name):
            if run.predictions and seed != run.settings.seed:
                self.cli(*arguments, "--seed", seed, fails="was started with")
            self.cli(*arguments)
        else:
            self.cli(*arguments, "--seed", seed, *([f"--{selection}", 1] if selection else []))
            run = self.find_run(name)
            self.requests[run.id] = (run.settings, run.limit, run.sample_size)

    def find_run(self, name):
        return next((run for run in runs.list_runs(self.workspace) if run.name == name), None)

    @rule(name=RUN_NAMES, new_name=RUN_NAMES)
    def rename_run(self, name, new_name):
        with suppress(UserError):  # there is no such run, or the name is taken
            managing.rename_run(self.workspace, name, new_name)

    @rule()
    def rename_dataset(self):
        browsing.rename_dataset(self.workspace, "d", "renamed")
        browsing.rename_dataset(self.workspace, "renamed", "d")

    @rule(name=RUN_NAMES)
    def delete_run(self, name):
        if run := self.find_run(name):
            managing.delete_run(self.workspace, run.id)
            del self.requests[run.id]

    @rule(name=DOCUMENT_IDS, order=ORDERS, run_name=RUN_NAMES)
    def submit_order(self, name, order, run_name):
        if name not in self.reference_stack[-1]:
            return
        editor = EditorClient(self.workspace, name, run=run_name if self.find_run(run_name) else None)
        displayed = [link.to_dict() for link in editor.state.labels.temporal or ()]
        assert editor.send_edit(remove={"temporal": displayed}, add={"temporal": make_link_dicts(order)}) is None
        assert editor.submit_labels() is None
        self.submitted[name] = sorted(order.split())

    @rule(name=DOCUMENT_IDS, order=ORDERS)
    def confirm_deletion_that_predates_a_submission(self, name, order):
        if name in self.reference_stack[-1]:
            confirmed_counts = browsing.count_dataset_rows(self.workspace, "d")
            key = find_document(self.workspace, "d", name).key
            confirmed_document_counts = browsing.count_document_rows(self.workspace, key)
            self.submit_order(name, order, "first")
            with suppress(UserError):
                browsing.delete_document(self.workspace, key, confirmed_document_counts)
            with suppress(UserError):
                browsing.delete_dataset(self.workspace, "d", confirmed_counts)

    @rule(name=RUN_NAMES)
    def export_run_and_import_it_as_reference(self, name):
        if (run := self.find_run(name)) and run.predictions:
            path = self.make_path()
            self.cli("export", "--dataset", "d", "--labels", f"run:{name}", "-o", path)
            self.cli("import", path, "--dataset", "d", fails="run:")

    @rule()
    def export_over_the_database(self):
        self.cli("export", "--dataset", "d", "-o", self.workspace.db.path, "--force", fails="workspace")

    @rule()
    def back_up_and_open_the_copy(self):
        path = self.make_path().with_suffix("")
        self.cli("backup", path)
        copy = Workspace(path)
        self.check_workspace(copy)
        copy.db.engine.dispose()

    @invariant()
    def check_current_workspace(self):
        self.check_workspace(self.workspace)

    def check_workspace(self, workspace):
        references = self.reference_stack[-1]
        assert get_dataset_sizes(workspace) == {"d": len(references)}
        assert read_orders(workspace, "reference") == references
        assert read_orders(workspace, "gold") == references | self.submitted
        stored_runs = runs.list_runs(workspace)
        assert {run.id: (run.settings, run.limit, run.sample_size) for run in stored_runs} == self.requests
        assert all(run.predictions <= 1 for run in stored_runs if run.limit or run.sample_size)

    def teardown(self):
        self.workspace.db.engine.dispose()
        shutil.rmtree(self.directory)


def test_operation_sequences_lose_nothing(cli, tmp_path, monkeypatch):
    indexes = count()
    run_state_machine_as_test(
        lambda: WorkspaceMachine(cli, tmp_path / str(next(indexes)), monkeypatch),
        settings=settings(max_examples=12, stateful_step_count=30),
    )
