use domain::diagnosis::{Finding, causes};
use domain::{HasPage, Tone};
use leptos::prelude::*;

use crate::components::badge::{Badge, SeverityBadge};
use crate::components::table::{Column, Tabular, column};
use crate::components::text::{Ago, Prose, or_muted};
use crate::frame::{frame, href};

impl Tabular for Finding {
    fn columns() -> Vec<Column<Self>> {
        let severity = |it: &Self| match it.muted {
            Some(_) => view! { <Badge tone=Tone::Neutral word="muted" /> }.into_any(),
            None => view! { <SeverityBadge severity=it.severity /> }.into_any(),
        };
        let summary = |it: &Self| view! { <Prose of=&it.summary />" "<a class="narrow" href=href(it.path())>"Details"</a> };
        let cause = |it: &Self| {
            let view = &frame().view;
            let root = causes::root_of(&view.findings, it);
            or_muted((root.id != it.id).then(|| code(root)), "root cause")
        };
        vec![
            column("Severity", severity).sorts("health"),
            column("Finding", code).sorts("code").wide_only(),
            column("What is wrong", summary),
            column("Caused by", cause).wide_only(),
            column("Since", |it: &Self| view! { <Ago at=it.since /> })
                .sorts("since")
                .wide_only(),
        ]
    }

    fn key(&self) -> String {
        self.id.to_string()
    }
}

fn code(finding: &Finding) -> AnyView {
    view! { <a class="code" href=href(finding.path())>{finding.code.to_string()}</a> }.into_any()
}
