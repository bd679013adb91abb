"""A guest's OAuth client. Both notebooks' ports are replicas of one public URL, and one is killed.

Tokens that were issued work at both ports, whatever is killed afterwards. A refresh token works
once, and a sign-in that has ended never works again.
"""

import socket
from collections import deque
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from copy import copy
from urllib.parse import urlencode, urlsplit

import httpx

from soak.books import Finding
from soak.workflow import Interrupted, Workflow
from support.command import jupyter_mcp
from support.oauth import OAuthClient

_REMEMBERED = 10  # ended sign-ins, which are tried again after each round


class SignIns(Workflow):
    STEPS = {"refresh": 60, "race": 1, "revoke": 1, "hang_up": 1, "revoke_guest": 1}  # noqa: RUF012
    COSTLY = ("race", "revoke", "hang_up", "revoke_guest")  # a port allows 60 sign-ins a minute

    def __init__(self, world, books, patience):
        super().__init__(world, books, patience, "frail port")
        self._http = httpx.Client(trust_env=False, timeout=patience, verify=False)
        self._guest = world.oauth_guest
        self._client = self._issued = None
        self._is_unsure = False  # whether a refresh was sent and never answered
        self._ended = deque(maxlen=_REMEMBERED)

    def recover(self):
        """A refresh that a kill cut off has happened wholly or not at all."""
        self._client = self._client or OAuthClient(self._http, self.world.steady.url)
        if not self._is_unsure:
            return
        self._is_unsure = False
        answer = self._at(self.world.steady).refresh(self._issued)
        self.books.count(**{"refreshes cut off": answer.get("error", "repeated")})
        if "error" in answer:
            self._has_ended(self._issued)
        else:
            self._issued = answer

    def refresh(self, random):
        issued = self._signed_in()
        with self._at_the_frail_port() as client:
            self._is_unsure = True
            self._issued = client.refresh(issued)
            self._is_unsure = False
        if "error" in self._issued:
            raise Finding("sign-ins", f"an unused refresh token gave {self._issued}")
        self._expect(self._issued, self.world.steady, works=True)

    def race(self, random):
        """Use one refresh token at both ports at once. The second use ends the sign-in."""
        issued, self._issued = self._signed_in(), None
        with self._at_the_frail_port() as client, ThreadPoolExecutor() as pool:
            both = pool.map(
                lambda each: each.refresh(issued), [client, self._at(self.world.steady)]
            )
            winners = [answer for answer in both if "error" not in answer]
        if len(winners) != 1:
            raise Finding("sign-ins", f"one refresh token worked {len(winners)} times")
        self._has_ended(winners[0])

    def revoke(self, random):
        issued, self._issued = self._signed_in(), None
        token = issued[random.choice(["access_token", "refresh_token"])]
        with self._at_the_frail_port() as client:
            client.post("revoke", token=token).raise_for_status()
        self._has_ended(issued)

    def hang_up(self, random):
        """Leave a refresh without its answer, and revoke the sign-in at the other port."""
        issued, self._issued = self._signed_in(), None
        form = {"grant_type": "refresh_token", "refresh_token": issued["refresh_token"]}
        body = urlencode(form | {"client_id": self._client.id})
        with self._at_the_frail_port() as client:
            url = urlsplit(client.url)
            with socket.create_connection((url.hostname, url.port)) as connection:
                connection.sendall(
                    f"POST {url.path}/token HTTP/1.1\r\nHost: {url.netloc}\r\n"
                    "Content-Type: application/x-www-form-urlencoded\r\n"
                    f"Content-Length: {len(body)}\r\n\r\n{body}".encode()
                )
        self._at(self.world.steady).post("revoke", token=issued["access_token"]).raise_for_status()
        self._has_ended(issued)

    def revoke_guest(self, random):
        """A new token for a guest of the same name must not revive the old sign-ins."""
        issued = self._signed_in()
        jupyter_mcp(self.world.home, "token", "revoke", "oauth")
        self._guest = self.world.invite("oauth")
        self._has_ended(issued)

    def check(self):
        self.catch_up()
        for user in (self.world.steady, self.world.frail):
            for issued in self._ended:
                self._expect(issued, user, works=False)
                if "error" not in self._at(user).refresh(issued):
                    raise Finding("sign-ins", f"an ended sign-in was refreshed at {user.name}")
            if self._issued:
                self._expect(self._issued, user, works=True)
        self._http.close()  # no connection stays open while the descriptors are counted
        self._http = httpx.Client(trust_env=False, timeout=self.patience, verify=False)

    def leave(self):
        self._http.close()

    def _signed_in(self):
        if not self._issued:
            client = self._at(self.world.steady)
            approved = self._http.post(client.link(), data={"token": self._guest})
            if approved.status_code == 429:
                raise Interrupted
            self._issued = client.redeem(httpx.URL(approved.headers["location"]).params["code"])
        return self._issued

    def _has_ended(self, issued):
        self._issued = None
        self._ended.append(issued)
        self._expect(issued, self.world.steady, works=False)

    def _expect(self, issued, user, works):
        login = {"Authorization": f"Bearer {issued['access_token']}"}
        status = self._http.get(user.url, headers=login).status_code
        if status != (405 if works else 401):  # a GET that has logged in is not allowed
            state = "a valid" if works else "an ended"
            raise Finding("sign-ins", f"{state} sign-in got {status} at {user.name}")

    def _at(self, user):
        client = copy(self._client)
        client.http, client.url = self._http, user.url
        return client

    @contextmanager
    def _at_the_frail_port(self):
        try:
            yield self._at(self.world.frail)
        except (httpx.TransportError, OSError) as error:
            if not self.is_struck:
                raise Finding("answers", f"the frail port gave {error!r}") from None
            raise Interrupted from None
