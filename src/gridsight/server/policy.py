"""Who may use the server, and how much it accepts."""

import hmac
import ipaddress
import re
from dataclasses import asdict, dataclass, field
from urllib.parse import urlsplit

from gridsight.core.errors import GridsightError

TOKEN_VARIABLE = "GRIDSIGHT_TOKEN"
TOKEN_ADVICE = (
    f'set {TOKEN_VARIABLE} to a secret, such as the output of `python -c "import secrets; '
    'print(secrets.token_urlsafe())"`'
)


@dataclass(frozen=True)
class Limits:
    max_megabytes: float = 32
    """Of a request's body."""
    max_megapixels: float = 65
    max_queue: int = 64
    """Requests that are being uploaded, waiting or running."""

    def __post_init__(self) -> None:
        for name, value in asdict(self).items():
            if not 0 < value < float("inf"):
                raise GridsightError(f"{name} is {value}; give a number above 0")


@dataclass(frozen=True)
class Access:
    token: str | None = field(default=None, repr=False)
    host: str = "127.0.0.1"
    """The name or address at which the server listens."""
    allow_hosts: tuple[str, ...] = ()
    """Other names by which clients reach it, such as a proxy's."""

    def __post_init__(self) -> None:
        if self.token is not None and not re.fullmatch(r"[!-~]{16,}", self.token):
            raise GridsightError(f"a token needs 16 or more ASCII characters and no spaces; {TOKEN_ADVICE}")
        for host in self.allow_hosts:
            if not (_is_address(host) or re.fullmatch(r"[\w.-]+", host, re.ASCII)):
                raise GridsightError(f"{host}: give a host's name alone, with no scheme, port or wildcard")

    def require_token_for(self, address: str) -> None:
        if self.token is None and not ipaddress.ip_address(address).is_loopback:
            raise GridsightError(f"other machines can reach {address}, so it needs a token; {TOKEN_ADVICE}")

    def allows_host(self, header: str) -> bool:
        """Stops DNS rebinding, in which a web page points its own name at this server.

        That takes a name, so every IP address is allowed.
        """
        name = _host_name(f"//{header}")
        return name in ("localhost", self.host.lower()) or _is_address(name) or self._lists(name)

    def allows_origin(self, origin: str | None, host: str) -> bool:
        """A browser lets any site post a form here. It then names that site in `Origin`."""
        return origin is None or origin.partition("://")[2] == host or self._lists(_host_name(origin))

    def allows_authorization(self, header: str) -> bool:
        scheme, _, token = header.partition(" ")
        return self.token is None or (
            scheme.lower() == "bearer" and hmac.compare_digest(token.strip().encode(), self.token.encode())
        )

    def _lists(self, name: str) -> bool:
        return name in map(str.lower, self.allow_hosts)


def _host_name(url: str) -> str:
    try:
        return urlsplit(url).hostname or ""
    except ValueError:
        return ""


def _is_address(name: str) -> bool:
    try:
        ipaddress.ip_address(name)
    except ValueError:
        return False
    return True
