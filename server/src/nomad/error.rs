use domain::redact;

/// Why a call failed. The text is safe to show.
#[derive(Clone, Debug, thiserror::Error)]
pub enum Error {
    #[error("{0}")]
    Unreachable(String),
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
}

impl Error {
    pub(super) fn refused(status: u16, body: &[u8]) -> Self {
        let body = String::from_utf8_lossy(body);
        let message = if body.trim_start().starts_with('<') { "an HTML page, probably a proxy's" } else { body.trim() };
        Self::Refused { status, message: redact::text(message).chars().take(500).collect() }
    }

    pub fn status(&self) -> Option<u16> {
        if let Self::Refused { status, .. } = self { Some(*status) } else { None }
    }

    /// Over a forwarded call, Nomad can report this as a 500.
    pub fn is_forbidden(&self) -> bool {
        matches!(self, Self::Refused { status, message } if *status == 403 || message.ends_with("Permission denied"))
    }

    /// Whether a write may have been carried out although no answer says so.
    pub fn is_inconclusive(&self) -> bool {
        self.status().is_none_or(|status| (502..=504).contains(&status))
    }

    /// What an operator can do about it.
    pub fn advice(&self) -> &'static str {
        match self {
            _ if self.is_forbidden() => {
                "Set NOMAD_TOKEN to a token that is valid and may read jobs, nodes, plugins and volumes."
            }
            Self::Refused { message, .. } if message.contains("No cluster leader") => {
                "Nomad's servers have no leader. Check `nomad server members`."
            }
            Self::Refused { message, .. } if message.contains("HTTPS") => {
                "This Nomad uses TLS. Start NOMAD_ADDR with https://."
            }
            Self::Refused { status: 429, .. } => "Nomad is limiting connections from this address.",
            Self::Refused { status: 500.., .. } | Self::Timeout | Self::TooLarge(_) => {
                "Check Nomad's servers, and any proxy in front of them."
            }
            _ => "Check that Nomad is running, and that NOMAD_ADDR or --address is its HTTP address.",
        }
    }
}

impl From<reqwest::Error> for Error {
    fn from(error: reqwest::Error) -> Self {
        if error.is_timeout() {
            return Self::Timeout;
        }
        // The outer errors only repeat the URL, which may hold a password.
        let cause = anyhow::Error::from(error.without_url()).root_cause().to_string();
        Self::Unreachable(redact::text(&cause))
    }
}
