use std::{env, fmt, path::PathBuf, time::Duration};

use percent_encoding::percent_decode_str;
use postgres::{Config, config::Host};

use super::tls::SslMode;
use crate::{Result, StoreError};

pub(super) const DEFAULT_PORT: u16 = 5432;

const DEFAULT_PARAMETERS: &str =
    "application_name=truesync&keepalives_idle=30&keepalives_interval=10&keepalives_retries=3";
const CONNECT_TIMEOUT: Duration = Duration::from_secs(10);

/// The address and credentials of a PostgreSQL database. `Display` and `Debug` omit the password.
#[derive(Clone)]
pub struct PostgresUrl {
    pub(super) config: Config,
    pub(super) ssl_mode: SslMode,
    pub(super) root_certificates: Option<PathBuf>,
}

impl PostgresUrl {
    /// Parses a `postgres://` URL. Missing parts default to `PGHOST`, `PGPORT`, `PGUSER`, `PGPASSWORD`,
    /// `PGDATABASE`, `PGSSLMODE` and `PGSSLROOTCERT`.
    pub fn parse(url: &str) -> Result<Self> {
        let (address, query) = url.split_once('?').unwrap_or((url, ""));
        // Otherwise part of a password could be parsed as the host or a parameter, and appear in an error.
        if address.matches('@').count() > 1 || query.contains('@') {
            return Err(invalid_url_error("it contains an unescaped @ or ?; write those as %40 and %3F"));
        }
        let Address { userinfo, mut hosts, mut ports, database } = Address::parse(address)?;
        let (mut ssl_mode, mut root_certificates) = (get_env_var("PGSSLMODE"), get_env_var("PGSSLROOTCERT"));
        // Of a repeated parameter, the last applies.
        let mut client_parameters = vec![DEFAULT_PARAMETERS.to_owned()];
        for parameter in query.split('&').filter(|parameter| !parameter.is_empty()) {
            let Some((name, value)) = parameter.split_once('=') else {
                return Err(invalid_url_error("a parameter has no value"));
            };
            match (&*decode(name), &*decode(value)) {
                ("host", value) => hosts = split_list(value),
                ("port", value) => ports = split_list(value),
                ("sslmode", value) => ssl_mode = Some(value.to_owned()),
                ("ssl", "true") => ssl_mode = Some("require".to_owned()),
                ("sslrootcert", value) => root_certificates = Some(value.to_owned()),
                // The client has other names for these.
                ("keepalives_count", _) => client_parameters.push(format!("keepalives_retries={value}")),
                ("target_session_attrs", "primary") => client_parameters.push(format!("{name}=read-write")),
                ("target_session_attrs", "standby") => client_parameters.push(format!("{name}=read-only")),
                (name, value) if can_ignore(name, value) => {}
                _ => client_parameters.push(parameter.to_owned()),
            }
        }
        let mut config: Config = format!("postgres://{userinfo}/{database}?{}", client_parameters.join("&"))
            .parse()
            .map_err(|error| invalid_url_error(&super::convert::format_error(&error)))?;
        apply_servers(&mut config, hosts, ports)?;
        let default_ssl_mode =
            if root_certificates.as_deref() == Some("system") { "verify-full" } else { "prefer" };
        let ssl_mode = SslMode::parse(ssl_mode.as_deref().unwrap_or(default_ssl_mode)).ok_or_else(|| {
            invalid_url_error("sslmode must be disable, allow, prefer, require, verify-ca or verify-full")
        })?;
        Ok(Self {
            config: apply_defaults(config),
            ssl_mode,
            root_certificates: root_certificates.map(PathBuf::from),
        })
    }
}

/// The part of a URL before its query. The client's own parser would replace a missing port with 5432.
struct Address<'a> {
    /// With its `@`, or empty. Like `database`, it is still percent-encoded.
    userinfo: &'a str,
    hosts: Vec<String>,
    ports: Vec<String>,
    database: &'a str,
}

impl<'a> Address<'a> {
    fn parse(address: &'a str) -> Result<Self> {
        let Some(address) = address.strip_prefix("postgres://").or(address.strip_prefix("postgresql://"))
        else {
            return Err(invalid_url_error("it must start with postgres://"));
        };
        let (userinfo, rest) = address.split_at(address.find('@').map_or(0, |index| index + 1));
        let (servers, database) = rest.split_once('/').unwrap_or((rest, ""));
        let split_server = |server: &str| {
            let (host, port) = match server.rsplit_once(':') {
                Some(parts) if !server.ends_with(']') => parts,
                _ => (server, ""),
            };
            (decode(host.trim_prefix('[').trim_suffix(']')), decode(port))
        };
        let (hosts, ports) = servers.split(',').map(split_server).unzip();
        Ok(Self { userinfo, hosts, ports, database })
    }
}

/// Whether a parameter of libpq asks for nothing but what the client does, or for nothing that affects the result.
fn can_ignore(name: &str, value: &str) -> bool {
    matches!(
        (name, value),
        (
            "client_encoding"
                | "fallback_application_name"
                | "sslcompression"
                | "sslsni"
                | "krbsrvname"
                | "gsslib",
            _
        ) | ("gssencmode", "disable" | "prefer")
            | ("gssdelegation", "0")
            | ("sslcertmode", "disable" | "allow")
            | ("ssl_min_protocol_version", "TLSv1" | "TLSv1.1" | "TLSv1.2")
            | ("target_session_attrs", "prefer-standby")
    )
}

fn apply_servers(config: &mut Config, mut hosts: Vec<String>, mut ports: Vec<String>) -> Result<()> {
    if hosts == [""] && !config.get_hostaddrs().is_empty() {
        hosts.clear();
    }
    for (values, variable) in [(&mut hosts, "PGHOST"), (&mut ports, "PGPORT")] {
        if !values.is_empty() && values.iter().all(String::is_empty) {
            *values = split_list(&get_env_var(variable).unwrap_or_default());
        }
    }
    for host in hosts {
        config.host(if host.is_empty() { "localhost" } else { &host });
    }
    for port in ports {
        let port = if port.is_empty() { Ok(DEFAULT_PORT) } else { port.parse() };
        config.port(port.map_err(|_| invalid_url_error("its port, or PGPORT, is not a number up to 65535"))?);
    }
    Ok(())
}

fn decode(text: &str) -> String {
    percent_decode_str(text).decode_utf8_lossy().into_owned()
}

fn split_list(text: &str) -> Vec<String> {
    text.split(',').map(str::to_owned).collect()
}

fn get_env_var(name: &str) -> Option<String> {
    env::var(name).ok().filter(|value| !value.is_empty())
}

fn invalid_url_error(cause: &str) -> StoreError {
    StoreError::OpenFailed { database: "the PostgreSQL URL".to_owned(), cause: cause.to_owned() }
}

fn apply_defaults(mut config: Config) -> Config {
    if config.get_user().is_none()
        && let Some(user) = get_env_var("PGUSER")
    {
        config.user(&user);
    }
    if config.get_password().is_none()
        && let Some(password) = get_env_var("PGPASSWORD")
    {
        config.password(password);
    }
    if config.get_dbname().is_none()
        && let Some(database) = get_env_var("PGDATABASE")
    {
        config.dbname(&database);
    }
    if config.get_connect_timeout().is_none() {
        config.connect_timeout(CONNECT_TIMEOUT);
    }
    config
}

impl fmt::Display for PostgresUrl {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        let config = &self.config;
        let user = config.get_user().map_or_default(|user| format!("{user}@"));
        let host = match config.get_hosts().first() {
            Some(Host::Tcp(name)) => name.clone(),
            Some(Host::Unix(directory)) => directory.display().to_string(),
            None => String::new(),
        };
        let port = config.get_ports().first().unwrap_or(&DEFAULT_PORT);
        write!(formatter, "postgres://{user}{host}:{port}/{}", config.get_dbname().unwrap_or_default())
    }
}

impl fmt::Debug for PostgresUrl {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        fmt::Display::fmt(self, formatter)
    }
}
