//! The REST API. A route and its OpenAPI entry are one declaration.

mod accounts;
mod arrays;
mod cluster;
mod extract;
mod jobs;
mod slices;

use axum::Router;
use oclave_protocol::api::{DeviceType, Format, Problem, SliceState};
use utoipa::{
    OpenApi,
    openapi::{
        self, Content, Ref, ResponseBuilder,
        security::{Http, HttpAuthScheme, SecurityScheme},
    },
};
use utoipa_axum::router::OpenApiRouter;
use utoipa_swagger_ui::{Config, SwaggerUi};

pub(crate) use self::extract::{Path, bearer, pieces};
use crate::Portal;

#[derive(OpenApi)]
#[openapi(
    info(title = "Oclave", description = "Kernel jobs on a cluster of OpenCL devices."),
    components(schemas(Problem, Format, DeviceType, SliceState, oclave_arrays::Separator, oclave_arrays::Decimal)),
    security(("token" = [])),
)]
struct Api;

pub(crate) fn router() -> Router<Portal> {
    let v1 = accounts::router().merge(cluster::router()).merge(arrays::router()).merge(jobs::router());
    let v1 = v1.merge(slices::router());
    let (router, mut api) = OpenApiRouter::with_openapi(Api::openapi()).nest("/api/v1", v1).split_for_parts();
    add_common_parts(&mut api);
    let docs = SwaggerUi::new("/api/docs").url("/api/openapi.json", api);
    router.merge(docs.config(Config::default().validator_url("none")))
}

/// What all operations share: the token, and the form of an error.
fn add_common_parts(api: &mut openapi::OpenApi) {
    api.info.license = None;
    let token = SecurityScheme::Http(Http::new(HttpAuthScheme::Bearer));
    api.components.get_or_insert_default().add_security_scheme("token", token);
    let content = Content::new(Some(Ref::from_schema_name("Problem")));
    let problem = ResponseBuilder::new().description("A refusal").content("application/problem+json", content).build();
    for path in api.paths.paths.values_mut() {
        for operation in [&mut path.get, &mut path.post, &mut path.patch, &mut path.delete].into_iter().flatten() {
            operation.responses.responses.insert("default".to_owned(), problem.clone().into());
        }
    }
}
