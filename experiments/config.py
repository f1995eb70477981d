"""Every call to Hydra. It uses the compose API, since `@hydra.main` fails on Python 3.14."""

from collections.abc import Iterator, Sequence
from dataclasses import asdict, is_dataclass
from importlib.resources import files
from itertools import product
from typing import Any, cast, get_type_hints

from hydra import compose, initialize_config_module
from hydra.core.config_store import ConfigStore
from hydra.core.override_parser.overrides_parser import OverridesParser
from hydra.core.override_parser.types import Override
from hydra.errors import HydraException
from omegaconf import OmegaConf
from omegaconf.errors import OmegaConfBaseException

from pape.errors import InputError
from pape.experiments.settings import Settings, chosen

_CONF = files("pape.conf")
_OPEN_GROUPS = ("method", "model", "custom_tasks", "dask")  # users add keys of their own under these

ConfigStore.instance().store(name="schema", node=Settings)


def experiments() -> dict[str, str]:
    """Each experiment's name and what it is for."""
    overlays = sorted((_CONF / "experiment").iterdir(), key=lambda path: path.name)
    return {
        path.name.removesuffix(".yaml"): path.read_text("utf-8").splitlines()[1].removeprefix("# ")
        for path in overlays
        if path.name.endswith(".yaml")
    }


def documented_keys() -> str:
    return (_CONF / "config.yaml").read_text("utf-8").partition("# --- keys ---\n")[2]


def load(arguments: Sequence[str]) -> Settings:
    """Compose the settings from `KEY=VALUE` overrides."""
    try:
        overrides = [_checked(override) for override in _parse(arguments)]
        with initialize_config_module("pape.conf", version_base=None):
            settings = cast(Settings, OmegaConf.to_object(compose("config", overrides)))
    except (HydraException, OmegaConfBaseException) as error:
        lines = [str(part).splitlines()[0] for part in (error, error.__cause__) if str(part or "")]
        raise InputError(": ".join(dict.fromkeys(lines))) from error
    settings.check()
    return settings


def sweep(arguments: Sequence[str]) -> Iterator[tuple[list[str], list[str]]]:
    """For each combination of a multirun: all its overrides, and those that set it apart."""
    overrides = _parse(arguments)
    choices = [
        [f"{override.get_key_element()}={value}" for value in override.sweep_string_iterator()]
        if override.is_sweep_override()
        else [str(override.input_line)]
        for override in overrides
    ]
    for combination in product(*choices):
        yield (
            list(combination),
            [a for a, o in zip(combination, overrides, strict=True) if o.is_sweep_override()],
        )


def as_yaml(settings: Settings) -> str:
    return OmegaConf.to_yaml(asdict(settings))


def _parse(arguments: Sequence[str]) -> list[Override]:
    overrides = []
    for argument in arguments:
        try:
            overrides.append(OverridesParser.create().parse_override(argument))
        except HydraException as error:
            raise InputError(
                f"Cannot read {argument!r}. Write KEY=VALUE, or KEY=[a,b] for a list, and put a value with "
                f"""special characters in two kinds of quotes: KEY='"a (b)"'."""
            ) from error
    return overrides


def _key_types(schema: Any, prefix: str = "") -> dict[str, Any]:
    types = {}
    for name, hint in get_type_hints(schema).items():
        types[prefix + name] = hint
        if is_dataclass(hint):
            types |= _key_types(hint, f"{prefix}{name}.")
    return types


def _checked(override: Override) -> str:
    key, line = override.key_or_group, str(override.input_line)
    if override.is_sweep_override():
        raise InputError(
            f"{line} has several values. Write {key}=[a,b] for a list, or add --multirun for one run each."
        )
    if key == "experiment":
        chosen("experiment", [str(override.value())], experiments())
    elif key.partition(".")[0] in _OPEN_GROUPS and "." in key:
        if key.startswith("dask."):
            chosen("key", [".".join(key.split(".")[:2])], ["dask.address", "dask.slurm", "dask.jobs"])
        return line if override.is_delete() else f"++{line.lstrip('+')}"
    else:
        types = _key_types(Settings)
        chosen("key", [key], ["experiment", *types])
        if str(types[key]).startswith("list") and isinstance(override.value(), str | int | float):
            return f"{key}=[{line.partition('=')[2]}]"
    return line
