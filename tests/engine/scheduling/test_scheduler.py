import asyncio

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from crew.config.definitions.plans import Task
from crew.engine.scheduling.limiter import Limiter
from crew.engine.scheduling.scheduler import Scheduler
from crew.errors import Stop


@st.composite
def graphs(draw):
    tasks = []
    for number in range(draw(st.integers(1, 14))):
        needs = draw(st.sets(st.sampled_from([task.id for task in tasks]), max_size=3)) if tasks else []
        files = draw(st.sets(st.sampled_from(["a", "./a", "b", "c"]), max_size=1))
        tasks.append(Task(id=f"t{number}", prompt="x", depends_on=sorted(needs), files=sorted(files)))
    fates = {task.id: (draw(st.integers(0, 6)), draw(st.integers(0, 4)) > 0) for task in tasks}
    return draw(st.permutations(tasks)), fates


async def ticks(count):
    for _ in range(count):
        await asyncio.sleep(0)


@settings(max_examples=200)
@given(graphs(), st.integers(1, 5))
def test_no_task_starts_early_runs_twice_or_is_forgotten(graph, limit):
    tasks, fates = graph
    started, succeeded, working = [], set(), {}

    async def main():
        slots = Limiter(limit)

        async def work(task, priority):
            async with slots.hold(task.id, priority):
                files = {file.removeprefix("./") for file in task.files}
                assert succeeded >= set(task.depends_on)
                assert len(working) < limit
                assert not any(files & others for others in working.values())
                started.append(task.id)
                working[task.id] = files
                await ticks(fates[task.id][0])
                del working[task.id]
                succeeded.update([task.id] if fates[task.id][1] else [])
                return fates[task.id][1]

        return await Scheduler(tasks, work).run()

    outcomes = asyncio.run(main())
    assert sorted(started) == sorted(task.id for task in tasks if succeeded >= set(task.depends_on))
    assert outcomes == {name: fates[name][1] for name in started}


def task(name, *needs):
    return Task(id=name, prompt="x", depends_on=list(needs))


def test_a_task_does_not_wait_for_the_rest_of_its_level():
    async def main():
        deep = asyncio.Event()

        async def work(task, priority):
            if task.id == "slow":
                await deep.wait()
            if task.id == "third":
                deep.set()
            return True

        tasks = [task("slow"), task("first"), task("second", "first"), task("third", "second")]
        return await asyncio.wait_for(Scheduler(tasks, work).run(), 30)

    assert len(asyncio.run(main())) == 4


def test_the_longest_remaining_path_gets_the_slot():
    order = []

    async def main():
        slots = Limiter(1)

        async def work(task, priority):
            async with slots.hold(task.id, priority):
                order.append(task.id)
                await ticks(5)
            return True

        await Scheduler([task("alone"), task("a"), task("b", "a"), task("c", "b")], work).run()

    asyncio.run(main())
    assert order[0] == "a"


def test_a_stop_lets_the_other_tasks_finish():
    finished = []

    async def work(task, priority):
        if task.id == "asks":
            raise Stop("A question.", "waiting")
        await ticks(5)
        finished.append(task.id)
        return True

    with pytest.raises(Stop, match="A question"):
        asyncio.run(Scheduler([task("asks"), task("after", "asks"), task("a"), task("b", "a")], work).run())
    assert finished == ["a", "b"]


def test_a_parent_that_waits_holds_no_slot():
    async def main():
        slots = Limiter(1)

        async def work(name, depth):
            async with slots.hold(name):
                if not depth:
                    return 1

                async def child(number):
                    async with slots.lend(name):
                        return await work(f"{name}/{number}", depth - 1)

                return sum(await asyncio.gather(child(0), child(1)))

        return await asyncio.wait_for(work("lead", 3), 30)

    assert asyncio.run(main()) == 8
