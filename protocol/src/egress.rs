//! What a session may reach on the network.

use std::fmt;
use std::str::FromStr;

use serde::{Deserialize, Serialize};
use serde_json::Value;
use url::Host;
use utoipa::openapi::{RefOr, Schema};
use utoipa::{PartialSchema, ToSchema};

use crate::text::one_line;

const MAX_HOSTS: usize = 256;
const MAX_NAME_BYTES: usize = 253;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(try_from = "Value", into = "Spelling")]
pub enum Egress {
    #[default]
    Open,
    None,
    Hosts(Vec<HostRule>),
}

/// What sessions may reach: `open`, `none`, or hosts such as `example.com`, `*.example.com` and `example.com:443`.
#[derive(Serialize, ToSchema)]
#[serde(untagged)]
enum Spelling {
    Word(#[schema(inline)] Word),
    Hosts(Vec<String>),
}

#[derive(Serialize, ToSchema)]
#[serde(rename_all = "snake_case")]
enum Word {
    Open,
    None,
}

#[derive(Clone, Debug, PartialEq)]
pub struct HostRule {
    host: Host,
    /// It stands for the names beneath `host`, and not for `host` itself.
    is_wildcard: bool,
    /// Any, if there is none.
    port: Option<u16>,
}

/// How a runner keeps a session off the network.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
#[schema(as = EgressEnforcement)]
pub enum Enforcement {
    Namespace,
    Landlock,
}

impl Egress {
    /// Whether a runner can hold a program to it. Landlock cannot leave a program its own TCP servers.
    pub fn is_enforceable(&self, by: Option<Enforcement>, needs_loopback: bool) -> bool {
        match by {
            _ if *self == Self::Open => true,
            Some(Enforcement::Namespace) => true,
            Some(Enforcement::Landlock) => !needs_loopback,
            None => false,
        }
    }

    /// Those that the broker's proxy serves.
    pub fn hosts(&self) -> &[HostRule] {
        if let Self::Hosts(hosts) = self { hosts } else { &[] }
    }
}

impl TryFrom<Value> for Egress {
    type Error = String;

    fn try_from(value: Value) -> Result<Self, String> {
        let rule = |entry: &Value| {
            entry.as_str().and_then(HostRule::parse).ok_or_else(|| {
                let entry = one_line(&entry.to_string(), 80);
                format!("{entry} is not a host such as example.com, *.example.com or example.com:443")
            })
        };
        match value {
            Value::String(word) if word == "open" => Ok(Self::Open),
            Value::String(word) if word == "none" => Ok(Self::None),
            Value::Array(hosts) if hosts.len() > MAX_HOSTS => Err(format!("it may list {MAX_HOSTS} hosts")),
            Value::Array(hosts) => hosts.iter().map(rule).collect::<Result<_, _>>().map(Self::Hosts),
            _ => Err("expected 'open', 'none' or a list of hosts".into()),
        }
    }
}

impl From<Egress> for Spelling {
    fn from(egress: Egress) -> Self {
        match egress {
            Egress::Open => Self::Word(Word::Open),
            Egress::None => Self::Word(Word::None),
            Egress::Hosts(hosts) => Self::Hosts(hosts.iter().map(HostRule::to_string).collect()),
        }
    }
}

impl PartialSchema for Egress {
    fn schema() -> RefOr<Schema> {
        Spelling::schema()
    }
}

impl ToSchema for Egress {}

impl HostRule {
    fn parse(text: &str) -> Option<Self> {
        let (text, port) = match text.rsplit_once(':').filter(|_| !text.ends_with(']')) {
            Some((host, port)) => (host, Some(port.parse().ok().filter(|&port| port != 0)?)),
            None => (text, None),
        };
        let beneath = text.strip_prefix("*.");
        let host = Host::parse(beneath.unwrap_or(text)).ok()?;
        let is_label = |label: &str| {
            !label.is_empty() && label.bytes().all(|c| c.is_ascii_alphanumeric() || b"-_".contains(&c))
        };
        let is_valid = match &host {
            Host::Domain(name) => name.len() <= MAX_NAME_BYTES && name.split('.').all(is_label),
            Host::Ipv4(_) | Host::Ipv6(_) => beneath.is_none(),
        };
        is_valid.then_some(Self { host, is_wildcard: beneath.is_some(), port })
    }

    pub fn allows(&self, host: &Host, port: u16) -> bool {
        let is_host = match (&self.host, host) {
            (Host::Domain(parent), Host::Domain(name)) if self.is_wildcard => {
                name.strip_suffix(parent.as_str()).is_some_and(|front| front.ends_with('.'))
            }
            (own, host) => own == host,
        };
        is_host && self.port.is_none_or(|own| own == port)
    }
}

impl fmt::Display for HostRule {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "{}{}", if self.is_wildcard { "*." } else { "" }, self.host)?;
        self.port.map_or(Ok(()), |port| write!(formatter, ":{port}"))
    }
}

impl FromStr for Enforcement {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        serde_json::from_value(text.into()).map_err(|_| "expected namespace or landlock")
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_rule_allows_its_host_and_nothing_that_looks_like_it() {
        for (rule, host, port, expected) in [
            ("Example.test", "EXAMPLE.test", 8443, true),
            ("example.test", "www.example.test", 443, false),
            ("example.test", "example.test.other.test", 443, false),
            ("*.example.test", "a.b.example.test", 443, true),
            ("*.example.test", "example.test", 443, false),
            ("*.example.test", "badexample.test", 443, false),
            ("example.test:443", "example.test", 443, true),
            ("example.test:443", "example.test", 80, false),
            ("[2001:db8::1]", "[2001:db8:0::1]", 80, true),
            ("[2001:db8::1]:443", "[2001:db8::1]", 80, false),
        ] {
            let allowed = HostRule::parse(rule).unwrap().allows(&Host::parse(host).unwrap(), port);
            assert_eq!(allowed, expected, "{rule} for {host}:{port}");
        }
    }
}
