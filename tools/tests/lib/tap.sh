# SPDX-License-Identifier: GPL-2.0
# shellcheck shell=bash
# Tests written in shell, with TAP output.

tests_run=0 tests_failed=0
output=$(mktemp)

# check NAME COMMAND...: one test, in a subshell that stops at its first failing command. What the
# test prints, and the output of its latest `capture`, are shown only if it fails. If
# UMMUNOTIFY_TESTS is set, only the tests whose names match that expression run.
check() {
	local name=$1 log status
	[[ $name =~ ${UMMUNOTIFY_TESTS-} ]] || return 0
	shift
	log=$(mktemp)
	: >"$output"
	set +e
	(set -eE; trap 'echo "failed in ${FUNCNAME[0]}: $BASH_COMMAND"' ERR; "$@") >"$log" 2>&1 </dev/null
	status=$?
	tests_run=$((tests_run + 1))
	if ((status == 0)); then
		echo "ok $tests_run $name"
	else
		tests_failed=$((tests_failed + 1))
		cat "$output" "$log" | tail -n 60 | sed 's/^/# /'
		echo "not ok $tests_run $name"
	fi
	rm "$log"
}

# skip NAME REASON
skip() {
	tests_run=$((tests_run + 1))
	echo "ok $tests_run $1 # SKIP $2"
}

# capture STATUS COMMAND...: runs a command that must end with that status.
capture() {
	local expected=$1 status=0
	shift
	"$@" >"$output" 2>&1 || status=$?
	((status == expected)) || { echo "'$*' gave status $status" && false; }
}

# said COUNT PATTERN: that many lines of the captured output match.
said() {
	[[ $(grep -acE -- "$2" "$output") == "$1" ]] || { echo "expected $1 lines like: $2" && false; }
}

finish() {
	rm "$output"
	echo "1..$tests_run"
	((tests_failed == 0))
}

# For tests in the guest that count hits. Making huge pages moves small ones, which is reported.
keep_pages_still() {
	echo never >/sys/kernel/mm/transparent_hugepage/enabled
	echo 0 >/proc/sys/vm/compaction_proactiveness
	echo 0 >/proc/sys/vm/watermark_boost_factor
}
