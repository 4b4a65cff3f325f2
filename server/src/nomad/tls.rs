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
    fn ca_files(&self) -> anyhow::Result<Option<Vec<PathBuf>>> {
        let file = self.ca_cert.clone().or(variable("NOMAD_CACERT"));
        let Some(folder) = self
            .ca_path
            .clone()
            .or(variable("NOMAD_CAPATH"))
            .filter(|_| file.is_none())
        else {
            return Ok(file.map(|file| vec![file]));
        };
        let entries = folder
            .read_dir()
            .with_context(|| format!("cannot read the CA folder {}", folder.display()))?;
        Ok(Some(
            entries
                .flatten()
                .map(|entry| entry.path())
                .filter(|path| path.is_file())
                .collect(),
        ))
    }

    /// Whether an address without a scheme means https.
    pub fn is_configured(&self) -> bool {
        !matches!(self.ca_files(), Ok(None))
    }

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
            let bundles = files.iter().map(|file| {
                Certificate::from_pem_bundle(&pem(file)?)
                    .with_context(|| format!("{} is not valid PEM", file.display()))
            });
            let certificates = bundles.collect::<anyhow::Result<Vec<_>>>()?.concat();
            ensure!(
                !certificates.is_empty(),
                "there is no PEM certificate in the CA file or folder: {files:?}"
            );
            http = http.tls_certs_only(certificates);
        }
        match (
            self.client_cert.clone().or(variable("NOMAD_CLIENT_CERT")),
            self.client_key.clone().or(variable("NOMAD_CLIENT_KEY")),
        ) {
            (Some(certificate), Some(key)) => {
                let identity =
                    Identity::from_pem(&[pem(&certificate)?, b"\n".to_vec(), pem(&key)?].concat());
                let context = || {
                    format!(
                        "{} and {} must hold a certificate and an unencrypted key, as PEM",
                        certificate.display(),
                        key.display()
                    )
                };
                http = http.identity(identity.with_context(context)?);
            }
            (None, None) => {}
            _ => bail!("mutual TLS needs both a client certificate and its key"),
        }
        if let Some(name) = self
            .tls_server_name
            .clone()
            .or(variable("NOMAD_TLS_SERVER_NAME"))
        {
            // The certificate is checked against the URL's host. So that becomes the name, and resolves to the real host.
            let headers = HeaderMap::from_iter([(
                HOST,
                url[Position::BeforeHost..Position::AfterPort].parse()?,
            )]);
            let real_host = RealHost(
                url.host_str()
                    .unwrap_or_default()
                    .trim_matches(['[', ']'])
                    .into(),
            );
            url.set_host(Some(name.trim()))
                .with_context(|| format!("the TLS server name {name:?} is not a host name"))?;
            http = http
                .default_headers(headers)
                .dns_resolver(Arc::new(real_host))
                .no_proxy();
        }
        let skip = match variable::<String>("NOMAD_SKIP_VERIFY")
            .map(|value| value.trim().to_lowercase())
            .as_deref()
        {
            Some("1" | "t" | "true") => true,
            Some("0" | "f" | "false") | None => false,
            Some(other) => bail!("NOMAD_SKIP_VERIFY must be true or false, not {other:?}"),
        };
        Ok(http.tls_danger_accept_invalid_certs(skip || self.tls_skip_verify))
    }
}

fn pem(file: &Path) -> anyhow::Result<Vec<u8>> {
    let text = std::fs::read_to_string(file)
        .with_context(|| format!("cannot read {} as PEM text", file.display()))?;
    Ok(text.trim_start_matches('\u{feff}').into())
}

struct RealHost(String);

impl Resolve for RealHost {
    fn resolve(&self, _: Name) -> Resolving {
        let host = self.0.clone();
        Box::pin(async move { Ok(Box::new(tokio::net::lookup_host((host, 0)).await?) as Addrs) })
    }
}
