"""Keeps tests away from the real home folder, and from each other."""

import os
import sys
from pathlib import Path


def home_variables(folder):
    """The environment variables that make `folder` the home."""
    folder.mkdir(parents=True, exist_ok=True)
    return {
        "HOME": str(folder),
        "USERPROFILE": str(folder),
        "APPDATA": str(folder / "AppData" / "Roaming"),
        "LOCALAPPDATA": str(folder / "AppData" / "Local"),
        "WIN_PD_OVERRIDE_APPDATA": str(folder / "AppData" / "Roaming"),  # for platformdirs
        "XDG_CONFIG_HOME": str(folder / ".config"),
        "XDG_DATA_HOME": str(folder / ".local" / "share"),
        "IPYTHONDIR": str(folder / ".ipython"),
        "JUPYTER_CONFIG_DIR": str(folder / ".jupyter"),
        "JUPYTER_CONFIG_PATH": str(Path(__file__).with_name("config")),
        "JUPYTER_DATA_DIR": str(folder / ".local" / "share" / "jupyter"),
        "JUPYTER_RUNTIME_DIR": str(folder / "runtime"),
        "MPLCONFIGDIR": str(Path(sys.prefix, "var", "matplotlib")),  # shared: it is slow to fill
        "PATH": os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]]),
    }


def environment(home, **more):
    return os.environ | home_variables(home) | more
