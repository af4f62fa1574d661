"""Reading and writing files while the caller computes: polars and Arrow release the interpreter's lock."""

from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from typing import TypeVar

_Item = TypeVar("_Item")


def ahead(items: Iterator[_Item]) -> Iterator[_Item]:
    """The items, of which none is None. Each is made in another thread while the one before is used."""
    with ThreadPoolExecutor(1) as thread:
        coming = thread.submit(next, items, None)
        while (item := coming.result()) is not None:
            coming = thread.submit(next, items, None)
            yield item


def behind(use: Callable[[_Item], object], items: Iterable[_Item]) -> None:
    """Uses the items in order, each in another thread while the next is made."""
    with ThreadPoolExecutor(1) as thread:
        going: Future[object] = thread.submit(lambda: None)
        for item in items:
            going.result()
            going = thread.submit(use, item)
            del item  # it can be large, and is freed as soon as it has been used
        going.result()
