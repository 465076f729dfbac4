//! The two pages on which an owner adds a server. The first takes its address, and the second gives the code.

use askama::Template;
use http::StatusCode;

use super::frame::Frame;
use crate::config::QueryProtocol;
use crate::frontend::http::player::Player;
use crate::model::{ErrorCode, Game, IdOrAddress, Refusal};
use crate::net::http::reply::{self, Reply};
use crate::site;
use crate::watched::{SubmissionCode, WatchRequest, WatchTarget, read_port};

#[derive(Template)]
#[template(path = "submission.html")]
struct SubmissionPage {
    frame: Frame,
    game: Game,
    protocol: QueryProtocol,
    form: AddressForm,
    /// The code, on the second page.
    code: Option<SubmissionCode>,
    problem: Option<Refusal>,
}

/// The fields of the first page, as they were typed.
#[derive(Default)]
pub(super) struct AddressForm {
    address: String,
    query_port: String,
}

impl AddressForm {
    pub(super) fn read(body: &[u8]) -> Self {
        let field = |name| {
            form_urlencoded::parse(body)
                .find(|(own, _)| own == name)
                .unwrap_or_default()
                .1
                .trim()
                .into()
        };
        Self { address: field("address"), query_port: field("query_port") }
    }

    pub(super) fn to_target(&self) -> Result<WatchTarget, Refusal> {
        let port = Some(&*self.query_port).filter(|port| !port.is_empty());
        let query_port = port.map(read_port).transpose().map_err(Refusal::invalid)?;
        WatchRequest { address: self.address.clone(), query_port }.into_target()
    }
}

/// Shows a page, or acts on its form if `posted` has the body of that.
pub(in crate::frontend::http) async fn submission(
    player: &Player<'_>,
    game: &str,
    code: Option<&str>,
    posted: Option<&[u8]>,
) -> Result<Reply, Refusal> {
    let (watched, game) = (player.tracker.watched(), super::link::read_game(game)?);
    let protocol = watched.submission_protocol(&game)?;
    let frame = Frame::new(player.tracker.site(), "Add a server", false);
    let mut page = SubmissionPage {
        frame,
        game: game.clone(),
        protocol,
        form: AddressForm::default(),
        code: None,
        problem: None,
    };
    let next_page = async {
        match (code, posted) {
            (None, None) => Ok(None),
            (None, Some(body)) => {
                page.form = AddressForm::read(body);
                let code = watched.submit(player.ip, game.clone(), page.form.to_target()?).await?;
                Ok(Some(format!("{}/{code}", site::submission_path(&game))))
            }
            (Some(code), _) => {
                let (found, target) = watched.submission(&game, code).await?;
                (page.code, page.form.address) = (Some(found), target.address.to_string());
                let Some(_) = posted else { return Ok(None) };
                let id = watched.verify(player.ip, game.clone(), code).await?;
                Ok(Some(site::server_path(&game, IdOrAddress::Id(id))))
            }
        }
    };
    let reply = match next_page.await {
        Ok(Some(path)) => reply::redirect(StatusCode::SEE_OTHER, &path)?,
        result => {
            page.problem = result.err();
            let mut reply = super::html(&page);
            *reply.status_mut() =
                page.problem.map_or(StatusCode::OK, |problem: Refusal| reply::status(problem.code));
            reply
        }
    };
    Ok(reply::with_security_headers(reply::uncached(reply)))
}

impl SubmissionPage {
    /// Returns what went wrong and what to do, in words for an owner and not for a program.
    fn advice(&self) -> Option<&str> {
        let Refusal { code, detail, .. } = self.problem.as_ref()?;
        Some(match code {
            ErrorCode::RateLimited => {
                "there have been too many tries; wait a few seconds, and try again"
            }
            ErrorCode::AddressTaken => {
                "this server is already on the list, perhaps under another name for its address"
            }
            _ => detail.strip_prefix("address: ").unwrap_or(detail),
        })
    }

    /// Returns the setting that holds a server's name.
    fn name_setting(&self) -> &'static str {
        match self.protocol {
            QueryProtocol::A2s => "called hostname in many games",
            QueryProtocol::Minecraft => "motd, in server.properties",
            QueryProtocol::Bedrock => "server-name, in server.properties",
            QueryProtocol::Quake3 => "sv_hostname",
        }
    }
}
