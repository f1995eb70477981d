"""Every call to Hydra. It uses the compose API, since `@hydra.main` fails on Python 3.14."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import asdict, is_dataclass
from difflib import get_close_matches
from functools import cache
from importlib.resources import files
from itertools import compress, product
from pathlib import Path
from typing import Any, cast, get_type_hints

from hydra import compose, initialize_config_module
from hydra.core.config_store import ConfigStore
from hydra.core.override_parser.overrides_parser import OverridesParser
from hydra.core.override_parser.types import Override
from hydra.errors import HydraException
from omegaconf import DictConfig, OmegaConf
from omegaconf.errors import OmegaConfBaseException
from yaml import ScalarToken, YAMLError, scan

from pape.errors import InputError
from pape.experiments.settings import Settings, require_among

_CONF = files("pape.conf")
# Users add keys of their own under these.
_OPEN_GROUPS = ("method", "model", "custom_tasks", "dask", "added_methods", "default_metrics")
_NOISE = re.compile(r"In 'study/given'|\w+_type=")
_HYDRA_KEYS = {
    "hydra.run.dir": "output_dir",
    "hydra.sweep.dir": "output_dir",
    "hydra.launcher.n_jobs": "n_jobs",
}
# YAML 1.1 reads a walltime of 12:00:00 as 43200, which SLURM takes for minutes.
_BASE_60 = re.compile(r"[1-9][\d_]*(:[0-5]?\d)+")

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


def load(arguments: Sequence[str], study: Path | None = None) -> Settings:
    """Compose the settings: the defaults, an experiment's overlay, a study's file, then `KEY=VALUE` overrides."""
    try:
        given = _read_study(study) if study else {}
        experiment = [f"experiment={given.pop('experiment')}"] if "experiment" in given else []
        parsed = [_parse(_in_own_keys(argument)) for argument in [*experiment, *arguments]]
        ConfigStore.instance().store(group="study", name="given", node=given, package="_global_")
        with initialize_config_module("pape.conf", version_base=None):
            composed = compose("config", ["+study=given", *map(_checked, parsed)])
        settings = cast(Settings, OmegaConf.to_object(composed))
    except (HydraException, OmegaConfBaseException) as error:
        causes = filter(None, [error, error.__cause__])
        lines = [line.strip() for cause in causes for line in str(cause).splitlines()[:3]]
        useful = [line.replace("full_key:", "for") for line in lines if line and not _NOISE.match(line)]
        raise InputError(" ".join(dict.fromkeys(useful)) or str(error)) from error
    if "methods" in {*given, *(override.key_or_group for override in parsed)}:
        settings.added_methods = {}
    settings.check()
    return settings


def _read_study(path: Path) -> dict[str, Any]:
    """Its keys as a tree. As on the command line, they may hold dots, and one value may stand for a list."""
    try:
        with path.expanduser().open("rb") as file:  # As bytes, so that YAML's reader finds the encoding.
            written = OmegaConf.load(file)
            file.seek(0)
            unquoted = [token.value for token in scan(file) if isinstance(token, ScalarToken) and token.plain]
    except (OSError, YAMLError) as error:
        raise InputError(f"Cannot read --config {path}: {' '.join(str(error).split())}") from error
    if time := next(filter(_BASE_60.fullmatch, unquoted), None):
        raise InputError(f'In {path.name}, write {time} in quotes, as "{time}". YAML would make it a number.')
    if not isinstance(written, DictConfig):
        raise InputError(f"{path} must hold lines of KEY: VALUE.")
    tree = OmegaConf.create()
    for key, value in _flattened(cast(dict, OmegaConf.to_container(written))):
        _require_key(key, f"key in {path.name},")
        if is_dataclass(_key_types().get(key)) and value != {}:
            raise InputError(f"In {path.name}, {key} must hold keys of its own, not {value!r}. See --help.")
        OmegaConf.update(tree, key, [value] if _lacks_brackets(key, value) else value)
    return cast(dict, OmegaConf.to_container(tree))


def _flattened(tree: dict[Any, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    for name, value in tree.items():
        if isinstance(value, dict) and value and not _is_open(f"{prefix}{name}"):
            yield from _flattened(value, f"{prefix}{name}.")
        else:
            yield f"{prefix}{name}", value


def sweep(arguments: Sequence[str]) -> Iterator[tuple[list[str], list[str]]]:
    """For each combination of a multirun: all its overrides, and those that set it apart."""
    overrides = [_parse(argument) for argument in arguments]
    is_swept = [override.is_sweep_override() for override in overrides]
    choices = [
        [f"{override.get_key_element()}={value}" for value in override.sweep_string_iterator()]
        if override.is_sweep_override()
        else [str(override.input_line)]
        for override in overrides
    ]
    for combination in product(*choices):
        yield list(combination), list(compress(combination, is_swept))


def as_yaml(settings: Settings) -> str:
    return OmegaConf.to_yaml(asdict(settings))


def _in_own_keys(argument: str) -> str:
    """Hydra's own settings do nothing under its compose API, so each becomes ours or is refused."""
    key, equals, value = argument.partition("=")
    key = key.lstrip("+")
    if key in _HYDRA_KEYS and "${now:" not in value:
        return _HYDRA_KEYS[key] + equals + value
    if key in _HYDRA_KEYS:
        raise InputError(
            f"{key} cannot hold the time. Use output_dir=FOLDER: a run resumes from cache_dir anyway."
        )
    if re.match(r"~?hydra[./]launcher", key):
        own = (
            "backend=dask with dask.slurm" if "slurm" in value else "n_jobs=N, or backend=dask for a cluster"
        )
        raise InputError(f"There is no Hydra launcher: a run shares out its own jobs. Use {own}.")
    if re.match(r"~?hydra[./]", key):
        raise InputError(
            f"{key} does nothing here. Results go to output_dir, and --multirun sweeps KEY=a,b,c."
        )
    return argument


def _parse(argument: str) -> Override:
    try:
        return OverridesParser.create().parse_override(argument)
    except HydraException as error:
        raise InputError(
            f"Cannot read {argument!r}. Write KEY=VALUE, or KEY=[a,b] for a list, and put a value with "
            f"""special characters in two kinds of quotes: KEY='"a (b)"'."""
        ) from error


@cache
def _key_types(schema: Any = Settings, prefix: str = "") -> dict[str, Any]:
    types = {}
    for name, hint in get_type_hints(schema).items():
        types[prefix + name] = hint
        if is_dataclass(hint):
            types |= _key_types(cast(type, hint), f"{prefix}{name}.")
    return types


def _is_open(key: str) -> bool:
    return key.partition(".")[0] in _OPEN_GROUPS and "." in key


def _require_key(key: str, what: str = "key") -> None:
    if key.startswith("dask."):
        require_among(what, [".".join(key.split(".")[:2])], ["dask.address", "dask.slurm", "dask.jobs"])
    elif not _is_open(key) and key not in (known := ["experiment", *_key_types()]):
        guess = "".join(f" Did you mean {close}?" for close in get_close_matches(key, known, n=1))
        raise InputError(
            f"Unknown {what} {key!r}.{guess} --help lists the keys. A method's setting is method.NAME.SETTING=VALUE."
        )


def _lacks_brackets(key: str, value: Any) -> bool:
    return str(_key_types().get(key)).startswith("list") and isinstance(value, str | int | float)


def _checked(override: Override) -> str:
    key = override.key_or_group
    line = str(override.input_line)
    if override.is_sweep_override():
        raise InputError(
            f"{line} has several values. Write {key}=[a,b] for a list, or add --multirun for one run each."
        )
    _require_key(key)
    if override.is_delete():
        return line if _is_open(key) and not key.startswith("dask.") else _emptied(key)
    if key == "experiment":
        require_among("experiment", [str(override.value())], experiments())
    line = line.lstrip("+")  # Every key that may be given is there already, or in an open group.
    if _is_open(key):
        return f"++{line}"
    return f"{key}=[{line.partition('=')[2]}]" if _lacks_brackets(key, override.value()) else line


def _emptied(key: str) -> str:
    """What `~key` means for a key that cannot be removed."""
    kind = str(_key_types().get(key, ""))
    if key.startswith("dask.") or kind.endswith(("None", "Any")):
        return f"++{key}=null"
    if kind.startswith("list"):
        return f"{key}=[]"
    raise InputError(f"~{key} cannot remove {key}, which every run needs. Give it a value, as {key}=VALUE.")
