"""Asking Spotter about an image or a PDF."""

from dataclasses import replace

from crew.engine.agents.attachments import copy_for_sight, seeing_models
from crew.engine.agents.delegation import child_job, run_child
from crew.engine.agents.tools.caller import CallerContext
from crew.tools.core.base import Result, ToolError, tool
from crew.tools.files.access import readable
from crew.tools.files.content import load

MOST_FILES = 10


@tool("none", rare=True)
async def look_at(context: CallerContext, paths: list[str], question: str) -> Result:
    """Have Spotter look at images or PDFs, such as a screenshot or a design, and answer `question` about them."""
    run, parent, _ = context.caller
    if not 0 < len(paths) <= MOST_FILES:
        raise ToolError(f"Give 1 to {MOST_FILES} paths.")
    models, files = seeing_models(run), [await readable(context, path) for path in paths]
    media = [copy_for_sight(run, file, load(file, path)) for file, path in zip(files, paths, strict=True)]
    prompt = f"{question}\n\nYou have the files here, in this order: {', '.join(paths)}"
    # Spotter starts no work of its own, so even the deepest delegate may ask it.
    job = child_job(run, replace(parent, depth=0), context.call, prompt, "spotter", None, None)
    async with run.limiter.lend(parent.task):
        return await run_child(run, replace(job, media=media, model=models, depth=parent.depth + 1), context.checkout)
