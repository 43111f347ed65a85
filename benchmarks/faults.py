"""Kill each process in turn under load. Fail if an acknowledged write is lost or duplicated."""

from benchmarks.harness import build_parser, print_result, run_fresh_server
from tests.support import fault_injection
from tests.support.stack import run_stack

KILL_INTERVAL_SECONDS, LEASE_SECONDS = 2.5, 3


def main() -> None:
    parser = build_parser(__doc__)
    parser.add_argument("--kills", type=int, default=50)
    kills = parser.parse_args().kills
    for name, start, kill in (
        ("stack", run_stack, fault_injection.kill_stack_services),
        ("serve", run_fresh_server, fault_injection.kill_serve_processes),
    ):
        with (
            start(lease_seconds=LEASE_SECONDS) as target,
            fault_injection.FaultWorkload(target.api) as workload,
        ):
            kill(target, kills, KILL_INTERVAL_SECONDS)
        counts = {"decisions": workload.decisions, "events": workload.events, "jobs": workload.jobs}
        print_result("faults", of=name, kills=kills, **counts)


if __name__ == "__main__":
    main()
