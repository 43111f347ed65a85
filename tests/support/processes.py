"""Real servers for tests and benchmarks, each on a free loopback port."""

import os
import secrets
import shutil
import signal
import socket
import subprocess
import tempfile
import time
from contextlib import contextmanager, suppress
from pathlib import Path

import psutil
import psycopg
import pytest

PROGRAM_DIRECTORY = Path(__file__).parents[2] / ".tools" / "programs" / "bin"


def find_program(name):
    """Return the path of the executable `name`, or skip the test if it is not installed."""
    directories = [
        str(PROGRAM_DIRECTORY),
        os.environ["PATH"],
        *map(str, Path("/usr/lib/postgresql").glob("*/bin")),
        "/usr/sbin",
    ]
    return shutil.which(name, path=os.pathsep.join(directories)) or pytest.skip(
        f"{name} is not installed"
    )


def find_free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


def wait_until(condition, timeout_seconds=120, ignored_errors=()):
    """Poll `condition` until its value is truthy, and return that value."""
    deadline = time.monotonic() + timeout_seconds
    while time.monotonic() < deadline:
        with suppress(*ignored_errors):
            if value := condition():
                return value
        time.sleep(0.1)
    raise TimeoutError(f"{condition} was not true within {timeout_seconds} s")


def is_listening(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


class ManagedProcess:
    """A process that can be killed, with all its children, and started again."""

    def __init__(self, command, ready=lambda: True, **options):
        self.command, self.ready, self.options = list(map(str, command)), ready, options
        self.process = None

    def launch(self):
        self.process = subprocess.Popen(
            self.command, **{"stdout": subprocess.DEVNULL} | self.options
        )
        return self

    def wait(self):
        def is_ready():
            assert self.process.poll() is None, f"{self.command} exited"
            return self.ready()

        wait_until(is_ready, ignored_errors=[psycopg.OperationalError])
        return self

    def start(self):
        return self.launch().wait()

    def list_process_tree(self):
        parent = psutil.Process(self.process.pid)
        return [parent, *parent.children(recursive=True)]

    def kill(self):
        if self.process and self.process.poll() is None:
            process_tree = self.list_process_tree()
            for process in process_tree:
                with suppress(psutil.NoSuchProcess):
                    process.send_signal(signal.SIGKILL)
            self.process.wait()
            wait_until(lambda: not any(map(is_alive, process_tree)))

    def __enter__(self):
        try:
            return self.start()
        except BaseException:
            self.kill()
            raise

    def __exit__(self, *_):
        self.kill()


def is_alive(process):
    with suppress(psutil.NoSuchProcess):
        return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
    return False


@contextmanager
def run_postgres(port=None, password=None, options=()):
    initdb, server = find_program("initdb"), find_program("postgres")
    port, password = port or find_free_port(), password or secrets.token_hex()
    # PostgreSQL refuses to run as root.
    user = "nobody" if os.geteuid() == 0 else None
    url = f"postgresql://tellwhy:{password}@127.0.0.1:{port}/postgres"
    with tempfile.TemporaryDirectory() as directory:
        Path(directory, "password").write_text(password)
        if user:
            shutil.chown(directory, user)
        process_options = {"user": user, "cwd": directory, "stdout": subprocess.DEVNULL}
        setup = [initdb, "-D", "data", "-U", "tellwhy", "-E", "UTF8", "--no-sync"]
        subprocess.run(
            [*setup, "-A", "scram-sha-256", "--pwfile=password"], check=True, **process_options
        )
        program = ManagedProcess(
            [server, "-D", "data", "-p", port, "-k", "", "-h", "127.0.0.1", *options],
            lambda: psycopg.connect(url).close() is None,
            stderr=subprocess.DEVNULL,
            **process_options,
        )
        program.url = url
        with program:
            yield program


@contextmanager
def run_mariadb(options=()):
    """Run MariaDB. `url` names an empty database, with an account that has every privilege."""
    install, server = find_program("mariadb-install-db"), find_program("mariadbd")
    port, password = find_free_port(), secrets.token_hex()
    with tempfile.TemporaryDirectory() as directory:
        common_options = [
            "--no-defaults",
            f"--datadir={directory}/data",
            "--innodb-log-file-size=16M",
            "--innodb-flush-log-at-trx-commit=0",
            "--debug-no-sync",
            *(["--user=root"] if os.geteuid() == 0 else []),
        ]
        subprocess.run(
            [install, *common_options, "--skip-test-db"], check=True, capture_output=True
        )
        Path(directory, "init.sql").write_text(
            "CREATE DATABASE IF NOT EXISTS main;\n"
            f"GRANT ALL ON *.* TO admin IDENTIFIED BY '{password}' WITH GRANT OPTION;\n"
        )
        program = ManagedProcess(
            [
                server,
                *common_options,
                "--bind-address=127.0.0.1",
                f"--port={port}",
                f"--socket={directory}/socket",
                f"--init-file={directory}/init.sql",
                "--skip-name-resolve",
                "--character-set-server=utf8mb4",
                *options,
            ],
            # The port opens before the init file runs, but the greeting is sent after it.
            lambda: is_listening(port),
            stderr=subprocess.DEVNULL,
        )
        program.url = f"mysql://admin:{password}@127.0.0.1:{port}/main"
        with program:
            yield program


@contextmanager
def run_redis():
    port = find_free_port()
    command = [find_program("redis-server"), "--bind", "127.0.0.1", "--port", port, "--save", ""]
    with ManagedProcess(command, lambda: is_listening(port)) as program:
        program.url = f"redis://127.0.0.1:{port}/0"
        yield program
