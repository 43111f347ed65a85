"""Builds a trust study, runs simulated participants through it, and prints their reliance."""

from tellwhy.studies.sessions.simulation import SimulatedBehaviour
from tellwhy_api.cli import participant_simulation
from tellwhy_api.cli.output import print_table, print_text
from tellwhy_api.demo.state import Demo

PARTICIPANT_COUNT = 18  # three in each order of the conditions
FOLLOW_RATES = {"expert": 0.85, "featuretools": 0.7, "tsfresh": 0.5}
TRUST_MEANS = {"expert": 3.7, "featuretools": 3.2, "tsfresh": 2.7}
COLUMNS = [
    *("condition", "decisions", "appropriate_compliance", "overcompliance", "undercompliance"),
    *("switch_ratio", "initial_trust"),
]


def run_study(demo: Demo) -> None:
    client, name = demo.client, f"{demo.dataset}-trust"
    study_path = f"/v1/studies/{name}"
    if not client.get_items("/v1/studies", name=name):
        body = {"name": name, "protocol": "trust", "datasets": [demo.dataset]}
        job = client.post("/v1/studies", body | {"as_of_day": demo.study_day})
        client.wait_for_job(job, "Study")
        behaviour = SimulatedBehaviour(FOLLOW_RATES, TRUST_MEANS)
        participant_simulation.simulate_participants(client, name, PARTICIPANT_COUNT, behaviour)
    link = client.post(f"{study_path}/open")["link"]

    sets = client.get(study_path)["materials"]["sets"]
    accuracies = [feature_set["cross_validated_accuracy"] for feature_set in sets]
    print_text(
        f"\nA trust study as of day {demo.study_day}: {len(sets)} feature sets, whose forests are "
        f"{min(accuracies):.3f} to {max(accuracies):.3f} accurate.\n"
        f"{PARTICIPANT_COUNT} simulated participants took it over HTTP. Their differences were "
        "planted, and are no finding:"
    )
    metrics = client.get_items(f"/v1/analytics/studies/{name}/metrics", cohort="simulated")
    print_table(metrics, COLUMNS)
    demo.links["Take the study yourself"] = link[link.rindex("/take/") :]
    demo.links["The study's design and stimuli"] = f"/studies/{name}"
    demo.links["The study's report"] = f"/studies/{name}/report?cohort=simulated"
