"""What `get_workspace` does when no workspace exists. The command line sets this without importing the database."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from enum import Enum, auto


class IfAbsent(Enum):
    """The policy for a workspace that does not exist."""

    CREATE = auto()
    USE_TEMPORARY = auto()
    """Use an empty, temporary database, and write nothing to the workspace directory."""
    FAIL = auto()


_policy_getters: list[Callable[[], IfAbsent]] = [lambda: IfAbsent.CREATE]


@contextmanager
def use_policy(get_current_policy: Callable[[], IfAbsent]) -> Iterator[None]:
    """Set the policy for all threads. It is evaluated lazily, after a command's arguments have been parsed."""
    _policy_getters.append(get_current_policy)
    try:
        yield
    finally:
        _policy_getters.pop()


def get_policy() -> IfAbsent:
    """Return the policy of the innermost `use_policy`, or `CREATE` if there is none."""
    return _policy_getters[-1]()
