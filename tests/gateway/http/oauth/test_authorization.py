"""The rules of `--oauth`, on real ports in this process."""

import asyncio
import base64
import json
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import httpx
import pytest

from jupyter_mcp.errors import UsageError
from jupyter_mcp.gateway.core import Gateway
from jupyter_mcp.gateway.http.oauth import consent
from jupyter_mcp.gateway.http.oauth.clients import Client
from jupyter_mcp.gateway.settings import MCPGateway
from jupyter_mcp.gateway.transports.port import PortServer
from jupyter_mcp.protocol.auth.sign_ins import MAX_PER_GUEST, SignIns
from jupyter_mcp.protocol.auth.tokens import Tokens
from jupyter_mcp.protocol.options import ServeOptions
from support import web
from support.command import jupyter_mcp
from support.oauth import CALLBACK, OAuthClient

DOCUMENT_URL = "https://client.example/client.json"
PUBLIC_URL = "https://mcp.example/sales/mcp"


class NoDocuments:
    """Replaces the fetcher, so that nothing here looks up a name."""

    async def client(self, client_id):
        assert client_id == DOCUMENT_URL
        return Client("Documented", [CALLBACK])


@pytest.fixture(scope="module")
def http():
    with web.client() as http:
        yield http


@pytest.fixture
def listen(home, monkeypatch):
    """Opens ports with no notebook behind them, and gives each one's local URL."""
    monkeypatch.setattr(consent, "Documents", NoDocuments)
    loop, servers = asyncio.new_event_loop(), []
    thread = threading.Thread(target=loop.run_forever)
    thread.start()

    async def start(options):
        gateway = Gateway("port", None, MCPGateway())
        servers.append(PortServer(gateway, ServeOptions(**{"port": 0, "oauth": True} | options)))
        await servers[-1].start()
        return servers[-1].local_url

    yield lambda **options: asyncio.run_coroutine_threadsafe(start(options), loop).result()
    for server in servers:
        asyncio.run_coroutine_threadsafe(server.stop(), loop).result()
    loop.call_soon_threadsafe(loop.stop)
    thread.join()
    loop.close()


@pytest.fixture
def client(http, listen):
    return OAuthClient(http, listen(), client_name="Chat\x1b\n app")


@pytest.fixture
def ben(home):
    return Tokens().create("ben", notebooks=None)


def works(client, issued, url=None):
    """Whether the endpoint accepts the access token. After the login, a GET gets status 405."""
    login = {"Authorization": f"Bearer {issued['access_token']}"}
    return {405: True, 401: False}[client.http.get(url or client.url, headers=login).status_code]


def test_the_401_leads_to_both_discovery_documents(http, listen):
    url = listen(public_url=PUBLIC_URL)
    origin, path = url.removesuffix("/mcp"), "/.well-known/oauth-protected-resource/sales/mcp"
    challenge = http.post(url).headers["www-authenticate"]
    assert f'resource_metadata="https://mcp.example{path}"' in challenge
    resource = http.get(origin + path).json()
    server = http.get(f"{origin}/.well-known/oauth-authorization-server/sales").json()
    assert resource["resource"] == PUBLIC_URL
    assert resource["authorization_servers"] == [server["issuer"]] == ["https://mcp.example/sales"]
    assert server["token_endpoint"] == f"{PUBLIC_URL}/token"
    assert server["code_challenge_methods_supported"] == ["S256"]
    assert server["client_id_metadata_document_supported"]
    assert http.get(origin + path, headers={"Host": "other.example"}).status_code == 403


def test_without_the_option_there_is_no_sign_in(http, listen):
    url = listen(oauth=False)
    assert "resource_metadata" not in http.post(url).headers["www-authenticate"]
    assert http.post(f"{url}/register").status_code == 404


@pytest.mark.parametrize(
    "options",
    [{"port": None}, {"no_auth": True}, {"public_url": "http://mcp.example/mcp"}],
    ids=str,
)
def test_options_that_cannot_go_with_oauth_are_refused(listen, options):
    with pytest.raises(UsageError, match="--oauth"):
        listen(**options)


def test_only_a_guests_own_token_is_an_invitation(client, ben):
    issued = client.sign_in(ben)
    for token in (Tokens().owner(), issued["access_token"], ben[:-1], ""):
        refused = client.http.post(client.link(), data={"token": token})
        assert (refused.status_code, refused.headers.get("location")) == (403, None)
    assert len(list(SignIns(Tokens()).folder.iterdir())) == 1


def test_a_bad_request_is_explained_and_never_redirected(client, ben):
    changes = [
        *({"redirect_uri": CALLBACK + more} for more in ("/", "?a=b", "/../callback", "#a")),
        {"redirect_uri": "https://client.example:8443/callback"},
        {"code_challenge": None},
        {"code_challenge": ""},
        {"code_challenge_method": "plain"},
        {"code_challenge_method": None},
        {"response_type": "token"},
        {"resource": "https://other.example/mcp"},
        {"client_id": "unknown é"},
        {"state": "s" * 9000},
    ]
    for link in [*(client.link(**change) for change in changes), client.link() + "&state=2"]:
        refused = client.http.post(link, data={"token": ben})
        assert (refused.status_code, refused.headers.get("location")) == (400, None), link
        assert "Cannot sign in" in refused.text


def test_only_the_port_of_a_loopback_redirect_may_vary(client):
    native = OAuthClient(client.http, client.url, redirect_uris=["http://localhost:1/cb"])
    statuses = {
        "http://localhost:5555/cb": 200,
        "http://localhost/cb": 200,
        "http://localhost:5555/other": 400,
        "http://127.0.0.1:1/cb": 400,
        "http://localhost:1@other.example/cb": 400,
    }
    for uri, status in statuses.items():
        assert client.http.get(native.link(redirect_uri=uri)).status_code == status, uri


def test_unsafe_redirects_cannot_be_registered(client):
    unsafe = ["http://a.example/", "javascript:alert(1)", "http://localhost.a.example/"]
    for uri in [*unsafe, "https://a@b.example/", CALLBACK + "#a", CALLBACK + "a" * 3000]:
        refused = OAuthClient(client.http, client.url, redirect_uris=[uri])
        assert refused.registered["error"] == "invalid_redirect_uri", uri


def test_a_code_needs_its_client_verifier_and_resource_and_works_once(client, ben):
    code = client.code(ben)
    assert OAuthClient(client.http, client.url).redeem(code)["error"] == "invalid_grant"
    assert client.redeem(code, code_verifier="w" * 43)["error"] == "invalid_grant"
    assert client.redeem(code, resource=PUBLIC_URL)["error"] == "invalid_target"
    issued = client.redeem(code, resource=client.url.replace("http", "HTTP") + "/")
    assert works(client, issued)
    assert client.redeem(code)["error"] == "invalid_grant"
    assert not works(client, issued)


def test_a_reused_refresh_token_ends_its_family_and_a_forged_one_does_not(client, ben):
    first, other = client.sign_in(ben), client.sign_in(ben)
    latest = client.refresh(client.refresh(first))
    forged = {"refresh_token": latest["access_token"].replace("access", "refresh")}
    assert client.refresh(forged)["error"] == "invalid_grant"
    assert works(client, latest)
    assert not works(client, {"access_token": latest["refresh_token"]})
    assert client.refresh(first)["error"] == client.refresh(latest)["error"] == "invalid_grant"
    assert [works(client, latest), works(client, other)] == [False, True]


def test_of_simultaneous_uses_of_a_code_only_one_succeeds(client, ben):
    code = client.code(ben)
    with ThreadPoolExecutor(8) as pool:
        uses = pool.map(lambda _: SignIns(Tokens()).exchange(code, "code", client.url), range(8))
    assert sum(map(bool, uses)) == 1


def test_a_client_with_a_secret_must_send_it(client, ben):
    method = {"token_endpoint_auth_method": "client_secret_post"}
    ours, twin = (OAuthClient(client.http, client.url, **method) for _ in range(2))
    code = ours.code(ben)
    for secret in ("", twin.registered["client_secret"]):
        assert ours.redeem(code, client_secret=secret)["error"] == "invalid_client"
    assert works(ours, ours.redeem(code))


def test_a_client_with_a_metadata_document_signs_in_without_registering(client, ben):
    client.id = DOCUMENT_URL
    assert f"according to {DOCUMENT_URL}" in client.http.get(client.link()).text
    assert client.http.get(client.link(redirect_uri=CALLBACK + "2")).status_code == 400
    assert works(client, client.refresh(client.sign_in(ben)))


@pytest.mark.parametrize("kind", ["access_token", "refresh_token"])
def test_a_client_can_revoke_its_sign_in(client, ben, kind):
    issued = client.sign_in(ben)
    assert client.post("revoke", token=issued[kind]).status_code == 200
    assert not works(client, issued)
    assert client.refresh(issued)["error"] == "invalid_grant"


def test_sign_ins_are_listed_and_end_with_their_guest(home, client, ben):
    issued = client.sign_in(ben)
    listed = str(jupyter_mcp(home, "token", "list"))
    assert f"from Chat app (client.example) to {client.url}" in listed
    Tokens().revoke("ben")
    Tokens().create("ben", notebooks=None)
    assert not works(client, issued)
    assert SignIns(Tokens()).list() == []
    assert client.refresh(issued)["error"] == "invalid_grant"


def test_codes_tokens_and_guests_expire(client, ben, monkeypatch):
    brief = client.sign_in(Tokens().create("brief", notebooks=None, lifetime=200))
    code, issued, now = client.code(ben), client.sign_in(ben), time.time()
    monkeypatch.setattr(time, "time", lambda: now + 301)
    assert client.redeem(code)["error"] == client.refresh(brief)["error"] == "invalid_grant"
    assert [works(client, brief), works(client, issued)] == [False, True]
    monkeypatch.setattr(time, "time", lambda: now + 3601)
    assert not works(client, issued)
    assert works(client, client.refresh(issued))


def test_a_sign_in_holds_on_every_server_of_its_url_and_on_no_other(http, listen, ben):
    client = OAuthClient(http, listen(public_url=PUBLIC_URL))
    code = client.code(ben)
    client.url = listen(public_url=PUBLIC_URL)
    issued = client.redeem(code)
    assert works(client, issued, listen(public_url=PUBLIC_URL))
    assert not works(client, issued, listen(public_url=PUBLIC_URL, oauth=False))
    client.url = listen()
    assert not works(client, issued)
    assert client.refresh(issued)["error"] == "invalid_grant"


def test_the_stored_sign_in_is_versioned_private_and_has_no_secret(client, ben):
    code = client.code(ben)
    issued = client.redeem(code)
    [path] = SignIns(Tokens()).folder.iterdir()
    text = path.read_text()
    assert json.loads(text)["version"] == 1
    for secret in (ben, code, issued["access_token"], issued["refresh_token"]):
        assert not any(half in text for half in (secret[-32:], secret[-64:-32]))
    assert sys.platform == "win32" or path.stat().st_mode & 0o077 == 0
    path.write_text(text[:-9])
    assert not works(client, issued)


def test_registrations_attempts_and_sign_ins_are_bounded(client, ben):
    register = f"{client.url}/register"
    assert client.http.post(register, content=b" " * 20_000).status_code == 413
    issued = [client.sign_in(ben) for _ in range(MAX_PER_GUEST + 1)]
    assert [works(client, each) for each in issued] == [False] + [True] * MAX_PER_GUEST
    for url in (register, client.link()):
        assert 429 in (client.http.post(url).status_code for _ in range(200))
    assert works(client, client.refresh(issued[-1]))


@pytest.mark.parametrize("query", ["?tenant=&flag", "?a=1&b=2&a=3", "?next=/a%20b%FF"])
def test_the_query_of_a_redirect_uri_is_kept_as_it_is(client, ben, query):
    client = OAuthClient(client.http, client.url, redirect_uris=[CALLBACK + query])
    location = client.http.post(client.link(), data={"token": ben}).headers["location"]
    assert location.startswith(f"{CALLBACK}{query}&code=")


def test_a_parameter_without_a_value_counts_as_omitted(client, ben):
    link = client.link(redirect_uri="", state="", resource="", scope="")
    approved = client.http.post(link, data={"token": ben})
    assert approved.status_code == 303
    assert set(httpx.URL(approved.headers["location"]).params) == {"code", "iss"}


def test_a_code_that_is_used_again_after_its_expiry_ends_the_sign_in(client, ben, monkeypatch):
    code, now = client.code(ben), time.time()
    issued = client.redeem(code)
    monkeypatch.setattr(time, "time", lambda: now + 301)
    assert works(client, issued)
    assert client.redeem(code)["error"] == "invalid_grant"
    assert not works(client, issued)


def test_a_deeply_nested_client_id_is_an_unknown_client(client):
    nested = b'[1,"",["name",[],"none",' + b"[" * 11_000
    client.id = base64.urlsafe_b64encode(nested).decode()
    assert client.post("token").status_code == 401
