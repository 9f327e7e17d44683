use modhost_sdk::Result;
use modhost_sdk::grants::Grant;
use schemars::JsonSchema;
use serde::Deserialize;

use super::Toolbox;
use super::files::relative;
use crate::config::{SHELL, is_granted};
use crate::run::Run;
use crate::text::clipped;

const OUTPUT_CHARS: usize = 8_000;

pub(super) fn offer(toolbox: &mut Toolbox) {
    if is_granted(Grant::Command(SHELL.into())) {
        toolbox.add("shell_exec", "Run a shell command in the current project.", execute);
    }
}

#[derive(Deserialize, JsonSchema)]
struct Execute {
    cmd: String,
    /// From the project's root.
    cwd: Option<String>,
}

fn execute(run: &mut Run, Execute { cmd, cwd }: Execute) -> Result<String> {
    let directory = relative(&run.project.path)?.join(relative(&cwd.unwrap_or_default())?);
    let output = run.job.command(SHELL).argument(cmd).directory(directory.to_string_lossy()).run()?;
    let ending = match output.status {
        Some(0) => None,
        Some(status) => Some(format!("[exit code {status}]")),
        None => Some(if output.timed_out { "[stopped at the time limit]" } else { "[ended by a signal]" }.into()),
    };
    let stderr = (!output.stderr.is_empty()).then(|| format!("[stderr]\n{}", clipped(&output.stderr, OUTPUT_CHARS)));
    Ok([clipped(&output.stdout, OUTPUT_CHARS)].into_iter().chain(stderr).chain(ending).collect::<Vec<_>>().join("\n"))
}
