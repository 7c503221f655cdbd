import random
import subprocess
import sys

import pytest
from hypothesis import example, given
from hypothesis import strategies as st

from crew.errors import Refused
from crew.memory.bank import MemoryBank
from crew.memory.injection import inject
from crew.memory.store import DAY, Memory
from crew.text import MASK
from tests.support.scratch import write_files

MIGRATIONS = [
    "Give each migration a downgrade step.",
    "A migration never imports the models.",
    "Never edit a migration that has been merged.",
]


class Clock:
    now = 1_800_000_000.0

    def __call__(self):
        return self.now


@pytest.fixture
def bank(tmp_path):
    with MemoryBank(tmp_path, clock=Clock()) as bank:
        yield bank


def found(bank, query, **options):
    return [hit.memory.text for hit in bank.search(query, **options)]


def work(bank, request, passed=True):
    """One task, as the engine treats it. Returns the new rules."""
    bank.give("task", inject(bank, request)[1])
    return bank.judge("task", passed)


def proven(bank, topic, utility, scope="project", padding=""):
    """Three learnings on a topic, and the rules that they make."""
    for number in range(3):
        text = f"{topic} {topic}{'xyz'[number] * 3} {padding}".strip()
        bank.merge(Memory(text, created=bank.clock() - 8 * DAY, utility=utility, uses=10, scope=scope))
    bank.give("task", [bank.add("Something else entirely.", scope=scope)[0]])
    return bank.judge("task", True)


@pytest.mark.parametrize(
    ("text", "query"),
    [
        ("Raise AppError in handlers.", "app error"),
        ("Raise AppError in handlers.", "apperror"),
        ("Raise apperror in handlers.", "return an app error"),
        ("Raise an app error in handlers.", "AppError"),
        ("HTTPServer reads max_retry_count.", "retries of the http server"),
        ("Das Menü ist übersetzt.", "MENU"),
        ("数据库迁移必须可以回滚", "添加数据库迁移"),
        ("Run the tests with -x.", "How do I run the tests?"),
    ],
)
def test_a_memory_is_found_however_its_words_are_spelled(bank, text, query):
    bank.add(text)
    bank.add("Buttons take their colours from the theme.", scope="user")
    assert found(bank, query) == [text]


def test_one_shared_word_counts_only_as_the_subject_of_a_memory_that_none_outdoes(bank):
    texts = ["Charts freeze when one draws a whole year.", "Certificates renew by themselves and last for a year."]
    texts += ["Rate limits key on the forwarded address.", "Rates of exchange come from the bank."]
    for text in texts:
        bank.add(text)
    assert found(bank, "Let the chart show next year") == texts[:1]
    assert found(bank, "Show the year in the footer") == []
    assert found(bank, "Raise the rate limit") == texts[2:3]
    assert len(found(bank, "year")) == 2


def test_common_words_alone_do_not_clear_the_floor(bank):
    bank.add("Add a new test file when you change the invoice code.")
    assert inject(bank, "Add a favicon and change the footer's colour to match the logo.") == ("", [])
    assert found(bank, "add a favicon", floor=False)


@given(st.text(st.characters(codec=None) | st.sampled_from("\"*^:(){}-+' \0\ud800"), max_size=60))
@example('NEAR(a b) OR "x AND terms: NOT*')
@example("'; DROP TABLE memories; --")
def test_any_text_is_safe_to_store_and_to_search_for(bank, text):
    bank.add("Invoices round half up.")
    assert "Invoices round half up." in found(bank, f"invoices {text}", floor=False, limit=1000)
    try:
        memory, _ = bank.add(text)
    except Refused:
        return
    assert memory.text in found(bank, memory.text, floor=False, limit=1000)
    bank.forget(memory)
    bank.stores["project"].rows("INSERT INTO search (search, rank) VALUES ('integrity-check', 1)")


def test_recency_halves_in_sixty_days_and_utility_outweighs_it(bank):
    old, _ = bank.add("Invoices round upward.")
    bank.clock.now += 60 * DAY
    new, _ = bank.add("Invoices round downward.")
    first, second = bank.search("invoices")
    assert (first.memory.id, second.score / first.score) == (new.id, pytest.approx(0.75))
    old.utility = 0.95
    bank.stores["project"].put(old)
    assert found(bank, "invoices")[0] == old.text


def test_a_rare_word_is_found_among_many_memories_that_share_the_rest(bank):
    wanted, _ = bank.add("Ledger exports need the quokka flag.")
    with bank.stores["project"].writing():
        for number in range(2600):
            bank.stores["project"].put(Memory(f"Ledger exports number {number}"))
    assert found(bank, "quokka ledger exports")[0] == wanted.text
    assert len(found(bank, "ledger exports")) == 10


@pytest.mark.parametrize(
    ("one", "other", "merged"),
    [
        ("Use pnpm for installs.", "use PNPM for installs", True),
        ("Use pnpm for frontend installs.", "Always use pnpm for all the frontend package installs!", True),
        ("Run migrations before the tests.", "Before the tests, run migrations.", True),
        ("Use pnpm for frontend installs.", "Never use pnpm for frontend installs.", False),
        ("Use pnpm for frontend installs.", "Don't use pnpm for frontend installs.", False),
        ("Pin numpy<2 in the lock file.", "Pin numpy>=2 in the lock file.", False),
        ("Format C++ sources with the linter.", "Format C# sources with the linter.", False),
        ("A limit of -1 turns the cache off.", "A limit of 1 turns the cache off.", False),
        ("Prefer tabs over spaces.", "Prefer spaces over tabs.", False),
        ("The billing mock server listens on port 3000.", "The billing mock server listens on port 4000.", False),
        ("Service A reads the shared orders queue.", "Service B reads the shared orders queue.", False),
    ],
)
def test_only_what_says_the_same_is_merged(bank, one, other, merged):
    bank.add(one)
    work(bank, one)
    memory, new = bank.add(other)
    assert (new, memory.uses, bank.count()) == (not merged, merged, 2 - merged)


def test_failures_or_a_dispute_silence_a_memory_until_the_user_says_it_again(bank):
    text = "Invoices round half up."
    memory, _ = bank.add(text)
    for _ in range(5):
        assert found(bank, "invoices")
        work(bank, "invoices", passed=False)
    bank.add(text, source="cadet")
    assert not found(bank, "invoices") and found(bank, "invoices", floor=False)
    bank.add(text)
    assert found(bank, "invoices")
    bank.dispute("task", memory.id)
    assert not found(bank, "invoices")


def test_a_memory_is_demoted_while_its_file_is_gone_or_rewritten(bank, tmp_path):
    lines = [f"line {number}\n" for number in range(100)]
    write_files(tmp_path, {"src/tax.py": "".join(lines)})
    memory, _ = bank.add("Rates in src/tax.py round upward.")
    bank.add("Shipping rates come from the carrier's weekly price sheet, sent by fax on Mondays.")

    def top(content):
        write_files(tmp_path, {"src/tax.py": content}) if content else (tmp_path / "src/tax.py").unlink()
        return bank.search("rates")[0].memory.id == memory.id, bank.stale(memory)

    assert top("".join(lines[10:]).replace("\n", "\r\n") + "more\n" * 500) == (True, None)
    assert top("other\n" + lines[0]) == (False, "src/tax.py was rewritten")
    assert top(None) == (False, "src/tax.py is gone")
    assert "out of date: src/tax.py is gone" in inject(bank, "rates")[0]
    assert top("".join(lines)) == (True, None)


@pytest.mark.parametrize("seed", range(5))
def test_ordinary_use_makes_a_golden_rule(bank, seed):
    """Three tasks a working day, half of them on migrations, and one in seven fails."""
    chance, start = random.Random(seed), bank.clock.now
    for text in [*MIGRATIONS, "Buttons take their colours from the theme."]:
        bank.add(text)
    for day in (day for day in range(28) if day % 7 < 5):
        bank.clock.now = start + day * DAY
        for _ in range(3):
            request = chance.choice(["Write a migration for the orders table.", "Restyle the buttons."])
            assert not work(bank, request, chance.random() > 1 / 7) or day >= 7
    (rule,) = [hit.memory for hit in bank.rules()]
    assert rule.text.startswith("Always") and all(text in rule.text for text in MIGRATIONS)
    told = inject(bank, "Another migration, and restyle the buttons.")[0].splitlines()
    assert [line.split()[1] for line in told[2:-1]] == ["Always", "Buttons"]


@pytest.mark.parametrize(
    "lack",
    [
        {"uses": 9},
        {"utility": 0.9},
        {"created": Clock.now - 6.9 * DAY},
        {"text": "Tabs."},
        {"files": {"gone": None}},
        {},
    ],
)
def test_a_rule_needs_three_learnings_that_meet_every_condition(bank, lack):
    for text, change in zip(MIGRATIONS, [lack, {}, {}], strict=True):
        bank.merge(Memory(**{"text": text, "created": Clock.now - 7 * DAY, "utility": 0.91, "uses": 10} | change))
    bank.add("Invoices round half up.")
    assert len(work(bank, "invoices")) == (not lack)


def test_five_rules_a_scope_and_a_stronger_one_displaces_the_weakest(bank):
    for topic, utility in {"alpha": 0.95, "bravo": 0.92, "delta": 0.96, "echo": 0.97, "golf": 0.98}.items():
        assert proven(bank, topic, utility)
    assert not proven(bank, "hotel", 0.91)
    assert proven(bank, "india", 0.91, "user")
    assert proven(bank, "kilo", 0.93)
    topics = [hit.memory.text.split()[4] for hit in bank.rules("project")]
    assert topics == ["golf:", "echo:", "delta:", "alpha:", "kilo:"]
    assert len(found(bank, "bravo")) == 3


@pytest.mark.parametrize("end", ["forget the rule", "forget a member", "dispute", "fail"])
def test_a_rule_ends_and_does_not_come_straight_back(bank, end):
    (rule,) = proven(bank, "alpha", 0.95)
    if end.startswith("forget"):
        bank.forget(rule if "rule" in end else bank.get("p1"))
    elif end == "dispute":
        bank.dispute("other", rule.id)
    for _ in range(4 * (end == "fail")):
        work(bank, "anything", passed=False)
    work(bank, "alpha")
    assert not bank.rules() and len(found(bank, "alpha")) >= 2


def test_the_budget_shrinks_as_the_context_fills(bank):
    for topic in ("alpha", "bravo", "delta", "echo", "golf"):
        proven(bank, topic, 0.95, padding="need to be made with the same work as any other of them, every time")
    for number in range(30):
        bank.add(f"Invoices of shop {number} round in a way of their own, which the accountants insist on.")

    def told(used):
        text, _ = inject(bank, "Total the invoices.", used)
        return len(text) / 3.5, [line.split()[1] for line in text.splitlines()[2:-1]]

    size, kinds = told(0.69)
    assert 400 < size <= 500 and kinds == sorted(kinds) and set(kinds) == {"Always", "Invoices"}
    size, kinds = told(0.7)
    assert size <= 200 and set(kinds) == {"Always"} and "golf" in inject(bank, "golf", 0.84)[0].splitlines()[2]
    assert inject(bank, "invoices and golf", 0.85) == ("", [])


def test_the_longest_rule_fits_the_smallest_budget(bank):
    proven(bank, "alpha", 0.95, padding="work " * 190)
    assert "Always" in inject(bank, "alpha", 0.8)[0]


SECRET_FILES = {
    ".env": b"\xef\xbb\xbfDB_PASSWORD=swordfish\r\nexport LICENCE='zebra-77-quartz'\r\n"
    b"REGION=north # near\r\nHOST=localhost\r\n",
    "deploy/keys/server.pem": "-----BEGIN CERTIFICATE-----\nMIIBszCCAVmgAwIBAgIUQ7x9Kq==\n-----END CERTIFICATE-----\n",
    "config/credentials.json": '{"user": "bob", "pin_code": "88-41-ZZ"}',
    ".netrc": "machine example.com login bob password marmalade",
}


@pytest.mark.parametrize(
    ("said", "secret"),
    [
        *((key, key[-12:]) for key in ("AKIA" + "Q7" * 8, "sk-ant-" + "a1B2" * 9, "ghp_" + "a1B2" * 9)),
        ("Authorization: Bearer abc123def456ghi789", "abc123"),
        ("postgres://bob:s3cr3t@db/shop", "s3cr3t"),
        ("-----BEGIN RSA PRIVATE KEY-----\n" + "Ab3d" * 16 + "\n-----END RSA PRIVATE KEY-----", "Ab3d"),
        *((f"{lead}hunter22", "hunter") for lead in ("the password is ", "password ", "curl -u bob:", "mysql -p")),
        ("a login. The password for the staging host is Tr0ub4dor&3", "ub4dor"),
        ("the AWS pair wJalrXUtnFEMI/K7MDENG/bPxRfiCYEXAMPLEKEY", "bPxRfi"),
        ("<PRIVATE>Ann's\n<private>own</private> salary</private>", "salary"),
        ("<private>never closed", "closed"),
        ("gh\x1b[0mp_" + "a1B2" * 9, "a1B2"),
        *((value, value) for value in ("swordfish", "zebra-77-quartz", "88-41-ZZ", "marmalade")),
        ("REGION=north", "north"),
        ("MIIBszCCAVmgAwIBAgIUQ7x9Kq==", "MIIB"),
    ],
)
def test_nothing_secret_reaches_the_disk(bank, tmp_path, home, said, secret):
    write_files(tmp_path, SECRET_FILES)
    assert bank.add(f"Deploys to localhost use {said}")[0].text.startswith("Deploys to localhost use")
    assert secret.lower().encode() not in b"".join(path.read_bytes() for path in home.rglob("memory.db*")).lower()


def test_ordinary_words_and_names_are_not_taken_for_secrets(bank, tmp_path):
    write_files(tmp_path, {".env": "DB_PASSWORD=postgres\nSECRET_KEY=test\nAUTH_ENABLED=true\n"})
    for text in (
        "Start postgres before make test, with strict set to true.",
        "The token is base64-encoded, and the password is argon2id hashed.",
        "getS3ObjectByIdAndETag in src/api/v2/OAuth2ClientV3 calls XMLHttpRequestUpload as of 9fceb02d0ae598e95dc9.",
    ):
        assert bank.add(text)[0].text == text


def test_what_cannot_be_a_memory_is_refused(bank, tmp_path):
    write_files(tmp_path, SECRET_FILES)
    (tmp_path / "link").symlink_to(".env")
    for text, files, why in [
        ("The port is set.", [".env"], "holds secrets"),
        ("The port is set.", ["link"], "holds secrets"),
        ("The port is set.", ["../other"], "outside the project"),
        ("<private>all of it</private>", [], "nothing to remember"),
        (MASK, [], "nothing to remember"),
        ("word " * 300, [], "at most 1000"),
    ]:
        with pytest.raises(Refused, match=why):
            bank.add(text, files)
    assert bank.count() == 0


WRITER = """
import sys
from pathlib import Path
from crew.memory.bank import MemoryBank
sys.stdin.read()
for number in range(20):
    with MemoryBank(Path(sys.argv[1])) as bank:
        bank.add(f"Worker {sys.argv[2]} learned fact {number}.")
        bank.give(sys.argv[2], [bank.add("Invoices round half up.")[0]])
        assert bank.search("invoices")
        bank.judge(sys.argv[2], True)
"""


def test_eight_processes_share_one_store(bank, tmp_path):
    writers = [
        subprocess.Popen([sys.executable, "-c", WRITER, tmp_path, str(n)], stdin=subprocess.PIPE) for n in range(8)
    ]
    for writer in writers:
        writer.stdin.close()
    assert [writer.wait() for writer in writers] == [0] * 8
    assert bank.count() == len(bank.newest(1000)) == 161
    assert bank.search("invoices")[0].memory.uses == 160
