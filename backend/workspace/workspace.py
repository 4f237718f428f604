"""A workspace: a directory with the database, the settings, and a user's own prompts and models."""

import os
import secrets
import shutil
import tomllib
from functools import cache, cached_property
from pathlib import Path
from tempfile import TemporaryDirectory

from filelock import FileLock
from platformdirs import user_data_path
from pydantic import ValidationError

from whenwhy.backend import atomic
from whenwhy.backend.config import Config
from whenwhy.backend.errors import UserError, format_validation_error
from whenwhy.backend.workspace import confirmed_links
from whenwhy.backend.workspace.creation import IfAbsent, get_policy
from whenwhy.backend.workspace.storage import (
    BACKUP_DIRECTORY,
    DIRECTORY_MODE,
    FILE_MODE,
    back_up_before_upgrade,
    find_latest_backup,
    make_storage_error,
    restrict_to_owner,
    translate_write_errors,
)
from whenwhy.db.connection import Database

HOME_VARIABLE = "WHENWHY_HOME"
ORIGIN_FILE = "scratch-origin"
"""In a scratch copy, the file that holds the path of the real workspace."""
_DATABASE_FILE = "whenwhy.db"
_WORKSPACE_ENTRIES = frozenset(
    {
        *(_DATABASE_FILE, "whenwhy.db-wal", "whenwhy.db-shm", "whenwhy.lock", "secret", "secret.lock"),
        *("config.toml", "worker.log", "vllm.log", "vllm.json", "engines.json", confirmed_links.FILE_NAME),
        *("models", "prompts", BACKUP_DIRECTORY),
    }
)
_ZERO_WIDTH_JOINERS = "\u200c\u200d"
_DEFAULT_CONFIG = """\
# WhenWhy's settings. Take the # off a line to change it.

# chat_model = "HuggingFaceTB/SmolLM2-1.7B-Instruct"  # a Hugging Face name or a folder; unset, it suits the hardware
# scorer_model = "google/flan-t5-large"               # for pairwise order, causes and paired scoring
# device = "auto"                                     # auto, cuda, mps or cpu
# batch_size = 8                                      # prompts at a time; unset, it suits the device
# int8 = false                                        # run T5 on a CPU in 8-bit integers; unset, large ones do

# [servers.lab]                                       # an OpenAI-compatible server; its models are named lab:MODEL
# url = "http://localhost:8000/v1"
# key_variable = "LAB_API_KEY"

# [vllm]
# tensor_parallel_size = 2
"""


def _had_database(home: Path) -> bool:
    """Return whether `home` holds what only a complete workspace or a backup leaves. A lone config.toml is neither."""
    database_path = home / _DATABASE_FILE
    is_emptied = database_path.is_file() and not database_path.stat().st_size
    if (home / "config.toml").is_file() and ((home / "models").is_dir() or is_emptied):
        return True
    return find_latest_backup(database_path) is not None


def _restrict_workspace(home: Path, *, recursive: bool) -> None:
    """Restrict the workspace's own entries to their owner, and `home` too unless it holds other files."""
    for name in _WORKSPACE_ENTRIES:
        restrict_to_owner(home / name, recursive=recursive)
    if all(path.name in _WORKSPACE_ENTRIES for path in home.iterdir()):
        restrict_to_owner(home)


def _prepare_upgrade(db: Database) -> None:
    """Back up `db`, and bring the workspace's other files up to date, before a migration runs."""
    home = db.path.parent
    for staging_directory in (home / BACKUP_DIRECTORY).glob(".unfinished-????????"):  # these names hold no process id
        shutil.rmtree(staging_directory, ignore_errors=True)
    back_up_before_upgrade(db)
    confirmed_links.confirm_before_upgrade(db)
    _restrict_workspace(home, recursive=True)


class Workspace:
    """An open workspace: its paths, database and settings."""

    def __init__(self, home: Path, *, temporary: bool = False) -> None:
        """Open or create the workspace at `home`. With `temporary`, use a throwaway database and create nothing."""
        self.home = home
        self.prompts = home / "prompts"
        self.models = home / "models"
        self.config_file = home / "config.toml"
        self.is_temporary = temporary
        if temporary:
            self._temporary_directory = TemporaryDirectory(prefix="whenwhy-", ignore_cleanup_errors=True)
            self.db = Database(
                Path(self._temporary_directory.name, _DATABASE_FILE), make_storage_error, _prepare_upgrade
            )
            return
        with translate_write_errors(home):
            had_database = _had_database(home)
            home.mkdir(mode=DIRECTORY_MODE, parents=True, exist_ok=True)
            self.db = Database(home / _DATABASE_FILE, make_storage_error, _prepare_upgrade, must_exist=had_database)
            if not had_database:
                _restrict_workspace(home, recursive=False)
            self.models.mkdir(mode=DIRECTORY_MODE, exist_ok=True)
            if not self.config_file.exists():
                self.replace_file(self.config_file, _DEFAULT_CONFIG)
            atomic.remove_orphaned_staging(home / BACKUP_DIRECTORY)

    @property
    def config(self) -> Config:
        """The settings, read from `config_file` at each access."""
        if self.is_temporary and not self.config_file.exists():
            return Config()
        try:
            return Config.model_validate(tomllib.loads(self.config_file.read_text(encoding="utf-8-sig")))
        except ValidationError as error:
            raise UserError(f"{self.config_file}: {format_validation_error(error, quote=False)}") from None
        except (OSError, ValueError) as error:
            raise UserError(f"{self.config_file}: {error}") from None

    def replace_file(self, path: Path, text: str) -> None:
        """Write `path` atomically, readable by its owner only."""
        with translate_write_errors(path):
            atomic.write_file(path, text, mode=FILE_MODE)

    @cached_property
    def secret(self) -> str:
        """The key that signs a page's tokens. It is stored, so that unsent edits are accepted after a restart."""
        path = self.home / "secret"
        # Without the lock, two processes might create one each.
        with translate_write_errors(path), FileLock(path.with_suffix(".lock"), mode=FILE_MODE):
            if not path.exists() or not path.stat().st_size:
                self.replace_file(path, secrets.token_urlsafe())
        return path.read_text(encoding="ascii")


_open_workspace = cache(Workspace)


def get_home() -> Path:
    """Return the workspace directory that the environment names, or the one in the user's data directory."""
    configured_path = os.environ.get(HOME_VARIABLE)
    return (
        Path(configured_path).expanduser().resolve() if configured_path else user_data_path("whenwhy", appauthor=False)
    )


def get_workspace() -> Workspace:
    """Open the workspace at `get_home()`. If there is none, follow the policy in `creation`."""
    home, policy = get_home(), get_policy()
    if policy is IfAbsent.CREATE or (home / _DATABASE_FILE).exists() or _had_database(home):
        return _open_workspace(home)
    if policy is IfAbsent.USE_TEMPORARY:
        return _open_workspace(home, temporary=True)
    raise UserError(
        f"There is no workspace at {home}: {_DATABASE_FILE} is missing. Check --workspace and ${HOME_VARIABLE}, "
        "or create a workspace with `whenwhy import` or `whenwhy serve`."
    )


def get_real_workspace(workspace: Workspace) -> Workspace:
    """Return the workspace that `workspace` is a scratch copy of, or else `workspace` itself."""
    origin_file = workspace.home / ORIGIN_FILE
    return _open_workspace(Path(origin_file.read_text(encoding="utf-8"))) if origin_file.exists() else workspace


def resolve_model_path(model: str) -> str:
    """Return `model` as an absolute path if it is a directory, so that it is valid in any working directory."""
    path = Path(model).expanduser()
    return str(path.resolve()) if path.is_dir() else model


def validate_name(kind: str, name: str) -> str:
    # Persian and Indic spelling needs the zero-width joiners, which `isprintable` rejects. No word starts with one.
    """Return `name` if it is valid, or raise a UserError that starts with `kind`, such as `A dataset's`."""
    visible = "".join(char for char in name if char not in _ZERO_WIDTH_JOINERS)
    is_printable = visible.isprintable() and visible == visible.strip()
    if not (0 < len(name) <= 100 and is_printable and name[0] not in _ZERO_WIDTH_JOINERS):
        raise UserError(f"{kind} name needs 1 to 100 printable characters, with no space at either end.")
    return name
