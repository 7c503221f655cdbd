import pytest

from crew.cli.output.summary import markdown
from crew.demo.script import call, cast, steps
from crew.journal.store import Journal

pytestmark = pytest.mark.slow


def test_a_budget_binds_a_delegate_with_no_price(crew, model):
    lead = [call("delegate", agent="sage", prompt="Think."), lambda request: request.last]
    prices = {"local/m": {"input_price": 3, "output_price": 15}}
    served = model(cast({"@captain": lead, "@sage": "Advice."}), models=prices, agents={"sage": {"model": "local/new"}})
    result = crew("run", "Go.", "--budget", "1", "--json")
    assert "--budget cannot hold, because local/new" in result.json["answer"], result
    assert {request.agent for request in served.requests} == {"captain"}


def test_a_missing_price_is_said_once_in_a_conversation_and_not_to_reviewers(crew, repo, model):
    model(steps("One.", "Two."))
    assert "no known price" in str(crew("run", "Hi.", "--json").json["warnings"])
    journal = Journal(repo)
    assert "no known price" not in markdown(journal.state(journal.find()))
    assert crew("run", "More.", "--continue", "--json").json["warnings"] == []
