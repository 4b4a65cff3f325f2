//! Finds out who a token is, and what it may do. csiwatch never interprets policies. It makes a
//! call that needs the right, and sees whether Nomad forbids it.

use domain::plans::Call;
use domain::{Kind, Ref, WriteRight, escape};
use serde::Deserialize;
use serde::de::IgnoredAny;

use super::client::Client;
use super::error::Error;
use super::paths::{detail_path, log_path};
use super::request::Request;
use super::token::Token;
use super::wire;

/// No object has this ID. So Nomad answers 404 to a token that may read objects of its kind, and
/// 403 to one that may not.
const ABSENT: &str = "00000000-0000-0000-0000-c51000000000";

/// The release that brought dynamic host volumes, and the rights to them.
const HOST_VOLUME_RIGHTS_SINCE: [u32; 3] = [1, 10, 0];

pub enum Identity {
    AclsOff,
    Token {
        name: String,
        accessor: String,
        is_management: bool,
    },
    /// A workload identity, or no token at all.
    Anonymous,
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
struct Namespace {
    name: String,
}

fn says_acls_are_off(error: &Error) -> bool {
    matches!(error, Error::Refused { message, .. } if message.contains("ACL support disabled"))
}

impl Client {
    pub async fn identity(&self) -> Result<Identity, Error> {
        let reply = self.detail::<Option<SelfToken>>("/v1/acl/token/self").await;
        match reply.map(Option::flatten) {
            Ok(Some(token)) if token.accessor == "acls-disabled" => Ok(Identity::AclsOff),
            // Up to 1.10.0, Nomad answers with an error when ACLs are off.
            Err(error) if says_acls_are_off(&error) => Ok(Identity::AclsOff),
            Ok(Some(token)) if token.accessor != "anonymous" => Ok(Identity::Token {
                is_management: token.kind == "management",
                name: token.name,
                accessor: token.accessor,
            }),
            Ok(_) | Err(Error::Refused { status: 500, .. }) if self.has_malformed_token() => {
                Ok(Identity::Invalid)
            }
            Ok(_) => self.anonymous_or_acls_off().await,
            // Nomad 1.3 answers so when ACLs are on and there is no token.
            Err(Error::Refused { message, .. }) if message.contains("missing secret id") => {
                self.anonymous_or_acls_off().await
            }
            Err(error) if error.is_forbidden() => Ok(Identity::Invalid),
            // Nomad has many messages for a JWT that is cut short or not its own, all with status
            // 500. If it answers a call without the token, the token is at fault.
            Err(error @ Error::Refused { status: 500, .. }) if self.has_jwt() => {
                match self.with_token(Token::None).anonymous_or_acls_off().await {
                    Ok(_) => Ok(Identity::Invalid),
                    Err(_) => Err(error),
                }
            }
            Err(error) => Err(error),
        }
    }

    /// A workload identity reads as anonymous whether ACLs are on or off. A list of policies tells
    /// the two apart for any token.
    async fn anonymous_or_acls_off(&self) -> Result<Identity, Error> {
        match self
            .detail::<IgnoredAny>(&format!("/v1/acl/policies?prefix={ABSENT}"))
            .await
        {
            Err(error) if says_acls_are_off(&error) => Ok(Identity::AclsOff),
            Err(error) if !error.is_forbidden() => Err(error),
            _ => Ok(Identity::Anonymous),
        }
    }

    /// The namespaces in which the token has any right.
    pub async fn namespaces(&self) -> Result<Vec<String>, Error> {
        let listed = match self
            .detail::<Option<Vec<Namespace>>>("/v1/namespaces")
            .await
        {
            Err(error) if error.is_forbidden() => Vec::new(),
            listed => listed?.flatten().unwrap_or_default(),
        };
        Ok(listed.into_iter().map(|it| it.name).collect())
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

    /// Whether the token has `host-volume-read` there. The list of host volumes cannot tell,
    /// because Nomad answers it with 200 to any token.
    pub async fn may_read_host_volumes_in(&self, namespace: &str) -> Result<bool, Error> {
        match self.detail::<IgnoredAny>(&no_claims_path(namespace)).await {
            // A Nomad before 1.10 has no such route, and a newer agent of such servers gives a 500.
            Err(Error::Refused {
                status: 404 | 500, ..
            }) => Ok(false),
            Err(error) if error.is_forbidden() => Ok(false),
            answer => answer.map(|listed| listed.is_some()),
        }
    }

    /// Whether every server accepts a policy that names the rights to host volumes.
    pub async fn knows_host_volume_rights(&self) -> Result<bool, Error> {
        match self.detail::<wire::Members>("/v1/agent/members").await {
            Ok(Some(members)) => {
                let cluster = members.to_fact(self.region());
                Ok(!cluster.is_before(HOST_VOLUME_RIGHTS_SINCE))
            }
            Err(error) if !error.is_forbidden() => Err(error),
            // The token may not read the versions. Only a Nomad that has the route can forbid it.
            _ => match self.detail::<IgnoredAny>(&no_claims_path("default")).await {
                Err(error) => Ok(error.is_forbidden()),
                Ok(listed) => Ok(listed.is_some()),
            },
        }
    }

    /// Whether the token has that right. This sends a write, but one that Nomad never carries out.
    pub async fn may_write(&self, right: &WriteRight) -> Result<bool, Error> {
        let (request, rejection) = invalid_write(right);
        match self.write(&request).await {
            Err(error) if error.to_string().contains(rejection) => Ok(true),
            Err(error) if !error.is_forbidden() => Err(error),
            _ => Ok(false),
        }
    }

    /// Whether the token may read that allocation's logs. Nomad checks the right only for an
    /// allocation that exists. It then looks for the node and the task, so an error about those
    /// shows that the check was passed.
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
        let namespace = match kind {
            Kind::Job | Kind::Volume | Kind::HostVolume => Some(namespace),
            Kind::Plugin | Kind::Node | Kind::Allocation => None,
        };
        let absent = Ref::new(kind, namespace, ABSENT);
        match self.detail::<IgnoredAny>(&detail_path(&absent)).await {
            Err(error) if error.is_forbidden() => Ok(false),
            answer => answer.map(|found| found.is_none()),
        }
    }
}

/// Lists none of the namespace's sticky claims.
fn no_claims_path(namespace: &str) -> String {
    format!(
        "/v1/volumes/claims?namespace={}&prefix={ABSENT}",
        escape(namespace)
    )
}

/// A write that needs that right and is invalid, with the words by which Nomad rejects it. Nomad
/// checks the right first, and then rejects the write before it stores anything.
fn invalid_write(right: &WriteRight) -> (Request, &'static str) {
    match right {
        WriteRight::Jobs(namespace) => {
            // An evaluation would not do, because old versions allow that to any reader.
            let path = format!("/v1/job/{ABSENT}/stable?namespace={}", escape(namespace));
            let body = Some(serde_json::json!({"JobID": ABSENT}));
            (Request::put(path, body), "at version 0 not found")
        }
        WriteRight::StickyClaims(namespace) => {
            let call = Call::DropStickyClaim {
                job: Ref::new(Kind::Job, Some(namespace), ABSENT),
                claim: ABSENT.into(),
            };
            (Request::of(&call), "does not exist")
        }
        WriteRight::Nodes => {
            let call = Call::SetEligible {
                node: Ref::node(ABSENT, ""),
                eligible: true,
            };
            (Request::of(&call), "node not found")
        }
        WriteRight::Volumes(namespace) => {
            let path = format!("/v1/volumes?namespace={}", escape(namespace));
            let body = Some(serde_json::json!({"Volumes": [{"Namespace": namespace}]}));
            (Request::put(path, body), "missing volume id")
        }
    }
}
