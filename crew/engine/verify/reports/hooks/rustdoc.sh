#!/bin/sh
# Runs rustdoc for Cargo. Doc tests are listed by name even under `cargo test -q`, and the list is kept.
rustdoc=${CARGO%/*}/rustdoc
[ -x "$rustdoc" ] || rustdoc=rustdoc
[ "$CREW_TEST_REPORTS" = "${0%/*}" ] || exec "$rustdoc" "$@"
case " $* " in *" --test "*) ;; *) exec "$rustdoc" "$@" ;; esac
out=$(mktemp -d "${0%/*}/rustdoc-XXXXXX") || exec "$rustdoc" "$@"
unset CREW_TEST_REPORTS
pwd -P >"$out/root"
case " $* " in *--format*) ;; *) set -- "$@" --test-args --format=pretty ;; esac
{
  "$rustdoc" "$@"
  echo $? >"$out/status"
} | tee "$out/output"
exit "$(cat "$out/status")"
