//! The value of a flag that names a dashboard.

use url::Url;

pub fn web_url(text: &str) -> Result<Url, String> {
    text.parse()
        .ok()
        .filter(|url: &Url| ["http", "https"].contains(&url.scheme()))
        .ok_or("expected a URL such as https://csi.example.com".into())
}
