"""docs/connectors.md with real clients: `run --oauth` with two workers, behind nginx with TLS."""

import asyncio
import json
import os
import shlex
import ssl
import subprocess
from pathlib import Path
from types import SimpleNamespace

import httpx
import httpx2
import pytest
from mcp import Client
from mcp.client.auth import OAuthClientProvider
from mcp.client.streamable_http import streamable_http_client
from mcp.shared.auth import AuthorizationCodeResult, OAuthClientMetadata

from support import web
from support.browser import chromium
from support.certificates import write_certificate
from support.docs import examples
from support.homes import home_variables
from support.hosts import HttpHost, text_of
from support.nginx import run_nginx
from support.oauth import CALLBACK, OAuthClient
from support.ports import free_port
from support.programs import require
from support.services import Service, write_cells
from support.sites import tokens_of
from support.systems import needs

pytestmark = needs("POSIX", "nginx")


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    home, port = tmp_path_factory.mktemp("home"), free_port()
    home_variables(home)
    url, pem = f"https://127.0.0.1:{port}/mcp", home / "both.pem"
    write_certificate(pem)
    notebook = write_cells(home / "sales.ipynb", *examples("deploy.md")[:2])
    command = examples("connectors.md", "console")[0].splitlines()[0]
    words = shlex.split(command.replace("https://mcp.example/mcp", url))[4:]
    token = tokens_of(home).create("ben", notebooks=[notebook])
    trust = ssl.create_default_context(cafile=pem)
    with Service(home, *words, "--workers", 2) as service:
        [config] = examples("connectors.md", "nginx")
        config = config.replace("8801", str(service.web.base_url.port))
        config = config.replace("listen 443", f"listen 127.0.0.1:{port}")
        for suffix in ("pem", "key"):
            config = config.replace(f"/etc/ssl/mcp.example.{suffix}", str(pem))
        with run_nginx(home, config, port), web.client(verify=trust) as http:

            def approve(link):
                return http.post(link, data={"token": token}).headers["location"]

            service.ready()
            yield SimpleNamespace(
                url=url,
                pem=pem,
                trust=trust,
                token=token,
                http=http,
                approve=approve,
            )


class Storage:
    tokens = client = None

    async def get_tokens(self):
        return self.tokens

    async def set_tokens(self, tokens):
        self.tokens = tokens

    async def get_client_info(self):
        return self.client

    async def set_client_info(self, client):
        self.client = client


def test_the_python_client_signs_in(site):
    answers = []

    async def open_link(link):
        answers.append(httpx.URL(site.approve(link)).params)

    async def callback():
        return AuthorizationCodeResult(**answers.pop())

    async def call():
        metadata = OAuthClientMetadata(client_name="Python", redirect_uris=[CALLBACK])
        auth = OAuthClientProvider(site.url, metadata, Storage(), open_link, callback)
        async with (
            httpx2.AsyncClient(auth=auth, verify=site.trust, trust_env=False, timeout=60) as http,
            Client(streamable_http_client(site.url, http_client=http)) as client,
        ):
            return await client.call_tool("regional_revenue", {"region": "north"})

    assert asyncio.run(call()).content[0].text == "1200"


def test_both_typescript_clients_sign_in_and_refresh(site):
    script = Path(__file__).with_name("sign_in_with_typescript.mjs")
    env = os.environ | {"NODE_EXTRA_CA_CERTS": str(site.pem)}
    output = subprocess.check_output([require("node"), script, site.url, site.token], env=env)
    assert output.split() == [b"1200", b"1200"]


def test_another_notebook_signs_in(site, start_kernel):
    kernel = start_kernel(env={"SSL_CERT_FILE": str(site.pem)})
    request = kernel.submit(f"%mcp connect sales {site.url} --oauth")
    text = ""
    while "Sign in at" not in text:
        kernel.unclaimed.append(message := kernel.client.get_iopub_msg(timeout=60))
        assert message["msg_type"] != "error", message["content"]
        text = message["content"].get("data", {}).get("text/plain", "")
    kernel.client.get_stdin_msg(timeout=60)
    kernel.client.input(site.approve(text.split()[-1]))
    connected = kernel.finish(request)
    assert "jmcp_" not in json.dumps(connected.outputs)
    assert "1200" in kernel.run("%mcp_call sales regional_revenue region=north").text


def test_in_a_browser_the_page_shows_text_asks_for_the_token_and_cannot_be_framed(site):
    name, callback = '<img src=x onerror="alert(1)">Chat', f"{site.url}-callback"
    client = OAuthClient(site.http, site.url, client_name=name, redirect_uris=[callback])
    with chromium() as browser:
        page = browser.new_page(ignore_https_errors=True)
        page.goto(client.link())
        assert page.locator("#client").inner_text() == name
        assert page.locator("#return-host").inner_text() == "127.0.0.1"
        page.fill("input[type=password]", "wrong")
        page.click("button")
        page.get_by_text("not a valid guest's token").wait_for()
        page.fill("input[type=password]", site.token)
        page.click("button")
        page.wait_for_url(f"{callback}?*")
        answer = httpx.URL(page.url).params
        with page.expect_event("console", lambda line: "frame-ancestors" in line.text):
            page.set_content(f'<iframe src="{client.link()}"></iframe>')
        assert page.frames[1].locator("input[type=password]").count() == 0
    assert (answer["state"], answer["iss"]) == ("a b&c", site.url.removesuffix("/mcp"))
    with HttpHost(site.url, client.redeem(answer["code"])["access_token"]) as host:
        assert text_of(host.call("regional_revenue", region="south")) == "800"
