"""`python -m benchmarks.thinking record`, or `replay`."""

import typer

from benchmarks.thinking.record import record
from benchmarks.thinking.replay import replay

app = typer.Typer()
app.command()(record)
app.command()(replay)

if __name__ == "__main__":
    app()
