//! A handler together with its description, so that no route can be served and left undescribed.

use std::sync::Arc;

use axum::handler::Handler;
use axum::routing::{self, MethodRouter};
use domain::diagnosis::Finding;
use utoipa::openapi::path::{OperationBuilder, ParameterBuilder, ParameterIn};
use utoipa::openapi::request_body::RequestBodyBuilder;
use utoipa::openapi::schema::AllOfBuilder;
use utoipa::openapi::security::SecurityRequirement;
use utoipa::openapi::{
    ArrayBuilder, Content, HttpMethod, ObjectBuilder, Ref, RefOr, Required, ResponseBuilder, Schema,
};
use utoipa::{PartialSchema, ToSchema};

use super::problem::{self, Document};
use super::site::Site;

pub struct Route {
    /// As axum spells it.
    pub path: String,
    pub method: HttpMethod,
    pub handler: MethodRouter<Arc<Site>>,
    pub operation: OperationBuilder,
    /// Those that the operation refers to.
    pub schemas: Vec<(String, RefOr<Schema>)>,
    status: u16,
}

impl Route {
    pub fn get<T: 'static>(path: &str, handler: impl Handler<T, Arc<Site>>, summary: &str) -> Self {
        Self::new(path, HttpMethod::Get, routing::get(handler), summary)
    }

    pub fn post<T: 'static>(
        path: &str,
        handler: impl Handler<T, Arc<Site>>,
        summary: &str,
    ) -> Self {
        Self::new(path, HttpMethod::Post, routing::post(handler), summary)
    }

    pub fn delete<T: 'static>(
        path: &str,
        handler: impl Handler<T, Arc<Site>>,
        summary: &str,
    ) -> Self {
        Self::new(path, HttpMethod::Delete, routing::delete(handler), summary)
    }

    fn new(
        path: &str,
        method: HttpMethod,
        handler: MethodRouter<Arc<Site>>,
        summary: &str,
    ) -> Self {
        let names = path
            .split('/')
            .filter_map(|segment| segment.strip_prefix('{')?.strip_suffix('}'));
        let parameters = names.map(|name| {
            parameter(name.trim_start_matches('*'), ParameterIn::Path).required(Required::True)
        });
        let operation = parameters.fold(
            OperationBuilder::new().summary(Some(summary)),
            OperationBuilder::parameter,
        );
        let mut route = Self {
            path: path.into(),
            method,
            handler,
            operation,
            schemas: Vec::new(),
            status: 200,
        };
        let (media_type, schema) = match problem::is_for_a_program(path) {
            true => (problem::MEDIA_TYPE, Some(route.refer_to::<Document>())),
            false => ("text/html", None),
        };
        let error = ResponseBuilder::new()
            .description("An error")
            .content(media_type, Content::new(schema));
        route.describe(|operation| operation.response("default", error))
    }

    pub fn parameter(self, name: &str, about: &str) -> Self {
        self.describe(|operation| {
            operation.parameter(parameter(name, ParameterIn::Query).description(Some(about)))
        })
    }

    /// It takes no token.
    pub fn public(self) -> Self {
        self.describe(|operation| operation.security(SecurityRequirement::default()))
    }

    pub fn takes<T: ToSchema>(mut self) -> Self {
        let body = RequestBodyBuilder::new()
            .content("application/json", Content::new(Some(self.refer_to::<T>())));
        self.describe(|operation| {
            operation.request_body(Some(body.required(Some(Required::True)).build()))
        })
    }

    pub fn status(self, status: u16) -> Self {
        Self { status, ..self }
    }

    pub fn gives(self, media_type: &str) -> Self {
        self.answers(media_type, None)
    }

    pub fn page(self) -> Self {
        self.gives("text/html")
    }

    pub fn list_page(self) -> Self {
        self.with_list_parameters().page()
    }

    pub fn redirects(self) -> Self {
        self.describe(|operation| {
            operation.response(
                "303",
                ResponseBuilder::new().description("On to the next page"),
            )
        })
    }

    pub fn json<T: ToSchema>(mut self) -> Self {
        let schema = self.refer_to::<T>();
        self.answers("application/json", Some(schema))
    }

    /// An object, with the findings that touch it.
    pub fn detail<T: ToSchema>(mut self) -> Self {
        let findings = ObjectBuilder::new().property(
            "findings",
            ArrayBuilder::new().items(self.refer_to::<Finding>()),
        );
        let total = findings
            .required("findings")
            .property("findings_total", usize::schema())
            .required("findings_total");
        self.bounded_with::<T>(total)
    }

    pub fn bounded<T: ToSchema>(self) -> Self {
        self.bounded_with::<T>(ObjectBuilder::new())
    }

    fn bounded_with<T: ToSchema>(mut self, more: ObjectBuilder) -> Self {
        let more = more
            .property("truncated", bool::schema())
            .required("truncated");
        let schema = AllOfBuilder::new().item(self.refer_to::<T>()).item(more);
        self.parameter(
            "limit",
            "The most items of each list in it. By default there is no limit.",
        )
        .answers("application/json", Some(schema.into()))
    }

    pub fn items<T: ToSchema>(mut self) -> Self {
        let page =
            ObjectBuilder::new().property("items", ArrayBuilder::new().items(self.refer_to::<T>()));
        let page = page
            .property("total", usize::schema())
            .required("items")
            .required("total");
        self.answers("application/json", Some(page.into()))
    }

    pub fn list<T: ToSchema>(self) -> Self {
        self.with_list_parameters().items::<T>()
    }

    pub fn with_filters(self) -> Self {
        self.parameter("plugin", "Only what has to do with this plugin")
            .parameter(
                "node",
                "The same for a node, by its name or the start of its ID",
            )
            .parameter("job", "The same for a job, as `ID` or `NAMESPACE/ID`")
            .parameter("volume", "The same for a volume")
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
    }

    fn with_list_parameters(self) -> Self {
        self.parameter("q", "Words that must all occur in a row's names and IDs")
            .parameter(
                "namespace",
                "Only this namespace. Plugins and nodes belong to every one.",
            )
            .parameter(
                "health",
                "`down`, `unknown`, `degraded`, `healthy` or `stopped`",
            )
            .parameter("sort", "A column, with a leading `-` to reverse")
            .parameter("page", "From 1")
            .parameter("per_page", "From 1 to 1000, and 50 by default")
    }

    fn answers(self, media_type: &str, schema: Option<RefOr<Schema>>) -> Self {
        let (status, response) = (
            self.status.to_string(),
            ResponseBuilder::new().description("Success"),
        );
        self.describe(|operation| {
            operation.response(status, response.content(media_type, Content::new(schema)))
        })
    }

    fn refer_to<T: ToSchema>(&mut self) -> RefOr<Schema> {
        self.schemas.push((T::name().into(), T::schema()));
        T::schemas(&mut self.schemas);
        Ref::from_schema_name(T::name()).into()
    }

    fn describe(self, more: impl FnOnce(OperationBuilder) -> OperationBuilder) -> Self {
        Self {
            operation: more(self.operation),
            ..self
        }
    }
}

fn parameter(name: &str, place: ParameterIn) -> ParameterBuilder {
    ParameterBuilder::new()
        .name(name)
        .parameter_in(place)
        .schema(Some(String::schema()))
}
