//! Which hosts a mod's jobs may reach: by name first, and then by the address that the name resolves to.

use std::fmt;
use std::net::{IpAddr, Ipv4Addr};

use anyhow::{Context, Result, ensure};

/// Where no port is written.
const USUAL_PORTS: [u16; 2] = [80, 443];
/// No public name ends in these, so no stranger decides what one resolves to.
const LOCAL_SUFFIXES: [&str; 4] = [".localhost", ".local", ".internal", ".home.arpa"];

/// A host and its port. In a grant, the host may be `*` or start with `*.`, and the port may be `*`.
#[derive(Debug, Clone)]
pub struct Endpoint {
    /// In lower case. An IPv6 address has no brackets.
    pub host: String,
    port: Port,
}

#[derive(Debug, Clone, Copy, PartialEq)]
enum Port {
    Usual,
    Any,
    One(u16),
}

impl Endpoint {
    /// From `HOST`, `HOST:PORT` or a URL. The error never quotes a URL's path, which may hold a token.
    pub fn parse(text: &str) -> Result<Self> {
        let text = text.trim().to_ascii_lowercase();
        let (usual, rest) = match text.split_once("://") {
            Some(("http" | "ws", rest)) => (Port::One(80), rest),
            Some(("https" | "wss", rest)) => (Port::One(443), rest),
            Some(_) => anyhow::bail!("a URL starts with http, https, ws or wss"),
            None => (Port::Usual, text.as_str()),
        };
        let authority = rest.split(['/', '?', '#']).next().unwrap_or_default();
        ensure!(!authority.contains('@'), "a URL with a user name is not supported");
        let (host, port) = match authority.rsplit_once(':').filter(|_| !authority.ends_with(']')) {
            Some((host, "*")) => (host, Port::Any),
            Some((host, port)) => (host, Port::One(port.parse().with_context(|| format!("{port:?} is not a port"))?)),
            None => (authority, usual),
        };
        if let Some(address) = host.strip_prefix('[').and_then(|host| host.strip_suffix(']')) {
            let address: IpAddr = address.parse().with_context(|| format!("{host} is not an address"))?;
            return Ok(Self { host: address.to_string(), port });
        }
        let is_label = |label: &str| {
            !label.is_empty() && label.chars().all(|each| each.is_ascii_alphanumeric() || "-_".contains(each))
        };
        let is_name = host == "*" || host.strip_prefix("*.").unwrap_or(host).split('.').all(is_label);
        ensure!(is_name, "{host:?} is not a host's name, `*.NAME`, `*`, or an address (IPv6 in brackets)");
        Ok(Self { host: host.into(), port })
    }

    /// None unless it is one port.
    pub fn port(&self) -> Option<u16> {
        if let Port::One(port) = self.port { Some(port) } else { None }
    }

    fn has_port(&self, wanted: Port) -> bool {
        match (self.port, wanted) {
            (Port::Usual, Port::One(port)) => USUAL_PORTS.contains(&port),
            (granted, wanted) => granted == Port::Any || granted == wanted,
        }
    }
}

impl fmt::Display for Endpoint {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        if self.host.contains(':') { write!(formatter, "[{}]", self.host) } else { formatter.write_str(&self.host) }?;
        match self.port {
            Port::One(port) if !USUAL_PORTS.contains(&port) => write!(formatter, ":{port}"),
            Port::Any => formatter.write_str(":*"),
            _ => Ok(()),
        }
    }
}

#[derive(Default)]
pub struct Hosts(Vec<Endpoint>);

impl Hosts {
    pub fn parse(granted: &[String]) -> Result<Self> {
        granted.iter().map(|each| Endpoint::parse(each)).collect::<Result<_>>().map(Self)
    }

    /// Whether its name is granted. An address that is written out is judged here too.
    pub fn covers(&self, wanted: &Endpoint) -> bool {
        let matches =
            |granted: &Endpoint| granted.host.strip_prefix('*').is_some_and(|suffix| wanted.host.ends_with(suffix));
        let by_pattern = self.0.iter().any(|granted| matches(granted) && granted.has_port(wanted.port));
        self.names(&wanted.host, wanted.port) || (by_pattern && wanted.host.parse().ok().is_none_or(is_public))
    }

    /// Whether a covered host may be reached at this address. No pattern leads to a private one, and a
    /// public name only if that address is granted too.
    pub fn allows(&self, wanted: &Endpoint, address: IpAddr) -> bool {
        let is_local = !wanted.host.contains('.') || LOCAL_SUFFIXES.iter().any(|suffix| wanted.host.ends_with(suffix));
        let is_named = |host: &str| self.names(host, wanted.port);
        is_public(address) || (is_named(&wanted.host) && (is_local || is_named(&address.to_string())))
    }

    fn names(&self, host: &str, port: Port) -> bool {
        self.0.iter().any(|granted| granted.host == host && granted.has_port(port))
    }
}

/// After the IANA registries of special-purpose addresses.
fn is_public(address: IpAddr) -> bool {
    match address.to_canonical() {
        IpAddr::V4(address) => {
            let is_reserved =
                matches!(address.octets(), [0 | 224.., ..] | [100, 64..=127, ..] | [192, 0, 0, _] | [198, 18 | 19, ..]);
            !(is_reserved
                || address.is_private()
                || address.is_loopback()
                || address.is_link_local()
                || address.is_documentation())
        }
        IpAddr::V6(address) => match address.segments() {
            // NAT64 stands for the IPv4 address at its end.
            [0x64, 0xff9b, 0, 0, 0, 0, ..] => is_public(Ipv4Addr::from_bits(address.to_bits() as u32).into()),
            [0x2001, 0..0x200 | 0xdb8, ..] | [0x2002, ..] => false,
            [first, ..] => (0x2000..0x3fff).contains(&first),
        },
    }
}
