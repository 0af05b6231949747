"""Write files whole or not at all."""

import os
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO

PathLike = str | os.PathLike[str]


def check_output(path: PathLike, *inputs: Path) -> Path:
    """Return the real path of a file that can be written, and is none of the inputs."""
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
    """Yield a path for a file or a folder, which moves to ``path`` if all goes well."""
    target = check_output(path)
    with tempfile.TemporaryDirectory(".part", ".", target.parent) as folder:
        staged = Path(folder, target.name)
        yield staged
        if target.is_file():
            shutil.copymode(target, staged)
        staged.replace(target)


@contextmanager
def atomic_write(path: PathLike) -> Iterator[IO[bytes]]:
    """Yield a file that takes the place of ``path`` if all goes well.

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
