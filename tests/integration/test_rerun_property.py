"""After any sequence of changes, a rerun gives the current results and status of a fresh run.

A seeded random walk applies every kind of change once, with runs of every kind in between. Set
CUVEE_TEST_SEEDS, as in "1 2 3", to try more sequences than the one that CI has time for.
"""

import os
import random
import shutil

import pytest
from support.bids_datasets import write_events, write_table
from support.workflow import assert_equal_outputs, hash_files, read_report_text, run_snakemake

SEEDS = os.environ.get("CUVEE_TEST_SEEDS", "0").split()
ROUND_COUNT = 4
RESULT_PATTERNS = "sub-*/eeg/*", "sub-*.html", "group/task-*", "anatomy/*.npz"


class StudyMachine:
    """The state is a dataset, its settings and an output directory. Each `change_*` is a rule."""

    def __init__(self, bids_root, output_dir, rng):
        self.bids_root, self.rng = bids_root, rng
        self.output_dir = output_dir.rename(bids_root.with_name("output"))
        (self.output_dir / "dataset_description.json").unlink()
        self.settings = {"analyses": {"go": {"condition": "go", "exact": True}}, "exclude": []}

    def list_labels(self):
        labels = sorted(path.name.removeprefix("sub-") for path in self.bids_root.glob("sub-*"))
        return [label for label in labels if label not in self.settings["exclude"]]

    def choose_stem(self):
        label = self.rng.choice(self.list_labels())
        return self.bids_root / f"sub-{label}/eeg/sub-{label}_task-a"

    def change_preprocessing(self):
        self.settings["preprocessing"] = self.rng.choice([{"lowpass": 30}, {"reject": False}])

    def change_inverse(self):
        self.settings["inverse"] = self.rng.choice([{"alpha": 0.02}, {"orientation": "fixed"}])

    def change_summary(self):
        self.settings["summary"] = self.rng.choice([{"shrink": False}, {"group": {"alpha": 0.1}}])

    def change_analysis_name(self):
        analyses = self.settings["analyses"]
        analyses["renamed"] = analyses.pop(self.rng.choice(sorted(analyses)))

    def change_analysis_type(self):
        name = self.rng.choice(sorted(self.settings["analyses"]))
        self.settings["analyses"][name] = {"band": [8, 13]}

    def change_by_adding_a_failing_analysis(self):
        events = [(onset, "go") for onset in range(2, 26)] + [(2.5, "rare"), (3.5, "rare")]
        stem = self.choose_stem()
        write_events(stem, events)
        self.settings["analyses"]["rare"] = {"condition": "rare"}

    def change_by_excluding_a_subject(self):
        self.settings["exclude"] = [self.rng.choice(self.list_labels())]

    def change_by_removing_a_subject(self):
        shutil.rmtree(self.choose_stem().parents[1])

    def change_by_adding_a_subject(self):
        stem = self.choose_stem()
        (directory := self.bids_root / "sub-09/eeg").mkdir(parents=True)
        for path in stem.parent.iterdir():
            shutil.copy(path, directory / path.name.replace(stem.parents[1].name, "sub-09"))

    def change_events_with_an_old_time_stamp(self):
        stem = self.choose_stem()
        path = stem.with_name(f"{stem.name}_events.tsv")
        path.write_text(path.read_text().replace("25\t", "24.5\t"))
        os.utime(path, (0, 0))

    def change_participants_table(self):
        rows = [(f"sub-{label}", self.rng.randrange(20, 60)) for label in self.list_labels()]
        write_table(self.bids_root / "participants.tsv", [("participant_id", "age"), *rows])

    def change_by_copying_the_output(self):
        """As `cp -a old/* new/` or `cp -r` does."""
        destination = self.output_dir.with_name("copied")
        copy_function = self.rng.choice([shutil.copy2, shutil.copy])
        ignore = shutil.ignore_patterns(".snakemake")
        shutil.copytree(self.output_dir, destination, ignore=ignore, copy_function=copy_function)
        self.output_dir = destination

    def change_by_moving_the_output(self):
        self.output_dir = self.output_dir.rename(self.output_dir.with_name("moved"))

    def change_by_deleting_files(self):
        paths = sorted([*self.output_dir.glob("sub-*/eeg/*"), *self.output_dir.glob("*.*")])
        for path in self.rng.sample([path for path in paths if path.is_file()], 2):
            path.unlink()

    def list_changes(self):
        return [getattr(self, name) for name in dir(self) if name.startswith("change_")]

    def run_workflow(self, output_dir, *options, **overrides):
        settings = self.settings | overrides
        has_rare_events = any("rare" in p.read_text() for p in self.bids_root.glob("sub-*/*/*.tsv"))
        if not has_rare_events:  # an unknown condition is refused before the run
            settings["analyses"].pop("rare", None)
        result = run_snakemake(output_dir, *options, bids_root=self.bids_root, **settings)
        assert "Traceback" not in result.stderr, result.stderr
        return result

    def run_partially(self):
        """Run one subject, or up to one step. No table or map may be lost."""
        stored_hashes = hash_files(self.output_dir, "sub-*/eeg/*_clusters.tsv")
        if self.rng.random() < 0.5:
            self.run_workflow(self.output_dir, subjects=self.rng.choice(self.list_labels()))
        else:
            self.run_workflow(self.output_dir, "--until", self.rng.choice(["ingest", "epochs"]))
        assert stored_hashes <= hash_files(self.output_dir, "**/*_clusters.tsv")

    def check_rerun_equals_fresh_run(self, fresh_dir):
        shutil.copytree(self.output_dir / "anatomy", fresh_dir / "anatomy")  # to save time
        rerun, fresh_run = map(self.run_workflow, (self.output_dir, fresh_dir))
        assert rerun.returncode == fresh_run.returncode
        for pattern in (*RESULT_PATTERNS, "*.tsv"):
            if any(
                path
                for bids_root in (self.output_dir, fresh_dir)
                for path in bids_root.glob(pattern)
            ):
                assert_equal_outputs(self.output_dir, fresh_dir, pattern)
        for path in [*fresh_dir.glob("*.html"), *fresh_dir.glob("group/*.html")]:
            rerun_path = self.output_dir / path.relative_to(fresh_dir)
            assert read_report_text(rerun_path) == read_report_text(path)
        assert list(fresh_dir.glob("sub-*/eeg/*_clusters.tsv"))


@pytest.mark.parametrize("seed", SEEDS)
def test_a_rerun_equals_a_fresh_run_after_any_changes(study_copy, tmp_path, seed):
    rng = random.Random(int(seed))
    machine = StudyMachine(*study_copy, rng)
    changes = machine.list_changes()
    rng.shuffle(changes)
    for round_index in range(ROUND_COUNT):
        for change in changes[round_index::ROUND_COUNT]:
            print(change.__name__)
            change()
        if round_index % 2:
            machine.check_rerun_equals_fresh_run(tmp_path / f"fresh{round_index}")
        else:
            machine.run_partially()
