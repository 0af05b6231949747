"""Write files whole or not at all."""

import os
import secrets
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO

PathLike = str | os.PathLike[str]


def check_writable(path: PathLike) -> Path:
    """Return the real path of a file that can be written."""
    target = Path(path).resolve()
    if target.is_dir():
        raise IsADirectoryError(f"Cannot write {path}: it is a folder. Name a file.")
    if not target.parent.is_dir():
        raise FileNotFoundError(f"Cannot write {path}: its folder does not exist.")
    return target


def scratch_beside(target: Path) -> Path:
    return target.with_name(f".{target.name[:100]}.{secrets.token_hex(4)}.part")


@contextmanager
def replacing(path: PathLike) -> Iterator[IO[bytes]]:
    """Yield a file that takes the place of ``path`` if all goes well.

    It has no name until it is whole, so even a killed process leaves nothing behind.
    """
    if Path(path).exists() and not (Path(path).is_file() or Path(path).is_dir()):
        with open(path, "wb") as stream:  # a device or a pipe cannot be replaced
            yield stream
        return
    target = check_writable(path)
    scratch = scratch_beside(target)
    try:
        with _nameless(target.parent) as file:
            yield file
            file.flush()
            _give_name(file, scratch)
        if target.exists():
            shutil.copymode(target, scratch)
        scratch.replace(target)
    finally:
        scratch.unlink(missing_ok=True)


def _nameless(folder: Path) -> IO[bytes]:
    try:
        return open(os.open(folder, os.O_TMPFILE | os.O_RDWR, 0o666), "rb+")
    except (AttributeError, OSError):  # not Linux, or not this file system
        return tempfile.TemporaryFile(dir=folder)


def _give_name(file: IO[bytes], path: Path) -> None:
    try:
        os.fsync(file.fileno())
        # Any src_dir_fd makes Python follow the link in /proc.
        os.link(f"/proc/self/fd/{file.fileno()}", path, src_dir_fd=file.fileno())
    except (NotImplementedError, OSError):
        file.seek(0)
        with path.open("xb") as copy:
            shutil.copyfileobj(file, copy)
            copy.flush()
            os.fsync(copy.fileno())


def write_text(text: str, path: PathLike | None) -> str:
    """Return ``text``, after writing it to ``path`` if there is one."""
    if path is not None:
        with replacing(path) as file:
            file.write(text.encode())
    return text
