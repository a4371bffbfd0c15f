//! Selects and configures the target that a config names.

use truesync_connector::target::{Target, TargetDescription, TargetError, TargetResult, VectorUse};
use truesync_http::{CancellationToken, Credential, Secret};

use crate::{
    chroma::ChromaTarget,
    command::CommandTarget,
    config::TargetConfig,
    elastic::{ElasticTarget, Engine},
    names::{IndexName, split_index_url},
    qdrant::QdrantTarget,
    server::Server,
};

#[derive(Clone, Copy, PartialEq, Eq)]
enum Kind {
    Chroma,
    Qdrant,
    Elastic(Engine),
    Command,
}

fn build_error(cause: impl Into<String>) -> TargetError {
    TargetError::Configuration(cause.into())
}

impl TargetConfig {
    /// Validates the settings and returns the target. Sends no request. `cancellation` ends its waits.
    pub fn open(&self, cancellation: &CancellationToken) -> TargetResult<Box<dyn Target>> {
        let (kind, url) = self.parse_kind()?;
        self.reject_unused_keys(kind)?;
        if kind == Kind::Command {
            return Ok(Box::new(CommandTarget::new(self, self.describe_location(self.command.join("\0")))));
        }
        let (base_url, name) = split_index_url(url)?;
        let server = Server::new(&base_url, self.read_credential(kind)?, self.timeout, cancellation)?;
        let (tenant, database) = (self.tenant.as_deref(), self.database.as_deref());
        let description = self.describe_location(format!("{base_url} {tenant:?} {database:?} {name}"));
        let name = IndexName::new(name);
        Ok(match kind {
            Kind::Elastic(engine) => Box::new(ElasticTarget::new(engine, server, name, description)?),
            Kind::Qdrant => Box::new(QdrantTarget::new(server, name, description)),
            _ => Box::new(ChromaTarget::new(server, name, description, self)),
        })
    }

    /// Returns the kind and, for a server, its URL. No message quotes the URL, which may have a secret.
    fn parse_kind(&self) -> TargetResult<(Kind, &str)> {
        let to = match (&self.to, self.command.is_empty()) {
            (Some(to), true) => to,
            (None, false) => return Ok((Kind::Command, "")),
            _ => return Err(build_error("set exactly one of `to` and `command`")),
        };
        let (prefix, url) = to.trim().split_once('+').unwrap_or_default();
        let kind = match prefix.to_ascii_lowercase().as_str() {
            "chroma" => Kind::Chroma,
            "qdrant" => Kind::Qdrant,
            "opensearch" => Kind::Elastic(Engine::OpenSearch),
            "elasticsearch" => Kind::Elastic(Engine::Elasticsearch),
            _ => {
                return Err(build_error(
                    "`to` must start with chroma+, qdrant+, opensearch+ or elasticsearch+, as in chroma+http://127.0.0.1:8000/docs",
                ));
            }
        };
        Ok((kind, url))
    }

    fn reject_unused_keys(&self, kind: Kind) -> TargetResult<()> {
        let (is_server, is_chroma) = (kind != Kind::Command, kind == Kind::Chroma);
        for (key, is_set, applies) in [
            ("can_list", self.can_list, !is_server),
            ("api_key_env", self.api_key_env.is_some(), is_server),
            ("username", self.username.is_some(), is_server),
            ("password_env", self.password_env.is_some(), is_server),
            ("tenant", self.tenant.is_some(), is_chroma),
            ("database", self.database.is_some(), is_chroma),
            ("vectors = false", self.vectors == Some(false), !is_chroma && kind != Kind::Qdrant),
        ] {
            if is_set && !applies {
                return Err(build_error(format!("`{key}` does not apply to this kind of target; remove it")));
            }
        }
        Ok(())
    }

    fn describe_location(&self, location: String) -> TargetDescription {
        let mut description = TargetDescription::new(location);
        if let Some(batch_size) = self.batch_size {
            description.batch_size = batch_size.get().into();
        }
        if self.vectors == Some(false) {
            description.vectors = VectorUse::Unused;
        }
        description
    }

    fn read_credential(&self, kind: Kind) -> TargetResult<Option<Credential>> {
        let api_key = match (&self.api_key_env, &self.username, &self.password_env) {
            (None, None, None) => return Ok(None),
            (None, Some(username), Some(variable)) => {
                return Ok(Some(Credential::basic(username, Secret::from_env(variable)?)));
            }
            (Some(variable), None, None) => Secret::from_env(variable)?,
            _ => return Err(build_error("set either `api_key_env`, or both `username` and `password_env`")),
        };
        Ok(Some(match kind {
            Kind::Chroma => Credential::header("x-chroma-token", api_key),
            Kind::Qdrant => Credential::header("api-key", api_key),
            Kind::Elastic(Engine::Elasticsearch) => Credential::with_scheme("ApiKey", api_key),
            _ => Credential::bearer(api_key),
        }))
    }
}
