"""Write the simulated study that is analysed when `bids_root` is not set."""

from pathlib import Path

from cuvee.simulation.demo import write_demo_dataset


def run(dataset: Path) -> None:
    write_demo_dataset(dataset)
