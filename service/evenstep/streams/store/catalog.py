"""Which streams a folder has."""

import json
from typing import Any, NamedTuple

from evenstep.streams.store.database import Database


class StoredStream(NamedTuple):
    """A stream's row. Its columns and its zone are those of its first readings."""

    number: int
    name: str
    options: dict[str, Any]
    columns: tuple[str, ...] = ()
    zone: str | None = None


def stored_streams(database: Database) -> list[StoredStream]:
    with database.read() as connection:
        rows = connection.execute("SELECT number, name, options, columns, zone FROM streams ORDER BY name").fetchall()
    return [
        StoredStream(number, name, json.loads(options), tuple(json.loads(columns or "[]")), zone)
        for number, name, options, columns, zone in rows
    ]


def save_stream(database: Database, name: str, options: dict[str, Any]) -> int:
    """Add it, or replace its options. Gives its number."""
    with database.write() as connection:
        connection.execute(
            "INSERT INTO streams (name, options) VALUES (?, ?) "
            "ON CONFLICT (name) DO UPDATE SET options = excluded.options",
            [name, json.dumps(options, default=str)],
        )
        return int(connection.execute("SELECT number FROM streams WHERE name = ?", [name]).fetchone()[0])


def delete_stream(database: Database, number: int) -> None:
    with database.write() as connection:
        names = [name for (name,) in connection.execute("SELECT name FROM segments WHERE stream = ?", [number])]
        connection.execute("DELETE FROM streams WHERE number = ?", [number])
    database.remove_segments(names)
    database.shrink()
