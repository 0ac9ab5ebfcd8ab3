"""What people look at: tables, figures and the report's page. Nothing here imports Numba."""
