"""Plots of a run's results, and the page that `mllkde report` makes of them."""
