//! Every route. The router and the OpenAPI document are both made from this one list.

use std::sync::Arc;

use axum::handler::Handler;
use domain::alerts::{Incident, IncidentNote};
use domain::diagnosis::Finding;
use domain::plans::Run;
use domain::state::{
    AllocationReport, HostVolumeReport, JobReport, NodeReport, PluginReport, VolumeReport,
};
use domain::survey::{IoPoint, Point};
use domain::view::namespaces::NamespaceSummary;
use domain::view::{Departed, Doubt, Entry, Hits, ListedMute};
use domain::{Kind, history};
use strum::IntoEnumIterator;

use super::handlers::{
    alerts, api, check, details, downloads, events, incidents, job_check, logs, metrics, mutes,
    pages, plans, probes, sign_in, snapshots, status, unregistered_disks,
};
use super::route::{Route, TypeSchema, schema};
use super::site::Site;
use super::{assets, openapi};
use crate::terminal::Printout;

const DISK_PARAMETER: &str = "Of the disks that the volume's ID has named, the one with this external ID. By default the latest.";

pub fn all() -> Vec<Route> {
    let mut routes = api_routes();
    for kind in Kind::iter() {
        routes.extend(object_routes(kind));
        if history::KINDS.contains(&kind) {
            routes.extend(history_routes(kind));
        }
        if matches!(kind, Kind::Volume | Kind::HostVolume) {
            routes.extend(measurement_routes(kind));
        }
    }
    routes.extend(integration_routes());
    routes.extend(dashboard_routes());
    routes
}

fn api_routes() -> Vec<Route> {
    vec![
        Route::get(
            "/api/v1/summary",
            api::summary,
            "The verdict, counts, and how fresh they are",
        )
        .json(schema::<api::Overall>()),
        Route::get(
            "/api/v1/check",
            check::run,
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
        .json(schema::<Printout>()),
        Route::post(
            "/api/v1/check/job",
            job_check::run,
            "What `csiwatch check --job --server` prints. Nothing is submitted.",
        )
        .parameter("json", "`true` for what `--json` prints")
        .takes(schema::<crate::job_check::JobRequest>())
        .body_limit(job_check::MAX_BODY_BYTES)
        .json(schema::<Printout>()),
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
        .json(schema::<Hits>()),
        Route::get("/api/v1/findings", api::findings, "Findings")
            .with_filters()
            .list(schema::<Finding>()),
        Route::get("/api/v1/findings/{*id}", details::finding, "One finding")
            .truncatable(schema::<Finding>()),
        Route::get(
            "/api/v1/incidents",
            incidents::list,
            "Incidents, open ones first",
        )
        .list(schema::<Incident>()),
        Route::get("/api/v1/incidents/{id}", incidents::read, "One incident")
            .json(schema::<incidents::IncidentRecord>()),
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
        .takes(schema::<incidents::NoteRequest>())
        .status(201)
        .json(schema::<IncidentNote>()),
        Route::post(
            "/api/v1/webhook/test",
            alerts::test,
            "Send a test alert, and clear it",
        )
        .status(204)
        .gives("*/*"),
        Route::get("/api/v1/mutes", mutes::list, "The mutes that hold")
            .items(schema::<ListedMute>()),
        Route::post(
            "/api/v1/mutes",
            mutes::create,
            "Mute a finding, or plan maintenance",
        )
        .takes(schema::<mutes::MuteRequest>())
        .json(schema::<Run>()),
        Route::delete(
            "/api/v1/mutes/{*id}",
            mutes::lift,
            "Lift the mute of the finding or the maintenance with that ID",
        )
        .json(schema::<Run>()),
        Route::get("/api/v1/audit", api::audit, "The audit log, newest first")
            .list(schema::<Run>()),
        Route::get(
            "/api/v1/audit/{id}",
            plans::read,
            "One entry of the audit log",
        )
        .json(schema::<plans::PlanState>()),
        Route::post("/api/v1/plans", plans::create, "Plan an action")
            .takes(schema::<domain::plans::Intent>())
            .json(schema::<plans::PlanState>()),
        Route::get(
            "/api/v1/plans/{id}",
            plans::read,
            "A plan, and what became of it",
        )
        .json(schema::<plans::PlanState>()),
        Route::post("/api/v1/plans/{id}/apply", plans::apply, "Apply a plan")
            .takes(schema::<plans::ApplyRequest>())
            .status(202)
            .json(schema::<plans::PlanState>()),
        Route::post(
            "/api/v1/plans/{id}/cancel",
            plans::cancel,
            "Cancel a running action",
        )
        .takes(schema::<plans::Signed>())
        .status(202)
        .json(schema::<plans::PlanState>()),
        Route::post(
            "/api/v1/plans/{id}/dismiss",
            plans::dismiss,
            "Dismiss an interrupted action",
        )
        .takes(schema::<plans::Signed>())
        .json(schema::<plans::PlanState>()),
        log_route("/api/v1/logs/allocations/{id}", logs::json).json(schema::<logs::LogTail>()),
        Route::get(
            "/api/v1/volume-snapshots/{namespace}/{*id}",
            snapshots::list,
            "The volume snapshots of a present or former volume's disk, newest first",
        )
        .parameter("disk", DISK_PARAMETER)
        .json(schema::<snapshots::VolumeSnapshots>()),
        Route::get(
            "/api/v1/namespaces",
            api::namespaces,
            "What each namespace has",
        )
        .list(schema::<NamespaceSummary>()),
        Route::get(
            "/api/v1/writers-in-doubt",
            api::doubts,
            "The writers that nobody saw stop, by node",
        )
        .list(schema::<Doubt>()),
        Route::get(
            "/api/v1/unregistered-disks",
            unregistered_disks::list,
            "The providers' disks that no volume names. Other clusters may own them.",
        )
        .with_list_parameters()
        .with_csv()
        .json(schema::<unregistered_disks::UnregisteredDiskList>()),
        Route::get(
            "/api/v1/saved/volumes",
            api::departed,
            "The volumes that have left Nomad, newest first",
        )
        .list(schema::<Departed>()),
        Route::get(
            "/api/v1/saved/volumes/{namespace}/{*id}",
            downloads::saved_volume,
            "The spec of a volume that has left Nomad, as HCL",
        )
        .parameter("disk", DISK_PARAMETER)
        .gives("text/plain"),
        Route::get(
            "/api/v1/snapshot",
            downloads::snapshot,
            "The facts as a file that `--from` opens",
        )
        .gives("application/json"),
        Route::get("/api/v1/openapi.json", openapi::serve, "This document")
            .public()
            .gives("application/json"),
    ]
}

fn schema_of(kind: Kind) -> TypeSchema {
    match kind {
        Kind::Plugin => schema::<PluginReport>(),
        Kind::Volume => schema::<VolumeReport>(),
        Kind::HostVolume => schema::<HostVolumeReport>(),
        Kind::Job => schema::<JobReport>(),
        Kind::Allocation => schema::<AllocationReport>(),
        Kind::Node => schema::<NodeReport>(),
    }
}

fn detail_path(kind: Kind) -> String {
    match kind {
        Kind::Volume | Kind::Job => format!("/{kind}s/{{namespace}}/{{*id}}"),
        Kind::Plugin | Kind::HostVolume | Kind::Allocation | Kind::Node => {
            format!("/{kind}s/{{*id}}")
        }
    }
}

/// The list of that kind's objects and the detail of one, each as a page and as JSON.
fn object_routes(kind: Kind) -> [Route; 4] {
    let path = format!("/{kind}s");
    let summary = format!("All {}s, worst first", kind.noun());
    let handler = move |viewer, head| pages::list(kind, viewer, head);
    let mut list_page = Route::get(&path, handler, &summary)
        .with_filters()
        .list_page();
    let handler = move |viewer, uri| api::list(kind, viewer, uri);
    let mut list_json = Route::get(&format!("/api/v1{path}"), handler, &summary)
        .with_filters()
        .list(schema_of(kind));
    if kind == Kind::Volume {
        list_page = list_page.with_inventory_parameters();
        list_json = list_json.with_inventory_parameters();
    }
    if kind == Kind::HostVolume {
        list_page = list_page.with_host_volume_parameters();
        list_json = list_json.with_host_volume_parameters();
    }

    let path = detail_path(kind);
    let summary = format!("One {}", kind.noun());
    let handler = move |viewer, path, head| pages::detail(kind, viewer, path, head);
    let detail_page = Route::get(&path, handler, &summary).page();
    let handler = move |viewer, path, limit| details::object(kind, viewer, path, limit);
    let detail_json = Route::get(&format!("/api/v1{path}"), handler, &summary)
        .object_with_findings(schema_of(kind));

    [list_page, detail_page, list_json, detail_json]
}

/// The timeline of one object of that kind, as a page and as JSON.
fn history_routes(kind: Kind) -> [Route; 2] {
    let path = format!("/history{}", detail_path(kind));
    let summary = format!("A {}'s timeline", kind.noun());
    let handler = move |viewer, path, head| pages::history(kind, viewer, path, head);
    let page = Route::get(&path, handler, &summary).list_page();
    let handler = move |viewer, path, uri| api::history(kind, viewer, path, uri);
    let mut json = Route::get(&format!("/api/v1{path}"), handler, &summary).list(schema::<Entry>());
    if kind == Kind::Volume {
        json = json.parameter("disk", DISK_PARAMETER);
    }
    [page, json]
}

/// The usage and the I/O over time of one volume of that kind.
fn measurement_routes(kind: Kind) -> [Route; 2] {
    let (path, noun) = (detail_path(kind), kind.noun());
    let summary = format!("A {noun}'s use over time, oldest first");
    let handler = move |viewer, path| api::usage(kind, viewer, path);
    let usage =
        Route::get(&format!("/api/v1/usage{path}"), handler, &summary).items(schema::<Point>());

    let summary = format!("A {noun}'s I/O over the last day, oldest first");
    let handler = move |viewer, path| api::io(kind, viewer, path);
    let io = Route::get(&format!("/api/v1/io{path}"), handler, &summary).items(schema::<IoPoint>());
    [usage, io]
}

fn log_route<T>(path: &str, handler: impl Handler<T, Arc<Site>>) -> Route {
    Route::get(path, handler, "The end of a plugin's log")
        .parameter("stream", "`stderr`, which is the default, or `stdout`")
        .parameter("task", "By default the one in trouble")
}

/// The routes that other systems use: portals, probes, Prometheus and health checks.
fn integration_routes() -> Vec<Route> {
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
        .body_limit(crate::probe::MAX_REPORT_BYTES)
        .public()
        .status(204)
        .gives("*/*"),
        Route::get("/metrics", metrics::serve, "Metrics for Prometheus").gives("text/plain"),
        Route::get("/healthz", async || "ok\n", "Whether the process serves")
            .public()
            .gives("text/plain"),
    ]
}

fn dashboard_routes() -> Vec<Route> {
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
        Route::get(
            app::pages::job_check::PATH,
            job_check::empty_page,
            "A form to check a job's file",
        )
        .page(),
        Route::post(
            app::pages::job_check::PATH,
            job_check::run_by_form,
            "Check a job's file from that form",
        )
        .body_limit(job_check::MAX_BODY_BYTES)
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
            "/unregistered-disks",
            unregistered_disks::page,
            "The providers' disks that no volume names",
        )
        .list_page(),
        Route::get("/namespaces", pages::namespaces, "What each namespace has").list_page(),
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
        log_route("/logs/allocations/{id}", logs::page).page(),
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
