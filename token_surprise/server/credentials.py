"""The password or the key that the operator has set."""

import base64
import re
import secrets
from dataclasses import dataclass

from inference.errors import InputError


@dataclass(frozen=True, repr=False)
class Credentials:
    login: str | None = None  # USER:PASSWORD
    key: str | None = None

    def __post_init__(self) -> None:
        if self.login is not None:
            user, _, password = self.login.partition(":")
            if not user or not password:
                raise InputError("--auth needs a name and a password; write it as USER:PASSWORD.")
        if self.key is not None and not re.fullmatch("[!-~]+", self.key):
            raise InputError("--api-key must be ASCII without spaces, and not empty; change it.")

    def __bool__(self) -> bool:
        return bool(self.login or self.key)

    def admits(self, user: str, password: str) -> bool:
        """Tell whether these match the login, or the password is the API key."""
        return _is_same(f"{user}:{password}", self.login) or _is_same(password, self.key)

    def admits_header(self, authorization: str) -> bool:
        """Tell whether a Bearer or a Basic Authorization header holds the key or the login."""
        scheme, _, value = authorization.strip().partition(" ")
        if scheme.lower() == "bearer":
            # OpenAI's clients can send only a Bearer token, so USER:PASSWORD counts as one too.
            return any(_is_same(value.strip(), secret) for secret in (self.key, self.login))
        if scheme.lower() != "basic":
            return False
        try:
            user, _, password = base64.b64decode(value).decode().partition(":")
        except ValueError:
            return False
        return self.admits(user, password)


def _is_same(attempt: str, secret: str | None) -> bool:
    """Compare in constant time. Nothing matches a secret that is not set."""
    if not secret:
        return False
    return secrets.compare_digest(
        attempt.encode(errors="surrogatepass"), secret.encode(errors="surrogatepass")
    )
