"""An OAuth client that takes one step at a time."""

import base64
import hashlib

import httpx

from support import web

VERIFIER = "v" * 43
CHALLENGE = base64.urlsafe_b64encode(hashlib.sha256(VERIFIER.encode()).digest()).decode()[:43]
CALLBACK = "https://client.example/callback"  # redirects are never followed


class OAuthClient:
    """Registers at the MCP endpoint `url`. `http` is an httpx client or the like."""

    def __init__(self, http, url, **metadata):
        self.http, self.url = http, url
        defaults = {"redirect_uris": [CALLBACK], "token_endpoint_auth_method": "none"}
        self.registered = http.post(f"{url}/register", json=defaults | metadata).json()
        self.id = self.registered.get("client_id")

    def link(self, **changes):
        """The consent page's URL. A parameter of None is left out."""
        query = {
            "response_type": "code",
            "client_id": self.id,
            "redirect_uri": self.registered["redirect_uris"][0],
            "code_challenge": CHALLENGE,
            "code_challenge_method": "S256",
            "state": "a b&c",
        }
        given = {name: value for name, value in (query | changes).items() if value is not None}
        return str(httpx.URL(f"{self.url}/authorize", params=given))

    def code(self, guest_token, **changes):
        approved = self.http.post(self.link(**changes), data={"token": guest_token})
        assert approved.status_code == 303, approved.text
        return httpx.URL(approved.headers["location"]).params["code"]

    def post(self, path, **form):
        login = {"client_id": self.id, "client_secret": self.registered.get("client_secret") or ""}
        return self.http.post(f"{self.url}/{path}", data=login | form)

    def redeem(self, code, **changes):
        form = {"code_verifier": VERIFIER, "redirect_uri": self.registered["redirect_uris"][0]}
        return self.post(
            "token", grant_type="authorization_code", code=code, **form | changes
        ).json()

    def refresh(self, issued):
        form = {"grant_type": "refresh_token", "refresh_token": issued["refresh_token"]}
        return self.post("token", **form).json()

    def sign_in(self, guest_token):
        return self.redeem(self.code(guest_token))


def access_token(url, guest_token):
    with web.client() as http:
        return OAuthClient(http, url).sign_in(guest_token)["access_token"]
