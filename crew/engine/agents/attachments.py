"""Images and PDFs go to Spotter, on a model that can see, and its description goes to the rest."""

from dataclasses import replace
from pathlib import Path

from crew.engine.agents.ask import adviser, ask_agent
from crew.engine.run import Run
from crew.errors import Refused
from crew.journal import events as ev
from crew.runners import catalog
from crew.runners.routing import router
from crew.text import sections
from crew.tools.files.content import is_binary
from crew.tools.files.media import KINDS, keep, kind_of, too_large

LARGEST = 20 << 20
DESCRIBE = """\
The user attached these files to the request below: {names}. You have them here, in that order. Others will do the \
work and cannot see them, so describe each one, with all that the request needs from it. Do not do the request."""


def seeing_models(run: Run) -> list[str]:
    """Spotter's chain, less the models that are known to be blind. Empty if it can stay as it is."""
    settings = run.settings
    routes = router.chain(run.config, run.config.agent("spotter"))
    seeing = [str(route) for route in routes if catalog.stated(settings, route).vision is not False]
    if len(seeing) == len(routes):
        return []
    if found := seeing or [name for name, facts in settings.models.items() if facts.vision]:
        return found
    raise Refused(f"Spotter's model, {routes[0]}, cannot see. Name one that can under agents.spotter.model in config.")


def copy_for_sight(run: Run, file: Path, data: bytes) -> str:
    """A copy in the run's folder, named for what it really is."""
    if not (suffix := kind_of(data)):
        raise Refused(f"{file.name} is not {KINDS} file. Convert it to one of those.")
    if problem := too_large(suffix, len(data)):
        raise Refused(f"{file.name} {problem}")
    return str(keep(run.folder / "files", file.stem, suffix, data))


def _copy(run: Run, file: Path) -> tuple[str, bool]:
    """The copy, and whether it has to be seen: text is simply read."""
    try:
        with file.open("rb") as source:
            data = source.read(LARGEST + 1)
    except OSError as error:
        raise Refused(f"{file} cannot be attached: {error.strerror}. Check the path and its permissions.") from None
    if not data or len(data) > LARGEST:
        raise Refused(f"{file} is {f'over {LARGEST >> 20} MB' if data else 'empty'}. Attach another file.")
    if kind_of(data) or is_binary(data):
        return copy_for_sight(run, file, data), True
    return str(keep(run.folder / "files", file.stem, file.suffix, data)), False


def _spotter_describes(run: Run) -> bool:
    return "spotter" in run.config.agents and run.config.agent(run.request.agent or "captain").name != "spotter"


def for_the_lead(run: Run) -> list[str]:
    """The files themselves, if there is no Spotter to go between."""
    return run.state.attached.media if run.state.attached and not _spotter_describes(run) else []


async def attach(run: Run) -> None:
    """Copy the request's attachments, so that a resume still has them, and have them described. Both happen once."""
    if not run.request.attachments or run.state.attachments_note is not None:
        return
    if not (attached := run.state.attached):
        copies = dict(_copy(run, Path(file)) for file in dict.fromkeys(run.request.attachments))
        run.emit(attached := ev.Attached(list(copies), [file for file, seen in copies.items() if seen]))
    described = ""
    if attached.media and _spotter_describes(run):
        models = seeing_models(run)
        chain = router.chain(run.config, run.config.agent("spotter"), model=models)
        router.preflight(run.config, chain, explicit_budget="usd" in run.request.settings.get("budget", {}))
        job = adviser(run, "attachments", "spotter", "spotter", "Describe the attachments")
        names = ", ".join(Path(file).name for file in attached.media)
        prompt = f"{DESCRIBE.format(names=names)}\n\n{sections(request=run.request.prompt)}"
        described = (await ask_agent(run, replace(job, media=attached.media, model=models), "0", prompt)).text
    note = sections(attached_files="\n".join(attached.files), as_spotter_describes_them=described)
    run.emit(ev.AttachmentsDescribed(note))
