"""Write files atomically, so that a failure leaves no partial output."""

import os
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO

PathLike = str | os.PathLike[str]


def check_output(path: PathLike, *inputs: Path) -> Path:
    """Validate an output path, and return it resolved.

    Raise if it is a folder, if its folder is missing, or if it is one of ``inputs`` or
    lies inside one.
    """
    target = Path(path).resolve()
    if target.is_dir():
        raise IsADirectoryError(f"Cannot write {path}: it is a folder. Name a file.")
    if not target.parent.is_dir():
        raise FileNotFoundError(f"Cannot write {path}: its folder does not exist.")
    for source in filter(Path.exists, inputs):
        is_same = target.exists() and target.samefile(source)
        if is_same or source.resolve() in target.parents:
            raise ValueError(
                f"Writing {path} would change the input {source}. Choose another name."
            )
    return target


@contextmanager
def staged_path(path: PathLike) -> Iterator[Path]:
    """Yield a temporary path, which is moved to ``path`` if the block raises nothing.

    The caller may create a file or a folder there.
    """
    target = check_output(path)
    with tempfile.TemporaryDirectory(".part", ".", target.parent) as folder:
        staged = Path(folder, target.name)
        yield staged
        if target.is_file():
            shutil.copymode(target, staged)
        staged.replace(target)


@contextmanager
def atomic_write(path: PathLike) -> Iterator[IO[bytes]]:
    """Yield a binary file, which replaces ``path`` if the block raises nothing.

    It has no name while it is written, so a process that is killed leaves nothing.
    """
    if Path(path).exists() and not (Path(path).is_file() or Path(path).is_dir()):
        with open(path, "wb") as stream:  # a device or a pipe cannot be replaced
            yield stream
        return
    with tempfile.TemporaryFile(dir=check_output(path).parent) as file:
        yield file
        file.seek(0)
        with staged_path(path) as staged, staged.open("wb") as copy:
            shutil.copyfileobj(file, copy)
            copy.flush()
            os.fsync(copy.fileno())


def write_text(text: str, path: PathLike | None) -> str:
    """Return ``text``, after writing it to ``path`` if there is one."""
    if path is not None:
        with atomic_write(path) as file:
            file.write(text.encode())
    return text
