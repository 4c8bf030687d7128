"""A run's curves for TensorBoard, written while it trains."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from torch.utils.tensorboard import SummaryWriter

from gridsight.core.progress import Progress
from gridsight.training.storage.records import Standing


@contextmanager
def logging_curves(folder: Path, standing: Standing, progress: Progress) -> Iterator[Progress]:
    """`progress`, which now also logs what is new in `standing`."""
    logged = {"losses": 0, "history": 0}

    def catch_up() -> None:
        for step, loss in standing.losses[logged["losses"] :]:
            writer.add_scalar("loss", loss, step)
        for entry in standing.history[logged["history"] :]:
            for metric in entry.keys() - {"steps"}:
                writer.add_scalar(f"val/{metric}", entry[metric], entry["steps"])
        logged.update(losses=len(standing.losses), history=len(standing.history))

    def report(done: float, note: str) -> None:
        catch_up()
        progress(done, note)

    # A resumed run writes its whole curves again, in place of a killed one's that went past the checkpoint.
    for earlier in folder.glob("events.out.tfevents.*"):
        earlier.unlink()
    with SummaryWriter(folder, flush_secs=10) as writer:
        try:
            yield report
        finally:
            catch_up()
