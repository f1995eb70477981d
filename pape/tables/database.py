"""A table or a query in any database that SQLAlchemy reaches. Rows are streamed, and nothing is committed."""

import re
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from decimal import Decimal
from operator import length_hint
from typing import Any

import pandas as pd

from pape.base.names import fold, quoted, suggestion, truncated
from pape.errors import InputError, MissingDependencyError
from pape.tables.addresses import Address
from pape.tables.capacity import MAX_CELL_CHARACTERS
from pape.tables.table import Table

try:
    import sqlalchemy as sa
except ImportError as error:
    raise MissingDependencyError(
        "Reading a database needs SQLAlchemy and a driver: pip install sqlalchemy 'psycopg[binary]'"
    ) from error

_MOST_FETCHED = 10_000  # rows. Set by hand.


class DatabaseTable(Table):
    def __init__(self, address: Address) -> None:
        self._address = address
        with self._connect() as connection:
            self._table = None if address.is_query else self._find_table(sa.inspect(connection))
            with self._select(connection, None) as result:
                super().__init__(address.name, list(result.keys()), known_rows=None)

    def read(self, columns: list[str], optional: Collection[str]) -> Iterator[pd.DataFrame]:
        with self._connect() as connection, self._select(connection, columns) as result:
            yield from self._in_batches(_fetch(result.columns(*columns)), columns)

    def _select(self, connection: sa.Connection, columns: list[str] | None) -> sa.CursorResult[Any]:
        connection = connection.execution_options(stream_results=True)
        if self._table is None:  # As typed: colons and percent signs mark no parameters.
            query = self._address.target.rstrip("; \n")
            return connection.exec_driver_sql(query, execution_options={"no_parameters": True})
        wanted: list[Any] = [sa.column(name) for name in columns] if columns else [sa.text("*")]
        return connection.execute(sa.select(*wanted).select_from(self._table))

    def _find_table(self, inspector: Any) -> sa.TableClause:
        """Only a name that the database lists reaches a query, and SQLAlchemy quotes it."""
        target = self._address.target
        first, _, rest = target.partition(".")
        schemas = {fold(name): name for name in inspector.get_schema_names()} if rest else {}
        schema = schemas.get(fold(first.strip('"')))
        wanted = (rest if schema else target).strip('"')
        names = [*inspector.get_table_names(schema), *inspector.get_view_names(schema)]
        if inspector.dialect.name == "postgresql":
            names += inspector.get_materialized_view_names(schema) + inspector.get_foreign_table_names(schema)
        matches = [name for name in names if name == wanted] or [n for n in names if fold(n) == fold(wanted)]
        if len(matches) == 1:
            return sa.table(matches[0], schema=schema)
        advice = f"Its tables: {quoted(names, most=30) or 'none'}."
        if not target:
            raise InputError(f"To read {self._address.name}, add #TABLE or '#SELECT ...'. {advice}")
        fault = f"There is no table {truncated(self._address.hide(target))!r} in {self._address.database}."
        raise InputError(f"{fault} {suggestion(wanted, names) if names else advice}")

    @contextmanager
    def _connect(self) -> Iterator[sa.Connection]:
        """Errors are raised after their handlers have ended, so that no traceback holds a driver's own."""
        address = self._address
        failure: Exception
        name = address.database  # Until the login succeeds, the target could be the end of a password.
        try:
            with _read_only_engine(address).connect() as connection:
                name = address.name
                if connection.dialect.name == "sqlite":
                    connection.exec_driver_sql("PRAGMA query_only = ON")
                connection.execution_options(postgresql_readonly=True)
                if connection.dialect.driver == "psycopg":
                    _register_loaders(connection.connection.driver_connection)
                yield connection
            return
        except InputError:
            raise
        except ImportError as error:
            failure = MissingDependencyError(f"Reading {name} needs its driver: install {error.name}.")
        except sa.exc.NoSuchModuleError:
            advice = "Install its dialect, or if this is a file, download it."
            failure = InputError(f"Cannot read {name}: SQLAlchemy knows no such database. {advice}")
        except (sa.exc.SQLAlchemyError, ValueError, TypeError) as error:
            cause = address.hide(str(getattr(error, "orig", None) or error)).strip().partition("\n")[0]
            failure = InputError(f"Cannot read {name}: {truncated(cause, 300)}")
        raise failure


def _fetch(result: sa.Result[Any]) -> Iterator[tuple]:
    """Many rows at a time, for the sake of round trips, but few if they are long."""
    count = 1
    while rows := result.fetchmany(count):
        yield from map(tuple, rows)
        length = max(sum(map(length_hint, row)) for row in rows[-10:])
        count = min(5 * count, _MOST_FETCHED, 1 + MAX_CELL_CHARACTERS // (length + 1))


def _read_only_engine(address: Address) -> sa.Engine:
    url = sa.make_url(address.url)
    backend = url.get_backend_name()
    if url.drivername in ("postgres", "postgresql"):
        url = url.set(drivername="postgresql+psycopg")
    if address.file and "uri" not in url.query and not address.file.is_file():  # The driver would create it.
        advice = f"Write {backend}:///relative.db or {backend}:////absolute.db."
        raise InputError(f"The database {address.database} does not exist. {advice}")
    arguments = {"read_only": True} if backend == "duckdb" and address.file else {}
    return sa.create_engine(url, poolclass=sa.NullPool, connect_args=arguments)


def _register_loaders(connection: Any) -> None:
    """So that PostgreSQL's `money` is a number, and a time that Python lacks, such as 'infinity', is missing."""
    import psycopg  # It is optional.
    from psycopg.adapt import Loader
    from psycopg.types.string import TextLoader

    ((decimals,),) = connection.execute("SELECT scale(1::money::numeric)")

    class MoneyLoader(Loader):
        def load(self, data: Any) -> Decimal:
            """The marks depend on the server's locale, but every amount has the same number of decimals."""
            amount = Decimal(int(re.sub(rb"\D", b"", data))).scaleb(-decimals)
            return -amount if re.search(rb"[-(]", data) else amount

    class TimeLoader(Loader):
        def __init__(self, oid: int, context: Any = None) -> None:
            super().__init__(oid, context)
            default: Any = psycopg.adapters.get_loader(oid, self.format)
            self._default = default(oid, context)

        def load(self, data: Any) -> Any:
            try:
                return self._default.load(data)
            except psycopg.DataError:
                return None

    class CharLoader(TextLoader):
        def load(self, data: Any) -> Any:
            """The spaces that fill `char(n)` are no part of its value."""
            return super().load(bytes(data).rstrip(b" "))

    connection.adapters.register_loader("bpchar", CharLoader)
    connection.adapters.register_loader("money", MoneyLoader)
    for name in ("date", "time", "timetz", "timestamp", "timestamptz", "interval"):
        connection.adapters.register_loader(name, TimeLoader)
