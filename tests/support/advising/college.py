from dataclasses import dataclass

from tests.support.server import ApiClient

RUNNING, ENDED = "SYN-3", "SYN-2"
UNSAFE_NAME = "<b>Zoë</b> =1+1"


@dataclass
class College:
    """Synthetic students, with predictions published for days 48 and 55 of the running course."""

    api: ApiClient
    name: str
    tables: dict
    advisees: list
    unused_advisors: list

    @property
    def path(self):
        return f"/v1/datasets/{self.name}"

    def create_advisor(self):
        """Return the client and id of an advisor with no audit entries. All share `advisees`."""
        advisor = self.unused_advisors.pop()
        return self.api.with_role("advisor", self.name, advisor=advisor), advisor

    def list_predictions(self, course=RUNNING, history=False):
        rows = self.api.get_items(f"{self.path}/predictions", course=course, history=history)
        return [row for row in rows if row["student"] in self.advisees]
