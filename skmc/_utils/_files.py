"""Write files atomically, so that a failure leaves no partial output."""

import errno
import os
import shutil
import tempfile
import time
import zlib
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import IO

PathLike = str | os.PathLike[str]
_NO_ROOM = (errno.ENOSPC, errno.EFBIG, errno.EDQUOT)
# A writer takes its lock well within this many seconds of making its folder.
_TIME_TO_LOCK = 3600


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


def _part_prefix(target: Path) -> str:
    """Return how the names of the temporary folders for ``target`` start."""
    return f".{zlib.crc32(os.fsencode(target.name)):08x}-"


@contextmanager
def _part_folder(target: Path) -> Iterator[Path]:
    """Yield an empty temporary folder beside ``target``, and remove it afterwards.

    It is ``.NAME.part/content``, and is made only once ``.NAME.part/lock`` is held. The
    system frees that lock if the process is killed.
    """
    from filelock import FileLock

    part = Path(tempfile.mkdtemp(".part", _part_prefix(target), target.parent))
    with ExitStack() as stack:
        stack.callback(shutil.rmtree, part, ignore_errors=True)
        with suppress(OSError, NotImplementedError):  # a file system without locks
            stack.enter_context(FileLock(part / "lock"))
        (part / "content").mkdir()
        try:
            yield part / "content"
        finally:
            with suppress(OSError):  # so that tasks still running can add no file
                (part / "content").rename(part / "done")


def _remove_stale_parts(target: Path) -> None:
    """Remove the temporary folders that killed writes to ``target`` left behind."""
    from filelock import FileLock

    for part in target.parent.glob(f"{_part_prefix(target)}*.part"):
        # A lock that a live process holds raises Timeout, which is an OSError.
        with suppress(OSError, NotImplementedError):
            is_old = time.time() - part.stat().st_mtime > _TIME_TO_LOCK
            if not part.is_symlink() and (is_old or (part / "content").is_dir()):
                with FileLock(part / "lock", timeout=0):
                    pass
                shutil.rmtree(part)


@contextmanager
def _naming_full_disk(path: PathLike) -> Iterator[None]:
    """Add ``path`` to the error of a full disk, which names no file by itself."""
    try:
        yield
    except OSError as error:
        if error.errno not in _NO_ROOM:
            raise
        raise OSError(error.errno, os.strerror(error.errno), str(path)) from None


@contextmanager
def staged_path(path: PathLike) -> Iterator[Path]:
    """Yield a temporary path, which is moved to ``path`` if the block raises nothing.

    The caller may create a file or a folder there. What killed writes to ``path`` left
    behind is removed first.
    """
    target = check_output(path)
    _remove_stale_parts(target)
    with _naming_full_disk(path), _part_folder(target) as folder:
        staged = folder / target.name
        yield staged
        if target.is_file():
            shutil.copymode(target, staged)
        staged.replace(target)


@contextmanager
def atomic_write(path: PathLike) -> Iterator[IO[bytes]]:
    """Yield a binary file, which replaces ``path`` if the block raises nothing.

    It has no name while it is written, so a process that is killed leaves nothing,
    unless that happens during the final copy. The next write removes such a copy.
    """
    if Path(path).exists() and not (Path(path).is_file() or Path(path).is_dir()):
        with open(path, "wb") as stream:  # a device or a pipe cannot be replaced
            yield stream
        return
    target = check_output(path)
    _remove_stale_parts(target)  # first, since they may be what fills the disk
    with _naming_full_disk(path), tempfile.TemporaryFile(dir=target.parent) as file:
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
