import time
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from crew.text import MASK, clip, headline, mask, printable, secret_spans

RANDOM = "q7Lm2Xv9Rt4Bn8Kc1Zp5Hd3Wf6Js0YgA"
KEYS = [
    "sk-ant-api03-" + RANDOM,
    "sk-proj-" + RANDOM,
    "sk_live_" + RANDOM,
    "AKIA" + RANDOM[:16].upper(),
    "AIza" + RANDOM + "abc",
    "ghp_" + RANDOM + "abcd",
    "github_pat_" + RANDOM,
    "glpat-" + RANDOM,
    "xoxb-" + "1234-5678-" + RANDOM,
    "npm_" + RANDOM + "abcd",
    "hf_" + RANDOM,
    f"eyJ{RANDOM}.eyJ{RANDOM}.{RANDOM}",
]
BEGIN, END = (f"-----{word} RSA PRIVATE KEY-----" for word in ("BEGIN", "END"))


@pytest.mark.parametrize("key", KEYS)
@pytest.mark.parametrize("around", ["{}", "İé key: '{}'\r\n", r'"a\n{}"', "\x1b[32m{}\x1b[0m", "a\n-{}\n", "?k={}&"])
def test_keys_are_masked_wherever_they_stand(key, around):
    assert mask(around.format(key)) == around.format(MASK)


@pytest.mark.parametrize(
    ("around", "secret"),
    [
        ("İ postgres://app:{}@db:5432/x", "hunter2"),
        ("redis://:{}@cache", "p@ss%40wörd"),
        ("Authorization: Bearer {}", RANDOM),
        ("Authorization: Basic {}", "dXNlcjpodW50ZXIyMjIy"),
        ("aws_secret_access_key = {}", RANDOM + "/abc+def"),
        ('{{"apiKey": "{}"}}', RANDOM),
        ("export SERVICE_TOKEN={}", RANDOM),
        ("DB_PASSWORD={}\n", "hunter22"),
        ("client_secret: {}", RANDOM),
    ],
)
def test_secrets_are_known_by_what_precedes_them(around, secret):
    assert mask(around.format(secret)) == around.format(MASK)


@pytest.mark.parametrize("separator", ["\n", "\r\n", "\\n", "\n    12\t", '\\n"\n  "', "\n-"])
@pytest.mark.parametrize("ending", [["c2hvcnQ=", END, "after"], []])
def test_a_private_key_is_masked_line_by_line(separator, ending):
    lines = [BEGIN, RANDOM * 2, RANDOM[::-1] * 2, *ending]
    assert mask(separator.join(lines)) == separator.join(x if x in (BEGIN, END, "after") else MASK for x in lines)


@pytest.mark.parametrize(
    "code",
    [
        "password = get_password()",
        'url = f"postgres://{user}:{password}@{host}/db"',
        "postgres://$USER:${PASSWORD}@host postgres://%s:%s@host postgres://user:password@host",
        "http://localhost:8080/a@b ssh://git@host:22/x http://host:80?mail=a@b",
        'headers = {"Authorization": f"Bearer {token}"}  # Bearer authentication_scheme',
        "token = base64EncodedSha256Value; api_key=settings.oauth2_client_api_key",
        "connect(db_password=password2, secret=load_secret_from_v2_vault())",
        "DB_PASSWORD=${DB_PASSWORD1}",
        "task-runner-for-all-the-things-2 sk-learn-compatible-estimator",
        f'if line == "{BEGIN}":\n    return parse_the_private_key_that_follows(line)',
        "commit 3f786850e387550fdab836ed7e6dc881de23001b",
    ],
)
def test_ordinary_code_is_left_alone(code):
    assert mask(code) == code


def test_crews_own_source_has_nothing_to_mask():
    sources = (Path(__file__).parents[1] / "crew" / "workspace").rglob("*.py")
    assert [path.name for path in sources if secret_spans(path.read_text())] == []


def test_values_of_secret_variables_are_masked_unless_they_are_plain_words(monkeypatch, tmp_path):
    monkeypatch.setenv("WORK_KEY", "an-odd-shape-of-key")
    monkeypatch.setenv("PGPASSWORD", "postgres")
    monkeypatch.setenv("APP_CREDENTIALS", str(tmp_path))
    monkeypatch.setenv("MAX_TOKENS", "a-value-of-no-secret")
    plain = f" postgres {tmp_path} a-value-of-no-secret"
    assert mask("an-odd-shape-of-key" + plain) == MASK + plain


PIECES = [*KEYS, BEGIN, END, RANDOM, MASK, "://", "a:", "@", " ", "\n", "Bearer ", "token=", "_password=", '"', "x1"]


@settings(derandomize=True, max_examples=300, deadline=None)
@given(st.lists(st.sampled_from(PIECES), max_size=10).map("".join))
def test_masking_twice_changes_nothing_more(text):
    assert mask(mask(text)) == mask(text)


@pytest.mark.parametrize(
    "unit", ["eyJ", "-eyJ", "1meyJ", "sk-", "://a:", "://", "token=", "bearer ", "_password=", BEGIN, BEGIN + "A" * 50]
)
def test_hostile_text_takes_linear_time(unit):
    def cost(size):
        began = time.process_time()
        mask(unit * (size // len(unit)))
        return time.process_time() - began

    assert cost(400_000) < 40 * cost(40_000) + 0.05


def test_text_is_made_safe_to_show():
    assert printable("\x1b[31mred\x1b]0;title\x07\x00\tok\n") == "red\tok\n"
    assert headline("one\n two three", 9) == "one two …"
    assert clip("a" * 50 + "b" * 50, 30) == "a" * 10 + "\n[… 70 characters left out …]\n" + "b" * 20
