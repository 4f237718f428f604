"""The commands that import, export and back up data."""

import sys
from pathlib import Path
from typing import Annotated

import typer

from whenwhy.backend.cli import output
from whenwhy.backend.cli.shared import SOURCES, DatasetOption, LimitOption, WorkspaceOption, parse_key_values
from whenwhy.backend.errors import format_count

commands = typer.Typer()


@commands.command("import")
def import_dataset(
    paths: Annotated[list[Path], typer.Argument(metavar="PATH...", help="Files, folders or zips.")],
    dataset: DatasetOption,
    format_name: Annotated[
        str | None, typer.Option("--format", metavar="F", help="[default: recognised from the file]")
    ] = None,
    source: Annotated[str, typer.Option("--as", metavar="SOURCE", help=SOURCES)] = "reference",
    limit: LimitOption = None,
    columns: Annotated[
        list[str] | None,
        typer.Option("--column", metavar="ROLE=NAME", help="Which column of a table has a role, such as text=Body."),
    ] = None,
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Check and report, but store nothing.")] = False,
    add_documents: Annotated[
        bool, typer.Option("--add-documents", help="With --as run:NAME, add the documents whose id the dataset lacks.")
    ] = False,
    _: WorkspaceOption = None,
) -> None:
    """Bring in documents and labels. Nothing is stored unless all of it can be."""
    from whenwhy.backend.workspace.datasets.importing import ImportOptions, import_files
    from whenwhy.backend.workspace.workspace import get_workspace

    roles = {role.lower(): name for role, name in parse_key_values(columns, "--column", "ROLE=NAME").items()}
    options = ImportOptions(dataset, source, format_name, roles, limit, add_documents)
    with output.show_progress() as update_progress:

        def report_progress(_: int, bytes_read: int, total_bytes: int) -> None:
            if sys.stderr.isatty():
                from whenwhy.backend.workspace.job_queue import Progress

                update_progress(Progress(message="Reading", done=bytes_read, total=total_bytes, unit="B"))

        plan = import_files(
            get_workspace(), paths, options, dry_run=dry_run, watch=report_progress, warn=output.print_note
        )
    for note in plan.notes:
        output.print_note(note)
    label_summary = format_count(plan.new_labels, f"new {source} label set")
    output.print_result(
        f"{'Would read' if dry_run else 'Read'} {format_count(len(plan.entries), 'record')} into '{dataset}': "
        f"{format_count(len(plan.new_documents), 'new document')}, and {label_summary}."
    )


@commands.command("undo-import")
def undo_import(dataset: DatasetOption, _: WorkspaceOption = None) -> None:
    """Undo a dataset's last import, unless later work depends on it. Repeat it to undo the one before."""
    from whenwhy.backend.workspace.datasets.import_log import undo_last_import
    from whenwhy.backend.workspace.workspace import get_workspace

    summary = undo_last_import(get_workspace(), dataset)
    output.print_result(f"Undid {summary.description}. Removed {', '.join(summary.changes)}.")


@commands.command("export")
def export_dataset(
    dataset: DatasetOption,
    labels: Annotated[str, typer.Option(metavar="SOURCE", help=SOURCES)] = "gold",
    format_name: Annotated[
        str,
        typer.Option(
            "--format", metavar="F", help="Such as jsonl, csv, xlsx, brat, timeml, label-studio, graphml, svg or html."
        ),
    ] = "jsonl",
    document: Annotated[str | None, typer.Option(metavar="ID", help="Only this document.")] = None,
    path: Annotated[
        Path | None, typer.Option("-o", "--output", metavar="PATH", help="[default: standard output]")
    ] = None,
    force: Annotated[
        bool, typer.Option("--force", help="Replace a file that differs, or write into a directory that is not empty.")
    ] = False,
    _: WorkspaceOption = None,
) -> None:
    """Write a dataset with one source's labels."""
    from whenwhy.backend.workspace.datasets.exporting import export_file
    from whenwhy.backend.workspace.workspace import get_workspace

    export = export_file(
        get_workspace(), dataset, source=labels, format_name=format_name, document=document, warn=output.print_note
    )
    output.save_export(export, path, force=force)


@commands.command("backup")
def back_up_workspace(
    path: Annotated[
        Path | None,
        typer.Argument(metavar="[FOLDER]", help="A new folder. [default: a dated one in the workspace's backups]"),
    ] = None,
    _: WorkspaceOption = None,
) -> None:
    """Copy the workspace, even while the app is running. Open the copy with --workspace."""
    from whenwhy.backend.workspace.backup import create_backup
    from whenwhy.backend.workspace.workspace import get_workspace

    output.print_result(str(create_backup(get_workspace(), path)))
