"""Builds a scenario's [agents]: users' own kinds of agent, and the links between them."""

from gridtick.actors.applications.custom import Application, ApplicationAgent
from gridtick.actors.hosting.placement import SDN, Affinity
from gridtick.models.errors import InputError
from gridtick.protocol.codec import Message, message_decoder
from gridtick.scenarios.build.plan import Plan
from gridtick.scenarios.checking import suggest
from gridtick.scenarios.plugins import classes, structs
from gridtick.scenarios.schema.agents import AgentTable


def add_agents(plan: Plan) -> None:
    tables, taken = plan.scenario.agents, set(plan.names)
    agents: dict[str, ApplicationAgent] = {}
    for name, table in tables.items():
        if name in taken:
            raise InputError(f"agents.{name}: a built-in agent has that name; choose another")
        kind = classes.find(table.model, {}, Application)
        with classes.blamed(kind):
            application = kind(len(plan.world.agents), name, plan.scenario.seed)
            agents[name] = plan.add(application._as_agent(), Affinity(SDN, None, 500))
        options = {key: x for key, x in table if key not in AgentTable.model_fields}
        for key in options:
            if key in vars(application) or hasattr(Application, key):
                raise InputError(f"agents.{name}: every agent has a `{key}`; rename that option")
        vars(application).update(options)
        plan.uses(kind)
        _declare(plan, f"agents.{name}", kind)
    for name, table in tables.items():
        for other, latency_ns in table.links.items():
            if other not in agents:
                hint = suggest(other, agents)
                raise InputError(f"agents.{name}.links: {other!r} is not in [agents]{hint}")
            agents[name].meet(agents[other], latency_ns)
            if name not in tables[other].links:  # or that end gives its own latency
                agents[other].meet(agents[name], latency_ns)


def _declare(plan: Plan, key: str, kind: type[Application]) -> None:
    if not isinstance(kind.messages, list | tuple):
        raise InputError(f"{key}: `messages` should be a list of classes, such as [Reading]")
    for message in kind.messages:
        if not (isinstance(message, type) and issubclass(message, Message)):
            raise InputError(f"{key}: {message!r} in `messages` is not a gridtick.Message class")
        try:
            for struct in structs.within(message):
                structs.give_home(struct)
                plan.uses(struct)
        except (ValueError, NameError) as error:
            raise InputError(f"{key}: {error}") from None
    plan.world.message_types = list(dict.fromkeys((*plan.world.message_types, *kind.messages)))
    try:
        message_decoder(plan.world.message_types)
    except TypeError as error:
        raise InputError(
            f"{key}: its messages need names and types of their own: {error}"
        ) from None
