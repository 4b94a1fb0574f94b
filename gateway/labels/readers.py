"""Several readers' labels for the same images, and the answer key that they make."""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Self

from gateway.errors import GatewayError
from gateway.labels.table import LABELS, Case, answer


@dataclass(frozen=True)
class Readers:
    labels: dict[str, dict[str, dict[str, bool]]]
    """By case key, then reader, then label."""
    voters: dict[str, list[str]]
    """By case key: every reader, less those whose `in_panel` says no."""

    @classmethod
    def of(cls, rows: Iterable[Case]) -> Self:
        labels: dict[str, dict[str, dict[str, bool]]] = defaultdict(dict)
        voters = defaultdict(list)
        spellings: dict[str, str] = {}
        for case in rows:
            if not case.row["reader"]:
                raise case.row.problem("it names no reader. Fill in the `reader` column.")
            reader = spellings.setdefault(case.row["reader"].casefold(), case.row["reader"])
            if reader in labels[case.key]:
                raise case.row.problem(f"{reader} has read {case.key} already. Keep one row.")
            labels[case.key][reader] = case.labels
            if answer(case.row, "in_panel") is not False:
                voters[case.key].append(reader)
        return cls(dict(labels), dict(voters))

    @property
    def names(self) -> list[str]:
        return sorted({reader for readers in self.labels.values() for reader in readers})

    def named(self, typed: str) -> str:
        for name in self.names:
            if name.casefold() == typed.casefold():
                return name
        raise GatewayError(f"--arbiter: there is no reader {typed!r}. Choose from {self.names}.")

    def verdict(self, key: str, arbiter: str | None) -> dict[str, bool]:
        """The majority's or, with an arbiter, the arbiter's wherever the others differ.

        A tie, or a difference that the arbiter did not settle, leaves the label unknown.
        """
        readings = self.labels.get(key, {})
        voters = [readings[name] for name in self.voters.get(key, ()) if name != arbiter]
        verdict = {}
        for label in LABELS:
            votes = [reading[label] for reading in voters if label in reading]
            if arbiter and len(set(votes)) != 1:
                if label in readings.get(arbiter, {}):
                    verdict[label] = readings[arbiter][label]
            elif 2 * sum(votes) != len(votes):
                verdict[label] = 2 * sum(votes) > len(votes)
        return verdict
