"""Translates the names of time zones between frames, DuckDB and Python."""

import re
from collections.abc import Mapping
from datetime import time, timezone, tzinfo
from functools import cache

import duckdb

from jupyter_mcp.data.sql.names import column_names

UTC = "UTC"
ZONED_TYPES = ("TIMESTAMP WITH TIME ZONE", "TIMESTAMPTZ_NS")

_OFFSET = re.compile(r"([+-]\d\d):?(\d\d)?")
# dateutil names a zone by its file. pyarrow keeps that file's path as the name on Windows.
_DATEUTIL_FILE = re.compile(r"tzfile\('(.*)'\)")
_ZONES_FOLDER = re.compile(r".*zoneinfo[^/]*/")
_LOCAL = ("tzlocal()", "/etc/localtime")


def zone_name(zone: tzinfo | str) -> str:
    """Return DuckDB's name for a frame's time zone.

    Fixed offsets are renamed, because DuckDB would drop the minutes of a name such as `UTC+05:30`.
    """
    name = _without_folder(str(zone))
    if name in _LOCAL:
        name = _local_zone()
    elif isinstance(zone, tzinfo) and (offset := zone.utcoffset(None)) is not None:
        name = time(tzinfo=timezone(offset)).strftime("%z")
    if fixed := _OFFSET.fullmatch(name):
        hours, minutes = fixed[1], fixed[2] or "00"
        # The sign of an Etc name is reversed: Etc/GMT-2 is two hours ahead of UTC.
        name = f"Etc/GMT{-int(hours):+}" if minutes == "00" else f"GMT{hours}:{minutes}"
    return UTC if name.upper() in ("UTC", "ETC/UTC", "ETC/GMT+0") else name


def _without_folder(name: str) -> str:
    """Return `Europe/Paris` for any path of that zone's file, and other names unchanged."""
    if file := _DATEUTIL_FILE.fullmatch(name):
        name = file[1]
    return _ZONES_FOLDER.sub("", re.sub(r"\\+", "/", name))


@cache
def _local_zone() -> str:
    with duckdb.connect() as database:
        return database_zone(database)


def database_zone(cursor: duckdb.DuckDBPyConnection) -> str:
    return str(cursor.execute("SELECT current_setting('TimeZone')").fetchall()[0][0])


def zoned_columns(relation: duckdb.DuckDBPyRelation) -> list[str]:
    """Return the SQL names of the columns that hold times with a zone."""
    columns = zip(column_names(relation.columns), relation.types, strict=True)
    return [name for name, sql_type in columns if str(sql_type) in ZONED_TYPES]


def known_to_python(zone: str) -> str:
    """Return `zone`, or UTC for an offset such as `GMT+05:30`, which only DuckDB knows."""
    return UTC if zone.startswith("GMT") else zone


def common_zone(*tables: Mapping[str, str]) -> str:
    """Return the time zone that all zoned columns share, or UTC if there is not exactly one.

    Each argument maps the zoned columns of one table to their zones.
    """
    zones = {zone for table in tables for zone in table.values()}
    return zones.pop() if len(zones) == 1 else UTC
