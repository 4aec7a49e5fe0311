"""Finding outdated results among the user's files, and moving them without loss."""

from cuvee.execution.archive import archive_files, choose_archive_directory, find_outdated_files

STEM = "sub-01/ses-a+b/eeg/sub-01_ses-a+b_task-x"


def write_files(directory, paths, text=""):
    for path in paths:
        (directory / path).parent.mkdir(parents=True, exist_ok=True)
        (directory / path).write_text(text)


def test_only_files_with_the_name_of_an_output_are_outdated(tmp_path):
    current = [f"{STEM}_desc-new_epo.fif", f"{STEM}_desc-new_epo-1.fif"]
    outdated = [f"{STEM}_desc-new_epo-2.fif", f"{STEM}_desc-old_epo.fif", "sub-02.html"]
    foreign = [
        f"{STEM}_desc-old_epo.fif.bak",
        "sub-01/ses-a+b/eeg/my_desc-a_epo.fif",
        "a.html",
        f"{STEM}_ica_desc-a_epo.fif",
    ]
    write_files(tmp_path, [*current, *outdated, *foreign, "outdated/1/sub-03.html"])
    patterns = ["{recording}_desc-{analysis}_epo.fif", "sub-{subject}.html"]
    assert find_outdated_files(tmp_path, patterns, current) == outdated


def test_no_archived_version_replaces_another(tmp_path):
    paths = ["sub-01.html", "group/task-x_desc-a_clusters.tsv"]
    for version in "123":
        write_files(tmp_path, paths, version)
        archive_files(tmp_path, paths, choose_archive_directory(tmp_path))
    for pattern in ("*.html", "*.tsv"):
        assert sorted(path.read_text() for path in tmp_path.rglob(pattern)) == list("123")
    assert (tmp_path / "group/outdated/task-x_desc-a_clusters.tsv").read_text() == "3"
