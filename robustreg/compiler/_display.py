"""How a stated problem shows itself."""

from robustreg._base.cards import Card
from robustreg._base.text import count
from robustreg.compiler._statement import Statement


def problem_card(statement: Statement) -> Card:
    assert statement.data is not None
    rows, columns = statement.data.table.values.shape
    title = f"Problem on {count(rows, 'row')} and {count(columns, 'column')}"
    return Card(title, notes=[statement.min_max_formula().text])
