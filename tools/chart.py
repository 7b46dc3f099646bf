"""The README's chart: how many times as fast as each peer a compiled gradient is."""

import statistics

from matplotlib.figure import Figure

_STYLES = {"jax.jit": ("o", "#1f6fb2"), "torch.compile": ("s", "#d1603d"), "torch": ("^", "#8a8a8a")}


def draw(table, path):
    """`table[program][peer]` has a "median" where that peer ran."""
    ratios = {
        name: {peer: row[peer]["median"] / row["numtape.jit"]["median"] for peer in _STYLES if row.get(peer)}
        for name, row in table.items()
    }
    least = {name: min(row.values()) for name, row in ratios.items()}
    names = sorted(least, key=least.get)
    figure = Figure(figsize=(7.5, 1.3 + 0.27 * len(names)), layout="constrained")
    axes = figure.add_subplot(xscale="log", xlabel="Time of the peer over that of nt.jit, for a value and gradient")
    axes.barh(names, [least[name] - 1 for name in names], left=1, height=0.6, color="#cfe3d4")
    for peer, (marker, colour) in _STYLES.items():
        ran = [name for name in names if peer in ratios[name]]
        axes.plot([ratios[name][peer] for name in ran], ran, marker, color=colour, label=peer, markersize=5)
    axes.axvline(1, color="black", linewidth=0.8)
    axes.xaxis.set_major_formatter("{x:,g}")
    axes.set_title(f"{statistics.geometric_mean(least.values()):.1f} times as fast as the best peer, by geometric mean")
    axes.spines[["top", "right"]].set_visible(False)
    axes.legend(loc="lower right", frameon=False)
    figure.savefig(path, metadata={"Date": None} if path.endswith(".svg") else None)
