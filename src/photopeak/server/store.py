"""The data folder: one SQLite database, and a folder for each study."""

import os
import shutil
import sqlite3
import tempfile
import threading
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Any

from photopeak.errors import RefusalError

FORMAT_VERSION = 1
DATABASE = "photopeak.sqlite"

Database = sqlite3.Connection


class NotFoundError(RefusalError):
    pass


class ConflictError(RefusalError):
    """The request was made of a state that has since changed."""


class DiskFullError(RefusalError):
    def __init__(self) -> None:
        super().__init__("The server's disk is full.", "Make room on it, and try again.")


class Store:
    def __init__(self, root: Path) -> None:
        self.root = root.absolute()
        self.scratch = self.root / "scratch"
        self._writing = threading.Lock()
        try:
            self.root.mkdir(0o700, parents=True, exist_ok=True)
            for folder in (self.scratch, self.root / "studies"):
                folder.mkdir(0o700, exist_ok=True)
            os.close(os.open(self.root / DATABASE, os.O_CREAT, 0o600))
            # While one connection is open, closing the others does not rewrite the database.
            self._keeper = self._connect()
            self._create_or_check()
        except (OSError, sqlite3.Error) as error:
            raise RefusalError(
                f"Cannot keep data in {root}: {error}.", "Choose another --data."
            ) from None

    def claim(self) -> None:
        """For one server. The lock goes with its process, however that ends."""
        self._claim = sqlite3.connect(self.root / "server.lock", timeout=2)
        try:
            self._claim.execute("BEGIN EXCLUSIVE")
        except sqlite3.OperationalError:
            raise RefusalError(
                f"Another server is using {self.root}.", "Stop it, or choose another --data."
            ) from None
        for leftover in self.scratch.glob("work-*"):
            shutil.rmtree(leftover, ignore_errors=True)

    def folder(self, study_id: str) -> Path:
        return self.root / "studies" / study_id

    def version_folder(self, study_id: str, version: int) -> Path:
        return self.folder(study_id) / f"version-{version}"

    @property
    def free_mb(self) -> float:
        return shutil.disk_usage(self.root).free / 1e6

    @contextmanager
    def workspace(self) -> Iterator[Path]:
        """On the studies' own disk, so that what is made there moves in by renaming."""
        with tempfile.TemporaryDirectory(None, "work-", self.scratch, True) as folder:
            yield Path(folder)

    @contextmanager
    def reading(self) -> Iterator[Database]:
        """All its queries see one moment."""
        with closing(self._connect()) as database:
            database.execute("BEGIN")
            yield database

    @contextmanager
    def writing(self) -> Iterator[Database]:
        """One transaction, which is on disk when the block ends."""
        try:
            with self._writing, closing(self._connect()) as database, database:
                database.execute("BEGIN IMMEDIATE")
                yield database
        except sqlite3.OperationalError as error:
            if error.sqlite_errorcode == sqlite3.SQLITE_FULL:
                raise DiskFullError from None
            raise

    def rows(self, query: str, *values: object) -> list[sqlite3.Row]:
        with self.reading() as database:
            return database.execute(query, values).fetchall()

    def discard(self, database: Database, folder: Path) -> None:
        """It goes at the next `purge`, and only if the transaction holds."""
        path = str(folder.relative_to(self.root))
        database.execute("INSERT OR IGNORE INTO discarded VALUES (?)", (path,))

    def purge(self) -> None:
        for (path,) in self.rows("SELECT path FROM discarded"):
            shutil.rmtree(self.root / path, ignore_errors=True)
            if not (self.root / path).exists():
                with self.writing() as database:
                    database.execute("DELETE FROM discarded WHERE path = ?", (path,))

    def erase_journal(self) -> None:
        """Deleted rows live on in the write-ahead log until it is emptied."""
        with self._writing, closing(self._connect()) as database:
            database.execute("PRAGMA wal_checkpoint(TRUNCATE)")

    def _connect(self) -> Database:
        database = sqlite3.connect(self.root / DATABASE, timeout=60, isolation_level=None)
        database.row_factory = sqlite3.Row
        for pragma in ("foreign_keys = ON", "synchronous = FULL", "secure_delete = ON"):
            database.execute(f"PRAGMA {pragma}")
        return database

    def _create_or_check(self) -> None:
        (version,) = self._keeper.execute("PRAGMA user_version").fetchone()
        if version > FORMAT_VERSION:
            raise RefusalError(
                f"{self.root} is from a newer Photopeak.", "Upgrade, or choose another --data."
            )
        if version == 0:
            schema = Path(__file__).with_name("schema.sql").read_text("utf-8")
            self._keeper.execute("PRAGMA journal_mode = WAL")
            self._keeper.executescript(
                f"BEGIN; {schema} PRAGMA user_version = {FORMAT_VERSION}; COMMIT;"
            )


def insert(database: Database, table: str, **values: Any) -> None:
    marks = ", ".join("?" * len(values))
    database.execute(
        f"INSERT INTO {table} ({', '.join(values)}) VALUES ({marks})", [*values.values()]
    )


def update(database: Database, table: str, row_id: str | int, **values: Any) -> None:
    columns = ", ".join(f"{name} = ?" for name in values)
    database.execute(f"UPDATE {table} SET {columns} WHERE id = ?", [*values.values(), row_id])


def flush(path: Path) -> None:
    """To the disk itself: a file, or a folder with all that it holds."""
    for one in (*path.rglob("*"), path):
        _sync(one)


def move_in(source: Path, target: Path) -> None:
    """Rename something that was flushed, so that it survives a power cut in its new place."""
    for folder in reversed([parent for parent in target.parents if not parent.exists()]):
        folder.mkdir()
        _sync(folder.parent)
    if target.is_dir():  # From a run that was killed before it could record it.
        shutil.rmtree(target)
    source.replace(target)
    _sync(target.parent)


def _sync(path: Path) -> None:
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)
