"""Opens a data folder, and gives transactions on its SQLite file."""

import logging
import sqlite3
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Self

from sqlalchemy import URL, Connection, create_engine, event, text
from sqlalchemy.exc import DBAPIError, OperationalError

from gateway.errors import GatewayError
from gateway.store.spool import Spool, sync_folder
from gateway.store.tables import SCHEMA_REVISION

DATABASE_FILE = "gateway.sqlite"

StorageError = (OSError, OperationalError)
"""What a full, failing or locked disk raises."""


def log_storage_error(error: Exception) -> None:
    logging.getLogger(__name__).error(
        "Cannot write to the data folder: %s", getattr(error, "orig", error)
    )


class Store:
    def __init__(self, data_dir: Path) -> None:
        self.data_dir = data_dir
        self.spool = Spool(data_dir / "spool")
        self.engine = create_engine(
            URL.create("sqlite", database=str(data_dir / DATABASE_FILE)),
            hide_parameters=True,  # errors are logged, and parameters name patients
            connect_args={"timeout": 30, "isolation_level": None},
            max_overflow=-1,
        )
        event.listen(self.engine, "connect", _configure)
        self._one_writer = threading.Lock()  # fairer and quicker than SQLite's sleep and retry

    @classmethod
    def create(cls, data_dir: Path) -> Self:
        """Makes the folder if need be, and migrates it to this version."""
        from alembic import command, config, util  # slow to import, and only the node needs it

        store = cls(data_dir)
        store.spool.folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        (data_dir / DATABASE_FILE).touch(mode=0o600)
        sync_folder(data_dir)
        settings = config.Config()
        settings.set_main_option("script_location", "gateway.store:migrations")
        try:
            with store.write() as connection:
                settings.attributes["connection"] = connection
                command.upgrade(settings, "head")
        except util.CommandError as error:
            raise GatewayError(f"{data_dir} was written by a newer gateway. Upgrade.") from error
        except DBAPIError as error:
            raise GatewayError(f"{data_dir / DATABASE_FILE}: {error.orig}") from error
        return store

    @classmethod
    def open(cls, data_dir: Path) -> Self:
        if not (data_dir / DATABASE_FILE).exists():
            raise GatewayError(
                f"No node has run in {data_dir}. Check --config, or run `gateway serve`."
            )
        store = cls(data_dir)
        try:
            with store.read() as connection:
                revision = connection.scalar(text("SELECT version_num FROM alembic_version"))
        except DBAPIError as error:
            raise GatewayError(f"{data_dir / DATABASE_FILE}: {error.orig}") from error
        if revision != SCHEMA_REVISION:
            raise GatewayError(f"{data_dir} is of another version. Restart the node to migrate it.")
        return store

    @contextmanager
    def read(self) -> Iterator[Connection]:
        """Sees one moment throughout."""
        with self.engine.begin() as connection:
            connection.exec_driver_sql("BEGIN")
            yield connection

    @contextmanager
    def write(self) -> Iterator[Connection]:
        """Takes the write lock at once, so nothing that it reads can change before it commits."""
        with self._one_writer, self.engine.begin() as connection:
            connection.exec_driver_sql("BEGIN IMMEDIATE")
            yield connection


def _configure(connection: sqlite3.Connection, _record: object) -> None:
    for pragma in (
        "journal_mode = WAL",
        "synchronous = FULL",
        "foreign_keys = ON",
        "secure_delete = FAST",
    ):
        connection.execute(f"PRAGMA {pragma}")
