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
        if self.login is not None and not all(self.login.partition(":")):
            raise InputError("--auth needs a name and a password; write it as USER:PASSWORD.")
        if self.key is not None and not re.fullmatch("[!-~]+", self.key):
            raise InputError("--api-key must be ASCII without spaces, and not empty; change it.")

    def __bool__(self) -> bool:
        return bool(self.login or self.key)

    def admits(self, user: str, password: str) -> bool:
        return _is_same(f"{user}:{password}", self.login) or _is_same(password, self.key)

    def admits_header(self, authorization: str) -> bool:
        scheme, _, value = authorization.strip().partition(" ")
        if scheme.lower() == "bearer":  # all that OpenAI's clients can send
            return any(_is_same(value.strip(), secret) for secret in (self.key, self.login))
        try:
            user, _, password = base64.b64decode(value).decode().partition(":")
        except ValueError:
            return False
        return scheme.lower() == "basic" and self.admits(user, password)


def _is_same(given: str, secret: str | None) -> bool:
    encoded = [text.encode(errors="surrogatepass") for text in (given, secret or "")]
    return bool(secret) and secrets.compare_digest(*encoded)
