//! What both OpenAPI documents have in common. `aide` collects the rest from each route's types.

use aide::axum::ApiRouter;
use aide::generate::{self, GenContext};
use aide::openapi::{MediaType, OpenApi, Response, SchemaObject};
use axum::Router;
use bytes::Bytes;
use schemars::generate::SchemaSettings;
use schemars::{JsonSchema, Schema, SchemaGenerator};
use serde_json::{Value, json};
use strum::IntoEnumIterator;

use super::reply::{self, PROBLEM, Problem};
use crate::model::{self, Code};

/// The name of the documents' one security scheme.
pub(crate) const BEARER: &str = "bearer";

/// The router that `routes` builds, and its document. `bearer` says what the bearer token is.
pub(crate) fn describe(
    title: &str,
    bearer: &str,
    routes: impl FnOnce() -> ApiRouter,
) -> (Router, Bytes) {
    let problem = generate::in_context(|context| {
        let mut settings = SchemaSettings::draft2020_12().for_serialize();
        settings.definitions_path = "#/components/schemas/".into();
        context.schema = settings.into_generator();
        response::<Problem<'_>>(context, "A refusal (RFC 9457).", PROBLEM)
    });
    let mut api = OpenApi::default();
    let router = routes()
        .finish_api_with(&mut api, |api| api.title(title).version(env!("CARGO_PKG_VERSION")));

    let mut document = json!(api);
    document["info"]["license"]["name"] = env!("CARGO_PKG_LICENSE").into();
    let components = &mut document["components"];
    components["securitySchemes"][BEARER] =
        json!({ "type": "http", "scheme": "bearer", "description": bearer });
    components["responses"]["Problem"] = json!(problem);
    components["responses"]["Problem"]["headers"]["Retry-After"] =
        json!({ "schema": { "type": "integer" }, "description": "In seconds." });
    for (path, methods) in document["paths"].as_object_mut().into_iter().flatten() {
        for (method, operation) in methods.as_object_mut().into_iter().flatten() {
            complete(method, path, operation);
        }
    }
    (router, model::json::to_bytes(&document).into())
}

/// Names an operation after its method and path, and adds the refusals that any route may give.
fn complete(method: &str, path: &str, operation: &mut Value) {
    let words = path.split(|c: char| !c.is_ascii_alphabetic()).filter(|word| word.len() > 1);
    operation["operationId"] =
        std::iter::once(method).chain(words).collect::<Vec<_>>().join("_").into();
    for status in Code::iter().map(reply::status) {
        let response = &mut operation["responses"][status.as_str()];
        if response.is_null() {
            *response = json!({ "$ref": "#/components/responses/Problem" });
        }
    }
}

/// A reply whose body is a `T`.
pub(crate) fn response<T: JsonSchema>(
    context: &mut GenContext,
    description: &str,
    content_type: &str,
) -> Response {
    let content = [(content_type.into(), media(context.schema.subschema_for::<T>()))].into();
    Response { description: description.into(), content, ..Response::default() }
}

pub(crate) fn media(json_schema: Schema) -> MediaType {
    let schema = SchemaObject { json_schema, example: None, external_docs: None };
    MediaType { schema: Some(schema), ..MediaType::default() }
}

/// Requests are spelt out in place. They cannot share the named schemas of replies, because a
/// field that a reply always has may be left out of a request.
pub(crate) fn request_generator() -> SchemaGenerator {
    SchemaSettings::draft2020_12()
        .with(|settings| settings.inline_subschemas = true)
        .into_generator()
}
