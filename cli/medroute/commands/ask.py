import json
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

import medroute
from medroute.commands.options import Columns, Device, Encoding, Home, Json, UrgentSigns
from medroute_core.errors import QueryError

if TYPE_CHECKING:
    from pydantic import BaseModel

    from medroute.question_table import QueryRows

Text = Annotated[str | None, typer.Argument(help="A patient's question.")]
File = Annotated[Path | None, typer.Option(help="A table with a `question` column.")]
TopK = Annotated[int, typer.Option(min=1, max=100, help="The maximum number of results.")]


def recommend_doctors(
    text: Text = None,
    file: File = None,
    top_k: TopK = 5,
    department: Annotated[
        str | None, typer.Option(help="Recommend only from this department.")
    ] = None,
    exclude: Annotated[list[str] | None, typer.Option(help="A doctor_id to exclude.")] = None,
    columns: Columns = None,
    encoding: Encoding = None,
    as_json: Json = False,
    home: Home = None,
    device: Device = None,
) -> None:
    """Rank the doctors for a question, or for a table of them."""
    from medroute.terminal import print_recommendation

    queries = _read_queries(text, file, columns, encoding)
    engine = medroute.Engine(home, device)
    _run_queries(
        lambda question: engine.recommend(question, top_k, department, exclude or ()),
        None if as_json else print_recommendation,
        queries,
    )


def find_similar_questions(
    text: Text = None,
    file: File = None,
    top_k: TopK = 5,
    category: Annotated[str | None, typer.Option(help="Match only in this category.")] = None,
    exclude: Annotated[list[str] | None, typer.Option(help="A consultation_id to exclude.")] = None,
    columns: Columns = None,
    encoding: Encoding = None,
    as_json: Json = False,
    home: Home = None,
    device: Device = None,
    urgent_signs: UrgentSigns = None,
) -> None:
    """Find answered questions similar to a question, or to each in a table."""
    from medroute.terminal import print_similar_questions

    queries = _read_queries(text, file, columns, encoding)
    engine = medroute.Engine(home, device, urgent_signs)
    _run_queries(
        lambda question: engine.similar(
            question, top_k, category=category, exclude_consultation_ids=exclude or ()
        ),
        None if as_json else print_similar_questions,
        queries,
    )


def _read_queries(
    text: str | None, file: Path | None, columns: Path | None, encoding: str | None
) -> str | QueryRows:
    if file and text is None:
        from medroute.question_table import read_questions

        return read_questions(file, columns, encoding)
    if file or text is None:
        raise QueryError("pass either a question in quotes, or --file with a table of them")
    return text


def _run_queries[Result: BaseModel](
    run_query: Callable[[str], Result],
    print_result: Callable[[Result], None] | None,
    queries: str | QueryRows,
) -> None:
    """If `print_result` is None, print each result as a line of JSON."""
    from medroute.terminal import console, sanitize_text
    from medroute_core.system.parallel import map_in_parallel

    if isinstance(queries, str):
        result = run_query(queries)
        if print_result:
            print_result(result)
        else:
            print(result.model_dump_json())
        return
    results = map_in_parallel(run_query, (query.question for _, query in queries))
    for (row_number, query), result in zip(queries, results, strict=True):
        if print_result:
            console.print(f"Row {row_number}: {sanitize_text(query.question)}", style="bold cyan")
            print_result(result)
            console.print()
        else:
            record = {
                "row": row_number,
                "id": query.id or query.consultation_id,
                **result.model_dump(mode="json"),
            }
            print(json.dumps(record, ensure_ascii=False))
