# What the tests of worktrees and the sandbox run.
node_programs pnpm pnpm@12.31.0
debian util-linux procps
# Real toolchains, whose caches and build output the worktrees must share.
debian make cmake g++
command -v cargo >/dev/null || debian cargo
command -v mvn >/dev/null || debian maven
command -v gradle >/dev/null || debian gradle
[ -x "$TOOLS/go-1.26/bin/go" ] || micromamba create -q -y -p "$TOOLS/go-1.26" --override-channels -c conda-forge go-nocgo=1.26
uv venv -q --allow-existing "$TOOLS/python-tools"
uv pip install -q -p "$TOOLS/python-tools" poetry==2.5.4 tox==4.71.1
ln -sf "$TOOLS/go-1.26/bin/go" "$TOOLS/python-tools/bin/"{poetry,tox} "$TOOLS/bin/"
