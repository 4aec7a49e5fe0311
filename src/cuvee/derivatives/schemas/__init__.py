"""One typed class for each file that passes between steps.

`*_sidecars` modules describe JSON files and do not import NumPy. `*_arrays` modules describe
`.npz` archives.
"""
