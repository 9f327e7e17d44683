use std::io;
use std::path::{Path, PathBuf};
use std::process::Stdio;
use std::time::Duration;

use rustix::process::{Pid, Signal, kill_process_group};
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWriteExt};
use tokio::process::Child;

use super::wit::commands::{self, Command, Output};
use crate::event::{Code, Refusal};
use crate::gateway::mods::RunningMod;
use crate::gateway::ports::Grant;
use crate::limits;
use crate::sandbox::convert::refusal_for_mod;
use crate::sandbox::guest::Guest;
use crate::sandbox::imports::Refusable;

const PATH: &str = "/usr/local/bin:/usr/bin:/bin";

impl commands::Host for Guest {
    async fn run(&mut self, command: Command) -> Refusable<Output> {
        let running = self.running()?;
        Ok(run(&running, command).await.map_err(refusal_for_mod))
    }
}

async fn run(running: &RunningMod, Command { name, arguments, input, directory }: Command) -> Result<Output, Refusal> {
    running.require(&Grant::Command(name.clone()))?;
    let grant = &running.reach.commands[&name];
    let failed = |error: io::Error| Refusal::new(Code::ModFailed, format!("the command {name} cannot run: {error}"));
    let home = tempfile::tempdir().map_err(failed)?;
    let folder = grant.folder.as_ref().map_or(home.path(), |folder| &running.reach.folders[folder].path);

    let mut process = tokio::process::Command::new(&grant.run[0]);
    process.args(&grant.run[1..]).args(arguments).current_dir(within(folder, directory.as_deref())?);
    process.env_clear().env("PATH", PATH).env("HOME", home.path()).env("LANG", "C.UTF-8").envs(&grant.env);
    process.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped()).process_group(0);
    let child = process.spawn().map_err(failed)?;
    Ok(finish(child, input, Duration::from_millis(grant.time_ms.get().into())).await)
}

fn within(folder: &Path, directory: Option<&str>) -> Result<PathBuf, Refusal> {
    let Some(directory) = directory else { return Ok(folder.into()) };
    let path = folder.join(directory).canonicalize().ok().filter(|path| path.starts_with(folder) && path.is_dir());
    path.ok_or_else(|| Refusal::not_found(format!("the command's folder has no directory {directory:?}")))
}

/// Ends a command and all that it started, also when its job is cancelled.
struct Group(Option<Pid>);

impl Drop for Group {
    fn drop(&mut self) {
        self.0.into_iter().for_each(|leader| _ = kill_process_group(leader, Signal::KILL));
    }
}

async fn finish(mut child: Child, input: String, time: Duration) -> Output {
    let group = Group(child.id().and_then(|id| Pid::from_raw(id.try_into().ok()?)));
    let (stdin, mut printed, mut status) = (child.stdin.take(), [Vec::new(), Vec::new()], None);
    let [stdout, stderr] = &mut printed;
    let (stdout, stderr) = (read(child.stdout.take(), stdout), read(child.stderr.take(), stderr));
    let feed = async { stdin?.write_all(input.as_bytes()).await.ok() };
    let wait = async {
        status = child.wait().await.ok();
        // What it left running would hold its output open.
        drop(group);
    };
    tokio::time::timeout(time, async { tokio::join!(feed, stdout, stderr, wait) }).await.ok();

    let truncated = printed.iter().any(|bytes| bytes.len() as u64 > limits::COMMAND_OUTPUT_BYTES);
    let [stdout, stderr] = printed
        .map(|bytes| String::from_utf8_lossy(&bytes[..bytes.len().min(limits::COMMAND_OUTPUT_BYTES as usize)]).into());
    Output { status: status.and_then(|status| status.code()), timed_out: status.is_none(), stdout, stderr, truncated }
}

/// Keeps one byte more than the limit, and reads on so that the command is not held up.
async fn read(pipe: Option<impl AsyncRead + Unpin>, kept: &mut Vec<u8>) -> Option<u64> {
    let mut pipe = pipe?;
    (&mut pipe).take(limits::COMMAND_OUTPUT_BYTES + 1).read_to_end(kept).await.ok()?;
    tokio::io::copy(&mut pipe, &mut tokio::io::sink()).await.ok()
}
