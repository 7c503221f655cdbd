"""The browser skills, with Playwright MCP and a real Chromium on pages served from loopback."""

import json
import re

import psutil
import pytest

from crew.demo.script import call, cast
from tests.support.context import seated
from tests.support.mcp_server import serving
from tests.support.scratch import commit, git, wait_for

browser = pytest.mark.needs("playwright-mcp", "chromium", "bwrap")
PAGE = """<title>Counter</title><h1></h1><button onclick="localStorage.n = +(localStorage.n || 0) + 1;
document.cookie = 'user=ada'; show()">Add</button><script>
function show() { document.querySelector("h1").textContent = `Clicks: ${localStorage.n || 0} ${document.cookie}` }
show()</script>"""


@pytest.fixture
def page():
    with serving(lambda request: request.reply(200, PAGE, "text/html")) as server:
        yield server.url


def browsers(home):
    return [p for p in psutil.process_iter(["cmdline"]) if any(str(home) in word for word in p.info["cmdline"] or ())]


@pytest.mark.slow
@browser
@pytest.mark.needs("ty", "mcp-server-everything")
def test_one_agent_renames_rewrites_calls_a_server_and_shows_spotter_a_page(crew, model, repo, home, page):
    commit(repo, {"main.py": 'from app import greet\n\nprint(greet("é"))\n', "check.py": "import main\n"})

    def use(name, /, **args):
        return call("tools", name=name, args=args)

    def click(request):
        return use("playwright.browser_click", target=re.search(r'button "Add" \[ref=(\w+)', request.last)[1])

    def look(request):
        return use("look_at", paths=[re.search(r"Saved as (\S+\.png)", request.last)[1]], question="What is the count?")

    captain = [
        use("rename", path="app.py", line=1, symbol="greet", new_name="welcome"),
        use("ast_replace", pattern="print($A)", rewrite="print($A, flush=True)", lang="python", apply=True),
        use("everything.get-sum", a=20, b=22),
        call("skill", name="playwright"),
        use("playwright.browser_navigate", url=page),
        use("playwright.browser_snapshot"),
        click,
        use("playwright.browser_snapshot"),
        use("playwright.browser_take_screenshot"),
        look,
        lambda request: request.last,
    ]
    script = cast({"@captain": captain, "@spotter": "It shows one click."})
    server = model(script, mcp={"everything": {"command": "mcp-server-everything"}})
    result = crew("run", "Do it all", "--json", "--check", "python check.py", timeout=300)
    assert result.code == 0 and result.json["verified"] and "It shows one click." in result.json["answer"], result
    assert (repo / "main.py").read_text() == 'from app import welcome\n\nprint(welcome("é"), flush=True)\n'
    assert git(repo, "status", "--porcelain") == " M app.py\n M main.py"
    last = server.requests[-1]
    assert "is 42" in last.text and "Clicks: 1" in last.text and not last.images
    assert [request.images for request in server.requests if request.agent == "spotter"] == [["image/png"]]
    assert len({json.dumps(request.body["tools"]) for request in server.requests if request.agent == "captain"}) == 1
    wait_for(lambda: not browsers(home))


@pytest.mark.slow
@browser
@pytest.mark.parametrize(("skill", "later"), [("dev-browser", "Clicks: 1 user=ada"), ("playwright", "Clicks: 0")])
def test_only_dev_browser_keeps_its_state_from_turn_to_turn(repo, home, page, skill, later):
    (scratch := home / "run").mkdir()

    def turn(action):
        code = f"async page => {{ await page.goto('{page}'); {action}; return await page.innerText('h1') }}"
        with seated(repo, settings={"browser": {"skill": skill}}, scratch=scratch, writes=False) as seat:
            return seat("tools", name=f"{skill}.browser_run_code_unsafe", args={"code": code}).text

    assert "Clicks: 1 user=ada" in turn("await page.click('button')")
    assert later in turn("")


def test_a_missing_browser_is_named_with_its_remedy(repo):
    with seated(repo, settings={"browser": {"executable": "no-such"}, "permissions": {"shell": "allow"}}) as seat:
        result = seat("tools", name="playwright.browser_snapshot", args={})
    assert result.error and "Check browser.executable" in result.text and "\n" not in result.text
