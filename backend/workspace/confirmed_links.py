"""The allowlist of access links: a file beside the database that no backup contains.

A link works only if both the database and this file have its digest, so restoring a database cannot undo a revocation.
"""

import json
from pathlib import Path

from whenwhy.backend import atomic
from whenwhy.backend.workspace.storage import FILE_MODE, translate_write_errors
from whenwhy.db.connection import Database

FILE_NAME = "confirmed-links.json"
_LAST_REVISION_WITHOUT_ALLOWLIST = "0005"


def has_allowlist(home: Path) -> bool:
    """Return whether the workspace at `home` has an allowlist file."""
    return (home / FILE_NAME).exists()


def read_digests(home: Path) -> dict[str, str]:
    """Return the confirmed digests by user name. A missing or malformed file confirms none."""
    with translate_write_errors(home / FILE_NAME):
        try:
            digests = json.loads((home / FILE_NAME).read_bytes())
        except (FileNotFoundError, ValueError):
            return {}
    return digests if isinstance(digests, dict) else {}


def update_digests(home: Path, changes: dict[str, str | None]) -> None:
    """Set each user's confirmed digest, or remove it for None. The caller must hold the database's write lock."""
    digests = {name: digest for name, digest in {**read_digests(home), **changes}.items() if digest}
    with translate_write_errors(home / FILE_NAME):
        atomic.write_file(home / FILE_NAME, json.dumps(digests), mode=FILE_MODE)


def confirm_before_upgrade(db: Database) -> None:
    """Confirm the links of a database that predates the allowlist, unless the database is a backup."""
    home = db.path.parent
    if has_allowlist(home) or (db.get_revision() or "") > _LAST_REVISION_WITHOUT_ALLOWLIST or db.is_backup():
        return
    has_users = db.query("SELECT 1 FROM sqlite_master WHERE name = 'users'")
    if has_users and (rows := db.query("SELECT name, digest FROM users")):
        update_digests(home, dict(rows))
