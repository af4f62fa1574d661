"""`clicklift compare`: what each signal adds."""

from typer import Typer

app = Typer()
