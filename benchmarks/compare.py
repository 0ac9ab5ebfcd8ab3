"""Two records, ratio by ratio."""

from .records import RecordError, Row


def compare(old: list[Row], new: list[Row], tolerance: float) -> tuple[list[str], int]:
    """A line for each ratio of the old record, and how many have fallen by more than the share `tolerance`."""
    now, lines, changes = {(row["case"], row["peer"]): row for row in new}, [], []
    for before in filter(lambda row: row["ratio"], old):
        after = now.get((before["case"], before["peer"]))
        if not after or not after["ratio"]:
            outcome = "absent from the new record"
        elif before["size"] != after["size"]:
            outcome = "not compared: another size"
        elif before["limit"] and before["machine"] != after["machine"]:
            outcome = "not compared: a fixed limit on another machine"
        else:
            changes.append(change := after["ratio"] / before["ratio"] - 1)
            flag = "  REGRESSION" if change < -tolerance else ""
            outcome = f"{before['ratio']:8.2f} -> {after['ratio']:8.2f}  {change:+5.0%}{flag}"
        lines.append(f"{before['case']:26} {before['peer']:38} {outcome}")
    if not changes:
        raise RecordError("the records have no ratio in common. Compare runs of the same cases at the same size.")
    return lines, sum(change < -tolerance for change in changes)
