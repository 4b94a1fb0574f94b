"""Files gathered into studies."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path

from gateway.errors import UnreadableImage
from gateway.imaging.dicom import read_dataset
from gateway.imaging.header import Header
from gateway.imaging.picture import is_picture


@dataclass(frozen=True)
class Source:
    """A file of a study. Lists of them run from the oldest to the newest."""

    path: Path
    header: Header


def newest_headers(sources: Iterable[Source]) -> dict[str, Header]:
    """By SOP Instance UID. An object that came again speaks through its last copy."""
    return {source.header.sop_instance_uid: source.header for source in sources}


def read_source(path: Path) -> Source:
    """An unreadable file gets an empty header, and the analysis then says what is wrong."""
    try:
        header = Header() if is_picture(path) else Header.of(read_dataset(path, pixels=False))
    except UnreadableImage:
        header = Header()
    return Source(path, header)


def gather_studies(paths: Iterable[Path]) -> list[list[Source]]:
    """A file that names no study is a study of its own."""
    studies: dict[str | Path, list[Source]] = {}
    for path in dict.fromkeys(_files(paths)):
        source = read_source(path)
        studies.setdefault(source.header.study_uid or path, []).append(source)
    return list(studies.values())


def _files(paths: Iterable[Path]) -> Iterator[Path]:
    for path in paths:
        if path.is_dir():
            found = (file for file in sorted(path.rglob("*")) if file.is_file())
            yield from (file for file in found if file.name != "DICOMDIR" and file.name[0] != ".")
        else:
            yield path
