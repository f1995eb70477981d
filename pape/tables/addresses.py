"""The spelling of a source in a database, `URL#table` or `URL#query`, and keeping its password out of sight."""

import re
from dataclasses import dataclass, field
from typing import Any, Self
from urllib.parse import quote, unquote

from pape.base.names import clipped

# A password may hold @, # and /, so it runs to the last @ of the first word. Failing that, it may hold spaces.
_LOGIN = r"(?P<user>[^:/#\s]*):(?:(?P<password>\S*)@|(?P<spaced>[^#]*)@)"
_ADDRESS = re.compile(
    rf"\s*(?P<scheme>[A-Za-z][\w+.-]+)://(?:{_LOGIN})?(?P<place>[^#]*)#?(?P<target>.*)", re.DOTALL
)
_SECRET_OPTION = re.compile(r"(?i)([?&;]\w*(?:pass|pwd|secret|token|key|odbc_connect)\w*=)([^&#\s]+)")


def hide_passwords(text: str) -> str:
    """Any text, with stars for the passwords of the URLs in it, even if they lack a slash."""
    text = re.sub(rf"(:/+|//){_LOGIN}", r"\1\g<user>:***@", text)
    return _SECRET_OPTION.sub(r"\1***", text)


@dataclass(frozen=True)
class Address:
    url: str = field(repr=False)
    target: str = field(repr=False)
    """A table's name, or a query."""
    name: str
    secrets: tuple[str, ...] = field(repr=False)

    @classmethod
    def parse(cls, source: Any) -> Self | None:
        match = _ADDRESS.fullmatch(source) if isinstance(source, str) else None
        if not match:
            return None
        scheme, user, place, target = match["scheme"], match["user"], match["place"], match["target"].strip()
        password = match["password"] or match["spaced"] or ""
        login = "" if user is None else f"{user}:{quote(unquote(password), safe='')}@"
        name = f"{scheme}://{f'{user}@' if user else ''}{place.partition('?')[0]}"
        name += f"#{clipped(' '.join(target.split()))}" if target else ""
        secrets = [password, *(value for _, value in _SECRET_OPTION.findall(place))]
        spellings = {spelling for secret in secrets for spelling in (secret, unquote(secret)) if spelling}
        return cls(
            f"{scheme}://{login}{place}", target, name, tuple(sorted(spellings, key=len, reverse=True))
        )

    def hide(self, text: str) -> str:
        """A driver's message, less this address's secrets."""
        for secret in self.secrets:
            text = text.replace(secret, "***")
        return hide_passwords(text)
