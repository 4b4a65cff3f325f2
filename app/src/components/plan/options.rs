//! The form in the plan dialog that changes an action's options, and makes a new plan with them.

use domain::Action;
use domain::plans::Plan;
use leptos::prelude::*;

use crate::components::button::HiddenIntent;
use crate::frame::href;

struct Field {
    /// The option's name in a request for a plan.
    name: &'static str,
    label: &'static str,
    example: &'static str,
    /// A browser refuses other text. The server checks it again.
    pattern: Option<&'static str>,
}

fn fields(action: Action) -> &'static [Field] {
    match action {
        Action::GrowVolume => &[Field {
            name: "size",
            label: "New size",
            example: "such as 200GiB or +20%",
            pattern: Some(r"\+?[0-9]+(\.[0-9]+)? ?(%|[KMGTPkmgtp][Ii]?[Bb]?|[Bb])?"),
        }],
        Action::SnapshotVolume => &[
            Field {
                name: "keep",
                label: "Keep (optional)",
                example: "how many",
                pattern: Some("[1-9][0-9]{0,5}"),
            },
            Field {
                name: "every",
                label: "Every (optional)",
                example: "such as 24h",
                pattern: Some("0|([0-9]+ ?[a-z]+ ?)+"),
            },
        ],
        Action::RestoreSnapshot => &[Field {
            name: "to",
            label: "New volume",
            example: "its ID",
            pattern: Some(r"[A-Za-z0-9][A-Za-z0-9_.\[\]\-]{0,99}"),
        }],
        _ => &[],
    }
}

#[component]
pub fn Options<'a>(plan: &'a Plan) -> AnyView {
    let fields = fields(plan.action);
    if fields.is_empty() {
        return ().into_any();
    }
    let mut options = plan.options.clone();
    let mut inputs = Vec::new();
    for field in fields {
        let value = options.remove(field.name).unwrap_or_default();
        inputs.push(view! {
            <label class="field">
                <span>{field.label}</span>
                <input name=field.name value=value placeholder=field.example pattern=field.pattern autocomplete="off" spellcheck="false" />
            </label>
        });
    }
    view! {
        <form id="options" class="flex flex-wrap items-end gap-2.5" method="post" action=href("/plans") data-keep>
            <HiddenIntent action=plan.action target=&plan.target options />
            {inputs}
            <button class="button">"Update plan"</button>
        </form>
    }
    .into_any()
}
