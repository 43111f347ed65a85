"""Write the stack's passwords once, and settings derived from them: DIRECTORY POSTGRES REDIS."""

import secrets
import sys
from pathlib import Path

directory, postgres, redis = Path(sys.argv[1]), sys.argv[2], sys.argv[3]


def read_or_create_password(name: str) -> str:
    file = directory / name
    if not file.exists() or not file.read_text():
        file.write_text(secrets.token_hex(24))
    return file.read_text()


database, broker = (
    read_or_create_password("postgres_password"),
    read_or_create_password("redis_password"),
)
(directory / "tellwhy_database_url").write_text(
    f"postgresql://tellwhy:{database}@{postgres}/postgres"
)
(directory / "tellwhy_broker_url").write_text(f"redis://:{broker}@{redis}/0")
# Redis needs no persistence: job rows are authoritative, and lost messages are resent.
(directory / "redis.conf").write_text(f'requirepass {broker}\nsave ""\n')
