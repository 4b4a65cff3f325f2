//! Every route. The router and the OpenAPI document are both made from this one list.

use domain::finding::Finding;
use domain::history::{self, Entry};
use domain::plans::Run;
use domain::report::{AllocationReport, JobReport, NodeReport, PluginReport, VolumeReport};
use domain::{Hit, Kind};
use strum::IntoEnumIterator;

use super::handlers::{api, assets, events, metrics, mutes, pages, plans, sign_in, status};
use super::openapi;
use super::route::Route;

pub fn all() -> Vec<Route> {
    let objects = Kind::iter().flat_map(|kind| match kind {
        Kind::Plugin => of_objects::<PluginReport>(kind),
        Kind::Volume => of_objects::<VolumeReport>(kind),
        Kind::Job => of_objects::<JobReport>(kind),
        Kind::Allocation => of_objects::<AllocationReport>(kind),
        Kind::Node => of_objects::<NodeReport>(kind),
    });
    of_api().into_iter().chain(objects).chain(for_other_systems()).chain(of_dashboard()).collect()
}

fn of_api() -> Vec<Route> {
    vec![
        Route::get("/api/v1/summary", api::summary, "The verdict, counts, and how fresh they are")
            .json::<api::Overall>(),
        Route::get("/api/v1/events", events::stream, "A `revision` event at each change, and every five seconds")
            .gives("text/event-stream"),
        Route::get("/api/v1/search", api::search, "Any object, by its name or the start of its ID")
            .parameter("q", "A name, or at least four characters of an ID")
            .items::<Hit>(),
        Route::get("/api/v1/findings", api::findings, "Findings").list::<Finding>(),
        Route::get("/api/v1/findings/{*id}", api::finding, "One finding").json::<Finding>(),
        Route::post("/api/v1/mutes", mutes::create, "Mute a finding").takes::<mutes::Wanted>().json::<Run>(),
        Route::delete("/api/v1/mutes/{*id}", mutes::lift, "Lift the mute of the finding with that ID").json::<Run>(),
        Route::get("/api/v1/audit", api::audit, "The audit log, newest first").list::<Run>(),
        Route::get("/api/v1/audit/{id}", plans::read, "One entry of the audit log").json::<plans::Shown>(),
        Route::post("/api/v1/plans", plans::create, "Plan an action").takes::<plans::Asked>().json::<plans::Shown>(),
        Route::get("/api/v1/plans/{id}", plans::read, "A plan, and what became of it").json::<plans::Shown>(),
        Route::post("/api/v1/plans/{id}/apply", plans::apply, "Apply a plan")
            .takes::<plans::Confirmed>()
            .status(202)
            .json::<plans::Shown>(),
        Route::post("/api/v1/plans/{id}/cancel", plans::cancel, "Cancel a running action")
            .status(202)
            .json::<plans::Shown>(),
        Route::get(
            "/api/v1/saved/volumes/{namespace}/{*id}",
            api::saved_volume,
            "A deregistered volume's spec, as HCL",
        )
        .gives("text/plain"),
        Route::get("/api/v1/snapshot", api::snapshot, "The facts as a file that `--from` opens")
            .gives("application/json"),
        Route::get("/api/v1/openapi.json", openapi::serve, "This document").public().gives("application/json"),
    ]
}

fn of_objects<T: utoipa::ToSchema>(kind: Kind) -> Vec<Route> {
    let (list, scope) =
        (format!("/{kind}s"), if matches!(kind, Kind::Volume | Kind::Job) { "/{namespace}" } else { "" });
    let detail = format!("{list}{scope}/{{*id}}");
    let (all, one, past) = (format!("All {kind}s, worst first"), format!("One {kind}"), format!("A {kind}'s timeline"));
    let mut routes = vec![
        Route::get(&list, move |viewer, head| pages::list(kind, viewer, head), &all).list_page(),
        Route::get(&detail, move |viewer, path, head| pages::detail(kind, viewer, path, head), &one).page(),
        Route::get(&format!("/api/v1{list}"), move |viewer, uri| api::list(kind, viewer, uri), &all).list::<T>(),
        Route::get(&format!("/api/v1{detail}"), move |viewer, path| api::detail(kind, viewer, path), &one)
            .detail::<T>(),
    ];
    if history::KINDS.contains(&kind) {
        let (page, json) = (format!("/history{detail}"), format!("/api/v1/history{detail}"));
        routes.extend([
            Route::get(&page, move |viewer, path, head| pages::history(kind, viewer, path, head), &past).list_page(),
            Route::get(&json, move |viewer, path, uri| api::history(kind, viewer, path, uri), &past).list::<Entry>(),
        ]);
    }
    routes
}

fn for_other_systems() -> Vec<Route> {
    vec![
        Route::get("/status", status::page, "A status page for another site to frame")
            .parameter("plugin", "Only this plugin. May be repeated.")
            .parameter("theme", "`light`, `dark` or `system`")
            .public()
            .page(),
        Route::get("/badge/{*file}", status::badge, "A plugin's badge. The file is its ID and `.svg`.")
            .public()
            .gives("image/svg+xml"),
        Route::get("/metrics", metrics::serve, "Metrics for Prometheus").gives("text/plain"),
        Route::get("/healthz", async || "ok\n", "Whether the process serves").public().gives("text/plain"),
    ]
}

fn of_dashboard() -> Vec<Route> {
    vec![
        Route::get("/", pages::overview, "The verdict, root causes and plugins").page(),
        Route::get("/search", pages::search, "Search results").parameter("q", "A name, or the start of an ID").page(),
        Route::get("/findings", pages::findings, "Findings").list_page(),
        Route::get("/findings/{*id}", pages::finding, "One finding").page(),
        Route::get("/audit", pages::audit, "The audit log").list_page(),
        Route::get("/embed", pages::embed, "Previews of the status page and the badges, with snippets").page(),
        Route::get("/help/findings", pages::help, "What each finding code means").page(),
        Route::get("/sign-in", sign_in::by_link, "Sign in by the start-up link").public().redirects(),
        Route::post("/sign-in", sign_in::by_token, "Sign in with a Nomad token").public().redirects(),
        Route::post("/sign-out", sign_in::sign_out, "Sign out").public().redirects(),
        Route::post("/plans", plans::create_by_form, "Plan an action from a form").redirects(),
        Route::get("/plans/{id}", plans::page, "A plan's dialog").page(),
        Route::post("/plans/{id}/apply", plans::apply_by_form, "Apply a plan from its dialog").redirects(),
        Route::post("/plans/{id}/cancel", plans::cancel_by_form, "Cancel an action from its dialog").redirects(),
        Route::post("/mutes", mutes::create_by_form, "Mute a finding from its page").redirects(),
        Route::post("/mutes/lift", mutes::lift_by_form, "Lift a mute from a finding's page").redirects(),
        Route::get("/assets/{hash}/{name}", assets::serve, "A stylesheet, script or icon").public().gives("*/*"),
    ]
}
