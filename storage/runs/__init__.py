"""Runs and their tables. Each run is a folder that only its own driver writes.

runs/ID/plan.json              written first
runs/ID/bases.json             the scalings and components that its cells use
runs/ID/parts/TABLE-N.parquet  batches of rows, while it runs
runs/ID/progress.json          rewritten while the driver lives
runs/ID/TABLE.parquet          all the rows, once it ends
runs/ID/end.json               written last
"""
