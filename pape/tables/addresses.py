"""A source in a database, `URL#table` or `URL#query`. Messages show only the parts of it that parsed."""

import os
import re
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Self
from urllib.parse import quote, unquote

from pape.base.names import truncated
from pape.errors import InputError

_QUERY = re.compile(r"(?i)(select|with|values|table)[\s*(]|\(|--|/\*")
# People paste passwords unescaped. One runs to the last @ that comes before the options, or before a query's spaces.
_BEFORE_OPTIONS = r"(?!/[\w.-]*\?\w+=)"
_PASSWORD = rf"(?:{_BEFORE_OPTIONS}[^#@])*(?:{_BEFORE_OPTIONS}\S)*"
_LOGIN = rf"(?P<user>(?:(?!%3[Aa])[\w.@%+$\\-])*)(?::(?P<password>{_PASSWORD}))?@"
_SERVER = r"([\w.%\\-]+|\[[\w:.%]+\])(:\d+)?(/([A-Za-z]:)?[\w .%$+~/\\-]*)?"
_ADDRESS = re.compile(
    rf"(?s)({_LOGIN})?(?P<location>{_SERVER}|/[^?#;]*|)(?P<options>\?[^#]*|)(#\s*(?P<target>.*))?"
)
_SECRET_OPTION = re.compile(
    r"(?is)((?:[?&;]\s*\w*(?:pass|pwd|secret|token|key|odbc_connect)\w*|\b(?:password|passwd|pwd))\s*=)(.*)"
)
# After `scheme://user:`, after any other colon, or after the slash of Oracle's `user/password@`.
_LOGIN_IN_TEXT = re.compile(r"(?s)(://[\w.%-]*:|%3[Aa]|:(?!\s|//[\w.-]*@[^@]*$)|(?<!\S)\w+/(?=[^/]*@)).*@")
_URL_WITH_LOGIN = re.compile(r"(?is)\w\w:/.*(@|(password|pwd)=)")
_NO_PORT = re.compile(r"(://[\w.%-]*:)(?!\d+([/?#\s]|$)|\*\*\*@)\S+")  # The @ and the host may be missing.


def has_login(text: object) -> bool:
    """Whether it is a URL that may hold a password, even after `Path` has merged its slashes."""
    return bool(_URL_WITH_LOGIN.search(str(text)))


def local_path(path: str | os.PathLike) -> Path:
    """Messages show paths, so an address that was given in place of one is refused here."""
    if has_login(path):
        raise InputError("A file or folder is needed here, not a database's address.")
    return Path(path).expanduser()


def hide_passwords(text: str) -> str:
    """Text that may not parse, with stars for all that could belong to a password."""
    text = _SECRET_OPTION.sub(lambda option: f"{option[1]}***{'@' * ('@' in option[2])}", text)
    return _NO_PORT.sub(r"\1***", _LOGIN_IN_TEXT.sub(r"\1***@", text))


@dataclass(frozen=True)
class Address:
    url: str = field(repr=False)
    target: str = field(repr=False)
    """A table's name, or a query."""
    secrets: tuple[str, ...] = field(repr=False)
    database: str
    """The URL without its password and options."""
    name: str

    @classmethod
    def parse(cls, source: Any) -> Self | None:
        """None for anything that does not start like a URL."""
        if not (isinstance(source, str) and re.match(r"\s*[A-Za-z][\w+.-]+://", source)):
            return None
        scheme, _, rest = source.strip().partition("://")
        match = _ADDRESS.fullmatch(rest)
        target = (match and match["target"]) or ""
        if not match or ("@" in target and not _QUERY.match(target)):
            raise InputError(
                f"Cannot parse the {scheme} URL. Write it as {scheme}://user:password@host:port/database#table, "
                "with %20, %23 and %40 for each space, # and @ in the password."
            )
        user, password, location, options = match.group("user", "password", "location", "options")
        login = user if password is None else f"{user}:{quote(unquote(password), safe='')}"
        # SQLAlchemy would take what follows an @ in the options for the host.
        url = f"{scheme}://{f'{login}@' if login else ''}{location}{options.replace('@', '%40')}"
        database = f"{scheme}://{f'{user}@' if user else ''}{location}"
        # What parsed as a port may start a password.
        if re.match(r"[^/]*:", location) and "@" in options and not user:
            return cls(url, target, tuple(re.split(r"\W", rest)), f"{scheme}://***", f"{scheme}://***")
        # An unescaped & or # in an option's password makes the rest of it look like options, or like the target.
        option = _SECRET_OPTION.search(options)
        secrets = [password or "", *(re.split("[&;=]", option[2]) if option else [])]
        if "#" in target and (option or re.search(r"@[^\s']*#", target)):
            return cls(url, target, (*secrets, target), database, database)
        # A query may hold a login of its own, as one through dblink does.
        shown = truncated(hide_passwords(" ".join(target.split())))
        return cls(url, target, tuple(secrets), database, f"{database}#{shown}" if target else database)

    @property
    def is_query(self) -> bool:
        return bool(_QUERY.match(self.target))

    @property
    def file(self) -> Path | None:
        """That of a SQLite or DuckDB database."""
        path = self.database.partition(":///")[2]
        is_file = self.url.startswith(("sqlite", "duckdb")) and path not in ("", ":memory:")
        return Path(path) if is_file else None

    def hide(self, text: str) -> str:
        """A message, less this address's secrets."""
        for secret in sorted({*self.secrets, *map(unquote, self.secrets)} - {""}, key=len, reverse=True):
            text = re.sub(rf"(?<![^\W_]){re.escape(secret)}(?![^\W_])", "***", text)
        return hide_passwords(text)
