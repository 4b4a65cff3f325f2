//! The flags for TLS to Nomad, and how they configure the HTTP client.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::{Context, bail, ensure};
use reqwest::dns::{Addrs, Name, Resolve, Resolving};
use reqwest::header::{HOST, HeaderMap};
use reqwest::{Certificate, ClientBuilder, Identity};
use url::{Position, Url};

use super::environment::variable;

#[derive(Clone, Debug, clap::Args)]
pub struct Tls {
    /// The CA certificate of Nomad's, as PEM [default: NOMAD_CACERT]
    #[arg(long, env = "CSIWATCH_CA_CERT", value_name = "FILE")]
    ca_cert: Option<PathBuf>,
    /// A folder of CA certificates [default: NOMAD_CAPATH]
    #[arg(long, env = "CSIWATCH_CA_PATH", value_name = "FOLDER")]
    ca_path: Option<PathBuf>,
    /// The certificate for mutual TLS, as PEM [default: NOMAD_CLIENT_CERT]
    #[arg(long, env = "CSIWATCH_CLIENT_CERT", value_name = "FILE")]
    client_cert: Option<PathBuf>,
    /// Its private key, as PEM [default: NOMAD_CLIENT_KEY]
    #[arg(long, env = "CSIWATCH_CLIENT_KEY", value_name = "FILE")]
    client_key: Option<PathBuf>,
    /// The name to expect in Nomad's certificate [default: NOMAD_TLS_SERVER_NAME]
    #[arg(long, env = "CSIWATCH_TLS_SERVER_NAME", value_name = "NAME")]
    tls_server_name: Option<String>,
    /// Accept any certificate [default: NOMAD_SKIP_VERIFY]
    #[arg(long, env = "CSIWATCH_TLS_SKIP_VERIFY", value_parser = clap::builder::BoolishValueParser::new())]
    tls_skip_verify: bool,
}

impl Tls {
    /// `None` when no CA is given. A file goes before a folder.
    fn ca_files(&self) -> anyhow::Result<Option<Vec<PathBuf>>> {
        if let Some(file) = self.ca_cert.clone().or(variable("NOMAD_CACERT")) {
            return Ok(Some(vec![file]));
        }
        let Some(folder) = self.ca_path.clone().or(variable("NOMAD_CAPATH")) else {
            return Ok(None);
        };
        let entries = folder
            .read_dir()
            .with_context(|| format!("cannot read the CA folder {}", folder.display()))?;
        let paths = entries.flatten().map(|entry| entry.path());
        Ok(Some(paths.filter(|path| path.is_file()).collect()))
    }

    /// Whether a CA is given, so that an address without a scheme means https.
    pub fn is_configured(&self) -> bool {
        !matches!(self.ca_files(), Ok(None))
    }

    /// With a TLS server name, this also changes the host of `url`.
    pub fn configure(
        &self,
        mut http: ClientBuilder,
        url: &mut Url,
    ) -> anyhow::Result<ClientBuilder> {
        if url.scheme() != "https" {
            // Otherwise a machine without a certificate store could not even speak plain HTTP.
            return Ok(http.tls_certs_only([]));
        }
        if let Some(files) = self.ca_files()? {
            http = http.tls_certs_only(ca_certificates(&files)?);
        }
        if let Some(identity) = self.client_identity()? {
            http = http.identity(identity);
        }
        if let Some(name) = self
            .tls_server_name
            .clone()
            .or(variable("NOMAD_TLS_SERVER_NAME"))
        {
            http = expect_server_name(http, url, &name)?;
        }
        Ok(http.tls_danger_accept_invalid_certs(skip_verify_variable()? || self.tls_skip_verify))
    }

    fn client_identity(&self) -> anyhow::Result<Option<Identity>> {
        let certificate = self.client_cert.clone().or(variable("NOMAD_CLIENT_CERT"));
        let key = self.client_key.clone().or(variable("NOMAD_CLIENT_KEY"));
        let (certificate, key) = match (certificate, key) {
            (Some(certificate), Some(key)) => (certificate, key),
            (None, None) => return Ok(None),
            _ => bail!("mutual TLS needs both a client certificate and its key"),
        };
        let both = [pem(&certificate)?, b"\n".to_vec(), pem(&key)?].concat();
        let identity = Identity::from_pem(&both).with_context(|| {
            format!(
                "{} and {} must hold a certificate and an unencrypted key, as PEM",
                certificate.display(),
                key.display()
            )
        })?;
        Ok(Some(identity))
    }
}

fn ca_certificates(files: &[PathBuf]) -> anyhow::Result<Vec<Certificate>> {
    let mut certificates = Vec::new();
    for file in files {
        let bundle = Certificate::from_pem_bundle(&pem(file)?)
            .with_context(|| format!("{} is not valid PEM", file.display()))?;
        certificates.extend(bundle);
    }
    ensure!(
        !certificates.is_empty(),
        "there is no PEM certificate in the CA file or folder: {files:?}"
    );
    Ok(certificates)
}

/// reqwest checks a certificate against the URL's host. So the server name becomes the URL's host, and is resolved to the real one.
fn expect_server_name(
    http: ClientBuilder,
    url: &mut Url,
    name: &str,
) -> anyhow::Result<ClientBuilder> {
    let host_header = url[Position::BeforeHost..Position::AfterPort].parse()?;
    let real_host = RealHost(
        url.host_str()
            .unwrap_or_default()
            .trim_matches(['[', ']'])
            .into(),
    );
    url.set_host(Some(name.trim()))
        .with_context(|| format!("the TLS server name {name:?} is not a host name"))?;
    Ok(http
        .default_headers(HeaderMap::from_iter([(HOST, host_header)]))
        .dns_resolver(Arc::new(real_host))
        .no_proxy())
}

fn skip_verify_variable() -> anyhow::Result<bool> {
    let Some(value) = variable::<String>("NOMAD_SKIP_VERIFY") else {
        return Ok(false);
    };
    match &*value.trim().to_lowercase() {
        "1" | "t" | "true" => Ok(true),
        "0" | "f" | "false" => Ok(false),
        other => bail!("NOMAD_SKIP_VERIFY must be true or false, not {other:?}"),
    }
}

fn pem(file: &Path) -> anyhow::Result<Vec<u8>> {
    let text = std::fs::read_to_string(file)
        .with_context(|| format!("cannot read {} as PEM text", file.display()))?;
    Ok(text.trim_start_matches('\u{feff}').into())
}

/// Resolves every name to this host.
struct RealHost(String);

impl Resolve for RealHost {
    fn resolve(&self, _: Name) -> Resolving {
        let host = self.0.clone();
        Box::pin(async move { Ok(Box::new(tokio::net::lookup_host((host, 0)).await?) as Addrs) })
    }
}
