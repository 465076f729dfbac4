//! Downloads a small document from any URL, for the tracker's own use.

use http::{Request, Uri};

use super::full_body;
use super::message::TransportError;
use super::tls::TlsSettings;
use super::transport::Transport;

/// Returns the body at `url`, which may have at most `limit` bytes. It follows no redirect.
pub(crate) async fn download(url: &str, limit: usize) -> Result<Vec<u8>, TransportError> {
    let url: Uri = url.parse()?;
    let tls = TlsSettings::new(None)?.config(url.scheme_str() == Some("https")).await?;
    let request = Request::get(url).header("user-agent", "muster").body(full_body(""))?;
    let (head, mut body) = Transport::tcp(tls, None).send(request).await?.into_parts();
    if !head.status.is_success() {
        return Err(format!("it answered {}", head.status).into());
    }
    let mut bytes = Vec::new();
    while let Some(part) = body.next_part().await? {
        bytes.extend(part);
        if bytes.len() > limit {
            return Err(format!("it is longer than {limit} bytes").into());
        }
    }
    Ok(bytes)
}
