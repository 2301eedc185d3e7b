"""The tools that nsysup manages, one module each.

Tool          what the rest of nsysup may ask about any of them (tool.py)
ProgramTool   a tool that users run, and so has shims
LibraryTool   a tool that a ProgramTool loads
Spec          a user's name for a version of one tool (spec.py)
Objection     a reason why a release does not suit some Hardware (suitability.py)
"""

from nsysup.tools.cupti import CUPTI
from nsysup.tools.ncu import NCU
from nsysup.tools.nsys import NSYS
from nsysup.tools.tool import LibraryTool, ProgramTool, Tool

TOOLS: tuple[Tool, ...] = (NSYS, CUPTI, NCU)
DEFAULT_TOOL: ProgramTool = NSYS  # The one that a SPEC means when it names none.

TOOL_BY_NAME = {tool.name: tool for tool in TOOLS}
PROGRAM_TOOLS = tuple(tool for tool in TOOLS if isinstance(tool, ProgramTool))
LIBRARY_TOOLS = tuple(tool for tool in TOOLS if isinstance(tool, LibraryTool))
TOOL_BY_PROGRAM = {program: tool for tool in PROGRAM_TOOLS for program in tool.programs}


def runner_of(tool: Tool) -> ProgramTool:
    """Return the tool that a user runs to get this one: itself, or the program that loads it."""
    return next(runner for runner in PROGRAM_TOOLS if tool in (runner, *runner.libraries))
