"""`clicklift counters`: the live counters."""

from typer import Typer

app = Typer()
