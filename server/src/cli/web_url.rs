//! Parses the value of a flag that is a dashboard's URL.

use url::Url;

pub fn web_url(text: &str) -> Result<Url, String> {
    match Url::parse(text) {
        Ok(url) if matches!(url.scheme(), "http" | "https") => Ok(url),
        _ => Err("expected a URL such as https://csi.example.com".into()),
    }
}
