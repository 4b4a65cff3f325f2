//! The columns for findings.

use domain::diagnosis::{Finding, causes};
use domain::{HasPage, Tone};
use leptos::prelude::*;

use crate::components::badge::{Badge, SeverityBadge};
use crate::components::table::{Column, Tabular, column};
use crate::components::text::{Ago, Muted, Prose};
use crate::frame::{frame, href};

impl Tabular for Finding {
    fn columns() -> Vec<Column<Self>> {
        vec![
            column("Severity", severity_or_muted).sorted_by("health"),
            column("Finding", code_link).sorted_by("code").wide_only(),
            column("What is wrong", summary),
            column("Caused by", root_cause).wide_only(),
            column("Since", |it: &Self| view! { <Ago at=it.since /> })
                .sorted_by("since")
                .wide_only(),
        ]
    }

    fn key(&self) -> String {
        self.id.to_string()
    }
}

fn severity_or_muted(finding: &Finding) -> AnyView {
    match finding.muted {
        Some(_) => view! { <Badge tone=Tone::Neutral word="muted" /> }.into_any(),
        None => view! { <SeverityBadge severity=finding.severity /> }.into_any(),
    }
}

fn code_link(finding: &Finding) -> AnyView {
    view! { <a class="code" href=href(finding.path())>{finding.code.to_string()}</a> }.into_any()
}

fn summary(finding: &Finding) -> AnyView {
    view! { <Prose of=&finding.summary />" "<a class="narrow" href=href(finding.path())>"Details"</a> }.into_any()
}

fn root_cause(finding: &Finding) -> AnyView {
    let view = &frame().view;
    let root = causes::root_of(&view.findings, finding);
    if root.id == finding.id {
        view! { <Muted>"root cause"</Muted> }.into_any()
    } else {
        code_link(root)
    }
}
