"""The label policies that a run's settings ask for."""

import re

from pape.errors import InputError
from pape.experiments.settings import Labels
from pape.tracking.replay import NO_LABELS, LabelPolicy

_CHOICES = {"random": "random", "chosen": "method"}
_NAME = re.compile(r"none|(?:(?P<choice>random|chosen)(?P<budget>\d+))?(?:(?:^|\+)late(?P<delay>\d+))?")


def _policy(budget: int, delay: int | None, choice: str) -> LabelPolicy:
    checked = LabelPolicy(budget, delay, choice)
    return checked if budget else LabelPolicy(delay=delay)  # Without a budget there is nothing to choose.


def _parse(name: str) -> LabelPolicy:
    if not name or not (found := _NAME.fullmatch(name)):
        raise InputError(
            f"Unknown label policy {name!r}. Write none, random25, chosen25, late3 or random25+late3, "
            "with any numbers."
        )
    delay = None if found["delay"] is None else int(found["delay"])
    return _policy(int(found["budget"] or 0), delay, _CHOICES[found["choice"] or "random"])


def name_policy(policy: LabelPolicy) -> str:
    audit = f"{'random' if policy.choice == 'random' else 'chosen'}{policy.budget}" if policy.budget else ""
    return "+".join(filter(None, [audit, "" if policy.delay is None else f"late{policy.delay}"])) or "none"


def list_policies(labels: Labels) -> list[LabelPolicy]:
    """A budget or a delay stands in for the list."""
    single, listed = _policy(labels.budget, labels.delay, labels.choice), map(_parse, labels.policies)
    return [single] if single != NO_LABELS or not labels.policies else list(dict.fromkeys(listed))
