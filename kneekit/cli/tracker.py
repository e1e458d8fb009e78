"""What a progress display says of each task: how far it is, its latest figures, and the time left."""

from collections import defaultdict, deque
from collections.abc import Callable, Mapping
from typing import NamedTuple

from kneekit.progress import DetailedProgress

SAMPLE_EVERY_S = 1.0


class ProgressRow(NamedTuple):
    task: str
    done: int
    total: int
    details: tuple[str, ...] = ()

    def __str__(self) -> str:
        return ", ".join([f"{self.task}: {self.done} of {self.total}", *self.details])


def time_left(seconds: float) -> str:
    minutes = round(seconds / 60)
    if seconds < 100:
        return f"{seconds:.0f} s left"
    return f"{minutes} min left" if minutes < 100 else f"{minutes // 60} h {minutes % 60:02} min left"


class _Pace:
    """A task's speed over the later half of its time.

    That is long enough to take in the pauses between epochs, and forgets a slow start or steps that were skipped.
    """

    def __init__(self) -> None:
        self._samples: deque[tuple[float, int]] = deque()
        self._started = 0.0

    def seconds_a_step(self, now: float, done: int) -> float | None:
        """Record where the task is. None until it has been watched for long enough to tell."""
        samples = self._samples
        if not samples or done < samples[-1][1]:  # it has begun, or begun again
            samples.clear()
            self._started = now
        if not samples or now - samples[-1][0] >= SAMPLE_EVERY_S:
            samples.append((now, done))
        while len(samples) > 1 and samples[1][0] <= (self._started + now) / 2:
            samples.popleft()
        then, done_then = samples[0]
        return (now - then) / (done - done_then) if len(samples) > 1 and done > done_then else None


class ProgressTracker(DetailedProgress):
    """At each step, gives ``draw`` the row of the task, and before it that of any whole of which it is a part."""

    def __init__(self, draw: Callable[[list[ProgressRow]], None], clock: Callable[[], float]) -> None:
        self._draw, self._clock = draw, clock
        self._paces: defaultdict[str, _Pace] = defaultdict(_Pace)
        self._figures: defaultdict[str, dict[str, float | None]] = defaultdict(dict)
        self._wholes: dict[str, ProgressRow] = {}

    def show_figures(self, task: str, figures: Mapping[str, float | None]) -> None:
        self._figures[task].update(figures)

    def start_part(self, task: str, whole: str, done: int, total: int) -> None:
        self._wholes[task] = ProgressRow(whole, done, total)

    def __call__(self, task: str, done: int, total: int) -> None:
        pace = self._paces[task].seconds_a_step(self._clock(), done)

        def left(steps: int) -> tuple[str, ...]:
            return (time_left(pace * steps),) if pace and steps > 0 else ()

        figures = (f"{name} {value:.3f}" for name, value in self._figures[task].items() if value is not None)
        rows = [ProgressRow(task, done, total, (*figures, *left(total - done)))]
        if whole := self._wholes.get(task):
            steps = (whole.total - whole.done) * total - done
            rows.insert(0, whole._replace(done=whole.done + (done == total), details=left(steps)))
        self._draw(rows)
