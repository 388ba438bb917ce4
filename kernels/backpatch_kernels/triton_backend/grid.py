"""How many programs attention and its join have, from shapes alone."""

from __future__ import annotations

from typing import NamedTuple

from ..plan import MIN_SPLIT_KEYS
from .arguments import Spec
from .parts import JOIN_TILE, cell_size


class Work(NamedTuple):
    """What the host knows of a batch."""

    tokens: int
    requests: int
    capacity: int  # The most keys that a row of the table can map.

    def most_rounds(self, spec: Spec) -> int:
        span = spec.TEAM * spec.ROWS
        if spec.RAGGED:
            return (self.tokens * spec.GROUP // span + self.requests + 1) * spec.KV_HEADS
        return self.requests * -(-spec.GROUP // span) * spec.KV_HEADS

    def most_tiles(self, spec: Spec) -> int:
        return max(1, -(-self.capacity // spec.KEYS))

    def overflows_schedule(self, spec: Spec, teams: int) -> bool:
        """The balanced schedule counts in int32."""
        return self.most_rounds(spec) * (self.most_tiles(spec) + spec.STARTUP) + teams >= 2**31


class Grids(NamedTuple):
    attention: tuple[int, int]
    join: tuple[int, int] | None  # None if no job can be cut.
    least_share: int
    workspace_size: int


def size_grids(spec: Spec, work: Work, teams: int, splits: int) -> Grids:
    """``teams`` is how many the GPU holds at once, and ``splits`` is a plan's."""
    least_share = -(-MIN_SPLIT_KEYS // spec.KEYS)
    rounds, tiles = work.most_rounds(spec), work.most_tiles(spec)
    if spec.PLANNED:
        return Grids((rounds, splits), None, least_share, 0)
    least_share += spec.STARTUP
    if spec.SPARSE:
        least_share = _even_share(rounds, tiles, teams, least_share)
        teams = min(teams, -(-rounds * tiles // least_share))
    programs = teams * spec.TEAM
    cuts = teams > 1 and not (spec.SPARSE and least_share % tiles == 0)
    copies = min(4, -(-2 * spec.PART_ROWS * spec.VALUE_WIDTH // JOIN_TILE.value))
    join = (programs, copies) if cuts else None
    return Grids((programs, 1), join, least_share, programs * cell_size(spec))


def _even_share(rounds: int, tiles: int, teams: int, least: int) -> int:
    """A team's tiles when all rounds are equal. Cuts that line up are worth a few tiles more."""
    share = max(-(-rounds * tiles // teams), min(least, tiles))
    for longer in range(share, share + 4):
        if longer % tiles == 0 or tiles % longer == 0:
            return longer
    return share
