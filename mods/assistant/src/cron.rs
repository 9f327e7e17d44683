//! Scheduled tasks. Each is a timer that carries its creator, so a run has that user's rights as they are
//! then, and never more tools than the turn that made it had.

use croner::parser::{CronParser, Seconds, Year};
use modhost_sdk::limit::Limit;
use modhost_sdk::{Cell, Error, Event, Level, Manifest, Result, Table, log, timers};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::Assistant;
use crate::conversations::Conversation;
use crate::requests::{Deleted, Nothing, Offers, Request};
use crate::roles::User;
use crate::turns::{self, Input, Origin};

const JOBS: Table<u64, Job> = Table::new("cron");
const BY_USER: Table<(String, u64), ()> = Table::new("cron_of");
const LAST_ID: Cell<u64> = Cell::new("last_cron");
const MOST: Limit = Limit::of(100);
const TASK_LENGTH: Limit = Limit::of(10_000);
const DUE: &str = "assistant.cron.due";
pub const CREATE: &str = "assistant.cron.create";

pub fn describe(manifest: &mut Manifest<Assistant>) {
    manifest.on_timer(DUE, fire);
}

pub fn offer(offers: &mut impl Offers) {
    let request = |tool, event, route, description| Request { tool, event, route, description };
    offers.offer(
        request(
            "cron_create",
            CREATE,
            "POST cron",
            "Schedule a task. Its result goes where this conversation's replies do.",
        ),
        create,
    );
    offers.offer(request("cron_list", "assistant.cron.list", "GET cron", "List the user's scheduled tasks."), list);
    offers.offer(
        request("cron_get", "assistant.cron.get", "GET cron/{job_id}", "Show a scheduled task."),
        |_, user, id| Ok(own(user, id)?.shown),
    );
    offers.offer(
        request("cron_enable", "assistant.cron.enable", "POST cron/{job_id}/enable", "Resume a scheduled task."),
        |this, user, id| own(user, id)?.arm(this),
    );
    offers.offer(
        request("cron_disable", "assistant.cron.disable", "POST cron/{job_id}/disable", "Pause a scheduled task."),
        |_, user, id| own(user, id)?.disarm(None),
    );
    offers.offer(
        request("cron_delete", "assistant.cron.delete", "DELETE cron/{job_id}", "Delete a scheduled task."),
        delete,
    );
}

#[derive(Deserialize, JsonSchema)]
struct Create {
    /// Five fields: minute, hour, day of the month, month and day of the week, as in `*/15 9-17 * * MON-FRI`.
    schedule: String,
    /// What the assistant is told each time.
    task: String,
    #[serde(default)]
    #[schemars(skip)]
    made_in: MadeIn,
}

/// The turn that called the tool. It can only narrow what a run may do.
#[derive(Default, Serialize, Deserialize)]
pub struct MadeIn {
    pub conversation: Option<String>,
    pub persona: Option<String>,
    pub tools: Option<Vec<String>>,
}

#[derive(Serialize, Deserialize)]
struct Job {
    shown: Shown,
    user: User,
    origin: Origin,
    made_in: MadeIn,
}

#[derive(Serialize, Deserialize, JsonSchema)]
struct Shown {
    job_id: u64,
    schedule: String,
    task: String,
    enabled: bool,
    /// Unix seconds.
    next_run: Option<u64>,
    /// Why it has paused by itself, if it has.
    problem: Option<String>,
}

#[derive(Serialize, Deserialize, JsonSchema)]
struct Identified {
    job_id: u64,
}

#[derive(Serialize, JsonSchema)]
struct Listing {
    jobs: Vec<Shown>,
}

impl Job {
    fn arm(mut self, this: &Assistant) -> Result<Shown> {
        let parser = CronParser::builder().seconds(Seconds::Disallowed).year(Year::Disallowed).build();
        let unfit =
            |error| Error::invalid(format!("schedule: {error}; it has five fields, as in `*/15 9-17 * * MON-FRI`"));
        let next = parser.parse(&self.shown.schedule).map_err(unfit)?.find_next_occurrence(&this.now()?, false);
        let next =
            next.map_err(|_| Error::invalid("schedule: it names no time that will come"))?.timestamp().as_second()
                as u64;
        timers::set(&self.timer(), next * 1_000_000, DUE, &Identified { job_id: self.shown.job_id })?;
        (self.shown.enabled, self.shown.next_run, self.shown.problem) = (true, Some(next), None);
        self.save()
    }

    fn disarm(mut self, problem: Option<String>) -> Result<Shown> {
        timers::cancel(&self.timer())?;
        (self.shown.enabled, self.shown.next_run, self.shown.problem) = (false, None, problem);
        self.save()
    }

    fn save(self) -> Result<Shown> {
        JOBS.put(self.shown.job_id, &self).map(|()| self.shown)
    }

    /// Also the name of the conversation that its runs have.
    fn timer(&self) -> String {
        format!("cron:{}", self.shown.job_id)
    }
}

fn create(this: &Assistant, user: &User, Create { schedule, task, made_in }: Create) -> Result<Shown> {
    let (schedule, task) = (Limit::of(200).trimmed("schedule", &schedule)?, TASK_LENGTH.trimmed("task", &task)?);
    MOST.check("scheduled tasks", BY_USER.under((user.key(),)).count() as u64 + 1)?;
    Limit::of(20_000).check("made_in", modhost_sdk::json::to_string(&made_in)?.len() as u64)?;
    let conversation = made_in.conversation.as_ref().map(|name| Conversation::find(user, name)).transpose()?.flatten();
    let origin = conversation
        .and_then(|conversation| conversation.turns.into_iter().next())
        .map(|turn| turn.origin)
        .unwrap_or_default();
    let shown = Shown { job_id: LAST_ID.increment()?, schedule, task, enabled: true, next_run: None, problem: None };
    BY_USER.put((user.key(), shown.job_id), &())?;
    Job { shown, user: user.clone(), origin, made_in }.arm(this)
}

fn own(user: &User, Identified { job_id }: Identified) -> Result<Job> {
    JOBS.get(job_id)?
        .filter(|job| job.user == *user)
        .ok_or_else(|| Error::not_found("the user has no such scheduled task"))
}

fn list(_: &Assistant, user: &User, _: Nothing) -> Result<Listing> {
    let jobs = BY_USER.under((user.key(),)).map(|row| Ok(own(user, Identified { job_id: row?.0.1 })?.shown));
    Ok(Listing { jobs: jobs.collect::<Result<_>>()? })
}

/// An admin may delete anyone's.
fn delete(_: &Assistant, user: &User, Identified { job_id }: Identified) -> Result<Deleted> {
    let Some(job) = JOBS.get(job_id)?.filter(|job| job.user == *user || user.group == "admin") else {
        return Ok(Deleted { deleted: false });
    };
    timers::cancel(&job.timer())?;
    BY_USER.delete((job.user.key(), job_id))?;
    JOBS.delete(job_id).map(|()| Deleted { deleted: true })
}

fn fire(this: &Assistant, _: &Event, Identified { job_id }: Identified) -> Result {
    let Some(job) = JOBS.get(job_id)? else { return Ok(()) };
    let permitted = if job.user.is_sender() {
        this.user_of("cron_create")
    } else {
        Err(Error::forbidden("its creator has left the network"))
    };
    // A run that is still going is not joined by the next.
    let is_busy =
        Conversation::find(&job.user, &job.timer())?.is_some_and(|conversation| !conversation.turns.is_empty());
    let input = Input {
        text: job.shown.task.clone(),
        conversation: job.timer(),
        persona: job.made_in.persona.clone(),
        tools: job.made_in.tools.clone(),
        origin: job.origin.clone(),
        queue: true,
    };
    match permitted.and_then(|user| if is_busy { Ok(()) } else { turns::submit(this, &user, input).map(drop) }) {
        Ok(()) => job.arm(this).map(drop),
        Err(error) => {
            log(Level::Warn, format!("the scheduled task {job_id} is paused: {error}"));
            job.disarm(Some(error.to_string())).map(drop)
        }
    }
}
