"""The cell magic `%%mcp_sql`, which runs SQL on the notebook's own variables."""

import json
from argparse import Namespace
from functools import cache

import msgspec
from IPython.core.interactiveshell import InteractiveShell

from jupyter_mcp.api.composition import the_runtime
from jupyter_mcp.api.sharing import current_sharing
from jupyter_mcp.data.changes import history
from jupyter_mcp.data.changes.reports import Report
from jupyter_mcp.data.changes.wording import in_words
from jupyter_mcp.data.databases.variables import Variables
from jupyter_mcp.data.formats.grids import Reading
from jupyter_mcp.data.own_sql import OwnSql
from jupyter_mcp.data.sql_cells import MAGIC, ImportSource, read_body
from jupyter_mcp.errors import ToolError, UsageError
from jupyter_mcp.magics.commands import parser_of
from jupyter_mcp.magics.parsing import check_output_name
from jupyter_mcp.redaction import scrub
from jupyter_mcp.system.wording import printable
from jupyter_mcp.tools.keeping import keeper_of


def mcp_sql(shell: InteractiveShell, line: str, cell: str) -> object:
    """Run the cell. Return a query's rows as a frame, unless `-o` stores them."""
    options = _parse(line)
    try:
        kept_id, text = read_body(cell, options.escaped)
        if options.file:
            text = (keeper_of(the_runtime()).folder / options.file).read_bytes().decode("utf-8-sig")
    except (OSError, UnicodeError) as error:
        raise UsageError(f"{MAGIC} cannot read its text: {error}") from None
    shared = current_sharing().data.variables
    if _is_in_effect(shared, kept_id, text):
        print(
            "The tables are as this change left them, so the cell did nothing. "
            "After any edit of those tables, the cell makes the change again."
        )
        return None
    own = _own_sql(shared)
    own.prepare(options.library)
    try:
        if options.undo:
            own.undo(options.undo)
            print(f"Undid {options.undo}.")
        elif options.form:
            source = ImportSource(options.output, options.form, text, options.reading)
            with own.replacing([options.output]):
                _print_receipt(own.load(source, kept_id))
        elif query := own.as_query(text):
            if not options.output:
                return own.query(query)
            shell.user_ns[options.output] = own.query(query)
        elif options.output:
            raise UsageError("-o stores the rows of one query. Leave it out for a change.")
        else:
            with own.replacing(options.creates):
                _print_receipt(own.change(text, kept_id))
    except ToolError as error:
        raise UsageError(printable(scrub(error.message))) from None
    return None


def _parse(line: str) -> Namespace:
    """Parse the flags, and the JSON object of an import's arguments that may follow them."""
    flags, brace, rest = line.partition("{")
    options = parser_of("mcp_sql").parse_line(flags)
    check_output_name(options.output)
    if options.form and not options.output:
        raise UsageError("--import needs -o VAR, the name of the new table.")
    try:
        options.reading = Reading(**json.loads(brace + rest or "{}"))
        msgspec.convert(vars(options.reading), Reading)  # checks the types
    except (ValueError, TypeError, msgspec.ValidationError) as error:
        raise UsageError(f"The JSON after {MAGIC} is not an import's arguments: {error}") from None
    return options


@cache
def _own_sql(shared: Variables) -> OwnSql:
    return OwnSql(shared)


def _is_in_effect(shared: Variables, kept_id: str | None, sql: str) -> bool:
    """Return True if a host made the cell's change in this kernel, and its result still stands.

    A kept cell has not run, so the user may well run it, which must not make the change twice.
    A change that only creates tables is harmless to repeat.
    """
    change = next((change for change in shared.record.changes if change.id == kept_id), None)
    if not (change and change.plan and any(change.plan.before.values())):
        return False
    stands = any(other is change and not lost for other, lost in history.simulate_undos(shared))
    return stands and change.summary.strip() == sql.strip()


def _print_receipt(receipt: Report) -> None:
    print(scrub("\n".join(map(in_words, receipt["tables"]))))
