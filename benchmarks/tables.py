"""A record as Markdown tables."""

from collections.abc import Iterable
from pathlib import Path

from .records import RecordError, Row

START, END = "<!-- record: start -->", "<!-- record: end -->"
NOISE = 1.1  # figures within this factor are a tie


def _figure(value: float | None) -> str:
    if value is None:
        return ""
    scale, suffix = (1e9, "G") if value >= 1e9 else (1e6, "M") if value >= 1e6 else (1, "")
    rounded = float(f"{value / scale:.3g}")
    return f"{rounded:,.10g}{suffix}"


def _rate(row: Row) -> str:
    return f"{_figure(row['throughput'])} {row['unit']}"


def _against(row: Row) -> str:
    return f"{row['peer']} (measured: {_figure(row['limit'] / row['ratio'])})" if row["limit"] else row["peer"]


def _ties(ratio: float) -> bool:
    return 1 / NOISE < ratio < NOISE


def _verdict(row: Row) -> str:
    if row["ratio"] is None:
        return "absent"
    if row["target"] is None:
        return "tie" if _ties(row["ratio"]) else "faster" if row["ratio"] > 1 else "slower"
    return ("met" if row["met"] else "**missed**") + (", within noise" if _ties(row["ratio"] / row["target"]) else "")


def _table(title: str, header: str, rows: Iterable[Iterable[str]]) -> str:
    lines = [f"| {' | '.join(row)} |" for row in rows]
    return "\n".join([f"### {title}\n", f"| {header} |", "|---" * (header.count("|") + 1) + "|", *lines]) * bool(lines)


def tables(rows: list[Row]) -> str:
    targets = [
        (row["case"], _against(row), _figure(row["ratio"]), _figure(row["target"]), _verdict(row))
        for row in rows
        if row["target"]
    ]
    peers = [
        (row["case"], row["peer"], _rate(row), _figure(row["ratio"] and row["throughput"] / row["ratio"]),
         _figure(row["ratio"]), _verdict(row | {"target": None}))
        for row in rows
        if row["peer"] and not row["limit"]
    ]  # fmt: skip
    rest = [
        (row["case"], _rate(row), _figure(row["seconds"]), _figure(row["peak_mb"]))
        for row in rows
        if not row["peer"] or row["limit"] or row["peak_mb"]
    ]
    runs: dict[tuple[str, ...], set[str]] = {}
    for row in rows:
        runs.setdefault((row["machine"], row["versions"], row["commit"], row["date"][:10]), set()).add(row["case"])
    machines = [(*run, ", ".join(sorted(cases)) if len(cases) < 6 else str(len(cases))) for run, cases in runs.items()]
    sections = (
        _table("Targets", "case | against | ratio | target | result", targets),
        _table("Peers", "case | against | ours, a second | theirs | ratio | ours is", peers),
        _table("Times and memory", "case | a second | seconds | peak MB", dict.fromkeys(rest)),
        _table("Machine", "machine | versions | commit | date | cases", machines),
    )
    return "\n\n".join(filter(None, sections))


def rewrite(page: Path, rows: list[Row]) -> None:
    before, _, rest = page.read_text("utf-8").partition(START)
    _, found, after = rest.partition(END)
    if not found:
        raise RecordError(f"{page} has no place for the tables. Add the lines {START} and {END}.")
    page.write_text(f"{before}{START}\n\n{tables(rows)}\n\n{END}{after}", "utf-8")
