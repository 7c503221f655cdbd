#!/bin/sh
# Runs a binary for `go test` or `go run`. A test binary runs verbosely, and the caller gets the output it asked for.
if command -v "go_${GOOS}_${GOARCH}_exec" >/dev/null; then exec "go_${GOOS}_${GOARCH}_exec" "$@"; fi
[ "$CREW_TEST_REPORTS" = "${0%/*}" ] || exec "$@"
case "$1" in *.test) ;; *) exec "$@" ;; esac
case " $* " in *" -test.list="* | *" -test.fuzz="* | *" -test.bench="*) exec "$@" ;; esac
out=$(mktemp -d "${0%/*}/go-XXXXXX") || exec "$@"
unset CREW_TEST_REPORTS

binary=$1 asked= verbose=true
shift
for argument; do
  shift
  case "$argument" in -test.v=*) asked=${argument#*=} ;; *) set -- "$@" "$argument" ;; esac
done
if grep -q test2json "$binary"; then verbose=test2json && : >"$out/marked"; fi
pwd -P >"$out/package"
grep -HE '^func (Test|Example|Fuzz)' -- *_test.go >"$out/functions" 2>/dev/null

# To a file, since a pipe would stay open for any process that a test leaves behind.
"$binary" "-test.v=$verbose" "$@" >"$out/output" 2>&1
status=$?
echo $status >"$out/status"
export LC_ALL=C
case "$asked" in
test2json) cat "$out/output" ;;
true) tr -d '\016\017\026' <"$out/output" | grep -av '^=== NAME *$' ;;
*) tr -d '\016\017\026' <"$out/output" | grep -avE '^ *(=== (RUN|CONT|NAME|PAUSE)|--- (PASS|SKIP): )' ;;
esac
exit $status
