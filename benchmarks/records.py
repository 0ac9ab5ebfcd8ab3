"""The record: pytest-benchmark's JSON, and a Parquet table with a row for each case and peer. Git keeps past ones."""

import json
import subprocess
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq

FOLDER = Path("results/published/benchmarks")
JSON, TABLE = "record.json", "record.parquet"
TEXT, NUMBER = pa.string(), pa.float64()
SCHEMA = pa.schema(
    {"case": TEXT, "unit": TEXT, "throughput": NUMBER, "seconds": NUMBER, "peak_mb": NUMBER}
    | {"peer": TEXT, "ratio": NUMBER, "target": NUMBER, "met": pa.bool_(), "limit": NUMBER}
    | dict.fromkeys(("size", "commit", "machine", "versions", "date"), TEXT)
)
Row = dict[str, Any]


class RecordError(Exception):
    """A record that cannot be read or used."""


def table_of(report: dict[str, Any]) -> pa.Table:
    rows = []
    for info in filter(None, (entry["extra_info"] for entry in report["benchmarks"])):  # a failed case has none
        for comparison in info["comparisons"] or [{}]:
            ratio, target = comparison.get("ratio"), comparison.get("target")
            rows.append(info | comparison | {"met": ratio >= target if ratio and target else None})
    return pa.Table.from_pylist(rows, SCHEMA)


def save(report: dict[str, Any], folder: Path, cases: Sequence[str]) -> None:
    """Replace the cases that passed, keep the others, and drop those that are no longer among `cases`."""
    earlier = json.loads((folder / JSON).read_text())["benchmarks"] if (folder / JSON).exists() else []
    entries = {entry["extra_info"].get("case"): entry for entry in earlier + report["benchmarks"]}
    merged = report | {"benchmarks": [entries[case] for case in cases if case in entries]}
    folder.mkdir(parents=True, exist_ok=True)
    (folder / JSON).write_text(json.dumps(merged, separators=(",", ":")) + "\n")
    pq.write_table(table_of(merged), folder / TABLE)


def _git(root: Path, *arguments: str) -> bytes:
    return subprocess.run(["git", *arguments], cwd=root, capture_output=True, check=True).stdout


def read(source: str, root: Path) -> list[Row]:
    """`source` is a record's folder, either of its files, or a git revision of the repository at `root`."""
    path = Path(source, TABLE) if Path(source, TABLE).is_file() else Path(source)
    try:
        if path.is_file():
            return (
                table_of(json.loads(path.read_text())) if path.suffix == ".json" else pq.read_table(path)
            ).to_pylist()
        content = _git(root, "show", "--end-of-options", f"{source}:./{(FOLDER / TABLE).as_posix()}")
        return pq.read_table(pa.BufferReader(content)).to_pylist()
    except (subprocess.CalledProcessError, ValueError, KeyError):
        raise RecordError(
            f"{source} holds no record. Give a record's folder or file, or a git revision that has {FOLDER / TABLE}."
        ) from None


def history(root: Path) -> list[Row]:
    """One row for each measurement of a case, oldest first, from git and the working copy."""
    sources = _git(root, "log", "--format=%H", "--diff-filter=AM", "--", str(FOLDER / TABLE)).decode().split()
    sources += [str(root / FOLDER)] if (root / FOLDER / TABLE).exists() else []
    rows = {(row["case"], row["date"]): row for source in sources for row in read(source, root)}
    return sorted(rows.values(), key=lambda row: row["date"])
