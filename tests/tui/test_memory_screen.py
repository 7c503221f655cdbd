from crew.memory.bank import MemoryBank
from tests.support.pilot import opened, piloted


@piloted
async def test_browse_search_add_and_forget(repo, model):
    model(lambda _: "")
    with MemoryBank(repo) as bank:
        bank.add("Migrations need a downgrade [/] step [b +.")
        bank.add("greet in app.py returns text.")
        (repo / "app.py").unlink()
        async with opened(repo, size=(80, 24)) as user:
            await user.send("/memory")
            await user.sees("2 of 2", "Stale: app.py is gone.", "downgrade [/] step [b +.")
            await user.type("migra")
            await user.sees("1 of 2", "after 0 checked tasks")
            await user.press("ctrl+d")
            await user.sees("Forget p1?")
            await user.press("right", "enter")
            await user.sees("No memory matches.")
            await user.press("ctrl+t")
            await user.sees("Remember in all projects")
            await user.send("I prefer tabs.")
            await user.sees("All projects · from user", "2 of 2")
        assert [hit.memory.id for hit in bank.newest(9)] == ["u1", "p2"]
