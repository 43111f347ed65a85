from pathlib import Path
from typing import Annotated

import typer

from tellwhy_api.cli.client import Client, build_url_path, drop_unset_options
from tellwhy_api.cli.output import JsonOption, print_table, print_text

commands = typer.Typer()
features = typer.Typer(help="Browse a dataset's features, and change their wording.")
commands.add_typer(features, name="features", no_args_is_help=True)

AsOfDay = Annotated[int | None, typer.Option(help="The course day that features are computed on.")]
Override = Annotated[str | None, typer.Argument(help="Omit to restore the default.")]


@features.command("list")
def list_features(
    dataset: str,
    search: Annotated[str | None, typer.Option(help="Words in the sentence or name.")] = None,
    family: Annotated[list[str] | None, typer.Option(help="Only this family; repeatable.")] = None,
    as_of_day: AsOfDay = None,
    limit: Annotated[int, typer.Option(help="The maximum number to print.")] = 30,
    output: Annotated[
        Path | None, typer.Option(help="Save all of them, as .csv, .xlsx or .parquet.")
    ] = None,
    as_json: JsonOption = False,
) -> None:
    """List the features that a model could use, the most readable first."""
    url_path = build_url_path("/v1/datasets/{}/features", dataset)
    query = drop_unset_options({"q": search, "family": family, "as_of_day": as_of_day})
    if output:
        Client.from_environment().download(url_path, output, **query)
        return print_text(f"Saved {output}.")
    page = Client.from_environment().get(url_path, limit=limit, **query)
    print_table(page["items"], ["description", "unit", "family", "readability", "name"], as_json)
    return print_text(f"{len(page['items'])} of {page['total']:,} features.", error=as_json)


@features.command("words")
def list_words(dataset: str, as_of_day: AsOfDay = None, as_json: JsonOption = False) -> None:
    """List the label of each activity, measure and attribute."""
    url_path = build_url_path("/v1/datasets/{}/words", dataset)
    rows = Client.from_environment().get_items(url_path, as_of_day=as_of_day)
    print_table(rows, ["kind", "name", "words", "renamed"], as_json)


@features.command("rename")
def rename_word(dataset: str, name: str, words: Override = None) -> None:
    """Change the label of an activity, a measure or an attribute."""
    client = _patch_profile(dataset, {"words": {name: words}})
    page = client.get(build_url_path("/v1/datasets/{}/words", dataset), name=name)
    _print_confirmation(page, name, "words")


@features.command("reword")
def reword_feature(dataset: str, name: str, sentence: Override = None) -> None:
    """Replace one feature's sentence."""
    client = _patch_profile(dataset, {"sentences": {name: sentence}})
    page = client.get(build_url_path("/v1/datasets/{}/features", dataset), name=name)
    _print_confirmation(page, name, "description")


def _patch_profile(dataset: str, patch: dict[str, dict[str, str | None]]) -> Client:
    client = Client.from_environment()
    client.request("PATCH", build_url_path("/v1/datasets/{}/profile", dataset), json=patch)
    return client


def _print_confirmation(page: dict[str, list[dict[str, str]]], name: str, field: str) -> None:
    # An unknown `name` may be a typo, or may exist only for another `as_of_day`.
    if not page["items"]:
        return print_text(f"Saved, but the catalogue has no entry {name!r}. Check the spelling.")
    return print_text(f"{name}: {page['items'][0][field]}")
