"""Acting on what other processes send to a run."""

import asyncio
from collections.abc import Callable

from crew.engine.run import POLL_SECONDS, Run
from crew.journal import events as ev
from crew.text import mask


def apply_controls(run: Run, halt: Callable[[], None]) -> None:
    for number, (kind, target, text) in run.journal.controls(run.id):
        task = run.state.tasks.get(target)
        if kind == "answer" and target in run.state.questions:
            asked = run.state.questions[target]
            if asked.topic == "question" and (asker := run.state.tasks.get(asked.task or "")) and text.strip():
                run.emit(ev.Amended(f'To "{asked.text}" they answered: {mask(text)}', asker.session))
            run.emit(ev.Answered(target, mask(text)))
        elif kind == "send" and task:
            run.emit(ev.Amended(mask(text), task.session))
            run.emit(ev.NoteSent(target, mask(text)))
        elif kind == "stop":
            halt()
        elif kind == "pause":
            run.paused = True
            run.emit(ev.Notice("Pausing once the working agents have finished their tasks."))
        elif kind == "cancel" and task and target in run.working and task.stage != "merging":
            run.working[target].cancel()
        elif kind == "retry" and target in run.retries:
            run.retries[target]()
        run.journal.acknowledge(number)


async def listen(run: Run, halt: Callable[[], None]) -> None:
    while True:
        apply_controls(run, halt)
        await asyncio.sleep(POLL_SECONDS)
