"""Who may use a workspace. Each user has a personal link, of which only a hash is stored.

Given a scratch copy, every function here reads and writes the real workspace.
"""

import hashlib
import os
import secrets
from collections.abc import Sequence
from dataclasses import dataclass

from sqlmodel import Session, col, select

from whenwhy.backend.errors import UserError, make_unknown_name_error
from whenwhy.backend.workspace import confirmed_links
from whenwhy.backend.workspace.workspace import Workspace, get_real_workspace, get_workspace, validate_name
from whenwhy.db.tables.users import UserRow

OWNER_NAME = "me"
_LINKS_VARIABLE = "WHENWHY_LINKS"
_owner_digests: set[str] = set()
"""The digests of the owner's keys, which are valid only in this process."""
_single_use_digests: set[str] = set()


@dataclass(frozen=True)
class User:
    """An annotator or a curator."""

    name: str
    curator: bool
    digest: str | None = None
    """The hash of the user's access key. None if the link is revoked, or if no login is required."""
    confirmed: bool = True
    """False for a link that came from a backup, and does not work until a curator confirms it."""


def require_links(workspace: Workspace) -> str:
    """Make this process ask everyone for a link, and return a line that says so."""
    if not any(user.curator and user.digest and user.confirmed for user in list_users(workspace)):
        raise UserError(
            "Serving to other machines needs personal access links, and no curator has one yet. "
            "Run: whenwhy users add NAME --curator, or after restoring a backup: whenwhy users confirm NAME"
        )
    os.environ[_LINKS_VARIABLE] = "required"
    return "Only people with an access link can come in. See `whenwhy users --help`."


def are_links_required() -> bool:
    """Return whether visitors need a link: the server is shared, or the workspace has ever had a link."""
    if os.environ.get(_LINKS_VARIABLE):
        return True
    workspace = get_real_workspace(get_workspace())
    if confirmed_links.has_allowlist(workspace.home):
        return True
    with workspace.db.read() as session:
        return session.exec(select(UserRow.name).limit(1)).first() is not None


def _hash_key(key: str) -> str:
    """Return the SHA-256 digest of `key`. A key is 256 random bits, so it needs no slow hash."""
    return hashlib.sha256(key.encode(errors="replace")).hexdigest()


def create_owner_key(*, single_use: bool = False) -> str:
    """Return a key for the curator `OWNER_NAME`, valid until this process ends or `exchange_key` consumes it."""
    key = secrets.token_urlsafe()
    _owner_digests.add(_hash_key(key))
    if single_use:
        _single_use_digests.add(_hash_key(key))
    return key


def is_owner_key(key: str) -> bool:
    """Return whether `key` is a valid key from `create_owner_key`."""
    return _hash_key(key) in _owner_digests


def exchange_key(key: str) -> str:
    """Return the key to store in a cookie: `key` itself, or a replacement that invalidates a single-use key."""
    if _hash_key(key) not in _single_use_digests:
        return key
    _owner_digests.discard(_hash_key(key))
    return create_owner_key()


def _get_row(session: Session, name: str) -> UserRow:
    row = session.exec(select(UserRow).where(UserRow.name == name)).first()
    if not row:
        raise make_unknown_name_error("user", name, session.exec(select(UserRow.name)))
    return row


def _to_user(row: UserRow, confirmed_digests: dict[str, str]) -> User:
    return User(row.name, row.curator, row.digest, confirmed=confirmed_digests.get(row.name) == row.digest)


def add_user(workspace: Workspace, name: str, *, curator: bool) -> str:
    """Return a new access key for `name`. It replaces a revoked or unconfirmed key, and the user's work is kept."""
    if name == OWNER_NAME and not curator:
        raise UserError(f"'{OWNER_NAME}' is the workspace's owner. Choose another name, or add --curator.")
    workspace, key = get_real_workspace(workspace), secrets.token_urlsafe()
    with workspace.db.write() as session:
        row = session.exec(select(UserRow).where(UserRow.name == name)).first()
        if row and row.digest and _to_user(row, confirmed_links.read_digests(workspace.home)).confirmed:
            raise UserError(f"'{name}' already has a link. To replace it, first run: whenwhy users revoke NAME")
        row = row or UserRow(name=validate_name("A user's", name), curator=curator, digest=None)
        row.curator, row.digest = curator, _hash_key(key)
        session.add(row)
        confirmed_links.update_digests(workspace.home, {name: row.digest})
    return key


def revoke_link(workspace: Workspace, name: str) -> None:
    """Invalidate the access link of the user `name`."""
    workspace = get_real_workspace(workspace)
    with workspace.db.write() as session:
        _get_row(session, name).digest = None
        confirmed_links.update_digests(workspace.home, {name: None})


def confirm_links(workspace: Workspace, names: Sequence[str]) -> None:
    """Activate the links that `names` had when the restored backup was made: all of them, or none on an error."""
    workspace = get_real_workspace(workspace)
    with workspace.db.write() as session:
        digests = {name: _get_row(session, name).digest for name in names}
        if revoked_names := [name for name, digest in digests.items() if not digest]:
            raise UserError(f"The link of '{revoked_names[0]}' is revoked. For a new one, run: whenwhy users add NAME")
        confirmed_links.update_digests(workspace.home, digests)


def list_users(workspace: Workspace) -> list[User]:
    """Return every user who has or had a link, sorted by name."""
    workspace = get_real_workspace(workspace)
    confirmed_digests = confirmed_links.read_digests(workspace.home)
    with workspace.db.read() as session:
        return [_to_user(row, confirmed_digests) for row in session.exec(select(UserRow).order_by(col(UserRow.name)))]


def find_user_by_digest(workspace: Workspace, digest: str) -> User | None:
    """Return the user whose link has this `digest`, unless the link is revoked or unconfirmed."""
    if digest in _owner_digests:
        return User(OWNER_NAME, curator=True, digest=digest)
    workspace = get_real_workspace(workspace)
    with workspace.db.read() as session:
        row = session.exec(select(UserRow).where(UserRow.digest == digest)).first()
        user = _to_user(row, confirmed_links.read_digests(workspace.home)) if row else None
    return user if user and user.confirmed else None


def find_user_by_key(workspace: Workspace, key: str) -> User | None:
    """Return the user whose link has this `key`, unless the link is revoked or unconfirmed."""
    return find_user_by_digest(workspace, _hash_key(key))
