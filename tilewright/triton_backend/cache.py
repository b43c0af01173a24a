"""Machine code on disk, in Triton's cache folder. A hit imports no xDSL."""

import contextlib
import functools
import hashlib
import json
from pathlib import Path

from triton import knobs
from triton.runtime.cache import FileCacheManager, get_cache_manager

from tilewright.garbage import collector_paused
from tilewright.passes import instrumentation
from tilewright.runtime.native.binary import Binary
from tilewright.runtime.native.host import host_key
from tilewright.runtime.native.sharing import Sharing
from tilewright.triton_backend import BACKEND_NAME, BINARY_EXTENSION
from tilewright.version import VERSION

_BINARY_FILE = "kernel.native"
_DIGEST_BYTES = hashlib.sha256().digest_size
_DAMAGE = (OSError, ValueError, LookupError, AttributeError, TypeError)
"""What reading a damaged JSON file raises."""


@functools.cache
def _source_digest() -> str:
    """Installs from git, and editable ones, differ without their version differing."""
    sources = sorted(Path(__file__).parents[1].rglob("*.py"))
    return hashlib.sha256(b"".join(source.read_bytes() for source in sources)).hexdigest()


def compiler_key() -> str:
    """All that decides the machine code, other than the kernel."""
    return f"tilewright-{VERSION}-{_source_digest()}-{host_key()}"


def must_compile() -> bool:
    # Passes that are being watched must run.
    return bool(knobs.compilation.always_compile or instrumentation.active.get())


def read(key: str, name: str) -> bytes | None:
    """What `write` stored, if it is intact."""
    if path := get_cache_manager(key).get_file(name):
        with contextlib.suppress(OSError):
            stored = Path(path).read_bytes()
            payload = stored[_DIGEST_BYTES:]
            if stored.startswith(hashlib.sha256(payload).digest()):
                return payload
    return None


def write(key: str, name: str, payload: bytes) -> None:
    # The cache may be read-only, with all of Triton's own files in it.
    with contextlib.suppress(OSError):
        get_cache_manager(key).put(hashlib.sha256(payload).digest() + payload, name)


def native_binary(text: str, blockify: int, sharing: Sharing) -> Binary:
    """The kernel whose Triton IR is `text`, compiled now unless the cache holds it intact."""
    key = hashlib.sha256(f"{compiler_key()}-{blockify}-{sharing}-{text}".encode()).hexdigest()
    if not must_compile() and (payload := read(key, _BINARY_FILE)):
        return Binary.from_bytes(payload)

    from tilewright.syntax.reader import parse
    from tilewright.targets.native import build

    with collector_paused():
        binary = build(parse(text), blockify=blockify, sharing=sharing)
    write(key, _BINARY_FILE, binary.to_bytes())
    return binary


class CheckedCacheManager(FileCacheManager):
    """Triton's own, but a damaged `cpu` entry is a miss. Triton would fail on it, or use it."""

    def get_file(self, filename: str) -> str | None:
        # Dumps hold our last stage, and are copied to become overrides. It repeats the `ttir`, which counts.
        if filename.endswith(f".{BINARY_EXTENSION}"):
            return None
        path = super().get_file(filename)
        if path and filename.endswith(".autotune.json") and not _holds_timings(Path(path)):
            return None
        return path

    def put_group(self, filename: str, group: dict[str, str]) -> str:
        if filename in group and _is_ours(group[filename]):
            self.put(_group_digest(group), f"{filename}.sha256")
        return super().put_group(filename, group)

    def get_group(self, filename: str) -> dict[str, str] | None:
        digest = Path(self.cache_dir, f"{filename}.sha256")
        try:
            group = super().get_group(filename)
            if group and (digest.exists() or _is_ours(group[filename])):
                return group if digest.read_bytes() == _group_digest(group) else None
            return group
        except _DAMAGE:
            return None


def _is_ours(metadata_path: str) -> bool:
    target = json.loads(Path(metadata_path).read_bytes()).get("target", {})
    return target.get("backend") == BACKEND_NAME


def _holds_timings(path: Path) -> bool:
    try:
        return bool(json.loads(path.read_bytes())["configs_timings"])
    except _DAMAGE:
        return False


def _group_digest(group: dict[str, str]) -> bytes:
    return hashlib.sha256(b"".join(Path(group[name]).read_bytes() for name in sorted(group))).digest()
