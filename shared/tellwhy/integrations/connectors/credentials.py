"""Encrypts a connector's secrets under a key that is outside the database and its backups."""

import json
import os
import secrets
from base64 import urlsafe_b64encode
from contextlib import suppress
from hashlib import sha256
from tempfile import NamedTemporaryFile

from cryptography.fernet import Fernet, InvalidToken

from tellwhy.core.settings import Settings
from tellwhy.integrations.connectors.orm import Connector
from tellwhy.integrations.connectors.source import SourceError, SourceSettings

KEY_FILE = "encryption.key"
SOURCE_OPTIONS = ("table_prefix", "account_id", "timezone", "pass_mark", "withdrawn_states")


def encrypt_credentials(settings: Settings, url: str, token: str | None) -> str:
    plaintext = json.dumps({"url": url, "token": token}).encode()
    return _create_cipher(settings).encrypt(plaintext).decode()


def load_source_settings(settings: Settings, connector: Connector) -> SourceSettings:
    """Return the settings of `connector` with its decrypted `url` and `token`."""
    try:
        plaintext = _create_cipher(settings).decrypt(connector.encrypted_credentials)
    except InvalidToken:
        raise SourceError(
            f"The credentials of connector {connector.name} were encrypted under another key."
            f" Restore `{KEY_FILE}` or TELLWHY_ENCRYPTION_KEY, or add the connector again."
        ) from None
    options = {name: connector.options.get(name) for name in SOURCE_OPTIONS}
    values = {name: value for name, value in options.items() if value is not None}
    return SourceSettings(**json.loads(plaintext) | values | {"kind": connector.kind})


def _create_cipher(settings: Settings) -> Fernet:
    configured = settings.encryption_key
    key = configured.get_secret_value() if configured else _read_or_create_key(settings)
    return Fernet(urlsafe_b64encode(sha256(key.strip().encode()).digest()))


def _read_or_create_key(settings: Settings) -> str:
    path = settings.data / KEY_FILE
    if not path.exists():
        # A hard link is atomic and never overwrites, so concurrent processes agree on one key.
        with NamedTemporaryFile("w", dir=settings.data) as file, suppress(FileExistsError):
            file.write(secrets.token_urlsafe())
            file.flush()
            os.fsync(file.fileno())
            path.hardlink_to(file.name)
    return path.read_text()
