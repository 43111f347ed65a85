"""Benchmark the fairness guarantee, its cost on OULAD, path analysis and resampling."""

import time
from collections import defaultdict
from collections.abc import Callable, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl
from fairlearn.reductions import DemographicParity, EqualizedOdds, ExponentiatedGradient
from scipy.special import expit
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import roc_auc_score

from benchmarks.harness import build_parser, print_result, run_fresh_server
from tellwhy.core.database.session import DatabaseSession
from tellwhy.datasets.store import views
from tellwhy.fairness.adversarial import AdversarialNetwork, compute_adversary_auc
from tellwhy.fairness.analyses import resampling
from tellwhy.fairness.analyses.path_model import estimation
from tellwhy.fairness.auditing import groups
from tellwhy.fairness.learning import training
from tellwhy.fairness.schemas import FairnessRequest
from tellwhy.fairness.seldonian import NoSolutionError, SeldonianLogisticRegression
from tellwhy.features.definition import Feature
from tellwhy.features.families import expert
from tellwhy.models.arrays import to_array
from tellwhy.models.estimators.algorithms import fit_estimator
from tellwhy.models.estimators.scaler import FeatureScaler
from tellwhy.models.matrices import KEY, matrix_of
from tellwhy.models.recipe import Recipe
from tellwhy.models.training.candidates import FeatureCandidates
from tellwhy.models.training.fold_selection import select_fold_candidates
from tellwhy.models.training.training_set import TrainingSet
from tests.support.fairness.populations import (
    BIAS_GENERATORS,
    DEMOCRACY_SYNTAX,
    generate_small_class,
)

# Lower seeds were used during the learners' development.
FIRST_SPLIT = 1000
DAY, SAMPLE_SIZE, EPSILON, POPULATION_SIZE = 55, 10_000, 0.10, 100_000
DEPRIVED: dict[str, Any] = {"attribute": "imd_band", "group": ["0-10%", "10-20%", "20-30%"]}

Metrics = dict[str, float]


def compute_error_gap(flagged: np.ndarray, y: np.ndarray, member: np.ndarray) -> float:
    return max(abs(rate) for rate in groups.compute_error_gaps(flagged, y, member))


def measure_guarantee(name: str, generate_sample: Callable[..., Any], runs: int) -> None:
    x, y, member = generate_sample(POPULATION_SIZE, np.random.default_rng(runs))
    baseline_gaps, certified = [], []
    for run in range(runs):
        sample = generate_sample(SAMPLE_SIZE, np.random.default_rng(run))
        baseline_gaps.append(
            compute_error_gap(LogisticRegression().fit(*sample[:2]).predict(x), y, member)
        )
        with suppress(NoSolutionError):
            flagged = SeldonianLogisticRegression(EPSILON).fit(*sample).predict(x)
            certified.append((compute_error_gap(flagged, y, member), (flagged == y).mean()))
    gaps, accuracies = np.array(certified).T
    best, majority = find_best_fair_accuracy(x, y, member), max(y.mean(), 1 - y.mean())
    print_result(
        f"guarantee, {name}",
        runs=runs,
        plain_gap=round(np.mean(baseline_gaps), 3),
        plain_broke_bound=np.mean(np.array(baseline_gaps) > EPSILON),
        returned=len(certified) / runs,
        broke_bound=(gaps > EPSILON).sum() / runs,
        accuracy=round(accuracies.mean(), 3),
        best_fair_accuracy=round(best, 3),
        majority_accuracy=round(majority, 3),
        share_of_gain_kept=round((accuracies.mean() - majority) / (best - majority), 2),
    )


def find_best_fair_accuracy(x: np.ndarray, y: np.ndarray, member: np.ndarray) -> float:
    """Search the population for the most accurate fair rule that does not use the group.

    Such a rule thresholds P(fail) minus multiples of the four cells' probabilities.
    """
    cells = groups.build_cell_masks(y, member)
    probabilities = LogisticRegression().fit(x, cells.argmax(axis=0)).predict_proba(x).T
    tpr, fpr = (probabilities / cells.mean(axis=1, keepdims=True)).reshape(2, 2, -1)
    gain, tpr, fpr = 2 * (probabilities[0] + probabilities[1]) - 1, tpr[0] - tpr[1], fpr[0] - fpr[1]
    grid, rates = np.linspace(-0.2, 0.4, 31), cells / cells.sum(axis=1, keepdims=True)
    contrasts, rules = (
        rates[::2] - rates[1::2],
        (gain > a * tpr + b * fpr for a in grid for b in grid),
    )
    return max((rule == y).mean() for rule in rules if abs(contrasts @ rule).max() <= EPSILON)


def load_oulad_features(directory: Path) -> tuple[pl.DataFrame, list[Feature]]:
    with run_fresh_server() as server:
        dataset = server.api.create_dataset()
        files = [("files", (file.name, file.open("rb"))) for file in directory.glob("*.csv*")]
        server.api.run_job(f"/v1/datasets/{dataset}/imports", files=files)
        with DatabaseSession(server.create_context()) as db:
            view = views.open_dataset_view(db, dataset)
        snapshots = view.take_snapshots(view.list_finished_courses(), DAY)
        features = expert.list_candidates(snapshots, view.profile)
        matrix = matrix_of(snapshots, features)
        labels = view.read_enrolments().select(
            *KEY, "imd_band", y=(pl.col("outcome") == "fail") * 1.0
        )
        return matrix.join(labels, KEY).sort(KEY), features


class Split:
    """A 70% training split by student, prepared as for the expert feature family."""

    def __init__(self, rows: pl.DataFrame, features: list[Feature], seed: int) -> None:
        self.student_index = rows["student"].rank("dense").to_numpy() - 1
        self.train = (np.random.default_rng(seed).random(rows.height) < 0.7)[self.student_index]
        self.rows, self.features, self.seed = rows, features, seed
        self.y, self.member = rows["y"].to_numpy(), groups.compute_membership(rows, **DEPRIVED)

    def prepare_training(self, **fairness: Any) -> tuple[Any, np.ndarray, list[int], float]:
        """Return the plan, the selected features' values and directions, and the threshold."""
        train = self.rows.filter(self.train)
        request = FairnessRequest(**fairness, **DEPRIVED) if fairness else None
        recipe = Recipe(
            dataset="oulad", as_of_day=DAY, target="outcome", fairness=request, seed=self.seed
        )
        plan = request and training.plan_training(request, train["student"], train, self.seed)
        training_set = TrainingSet(recipe, train.select(*KEY, "y"), plan, train.to_dict())
        mask = training_set.fit_mask
        selected = select_fold_candidates(
            training_set, FeatureCandidates(self.features), ~mask
        ).features
        x, directions = to_array(self.rows, selected), [feature.direction for feature in selected]
        x_fit, y = x[self.train][mask], train["y"].to_numpy()[mask]
        output = fit_estimator("linear", "classification", x_fit, y, directions).compute_output(
            x_fit
        )
        return plan, x, directions, float(expit(np.quantile(output, 1 - y.mean())))

    def evaluate_predictions(
        self, risk: np.ndarray, flagged: np.ndarray, seconds: float
    ) -> Metrics:
        """Evaluate on the other 30%. Two adversaries are fitted to the training rows' risks."""
        test, has_group = ~self.train, ~np.isnan(self.member)
        train_rows, test_rows = self.train & has_group, test & has_group
        metrics = {
            "accuracy": (flagged == self.y)[test].mean(),
            "auc": roc_auc_score(self.y[test], risk[test]),
            "gap": compute_error_gap(flagged[test], self.y[test], self.member[test]),
            "seconds": seconds,
            "card_adversary": compute_adversary_auc(
                risk[test], self.member[test], self.student_index[test]
            ),
        }
        for name, adversary in {
            "logistic_adversary": LogisticRegression(),
            "boosted_adversary": HistGradientBoostingClassifier(max_depth=2, random_state=0),
        }.items():
            adversary.fit(risk[train_rows, None], self.member[train_rows])
            probabilities = adversary.predict_proba(risk[test_rows, None])[:, 1]
            metrics[name] = roc_auc_score(self.member[test_rows], probabilities)
        return metrics


def time_call[**P, T](
    function: Callable[P, T], *args: P.args, **kwargs: P.kwargs
) -> tuple[T, float]:
    started = time.perf_counter()
    return function(*args, **kwargs), time.perf_counter() - started


def evaluate_tellwhy(split: Split) -> dict[str, Metrics]:
    train, y, results = split.train, split.y[split.train], {}
    _, x, directions, _ = split.prepare_training()
    for algorithm in ("linear", "default"):
        learner, seconds = time_call(
            fit_estimator, algorithm, "classification", x[train], y, directions
        )
        risk = expit(learner.compute_output(x))
        results[algorithm] = split.evaluate_predictions(
            risk, risk >= np.quantile(risk[train], 1 - y.mean()), seconds
        )

    for name, fairness in {
        "seldonian 0.10": {"method": "seldonian", "epsilon": 0.10},
        "seldonian 0.05": {"method": "seldonian", "epsilon": 0.05},
        "adversarial": {"method": "adversarial"},
    }.items():
        plan, x, directions, threshold = split.prepare_training(**fairness)
        with suppress(NoSolutionError):
            fitted, seconds = time_call(
                training.fit_final_model, plan, x[train], y, threshold, directions
            )
            risk = fitted.learner.predict_proba(x)[:, 1]
            results[name] = split.evaluate_predictions(risk, fitted.learner.predict(x), seconds)
    for name, signs in {"network alone": directions, "network alone, undirected": None}.items():
        network = AdversarialNetwork(1.0, threshold, signs)
        seconds = time_call(network.fit, x[train], y, split.member[train])[1]
        results[name] = split.evaluate_predictions(
            network.predict_proba(x)[:, 1], network.predict(x), seconds
        )
    return results


def evaluate_fairlearn(split: Split) -> dict[str, Metrics]:
    x, rows = split.prepare_training()[1], split.train & ~np.isnan(split.member)
    x = FeatureScaler.from_values(x[rows]).scale_values(x)
    # Its bound is on a group's distance from the overall rate, which is this share of the gap.
    share = 1 - split.member[rows].mean()
    results = {}
    for name, constraint in {
        "fairlearn, equalised odds 0.10": EqualizedOdds(difference_bound=0.10 * share),
        "fairlearn, equalised odds 0.05": EqualizedOdds(difference_bound=0.05 * share),
        "fairlearn, demographic parity": DemographicParity(),
    }.items():
        model = ExponentiatedGradient(LogisticRegression(max_iter=300), constraint)
        seconds = time_call(
            model.fit, x[rows], split.y[rows], sensitive_features=split.member[rows]
        )[1]
        flagged = model.predict(x, random_state=0)
        results[name] = split.evaluate_predictions(flagged.astype(float), flagged, seconds)
    return results


def measure_fairness_cost(
    rows: pl.DataFrame, features: list[Feature], splits: int, peer_splits: int
) -> None:
    results: dict[str, list[Metrics]] = defaultdict(list)
    for seed in range(splits):
        split = Split(rows, features, FIRST_SPLIT + seed)
        split_results = evaluate_tellwhy(split) | (
            evaluate_fairlearn(split) if seed < peer_splits else {}
        )
        for name, metrics in split_results.items():
            costs = {
                f"{measure}_below_{baseline}": split_results[baseline][measure] - metrics[measure]
                for measure in ("accuracy", "auc")
                for baseline in ("linear", "default")
            }
            results[name].append(metrics | costs)
    for name, runs in results.items():
        means = {
            key: round(value, 4)
            for key, value in pl.DataFrame(runs).mean().row(0, named=True).items()
        }
        split_count = peer_splits if name.startswith("fairlearn") else splits
        print_result(f"OULAD, {name}", splits=split_count, returned=len(runs), **means)


def measure_statistics(directory: Path) -> None:
    def read_table(name: str) -> pl.DataFrame:
        return pl.read_csv(directory / f"{name}.csv", infer_schema_length=None, null_values="NA")

    def get_max_error(errors: Sequence[float]) -> float:
        return float(f"{np.abs(errors).max():.2g}")

    analysis, seconds = time_call(
        estimation.fit_path_model, DEMOCRACY_SYNTAX, read_table("PoliticalDemocracy")
    )
    expected, fit = read_table("expected-paths"), dict(read_table("expected-fit").rows())
    print_result(
        "paths against lavaan",
        estimates=get_max_error(analysis.paths["est"] - expected["est"]),
        standard_errors=get_max_error(analysis.paths["se"] - expected["se"]),
        fit_indices=get_max_error([analysis.fit[name] - value for name, value in fit.items()]),
        same_df=analysis.fit["df"] == fit["df"],
        seconds=round(seconds, 3),
    )
    errors, seconds = [], 0.0
    for table in (generate_small_class(np.random.default_rng(seed)) for seed in range(100)):
        resampled, elapsed = time_call(resampling.resample_table, table, SAMPLE_SIZE)
        before, after = (
            np.corrcoef(t[table.columns].to_numpy().T) for t in (table, resampled.rows)
        )
        errors.append(get_max_error(before - after))
        seconds += elapsed / 100
    print_result("simulation", tables=100, largest_error=max(errors), seconds=round(seconds, 3))


def main() -> None:
    parser = build_parser(__doc__)
    parser.add_argument("--runs", type=int, default=200, help="data sets for each bias")
    parser.add_argument("--splits", type=int, default=15, help="70/30 splits of OULAD")
    parser.add_argument("--peer-splits", type=int, default=1, help="of those, for fairlearn")
    options = parser.parse_args()
    measure_statistics(options.data / "statistics")
    for name, generate_sample in BIAS_GENERATORS.items() if options.runs else ():
        measure_guarantee(name, generate_sample, options.runs)
    if options.splits:
        measure_fairness_cost(
            *load_oulad_features(options.data / "oulad"), options.splits, options.peer_splits
        )


if __name__ == "__main__":
    main()
