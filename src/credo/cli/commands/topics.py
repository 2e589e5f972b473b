"""``credo topics``."""

import json
import re
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from credo.cli.output import (
    FAILED_CHECKS,
    AsJson,
    Save,
    Seed,
    Threads,
    option,
    show,
    show_json,
    tell,
)
from credo.cli.reading import Reading
from credo.errors import ParameterError

if TYPE_CHECKING:
    from credo.lda.documents import DocumentSource


def command(
    source: Annotated[
        Path,
        typer.Argument(help="A table, a folder of text files, or a .txt with a document a line."),
    ],
    reading: Reading,
    k: Annotated[
        str | None,
        option("N", "Topics [default: 10], or a choice: 5,10,20 or 5:30:5.", "-k", "--k"),
    ] = None,
    text: Annotated[str | None, option("COLUMN", "The column of documents.")] = None,
    label: Annotated[str | None, option("COLUMN", "The column that names them.")] = None,
    weights: Annotated[
        str | None, option("COLUMN", "The column of how many times each counts.")
    ] = None,
    language: Annotated[
        str | None, option("CODES", 'Stop-word lists, as in "en,de", or "none".')
    ] = None,
    stop_words: Annotated[
        list[str] | None, option("WORDS", "More words to leave out: a,b,c or a file.")
    ] = None,
    keep_words: Annotated[
        list[str] | None, option("WORDS", "Words to keep in any case: a,b,c or a file.")
    ] = None,
    min_documents: Annotated[
        int | None, option(None, "Leave out words in fewer documents.")
    ] = None,
    max_share: Annotated[
        float | None, option(None, "Leave out words in a larger share of them.")
    ] = None,
    max_words: Annotated[
        int | None, option(None, "Keep only this many of the commonest words.")
    ] = None,
    phrases: Annotated[
        bool, typer.Option("--phrases", help="Count common pairs, such as New York, as words.")
    ] = False,
    phrase: Annotated[
        list[str] | None, option("PAIRS", "Count just these pairs as words: a b,c d or a file.")
    ] = None,
    alpha: Annotated[float | None, option(None, "Fix the prior on documents' shares.")] = None,
    eta: Annotated[float | None, option(None, "Fix the prior on topics' words.")] = None,
    stability: Annotated[
        int | None, option("RUNS", "Refit with this many other seeds, and compare.")
    ] = None,
    model: Annotated[
        Path | None, option(None, "Give the shares under this saved model, and fit nothing.")
    ] = None,
    report: Annotated[Path | None, option(None, "Write an HTML report.")] = None,
    documents: Annotated[
        int | None, option("N", "Documents that the report quotes for each topic [default: 20].")
    ] = None,
    output: Annotated[
        Path | None,
        option(None, "Write each document's shares, as CSV or Parquet.", "-o", "--output"),
    ] = None,
    keep: Annotated[
        bool, typer.Option("--keep", help="Put the table's own columns before the shares.")
    ] = False,
    by: Annotated[
        str | None, option("COLUMN", "Give the mean shares in each level or period of this.")
    ] = None,
    period: Annotated[
        str | None, option("NAME", "For dates in --by: hour, day, week, month, quarter or year.")
    ] = None,
    plot: Annotated[Path | None, option(None, "Draw the topics' words, or shares --by.")] = None,
    save: Save = None,
    as_json: AsJson = False,
    seed: Seed = 0,
    threads: Threads = None,
) -> None:
    """Find the topics in a collection of texts."""
    import credo
    from credo.data.io.write import write_table
    from credo.display.plots import save_plot
    from credo.lda.describing import summarise_groups
    from credo.numerics.threads import using_threads

    given = {
        "language": language,
        "stop_words": _words(stop_words, reading),
        "keep_words": _words(keep_words, reading),
        "min_documents": min_documents,
        "max_share": max_share,
        "max_words": max_words,
        "phrases": _words(phrase, reading) or phrases or None,
        "alpha": alpha,
        "eta": eta,
    }
    options: dict[str, Any] = {name: value for name, value in given.items() if value is not None}
    if (keep and by) or (period and not by) or (phrases and phrase):
        raise ParameterError(
            "--period goes with --by, but --keep does not. Nor does --phrase go with --phrases."
        )
    if keep and output is None and model is None:
        raise ParameterError("--keep adds columns to the file of shares. Name that with -o.")
    if documents is not None and (report is None or documents < 0):
        raise ParameterError("--documents takes a count, from 0 up, and goes with --report.")
    with using_threads(threads):
        if model is not None:
            if (
                options
                or as_json
                or any(each is not None for each in (k, weights, stability, report, plot, save))
            ):
                raise ParameterError("--model fits nothing, so it takes no options of a fit.")
            if not isinstance(saved := credo.load(model), credo.TopicModel):
                raise ParameterError(f'"{model}" holds no topic model. Save one with credo topics.')
            new = _read(source, reading, text, label, saved.column)
            shares = saved.shares_by(by, new, period=period) if by else saved.shares(new, keep=keep)
            write_table(shares, output)
            return
        ks, texts = _numbers(k or "10"), _read(source, reading, text, label, weights=weights)
        if by:  # A wrong name should not have to wait for the fit.
            texts.table("--by").column(by)
        elif keep:
            texts.table("--keep")
        if isinstance(ks, int):
            choice, fitted = None, credo.topics(texts, ks, rng=seed, **options)
        else:
            choice = credo.choose_k(texts, ks, rng=seed, **options)
            fitted = choice.model
        if reading.scheduler is not None and (by or keep or report or stability is not None):
            fitted = fitted.with_documents(texts)
        steadiness = None if stability is None else fitted.stability(stability, rng=seed)
        grouped = fitted.shares_by(by, period=period) if by else None
        if as_json:
            tried = choice and dict(zip(choice.ks, choice.perplexity, strict=True))
            more = {
                "perplexity": tried,
                "by": None if grouped is None else json.loads(grouped.write_json()),
            }
            show_json(fitted.record(steadiness) | {name: v for name, v in more.items() if v})
        elif str(output) != "-":
            parts = (
                choice,
                fitted.summary(steadiness),
                grouped is not None and summarise_groups(grouped),
            )
            show("\n\n".join(str(part) for part in parts if part))
        writers: list[tuple[Path | None, Callable[[Path], None]]] = [
            (save, fitted.save),
            (output, lambda path: write_table(grouped if by else fitted.shares(keep=keep), path)),
            (plot, lambda path: save_plot(fitted.plot(by=by, period=period), path)),
            (
                report,
                partial(
                    fitted.report, stability=steadiness, documents=documents, by=by, period=period
                ),
            ),
        ]
        for path, write in writers:
            if path is not None:
                write(path)
                tell(f'Wrote "{path}".')
    if not fitted.converged:
        raise typer.Exit(FAILED_CHECKS)


def _read(
    path: Path,
    reading: Reading,
    text: str | None,
    label: str | None,
    usual: str | None = None,
    weights: str | None = None,
) -> "DocumentSource":
    from credo.lda.documents import from_files, from_table
    from credo.lda.text_files import holds_plain_text

    if any(name is not None for name in (text, label, weights)) or not holds_plain_text(path):
        return from_table(reading.chunks(path), text, label, usual, first=1, weights=weights)
    if reading.scheduler is not None:
        raise ParameterError("--scheduler needs the documents in a table, with --text.")
    return from_files(path, reading.encoding)


def _numbers(k: str) -> int | range | list[int]:
    """One number, a list, or a range that includes both ends."""
    if re.fullmatch(r"-?\d{1,9}( *, *-?\d{1,9})*", k):
        return [int(each) for each in k.split(",")] if "," in k else int(k)
    if found := re.fullmatch(r"(\d{1,9})(?::|-|\.\.)(\d{1,9})(?::([1-9]\d{0,8}))?", k):
        return range(int(found[1]), int(found[2]) + 1, int(found[3] or 1))
    raise ParameterError(f'-k takes a number, a list as 5,10,20 or a range as 5:30:5, not "{k}".')


def _words(given: list[str] | None, reading: Reading) -> list[str] | None:
    from credo.lda.text_files import read_lines

    lines = []
    for item in given or ():
        is_file = "," not in item and (item.endswith(".txt") or "/" in item or Path(item).is_file())
        lines += read_lines(Path(item), reading.encoding) if is_file else [item]
    return [word.strip() for line in lines for word in line.split(",")] or None
