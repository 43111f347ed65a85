"""The compose file's services as processes on loopback, with its own commands and settings."""

import json
import os
import re
import secrets
import subprocess
import sys
import tempfile
from contextlib import ExitStack, contextmanager
from pathlib import Path

from tellwhy.core.clock import OFFSET_FILE_VARIABLE
from tests.support import processes
from tests.support.server import ApiClient

ROOT = Path(__file__).parents[2]
WEB_SERVICES = ("api", "analytics")
INHERITED_VARIABLES = (OFFSET_FILE_VARIABLE, "PYTHONPATH")


def load_compose_config(**variables):
    """Return the compose file as Docker Compose resolves it with `variables`."""
    command = [
        processes.find_program("docker-compose"),
        "--env-file",
        os.devnull,
        "config",
        "--format",
        "json",
    ]
    environment = {"PATH": os.environ["PATH"], **variables}
    return json.loads(subprocess.check_output(command, cwd=ROOT, env=environment))


class Stack:
    """Maps volumes to directories, and service names and ports to loopback addresses."""

    def __init__(self, directory, cleanup, tls, settings):
        self.directory, self.cleanup, self.settings = directory, cleanup, settings
        self.ports = {
            name: processes.find_free_port()
            for name in (*WEB_SERVICES, "gateway", "postgres", "redis")
        }
        self.url = f"{'https' if tls else 'http'}://localhost:{self.ports['gateway']}"
        self.services = load_compose_config(DOMAIN=self.url)["services"]
        self.processes = {}
        for volume in ("data", "secrets"):
            (directory / volume).mkdir()
        # Caddy would otherwise listen on every interface, and on port 80 for redirects.
        local = f"admin off\n\tdefault_bind 127.0.0.1\n\thttp_port {processes.find_free_port()}"
        caddyfile = (ROOT / "deploy/Caddyfile").read_text()
        (directory / "Caddyfile").write_text(caddyfile.replace("admin off", local))

    def localize_text(self, service, text):
        replacements = {
            "/data": self.directory / "data",
            "/secrets": self.directory / "secrets",
            "/app": ROOT / "deploy",
            "/etc/caddy": self.directory,
            "0.0.0.0": "127.0.0.1",
            "$$": "$",
        }
        replacements |= {
            f"{name}:{port}": f"127.0.0.1:{self.ports[name]}" for name, port in _PORTS.items()
        }
        if service in _PORTS:
            replacements[str(_PORTS[service])] = self.ports[service]
        return re.sub(
            "|".join(map(re.escape, replacements)), lambda m: str(replacements[m[0]]), str(text)
        )

    def build_environment(self, service):
        variables = self.services[service].get("environment", {})
        return {
            "PATH": os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]]),
            "HOME": str(self.directory),
            **{name: os.environ[name] for name in INHERITED_VARIABLES if name in os.environ},
            **{name: self.localize_text(service, value) for name, value in variables.items()},
            **self.settings,
        }

    def build_command(self, service, arguments):
        arguments = [self.localize_text(service, argument) for argument in arguments]
        is_python_command = arguments[0] in ("python", "tellwhy")
        return [
            arguments[0] if is_python_command else processes.find_program(arguments[0]),
            *arguments[1:],
        ]

    def run_service(self, service, *arguments):
        """Like `docker compose run`."""
        command = self.build_command(service, arguments or self.services[service]["command"])
        return subprocess.check_output(command, env=self.build_environment(service), text=True)

    def is_healthy(self, service):
        kind, *arguments = self.services[service]["healthcheck"]["test"]
        command = self.build_command(
            service, arguments if kind == "CMD" else ["sh", "-c", *arguments]
        )
        result = subprocess.run(command, env=self.build_environment(service), capture_output=True)
        return result.returncode == 0

    def launch(self, service, name=None):
        command = self.build_command(service, self.services[service]["command"])
        log = self.cleanup.enter_context((self.directory / f"{name or service}.log").open("ab"))
        if service == "redis":
            command += ["--bind", "127.0.0.1"]
        program = processes.ManagedProcess(
            command,
            lambda: service not in self.ports or processes.is_listening(self.ports[service]),
            env=self.build_environment(service),
            cwd=self.directory,
            stderr=log,
        )
        self.cleanup.callback(program.kill)
        self.processes[name or service] = program
        return program.launch()

    def start(self, workers):
        self.run_service("secrets")
        password = Path(self.build_environment("postgres")["POSTGRES_PASSWORD_FILE"]).read_text()
        options = self.services["postgres"]["command"][1:]
        database = processes.run_postgres(self.ports["postgres"], password, options)
        self.processes["postgres"] = self.cleanup.enter_context(database)
        self.launch("redis").wait()
        self.run_service("migrate")
        for service in (*WEB_SERVICES, "short-worker", "scheduler", "gateway"):
            self.launch(service)
        for number in range(workers):
            self.launch("worker", f"worker-{number + 1}")
        for program in self.processes.values():
            program.wait()
        self.api = ApiClient(self.url, (self.directory / "data/admin.key").read_text())

    def read_logs(self):
        return "".join(file.read_text() for file in self.directory.glob("*.log"))


_PORTS = {"api": 8000, "analytics": 8000, "postgres": 5432, "redis": 6379}


@contextmanager
def run_s3_server():
    """Start an S3-compatible server, and yield the environment variables that select it."""
    weed, key, secret = processes.find_program("weed"), secrets.token_hex(8), secrets.token_hex(16)
    ports = {
        f"{part}.port{kind}": processes.find_free_port()
        for part in ("master", "volume", "filer", "s3")
        for kind in ("", ".grpc")
    }
    endpoint = f"http://127.0.0.1:{ports['s3.port']}"
    credentials = {"AWS_ACCESS_KEY_ID": key, "AWS_SECRET_ACCESS_KEY": secret}
    with tempfile.TemporaryDirectory() as directory:
        command = [
            *(weed, "server", "-s3", f"-dir={directory}", "-ip=127.0.0.1", "-ip.bind=127.0.0.1"),
            *("-s3.ip.bind=127.0.0.1", "-s3.port.iceberg=0", "-master.telemetry=false"),
            *("-master.volumeSizeLimitMB=256", "-volume.max=100", "-master.peers=none"),
            *(f"-{name}={port}" for name, port in ports.items()),
        ]
        with processes.ManagedProcess(
            command,
            lambda: processes.is_listening(ports["s3.port"]),
            env=credentials,
            cwd=directory,
            stderr=subprocess.DEVNULL,
        ):
            shell = [
                weed,
                "shell",
                f"-master=127.0.0.1:{ports['master.port']}.{ports['master.port.grpc']}",
            ]
            subprocess.run(shell, input=b"s3.bucket.create -name tellwhy\n", capture_output=True)
            yield credentials | {
                "TELLWHY_STORAGE_URL": "s3://tellwhy/files",
                "AWS_ENDPOINT_URL": endpoint,
                "AWS_ALLOW_HTTP": "true",
                "AWS_REGION": "us-east-1",
            }


@contextmanager
def run_stack(workers=1, on_s3=False, tls=False, **settings):
    variables = {f"TELLWHY_{name.upper()}": str(value) for name, value in settings.items()}
    with ExitStack() as cleanup:
        directory = Path(cleanup.enter_context(tempfile.TemporaryDirectory()))
        if on_s3:
            variables |= cleanup.enter_context(run_s3_server())
        services = Stack(directory, cleanup, tls, variables)
        services.start(workers)
        yield services
