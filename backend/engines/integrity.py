"""Completeness checks and content hashes for model files. Nothing here imports torch or huggingface_hub."""

import hashlib
import json
import zipfile
from collections.abc import Sequence
from functools import lru_cache
from pathlib import Path

WEIGHT_PATTERNS = ("model*.safetensors", "pytorch_model*.bin")
_TOKENIZER_PATTERNS = ("tokenizer.json", "*.model", "vocab.json", "vocab.txt")

_LENGTH_BYTES = 8
"""A safetensors file starts with its JSON header's length, as a little-endian integer."""
_MAX_HEADER_BYTES = 100_000_000
_FINGERPRINT_LENGTH = 12


def is_intact(path: Path) -> bool:
    """Return whether a safetensors, torch or JSON file is readable and has its full length."""
    try:
        size = path.stat().st_size
        if path.suffix == ".json":
            json.loads(path.read_bytes())
            return True
        with path.open("rb") as stream:
            prefix = stream.read(_LENGTH_BYTES)
            if path.suffix != ".safetensors":
                # torch writes a zip archive, whose directory is at its end. Its older pickle format has no length.
                return zipfile.is_zipfile(stream) if prefix.startswith(b"PK") else size > _LENGTH_BYTES
            header_length = int.from_bytes(prefix, "little")
            if header_length > min(size, _MAX_HEADER_BYTES):
                return False
            header = json.loads(stream.read(header_length))
        end_offsets = (tensor["data_offsets"][1] for name, tensor in header.items() if name != "__metadata__")
        return bool(size == _LENGTH_BYTES + header_length + max(end_offsets, default=0))
    except (OSError, ValueError, LookupError, TypeError, AttributeError):
        return False


def fingerprint_files(paths: Sequence[Path]) -> str:
    """Return a hash of the files' contents. A process reads a file again only after its `stat` has changed."""
    digests = []
    for path in paths:
        stat = path.stat()
        digests.append(_hash_file(path, (stat.st_ino, stat.st_size, stat.st_mtime_ns, stat.st_ctime_ns)))
    digest = digests[0] if len(digests) == 1 else hashlib.sha256("".join(digests).encode()).hexdigest()
    return digest[:_FINGERPRINT_LENGTH]


@lru_cache(maxsize=1024)
def _hash_file(path: Path, _cache_key: tuple[int, ...]) -> str:
    with path.open("rb") as stream:
        return hashlib.file_digest(stream, "sha256").hexdigest()


def is_complete(directory: Path) -> bool:
    """Return whether `directory` has an intact configuration, a tokenizer and every weight shard."""
    weights = list_weight_files(directory)
    if not (
        weights
        and (directory / "config.json").is_file()
        and any(any(directory.glob(pattern)) for pattern in _TOKENIZER_PATTERNS)
    ):
        return False
    if find_damaged_files(directory):
        return False
    index = next(directory.glob(f"*{weights[0].suffix}.index.json"), None)
    shards = set(json.loads(index.read_bytes())["weight_map"].values()) if index else set()
    return all((directory / shard).is_file() for shard in shards)


def list_weight_files(directory: Path) -> list[Path]:
    """Return the safetensors weights in `directory`, or else its PyTorch weights."""
    return next(filter(None, (sorted(directory.glob(pattern)) for pattern in WEIGHT_PATTERNS)), [])


def describe_directory_problem(directory: Path) -> str | None:
    """Describe why the model or adapter in `directory` cannot be loaded. Return None if it is intact."""
    if not directory.is_dir():
        return f"The folder {directory} is missing."
    if damaged := find_damaged_files(directory):
        return f"The file {damaged[0]} is incomplete, so the model could not be loaded."
    if (directory / "adapter_config.json").is_file():
        return None if any(directory.glob("adapter_model.*")) else f"The folder {directory} has no adapter weights."
    if not is_complete(directory):
        return f"The folder {directory} needs config.json, weights and a tokenizer to be a model."
    return None


def find_damaged_files(directory: Path) -> list[Path]:
    """Return the weights and configuration files in `directory` that are truncated or unreadable."""
    patterns = ("adapter_model.*", "config.json", "adapter_config.json", "*.index.json")
    paths = [*list_weight_files(directory), *(path for pattern in patterns for path in directory.glob(pattern))]
    return [path for path in paths if not is_intact(path)]
