"""Result folders: the schema, the plan, and files that appear whole or not at all. Nothing here imports Numba."""
