"""Label policies by name: as settings spell them, and as reports show them."""

import re

from pape.errors import InputError
from pape.experiments.settings import Labels
from pape.tracking.replay import NO_LABELS, LabelPolicy

_CHOICES = {"random": "random", "chosen": "method"}
_NAME = re.compile(r"none|(?:(?P<choice>random|chosen)(?P<budget>\d+))?(?:(?:^|\+)late(?P<delay>\d+))?")
_NATURAL = re.compile(r"natural(\d*)")


def _policy(budget: int, delay: int | None, choice: str) -> LabelPolicy:
    checked = LabelPolicy(budget, delay, choice)
    return checked if budget else LabelPolicy(delay=delay)  # Without a budget there is nothing to choose.


def _parse(name: str) -> LabelPolicy:
    if found := _NATURAL.fullmatch(name):
        return LabelPolicy(age=int(found[1] or 0))
    if not name or not (found := _NAME.fullmatch(name)):
        raise InputError(
            f"Unknown label policy {name!r}. Write none, random25, chosen25, late3, random25+late3, "
            "natural or natural2, with any numbers."
        )
    delay = None if found["delay"] is None else int(found["delay"])
    return _policy(int(found["budget"] or 0), delay, _CHOICES[found["choice"] or "random"])


def display_name(policy: LabelPolicy) -> str:
    """
    >>> display_name(LabelPolicy(25, 3, "method")), display_name(NO_LABELS)
    ('25 chosen + 3 late', 'none')
    """
    if policy.age is not None:
        return f"natural, {policy.age} later" if policy.age else "natural"
    choice = "random" if policy.choice == "random" else "chosen"
    audit = [f"{policy.budget} {choice}"] if policy.budget else []
    late = [] if policy.delay is None else [f"{policy.delay} late"]
    return " + ".join(audit + late) or "none"


def setting_name(policy: LabelPolicy) -> str:
    """As `labels.policies` spells it: chosen25+late3."""
    if policy.age is not None:
        return f"natural{policy.age or ''}"
    return re.sub(r"(\d+) (\w+)", r"\2\1", display_name(policy)).replace(" ", "")


def list_policies(labels: Labels) -> list[LabelPolicy]:
    """A budget or a delay stands in for the list."""
    single = _policy(labels.budget, labels.delay, labels.choice)
    listed = map(_parse, labels.policies)
    return [single] if single != NO_LABELS or not labels.policies else list(dict.fromkeys(listed))
