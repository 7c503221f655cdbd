# The makers' own provider CLIs, which the runner tests drive against the scripted model.
node_programs providers @anthropic-ai/claude-code@2.1.358 @openai/codex@0.177.4 @google/gemini-cli@0.72.0 opencode-ai@1.19.5
node_programs copilot @github/copilot@1.0.102
# Its `opencode` must not take the place of version 1's, so only `opencode2` is put on PATH.
(node_programs opencode2 @opencode/cli@2.2.5)
mkdir -p "$TOOLS/opencode2/bin"
ln -sf ../node_modules/.bin/opencode2 "$TOOLS/opencode2/bin/opencode2"
export PATH="$TOOLS/opencode2/bin:$PATH"
