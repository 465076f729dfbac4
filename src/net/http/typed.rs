//! Typed extractors and replies for axum handlers.
//!
//! Each type both parses (or writes) its part of a message and describes that part for OpenAPI, so the
//! OpenAPI document always matches the handlers. They replace axum's own types so that a parse error becomes
//! a [`Refusal`] that names the bad field.

use std::fmt::Display;
use std::time::Duration;

use axum::extract::{FromRequest, FromRequestParts, RawPathParams, Request};
use axum::response::{IntoResponse, NoContent, Response};
use bytes::Bytes;
use http::StatusCode;
use http::request::Parts;
use schemars::JsonSchema;
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::Value;

use super::body::{self, BodyLimit};
use super::openapi::{DescribeOpenApi, OpenApiOperation, request_schema};
use super::reply::{self, JSON};
use crate::model::{Refusal, json};

const UPLOAD_TIME: Duration = Duration::from_secs(600);

/// Extracts the `{name}` placeholders of the path into the fields of `T`.
pub(crate) struct Path<T>(pub T);

/// Extracts the parameters of the query string into the fields of `T`.
pub(crate) struct Query<T>(pub T);

/// A JSON body of a request or a reply. In a request, it may be at most `KIB` kibibytes long.
pub(crate) struct Json<T, const KIB: usize = 8>(pub T);

/// An uploaded text file of at most `KIB` kibibytes. The bytes are not decoded, so any encoding is accepted.
pub(crate) struct FileBody<const KIB: usize>(pub Bytes);

/// A JSON reply with status 201 Created, or 200 OK if the request was a dry run.
pub(crate) struct CreatedReply<T> {
    pub value: T,
    pub is_dry_run: bool,
}

impl<T: DeserializeOwned> FromRequestParts<()> for Path<T> {
    type Rejection = Refusal;

    async fn from_request_parts(head: &mut Parts, (): &()) -> Result<Self, Refusal> {
        let parts = RawPathParams::from_request_parts(head, &()).await.map_err(Refusal::invalid)?;
        read_form(&form_urlencoded::Serializer::new(String::new()).extend_pairs(&parts).finish())
            .map(Self)
    }
}

impl<T: DeserializeOwned> FromRequestParts<()> for Query<T> {
    type Rejection = Refusal;

    async fn from_request_parts(head: &mut Parts, (): &()) -> Result<Self, Refusal> {
        read_form(head.uri.query().unwrap_or_default()).map(Self)
    }
}

impl<T: DeserializeOwned, const KIB: usize> FromRequest<()> for Json<T, KIB> {
    type Rejection = Refusal;

    async fn from_request(request: Request, (): &()) -> Result<Self, Refusal> {
        let FileBody(body) = FileBody::<KIB>::from_request(request, &()).await?;
        // `decode` switches to UTF-16 if it finds that byte-order mark. PowerShell saves exports as UTF-16.
        let (text, ..) = encoding_rs::UTF_8.decode(&body);
        // Require an object, because serde would also accept a JSON array of the struct's field values.
        if !text.trim_start().starts_with('{') {
            return Err(Refusal::invalid("the body must be a JSON object"));
        }
        let mut reader = serde_json::Deserializer::from_str(&text);
        let value = serde_path_to_error::deserialize(&mut reader)
            .map_err(|why| invalid("the body", why.path(), json::explain(why.inner())))?;
        let trailing = |why| Refusal::invalid(format_args!("the body: {}", json::explain(&why)));
        reader.end().map_err(trailing)?;
        Ok(Self(value))
    }
}

impl<const KIB: usize> FromRequest<()> for FileBody<KIB> {
    type Rejection = Refusal;

    async fn from_request(request: Request, (): &()) -> Result<Self, Refusal> {
        body::read(request.into_body(), BodyLimit { kib: KIB, time: UPLOAD_TIME }).await.map(Self)
    }
}

fn read_form<T: DeserializeOwned>(form: &str) -> Result<T, Refusal> {
    let reader = serde_urlencoded::Deserializer::new(form_urlencoded::parse(form.as_bytes()));
    serde_path_to_error::deserialize(reader).map_err(|why| {
        invalid("the parameters", why.path(), in_plain_words(why.inner().to_string()))
    })
}

/// Replaces the standard library's messages about numbers and flags with ones that say what is expected.
fn in_plain_words(message: String) -> String {
    match message.as_str() {
        "invalid digit found in string" | "cannot parse integer from empty string" => {
            "must be a whole number, 0 or more"
        }
        "number too large to fit in target type" => "is too large",
        "number would be zero for non-zero type" => "must be above zero",
        "provided string was not `true` or `false`" => "must be true or false",
        _ => return message,
    }
    .into()
}

fn invalid(input: &str, path: &serde_path_to_error::Path, why: impl Display) -> Refusal {
    let label = if path.iter().len() == 0 { input.into() } else { path.to_string() };
    // Truncate the message, because serde quotes the invalid input, which may be long.
    Refusal::invalid(format!("{label}: {why}").chars().take(400).collect::<String>())
}

impl<T: Serialize> IntoResponse for Json<T> {
    fn into_response(self) -> Response {
        reply::json(StatusCode::OK, &self.0).into_response()
    }
}

impl<T: Serialize> IntoResponse for CreatedReply<T> {
    fn into_response(self) -> Response {
        let status = if self.is_dry_run { StatusCode::OK } else { StatusCode::CREATED };
        reply::json(status, &self.value).into_response()
    }
}

impl IntoResponse for Refusal {
    fn into_response(self) -> Response {
        reply::problem(&self).into_response()
    }
}

impl<T: JsonSchema> DescribeOpenApi for Path<T> {
    fn describe(operation: &mut OpenApiOperation<'_>) {
        describe_parameters(operation, "path", &request_schema::<T>());
    }
}

impl<T: JsonSchema> DescribeOpenApi for Query<T> {
    fn describe(operation: &mut OpenApiOperation<'_>) {
        describe_parameters(operation, "query", &request_schema::<T>());
    }
}

fn describe_parameters(operation: &mut OpenApiOperation<'_>, location: &str, object: &Value) {
    for (name, schema) in object["properties"].as_object().into_iter().flatten() {
        operation.parameter(location, name, schema.clone());
    }
}

impl<T: JsonSchema, const KIB: usize> DescribeOpenApi for Json<T, KIB> {
    fn describe(operation: &mut OpenApiOperation<'_>) {
        operation.body(JSON, serde_json::json!({ "schema": request_schema::<T>() }), true);
    }
}

impl<const KIB: usize> DescribeOpenApi for FileBody<KIB> {
    fn describe(operation: &mut OpenApiOperation<'_>) {
        let example = "192.0.2.0/24\n198.51.100.7\n";
        let media = serde_json::json!({ "schema": { "type": "string" }, "example": example });
        operation.body("text/plain", media, true);
    }
}

impl<T: JsonSchema> DescribeOpenApi for Result<Json<T>, Refusal> {
    fn describe(operation: &mut OpenApiOperation<'_>) {
        operation.response::<T>(200, "The answer", JSON);
    }
}

impl<T: JsonSchema> DescribeOpenApi for Result<CreatedReply<T>, Refusal> {
    fn describe(operation: &mut OpenApiOperation<'_>) {
        operation.response::<T>(201, "Made", JSON).response::<T>(
            200,
            "A dry run, which changed nothing",
            JSON,
        );
    }
}

impl DescribeOpenApi for Result<String, Refusal> {
    fn describe(operation: &mut OpenApiOperation<'_>) {
        operation.response::<String>(200, "The answer", "text/plain; charset=utf-8");
    }
}

impl DescribeOpenApi for Result<NoContent, Refusal> {
    fn describe(operation: &mut OpenApiOperation<'_>) {
        operation.empty_response(204, "Done");
    }
}
