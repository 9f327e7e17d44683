//! A browser, through WebDriver.
//!
//! The browser makes its own connections, which no grant governs. So the host is asked for each address first,
//! and again for the one that the browser has come to, before anything of the page is given out.

use std::time::Duration;

use modhost_sdk::jobs::http::{Request, escape};
use modhost_sdk::{Error, Result};
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::{Value, json};

use super::web::{self, Page};
use super::{Output, Toolbox};
use crate::Assistant;
use crate::browsers::{ENDED, Id, OPENED, USED};
use crate::requests::Nothing;
use crate::run::Run;
use crate::text::clipped;

const PAGE_CHARS: usize = 6_000;
/// The key that WebDriver gives an element's id under.
const ELEMENT: &str = "element-6066-11e4-a52e-4f735466cecf";
const BLANK: [&str; 2] = ["about:blank", "data:,"];

pub(super) fn offer(toolbox: &mut Toolbox, config: &Assistant) {
    if config.browser.is_none() {
        return;
    }
    toolbox.add("web_browse", "Open a page in a browser, with its scripts, and give its text.", |run, page| {
        visit(run, page, |session| session.text())
    });
    toolbox.add("web_screenshot", "Open a page in a browser, and see it.", |run, page| {
        visit(run, page, |session| session.screenshot())
    });
    toolbox.add("web_session_start", "Open a browser that stays open, and get its session_id.", |run, Nothing {}| {
        Ok(start(run)?.0)
    });
    toolbox.add(
        "web_session_goto",
        "Go to a URL in a session, and give the page's text.",
        |run, Goto { session_id, url }| resume(run, session_id)?.go(&url)?.text(),
    );
    toolbox.add(
        "web_session_click",
        "Click an element in a session, and give the page's text.",
        |run, Click { session_id, selector }| {
            let session = resume(run, session_id)?;
            session.act(&selector, &[("click", json!({}))]).and_then(|()| session.text())
        },
    );
    toolbox.add(
        "web_session_type",
        "Replace the text of a field in a session.",
        |run, Type { session_id, selector, text }| {
            resume(run, session_id)?
                .act(&selector, &[("clear", json!({})), ("value", json!({ "text": text }))])
                .map(|()| "typed".to_owned())
        },
    );
    toolbox.add("web_session_end", "Close a session's browser.", |run, End { session_id }| {
        run.job.report(ENDED, &Id { id: session_id }).map(|()| "closed".to_owned())
    });
}

#[derive(Deserialize, JsonSchema)]
struct Goto {
    session_id: String,
    url: String,
}

#[derive(Deserialize, JsonSchema)]
struct Click {
    session_id: String,
    /// CSS.
    selector: String,
}

#[derive(Deserialize, JsonSchema)]
struct Type {
    session_id: String,
    /// CSS.
    selector: String,
    text: String,
}

#[derive(Deserialize, JsonSchema)]
struct End {
    session_id: String,
}

/// Also gives the id that the model knows it by.
fn start<'a>(run: &Run<'a>) -> Result<(String, Session<'a>)> {
    let headless = || json!({ "goog:chromeOptions": { "args": ["--headless", "--window-size=1280,800"] } });
    let wanted = run
        .config
        .browser
        .as_ref()
        .and_then(|browser| browser.capabilities.clone())
        .map_or_else(headless, Value::Object);
    let opened = command(run.config, "POST", "session", Some(json!({ "capabilities": { "alwaysMatch": wanted } })))?;
    let session = Session::with_id(run.config, opened["sessionId"].as_str().unwrap_or_default().into())?;
    match run.job.report(OPENED, &Id { id: session.id.clone() }) {
        Ok(Id { id }) => Ok((id, session)),
        Err(error) => session.quit().and(Err(error)),
    }
}

fn resume<'a>(run: &Run<'a>, id: String) -> Result<Session<'a>> {
    Session::with_id(run.config, run.job.report::<Id>(USED, &Id { id })?.id)
}

fn visit<T>(run: &mut Run, Page { url }: Page, read: fn(Session) -> Result<T>) -> Result<T> {
    let (id, session) = start(run)?;
    let result = session.go(&url).and_then(read);
    run.job.report::<()>(ENDED, &Id { id }).and(result)
}

pub struct Session<'a> {
    config: &'a Assistant,
    id: String,
}

impl<'a> Session<'a> {
    pub fn with_id(config: &'a Assistant, id: String) -> Result<Self> {
        if id.is_empty() { Err(Error::internal("the WebDriver gave no session")) } else { Ok(Self { config, id }) }
    }

    pub fn quit(self) -> Result {
        command(self.config, "DELETE", &format!("session/{}", escape(&self.id)), None).map(drop)
    }

    fn get(&self, path: &str) -> Result<String> {
        Ok(command(self.config, "GET", &format!("session/{}/{path}", escape(&self.id)), None)?
            .as_str()
            .unwrap_or_default()
            .into())
    }

    fn post(&self, path: &str, body: Value) -> Result<Value> {
        command(self.config, "POST", &format!("session/{}/{path}", escape(&self.id)), Some(body))
    }

    fn check(&self, url: &str) -> Result {
        if BLANK.contains(&url) {
            Ok(())
        } else {
            web::request(self.config, "HEAD", url.split('#').next().unwrap_or_default()).map(drop)
        }
    }

    /// Reads something of the page, and gives it only if the page was allowed before and after.
    fn read<T>(&self, read: impl FnOnce() -> Result<T>) -> Result<T> {
        let (before, value, after) = (self.get("url")?, read()?, self.get("url")?);
        self.check(&before)?;
        if after == before { Ok(value) } else { self.check(&after).map(|()| value) }
    }

    fn go(self, url: &str) -> Result<Self> {
        self.check(url)?;
        self.post("url", json!({ "url": url })).map(|_| self)
    }

    fn text(&self) -> Result<String> {
        let script =
            json!({ "script": "return document.title + '\\n\\n' + (document.body?.innerText ?? '')", "args": [] });
        self.read(|| Ok(clipped(self.post("execute/sync", script)?.as_str().unwrap_or_default(), PAGE_CHARS)))
    }

    fn screenshot(&self) -> Result<Output> {
        self.read(|| Ok(Output { text: "The screenshot follows.".into(), image: Some(self.get("screenshot")?) }))
    }

    fn act(&self, selector: &str, actions: &[(&str, Value)]) -> Result {
        let found = self.read(|| self.post("element", json!({ "using": "css selector", "value": selector })))?;
        let element = format!("element/{}", escape(found[ELEMENT].as_str().unwrap_or_default()));
        // Typing a path into such a field would upload a file of the browser's machine.
        if self.get(&format!("{element}/property/type"))? == "file" {
            return Err(Error::forbidden("a field for files cannot be used"));
        }
        actions.iter().try_for_each(|(action, body)| self.post(&format!("{element}/{action}"), body.clone()).map(drop))
    }
}

fn command(config: &Assistant, method: &str, path: &str, body: Option<Value>) -> Result<Value> {
    let browser = config.browser.as_ref().ok_or_else(|| Error::not_found("the assistant's config has no browser"))?;
    let request = Request::new(method, &format!("{}/{path}", browser.webdriver_url.trim_end_matches('/')))
        .timeout(Duration::from_secs(90));
    let response = body.iter().fold(request, Request::json).send()?;
    let (is_success, mut reply) = (response.is_success(), response.json::<Value>()?);
    let problem = reply["value"]["message"]
        .as_str()
        .and_then(|message| message.lines().next())
        .unwrap_or("it gave no reason")
        .to_owned();
    if is_success { Ok(reply["value"].take()) } else { Err(Error::invalid(format!("the browser refused: {problem}"))) }
}
