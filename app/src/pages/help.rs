//! The manual's pages on findings and on the probe, served from the binary so that they are there when the network is not.

use leptos::prelude::*;
use pulldown_cmark::{CodeBlockKind, Event, Options, Parser, Tag, html};

use crate::page::Page;

const FINDINGS: &str = include_str!("../../../docs/findings.md");

const PROBE: &str = include_str!("../../../docs/probe.md");

pub fn probe() -> Page {
    Page::new(
        "The probe",
        "/nodes",
        view! { <article class="card prose" inner_html=to_html(PROBE)></article> },
    )
}

pub fn findings() -> Page {
    Page::new(
        "What findings mean",
        "/findings",
        view! { <article class="card prose" inner_html=to_html(FINDINGS)></article> },
    )
}

/// Gives each heading its text as an ID, as code hosts do, so that a finding can link to its entry in both.
fn to_html(markdown: &str) -> String {
    // There is no syntax highlighting, so a code block's language would only add an unused class.
    let without_language = |event| match event {
        Event::Start(Tag::CodeBlock(_)) => Event::Start(Tag::CodeBlock(CodeBlockKind::Indented)),
        other => other,
    };
    let mut events: Vec<_> = Parser::new_ext(markdown, Options::ENABLE_TABLES)
        .map(without_language)
        .collect();
    for position in 1..events.len() {
        if let [Event::Start(Tag::Heading { id, .. }), Event::Text(text)] =
            &mut events[position - 1..=position]
        {
            *id = Some(text.to_lowercase().replace(' ', "-").into());
        }
    }
    let mut rendered = String::new();
    html::push_html(&mut rendered, events.into_iter());
    rendered
}

#[cfg(test)]
mod tests {
    use domain::Code;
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
