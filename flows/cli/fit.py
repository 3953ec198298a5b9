from flows.cli.options import Format, with_settings
from flows.cli.output import print_records
from flows.settings.models import FitSettings
lazy from flows.jobs.fit import fit as job
lazy from flows.launch import launch


@with_settings
def fit(settings: FitSettings, format: Format = "table") -> None:
    """Fit one density for each class, and store them as a model."""
    model = launch(job, settings)
    records = [
        {
            "model": model.name,
            "class": member.label,
            "method": settings.method,
            "space": member.basis.space,
            "dims": member.basis.dims,
            "samples": member.samples,
            "prior": float(prior),
        }
        for member, prior in zip(model.members, model.priors, strict=True)
    ]
    print_records(records, format)
