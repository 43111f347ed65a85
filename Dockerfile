FROM python:3.14-slim AS build
RUN pip install --no-cache-dir uv
WORKDIR /source
ENV UV_PROJECT_ENVIRONMENT=/app/venv UV_COMPILE_BYTECODE=1 UV_NO_CACHE=1
COPY pyproject.toml uv.lock README.md LICENSE ./
RUN uv sync --locked --no-dev --no-install-project
COPY shared shared
COPY services services
RUN uv sync --locked --no-dev --no-editable

FROM python:3.14-slim
RUN useradd --create-home --uid 10001 tellwhy && install -d -o tellwhy /data /secrets
COPY --from=build /app/venv /app/venv
COPY deploy/make_secrets.py /app/
ENV PATH=/app/venv/bin:$PATH TELLWHY_DATA=/data
USER tellwhy
WORKDIR /data
EXPOSE 8000
CMD ["tellwhy", "serve", "--host", "0.0.0.0"]
