"""httpx with no proxy, and with a time limit that only a failing test reaches."""

from functools import partial

import httpx

_SETTINGS = {"timeout": 120, "trust_env": False}

client = partial(httpx.Client, **_SETTINGS)
get = partial(httpx.get, **_SETTINGS)
post = partial(httpx.post, **_SETTINGS)
