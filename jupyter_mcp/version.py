"""The version of the package. The build gives the JupyterLab extension the same one."""

__version__ = "0.2.0"
