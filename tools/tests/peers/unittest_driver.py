# SPDX-License-Identifier: GPL-2.0
"""Lists or runs another project's Python tests. `in-guest` describes how outcomes are recorded.

unittest_driver.py list FOLDER FILE-PATTERN...
unittest_driver.py run FOLDER TEST...
"""

import importlib
import os
import signal
import sys
import time
import unittest
from collections.abc import Iterator
from pathlib import Path

LOADER = unittest.TestLoader()
RANK = os.environ.get("OMPI_COMM_WORLD_RANK") or os.environ.get("PMI_RANK") or "0"


def record(test: str, outcome: str) -> None:
    with Path(os.environ["PEERS_OUTCOMES"], f"rank-{RANK}").open("a") as file:
        print(test, outcome, f"{time.time():.2f}", sep="\t", file=file)


def cases_of(suite: unittest.TestSuite) -> Iterator[unittest.TestCase]:
    for member in suite:
        if isinstance(member, unittest.TestSuite):
            yield from cases_of(member)
        else:
            yield member


def outcome_of(suite: unittest.TestSuite) -> str:
    (case,) = cases_of(suite)
    result = unittest.TestResult()
    suite.run(result)
    problems = result.errors + result.failures
    for test, traceback in problems[:3]:
        print(f"{test.id()} on rank {RANK}:\n{traceback}", file=sys.stderr, flush=True)
    if not result.wasSuccessful():
        return "failed"
    reasons = ", ".join(sorted({" ".join(reason.split()) for _, reason in result.skipped}))
    if any(test is case or not result.testsRun for test, _ in result.skipped):
        return f"skipped: {reasons}"
    if result.skipped:
        return f"passed but for {len(result.skipped)} skipped subtests: {reasons}"
    return "failed, as its authors expect" if result.expectedFailures else "passed"


def list_tests(folder: Path, patterns: list[str]) -> None:
    for path in sorted(path for pattern in patterns for path in folder.glob(pattern)):
        module = ".".join(path.relative_to(folder).with_suffix("").parts)
        for case in cases_of(LOADER.loadTestsFromModule(importlib.import_module(module))):
            print(case.id())


def run_tests(tests: list[str]) -> None:
    for test in tests:
        record(test, "unfinished")
        signal.alarm(int(os.environ["PEERS_TEST_SECONDS"]))
        record(test, outcome_of(LOADER.loadTestsFromName(test)))


def configure_rdma_core() -> None:
    """Its tests take their device from a command line that has already been parsed."""
    sys.argv[1:] = ["--dev", "rxe0", "--gid", "1"]
    importlib.import_module("args_parser").parser.parse_args()


def configure_mpi4py() -> None:
    """Its tests repeat for each type of element. Two types show as much about memory as all do."""
    for backend in importlib.import_module("arrayimpl").ArrayBackends:
        backend.TypeMap = {code: backend.TypeMap[code] for code in "id"}


def main() -> None:
    action, folder, *rest = sys.argv[1:]
    sys.path.insert(0, folder)
    if Path(folder).name == "rdma-core":
        sys.path.append(f"{folder}/tests")
        configure_rdma_core()
    else:
        configure_mpi4py()
    if action == "list":
        list_tests(Path(folder), rest)
    else:
        run_tests(rest)


if __name__ == "__main__":
    main()
