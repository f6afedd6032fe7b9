"""A server's address and a pair of API keys."""

import os
from dataclasses import dataclass, field
from typing import Self
from urllib.parse import urlsplit

from allred.errors import AllredError

HOST_VARIABLE = "CYTOMINE_HOST"
KEY_VARIABLES = "CYTOMINE_PUBLIC_KEY", "CYTOMINE_PRIVATE_KEY"


@dataclass(frozen=True)
class Credentials:
    host: str
    """With no scheme it means https."""
    public_key: str
    private_key: str = field(repr=False)

    @classmethod
    def from_environment(cls, host: str | None = None) -> Self:
        host = host or os.environ.get(HOST_VARIABLE)
        if not host:
            raise AllredError(f"No Cytomine server was named. Give --host, or set {HOST_VARIABLE}.")
        keys = [os.environ.get(name, "").strip() for name in KEY_VARIABLES]
        if not all(key and key.isascii() and key.isprintable() for key in keys):
            raise AllredError(
                f"Set {' and '.join(KEY_VARIABLES)} to the API keys on your account page in Cytomine."
            )
        return cls(host, *keys)

    @property
    def origin(self) -> str:
        """Scheme, host and port. The rest of an address pasted from a browser is dropped."""
        host = self.host.strip()
        try:
            parts = urlsplit(host if "://" in host else f"https://{host}")
            is_valid = parts.scheme in ("http", "https") and parts.hostname and parts.port != 0
        except ValueError:
            is_valid = False
        if not is_valid or "@" in parts.netloc:
            raise AllredError(
                "The Cytomine host is not a web address. Write it like https://cytomine.example.org."
            )
        return f"{parts.scheme}://{parts.netloc.lower()}"

    def scrubbed(self, text: str) -> str:
        return text.replace(self.private_key, "[private key]")
