"""A scenario's [agents] tables, whose keys depend on the user's class."""

from typing import Annotated, Any

from pydantic import Field, PlainSerializer, PlainValidator

from gridtick.actors.applications.custom import Application
from gridtick.models.units import Time
from gridtick.scenarios.checking import Table
from gridtick.scenarios.plugins import classes


class AgentTable(Table):
    model: str
    links: dict[str, Time] = Field(default={})


def _parse(given: Any) -> Table:
    if not isinstance(given, dict) or ":" not in str(given.get("model")):
        raise ValueError('should be a table with a `model`, such as "my_file.py:MyAgent"')
    kind = classes.find(str(given["model"]), {}, Application)
    return classes.options_of(kind, AgentTable).model_validate(given)


AgentSetting = Annotated[
    AgentTable,
    PlainValidator(_parse),
    PlainSerializer(lambda table: table.model_dump(exclude_none=True)),
]
