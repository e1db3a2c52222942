"""Reports, which print as text, show as HTML in a notebook, and have their figures as attributes."""

from __future__ import annotations

import html
import json
import textwrap
from collections.abc import Callable
from typing import Any


class Report:
    """Its attributes, and the keys of `data`, are those of the command's `--json`."""

    def __init__(self, report: tuple[str, str]) -> None:
        self._text = report[0]
        self.data: dict[str, Any] = json.loads(report[1])

    def __getattr__(self, name: str) -> Any:
        if name not in self.__dict__.get("data", ()):
            raise AttributeError(f"this report has no `{name}`")
        return self.data[name]

    def __getitem__(self, name: str) -> Any:
        return self.data[name]

    def __dir__(self) -> list[str]:
        return [*super().__dir__(), *self.data]

    def __str__(self) -> str:
        return self._text

    __repr__ = __str__

    def _repr_html_(self) -> str:
        return f"<pre>{html.escape(self._text)}</pre>"


class Explanation(Report):
    """What the optimizer did: the plan, and each decision with its reason."""

    def __init__(
        self, report: tuple[str, str], plan: str, device: str, lines: list[str], emit: Callable[[str], str]
    ) -> None:
        super().__init__(report)
        self._emit = emit
        bullet = {"width": 100, "initial_indent": "  - ", "subsequent_indent": "    ", "break_long_words": False}
        steps = [textwrap.fill(step, break_on_hyphens=False, **bullet) for step in self.optimization_steps]  # type: ignore[arg-type]
        sections = [
            f"graph     {self.graph_name}\ndevice    {device}\n{report[0]}\n",
            "".join(["Lines\n", *(f"  {line}\n" for line in lines)]),
            f"Plan\n{textwrap.indent(plan, '  ')}",
        ]
        self._text = "\n".join([*sections, *(["Decisions", *steps] if steps else [])])

    @property
    def launches(self) -> int:
        """How many launches the plan has, with each loop's body counted once."""
        return int(self.final_node_count)

    def emit(self, language: str) -> str:
        """The plan's code, as `c`, `cuda`, `wgsl` or `msl` for its kind of device, or as `ir`, `flow` or `dot`."""
        return self._emit(language)


class Profile(Report):
    """Where the time goes, launch by launch. `html` is a whole page."""

    def __init__(self, report: tuple[str, str], page: str) -> None:
        super().__init__(report)
        self.html = page

    def _repr_html_(self) -> str:
        # The page has styles of its own, which must not reach the notebook.
        return f'<iframe sandbox srcdoc="{html.escape(self.html)}" style="width:100%;height:48em;border:0"></iframe>'


class Check(Report):
    """Races, accesses out of bounds and NaNs, each at its line, and how the device compares with the reference."""

    def __init__(self, report: tuple[str, str], passed: bool) -> None:
        super().__init__(report)
        #: Whether there is no finding that is an error, and the device agrees.
        self.passed = passed
