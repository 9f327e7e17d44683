/// Whom an event is addressed to.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Target<'a> {
    None,
    Everyone,
    Agent(&'a str),
    Channel(&'a str),
    Group(&'a str),
    Mod(&'a str),
}

impl<'a> Target<'a> {
    pub fn parse(target: &'a str) -> Self {
        match (target, target.split_once(':')) {
            ("" | "system" | "mod", _) | (_, Some(("system", _))) => Self::None,
            ("agent:broadcast" | "broadcast" | "all", _) => Self::Everyone,
            (_, Some(("agent", id))) => Self::Agent(id),
            (_, Some(("channel", name))) => Self::Channel(name),
            (_, Some(("group", name))) => Self::Group(name),
            (_, Some(("mod", name))) => Self::Mod(name),
            _ => Self::Agent(target),
        }
    }
}

/// `agent:bob` and `bob` are the same agent. This gives `bob`.
pub fn bare_agent_id(id: &str) -> &str {
    id.strip_prefix("agent:").unwrap_or(id)
}

/// A mod's name means the same with and without the prefix that OpenAgents gives its own.
pub fn is_same_mod(one: &str, other: &str) -> bool {
    let short = |name| str::strip_prefix(name, "openagents.mods.").unwrap_or(name);
    short(one) == short(other)
}
