"""The plans of a study, its subjects and its groups. Imports are light: every start loads them."""
