"""Builds distributions from a copy of the checkout, and installs them in virtual environments."""

import shutil
import subprocess
import sys
import sysconfig
import tarfile
import zipfile
from pathlib import Path

ROOT = Path(__file__).parents[2]
PACKAGE_DIRECTORIES = ("backend", "components", "db", "pages")
_SOURCE_DIRECTORIES = (*PACKAGE_DIRECTORIES, "whenwhy", ".streamlit")
_SOURCE_FILES = ("app.py", "pyproject.toml", "README.md", "LICENSE", ".gitignore")


def copy_checkout(target, *, symlinks=True):
    """Copy the sources to `target`. Without `symlinks`, each link becomes a text file, as Git makes it on Windows."""
    for name in _SOURCE_DIRECTORIES:
        shutil.copytree(ROOT / name, target / name, symlinks=True, ignore=shutil.ignore_patterns("__pycache__"))
    for name in _SOURCE_FILES:
        shutil.copy(ROOT / name, target)
    if not symlinks:
        for name in PACKAGE_DIRECTORIES:
            (target / "whenwhy" / name).unlink(missing_ok=True)
            (target / "whenwhy" / name).write_text(f"../{name}")
    return target


def build_distribution(source_directory, kind, output_directory):
    """Build the `kind` (`wheel` or `sdist`) of `source_directory` in the new `output_directory`. Return its path."""
    command = [sys.executable, "-m", "hatchling", "build", "-t", kind, "-d", output_directory]
    subprocess.run(command, cwd=source_directory, check=True)
    [path] = output_directory.iterdir()
    return path


def build_wheel_from_sdist(source_directory, output_directory):
    """Build the sdist of `source_directory`, and return the path of the wheel that is built from it."""
    with tarfile.open(build_distribution(source_directory, "sdist", output_directory / "sdist")) as sdist:
        sdist.extraction_filter = getattr(tarfile, "data_filter", None)  # Python 3.11.4 added the filters
        sdist.extractall(output_directory / "extracted")
    [extracted_directory] = (output_directory / "extracted").iterdir()
    return build_distribution(extracted_directory, "wheel", output_directory / "wheel")


def create_environment(directory, distribution):
    """Create a virtual environment with `distribution` and the current dependencies, and return its interpreter.

    `distribution` is a wheel, or a checkout to install in editable mode. The current checkout is not importable.
    """
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", directory], check=True)
    site_packages = next(directory.glob("lib/*/site-packages"))
    search_paths = [sysconfig.get_path("purelib")]
    if distribution.is_dir():
        search_paths.insert(0, str(distribution))
    else:
        with zipfile.ZipFile(distribution) as wheel:
            assert {name.split("/")[0].split("-")[0] for name in wheel.namelist()} == {"whenwhy"}
            wheel.extractall(site_packages)
    (site_packages / "libraries.pth").write_text("\n".join(search_paths))
    return directory / "bin" / "python"
