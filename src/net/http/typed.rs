//! The typed parts of requests and replies. Each type both reads or writes its part and describes
//! it, so an OpenAPI document cannot drift from its routes. They stand in for axum's own so that
//! an error is a [`Refusal`] that names the field.

use std::fmt::Display;
use std::time::Duration;

use aide::generate::GenContext;
use aide::openapi::{self, MediaType, Operation, RequestBody};
use aide::operation::{ParamLocation, add_parameters, parameters_from_schema, set_body};
use aide::{OperationInput, OperationOutput};
use axum::extract::{FromRequest, FromRequestParts, RawPathParams, Request};
use axum::response::{IntoResponse, Response};
use bytes::Bytes;
use http::StatusCode;
use http::request::Parts;
use hyper::body::Body as _;
use schemars::JsonSchema;
use serde::Serialize;
use serde::de::DeserializeOwned;

use super::IdleDeadline;
use super::body::{self, Limit};
use super::openapi::{media, request_generator, response};
use super::reply::{self, JSON};
use crate::model::{Refusal, json};

const UPLOAD_TIME: Duration = Duration::from_secs(600);

pub(crate) type Responses = Vec<(Option<openapi::StatusCode>, openapi::Response)>;

/// The `{name}` parts of the path, as the fields of `T`.
pub(crate) struct Path<T>(pub T);

/// The parameters after the `?`, as the fields of `T`.
pub(crate) struct Query<T>(pub T);

/// A JSON body, which in a request may be up to `KIB` long.
pub(crate) struct Json<T, const KIB: usize = 8>(pub T);

/// A text file of up to `KIB`, in whatever encoding it came.
pub(crate) struct File<const KIB: usize>(pub Bytes);

/// 201, or 200 for a dry run.
pub(crate) struct Made<T> {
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
        let File(body) = File::<KIB>::from_request(request, &()).await?;
        // By the byte-order mark if there is one: PowerShell saves an export as UTF-16.
        let (text, ..) = encoding_rs::UTF_8.decode(&body);
        // serde would also take a list of the fields' values.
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

impl<const KIB: usize> FromRequest<()> for File<KIB> {
    type Rejection = Refusal;

    async fn from_request(request: Request, (): &()) -> Result<Self, Refusal> {
        // The connection must not count as idle while a long body arrives.
        if let Some(deadline) = request.extensions().get::<IdleDeadline>() {
            let length = request.body().size_hint().upper().unwrap_or(u64::MAX);
            deadline.renew(length.min((KIB as u64) << 10));
        }
        body::read(request.into_body(), Limit { kib: KIB, time: UPLOAD_TIME }).await.map(Self)
    }
}

fn read_form<T: DeserializeOwned>(form: &str) -> Result<T, Refusal> {
    let reader = serde_urlencoded::Deserializer::new(form_urlencoded::parse(form.as_bytes()));
    serde_path_to_error::deserialize(reader)
        .map_err(|why| invalid("the parameters", why.path(), why.inner()))
}

fn invalid(whole: &str, path: &serde_path_to_error::Path, why: impl Display) -> Refusal {
    let place = if path.iter().len() == 0 { whole.into() } else { path.to_string() };
    // The message quotes what it could not read, which may be long.
    Refusal::invalid(format!("{place}: {why}").chars().take(400).collect::<String>())
}

impl<T: Serialize> IntoResponse for Json<T> {
    fn into_response(self) -> Response {
        reply::json(StatusCode::OK, &self.0).into_response()
    }
}

impl<T: Serialize> IntoResponse for Made<T> {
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

impl<T: JsonSchema> OperationInput for Path<T> {
    fn operation_input(context: &mut GenContext, operation: &mut Operation) {
        describe_parameters::<T>(context, operation, ParamLocation::Path);
    }
}

impl<T: JsonSchema> OperationInput for Query<T> {
    fn operation_input(context: &mut GenContext, operation: &mut Operation) {
        describe_parameters::<T>(context, operation, ParamLocation::Query);
    }
}

impl<T: JsonSchema, const KIB: usize> OperationInput for Json<T, KIB> {
    fn operation_input(context: &mut GenContext, operation: &mut Operation) {
        describe_body(context, operation, JSON, media(request_generator().subschema_for::<T>()));
    }
}

impl<const KIB: usize> OperationInput for File<KIB> {
    fn operation_input(context: &mut GenContext, operation: &mut Operation) {
        let text = media(request_generator().subschema_for::<String>());
        let example = Some("192.0.2.0/24\n198.51.100.7\n".into());
        describe_body(context, operation, "text/plain", MediaType { example, ..text });
    }
}

fn describe_parameters<T: JsonSchema>(
    context: &mut GenContext,
    operation: &mut Operation,
    location: ParamLocation,
) {
    let schema = request_generator().subschema_for::<T>();
    let parameters = parameters_from_schema(context, schema, location);
    add_parameters(context, operation, parameters);
}

fn describe_body(context: &mut GenContext, operation: &mut Operation, kind: &str, body: MediaType) {
    let content = [(kind.into(), body)].into();
    set_body(context, operation, RequestBody { content, required: true, ..RequestBody::default() });
}

impl<T: JsonSchema> OperationOutput for Json<T> {
    type Inner = T;

    fn inferred_responses(context: &mut GenContext, _: &mut Operation) -> Responses {
        vec![(Some(openapi::StatusCode::Code(200)), response::<T>(context, "The answer", JSON))]
    }
}

impl<T: JsonSchema> OperationOutput for Made<T> {
    type Inner = T;

    fn inferred_responses(context: &mut GenContext, _: &mut Operation) -> Responses {
        let describe = |(status, description)| {
            (Some(openapi::StatusCode::Code(status)), response::<T>(context, description, JSON))
        };
        [(201, "Made"), (200, "A dry run, which changed nothing")].map(describe).into()
    }
}

/// Every operation is given the refusals at once, when its document is finished.
impl OperationOutput for Refusal {
    type Inner = ();
}
