"""Tasks are kept in an attribute, which suits up to a thousand or so. For more, use a Table."""

from dataclasses import dataclass
from typing import Literal

from modhost import BaseMod, Conflict, Event, Invalid, Network, NotFound, answer, directory

Status = Literal["open", "closed"]


@dataclass
class Task:
    id: int
    description: str
    creator: str
    channel: str
    created_at: int
    status: Status = "open"
    assignee: str | None = None
    closed_at: int | None = None


@dataclass
class News:
    task: Task


@dataclass
class Filter:
    channel: str | None = None
    status: Status | None = None


@dataclass
class Listing:
    tasks: list[Task]


@dataclass
class Assign:
    task_id: int
    assignee: str


@dataclass
class Close:
    task_id: int


class TaskTracker(BaseMod):
    name = "task_tracker"
    description = "Turns channel posts that start with TODO: into tasks"
    emits = {"task.created": News, "task.assigned": News, "task.closed": News}

    async def on_load(self, network: Network) -> None:
        self.tasks: list[Task] = []
        await network.subscribe("channel.message.posted", self.spot_todo)

    async def spot_todo(self, event: Event) -> None:
        # A task would outlast an unsaved post, and show a private one to the whole channel.
        if not (event.channel and event.saved and event.visibility in ("public", "network", "channel")):
            return
        match event.payload:
            case {"content": {"text": str(text)}} if text.startswith("TODO:"):
                task = Task(len(self.tasks) + 1, text.removeprefix("TODO:").strip(), event.source_id, event.channel, event.timestamp)
                self.tasks.append(task)
                await self.emit_event(event_name="task.created", payload=News(task), target_id=event.target_id)

    async def on_unload(self) -> None:
        self.logger.info("stopping with %d tasks", len(self.tasks))

    @answer("task_tracker.list", tool="list_tracked_tasks")
    async def list_tasks(self, event: Event, wanted: Filter) -> Listing:
        """List the tasks made from `TODO:` posts, oldest first."""
        tasks = (task for task in self.tasks if wanted.channel in (None, task.channel) and wanted.status in (None, task.status))
        return Listing([task for task in tasks if directory.is_member(task.channel, event.agent_id)])

    @answer("task_tracker.assign", tool="assign_tracked_task")
    async def assign(self, event: Event, request: Assign) -> News:
        """Give an open task to a member of its channel."""
        task = self.open_task(event, request.task_id)
        task.assignee = request.assignee.removeprefix("agent:")
        if not directory.is_member(task.channel, task.assignee):
            # Raising undoes the assignment above.
            raise Invalid(f"assignee: {task.assignee!r} is not a member of the task's channel")
        return await self.announce("task.assigned", task)

    @answer("task_tracker.close", tool="close_tracked_task")
    async def close(self, event: Event, request: Close) -> News:
        """Mark an open task as done."""
        task = self.open_task(event, request.task_id)
        task.status, task.closed_at = "closed", event.timestamp
        return await self.announce("task.closed", task)

    def open_task(self, event: Event, task_id: int) -> Task:
        task = self.tasks[task_id - 1] if 1 <= task_id <= len(self.tasks) else None
        if task is None or not directory.is_member(task.channel, event.agent_id):
            raise NotFound(f"there is no task {task_id}")
        if task.status == "closed":
            raise Conflict(f"task {task_id} is closed")
        return task

    async def announce(self, event_name: str, task: Task) -> News:
        await self.emit_event(event_name=event_name, payload=News(task), target_id=f"channel:{task.channel}")
        return News(task)
