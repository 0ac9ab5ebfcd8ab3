"""From rows and draws to measures and diagnostics."""
