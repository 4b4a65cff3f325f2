//! Who a token is, and what it may do. Policies are never interpreted: Nomad is asked.

use domain::{Kind, Ref};
use serde::Deserialize;
use serde::de::IgnoredAny;

use super::{Client, Error, detail_path};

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

impl Client {
    pub async fn identity(&self) -> Result<Identity, Error> {
        Ok(match self.detail::<Option<SelfToken>>("/v1/acl/token/self").await.map(Option::flatten) {
            Ok(Some(token)) if token.accessor == "acls-disabled" => Identity::AclsOff,
            // So up to 1.10.0.
            Err(Error::Refused { message, .. }) if message.contains("ACL support disabled") => Identity::AclsOff,
            Ok(Some(token)) if token.accessor != "anonymous" => Identity::Token {
                is_management: token.kind == "management",
                name: token.name,
                accessor: token.accessor,
            },
            Ok(_) => Identity::Nameless,
            // So on 1.3, with ACLs on and no token.
            Err(Error::Refused { message, .. }) if message.contains("missing secret id") => Identity::Nameless,
            Err(error) if error.is_forbidden() => Identity::Invalid,
            Err(error) => return Err(error),
        })
    }

    /// Whether the token may read jobs there, and whether it may read volumes.
    pub async fn may_read_in(&self, namespace: &str) -> Result<(bool, bool), Error> {
        futures::try_join!(self.may_read(Kind::Job, namespace), self.may_read(Kind::Volume, namespace))
    }

    /// Whether the token may read objects of that kind. `namespace` matters for jobs and volumes.
    pub async fn may_read(&self, kind: Kind, namespace: &str) -> Result<bool, Error> {
        let absent = Ref::new(kind, matches!(kind, Kind::Job | Kind::Volume).then_some(namespace), ABSENT);
        match self.detail::<IgnoredAny>(&detail_path(&absent)).await {
            Err(error) if error.is_forbidden() => Ok(false),
            answer => answer.map(|found| found.is_none()),
        }
    }
}
