"""The kernel as a host runs it: with real controllers to call."""

from collections.abc import Mapping

from gridtick.actors.kernel.loop import Kernel, World
from gridtick.actors.sdn.real.connections import Connections
from gridtick.actors.sdn.real.controller import Call, RealController


class HostedKernel(Kernel):
    def __init__(self, world: World, hosts: Mapping[int, int], tracing: bool) -> None:
        super().__init__(world, hosts, tracing)
        self.connections = {
            agent.id: Connections(agent.endpoint, agent.datapaths)
            for agent in world.agents
            if isinstance(agent, RealController)
        }

    def run(self, end_ns: int) -> None:
        """Emulated time stands still while a real controller is called."""
        super().run(end_ns)
        while calls := [each for each in self.pending if isinstance(each, Call)]:
            self.resume([self.connections[call.agent.id].talk(call) for call in calls])
            super().run(end_ns)

    def close(self) -> None:
        for connections in self.connections.values():
            connections.close()
