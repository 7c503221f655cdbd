# crew needs no config: it uses the provider CLIs and API keys that it finds. Copy only what you want to change to
# ~/.config/crew/config.yaml (yours) or .crew/config.yaml (a project's). docs/configuration.md lists every setting.

# Built in: claude, codex, gemini, opencode (CLIs); anthropic, openai, google, openrouter, ollama (APIs).
providers:
  local: {type: openai-compatible, base_url: "http://127.0.0.1:8080/v1"}
  work:
    type: anthropic
    base_url: https://gateway.example
    api_key_env: WORK_KEY              # the variable's name, never the key
    max_parallel: 4
  claude: {command: claude, env: {}}   # a CLI's executable and extra environment
  goose: {type: acp, command: [goose, acp]}

# provider/model or a provider alone. A list is a fallback chain.
model: [claude, local/m]

# Facts that crew lacks. Prices are dollars per million tokens.
models:
  local/m: {context_window: 32000, input_price: 0, output_price: 0}

# Models by kind of work. A new name makes a new category.
categories:
  quick: {model: [claude/haiku, local/m]}
  ultrabrain: {model: claude/opus, effort: high}

# Any field of an agent file.
agents:
  sage: {model: work/some-model}
  spotter: {disabled: true}

# What must pass before work counts as done. `crew init` finds the test command.
checks:
  - pytest -q
  - {run: npm run e2e, when: final, timeout: 900, exclusive: true}

workspace:
  setup: [make generate]               # run in each worktree
  copy: [config/local.toml]            # ignored files that each worktree needs

mcp:
  notes: {command: notes-server, args: [--stdio]}
  tracker:
    url: https://tracker.example/mcp
    headers: {Authorization: "Bearer ${TRACKER_TOKEN}"}

lsp:
  ruby: {command: ruby-lsp, extensions: [.rb]}

# Run tasks on `crew worker` machines.
# workers: {temporal: "temporal.example:7233", git_remote: "git@git.example:team/app.git", tls: true}

# The rest are the defaults.
disabled_tools: []
max_parallel: 8                        # agents running at once
max_attempts: 3                        # tries for a task to pass its checks
permissions:
  shell: auto                          # auto (sandbox, else ask), ask, allow (no sandbox, no asking), deny
  allow: []                            # commands that run without asking
budget: {usd: 20, tokens: 50000000}    # per run, delegates included
limits: {depth: 3, agents: 200, turns: 500, review_rounds: 2, stall_seconds: 600}
memory: {enabled: true}
project: {approve_spec: true, approve_plan: true, auto_run: true, qa_rounds: 3}
