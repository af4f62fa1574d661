"""What a step says about itself, as marked lines of its output."""

from typing import Literal, Self

from pydantic import BaseModel

_MARK = "clicklift-step: "


class Event(BaseModel):
    step: str
    state: Literal["started", "done", "reused", "refused", "failed"]  # refused: the input was bad
    message: str = ""
    seconds: float = 0

    def announce(self) -> None:
        print(_MARK + self.model_dump_json(ensure_ascii=True), flush=True)

    @classmethod
    def parse(cls, line: str) -> Self | None:
        before, mark, event = line.partition(_MARK)
        return cls.model_validate_json(event) if mark and not before.strip() else None
