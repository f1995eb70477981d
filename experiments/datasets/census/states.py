"""The 50 states, and roughly how many people the survey samples in each."""

# Residents in 2020, in millions.
_POPULATION = {
    "AK": 0.7, "AL": 5.0, "AR": 3.0, "AZ": 7.2, "CA": 39.5, "CO": 5.8, "CT": 3.6, "DE": 1.0,
    "FL": 21.5, "GA": 10.7, "HI": 1.5, "IA": 3.2, "ID": 1.8, "IL": 12.8, "IN": 6.8, "KS": 2.9,
    "KY": 4.5, "LA": 4.7, "MA": 7.0, "MD": 6.2, "ME": 1.4, "MI": 10.1, "MN": 5.7, "MO": 6.2,
    "MS": 3.0, "MT": 1.1, "NC": 10.4, "ND": 0.8, "NE": 2.0, "NH": 1.4, "NJ": 9.3, "NM": 2.1,
    "NV": 3.1, "NY": 20.2, "OH": 11.8, "OK": 4.0, "OR": 4.2, "PA": 13.0, "RI": 1.1, "SC": 5.1,
    "SD": 0.9, "TN": 6.9, "TX": 29.1, "UT": 3.3, "VA": 8.6, "VT": 0.6, "WA": 7.7, "WI": 5.9,
    "WV": 1.8, "WY": 0.6,
}  # fmt: skip
_SAMPLING_RATE = 0.0097

STATES = tuple(_POPULATION)


def sampled_people(state: str) -> int:
    """A rough count of the rows in one year's file."""
    return round(_POPULATION[state] * 1e6 * _SAMPLING_RATE)
