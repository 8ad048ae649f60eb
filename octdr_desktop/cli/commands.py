"""The application with every command. Commands import their dependencies when they run."""

from octdr_desktop.cli import (
    analyze,
    corrections,
    dicom,
    doctor,
    pacs,
    score,
    segment,
    stats,
    train,
    window,
)
from octdr_desktop.cli.application import create_application
from octdr_desktop.cli.library import (
    array_export,
    clinical,
    export,
    findings,
    importing,
    maintenance,
    match,
    normative,
    patients,
    repeatability,
    report,
    review,
    scans,
    share,
    variables,
)

app = create_application()
app.command("demo")(window.open_demo)
app.add_typer(analyze.commands)
app.add_typer(segment.commands)
app.add_typer(score.commands)
app.add_typer(report.commands)
app.add_typer(clinical.commands)
app.add_typer(match.commands)
app.add_typer(export.commands)
app.add_typer(share.commands)
app.add_typer(importing.commands)
app.add_typer(scans.commands)
app.add_typer(array_export.commands)
app.add_typer(review.commands)
app.add_typer(findings.commands)
app.add_typer(normative.commands)
app.add_typer(repeatability.commands)
app.add_typer(maintenance.commands)
app.add_typer(patients.commands)
app.add_typer(variables.commands)
app.add_typer(stats.commands)
app.add_typer(dicom.commands)
app.add_typer(pacs.commands)
app.add_typer(corrections.commands)
app.add_typer(train.commands)
app.add_typer(doctor.commands)
