"""How numbers are written in tables. An undefined number leaves its cell empty."""

import math


def number(value: float, spec: str = ".2f") -> str:
    return "" if math.isnan(value) else format(value, spec)


def share(value: float) -> str:
    return number(value, ".1%")


def p_value(value: float) -> str:
    return "<0.001" if value < 0.001 else number(value, ".3f")


def with_interval(value: float, lower: float, upper: float, spec: str = ".2f") -> str:
    bounds = "" if math.isnan(lower) else f" ({lower:{spec}} to {upper:{spec}})"
    return number(value, spec) + bounds


def change(value: float, lower: float, upper: float) -> str:
    return with_interval(value, lower, upper, "+.1%")


def milliseconds(seconds: float) -> str:
    return number(1000 * seconds, ",.0f" if seconds >= 0.01 else ".2f")
