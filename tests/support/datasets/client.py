from io import BytesIO

import polars as pl


class DatasetClient:
    """An API client for one dataset on the shared server. Without `name`, it creates one."""

    def __init__(self, api, name=None):
        self.api, self.name = api, name or api.create_dataset()
        self.path = f"/v1/datasets/{self.name}"

    def with_role(self, role, **scope):
        return DatasetClient(self.api.with_role(role, self.name, **scope), self.name)

    def import_files(self, files, **options):
        parts = [("files", (name, content)) for name, content in files.items()]
        return self.api.run_job(f"{self.path}/imports", files=parts, data=options)

    def read_table(self, name):
        response = self.api.request("GET", f"{self.path}/tables/{name}?format=parquet")
        return pl.read_parquet(BytesIO(response.content))

    def read_rows(self, name, *columns):
        return sorted(self.read_table(name).select(columns).rows(), key=repr)

    def send_events(self, *events):
        return self.api.post(f"{self.path}/events", {"events": events})

    def upsert_rows(self, table, *rows):
        return self.api.post(f"{self.path}/tables/{table}", {"rows": rows})

    def list_items(self, resource):
        return self.api.get_items(f"{self.path}/{resource}")

    def list_pending(self):
        return sorted((row["student"], row["events"]) for row in self.list_items("held"))

    def undo_import(self, report):
        self.api.delete(f"{self.path}/imports/{report['id']}")
