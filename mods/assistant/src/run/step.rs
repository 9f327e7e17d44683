//! One request to the model: fitted to its context, shown to the user as it comes, and tried again if it fails.

use std::time::{Duration, Instant};

use modhost_sdk::jobs::Backoff;
use modhost_sdk::{Error, Result};
use serde_json::{Value, json};

use super::{Agent, Run, fit};
use crate::model::{self, Answer, BYTES_PER_TOKEN, Question, Trouble};

/// A server that asks for a longer wait than this is not waited for.
const LONGEST_WAIT: Duration = Duration::from_secs(120);

impl Run<'_> {
    pub(super) fn ask(&mut self, agent: &mut Agent) -> Result<Answer> {
        let (model, tools) = (&self.config.model, agent.toolbox.described());
        let (context_tokens, mut backoff) =
            (u64::from(model.context_tokens.get()), Backoff::new(Duration::from_millis(500), Duration::from_secs(8)));
        let fixed_bytes = agent.instructions.len() + tools.iter().map(|tool| tool.to_string().len()).sum::<usize>();
        let (mut most_bytes, mut attempt) = (usize::MAX, 0);
        loop {
            attempt += 1;
            agent.check_time()?;
            let max_tokens = u64::from(model.max_tokens.get())
                .saturating_sub(self.usage.output_tokens)
                .min(context_tokens.div_ceil(4));
            if max_tokens == 0 {
                return Err(Error::too_large("the model has written as many tokens as it may (max_tokens)"));
            }
            let room = ((context_tokens - max_tokens) as usize * BYTES_PER_TOKEN).saturating_sub(fixed_bytes);
            let sent_bytes = fit::trim(&mut agent.messages, room.min(most_bytes))?;
            let question = Question {
                model: &agent.model,
                instructions: &agent.instructions,
                messages: &agent.messages,
                tools: &tools,
                max_tokens,
            };
            let timeout = Duration::from_secs(model.timeout_seconds.get().into()).min(agent.time_left());

            let (mut answer, mut shown) = (
                Answer::default(),
                Shown { news: vec![("step.start", json!({ "attempt": attempt }))], ..Shown::default() },
            );
            let asked = model::ask(model, &question, timeout, &mut answer, &mut |answer| {
                shown.add(answer);
                agent
                    .check_time()
                    .and_then(|()| self.show(agent, &mut shown))
                    .map_err(|error| Trouble::Lasting(error.to_string()))
            });
            self.usage += answer.usage();
            let may_retry = attempt < model.attempts.get();
            match asked {
                Ok(()) => {
                    shown.finish(&answer);
                    return self.show(agent, &mut shown).map(|()| answer);
                }
                Err(Trouble::TooLong(_)) if may_retry => most_bytes = sent_bytes / 2,
                Err(Trouble::Passing(_, None)) if may_retry => backoff.wait(),
                Err(Trouble::Passing(_, Some(wait))) if may_retry && wait <= LONGEST_WAIT => {
                    std::thread::sleep(wait.min(agent.time_left()))
                }
                Err(Trouble::Passing(cause, _) | Trouble::TooLong(cause) | Trouble::Lasting(cause)) => {
                    return Err(Error::internal(cause));
                }
            }
        }
    }

    fn show(&self, agent: &Agent, shown: &mut Shown) -> Result {
        let news = std::mem::take(&mut shown.news);
        if news.is_empty() || agent.deadline.is_some() { Ok(()) } else { self.tell(news) }
    }
}

impl Agent {
    fn time_left(&self) -> Duration {
        self.deadline.map_or(Duration::MAX, |deadline| deadline.saturating_duration_since(Instant::now()))
    }
}

/// How much of an answer the user has been told of, and the news that has yet to go.
#[derive(Default)]
struct Shown {
    reasoning: usize,
    text: usize,
    news: Vec<(&'static str, Value)>,
}

impl Shown {
    fn add(&mut self, answer: &Answer) {
        let parts = [
            (&mut self.reasoning, &answer.reasoning, ["reasoning.start", "reasoning.delta"]),
            (&mut self.text, &answer.text, ["text.start", "text.delta"]),
        ];
        for (shown, whole, [start, delta]) in parts.into_iter().filter(|(shown, whole, _)| **shown < whole.len()) {
            self.news.extend((*shown == 0).then(|| (start, json!({}))));
            self.news.push((delta, json!({ "delta": whole[std::mem::replace(shown, whole.len())..] })));
        }
    }

    fn finish(&mut self, answer: &Answer) {
        self.news.extend((self.reasoning > 0).then(|| ("reasoning.done", json!({}))));
        self.news.extend((self.text > 0).then(|| ("text.done", json!({ "text": answer.text }))));
        self.news.push(("step.done", json!({ "usage": answer.usage() })));
    }
}
