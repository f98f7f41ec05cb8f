"""Format measurements as Markdown tables."""

from collections.abc import Iterable, Sequence

SPEEDUP_HEADER = ["Peer", "nbshake", "Speedup"]


def format_duration(seconds: float) -> str:
    """Format `seconds` to three significant digits, in milliseconds if below one second."""
    if seconds < 0.9995:
        return f"{seconds * 1000:.3g} ms"
    rounded_seconds = float(f"{seconds:.3g}")
    return f"{rounded_seconds:,g} s"


def format_ratio(ratio: float) -> str:
    """Format `ratio` as in `0.07x`, `3.7x` or `1,151x`."""
    if ratio < 1:
        return f"{ratio:.2f}x"
    return f"{ratio:.1f}x" if ratio < 20 else f"{ratio:,.0f}x"


def format_speedup_cells(peer_seconds: float, nbshake_seconds: float) -> list[str]:
    """Return the cells for the columns in `SPEEDUP_HEADER`."""
    speedup = peer_seconds / nbshake_seconds
    return [format_duration(peer_seconds), format_duration(nbshake_seconds), format_ratio(speedup)]


def print_table(header: Sequence[str], rows: Iterable[Sequence[str]]) -> None:
    """Print a Markdown table. Each row is flushed, because computing the next can take minutes."""
    print(f"| {' | '.join(header)} |")
    print("|" + "---|" * len(header))
    for row in rows:
        print(f"| {' | '.join(row)} |", flush=True)
    print()
