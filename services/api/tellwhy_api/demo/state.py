from dataclasses import dataclass, field
from pathlib import Path

from tellwhy_api.cli.client import Client


@dataclass
class Demo:
    """State shared by the steps. Each prints its results, and adds its pages to `links`."""

    client: Client
    source: Path | None  # the OULAD download, or None for synthetic courses
    dataset: str
    model: str
    as_of_day: int
    study_day: int
    test_courses: list[str] = field(default_factory=list)
    links: dict[str, str] = field(default_factory=dict)
