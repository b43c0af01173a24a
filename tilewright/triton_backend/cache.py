"""Machine code on disk, in Triton's cache folder. A hit imports no xDSL."""

import contextlib
import functools
import hashlib
from pathlib import Path

from triton import knobs
from triton.runtime.cache import FileCacheManager, get_cache_manager

from tilewright.runtime.native.binary import Binary
from tilewright.runtime.native.host import host_key
from tilewright.triton_backend import BINARY_EXTENSION
from tilewright.version import VERSION

_BINARY_FILE = "kernel.native"
_DIGEST_BYTES = hashlib.sha256().digest_size


@functools.cache
def _source_digest() -> str:
    """Installs from git, and editable ones, differ without their version differing."""
    sources = sorted(Path(__file__).parents[1].rglob("*.py"))
    return hashlib.sha256(b"".join(source.read_bytes() for source in sources)).hexdigest()


def compiler_key() -> str:
    """All that decides the machine code, other than the kernel."""
    return f"tilewright-{VERSION}-{_source_digest()}-{host_key()}"


def native_binary(text: str, blockify: int) -> Binary:
    """The kernel whose Triton IR is `text`, compiled now unless the cache holds it intact."""
    entry = get_cache_manager(hashlib.sha256(f"{compiler_key()}-{blockify}-{text}".encode()).hexdigest())
    if not knobs.compilation.always_compile and (path := entry.get_file(_BINARY_FILE)):
        with contextlib.suppress(OSError):
            stored = Path(path).read_bytes()
            digest, payload = stored[:_DIGEST_BYTES], stored[_DIGEST_BYTES:]
            if hashlib.sha256(payload).digest() == digest:
                return Binary.from_bytes(payload)

    from tilewright.runtime.native.build import build
    from tilewright.syntax.reader import parse

    binary = build(parse(text), blockify=blockify)
    payload = binary.to_bytes()
    entry.put(hashlib.sha256(payload).digest() + payload, _BINARY_FILE)
    return binary


class _CheckedCacheManager(FileCacheManager):
    """Triton's own, but a damaged `cpu` entry is a miss. Triton would fail on it, or use it."""

    def put_group(self, filename: str, group: dict[str, str]) -> str:
        if _is_ours(group):
            self.put(_group_digest(group), f"{filename}.sha256")
        return super().put_group(filename, group)

    def get_group(self, filename: str) -> dict[str, str] | None:
        try:
            group, digest = super().get_group(filename), Path(self.cache_dir, f"{filename}.sha256")
            # Triton 3.6 leaves missing files out of the group, so ours may not look it.
            if group and (_is_ours(group) or digest.exists()):
                return group if digest.read_bytes() == _group_digest(group) else None
            return group
        except (OSError, ValueError, AttributeError, TypeError):
            return None


def _is_ours(group: dict[str, str]) -> bool:
    return any(name.endswith(f".{BINARY_EXTENSION}") for name in group)


def _group_digest(group: dict[str, str]) -> bytes:
    return hashlib.sha256(b"".join(Path(group[name]).read_bytes() for name in sorted(group))).digest()


def check_entries_on_reading() -> None:
    """A cache manager that the user has chosen stays in place."""
    if knobs.cache.manager_class is None:
        knobs.cache.manager_class = _CheckedCacheManager
