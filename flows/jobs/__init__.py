"""The jobs: plain functions of `(settings, job)`, each in the module of its name."""
