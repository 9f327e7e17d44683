//! `SKILL.md`: YAML front matter between `---` lines, and then instructions for the prompt.

use modhost_sdk::Result;
use modhost_sdk::jobs::Job;
use serde::{Deserialize, Serialize};

use super::folder::parse_yaml;
use crate::config::SHELL;

#[derive(Serialize, Deserialize)]
pub struct Skill {
    pub name: String,
    pub description: String,
    pub emoji: Option<String>,
    /// By a message that starts with `/NAME`.
    pub user_invocable: bool,
    pub is_in_every_prompt: bool,
    /// It is eligible if this is empty.
    pub lacks: Vec<String>,
    pub instructions: String,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "kebab-case")]
struct FrontMatter {
    name: Option<String>,
    description: String,
    user_invocable: Option<bool>,
    disable_model_invocation: bool,
    metadata: Metadata,
}

#[derive(Default, Deserialize)]
struct Metadata {
    openfang: Option<Needs>,
    openclaw: Option<Needs>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Needs {
    emoji: Option<String>,
    always: bool,
    os: Vec<String>,
    requires: Requires,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Requires {
    bins: Vec<String>,
    any_bins: Vec<String>,
    modules: Vec<String>,
    any_modules: Vec<String>,
    env: Vec<String>,
}

impl Skill {
    pub(super) fn parse(job: &Job, folder_name: &str, text: &str) -> Result<Self> {
        let lines: Vec<_> = text.lines().skip_while(|line| line.trim().is_empty()).collect();
        let is_fence = |line: &&str| line.trim() == "---";
        let end = lines.first().filter(|line| is_fence(line)).and_then(|_| lines[1..].iter().position(is_fence));
        let (yaml, body) = end.map_or((&[][..], &lines[..]), |end| (&lines[..=end], &lines[end + 2..]));
        let front = parse_yaml::<Option<FrontMatter>>(&yaml.join("\n"))?.unwrap_or_default();
        let needs = front.metadata.openfang.or(front.metadata.openclaw).unwrap_or_default();
        Ok(Self {
            name: front.name.unwrap_or(folder_name.into()),
            description: front.description,
            user_invocable: front.user_invocable != Some(false),
            is_in_every_prompt: !front.disable_model_invocation,
            lacks: if needs.always { Vec::new() } else { needs.lacking(job) },
            emoji: needs.emoji,
            instructions: body.join("\n").trim().into(),
        })
    }
}

impl Needs {
    /// As the granted shell finds it, since that is where the skill would be used.
    fn lacking(&self, job: &Job) -> Vec<String> {
        const PROGRAM: &str = r#"command -v -- "$1""#;
        const MODULE: &str =
            r#"python3 -I -c 'import importlib.util, sys; sys.exit(not importlib.util.find_spec(sys.argv[1]))' "$1""#;
        const VARIABLE: &str = r#"test -n "$(printenv -- "$1")""#;
        let holds = |script: &str, name: &String| {
            job.command(SHELL)
                .argument(script)
                .argument("sh")
                .argument(name)
                .run()
                .is_ok_and(|output| output.status == Some(0))
        };
        let Requires { bins, any_bins, modules, any_modules, env } = &self.requires;
        let mut lacks = Vec::new();
        for (script, all, any) in
            [(PROGRAM, bins, any_bins), (MODULE, modules, any_modules), (VARIABLE, env, &Vec::new())]
        {
            lacks.extend(all.iter().filter(|name| !holds(script, name)).cloned());
            lacks.extend((!any.is_empty() && !any.iter().any(|name| holds(script, name))).then(|| any.join(" or ")));
        }
        lacks.extend((!self.os.is_empty() && !self.os.iter().any(|os| os == "linux")).then(|| self.os.join(" or ")));
        lacks
    }
}
