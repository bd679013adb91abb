"""Redacts the values of columns with secret names, such as `password`, in text for the log.

`redaction` recognizes a secret by the name directly before it. In a table the name is in the
heading, far from the values, so tables need these extra rules. The text may be JSON, CSV, SQL or a
printed frame, and may be truncated anywhere.
"""

import csv
import io
import re
from typing import Any

from pydantic_core import from_json, to_json

from jupyter_mcp.redaction import REDACTED, is_secret_name

_HIDDEN_ROWS = f"{REDACTED} (rows with a secret-named column)"
_SEPARATORS = ",;\t"
_START_OF_VALUES = re.compile(r'"(?:rows|values)":')  # in a table, and in a chart's description
_EXCEPTION = re.compile(r"[ |]*[\w.]+(?:Error|Exception): ")


def hide_in_data(data: Any) -> Any:
    """Return a copy of JSON data with the values of secret-named columns and keys redacted."""
    if isinstance(data, str):
        return hide_in_text(data)
    if isinstance(data, list):
        return list(map(hide_in_data, data))
    if not isinstance(data, dict):
        return data
    if _is_secret(data.get("name", data.get("column"))):  # a column's heading, with its statistics
        kept = ("name", "column", "type", "index")
        return {key: value if key in kept else REDACTED for key, value in data.items()}
    columns = data.get("columns")
    names = [
        column.get("name") if isinstance(column, dict) else column for column in _as_list(columns)
    ]
    secret = {position for position, name in enumerate(names) if _is_secret(name)}
    hidden = {
        key: REDACTED if _is_secret(key) else hide_in_data(value) for key, value in data.items()
    }
    labels = {
        position
        for position, column in enumerate(_as_list(columns))
        if isinstance(column, dict) and column.get("index")
    }

    def mask(row: list[Any]) -> list[Any]:
        # In one row of a frame, or a transposed frame, the names of the columns are the index.
        is_named_secret = any(
            _is_secret(cell) for position, cell in enumerate(row) if position in labels
        )
        return _masked(row, set(range(len(row))) - labels if is_named_secret else secret)

    for key in ("rows", "data"):
        if (secret or labels) and isinstance(rows := hidden.get(key), list):
            hidden[key] = [mask(row) if isinstance(row, list) else row for row in rows]
    return hidden


def hide_renamed(sql: Any, result: str) -> str:
    """Redact all values in a result if its SQL may have renamed a secret-named column.

    After `SELECT password AS p`, the result's headings no longer show which column is secret.
    """
    words = set(re.findall(r"\w+", sql)) if isinstance(sql, str) else set()
    if not (values := _START_OF_VALUES.search(result)):
        return result
    heading = result[: values.end()]
    secret = [word for word in words if is_secret_name(word)]
    is_renamed = secret and (
        re.search(r"(?i)\bas\b", sql) or any(word not in heading for word in secret)
    )
    return f"{heading} {_HIDDEN_ROWS}" if is_renamed else result


def hide_in_text(text: str) -> str:
    """Return `text` with the values of secret-named columns redacted."""
    if not any(map(is_secret_name, set(re.findall(r"[^\W\d][\w-]{0,80}", text)))):
        return text
    if exception := _EXCEPTION.match(text):
        return exception[0] + _hide(text[exception.end() :])
    return _hide(text)


def _hide(text: str) -> str:
    """Redact `text` as JSON if it parses, and otherwise as SQL, CSV or a printed frame."""
    if (position := text.find('{"columns":')) > 0 and not text.lstrip().startswith(("{", "[")):
        return _hide(text[:position]) + _hide(text[position:])  # a table's JSON after some words
    if text.lstrip().startswith(("{", "[")) and not re.search(r"[}\]]\r?\n[{\[]", text):
        try:
            data = from_json(text, allow_partial=True)  # drops a truncated last value
        except ValueError:
            pass
        else:
            hidden = hide_in_data(data)
            if hidden != data:
                return to_json(hidden).decode()
    hidden = _hide_in_lines(_hide_in_sql(text))
    if hidden == text and (unescaped := text.replace("\\n", "\n")) != text:  # a table in a repr
        hidden = _hide_in_lines(unescaped)
        return text if hidden == unescaped else hidden
    return hidden


def _as_list(value: Any) -> list[Any]:
    return value if isinstance(value, list) else []


def _is_secret(name: Any) -> bool:
    """Return True for a secret name, also inside a heading such as `max(password)`."""
    if not isinstance(name, str):
        return False
    return any(is_secret_name(part.strip(" \"'")) for part in re.split(r"[()/]", name))


def _masked(row: list[Any], secret: set[int]) -> list[Any]:
    return [REDACTED if position in secret else cell for position, cell in enumerate(row)]


def _hide_in_sql(text: str) -> str:
    """Redact everything after `VALUES` in a statement that names a secret column before it."""
    values = re.search(r"(?i)\bVALUES\s*\(", text)
    if values and any(map(is_secret_name, re.findall(r"\w+", text[: values.start()]))):
        return text[: values.end() - 1] + _HIDDEN_ROWS
    return text


def _hide_in_lines(text: str) -> str:
    """Redact the secret columns of CSV, or all rows of a printed frame that has a secret column.

    The cells of a printed frame cannot be assigned to columns reliably.
    """
    footer = re.search(r"(?m)^(?:Freq: \S+, )?Name: ([^,\n]+), .*dtype: ", text)  # of a Series
    if footer and _is_secret(footer[1]):
        return f"{_HIDDEN_ROWS}\n{_hide_in_lines(text[footer.end() :])}"
    lines = text.splitlines(keepends=True)
    for position, line in enumerate(lines if len(lines) > 1 else ()):
        separator = max(_SEPARATORS, key=line.count)
        names = next(csv.reader([line], delimiter=separator), [])
        secret = {index for index, name in enumerate(names) if _is_secret(name)}
        if secret and separator in line and position + 1 < len(lines):
            rows = csv.reader(lines[position + 1 :], delimiter=separator)
            writer = csv.writer(hidden := io.StringIO(), delimiter=separator, lineterminator="\n")
            writer.writerows(_masked(row, secret) for row in rows)
            return "".join([*lines[: position + 1], hidden.getvalue()])
        if end := _end_of_secret_label(line):
            return "".join([*lines[:position], line[:end], "\n", _HIDDEN_ROWS])
    return text


def _end_of_secret_label(line: str) -> int:
    """Return where the first secret name ends in a line of a printed table, or 0 if none does.

    Only a line that is laid out in columns, or is a single word, counts. In a printed row or a
    transposed frame, the values follow the name on the same line.
    """
    words = list(re.finditer(r"[^\s|│┆┃]+", line))
    is_laid_out = len(words) == 1 or re.search(r"^ |  |[|│┃]|^Series: ", line)
    ends = (word.end() for word in words if not re.search("[=:{]", word[0]) and _is_secret(word[0]))
    return next(ends, 0) if is_laid_out else 0
