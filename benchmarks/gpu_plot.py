"""Draws what ``gpu_speed.py`` measured."""

from __future__ import annotations

import statistics
from pathlib import Path

from matplotlib.figure import Figure

AHEAD, BEHIND = "#2a7ab0", "#d9822b"


def draw_ratios(groups: dict[str, dict[str, float]], setup: str, path: Path) -> None:
    """One bar for each case, from parity to the fastest peer's time divided by ours."""
    groups = {title: ratios for title, ratios in groups.items() if ratios}
    heights = [len(ratios) + 2 for ratios in groups.values()]
    figure = Figure(figsize=(8, 0.8 + 0.2 * sum(heights)), layout="constrained")
    panels = figure.subplots(len(groups), sharex=True, squeeze=False, height_ratios=heights)[:, 0]
    for panel, (title, ratios) in zip(panels, groups.items()):
        values = list(ratios.values())
        colours = [AHEAD if ratio >= 1 else BEHIND for ratio in values]
        bars = panel.barh(list(ratios), [ratio - 1 for ratio in values], left=1, color=colours)
        panel.bar_label(bars, [f"{ratio:.2f}" for ratio in values], padding=3, fontsize=8)
        panel.axvline(1, color="black", linewidth=0.8)
        panel.set_title(f"{title}: geometric mean {statistics.geometric_mean(values):.2f}x")
        panel.use_sticky_edges = False
        panel.margins(x=0.12, y=0.01)
        panel.invert_yaxis()
        panel.tick_params(labelsize=8)
    panels[-1].set_xlabel(f"Speed relative to the fastest peer\n{setup}")
    figure.savefig(path, dpi=110)
