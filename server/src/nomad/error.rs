//! Why a call to Nomad failed, and what an operator can do about it.

use domain::redact;

/// Why a call failed. The text is safe to show.
#[derive(Clone, Debug, thiserror::Error)]
pub enum Error {
    #[error("{0}")]
    Unreachable(String),
    /// Nomad took the connection, and closed it before an answer could be read.
    #[error("{cause}")]
    HungUp { cause: String, is_tls: bool },
    #[error("no answer came in time")]
    Timeout,
    #[error("Nomad answered {status}: {message}")]
    Refused { status: u16, message: String },
    #[error("the answer is not from Nomad's API: {0}")]
    Garbled(String),
    #[error("the answer is larger than the limit of {0} MB")]
    TooLarge(usize),
    #[error("Nomad's API cannot address it, because of the / in its ID")]
    Unaddressable,
    #[error("its index went backwards, as after a restore")]
    Rewound,
    #[error("csiwatch's token lacks {0}")]
    Lacks(&'static str),
    #[error("{0}")]
    Token(&'static str),
    #[error("the data folder, which has what goes with Nomad's facts, cannot be read: {0}")]
    Folder(String),
}

impl Error {
    pub(super) fn refused(status: u16, body: &[u8]) -> Self {
        let body = String::from_utf8_lossy(body);
        let message = if body.trim_start().starts_with('<') {
            "an HTML page, probably a proxy's"
        } else {
            body.trim()
        };
        Self::Refused {
            status,
            message: redact::text(message).chars().take(500).collect(),
        }
    }

    pub fn status(&self) -> Option<u16> {
        if let Self::Refused { status, .. } = self {
            Some(*status)
        } else {
            None
        }
    }

    /// Whether the token was refused. For a call that one server forwarded to another, Nomad can
    /// report that as a 500.
    pub fn is_forbidden(&self) -> bool {
        let Self::Refused { status, message } = self else {
            return false;
        };
        let refusals = [
            "Permission denied",
            "ACL token not found",
            "ACL token expired",
        ];
        *status == 403 || refusals.iter().any(|it| message.ends_with(it))
    }

    /// Whether a write may have been carried out although no answer says so. During an election,
    /// Nomad can answer 500 to a write that the next leader commits.
    pub fn is_inconclusive(&self) -> bool {
        self.status().is_none_or(|status| status >= 500) && !self.is_forbidden()
    }

    /// Whether Nomad may still be at work on the call, because the connection or a proxy gave up.
    pub fn is_unanswered(&self) -> bool {
        matches!(self.status(), None | Some(502..))
    }

    /// Whether the message is Nomad's own for an object that does not exist.
    pub(super) fn is_nomads_not_found(&self) -> bool {
        let Self::Refused { message, .. } = self else {
            return false;
        };
        message
            .strip_suffix(" not found")
            .is_some_and(|it| ["alloc", "job", "node", "plugin", "volume"].contains(&it))
    }

    /// Whether another agent of the same cluster might answer better. An agent that has just
    /// started does not know any token yet.
    pub(super) fn may_be_this_agents_fault(&self) -> bool {
        let knows_no_token = matches!(self, Self::Refused { message, .. } if message.ends_with("ACL token not found"));
        self.is_inconclusive() || matches!(self.status(), Some(404 | 429)) || knows_no_token
    }

    /// What an operator can do about it.
    pub fn advice(&self) -> &'static str {
        match self {
            Self::Token(_) => {
                "Set NOMAD_TOKEN or --token-file to a token with the policy that `csiwatch policy` prints."
            }
            Self::Folder(_) => "Check the data folder's disk and permissions.",
            Self::Rewound => "Everything is read again.",
            Self::TooLarge(_) => "If Nomad's lists really are that large, raise --reply-limit.",
            Self::Refused { status: 401, .. } => {
                "A proxy wants a password. Set NOMAD_HTTP_AUTH to user:password."
            }
            Self::Refused { message, .. } if message.contains("No path to region") => {
                "Nomad has no such region. Check --region and NOMAD_REGION."
            }
            Self::Unreachable(cause)
                if cause.contains("UnknownIssuer") || cause.contains("BadSignature") =>
            {
                "Nomad's certificate is not signed by the CA given. Check NOMAD_CACERT or --ca-cert."
            }
            Self::Unreachable(cause) if cause.contains("not valid for name") => {
                "Give a name that the certificate has, with --tls-server-name."
            }
            Self::Unreachable(cause) if cause.contains("fatal alert") => {
                "Nomad wants a client certificate that its CA signed. Set NOMAD_CLIENT_CERT and NOMAD_CLIENT_KEY."
            }
            // With TLS 1.3 the refusal of a client follows the handshake, and its alert can be lost
            // with the connection.
            Self::HungUp { is_tls: true, .. } => {
                "Nomad hung up. It does so past 100 connections from one address (limits.http_max_conns_per_client), and when it \
                 wants a client certificate, for which set NOMAD_CLIENT_CERT and NOMAD_CLIENT_KEY."
            }
            Self::HungUp { .. } => {
                "Nomad hung up. It does so when it stops, and past 100 connections from one address (limits.http_max_conns_per_client)."
            }
            Self::Unreachable(cause) if cause.contains("corrupt message") => {
                "This Nomad does not use TLS. Start NOMAD_ADDR with http://."
            }
            Self::Refused { message, .. } if message.contains("No cluster leader") => {
                "Nomad's servers have no leader. Check `nomad server members`."
            }
            Self::Refused { message, .. } if message.contains("HTTPS") => {
                "This Nomad uses TLS. Start NOMAD_ADDR with https://."
            }
            Self::Refused { status: 429, .. } => {
                "Nomad takes 100 connections from one address. Close some, or raise limits.http_max_conns_per_client."
            }
            Self::Refused { status: 500.., .. } | Self::Timeout => {
                "Check Nomad's servers, and any proxy in front of them."
            }
            _ => {
                "Check that Nomad is running, and that NOMAD_ADDR or --address is its HTTP address."
            }
        }
    }
}

impl From<reqwest::Error> for Error {
    fn from(error: reqwest::Error) -> Self {
        if error.is_timeout() {
            return Self::Timeout;
        }
        // The outer errors only repeat the URL, which may hold a password.
        let is_tls = error.url().is_some_and(|url| url.scheme() == "https");
        let cause = redact::text(
            &anyhow::Error::from(error.without_url())
                .root_cause()
                .to_string(),
        );
        let hang_ups = [
            "was not ready",
            "Broken pipe",
            "Connection reset",
            "connection closed",
            "unexpected message",
        ];
        if hang_ups.iter().any(|it| cause.contains(it)) {
            Self::HungUp { cause, is_tls }
        } else {
            Self::Unreachable(cause)
        }
    }
}
