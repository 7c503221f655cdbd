"""crew agents"""

from typing import Annotated

import typer

from crew.cli import common, completion

app = typer.Typer()


@app.command()
def agents(
    name: Annotated[
        str | None,
        typer.Argument(metavar="[NAME]", help="Print this agent as an agent file.", autocompletion=completion.agents),
    ] = None,
    as_json: common.Json = False,
) -> None:
    """List the agents, or print one in full."""
    from crew.config import report
    from crew.config.syntax import dump_yaml

    config = common.config(trust=True)
    for warning in report.warnings(config):
        common.tell(warning)
    if name is not None:
        agent = config.agent(name)
        if as_json:
            common.show_json(report.agent_facts(config, agent))
        else:
            fields = {key: value for key, value in agent if value or key in ("writes", "tools", "listed")}
            common.show(dump_yaml(fields).rstrip("\n"))
        return
    listed = [report.agent_facts(config, agent) for agent in config.agents.values()]
    rows = (
        (
            facts["name"],
            "yes" if facts["writes"] else "no",
            ", ".join(facts["model"]) or facts["category"] or "-",
            ", ".join(report.short_source(config, source) for source in facts["sources"]),
            facts["description"],
        )
        for facts in listed
    )
    common.show_list(as_json, listed, ("name", "writes", "model or category", "from", "job"), rows)
