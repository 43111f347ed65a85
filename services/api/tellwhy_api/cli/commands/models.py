from pathlib import Path
from typing import Annotated, Any

import typer

from tellwhy_api.cli.client import Client, build_url_path, drop_unset_options
from tellwhy_api.cli.output import (
    JsonOption,
    YesOption,
    format_cell,
    print_json,
    print_table,
    print_text,
)

commands = typer.Typer()
models = typer.Typer(help="List, show, retrain and delete models.")
commands.add_typer(models, name="models")

MAX_ITEMS = 10


def _build_multi_option(help: str) -> Any:
    return typer.Option(help=f"{help}; repeatable.")


@commands.command("train")
def train_model(
    name: str,
    dataset: Annotated[str, typer.Option(help="The dataset to train on.")],
    as_of_day: Annotated[int, typer.Option(help="The last course day whose data it uses.")],
    train_course: Annotated[
        list[str] | None, _build_multi_option("By default, finished ones")
    ] = None,
    test_course: Annotated[
        list[str] | None, _build_multi_option("Without any, cross-validate")
    ] = None,
    marking_days: Annotated[int | None, typer.Option(help="Days until a mark is known.")] = None,
    target: Annotated[str | None, typer.Option(help="outcome or score.")] = None,
    quantile: Annotated[float | None, typer.Option(help="Fail under this score quantile.")] = None,
    family: Annotated[
        list[str] | None, _build_multi_option("expert, featuretools, tsfresh or ngrams")
    ] = None,
    algorithm: Annotated[
        str | None, typer.Option(help="default, random_forest, boosting, linear or starter.")
    ] = None,
    max_features: Annotated[int | None, typer.Option(help="Use at most this many.")] = None,
    use_attribute: Annotated[
        list[str] | None, _build_multi_option("A sensitive input to allow")
    ] = None,
    fairness: Annotated[str | None, typer.Option(help="seldonian or adversarial.")] = None,
    attribute: Annotated[str | None, typer.Option(help="The protected attribute.")] = None,
    group: Annotated[list[str] | None, _build_multi_option("Its value in the group")] = None,
    epsilon: Annotated[float | None, typer.Option(help="The largest gap allowed.")] = None,
    delta: Annotated[float | None, typer.Option(help="The certificate's error rate.")] = None,
    seed: Annotated[int | None, typer.Option(help="The seed of samples and folds.")] = None,
    as_json: JsonOption = False,
) -> None:
    """Train a model on finished courses, or build a starter without any, and print its card."""
    fairness_options = {"method": fairness, "attribute": attribute, "group": group}
    fairness_options = drop_unset_options(fairness_options | {"epsilon": epsilon, "delta": delta})
    request = {
        "name": name,
        "dataset": dataset,
        "as_of_day": as_of_day,
        "train_courses": train_course,
        "test_courses": test_course,
        "marking_days": marking_days,
        "target": target,
        "quantile": quantile,
        "families": family,
        "algorithm": algorithm,
        "max_features": max_features,
        "attributes": use_attribute,
        "fairness": fairness_options or None,
        "seed": seed,
    }
    client = Client.from_environment()
    client.wait_for_job(client.post("/v1/models", drop_unset_options(request)), "Training")
    show_model(name, as_json)


@models.callback(invoke_without_command=True)
def list_models(context: typer.Context, as_json: JsonOption = False) -> None:
    if context.invoked_subcommand is None:
        summaries = Client.from_environment().get_items("/v1/models")
        rows = summaries if as_json else [model | model["metrics"] for model in summaries]
        print_table(rows, ["name", "dataset", "as_of_day", "auc", "r2", "beats_baseline"], as_json)


@models.command("show")
def show_model(name: str, as_json: JsonOption = False) -> None:
    """Print a model's card."""
    client = Client.from_environment()
    card = client.get(build_url_path("/v1/models/{}", name))
    if as_json:
        return print_json(card)
    source = " (synthetic data)" * card["synthetic"]
    print_text(f"Model {name}, as of day {card['as_of_day']}{source}. {card['verdict']}")
    courses, method = card["evaluation"]["train_courses"], card["evaluation"]["description"]
    suffix = f" and {len(courses) - MAX_ITEMS} more" if len(courses) > MAX_ITEMS else ""
    origin = f"It was trained on {format_cell(courses[:MAX_ITEMS])}{suffix}. " if courses else ""
    print_text(f"{origin}{method}\n")
    figures = [
        {
            "figure": figure.replace("_", " "),
            "model": value,
            "95% interval": " to ".join(map(format_cell, card["intervals"].get(figure, ()))),
            "baseline": card["baseline"]["metrics"][figure],
        }
        for figure, value in card["metrics"].items()
    ]
    if card["evaluation"]["method"] != "none":
        print_table(figures, list(figures[0]))
    print_text(f"\nThe most important of its {len(card['features'])} features:")
    print_table(card["features"][:MAX_ITEMS], ["description", "family", "importance"])
    print_text(f"\nUnavailable inputs: {', '.join(card['inputs']['unavailable']) or 'none'}.")
    print_text(f"Fairness: {card['audit']['summary']}")
    for guarantee in filter(None, (card["certificate"], card["hiding"])):
        print_text(guarantee["statement"])
    return print_text(f"The whole card: {client.url}{build_url_path('/models/{}', name)}")


@models.command("chart")
def save_chart(
    name: str,
    kind: Annotated[str, typer.Argument(help="roc, calibration or importance.")],
    file: Annotated[Path, typer.Argument(help="Where to save it, ending in .svg or .png.")],
) -> None:
    """Save a chart of a model's card."""
    Client.from_environment().download(build_url_path("/v1/models/{}/charts/{}", name, kind), file)
    print_text(f"Saved {file}.")


@models.command("retrain")
def retrain_model(name: str, new_name: str, as_json: JsonOption = False) -> None:
    """Train a new model from a stored one's recipe."""
    client = Client.from_environment()
    job = client.post(build_url_path("/v1/models/{}/retrainings", name), {"name": new_name})
    client.wait_for_job(job, "Training")
    show_model(new_name, as_json)


@models.command("delete")
def delete_model(name: str, yes: YesOption = False) -> None:
    """Delete a model, with its predictions."""
    client, url_path = Client.from_environment(), build_url_path("/v1/models/{}", name)
    if not yes and any(row["published"] for row in client.get_items(f"{url_path}/scorings")):
        typer.confirm(f"Model {name} has published predictions. Delete them?", abort=True)
    client.delete(url_path)
    print_text("The model is deleted.")
