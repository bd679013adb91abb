import pytest
from hypothesis import given
from hypothesis import strategies as st

from jupyter_mcp.redaction import is_secret_name, redact, remember_secret, scrub


@pytest.mark.parametrize(
    "template",
    [
        "password={}",
        "connect(db_password='{}', port=1)",
        'api_key = "two words {}"',
        '{{"accessToken": "{}"}}',
        '"{{\\"client_secret\\": \\"{}\\"}}"',
        "https://example.org/?page=2&api-key={}&n=1",
        "postgresql://ana:{}@db.example/x",
        "postgresql://ana:p@{}@db.example/x",
        "Authorization: Basic {}",
        "sent Bearer {}",
        "X-Api-Key: {}",
        "the key sk-{0}{0} was refused",
        "jmcp_{0}{0}",
        "DRIVER=x;UID=ana;PWD={};",
        "OPENAI_KEY='{}'",
        "db_pass={}",
        "password=b'{}'",
        'password: str = "{}"',
        "mysql --password {} sales",
        "postgresql://ana:a/{}@db.example/x",
        "https://{0}{0}@git.example/x",
        "https://maps.example/?key={0}{0}&q=1",
        "-----BEGIN RSA PRIVATE KEY-----\nProc-Type: 4,ENCRYPTED\n\n{}",
        "-----BEGIN RSA PRIVATE KEY-----\n{}\n-----END RSA PRIVATE KEY-----",
    ],
)
def test_a_secret_is_hidden(template):
    assert "s3cr3tvalue" not in scrub(template.format("s3cr3tvalue"))


@pytest.mark.parametrize(
    "text",
    [
        "max_tokens=100",
        "KeyError: 'region'",
        "sort_key=name",
        "http://localhost:8888/a@b",
        "author: Ana",
        "def login(token: str, password: str): ...",
        "PWD=/home/ana PRIMARY_KEY=id low_pass=3 region_key=north",
        "--no-auth cannot go with --allow-exec",
    ],
)
def test_ordinary_text_is_left_alone(text):
    assert scrub(text) == text


def test_known_values_are_hidden_wherever_they_stand(monkeypatch):
    monkeypatch.setenv("WAREHOUSE_TOKEN", "from-the-environment")
    remember_secret("from-a-header")
    assert scrub("from-the-environment, from-a-header") == "[REDACTED], [REDACTED]"
    assert not is_secret_name("PWD")


def test_data_keeps_its_shape():
    data = {"rows": [{"Secret": {"a": 1}, "n": 1, "note": "token=abc"}]}
    assert redact(data) == {"rows": [{"Secret": "[REDACTED]", "n": 1, "note": "token=[REDACTED]"}]}


@given(st.text(alphabet="ab \n=:,{}"), st.text(alphabet="ab \n=:,{}'\""))
def test_a_named_secret_is_hidden_whatever_surrounds_it(before, after):
    assert "XYZ" not in scrub(f"{before} password='XYZ'{after}")
