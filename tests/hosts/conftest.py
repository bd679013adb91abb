import pytest


@pytest.fixture(autouse=True)
def project(home, monkeypatch):
    """A working folder in an empty home, with no host's config moved elsewhere."""
    for name in ("CLAUDE_CONFIG_DIR", "CODEX_HOME", "GEMINI_CLI_HOME", "VSCODE_PORTABLE"):
        monkeypatch.delenv(name, raising=False)
    (folder := home / "project").mkdir()
    monkeypatch.chdir(folder)
    return folder


@pytest.fixture
def write():
    """Writes a file, and the folders above it, exactly as given."""

    def write(path, content):
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return path

    return write
