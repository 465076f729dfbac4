//! A route of the admin API. Its handler's types say how it is parsed, answered and documented,
//! so the OpenAPI document cannot drift from the code.

use std::time::Duration;

use bytes::Bytes;
use futures_util::FutureExt;
use futures_util::future::BoxFuture;
use http::{Method, StatusCode};
use schemars::JsonSchema;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::call::{Call, blocking};
use crate::config::Role;
use crate::frontend::http::body::{self, Limit};
use crate::frontend::http::openapi::{Document, Operation};
use crate::frontend::http::reply::{self, JSON, Reply, TEXT};
use crate::model::Refusal;

pub(super) const PREFIX: &str = "/admin/v1";

type Answer = BoxFuture<'static, Result<Reply, Refusal>>;

pub(super) struct Route {
    method: Method,
    path: &'static str,
    pub role: Role,
    summary: &'static str,
    pub body_limit: Limit,
    handler: Box<dyn Fn(Call, String, Bytes) -> Answer + Send + Sync>,
    describe: fn(&mut Operation<'_>),
}

impl Route {
    pub(super) fn new<Query, In, Out, F>(
        method: Method,
        path: &'static str,
        role: Role,
        summary: &'static str,
        handler: fn(Call, Query, In) -> F,
    ) -> Self
    where
        Query: DeserializeOwned + JsonSchema + Send + 'static,
        In: Input,
        Out: Output,
        F: Future<Output = Result<Out, Refusal>> + Send + 'static,
    {
        let handler = move |call, query: String, body| {
            async move {
                let query =
                    serde_urlencoded::Deserializer::new(form_urlencoded::parse(query.as_bytes()));
                let query = serde_path_to_error::deserialize(query)
                    .map_err(|why| invalid("the parameters", &why))?;
                let output = handler(call, query, blocking(|| In::parse(body)).await?).await?;
                Ok(blocking(|| output.reply()).await)
            }
            .boxed()
        };
        let describe = |operation: &mut Operation<'_>| {
            operation.query::<Query>();
            In::describe(operation);
            Out::describe(operation);
        };
        Self {
            method,
            path,
            role,
            summary,
            body_limit: In::LIMIT,
            handler: Box::new(handler),
            describe,
        }
    }

    pub(super) fn answer(&self, call: Call, query: &str, body: Bytes) -> Answer {
        (self.handler)(call, query.into(), body)
    }

    /// What stands in `path` for each `{name}`, if it is this route's path.
    fn arguments(&self, path: &str) -> Option<Vec<String>> {
        let mut given = path.trim_end_matches('/').split('/');
        let mut arguments = Vec::new();
        for wanted in self.path.split('/') {
            let segment = given.next()?;
            if wanted.starts_with('{') {
                arguments
                    .push(percent_encoding::percent_decode_str(segment).decode_utf8_lossy().into());
            } else if wanted != segment {
                return None;
            }
        }
        given.next().is_none().then_some(arguments)
    }
}

pub(super) fn find<'a>(
    routes: &'a [Route],
    method: &Method,
    path: &str,
) -> Result<(&'a Route, Vec<String>), Refusal> {
    let at_path = || routes.iter().filter_map(|route| Some((route, route.arguments(path)?)));
    let method = if method == Method::HEAD { &Method::GET } else { method };
    at_path().find(|(route, _)| route.method == method).ok_or_else(|| {
        let allowed: Vec<_> = at_path().map(|(route, _)| route.method.as_str()).collect();
        if allowed.is_empty() {
            reply::not_found()
        } else {
            reply::wrong_method(&allowed.join(", "))
        }
    })
}

pub(super) fn openapi(routes: &[Route]) -> Value {
    let mut document = Document::new("Muster admin API", "An admin token.");
    for route in routes {
        document.add(&route.method, &[PREFIX, route.path].concat(), route.summary, |operation| {
            operation
                .authenticated()
                .description(&format!("Needs the role `{}` or a higher one.", route.role));
            (route.describe)(operation);
        });
    }
    document.finish()
}

fn invalid<E: std::fmt::Display>(whole: &str, error: &serde_path_to_error::Error<E>) -> Refusal {
    let place =
        if error.path().iter().len() == 0 { whole.into() } else { error.path().to_string() };
    // The message quotes what it could not read, which may be long.
    Refusal::invalid(format!("{place}: {}", error.inner()).chars().take(400).collect::<String>())
}

/// No parameters.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct Plain {}

pub(super) trait Input: Send + Sized + 'static {
    const LIMIT: Limit = body::SMALL;

    fn parse(body: Bytes) -> Result<Self, Refusal>;

    fn describe(operation: &mut Operation<'_>);
}

pub(super) trait Output: Send + 'static {
    fn reply(self) -> Reply;

    fn describe(operation: &mut Operation<'_>);
}

/// A JSON body, which in a request may be up to `KIB` long.
pub(super) struct Json<T, const KIB: usize = 8>(pub T);

/// A block-list file.
pub(super) struct File(pub Bytes);

/// 201, or 200 for a dry run.
pub(super) struct Made<T> {
    pub value: T,
    pub is_dry_run: bool,
}

const UPLOAD_TIME: Duration = Duration::from_secs(600);

impl Input for () {
    fn parse(_: Bytes) -> Result<Self, Refusal> {
        Ok(())
    }

    fn describe(_: &mut Operation<'_>) {}
}

impl<T: DeserializeOwned + JsonSchema + Send + 'static, const KIB: usize> Input for Json<T, KIB> {
    const LIMIT: Limit = Limit { kib: KIB, time: UPLOAD_TIME };

    fn parse(body: Bytes) -> Result<Self, Refusal> {
        // By the byte-order mark if there is one: PowerShell saves an export as UTF-16.
        let (text, ..) = encoding_rs::UTF_8.decode(&body);
        // serde would also take a list of the fields' values.
        if !text.trim_start().starts_with('{') {
            return Err(Refusal::invalid("the body must be a JSON object"));
        }
        let mut reader = serde_json::Deserializer::from_str(&text);
        let value = serde_path_to_error::deserialize(&mut reader)
            .map_err(|why| invalid("the body", &why))?;
        reader
            .end()
            .map(|()| Self(value))
            .map_err(|why| Refusal::invalid(format_args!("the body: {why}")))
    }

    fn describe(operation: &mut Operation<'_>) {
        operation.takes::<T>(true);
    }
}

impl Input for File {
    const LIMIT: Limit = Limit { kib: 128 << 10, time: UPLOAD_TIME };

    fn parse(body: Bytes) -> Result<Self, Refusal> {
        Ok(Self(body))
    }

    fn describe(operation: &mut Operation<'_>) {
        operation.takes_text("192.0.2.0/24\n198.51.100.7\n");
    }
}

impl Output for () {
    fn reply(self) -> Reply {
        reply::empty(StatusCode::NO_CONTENT)
    }

    fn describe(operation: &mut Operation<'_>) {
        operation.gives_nothing(204, "Done");
    }
}

impl Output for String {
    fn reply(self) -> Reply {
        reply::bytes(StatusCode::OK, TEXT, self)
    }

    fn describe(operation: &mut Operation<'_>) {
        operation.gives::<String>(200, "The text", "text/plain");
    }
}

impl<T: Serialize + JsonSchema + Send + 'static> Output for Json<T> {
    fn reply(self) -> Reply {
        reply::json(StatusCode::OK, &self.0)
    }

    fn describe(operation: &mut Operation<'_>) {
        operation.gives::<T>(200, "The answer", JSON);
    }
}

impl<T: Serialize + JsonSchema + Send + 'static> Output for Made<T> {
    fn reply(self) -> Reply {
        reply::json(if self.is_dry_run { StatusCode::OK } else { StatusCode::CREATED }, &self.value)
    }

    fn describe(operation: &mut Operation<'_>) {
        operation.gives::<T>(201, "Made", JSON).gives::<T>(
            200,
            "A dry run, which changed nothing",
            JSON,
        );
    }
}
