"""The contents of the wheel and the sdist."""

import tarfile
import zipfile

import pytest

from tests.support.packaging import PACKAGE_DIRECTORIES, build_distribution, build_wheel_from_sdist, copy_checkout

IGNORED_FILES = (
    "node_modules/eslint/index.js",
    ".venv/pyvenv.cfg",
    ".mypy_cache/cache.json",
    ".ruff_cache/cache.json",
    ".pytest_cache/cache.json",
    ".hypothesis/cache.json",
    ".import_linter_cache/cache.json",
    "backend/__pycache__/errors.pyc",
)


def add_ignored_files(checkout):
    for name in IGNORED_FILES:
        (checkout / name).parent.mkdir(parents=True, exist_ok=True)
        (checkout / name).touch()


@pytest.mark.parametrize("symlinks", [True, False])
@pytest.mark.parametrize("from_sdist", [False, True])
def test_wheel_contains_exactly_the_package_files(tmp_path, from_sdist, symlinks):
    checkout = copy_checkout(tmp_path / "checkout", symlinks=symlinks)
    expected = ["app.py", "py.typed", "__init__.py", "__main__.py"] + [
        path.relative_to(checkout).as_posix()
        for directory in (*PACKAGE_DIRECTORIES, ".streamlit")
        for path in (checkout / directory).rglob("*")
        if path.is_file()
    ]
    add_ignored_files(checkout)
    if from_sdist:
        wheel_path = build_wheel_from_sdist(checkout, tmp_path)
    else:
        wheel_path = build_distribution(checkout, "wheel", tmp_path / "wheel")
    with zipfile.ZipFile(wheel_path) as wheel:
        names = [name for name in wheel.namelist() if ".dist-info/" not in name]
    assert sorted(names) == sorted(f"whenwhy/{name}" for name in expected)


def test_sdist_excludes_symbolic_links_caches_and_node_modules(tmp_path):
    add_ignored_files(checkout := copy_checkout(tmp_path / "checkout"))
    with tarfile.open(build_distribution(checkout, "sdist", tmp_path / "sdist")) as sdist:
        assert all(member.isfile() for member in sdist)
        names = {name.partition("/")[2] for name in sdist.getnames()}
    assert "backend/errors.py" in names and names.isdisjoint(IGNORED_FILES)
    import_root_names = {name.removeprefix("whenwhy/") for name in names if name.startswith("whenwhy/")}
    assert import_root_names == {"__init__.py", "__main__.py", "py.typed"}
