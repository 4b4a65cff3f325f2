//! The OpenAPI document, made from the routes.

use axum::Extension;
use axum::response::Response;
use utoipa::openapi::security::{
    ApiKey, ApiKeyValue, Http, HttpAuthScheme, SecurityRequirement, SecurityScheme,
};
use utoipa::openapi::{ComponentsBuilder, Info, OpenApi, Paths, Server};

use super::json;
use super::route::Route;
use super::site::State;

/// Makes the document. The list of routes names this module's handler, so the handler is given this
/// function rather than import that list.
#[derive(Clone)]
pub struct MakeDocument(pub fn() -> OpenApi);

pub async fn serve(
    site: State,
    Extension(MakeDocument(make)): Extension<MakeDocument>,
) -> Response {
    let url = if site.base_path.is_empty() {
        "/"
    } else {
        &site.base_path
    };
    let mut document = make();
    document.servers = Some(vec![Server::new(url)]);
    json::response(&document)
}

pub fn document(routes: Vec<Route>) -> OpenApi {
    let mut paths = Paths::new();
    let mut components = ComponentsBuilder::new();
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
    document.security = Some(vec![
        SecurityRequirement::new("token", Vec::<String>::new()),
        SecurityRequirement::new("bearer", Vec::<String>::new()),
        // The empty requirement says that no token is needed, as is so with ACLs off.
        SecurityRequirement::default(),
    ]);
    document
}
