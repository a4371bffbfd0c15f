use std::net::{IpAddr, SocketAddr};

use axum::http::{request::Parts, uri::Authority};
use truesync::sources::{Secret, webhook::get_header};

use super::signatures::{get_credential, matches_secret};

/// The access policy for the status page and the metrics.
pub enum Access {
    Token(Secret),
    Loopback,
    DenyAll,
}

impl Access {
    pub fn new(token_env: Option<&str>, listen_address: SocketAddr) -> truesync::Result<Self> {
        Ok(match token_env {
            Some(name) => Self::Token(Secret::from_env(name)?),
            None if listen_address.ip().is_loopback() => Self::Loopback,
            None => Self::DenyAll,
        })
    }

    pub fn allows(&self, request: &Parts) -> bool {
        match self {
            Self::Token(token) => {
                get_credential(request).is_some_and(|credential| matches_secret(&credential, token))
            }
            // Any other `Host` indicates a reverse proxy or DNS rebinding.
            Self::Loopback => {
                let is_forwarded =
                    ["forwarded", "x-forwarded-for"].iter().any(|name| request.headers.contains_key(*name));
                !is_forwarded && get_header(request, "host").is_none_or(is_loopback_authority)
            }
            Self::DenyAll => false,
        }
    }
}

fn is_loopback_authority(authority: &str) -> bool {
    authority.parse::<Authority>().is_ok_and(|authority| {
        let host = authority.host().trim_matches(['[', ']']);
        host.eq_ignore_ascii_case("localhost")
            || host.parse().is_ok_and(|address: IpAddr| address.is_loopback())
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn non_loopback_listener_denies_access_without_token() {
        let (request, ()) =
            hyper::Request::get("/").header("host", "localhost").body(()).unwrap().into_parts();
        let allows = |address: &str| Access::new(None, address.parse().unwrap()).unwrap().allows(&request);
        assert_eq!(
            ["127.0.0.1:1", "[::1]:1", "0.0.0.0:1", "192.0.2.1:1"].map(allows),
            [true, true, false, false]
        );
    }
}
