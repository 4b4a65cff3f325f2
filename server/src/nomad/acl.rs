//! Who a token is, and what it may do. Policies are never interpreted: Nomad is asked.

use domain::plans::Call;
use domain::{Kind, Ref, WriteRight, escape};
use serde::Deserialize;
use serde::de::IgnoredAny;

use super::client::Client;
use super::error::Error;
use super::paths::{detail_path, log_path};
use super::request::Request;
use super::token::Token;

/// No object has this ID, so Nomad answers 404 to who may read it and 403 to who may not.
const ABSENT: &str = "00000000-0000-0000-0000-c51000000000";

pub enum Identity {
    AclsOff,
    Token {
        name: String,
        accessor: String,
        is_management: bool,
    },
    /// A workload identity, or no token at all.
    Nameless,
    /// Nomad does not know the token, or it has expired.
    Invalid,
}

#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
struct SelfToken {
    #[serde(rename = "AccessorID")]
    accessor: String,
    name: String,
    #[serde(rename = "Type")]
    kind: String,
}

#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
struct Named {
    name: String,
}

fn says_acls_are_off(error: &Error) -> bool {
    matches!(error, Error::Refused { message, .. } if message.contains("ACL support disabled"))
}

impl Client {
    pub async fn identity(&self) -> Result<Identity, Error> {
        match self
            .detail::<Option<SelfToken>>("/v1/acl/token/self")
            .await
            .map(Option::flatten)
        {
            Ok(Some(token)) if token.accessor == "acls-disabled" => return Ok(Identity::AclsOff),
            // So up to 1.10.0.
            Err(error) if says_acls_are_off(&error) => return Ok(Identity::AclsOff),
            Ok(Some(SelfToken {
                accessor,
                name,
                kind,
            })) if accessor != "anonymous" => {
                return Ok(Identity::Token {
                    is_management: kind == "management",
                    name,
                    accessor,
                });
            }
            Ok(_) | Err(Error::Refused { status: 500, .. }) if self.has_misspelt_token() => {
                return Ok(Identity::Invalid);
            }
            Ok(_) => {}
            // So on 1.3, with ACLs on and no token.
            Err(Error::Refused { message, .. }) if message.contains("missing secret id") => {}
            Err(error) if error.is_forbidden() => return Ok(Identity::Invalid),
            // Nomad fails in many words on a JWT that is cut short or not its own, and then answers without it.
            Err(error @ Error::Refused { status: 500, .. }) if self.has_jwt() => {
                return self
                    .with_token(Token::None)
                    .nameless()
                    .await
                    .map(|_| Identity::Invalid)
                    .or(Err(error));
            }
            Err(error) => return Err(error),
        }
        self.nameless().await
    }

    /// A workload identity reads as anonymous with ACLs on or off. This call tells them apart for any token.
    async fn nameless(&self) -> Result<Identity, Error> {
        match self
            .detail::<IgnoredAny>(&format!("/v1/acl/policies?prefix={ABSENT}"))
            .await
        {
            Err(error) if says_acls_are_off(&error) => Ok(Identity::AclsOff),
            Err(error) if !error.is_forbidden() => Err(error),
            _ => Ok(Identity::Nameless),
        }
    }

    /// Those in which the token has any right.
    pub async fn namespaces(&self) -> Result<Vec<String>, Error> {
        match self.detail::<Option<Vec<Named>>>("/v1/namespaces").await {
            Err(error) if error.is_forbidden() => Ok(Vec::new()),
            listed => Ok(listed?
                .flatten()
                .into_iter()
                .flatten()
                .map(|it| it.name)
                .collect()),
        }
    }

    pub async fn may_list_jobs_in(&self, namespace: &str) -> Result<bool, Error> {
        match self
            .detail::<IgnoredAny>(&format!(
                "/v1/jobs?namespace={}&prefix={ABSENT}",
                escape(namespace)
            ))
            .await
        {
            Err(error) if error.is_forbidden() => Ok(false),
            answer => answer.map(|listed| listed.is_some()),
        }
    }

    /// Whether the token may read jobs there, and whether it may read volumes.
    pub async fn may_read_in(&self, namespace: &str) -> Result<(bool, bool), Error> {
        futures::try_join!(
            self.may_read(Kind::Job, namespace),
            self.may_read(Kind::Volume, namespace)
        )
    }

    /// Nomad checks the right first, and then refuses each of these calls before it stores anything.
    pub async fn may_write(&self, right: &WriteRight) -> Result<bool, Error> {
        let (probe, refusal) = match right {
            WriteRight::Jobs(namespace) => {
                // An evaluation is no probe: old versions grant that to any reader.
                let path = format!("/v1/job/{ABSENT}/stable?namespace={}", escape(namespace));
                (
                    Request {
                        method: "PUT",
                        path,
                        body: Some(serde_json::json!({"JobID": ABSENT})),
                    },
                    "at version 0 not found",
                )
            }
            WriteRight::Nodes => (
                Request::of(&Call::SetEligible {
                    node: Ref::node(ABSENT, ""),
                    eligible: true,
                }),
                "node not found",
            ),
            WriteRight::Volumes(namespace) => {
                let body = Some(serde_json::json!({"Volumes": [{"Namespace": namespace}]}));
                (
                    Request {
                        method: "PUT",
                        path: format!("/v1/volumes?namespace={}", escape(namespace)),
                        body,
                    },
                    "missing volume id",
                )
            }
        };
        match self.write(&probe).await {
            Err(error) if error.to_string().contains(refusal) => Ok(true),
            Err(error) if !error.is_forbidden() => Err(error),
            _ => Ok(false),
        }
    }

    /// Nomad checks this only for an allocation that exists, and then looks for its node and its task.
    pub async fn may_read_logs_of(&self, allocation: &Ref) -> bool {
        let past_the_check = ["unknown task name", "No path to node", "Unknown node"];
        let answer = self
            .text(&log_path(allocation, ABSENT, Default::default(), 1))
            .await;
        answer.is_err_and(|error| {
            past_the_check
                .iter()
                .any(|words| error.to_string().contains(words))
        })
    }

    pub async fn may_read_agents(&self) -> bool {
        self.detail::<IgnoredAny>("/v1/agent/self")
            .await
            .is_ok_and(|agent| agent.is_some())
    }

    /// Whether the token may read objects of that kind. `namespace` matters for jobs and volumes.
    pub async fn may_read(&self, kind: Kind, namespace: &str) -> Result<bool, Error> {
        let absent = Ref::new(
            kind,
            matches!(kind, Kind::Job | Kind::Volume).then_some(namespace),
            ABSENT,
        );
        match self.detail::<IgnoredAny>(&detail_path(&absent)).await {
            Err(error) if error.is_forbidden() => Ok(false),
            answer => answer.map(|found| found.is_none()),
        }
    }
}
