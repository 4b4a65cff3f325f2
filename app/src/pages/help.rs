//! The manual's page on findings, served from the binary so that it is there when the network is not.

use leptos::prelude::*;
use pulldown_cmark::{Event, Options, Parser, Tag, html};

use super::Page;

const FINDINGS: &str = include_str!("../../../docs/findings.md");

pub fn findings() -> Page {
    Page::new(
        "What findings mean",
        "/findings",
        view! { <article class="card prose" inner_html=to_html(FINDINGS)></article> },
    )
}

/// Gives each heading its text as an ID, as code hosts do, so that a finding can link to its entry in both.
fn to_html(markdown: &str) -> String {
    let mut events: Vec<_> = Parser::new_ext(markdown, Options::ENABLE_TABLES).collect();
    for position in 1..events.len() {
        if let [Event::Start(Tag::Heading { id, .. }), Event::Text(text)] = &mut events[position - 1..=position] {
            *id = Some(text.to_lowercase().replace(' ', "-").into());
        }
    }
    let mut rendered = String::new();
    html::push_html(&mut rendered, events.into_iter());
    rendered
}

#[cfg(test)]
mod tests {
    use domain::finding::Code;
    use strum::IntoEnumIterator;

    #[test]
    fn every_code_has_an_entry_and_every_entry_a_code() {
        let html = super::to_html(super::FINDINGS);
        for code in Code::iter() {
            assert!(html.contains(&format!(r#"<h3 id="{code}">"#)), "{code}");
        }
        assert_eq!(html.matches("<h3").count(), Code::iter().count());
    }
}
