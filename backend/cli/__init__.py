"""The command line. Commands import what they need when they run, so that each starts quickly."""

import os
import sys
import time
from pathlib import Path
from typing import Annotated, Literal

import typer

from whenwhy.backend.cli import data, output, presenting, runs, scoring, team, training
from whenwhy.backend.cli.shared import (
    COMMAND_CONTEXT,
    Host,
    JsonOption,
    NoBrowser,
    Port,
    PublicHost,
    Scratch,
    Warm,
    WorkspaceOption,
)
from whenwhy.backend.environment import configure_environment
from whenwhy.backend.errors import UserError
from whenwhy.backend.workspace.creation import IfAbsent, use_policy

_WORKER_START_DELAY_SECONDS = 3
_CREATING_COMMANDS = {"", "serve", "import", "prompts", "users add"}
"""The only commands that may create a workspace. The empty name is `whenwhy` alone."""
_COMMANDS_WITHOUT_WORKSPACE = {"list", "doctor", "download"}
"""These, and a dry run of a creating command, work before a workspace exists. All others need one."""
_COMMANDS_IGNORING_WORKSPACE = {"gallery"}

app = typer.Typer(
    add_completion=False,
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"]},
    help="See what a language model believes about events, and correct it. With no command, opens the app.",
)


def _get_creation_policy(root_context: typer.Context) -> IfAbsent:
    """Return what the running command does if there is no workspace."""
    context = root_context.meta[COMMAND_CONTEXT]
    command = context.command_path.removeprefix(root_context.command_path).strip() or root_context.invoked_subcommand
    if (command or "") in _CREATING_COMMANDS:
        return IfAbsent.USE_TEMPORARY if context.params.get("dry_run") else IfAbsent.CREATE
    return IfAbsent.USE_TEMPORARY if command in _COMMANDS_WITHOUT_WORKSPACE else IfAbsent.FAIL


def _forward_root_options(context: typer.Context) -> None:
    """Apply the options that precede a command to that command, or refuse them."""
    command, serve_defaults = context.invoked_subcommand, {}
    for option in context.command.params:
        source = context.get_parameter_source(option.name or "")
        if not source or source.name != "COMMANDLINE":
            continue
        flag = option.opts[0]
        if flag == "--workspace" and command not in _COMMANDS_IGNORING_WORKSPACE:
            continue  # its callback has applied it
        if command != "serve":
            raise UserError(f"{flag} does not apply to `{command}`. See `whenwhy {command} --help`.")
        serve_defaults[option.name] = context.params[option.name or ""]
    context.default_map = {"serve": serve_defaults}


@app.callback(invoke_without_command=True)
def _handle_root_options(
    context: typer.Context,
    port: Port = None,
    host: Host = "127.0.0.1",
    no_browser: NoBrowser = False,
    public_host: PublicHost = None,
    warm: Warm = False,
    scratch: Scratch = False,
    _: WorkspaceOption = None,
) -> None:
    """Set the workspace creation policy, and serve the app if there is no command."""
    context.with_resource(use_policy(lambda: _get_creation_policy(context)))
    if context.invoked_subcommand is None:
        serve_app(port, host, no_browser, public_host, warm=warm, scratch=scratch)
    else:
        _forward_root_options(context)


@app.command("serve")
def serve_app(
    port: Port = None,
    host: Host = "127.0.0.1",
    no_browser: NoBrowser = False,
    public_host: PublicHost = None,
    warm: Warm = False,
    scratch: Scratch = False,
    _: WorkspaceOption = None,
) -> None:
    """Open the app."""
    from whenwhy.backend import server
    from whenwhy.backend.workspace.workspace import get_workspace

    output.print_note(f"Workspace: {get_workspace().home}")
    server.serve_app(
        host=host,
        port=port,
        public_host=public_host,
        browser=not no_browser,
        warm=warm,
        scratch=scratch,
        warn=output.print_note,
    )


for group in (data, runs, scoring, team, training, presenting):
    app.add_typer(group.commands)


@app.command("list")
def list_items(
    what: Literal["datasets", "runs", "methods", "models"], as_json: JsonOption = False, _: WorkspaceOption = None
) -> None:
    """List datasets, runs, methods or models."""
    from whenwhy.backend.cli.listings import print_listing

    if what in ("datasets", "runs"):
        from whenwhy.backend.workspace.workspace import get_workspace

        if get_workspace().is_temporary:
            output.print_note(f"There is no workspace at {get_workspace().home}.")
    print_listing(what, as_json=as_json)


@app.command("prompts")
def copy_prompts(
    folder: Annotated[Path | None, typer.Argument(help="[default: the workspace's prompts folder]")] = None,
    _: WorkspaceOption = None,
) -> None:
    """Copy the prompt templates out to edit. Files that are already there are kept."""
    from whenwhy.backend import atomic
    from whenwhy.backend.methods.templates import list_built_in_templates
    from whenwhy.backend.workspace.storage import restrict_to_owner
    from whenwhy.backend.workspace.workspace import get_workspace

    output_directory = folder or get_workspace().prompts
    for name, template in list_built_in_templates().items():
        path = output_directory / f"{name}.jinja"
        if not path.exists():
            path.parent.mkdir(parents=True, exist_ok=True)
            atomic.write_file(path, template.read_bytes())
        output.print_result(str(path))
    if not folder:
        restrict_to_owner(output_directory, recursive=True)


@app.command("worker", hidden=True)
def run_worker(_: WorkspaceOption = None) -> None:
    from whenwhy.backend.workspace import job_queue
    from whenwhy.backend.workspace.workspace import get_workspace

    # On two cores, importing torch at once would delay the first page. A queued job ends the delay.
    deadline = time.monotonic() + _WORKER_START_DELAY_SECONDS
    while time.monotonic() < deadline and not job_queue.has_queued_job(get_workspace()):
        time.sleep(0.05)
    from whenwhy.backend.jobs.worker import Worker

    Worker(get_workspace()).serve_forever()


def _check_arguments_are_text(arguments: list[str]) -> None:
    """Refuse undecodable bytes, which Python passes on as surrogates that can be neither stored nor printed."""
    for argument in arguments:
        try:
            argument.encode()
        except UnicodeEncodeError:
            escaped = os.fsencode(argument).decode(errors="backslashreplace")
            raise UserError(f"The argument '{escaped}' is not valid UTF-8. Retype it, or rename the file.") from None


def main() -> None:
    """Run the command in `sys.argv`. An expected error is printed as one line, with a non-zero exit status."""
    configure_environment()
    try:
        _check_arguments_are_text(sys.argv[1:])
        sys.exit(app(prog_name="whenwhy", standalone_mode=False))
    except UserError as error:
        output.print_note(f"Error: {error}")
        sys.exit(1)
    except typer.TyperException as error:
        output.print_note(f"Error: {' '.join(error.format_message().split())} (see --help)")
        sys.exit(2)
    except OSError as error:
        output.print_note(f"Error: {error.filename or 'The workspace'}: {error.strerror}.")
        sys.exit(1)
