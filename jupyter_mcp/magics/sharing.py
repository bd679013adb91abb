"""The subcommands of `%mcp` that share data. Their docstrings are their text in `%mcp help`."""

from argparse import Namespace
from dataclasses import fields
from datetime import datetime
from typing import Any, get_args

from IPython.core.interactiveshell import InteractiveShell

from jupyter_mcp.api.composition import the_runtime
from jupyter_mcp.data.formats.grids import Format
from jupyter_mcp.data.limits import Limits
from jupyter_mcp.errors import ToolError, UsageError
from jupyter_mcp.kernel.call_log import redacted
from jupyter_mcp.magics.card import show_card
from jupyter_mcp.magics.commands import Command
from jupyter_mcp.magics.parsing import Parser, without_commas
from jupyter_mcp.protocol.options import flag_for
from jupyter_mcp.system.wording import counted, one_line, printable
from jupyter_mcp.tools.keeping import keeper_of

# `%mcp help` imports this module for its docstrings, so each subcommand imports DuckDB late.


def _share_arguments(parser: Parser) -> None:
    add = parser.add_argument
    add("variables", nargs="*", metavar="VAR", help="a table, or another variable to describe")
    add("--all", action="store_true", help="also share each table that exists now")
    add("--workspace", metavar="PATH", help="also share a durable workspace")
    add("--init", action="store_true", help="create that workspace if there is none")
    add(
        "--describe",
        nargs=2,
        action="append",
        metavar=("NAME", "TEXT"),
        help="tell the model what a TABLE or a TABLE.COLUMN holds",
    )
    for limit in fields(Limits):
        kind = float if "seconds" in limit.name else int
        add(flag_for(limit.name), type=kind, metavar="N", help=f"the most {limit.metadata['help']}")


def share(shell: InteractiveShell, parsed: Namespace) -> None:
    """Let hosts inspect and query variables."""
    from jupyter_mcp.api import sharing

    options = {key: value for key, value in vars(parsed).items() if value is not None}
    names = without_commas(options.pop("variables"))
    if not names and options == {"all": False, "init": False}:
        raise UsageError("Say what to share: %mcp share VAR ..., --all or --workspace PATH.")
    shared = sharing.share(*names, **options)
    if options["all"] and not shared.data.variables.tables():
        print("There is no table to share yet.")
    show_card(the_runtime())


def history(shell: InteractiveShell, parsed: Namespace) -> None:
    """Show the changes to shared tables."""
    from jupyter_mcp.api.sharing import current_sharing

    entries = reversed(current_sharing().history())
    _show("\n".join(map(_entry, entries)) or "No change to a shared table has been recorded.")


def _entry(change: dict[str, Any]) -> str:
    """Format one change of the history: a heading, its effects, and its redacted source."""
    from jupyter_mcp.data.changes.direct import KINDS
    from jupyter_mcp.data.changes.wording import in_words, quoted

    when = datetime.fromisoformat(change["time"]).astimezone().strftime("%Y-%m-%d %H:%M:%S")
    state = "can be undone" if change["undoable"] else "can no longer be undone"
    if "undo_first" in change:
        state = f"can be undone after {change['undo_first']}"
    if change["kind"] in KINDS:
        state = f"by {change['kind']}, which has no undo"
    if "undone_at" in change:
        state = f"undone by {change['undone_by']}"
    heading = f"{change['change_id']}  {when}  {change['caller']}  {change['database']}  ({state})"
    effects = [f"  {in_words(table)}" for table in change["tables"]]
    source = quoted(redacted(the_runtime().served.redactor, change["summary"]))
    return "\n".join([one_line(heading), *effects, source])


def _apply_arguments(parser: Parser) -> None:
    parser.add_argument("plan_id", metavar="PLAN_ID", help="the id that the host's preview gave")


def apply(shell: InteractiveShell, parsed: Namespace) -> None:
    """Apply a change that a host has previewed."""
    from jupyter_mcp.api.sharing import current_sharing
    from jupyter_mcp.data.changes.wording import in_words

    receipt = current_sharing().apply(parsed.plan_id)
    lines = ["Applied:", *(f"  {in_words(table)}" for table in receipt["tables"])]
    lines += [receipt["notebook"]] if "notebook" in receipt else []
    _show("\n".join([*lines, f"To take it back: %mcp undo {receipt['change_id']}"]))


def _undo_arguments(parser: Parser) -> None:
    parser.add_argument("change_id", nargs="?", metavar="CHANGE_ID", help="from %%mcp history")


def undo(shell: InteractiveShell, parsed: Namespace) -> None:
    """Undo a change, by default the latest."""
    from jupyter_mcp.api.sharing import current_sharing

    receipt = current_sharing().undo(parsed.change_id)
    tables = ", ".join(f"{table['action']} {table['table']}" for table in receipt["tables"])
    _show(f"Undid {receipt['change_id']}: {tables}. {receipt.get('notebook', '')}".rstrip())


def _keep_arguments(parser: Parser) -> None:
    parser.add_argument("ids", nargs="*", metavar="ID", help="keep only these, instead of all")
    modes = parser.add_mutually_exclusive_group()
    for flag, meaning in {
        "--discard": "forget them instead",
        "--manual": "from now on, add no cell for a change until %%mcp keep",
        "--auto": "add a cell for each change at once, which is the default",
    }.items():
        modes.add_argument(flag, action="store_true", help=meaning)


def keep(shell: InteractiveShell, parsed: Namespace) -> None:
    """Make cells of hosts' changes and code that are in no cell yet."""
    keeper = keeper_of(the_runtime())
    if parsed.manual or parsed.auto:
        keeper.is_automatic = parsed.auto
    elif not (entries := keeper.unkept(parsed.ids)):
        print("There is nothing to keep.")
    elif parsed.discard:
        keeper.discard(entries)
        print(f"Discarded {counted(len(entries), 'cell')}.")
    else:
        try:
            keeper.insert(entries)
            print(f"Added {counted(len(entries), 'cell')} to the notebook.")
        except ToolError:
            print("This notebook cannot be edited from here. Paste each of these into a new cell.")
            for entry in keeper.unkept(parsed.ids):
                print(f"\n{'─' * 40}\n{entry.source}")


def _show(text: str) -> None:
    """Print `text` redacted and without control characters.

    Hosts wrote parts of the text, and the output is saved with the notebook.
    """
    print(printable(redacted(the_runtime().served.redactor, text)))


def cell_parser() -> Parser:
    """Return the parser of `%%mcp_sql`. That magic runs in `sql.py`, which imports DuckDB."""
    parser = Parser("%%mcp_sql", "[OPTION ...]", "Query or change the notebook's tables with SQL.")
    parser.add_argument("-o", dest="output", metavar="VAR", help="store a query's rows in VAR")
    add = parser.add_argument_group("in the cells that record a host's changes").add_argument
    add("--import", dest="form", choices=get_args(Format), help="the body is data, for -o VAR")
    add("--library", choices=("pandas", "polars", "pyarrow"), help="make new tables in this")
    add("--creates", action="append", default=[], metavar="VAR", help="the SQL creates this table")
    add("--file", metavar="PATH", help="take the text from this file, beside the notebook")
    add("--escaped", action="store_true", help="the body has backslash escapes")
    add("--undo", metavar="CHANGE_ID", help="take back what the cell of that change did")
    return parser


COMMANDS = {
    "share": Command(share, "[VAR ...] [OPTION ...]", _share_arguments),
    "history": Command(history),
    "apply": Command(apply, "PLAN_ID", _apply_arguments),
    "undo": Command(undo, "[CHANGE_ID]", _undo_arguments),
    "keep": Command(keep, "[ID ...] [OPTION ...]", _keep_arguments),
}
