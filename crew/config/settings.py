"""The shape of config.yaml. Every key is optional, so each layer can be checked on its own."""

import re
from typing import Annotated, Any, Literal

from pydantic import AfterValidator, BeforeValidator, Field

from crew.config.fields import (
    AnyCaseEffort,
    Argv,
    Command,
    Commands,
    Count,
    Distinct,
    Dollars,
    Filled,
    ModelName,
    Models,
    Name,
    Names,
    Paths,
    Rounds,
    Seconds,
    Text,
    Url,
    Variable,
    Word,
    Words,
    listed,
    lower,
    separated,
)
from crew.config.fields import Effort as Effort
from crew.config.fields import Section as Section

CLI_PROVIDERS = ("claude", "codex", "gemini", "opencode", "copilot", "cursor", "antigravity")
API_PROVIDERS = ("anthropic", "openai", "google", "openrouter", "ollama")
BUILTIN_PROVIDERS = (*CLI_PROVIDERS, *API_PROVIDERS)
PROVIDER_TYPES = (*BUILTIN_PROVIDERS, "openai-compatible", "bedrock", "vertex", "azure", "acp")
CATEGORIES = {
    "quick": "lookups and small mechanical edits",
    "deep": "long work across many files",
    "ultrabrain": "the hardest reasoning and design",
    "visual-engineering": "user interfaces, styling and images",
    "artistry": "open-ended creative work",
    "writing": "documentation and other prose",
    "unspecified-low": "other routine work",
    "unspecified-high": "other demanding work",
}
"""With what each is for."""


class Provider(Section):
    type: Name | None = Field(default=None, json_schema_extra={"enum": [*PROVIDER_TYPES, None]})
    """How crew talks to it. A built-in provider's type is its name."""
    base_url: Url | None = None
    """The API's address."""
    api_key_env: Variable | None = None
    """The environment variable that holds the key."""
    headers: dict[str, Text] = {}
    """More HTTP headers for an API. `${VAR}` is filled in from the environment."""
    region: Word | None = None
    """For `bedrock` and `vertex`."""
    project: Word | None = None
    """The Google Cloud project, for `vertex`."""
    command: Argv = []
    """A CLI's executable, with any first arguments."""
    env: dict[str, Text] = {}
    """Extra environment variables for a CLI."""
    max_parallel: Count | None = None
    """The most agents that use this provider at once."""
    billing: Annotated[Literal["subscription", "api", "local"], BeforeValidator(lower)] | None = None
    """How its use is paid for, where crew cannot tell. Only `api` counts against the dollar budget."""


class ModelFacts(Section):
    context_window: Count | None = None
    """The most tokens that one request may hold."""
    max_output_tokens: Count | None = None
    """The most tokens in one reply."""
    input_price: Dollars | None = None
    """Dollars per million input tokens."""
    cached_price: Dollars | None = None
    """Dollars per million input tokens read from the cache."""
    output_price: Dollars | None = None
    """Dollars per million output tokens."""
    vision: bool | None = None
    """Whether it reads images."""


class Category(Section):
    description: Word | None = None
    """What it is for. Agents that choose a category are told."""
    model: Models = []
    """The model for this kind of work, or a fallback chain."""
    effort: AnyCaseEffort | None = None
    """How hard the model thinks."""


class AgentFile(Section):
    """A new agent, or the fields to change of an agent with the same name."""

    name: Name = ""
    """What plans and other agents call it. Unset: the file's name."""
    description: Word = ""
    """What other agents see when they choose whom to ask."""
    category: Name | None = None
    """The kind of work that it does, which picks its model."""
    model: Models = []
    """Its model or fallback chain. Comes before `category`."""
    effort: AnyCaseEffort | None = None
    """How hard its model thinks. Unset: as its category says."""
    writes: bool = False
    """Whether it may change files. Unset: only if `tools` names edit or write."""
    tools: Names = []
    """What it may call. Unset: read, grep, glob and bash, and for a writer also edit and write."""
    skills: Names = []
    """Skills that it always has in its prompt."""
    prompt: Filled = ""
    """Its system prompt. A new agent needs one. `<when X>…</when>` holds only if it `writes`, or has the tool X."""
    passes_rights: bool = False
    """Whether the plans that it runs have its caller's rights to write and run commands, and not its own."""
    listed: bool = True
    """Whether other agents are told of it. One that is not can still be used by name."""
    disabled: bool = False
    """Remove the agent."""


class Check(Section):
    run: Command
    """The shell command. It passes when it exits 0."""
    when: Annotated[Literal["auto", "merge", "final"], BeforeValidator(lower)] = "auto"
    """`merge` gates every merge and the result; `final` only the result. `auto`: `merge`, unless checks take 60 s."""
    timeout: Seconds = 1800
    """Seconds after which it has failed."""
    exclusive: bool = False
    """Never run beside another check, as when it needs a fixed port."""
    junit: Paths = []
    """The JUnit XML files that it writes, as paths or globs, if crew does not know its runner."""


def commanded(value: Any) -> Any:
    """A command stands for the check that runs it."""
    return value if isinstance(value, dict | Check) else {"run": value}


Checks = Annotated[list[Annotated[Check, BeforeValidator(commanded)]], BeforeValidator(listed)]


class Workspace(Section):
    setup: Commands = []
    """Commands to run in each worktree before its first use."""
    copy_: Paths = Field([], alias="copy")
    """Ignored files that worktrees get even if they are large or look secret, relative to the project."""
    env: Annotated[list[Variable], BeforeValidator(separated)] = []
    """Variables that commands and checks get although they look secret."""


def _hosts(value: Any) -> Any:
    if isinstance(value, dict) or value is True:
        raise ValueError("Write a list of hosts, such as [github.com], or open, or off.")
    hosts = ["off" if host is False else str(host).strip().lower() for host in separated(value)]
    if hosts in (["open"], ["off"]):
        return hosts[0]
    hosts = [re.sub(r"^\w+://([^/@]*@)?|[\[\]]|\.?/$", "", host) for host in hosts]
    for host in hosts:
        if host in ("open", "off"):
            raise ValueError(f"Write either hosts or {host}, not both.")
        if not re.fullmatch(r"[\w*:.-]+", host):
            raise ValueError(f"'{host}' is no host. Write one such as github.com, *.corp.example or 10.0.0.5:8443.")
    return hosts


class Permissions(Section):
    shell: Annotated[Literal["auto", "ask", "allow", "deny"], BeforeValidator(lower)] = "auto"
    """`auto`: in the sandbox, else ask. `ask`: ask each time. `allow`: no sandbox, no asking. `deny`: no shell."""
    allow: Commands = []
    """Commands that run without asking, by their first words, such as `git commit`. A word may hold `*`."""
    read: Paths = []
    """More paths that commands may read, besides the project, the system and the toolchains."""
    write: Paths = []
    """More paths that commands may write, or sockets that they may connect to."""
    network: Annotated[list[str] | Literal["open", "off"], BeforeValidator(_hosts)] = []
    """More hosts that commands may reach, such as github.com or *.corp.example. `open`: any. `off`: none at all."""
    private_hosts: Names = []
    """Private hosts that `web_fetch` may reach, such as localhost:3000, *.corp.example or 10.0.0.0/8."""


class Budget(Section):
    usd: Dollars = 20
    """The most dollars that a run spends on billed routes, delegates included."""
    tokens: Count = 50_000_000
    """The most tokens that a run uses, delegates included."""
    seconds: Seconds | None = None
    """The longest that a run works before it stops."""


class Limits(Section):
    depth: Rounds = 3
    """How deep delegation may nest."""
    agents: Count = 200
    """The most agents that a run may delegate to."""
    turns: Count = 500
    """The most model replies in one agent's turn."""
    review_rounds: Rounds = 2
    """How often review findings go back to be fixed."""
    stall_seconds: Seconds = 600
    """How long a provider may stay silent."""


class Tls(Section):
    cert: Word | None = None
    """The client certificate's PEM file."""
    key: Word | None = None
    """The client key's PEM file."""
    ca: Word | None = None
    """The PEM file of the authority that signed the server's certificate."""


def switched(value: Any) -> Any:
    """True stands for a section with its defaults, and false for none."""
    return ({} if value else None) if isinstance(value, bool) else value


class Workers(Section):
    temporal: Word | None = None
    """The Temporal server, as host:port. With it, tasks run on `crew worker` machines."""
    git_remote: Word | None = None
    """The git repository through which commits travel to and from workers."""
    namespace: Word = "default"
    """The Temporal namespace."""
    task_queue: Word = "crew"
    """The Temporal task queue."""
    tls: Annotated[Tls | None, BeforeValidator(switched)] = None
    """`true` to connect with TLS, or the files to do it with."""
    api_key_env: Variable | None = None
    """The environment variable that holds Temporal's API key."""


class OAuth(Section):
    client_id: Word | None = None
    """A client that is already registered. Unset: crew registers itself."""
    client_secret_env: Variable | None = None
    """The environment variable that holds that client's secret."""
    issuer: Url | None = None
    """The authorization server that the client is registered with. Needed with a secret."""
    scopes: Words = []
    """The scopes to ask for."""
    callback_port: Count | None = None
    """The local port that the sign-in returns to."""


class McpServer(Section):
    type: Annotated[Literal["stdio", "http", "streamable-http", "sse"], BeforeValidator(lower)] | None = None
    """The transport. Unset: stdio for a `command`, http for a `url`."""
    command: Word | None = None
    """The program of a local server."""
    args: Argv = []
    """Its arguments."""
    env: dict[str, Text] = {}
    """Its extra environment variables."""
    url: Word | None = None
    """The address of a remote server."""
    headers: dict[str, Text] = {}
    """HTTP headers to send to it."""
    oauth: Annotated[OAuth | None, BeforeValidator(switched)] = None
    """The details of its OAuth sign-in. `crew mcp login` needs none for most servers."""
    timeout: Seconds = 60
    """Seconds that a call may take."""
    sandbox: bool = True
    """`false` starts a local server outside the sandbox, as one that needs Docker or your credential files must be."""
    read_only: bool = False
    """Read-only agents may call all its tools, and not only those that it marks as read-only."""
    disabled: bool = False
    """Leave this server off."""


Extension = Annotated[Name, AfterValidator(lambda name: "." + name.lstrip("*."))]


class LanguageServer(Section):
    command: Argv = []
    """The server's executable and arguments."""
    extensions: Annotated[list[Extension], BeforeValidator(separated)] = []
    """The file endings that it serves, such as `.py`."""
    options: dict[str, Any] = {}
    """The initialization options to send to it."""
    disabled: bool = False
    """Leave this server off."""


class Browser(Section):
    executable: Word | None = None
    """The browser's program. Unset: the one that is found."""
    skill: Name | None = None
    """The one browser skill that is active: playwright, dev-browser or your own. Unset: playwright."""


class MemorySettings(Section):
    enabled: bool = True
    """Whether agents remember and recall across runs."""


class ProjectSettings(Section):
    approve_spec: bool = True
    """Wait for the user to approve the specification."""
    approve_plan: bool = True
    """Wait for the user to approve the plan."""
    auto_run: bool = True
    """Go on to the next phase without being told to."""
    qa_rounds: Rounds = 3
    """How often QA findings go back to be fixed."""


class Settings(Section):
    providers: Annotated[dict[Name, Provider], Distinct] = {}
    """Model APIs and provider CLIs, by a name of your choice or a built-in one."""
    model: Models = []
    """provider/model, a provider alone, or a fallback chain of them. Unset: what is detected."""
    models: Annotated[dict[ModelName, ModelFacts], Distinct] = {}
    """Sizes and prices by provider/model, where crew lacks them or has them wrong."""
    categories: Annotated[dict[Name, Category], Distinct] = {}
    """The models for each kind of work."""
    agents: Annotated[dict[Name, AgentFile], Distinct] = {}
    """Changes to agents by name: any field of an agent file."""
    disabled_tools: Names = []
    """Tools that no agent gets."""
    max_parallel: Count = 8
    """The most agents that work at once."""
    max_attempts: Count = 3
    """How often a task may try to pass its checks."""
    checks: Checks = []
    """What must pass before work counts as done. Each is a command or a map."""
    baseline: Annotated[Literal["fix", "accept", "stop"], BeforeValidator(lower)] | None = None
    """For checks that already fail: `fix`, `accept` those very failures, or `stop`. Unset: ask, else fix."""
    workspace: Workspace = Field(default_factory=Workspace.model_construct)
    """What a worktree needs besides the project's files."""
    permissions: Permissions = Field(default_factory=Permissions.model_construct)
    """What agents may run and reach."""
    budget: Budget = Field(default_factory=Budget.model_construct)
    """Where a run stops. It can be resumed with more."""
    limits: Limits = Field(default_factory=Limits.model_construct)
    """Caps against runaway agents."""
    workers: Workers = Field(default_factory=Workers.model_construct)
    """Running tasks on other machines."""
    mcp: dict[Word, McpServer] = {}
    """MCP servers by name, each as in .mcp.json."""
    lsp: Annotated[dict[Name, LanguageServer], Distinct] = {}
    """Language servers by name."""
    browser: Browser = Field(default_factory=Browser.model_construct)
    """The browser that agents drive."""
    memory: MemorySettings = Field(default_factory=MemorySettings.model_construct)
    """What is kept between runs."""
    project: ProjectSettings = Field(default_factory=ProjectSettings.model_construct)
    """How `crew project` moves through its phases."""
