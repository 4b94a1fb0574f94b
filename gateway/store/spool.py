"""The DICOM files. Each is written once, under a name that owes nothing to its content."""

import os
import shutil
import time
import uuid
from collections.abc import Iterable
from pathlib import Path


def sync_folder(folder: Path) -> None:
    descriptor = os.open(folder, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)


class Spool:
    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self._synced_day = ""

    def path(self, file: str) -> Path:
        return self.folder / file

    def write(self, *chunks: bytes | memoryview) -> str:
        """Returns the new file's name once it would survive a power cut."""
        day = time.strftime("%Y-%m-%d", time.gmtime())
        if day != self._synced_day:
            (self.folder / day).mkdir(mode=0o700, exist_ok=True)
            sync_folder(self.folder)
            self._synced_day = day
        file = f"{day}/{uuid.uuid4().hex}.dcm"
        try:
            with open(self.path(file), "xb", opener=_for_owner_only) as stream:
                stream.writelines(chunks)
                stream.flush()
                os.fsync(stream.fileno())
            sync_folder(self.folder / day)
        except OSError:
            self.remove([file])
            raise
        return file

    def remove(self, files: Iterable[str]) -> None:
        for file in files:
            self.path(file).unlink(missing_ok=True)

    @property
    def free_bytes(self) -> int:
        return shutil.disk_usage(self.folder).free


def _for_owner_only(path: str, flags: int) -> int:
    return os.open(path, flags, 0o600)
