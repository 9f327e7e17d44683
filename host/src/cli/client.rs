//! How the commands reach a running network.

use std::fs::{DirBuilder, File};
use std::io::{self, Read, Seek, Write};
use std::os::unix::fs::{DirBuilderExt, OpenOptionsExt};
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, Result};
use etcetera::BaseStrategy;
use percent_encoding::{NON_ALPHANUMERIC, utf8_percent_encode};
use serde_json::{Value, json};
use ureq::Body;
use ureq::http::{Request, Response, request};
use ureq::tls::{Certificate, RootCerts, TlsConfig};

use crate::gateway::identity::Digest;
use crate::transport::http::tls;

#[derive(Debug, thiserror::Error)]
#[error("the output was closed")]
pub struct OutputClosed;

/// As `println!`, except that a closed pipe ends the command quietly.
pub fn print_line(line: impl std::fmt::Display) -> Result<()> {
    match writeln!(io::stdout(), "{line}") {
        Err(error) if error.kind() == io::ErrorKind::BrokenPipe => Err(OutputClosed.into()),
        result => Ok(result?),
    }
}

/// Text from the network, with nothing left in it that a terminal would act on.
pub fn printable(text: &str) -> String {
    let is_unsafe = |each: char| each.is_control() && each != '\n';
    text.chars().map(|each| if is_unsafe(each) { format!("\\u{:04x}", u32::from(each)) } else { each.into() }).collect()
}

/// What the server said in refusing.
#[derive(Debug, thiserror::Error)]
#[error("{}", printable(.problem["detail"].as_str().unwrap_or("the server gave no reason")))]
pub struct Refused {
    pub status: u16,
    pub problem: Value,
}

#[derive(clap::Args)]
pub struct Address {
    /// The network's address
    #[arg(long, env = "MODHOST_URL", default_value = "http://127.0.0.1:8700")]
    url: String,
    /// A PEM certificate to trust for an https address, in place of the public authorities
    #[arg(long, value_name = "FILE", env = "MODHOST_CA_CERT")]
    ca_cert: Option<PathBuf>,
}

impl Address {
    pub fn client(&self) -> Result<Client> {
        Client::new(&self.url, self.ca_cert.as_deref())
    }
}

pub fn encoded(text: &str) -> String {
    utf8_percent_encode(text, NON_ALPHANUMERIC).to_string()
}

/// Of the parameters that have a value.
pub fn query_string<'a>(parameters: impl IntoIterator<Item = (&'a str, Option<String>)>) -> String {
    let given = parameters.into_iter().filter_map(|(key, value)| Some(format!("{key}={}", encoded(&value?))));
    given.collect::<Vec<_>>().join("&")
}

pub struct Client {
    url: String,
    http: ureq::Agent,
}

impl Client {
    pub fn new(url: &str, trusted: Option<&Path>) -> Result<Self> {
        let mut config =
            ureq::Agent::config_builder().http_status_as_error(false).timeout_connect(Some(Duration::from_secs(10)));
        if let Some(path) = trusted {
            let roots: Vec<_> =
                tls::certificates(path)?.iter().map(|der| Certificate::from_der(der).to_owned()).collect();
            config = config.tls_config(TlsConfig::builder().root_certs(RootCerts::new_with_certs(&roots)).build());
        }
        let scheme = if url.contains("://") { "" } else { "http://" };
        Ok(Self {
            url: [scheme, url.trim_end_matches('/')].concat(),
            http: config.max_redirects(0).proxy(None).build().into(),
        })
    }

    pub fn request(&self, method: &str, path: &str, secret: Option<&str>) -> request::Builder {
        let request = Request::builder().method(method).uri([&self.url, path].concat());
        secret.into_iter().fold(request, |request, secret| request.header("authorization", format!("Bearer {secret}")))
    }

    /// Any status but a success is a [`Refused`].
    pub fn run(&self, request: request::Builder, body: impl ureq::AsSendBody) -> Result<Response<Body>> {
        let request = request.body(body).with_context(|| format!("{} is not a URL", self.url))?;
        let response = self.http.run(request).with_context(|| format!("cannot reach a network at {}", self.url))?;
        let status = response.status();
        if status.is_success() {
            return Ok(response);
        }
        let problem =
            read_json(response).unwrap_or_else(|_| json!({ "detail": format!("{} answered {status}", self.url) }));
        Err(Refused { status: status.as_u16(), problem }.into())
    }

    pub fn get(&self, path: &str, secret: Option<&str>) -> Result<Value> {
        read_json(self.run(self.request("GET", path, secret), ())?)
    }

    pub fn post(&self, path: &str, secret: Option<&str>, body: &impl serde::Serialize) -> Result<Value> {
        let request = self.request("POST", path, secret).header("content-type", "application/json");
        read_json(self.run(request, serde_json::to_vec(body)?)?)
    }
}

pub fn read_json(response: Response<Body>) -> Result<Value> {
    serde_json::from_reader(io::BufReader::new(response.into_body().into_reader()))
        .context("the server's reply is not JSON")
}

/// Who a person at a terminal is in the network.
#[derive(clap::Args)]
pub struct Identity {
    /// The agent to be, which is registered if need be [default: cli-$USER]
    #[arg(long = "as", value_name = "ID", env = "MODHOST_AGENT")]
    agent: Option<String>,
    /// A group's password to register with
    #[arg(long, env = "MODHOST_PASSWORD", hide_env_values = true)]
    password: Option<String>,
    /// The secret of an agent that is registered already, in place of the two above
    #[arg(long, env = "MODHOST_SECRET", hide_env_values = true)]
    secret: Option<String>,
}

impl Identity {
    /// Makes a call with the agent's secret. That is kept between commands, since registering again
    /// would end a `tail` in another terminal.
    pub fn call<T>(&self, client: &Client, call: impl Fn(&str) -> Result<T>) -> Result<T> {
        if let Some(secret) = &self.secret {
            return call(secret);
        }
        let secret = self.kept_secret(client, None)?;
        match call(&secret) {
            Err(error) if error.downcast_ref().is_some_and(|refused: &Refused| refused.status == 401) => {
                call(&self.kept_secret(client, Some(&secret))?)
            }
            result => result,
        }
    }

    fn kept_secret(&self, client: &Client, refused: Option<&str>) -> Result<String> {
        let id =
            self.agent.clone().unwrap_or_else(|| format!("cli-{}", std::env::var("USER").unwrap_or("user".into())));
        let folder = etcetera::choose_base_strategy()?.data_dir().join("modhost/secrets");
        let path = folder.join(Digest::of(json!([client.url, id, self.password]).to_string()).to_string());
        let open = || {
            DirBuilder::new().recursive(true).mode(0o700).create(&folder)?;
            let file = File::options().read(true).write(true).create(true).truncate(false).mode(0o600).open(&path)?;
            file.lock().map(|()| file)
        };
        let mut file = open().with_context(|| format!("cannot keep the agent's secret in {}", folder.display()))?;
        let mut secret = String::new();
        file.read_to_string(&mut secret)?;
        if secret.is_empty() || Some(secret.as_str()) == refused {
            let registered = client.post("/v1/agents", None, &json!({ "agent_id": id, "password": self.password }))?;
            secret = registered["secret"].as_str().context("the server gave no secret")?.into();
            file.set_len(0).and_then(|()| file.rewind()).and_then(|()| file.write_all(secret.as_bytes()))?;
        }
        Ok(secret)
    }
}
