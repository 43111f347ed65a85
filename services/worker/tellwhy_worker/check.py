"""python -m tellwhy_worker.check: exit with an error unless the database and broker respond."""

from tellwhy_worker.app import app, context

with context.engine.connect(), app.connection() as broker:
    broker.ensure_connection(max_retries=0)
