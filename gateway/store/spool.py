"""The stored files. Each is written once, under a name that owes nothing to its content."""

import os
import shutil
import time
import uuid
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

_WORTH_WRITING_OUT, _LONGEST_WRITE = 1 << 16, 1 << 20


def sync_folder(folder: Path) -> None:
    descriptor = os.open(folder, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)


def _write_out_and_uncache(descriptor: int, start: int = 0) -> None:
    """Sets the disk to work without waiting for it, and frees the pages that are on it already."""
    if hasattr(os, "posix_fadvise"):
        os.posix_fadvise(descriptor, start, 0, os.POSIX_FADV_DONTNEED)


def uncache(paths: Iterable[Path]) -> None:
    """For files that have been used. They would crowd the database out of the page cache."""
    for path in paths:
        with suppress(OSError), path.open("rb", buffering=0) as file:
            _write_out_and_uncache(file.fileno())


class Draft:
    """A file that is still being written. It must be synced or discarded."""

    def __init__(self, spool: "Spool", file: str, stays_cached: bool) -> None:
        self.file, self.path, self.size = file, spool.path(file), 0
        self._stays_cached = stays_cached
        self.stream = open(self.path, "xb+", buffering=0, opener=_for_owner_only)  # noqa: SIM115

    def write(self, content: bytes | memoryview) -> None:
        rest = memoryview(content)
        while rest:
            written = self.stream.write(rest[:_LONGEST_WRITE])
            if written >= _WORTH_WRITING_OUT:
                # So that the sync has less to wait for. Any file keeps its head, to be inspected.
                kept = self.size if self._stays_cached else min(self.size, _LONGEST_WRITE)
                _write_out_and_uncache(self.stream.fileno(), kept)
            rest, self.size = rest[written:], self.size + written

    def sync(self) -> None:
        """Once its folder is synced too, the file would survive a power cut."""
        os.fsync(self.stream.fileno())
        if not self._stays_cached:
            _write_out_and_uncache(self.stream.fileno())
        self.stream.close()

    def discard(self) -> None:
        with suppress(OSError):
            self.stream.close()
        self.path.unlink(missing_ok=True)


class Spool:
    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self._synced_day = ""

    def path(self, file: str) -> Path:
        return self.folder / file

    def draft(self, suffix: str = "dcm", *, stays_cached: bool = False) -> Draft:
        day = time.strftime("%Y-%m-%d", time.gmtime())
        if day != self._synced_day:
            (self.folder / day).mkdir(mode=0o700, exist_ok=True)
            sync_folder(self.folder)
            self._synced_day = day
        return Draft(self, f"{day}/{uuid.uuid4().hex}.{suffix}", stays_cached)

    def write(self, content: bytes | memoryview, suffix: str = "dcm") -> str:
        """Returns the new file's name once it would survive a power cut."""
        draft = self.draft(suffix, stays_cached=True)  # it is about to be sent
        try:
            draft.write(content)
            draft.sync()
            sync_folder(draft.path.parent)
        except OSError:
            draft.discard()
            raise
        return draft.file

    def remove(self, files: Iterable[str]) -> None:
        for file in files:
            self.path(file).unlink(missing_ok=True)

    @property
    def free_bytes(self) -> int:
        return shutil.disk_usage(self.folder).free


def _for_owner_only(path: str, flags: int) -> int:
    return os.open(path, flags, 0o600)
