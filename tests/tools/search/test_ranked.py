import pytest

from tests.support.scratch import commit, write_files

FILES = {
    "net/client.py": "import http\n\n\nclass ClientConfig:\n    timeout = 3\n    max_retries = 5\n",
    "net/send.py": "def send(request):\n    # no retry here\n    return http.post(request)\n",
    "tests/test_client.py": "def test_retries_are_configured():\n    assert ClientConfig().max_retries == 5\n",
    "web/session.ts": "export function validateAuthToken(token: string) {}\n",
    "billing/invoices.go": "package billing\n",
    "shop/catalog.py": "catalog = dialog = analog = []\n",
    "core/out.py": "def log_line(text): ...\n",
} | {f"plugins/p{n}.py": "config = load_config()\n" for n in range(80)}


@pytest.mark.parametrize(
    ("query", "best"),
    [
        ("where are retries configured", "net/client.py\n4\tclass ClientConfig:\n6\t    max_retries = 5"),
        ("tests of the retry configuration", "tests/test_client.py"),
        ("How is authentication validated?", "web/session.ts"),
        ("invoice", "billing/invoices.go"),
        ("logging", "core/out.py"),
        ("(*[\\ zebra -- $(ls)", "Nothing matches"),
        ("where is it?", "The query has no word"),
    ],
)
def test_the_best_answer_comes_first(seat, repo, query, best):
    commit(repo, FILES)
    assert seat("search", query=query).text.startswith(best)


def test_secrets_and_links_out_are_not_searched(seat, repo, tmp_path):
    write_files(repo, {".env": "ZEBRA=1", "../outside": "zebra = 2", "new.py": "zebra = 3"})
    (repo / "zebra.py").symlink_to(tmp_path / "outside")
    assert seat("search", query="zebra").text == "new.py\n1\tzebra = 3"
