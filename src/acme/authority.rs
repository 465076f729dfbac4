//! Connects to the certificate authority, and turns its errors into advice for the operator.

use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result};
use bytes::Bytes;
use futures_util::FutureExt;
use futures_util::future::BoxFuture;
use http::Request;
use http_body_util::{BodyExt, Full};
use instant_acme::{
    Account, AccountBuilder, BodyWrapper, BytesResponse, Error, HttpClient, Order, Problem,
};
use tokio::time::timeout;

use super::state::{FailureKind, OrderFailure};
use crate::client::OutsideClient;

const REQUEST_TIMEOUT: Duration = Duration::from_secs(30);
const MAX_REPLY_BYTES: usize = 1 << 20;

/// Lets `instant_acme` send its requests through the tracker's own HTTP client.
struct AuthorityClient(Arc<OutsideClient>);

impl HttpClient for AuthorityClient {
    fn request(
        &self,
        request: Request<BodyWrapper<Bytes>>,
    ) -> BoxFuture<'static, Result<BytesResponse, Error>> {
        let (client, (head, body)) = (self.0.clone(), request.into_parts());
        let send = async move {
            let request = Request::from_parts(head, body.collect().await?.to_bytes());
            let reply = timeout(REQUEST_TIMEOUT, client.send(request, MAX_REPLY_BYTES)).await;
            anyhow::Ok(reply.context("it did not answer")??.map(Full::new).into())
        };
        send.map(|result| result.map_err(|error| Error::Other(error.into()))).boxed()
    }
}

pub(super) async fn connect(trusted_pem: Option<&[u8]>) -> Result<AccountBuilder, OrderFailure> {
    let client = OutsideClient::new(trusted_pem)
        .await
        .map_err(|error| explain(Error::Other(error.into())))?;
    Ok(Account::builder_with_http(Box::new(AuthorityClient(client.into()))))
}

pub(super) fn refusal(advice: String) -> OrderFailure {
    OrderFailure { kind: FailureKind::Refused, advice }
}

pub(super) fn explain(error: Error) -> OrderFailure {
    match error {
        Error::Api(problem) => explain_problem(&problem),
        other => OrderFailure {
            kind: FailureKind::Unreachable,
            advice: format!(
                "the authority cannot be reached; check that this machine may make HTTPS requests, and check \
                 tls.acme.directory and tls.acme.ca ({other})"
            ),
        },
    }
}

/// Explains an order that has become invalid, by the error of the challenge that failed.
pub(super) async fn explain_invalid(order: &mut Order) -> OrderFailure {
    let mut problem = order.state().error.clone();
    let mut authorizations = order.authorizations();
    while let Some(Ok(mut authorization)) = authorizations.next().await {
        let challenges = authorization.refresh().await.map_or(&[][..], |state| &state.challenges);
        problem = challenges.iter().find_map(|challenge| challenge.error.clone()).or(problem);
    }
    problem.map_or_else(
        || refusal("the order has expired".into()),
        |problem| explain_problem(&problem),
    )
}

/// The types of problem are those of RFC 8555, section 6.7.
fn explain_problem(problem: &Problem) -> OrderFailure {
    let name = problem
        .r#type
        .as_deref()
        .unwrap_or_default()
        .trim_start_matches("urn:ietf:params:acme:error:");
    let (kind, advice) = match name {
        "connection" => (
            FailureKind::Refused,
            "the authority cannot connect; open TCP port 80 or 443 to everyone, and check that the name's A \
             and AAAA records lead here",
        ),
        "dns" => (
            FailureKind::Refused,
            "the authority cannot look the name up; give it an A record with this machine's public IP",
        ),
        "unauthorized" | "incorrectResponse" | "tls" => (
            FailureKind::Refused,
            "another server has answered for the name; check its A and AAAA records, and any proxy in front of Muster",
        ),
        "caa" => (
            FailureKind::Refused,
            "the name's CAA record forbids this authority; add the authority to it",
        ),
        "rejectedIdentifier" => (
            FailureKind::Refused,
            "the authority gives no certificate for this name; check tls.acme.domains",
        ),
        "invalidContact" | "unsupportedContact" => {
            (FailureKind::Refused, "the authority refuses tls.acme.email; change it")
        }
        "accountDoesNotExist" => (
            FailureKind::UnknownAccount,
            "the authority no longer knows the account, so the next try makes a new one",
        ),
        "rateLimited" => (
            FailureKind::RateLimited,
            "the authority's rate limit is used up; keep the data directory between starts, so that \
             Muster does not order again",
        ),
        "orderNotReady" => {
            (FailureKind::Unreachable, "another front end is finishing the same order")
        }
        "serverInternal" | "badNonce" => {
            (FailureKind::Unreachable, "the authority has a fault of its own")
        }
        _ => (FailureKind::Refused, "the authority has refused the order"),
    };
    OrderFailure {
        kind,
        advice: format!("{advice} ({name}: {})", problem.detail.as_deref().unwrap_or_default()),
    }
}
