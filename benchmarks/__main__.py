"""Run the benchmarks, and compare, plot or tabulate their records."""

import argparse
import json
import subprocess
import sys
from collections.abc import Sequence
from pathlib import Path
from tempfile import TemporaryDirectory

from . import records, tables
from .compare import compare

ROOT = Path(__file__).parents[1]


def _run(options: argparse.Namespace, root: Path) -> int:
    out = options.out or (root / records.FOLDER if options.size == "full" else None)
    with TemporaryDirectory() as folder:
        file = Path(folder, "run.json")
        flags = ["--size", options.size, "-k", options.k, "--benchmark-json", file, *["--large"] * options.large]
        pytest = [sys.executable, "-m", "pytest", "benchmarks", "-q", "--tb=short", "--benchmark-quiet"]
        status = subprocess.call([*pytest, *flags], cwd=root)
        report = json.loads(file.read_text()) if file.exists() and file.stat().st_size else None
    if report and options.size == "full":
        print(tables.tables(records.table_of(report).to_pylist()))
    if report and out:
        from .cases import CASES

        records.save(report, out, [case.name for case in CASES])
    return status


def _compare(options: argparse.Namespace, root: Path) -> int:
    lines, regressions = compare(records.read(options.old, root), records.read(options.new, root), options.tolerance)
    print(*lines, f"Ratios that fell by more than {options.tolerance:.0%}: {regressions}", sep="\n")
    return 1 if regressions else 0


def _plot(options: argparse.Namespace, root: Path) -> int:
    from .plot import plot

    history = [row for row in records.history(root) if not options.cases or row["case"] in options.cases]
    if not history:
        raise records.RecordError("no record has such cases. Make one with `python -m benchmarks run`.")
    options.out.parent.mkdir(parents=True, exist_ok=True)
    plot(history).savefig(options.out)
    print(options.out)
    return 0


def _table(_: argparse.Namespace, root: Path) -> int:
    tables.rewrite(root / "docs/performance.md", records.read(str(root / records.FOLDER), root))
    return 0


def main(arguments: Sequence[str] | None = None, root: Path = ROOT) -> int:
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
    command = parser.add_subparsers(dest="command", required=True).add_parser
    flag = command("run", help="time the cases and update the record").add_argument
    flag("--size", choices=("tiny", "full"), default="full", help="tiny only shows that the suite works")
    flag("--large", action="store_true", help="add the scale cases")
    flag("-k", default="", metavar="EXPR", help="choose cases, as in pytest")
    flag("--out", type=Path, metavar="DIR", help=f"default: {records.FOLDER}, or nowhere if tiny")
    flag = command("compare", help="exit with 1 if a ratio has fallen").add_argument
    for name in ("old", "new"):
        flag(name, metavar=name.upper(), help="a record's folder or file, or a git revision")
    flag("--tolerance", type=float, default=0.2, help="the share by which a ratio may fall (default: 0.2)")
    flag = command("plot", help="plot throughput over commits").add_argument
    flag("cases", nargs="*", metavar="CASE", help="default: all")
    flag("--out", type=Path, default=root / "results/throughput.png", metavar="FILE")
    command("table", help="regenerate the tables in docs/performance.md")
    options = parser.parse_args(arguments)
    try:
        return {"run": _run, "compare": _compare, "plot": _plot, "table": _table}[options.command](options, root)
    except records.RecordError as error:
        print(f"benchmarks: {error}", file=sys.stderr)
        return 2


if __name__ == "__main__":
    sys.exit(main())
