"""What follows from a fitted density: marginals, conditionals, quantiles, grids and bounds."""
