//! `modhost chat`: a client of the assistant's REST routes.

use std::io::{BufRead, BufReader, IsTerminal, Write};
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;

use anyhow::{Result, bail};
use serde_json::{Value, json};

use super::client::{Address, Client, Identity, OutputClosed, encoded, printable};
use super::operator::text;

const ROUTES: &str = "/v1/mods/assistant";
const SHOWN_ARGUMENT_CHARS: usize = 120;

#[derive(clap::Args)]
#[command(after_help = "Ctrl-C stops a reply. /reset starts the conversation afresh, and Ctrl-D leaves.")]
pub struct Chat {
    /// Say this, print the reply and leave [default: take messages from standard input]
    message: Vec<String>,
    /// Any name; each has its own history
    #[arg(long, short, default_value = "default", value_name = "NAME")]
    conversation: String,
    /// The persona to answer as, from now on
    #[arg(long, value_name = "ID")]
    persona: Option<String>,
    #[command(flatten)]
    address: Address,
    #[command(flatten)]
    identity: Identity,
}

struct Session {
    chat: Chat,
    client: Client,
    is_in_turn: AtomicBool,
}

impl Chat {
    pub fn execute(self) -> Result<()> {
        let session =
            Arc::new(Session { client: self.address.client()?, chat: self, is_in_turn: AtomicBool::new(false) });
        stop_on_interrupt(Arc::clone(&session))?;
        if !session.chat.message.is_empty() {
            return session.say(&session.chat.message.join(" "));
        }
        let (is_terminal, mut lines) = (std::io::stdin().is_terminal(), std::io::stdin().lines());
        loop {
            eprint!("{}", if is_terminal { "> " } else { "" });
            let Some(line) = lines.next().transpose()? else { return Ok(()) };
            let result = match line.trim() {
                "" => Ok(()),
                "/reset" => session.control("reset"),
                message => session.say(message),
            };
            match result {
                Err(error) if is_terminal => eprintln!("error: {error:#}"),
                result => result?,
            }
        }
    }
}

fn stop_on_interrupt(session: Arc<Session>) -> Result<()> {
    let runtime = tokio::runtime::Builder::new_current_thread().enable_io().build()?;
    std::thread::spawn(move || {
        while runtime.block_on(tokio::signal::ctrl_c()).is_ok() {
            if !session.is_in_turn.swap(false, Relaxed) || session.control("interrupt").is_err() {
                std::process::exit(130);
            }
        }
    });
    Ok(())
}

impl Session {
    fn control(&self, action: &str) -> Result<()> {
        let path = format!("{ROUTES}/conversations/{}/{action}", encoded(&self.chat.conversation));
        self.chat.identity.call(&self.client, |secret| self.client.post(&path, Some(secret), &json!({}))).map(drop)
    }

    fn say(&self, message: &str) -> Result<()> {
        let body = json!({ "message": message, "conversation": self.chat.conversation, "persona": self.chat.persona })
            .to_string();
        let response = self.chat.identity.call(&self.client, |secret| {
            self.client.run(
                self.client
                    .request("POST", &format!("{ROUTES}/chat"), Some(secret))
                    .header("accept", "text/event-stream"),
                &body,
            )
        })?;
        self.is_in_turn.store(true, Relaxed);
        let shown = show_turn(BufReader::new(response.into_body().into_reader()));
        self.is_in_turn.store(false, Relaxed);
        shown
    }
}

/// The reply goes to standard output, and all else to standard error.
fn show_turn(stream: impl BufRead) -> Result<()> {
    // Text that is taken back by a retry must not reach a pipe, so only a terminal gets it as it comes.
    let (is_live, mut streamed) = (std::io::stdout().is_terminal(), String::new());
    let print = |text: &str| {
        let mut output = std::io::stdout();
        output
            .write_all(text.split('\t').map(printable).collect::<Vec<_>>().join("\t").as_bytes())
            .and_then(|()| output.flush())
            .map_err(|_| OutputClosed)
    };
    for line in stream.lines() {
        let Some(Ok(event)) = line?.strip_prefix("data: ").map(serde_json::from_str::<Value>) else { continue };
        let (news, is_mid_line) = (&event["payload"], !streamed.is_empty());
        let kind = news["type"].as_str().unwrap_or_default();
        if is_mid_line && matches!(kind, "step.start" | "tool_call.done" | "turn.done" | "turn.failed" | "turn.aborted")
        {
            print("\n")?;
        }
        match kind {
            "text.delta" if is_live => {
                streamed += &text(&news["delta"]);
                print(&text(&news["delta"]))?;
            }
            "step.start" => streamed.clear(),
            "tool_call.done" => {
                streamed.clear();
                let arguments: String = text(&news["arguments"]).chars().take(SHOWN_ARGUMENT_CHARS).collect();
                eprintln!("{}", printable(&format!("[{} {arguments}]", text(&news["name"]))));
            }
            "turn.done" if streamed == text(&news["text"]) => return Ok(()),
            "turn.done" => return Ok(print(&(text(&news["text"]) + "\n"))?),
            "turn.failed" => bail!(printable(&text(&news["error"]))),
            "turn.aborted" => bail!("the reply was stopped"),
            _ => {}
        }
    }
    bail!("the connection ended before the reply did")
}
