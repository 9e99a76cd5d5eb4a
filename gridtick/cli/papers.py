"""The command that rebuilds a paper's results."""

from pathlib import Path
from typing import Annotated

import typer
from typer import Argument, Option

from gridtick.cli.common import console, progress_display

app = typer.Typer()


@app.command()
def reproduce(
    paper: Annotated[str, Argument(metavar="dmq|mind", help="The first paper, or the second.")],
    quick: Annotated[
        bool, Option("--quick", help="Fewer seeds and points, and less training.")
    ] = False,
    out: Annotated[
        Path | None,
        Option(metavar="DIR", help="Default: runs/PAPER-reproduced. Runs in it are reused."),
    ] = None,
) -> None:
    """Rebuilds a paper's figures, and gives a verdict on each of its claims."""
    from gridtick.studies.papers.reproducing import PAGE, estimate, reproduce

    folder = out or Path("runs", f"{paper}-reproduced{'-quick' * quick}")
    with progress_display() as progress:
        tree = reproduce(paper, folder, quick=quick, progress=progress)
    for claim in tree["claims"]:
        figure = claim["figure"]
        measured = f"{estimate(figure)} {figure['unit']}".strip()
        console.print(f"{claim['verdict']:<10}{claim['claim']} ({claim['source']})", soft_wrap=True)
        console.print(f"{'':<12}{figure['name']}: {measured}", soft_wrap=True)
    console.print(f"\n{tree['loss']}", soft_wrap=True)
    console.print(f"Figures and verdicts: {folder / PAGE}", soft_wrap=True)
