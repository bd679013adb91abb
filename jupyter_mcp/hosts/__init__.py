"""The config files of MCP hosts: adding our entry to one, and reading the servers in one."""

from jupyter_mcp.hosts.entries import ServerEntry, read_servers
from jupyter_mcp.hosts.installing import config_text, install, uninstall
from jupyter_mcp.hosts.known import HOSTS, Host

__all__ = ["HOSTS", "Host", "ServerEntry", "config_text", "install", "read_servers", "uninstall"]
