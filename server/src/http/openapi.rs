//! The OpenAPI document, made from the routes.

use axum::{Extension, Json};
use utoipa::openapi::security::{
    ApiKey, ApiKeyValue, Http, HttpAuthScheme, SecurityRequirement, SecurityScheme,
};
use utoipa::openapi::{ComponentsBuilder, Info, OpenApi, Paths, Server};

use super::route::Route;
use super::site::State;

/// The document has its own route in it, so the handler is told how to make it.
#[derive(Clone)]
pub struct Describe(pub fn() -> OpenApi);

pub async fn serve(
    site: State,
    Extension(Describe(document)): Extension<Describe>,
) -> Json<OpenApi> {
    let servers = vec![Server::new(if site.base_path.is_empty() {
        "/"
    } else {
        &site.base_path
    })];
    let mut document = document();
    document.servers = Some(servers);
    Json(document)
}

pub fn document(routes: Vec<Route>) -> OpenApi {
    let (mut paths, mut components) = (Paths::new(), ComponentsBuilder::new());
    for route in routes {
        paths.add_path_operation(
            route.path.replace("{*", "{"),
            vec![route.method],
            route.operation,
        );
        components = components.schemas_from_iter(route.schemas);
    }
    let components = components
        .security_scheme(
            "token",
            SecurityScheme::ApiKey(ApiKey::Header(ApiKeyValue::new("X-Nomad-Token"))),
        )
        .security_scheme(
            "bearer",
            SecurityScheme::Http(Http::new(HttpAuthScheme::Bearer)),
        );
    let mut document = OpenApi::new(Info::new("csiwatch", env!("CARGO_PKG_VERSION")), paths);
    document.components = Some(components.build());
    // With ACLs off, none is needed.
    let schemes = ["token", "bearer"].map(|name| SecurityRequirement::new(name, [""; 0]));
    document.security = Some(
        schemes
            .into_iter()
            .chain([SecurityRequirement::default()])
            .collect(),
    );
    document
}
