#!/bin/sh
# Runs a binary for Cargo. One that has Rust's own test harness also writes its results to a file.
[ "$CREW_TEST_REPORTS" = "${0%/*}" ] || exec "$@"
binary=
for argument; do
  case "$argument" in
  */*-????????????????) [ ! -x "$argument" ] || binary=${binary:-$argument} ;;
  --list | --logfile* | --bench | --) exec "$@" ;;
  esac
done
[ -f "$binary" ] || exec "$@"
case "${binary##*-}" in *[!0-9a-f]*) exec "$@" ;; esac # only a test's binary ends in a hash
unset CREW_TEST_REPORTS
out=$(mktemp -d "${0%/*}/cargo-XXXXXX") || exec "$@"

# The first dependency is the target's main file, relative to the workspace.
source=$(sed -nE '1s/^[^:]*: (([^ \\]|\\.)*).*/\1/p' "$binary.d" 2>/dev/null | tr -d '\\')
root=$(pwd -P)
while [ -n "$root" ] && [ ! -f "$root/$source" ]; do root=${root%/*}; done
name=${binary##*/}
if [ -f "$root/$source" ]; then echo "$root/${source#/}"; else echo "${name%-*}"; fi >"$out/source"

if grep -q 'Write logs to the specified file' "$binary"; then set -- "$@" --logfile "$out/log"; fi
"$@" 2>"$out/stderr"
status=$?
echo $status >"$out/status"
grep -av '^warning: `--logfile` is deprecated' "$out/stderr" | tee "$out/errors" >&2
exit $status
