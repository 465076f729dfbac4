//! The reply to lifting a ban or removing a rule. It has no body, so its headers name whatever still refuses
//! the same servers.

use std::fmt::Display;

use axum::response::{IntoResponse, NoContent, Response};
use http::{HeaderMap, HeaderValue};

use crate::model::Refusal;
use crate::net::http::openapi::{DescribeOpenApi, OpenApiOperation};

#[derive(Default)]
pub(super) struct RemovalReply(HeaderMap);

impl RemovalReply {
    /// Adds a header that lists `values`, unless there are none.
    pub(super) fn with(
        mut self,
        header: &'static str,
        values: impl Iterator<Item = impl Display>,
    ) -> Result<Self, Refusal> {
        let values: Vec<_> = values.map(|value| value.to_string()).collect();
        if !values.is_empty() {
            self.0.insert(
                header,
                HeaderValue::try_from(values.join(", ")).map_err(Refusal::internal)?,
            );
        }
        Ok(self)
    }
}

impl IntoResponse for RemovalReply {
    fn into_response(self) -> Response {
        (self.0, NoContent).into_response()
    }
}

impl DescribeOpenApi for Result<RemovalReply, Refusal> {
    fn describe(operation: &mut OpenApiOperation<'_>) {
        operation.empty_response(
            204,
            "Removed. `Muster-Remaining-Bans`, `Muster-Remaining-Blocklists` and `Muster-Remaining-Rules` name \
             any that still refuse the same servers",
        );
    }
}
