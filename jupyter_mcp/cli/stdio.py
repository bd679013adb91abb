"""`jupyter mcp stdio`: the MCP server that a host starts, for local notebooks or a remote URL."""

import os
from argparse import ArgumentParser, Namespace
from functools import partial

from jupyter_mcp.errors import UsageError
from jupyter_mcp.gateway.quick_import import collector_paused, import_sdk
from jupyter_mcp.protocol.auth.caller import OWNER, Caller
from jupyter_mcp.protocol.auth.tokens import Tokens
from jupyter_mcp.protocol.folder import RIGHTS, FolderAccess
from jupyter_mcp.protocol.link.peer import Attach
from jupyter_mcp.protocol.options import ServeOptions, add_options


def configure(parser: ArgumentParser) -> None:
    parser.add_argument("--notebook", metavar="NAME", help="serve only this notebook")
    add_options(parser, ["wait"])
    parser.add_argument("--url", help="relay to a remote Jupyter instead of local kernels")
    parser.add_argument("--folder", metavar="DIR", help="let the host open the notebooks in DIR")
    add_options(parser, RIGHTS)


def run(arguments: Namespace) -> int:
    access = _folder_access(arguments)
    if arguments.url:
        if arguments.notebook or arguments.wait:
            raise UsageError(
                "--url takes neither --notebook nor --wait. End the URL with /mcp/NAME for one "
                "notebook, and give --wait to %mcp serve."
            )
        from jupyter_mcp.gateway.transports.relay import relay

        return relay(arguments.url)

    if not access:  # with --folder, kernels would inherit the variable
        # To find its plugins, pydantic reads the metadata of every installed package.
        os.environ.setdefault("PYDANTIC_DISABLE_PLUGINS", "__all__")
    with collector_paused():
        from jupyter_mcp.gateway.core import Gateway
        from jupyter_mcp.gateway.folder import Folder
        from jupyter_mcp.gateway.settings import load_settings
        from jupyter_mcp.gateway.sources import AnnouncedKernels
        from jupyter_mcp.gateway.transports.stdio import claim_stdout, run_loop, serve_stdio

        import_sdk()

    token = os.environ.get("JUPYTER_MCP_TOKEN")
    tokens = Tokens()

    def identify() -> Caller | None:
        return OWNER if token is None else tokens.identify(token.strip())

    if identify() is None:
        raise UsageError(
            "JUPYTER_MCP_TOKEN is not a valid token: it is mistyped, expired or revoked. "
            "Ask for a new one, or unset it to act as the owner."
        )
    stdout = claim_stdout()
    settings = load_settings()
    settings.wait = ServeOptions(wait=arguments.wait).wait or settings.wait

    async def serve() -> None:
        async with Gateway("stdio", AnnouncedKernels(), settings) as gateway:
            if access:
                gateway.folder = Folder(access, partial(_connect, access), gateway.notebooks)
            await serve_stdio(gateway, stdout, identify, arguments.notebook)

    run_loop(serve())
    return 0


def _folder_access(arguments: Namespace) -> FolderAccess | None:
    rights = {right: getattr(arguments, right) for right in RIGHTS}
    if arguments.folder is None:
        if any(rights.values()):
            raise UsageError("--allow-* needs --folder here. Otherwise give it to %mcp serve.")
        return None
    if arguments.url or arguments.notebook:
        raise UsageError(
            "--folder takes neither --url nor --notebook. For a remote Jupyter, set "
            "MCPGateway.folder there."
        )
    return FolderAccess.checked(arguments.folder, **rights)


async def _connect(access: FolderAccess, attach: Attach, start_server: bool) -> None:
    from jupyter_mcp.cli.folder_server import connect  # not needed for the host's handshake

    await connect(access, attach, start_server)
