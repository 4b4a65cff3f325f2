//! Every route. The router and the OpenAPI document are both made from this one list.

use std::sync::Arc;

use axum::handler::Handler;
use domain::alerts::{Incident, Remark};
use domain::diagnosis::Finding;
use domain::plans::Run;
use domain::state::{AllocationReport, JobReport, NodeReport, PluginReport, VolumeReport};
use domain::survey::{IoPoint, Point};
use domain::view::{Departed, Doubt, Entry, Hits, ListedMute};
use domain::{Kind, history};
use strum::IntoEnumIterator;

use super::handlers::{
    alerts, api, check, details, events, incidents, logs, metrics, mutes, pages, plans, probes,
    sign_in, status,
};
use super::route::Route;
use super::site::Site;
use super::{assets, openapi};
use crate::terminal::Printout;

const DISK: &str = "Of the disks that the volume's ID has named, the one with this external ID. By default the latest.";

pub fn all() -> Vec<Route> {
    let objects = Kind::iter().flat_map(|kind| match kind {
        Kind::Plugin => of_objects::<PluginReport>(kind),
        Kind::Volume => of_objects::<VolumeReport>(kind),
        Kind::Job => of_objects::<JobReport>(kind),
        Kind::Allocation => of_objects::<AllocationReport>(kind),
        Kind::Node => of_objects::<NodeReport>(kind),
    });
    of_api()
        .into_iter()
        .chain(objects)
        .chain(for_other_systems())
        .chain(of_dashboard())
        .collect()
}

fn of_api() -> Vec<Route> {
    vec![
        Route::get(
            "/api/v1/summary",
            api::summary,
            "The verdict, counts, and how fresh they are",
        )
        .json::<api::Overall>(),
        Route::get(
            "/api/v1/check",
            check::answer,
            "What `csiwatch check --server` prints",
        )
        .parameter("plugin", "Only this plugin")
        .parameter("namespace", "Only this namespace")
        .parameter("node", "Only this node")
        .parameter(
            "grace",
            "Another grace period than the dashboard's, such as `0s`",
        )
        .parameter("json", "`true` for what `--json` prints")
        .json::<Printout>(),
        Route::get(
            "/api/v1/events",
            events::stream,
            "A `revision` event at each change, and every five seconds",
        )
        .gives("text/event-stream"),
        Route::get(
            "/api/v1/search",
            api::search,
            "Any object, by its name or the start of its ID",
        )
        .parameter("q", "A name, or at least four characters of an ID")
        .json::<Hits>(),
        Route::get("/api/v1/findings", api::findings, "Findings")
            .with_filters()
            .list::<Finding>(),
        Route::get("/api/v1/findings/{*id}", details::finding, "One finding").bounded::<Finding>(),
        Route::get(
            "/api/v1/incidents",
            incidents::list,
            "Incidents, open ones first",
        )
        .list::<Incident>(),
        Route::get("/api/v1/incidents/{id}", incidents::read, "One incident")
            .json::<incidents::IncidentRecord>(),
        Route::get(
            "/api/v1/incidents/{id}/markdown",
            incidents::export,
            "An incident as Markdown",
        )
        .gives("text/markdown"),
        Route::post(
            "/api/v1/incidents/{id}/notes",
            incidents::add_note,
            "Add a note to an incident",
        )
        .takes::<incidents::NoteRequest>()
        .status(201)
        .json::<Remark>(),
        Route::post(
            "/api/v1/webhook/test",
            alerts::test,
            "Send a test alert, and clear it",
        )
        .status(204)
        .gives("*/*"),
        Route::get("/api/v1/mutes", mutes::list, "The mutes that hold").items::<ListedMute>(),
        Route::post("/api/v1/mutes", mutes::create, "Mute a finding")
            .takes::<mutes::MuteRequest>()
            .json::<Run>(),
        Route::delete(
            "/api/v1/mutes/{*id}",
            mutes::lift,
            "Lift the mute of the finding with that ID",
        )
        .json::<Run>(),
        Route::get("/api/v1/audit", api::audit, "The audit log, newest first").list::<Run>(),
        Route::get(
            "/api/v1/audit/{id}",
            plans::read,
            "One entry of the audit log",
        )
        .json::<plans::PlanState>(),
        Route::post("/api/v1/plans", plans::create, "Plan an action")
            .takes::<plans::PlanRequest>()
            .json::<plans::PlanState>(),
        Route::get(
            "/api/v1/plans/{id}",
            plans::read,
            "A plan, and what became of it",
        )
        .json::<plans::PlanState>(),
        Route::post("/api/v1/plans/{id}/apply", plans::apply, "Apply a plan")
            .takes::<plans::ApplyRequest>()
            .status(202)
            .json::<plans::PlanState>(),
        Route::post(
            "/api/v1/plans/{id}/cancel",
            plans::cancel,
            "Cancel a running action",
        )
        .takes::<plans::Signed>()
        .status(202)
        .json::<plans::PlanState>(),
        Route::post(
            "/api/v1/plans/{id}/dismiss",
            plans::dismiss,
            "Dismiss an interrupted action",
        )
        .takes::<plans::Signed>()
        .json::<plans::PlanState>(),
        of_a_log("/api/v1/logs/allocations/{id}", logs::json).json::<logs::LogTail>(),
        Route::get(
            "/api/v1/usage/volumes/{namespace}/{*id}",
            api::usage,
            "A volume's use over time, oldest first",
        )
        .items::<Point>(),
        Route::get(
            "/api/v1/io/volumes/{namespace}/{*id}",
            api::io,
            "A volume's I/O over the last day, oldest first",
        )
        .items::<IoPoint>(),
        Route::get(
            "/api/v1/writers-in-doubt",
            api::doubts,
            "The writers that nobody saw stop, by node",
        )
        .list::<Doubt>(),
        Route::get(
            "/api/v1/saved/volumes",
            api::departed,
            "The volumes that have left Nomad, newest first",
        )
        .list::<Departed>(),
        Route::get(
            "/api/v1/saved/volumes/{namespace}/{*id}",
            api::saved_volume,
            "The spec of a volume that has left Nomad, as HCL",
        )
        .parameter("disk", DISK)
        .gives("text/plain"),
        Route::get(
            "/api/v1/snapshot",
            api::snapshot,
            "The facts as a file that `--from` opens",
        )
        .gives("application/json"),
        Route::get("/api/v1/openapi.json", openapi::serve, "This document")
            .public()
            .gives("application/json"),
    ]
}

fn of_objects<T: utoipa::ToSchema>(kind: Kind) -> Vec<Route> {
    let (list, scope) = (
        format!("/{kind}s"),
        if matches!(kind, Kind::Volume | Kind::Job) {
            "/{namespace}"
        } else {
            ""
        },
    );
    let detail = format!("{list}{scope}/{{*id}}");
    let (all, one, past) = (
        format!("All {kind}s, worst first"),
        format!("One {kind}"),
        format!("A {kind}'s timeline"),
    );
    let mut routes = vec![
        Route::get(
            &list,
            move |viewer, head| pages::list(kind, viewer, head),
            &all,
        )
        .with_filters()
        .list_page(),
        Route::get(
            &detail,
            move |viewer, path, head| pages::detail(kind, viewer, path, head),
            &one,
        )
        .page(),
        Route::get(
            &format!("/api/v1{list}"),
            move |viewer, uri| api::list(kind, viewer, uri),
            &all,
        )
        .with_filters()
        .list::<T>(),
        Route::get(
            &format!("/api/v1{detail}"),
            move |viewer, path, bound| details::object(kind, viewer, path, bound),
            &one,
        )
        .detail::<T>(),
    ];
    if kind == Kind::Volume {
        routes = routes
            .into_iter()
            .map(|route| {
                if route.path.ends_with('s') {
                    route.with_inventory_parameters()
                } else {
                    route
                }
            })
            .collect();
    }
    if history::KINDS.contains(&kind) {
        let (page, json) = (
            format!("/history{detail}"),
            format!("/api/v1/history{detail}"),
        );
        let json = Route::get(
            &json,
            move |viewer, path, uri| api::history(kind, viewer, path, uri),
            &past,
        )
        .list::<Entry>();
        routes.extend([
            Route::get(
                &page,
                move |viewer, path, head| pages::history(kind, viewer, path, head),
                &past,
            )
            .list_page(),
            if kind == Kind::Volume {
                json.parameter("disk", DISK)
            } else {
                json
            },
        ]);
    }
    routes
}

fn of_a_log<T: 'static>(path: &str, handler: impl Handler<T, Arc<Site>>) -> Route {
    Route::get(path, handler, "The end of a plugin's log")
        .parameter("stream", "`stderr`, which is the default, or `stdout`")
        .parameter("task", "By default the one in trouble")
}

fn for_other_systems() -> Vec<Route> {
    vec![
        Route::get(
            "/status",
            status::page,
            "A status page for another site to frame",
        )
        .parameter("plugin", "Only this plugin. May be repeated.")
        .parameter("theme", "`light`, `dark` or `system`")
        .public()
        .page(),
        Route::get(
            "/badge/{*file}",
            status::badge,
            "A plugin's badge. The file is its ID and `.svg`.",
        )
        .public()
        .gives("image/svg+xml"),
        Route::post(
            crate::probe::PATH,
            probes::receive,
            "Where `csiwatch probe` reports",
        )
        .public()
        .status(204)
        .gives("*/*"),
        Route::get("/metrics", metrics::serve, "Metrics for Prometheus").gives("text/plain"),
        Route::get("/healthz", async || "ok\n", "Whether the process serves")
            .public()
            .gives("text/plain"),
    ]
}

fn of_dashboard() -> Vec<Route> {
    vec![
        Route::get(
            "/",
            pages::overview,
            "Who is hurt, the problems, and the map",
        )
        .page(),
        Route::get("/search", pages::search, "Search results")
            .parameter("q", "A name, or the start of an ID")
            .page(),
        Route::get("/findings", pages::findings, "Findings")
            .with_filters()
            .list_page(),
        Route::get("/findings/{*id}", pages::finding, "One finding").page(),
        Route::get("/incidents", incidents::list_page, "Incidents").list_page(),
        Route::get("/incidents/{id}", incidents::page, "One incident").page(),
        Route::post(
            "/incidents/{id}/notes",
            incidents::add_note_by_form,
            "Add a note from an incident's page",
        )
        .redirects(),
        Route::get("/alerts", alerts::page, "The webhook and the mutes").page(),
        Route::post(
            "/alerts/test",
            alerts::test_by_form,
            "Send a test alert from that page",
        )
        .redirects(),
        Route::get(
            "/saved/volumes",
            pages::departed,
            "The volumes that have left Nomad",
        )
        .list_page(),
        Route::get(
            "/writers-in-doubt",
            pages::doubts,
            "The writers that nobody saw stop",
        )
        .list_page(),
        Route::get("/audit", pages::audit, "The audit log").list_page(),
        Route::get(
            "/embed",
            pages::embed,
            "Previews of the status page and the badges, with snippets",
        )
        .page(),
        Route::get(
            "/help/findings",
            pages::help,
            "What each finding code means",
        )
        .page(),
        Route::get(
            "/help/probe",
            pages::probe_help,
            "How to have mounts checked",
        )
        .page(),
        Route::get("/sign-in", sign_in::by_link, "Sign in by the start-up link")
            .public()
            .redirects(),
        Route::post("/sign-in", sign_in::by_token, "Sign in with a Nomad token")
            .public()
            .redirects(),
        Route::get(
            "/sign-in/oidc",
            sign_in::to_provider,
            "Begin to sign in with an auth method",
        )
        .parameter("method", "Its name")
        .parameter("next", "The route to go to afterwards")
        .public()
        .redirects(),
        Route::get(
            sign_in::CALLBACK,
            sign_in::from_provider,
            "Where the identity provider sends the browser back to",
        )
        .public()
        .redirects(),
        Route::post("/sign-out", sign_in::sign_out, "Sign out")
            .public()
            .redirects(),
        Route::post(
            "/plans",
            plans::create_by_form,
            "Plan an action from a form",
        )
        .redirects(),
        Route::get("/plans/{id}", plans::page, "A plan's dialog").page(),
        Route::post(
            "/plans/{id}/apply",
            plans::apply_by_form,
            "Apply a plan from its dialog",
        )
        .redirects(),
        Route::post(
            "/plans/{id}/cancel",
            plans::cancel_by_form,
            "Cancel an action from its dialog",
        )
        .redirects(),
        Route::post(
            "/plans/{id}/dismiss",
            plans::dismiss_by_form,
            "Dismiss an action from its dialog",
        )
        .redirects(),
        of_a_log("/logs/allocations/{id}", logs::page).page(),
        Route::post(
            "/mutes",
            mutes::create_by_form,
            "Mute a finding from its page",
        )
        .redirects(),
        Route::post(
            "/mutes/lift",
            mutes::lift_by_form,
            "Lift a mute from a finding's page",
        )
        .redirects(),
        Route::get(
            "/assets/{hash}/{name}",
            assets::serve,
            "A stylesheet, script or icon",
        )
        .public()
        .gives("*/*"),
    ]
}
