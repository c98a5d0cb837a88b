"""The `calibviz` command. Each subcommand imports what it needs, so that the others start at once."""

import argparse
import sys
from collections.abc import Callable, Sequence
from importlib.metadata import version
from pathlib import Path


def main(arguments: Sequence[str] | None = None) -> int:
    options = vars(_parser().parse_args(arguments))
    try:
        options.pop("command")(**options)
    except (ValueError, OSError) as error:
        print(f"calibviz: {error}", file=sys.stderr)
        return 1
    except KeyboardInterrupt:
        return 130
    return 0


def _serve(problem_file: str | None, **options: object) -> None:
    from calibviz.serving.server import serve

    if problem_file is not None:
        from calibviz.serving.problem_file import load_problem

        load_problem(problem_file)  # a mistake should show here, not to the first visitor
    serve(problem_file, **options)  # type: ignore[arg-type]


def _demo(name: str, seed: int) -> None:
    from calibviz.serving.demo import demo

    demo(name, seed)


def _lessons(directory: Path) -> None:
    from calibviz.serving.lessons import copy_lessons

    for path, written in copy_lessons(directory).items():
        print(f"copied {path}" if written else f"kept   {path} (already there)")
    print("Open them in JupyterLab, which calibviz[lab] installs.")


def _at_least(least: int) -> Callable[[str], int]:
    def whole_number(text: str) -> int:
        if int(text) < least:
            raise argparse.ArgumentTypeError(f"must be at least {least}")
        return int(text)

    return whole_number


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser("calibviz", description="Bayesian calibration of expensive codes.")
    parser.add_argument("--version", action="version", version=f"calibviz {version('calibviz')}")
    commands = parser.add_subparsers(required=True, metavar="COMMAND")

    serve = commands.add_parser("serve", help="open the dashboards in a browser")
    serve.set_defaults(command=_serve)
    add = serve.add_argument
    add("problem_file", nargs="?", metavar="FILE.py[:NAME]", help="a file that defines your own Problem")
    add("--host", default="127.0.0.1", help="address to listen on (default: this machine only)")
    add("--port", type=int, default=8866, metavar="N", help="default %(default)s; 0 takes any free port")
    add("--no-browser", dest="open_browser", action="store_false", help="only print the link")
    add(
        "--token",
        dest="require_token",
        action=argparse.BooleanOptionalAction,
        help="require a token, random or from $CALIBVIZ_TOKEN (default: required beyond this machine)",
    )
    for flag, least, default, meaning in [
        ("--spare", 0, 1, "kernels started before anyone comes"),
        ("--max-visitors", 1, 60, "open tabs beyond which visitors are asked to wait"),
        ("--reclaim-after", 1, 120, "seconds for which a disconnected tab keeps its kernel"),
    ]:
        add(flag, type=_at_least(least), default=default, metavar="N", help=f"{meaning} (default {default})")

    demo = commands.add_parser("demo", help="run the five steps on an example, in the terminal")
    demo.set_defaults(command=_demo)
    demo.add_argument("name", nargs="?", default="enzyme", metavar="NAME", help="default %(default)s")
    demo.add_argument("--seed", type=_at_least(0), default=0, metavar="N")

    lessons = commands.add_parser("lessons", help="copy the course's notebooks, overwriting nothing")
    lessons.set_defaults(command=_lessons)
    lessons.add_argument("directory", type=Path, metavar="DIR")
    return parser
