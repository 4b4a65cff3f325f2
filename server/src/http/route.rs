//! A handler together with its OpenAPI description, so that no route can be served and left
//! undescribed.

use std::sync::Arc;

use axum::extract::Request;
use axum::handler::Handler;
use axum::response::Response;
use axum::routing::{self, MethodFilter, MethodRouter};
use domain::diagnosis::Finding;
use futures::future::BoxFuture;
use utoipa::openapi::path::{OperationBuilder, ParameterBuilder, ParameterIn};
use utoipa::openapi::request_body::RequestBodyBuilder;
use utoipa::openapi::schema::AllOfBuilder;
use utoipa::openapi::security::SecurityRequirement;
use utoipa::openapi::{
    ArrayBuilder, Content, HttpMethod, ObjectBuilder, Ref, RefOr, Required, ResponseBuilder, Schema,
};
use utoipa::{PartialSchema, ToSchema};

use super::problem::{self, Document};
use super::site::{Site, State};

const FULL_WITHIN: &str = "Only those that are filling, or will be full within this long";

/// A handler whose type is erased. axum wraps each handler type in several services, which would
/// otherwise be compiled once for every route.
type BoxedHandler = Arc<dyn Fn(Request, Arc<Site>) -> BoxFuture<'static, Response> + Send + Sync>;

fn boxed<T>(handler: impl Handler<T, Arc<Site>>) -> BoxedHandler {
    Arc::new(move |request, site| Box::pin(handler.clone().call(request, site)))
}

/// The JSON schema of a Rust type, with the schemas of the types that it refers to.
#[derive(Clone)]
pub struct TypeSchema {
    name: String,
    definitions: Vec<(String, RefOr<Schema>)>,
}

pub fn schema<T: ToSchema>() -> TypeSchema {
    let name = T::name().into_owned();
    let mut definitions = vec![(name.clone(), T::schema())];
    T::schemas(&mut definitions);
    TypeSchema { name, definitions }
}

pub struct Route {
    /// In axum's syntax, such as `/findings/{*id}`.
    pub path: String,
    pub method: HttpMethod,
    pub handler: MethodRouter<Arc<Site>>,
    pub operation: OperationBuilder,
    /// The schemas that the operation refers to, by name.
    pub schemas: Vec<(String, RefOr<Schema>)>,
    success_status: u16,
}

impl Route {
    pub fn get<T>(path: &str, handler: impl Handler<T, Arc<Site>>, summary: &str) -> Self {
        Self::new(
            path,
            HttpMethod::Get,
            MethodFilter::GET,
            boxed(handler),
            summary,
        )
    }

    pub fn post<T>(path: &str, handler: impl Handler<T, Arc<Site>>, summary: &str) -> Self {
        Self::new(
            path,
            HttpMethod::Post,
            MethodFilter::POST,
            boxed(handler),
            summary,
        )
    }

    pub fn delete<T>(path: &str, handler: impl Handler<T, Arc<Site>>, summary: &str) -> Self {
        Self::new(
            path,
            HttpMethod::Delete,
            MethodFilter::DELETE,
            boxed(handler),
            summary,
        )
    }

    fn new(
        path: &str,
        method: HttpMethod,
        filter: MethodFilter,
        handler: BoxedHandler,
        summary: &str,
    ) -> Self {
        let handler = move |site: State, request: Request| handler(request, site.0);
        let route = Self {
            path: path.into(),
            method,
            handler: routing::on(filter, handler),
            operation: OperationBuilder::new().summary(Some(summary)),
            schemas: Vec::new(),
            success_status: 200,
        };
        route.with_path_parameters().with_error_response()
    }

    fn with_path_parameters(mut self) -> Self {
        for segment in self.path.split('/') {
            if segment.starts_with('{') {
                let name = segment.trim_matches(['{', '*', '}']);
                let parameter = string_parameter(name, ParameterIn::Path).required(Required::True);
                self.operation = self.operation.parameter(parameter);
            }
        }
        self
    }

    fn with_error_response(mut self) -> Self {
        let (media_type, schema) = if problem::wants_json_errors(&self.path) {
            (
                problem::MEDIA_TYPE,
                Some(self.refer_to(schema::<Document>())),
            )
        } else {
            ("text/html", None)
        };
        let error = ResponseBuilder::new()
            .description("An error")
            .content(media_type, Content::new(schema));
        self.operation = self.operation.response("default", error);
        self
    }

    /// Describes a parameter of the query string.
    pub fn parameter(mut self, name: &str, description: &str) -> Self {
        let parameter = string_parameter(name, ParameterIn::Query).description(Some(description));
        self.operation = self.operation.parameter(parameter);
        self
    }

    /// Documents that the route needs no token. Whether it does is up to its handler, which asks
    /// for one by taking a `Viewer`.
    pub fn public(mut self) -> Self {
        self.operation = self.operation.security(SecurityRequirement::default());
        self
    }

    /// The request has a JSON body of that type.
    pub fn takes(mut self, body: TypeSchema) -> Self {
        let content = Content::new(Some(self.refer_to(body)));
        let body = RequestBodyBuilder::new()
            .content("application/json", content)
            .required(Some(Required::True));
        self.operation = self.operation.request_body(Some(body.build()));
        self
    }

    /// The request's body may be that large, in place of the usual limit.
    pub fn body_limit(mut self, bytes: usize) -> Self {
        self.handler = self
            .handler
            .layer(axum::extract::DefaultBodyLimit::max(bytes));
        self
    }

    /// Sets the status of a success. Call it before the method that describes the response.
    pub fn status(mut self, status: u16) -> Self {
        self.success_status = status;
        self
    }

    /// The response has that media type, and no schema.
    pub fn gives(self, media_type: &str) -> Self {
        self.with_success_response(media_type, None)
    }

    pub fn page(self) -> Self {
        self.gives("text/html")
    }

    /// The response is a page with a list that can be searched, sorted and paged.
    pub fn list_page(self) -> Self {
        self.with_list_parameters().page()
    }

    pub fn redirects(mut self) -> Self {
        let redirect = ResponseBuilder::new().description("On to the next page");
        self.operation = self.operation.response("303", redirect);
        self
    }

    /// The response is one value of that type.
    pub fn json(mut self, value: TypeSchema) -> Self {
        let schema = self.refer_to(value);
        self.with_success_response("application/json", Some(schema))
    }

    /// The response is one value whose lists the `limit` parameter can truncate.
    pub fn truncatable(self, value: TypeSchema) -> Self {
        self.truncatable_with(value, ObjectBuilder::new())
    }

    /// The response is a truncatable object, with the findings that touch it.
    pub fn object_with_findings(mut self, object: TypeSchema) -> Self {
        let findings = ArrayBuilder::new().items(self.refer_to(schema::<Finding>()));
        let fields = ObjectBuilder::new()
            .property("findings", findings)
            .required("findings")
            .property("findings_total", usize::schema())
            .required("findings_total");
        self.truncatable_with(object, fields)
    }

    fn truncatable_with(mut self, value: TypeSchema, more_fields: ObjectBuilder) -> Self {
        let more_fields = more_fields
            .property("truncated", bool::schema())
            .required("truncated");
        let schema = AllOfBuilder::new()
            .item(self.refer_to(value))
            .item(more_fields);
        self.parameter(
            "limit",
            "The most items of each list in it. By default there is no limit.",
        )
        .with_success_response("application/json", Some(schema.into()))
    }

    /// The response has `items` of that type, and their `total`.
    pub fn items(mut self, item: TypeSchema) -> Self {
        let items = ArrayBuilder::new().items(self.refer_to(item));
        let page = ObjectBuilder::new()
            .property("items", items)
            .property("total", usize::schema())
            .required("items")
            .required("total");
        self.with_success_response("application/json", Some(page.into()))
    }

    /// The response has [`items`](Self::items) that can be searched, sorted and paged.
    pub fn list(self, item: TypeSchema) -> Self {
        self.with_list_parameters().with_csv().items(item)
    }

    pub fn with_csv(self) -> Self {
        self.parameter(
            "format",
            "`csv` for a file of all rows, instead of a page of `json`",
        )
    }

    pub fn with_filters(self) -> Self {
        self.parameter("plugin", "Only what has to do with this plugin")
            .parameter(
                "node",
                "The same for a node, by its name or the start of its ID",
            )
            .parameter("job", "The same for a job, as `ID` or `NAMESPACE/ID`")
            .parameter("volume", "The same for a volume")
            .parameter(
                "host-volume",
                "The same for a host volume, by its ID or its name",
            )
    }

    pub fn with_inventory_parameters(self) -> Self {
        self.parameter(
            "min_size",
            "Only volumes of at least this size, such as `10GiB`",
        )
        .parameter(
            "min_use",
            "Only those with at least this percentage of their bytes or inodes used",
        )
        .parameter(
            "min_unclaimed",
            "Only those without a claim for at least this long, such as `30d`",
        )
        .parameter(
            "min_snapshot_age",
            "Only those known to have had no volume snapshot for this long",
        )
        .parameter("full_within", FULL_WITHIN)
    }

    pub fn with_host_volume_parameters(self) -> Self {
        self.parameter("kind", "`static` or `dynamic`").parameter(
            "min_use",
            "Only those whose file system has at least this percentage of its bytes or inodes used",
        ).parameter("full_within", FULL_WITHIN)
    }

    pub fn with_list_parameters(self) -> Self {
        self.parameter("q", "Words that must all occur in a row's names and IDs")
            .parameter(
                "namespace",
                "Only this namespace. Plugins, nodes and static host volumes belong to every one.",
            )
            .parameter(
                "health",
                "`down`, `unknown`, `degraded`, `healthy` or `stopped`",
            )
            .parameter("sort", "A column, with a leading `-` to reverse")
            .parameter("page", "From 1")
            .parameter("per_page", "From 1 to 1000, and 50 by default")
    }

    fn with_success_response(mut self, media_type: &str, schema: Option<RefOr<Schema>>) -> Self {
        let response = ResponseBuilder::new()
            .description("Success")
            .content(media_type, Content::new(schema));
        self.operation = self
            .operation
            .response(self.success_status.to_string(), response);
        self
    }

    /// Adds the type to the document's schemas, and returns a reference to it.
    fn refer_to(&mut self, schema: TypeSchema) -> RefOr<Schema> {
        self.schemas.extend(schema.definitions);
        Ref::from_schema_name(schema.name).into()
    }
}

fn string_parameter(name: &str, place: ParameterIn) -> ParameterBuilder {
    ParameterBuilder::new()
        .name(name)
        .parameter_in(place)
        .schema(Some(String::schema()))
}
