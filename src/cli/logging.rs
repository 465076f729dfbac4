//! Sets up a front end's logging to standard error: the level, the format, a rate limit and the panic hook.

use std::io::{IsTerminal, stderr};
use std::sync::Arc;

use anyhow::{Context as _, Result};
use tracing::callsite::Identifier;
use tracing::{Event, Level, Metadata, Subscriber};
use tracing_subscriber::filter::Targets;
use tracing_subscriber::layer::{Context, SubscriberExt};
use tracing_subscriber::util::SubscriberInitExt;
use tracing_subscriber::{Layer, fmt};

use crate::config::{LogFormat, Rate};
use crate::gate::RateLimiter;
use crate::metrics::{FaultKind, Metrics};
use crate::os;

pub(super) fn start(format: LogFormat) -> Result<()> {
    let asked = std::env::var("RUST_LOG").ok().filter(|levels| !levels.is_empty());
    let asked: Targets = asked.as_deref().unwrap_or("info").parse().context("RUST_LOG")?;
    // A misspelt level, such as `RUST_LOG=wran`, parses as the name of a log target, and would turn off all
    // of Muster's logs, errors included. So the value must set a default level or name a `muster` target.
    let is_understood = asked.default_level().is_some()
        || asked.iter().any(|(target, _)| target.starts_with("muster"));
    let levels = if is_understood { asked } else { Targets::new().with_default(Level::INFO) };
    let lines = fmt::layer().with_writer(stderr).with_target(false);
    let lines = match format {
        LogFormat::Text => {
            lines.with_ansi(os::TERMINALS_HAVE_COLOUR && stderr().is_terminal()).boxed()
        }
        LogFormat::Json => lines.json().flatten_event(true).boxed(),
    };
    let rate_limit = LogRateLimit(RateLimiter::small(Rate::new(1, 32)));
    tracing_subscriber::registry().with(lines).with(levels).with(rate_limit).try_init()?;
    if !is_understood {
        tracing::warn!(
            "RUST_LOG is not one of error, warn, info, debug and trace, so it is ignored"
        );
    }
    Ok(())
}

/// Installs a hook that logs every panic and counts it in the metrics. Code that catches a panic therefore
/// only has to reply with the error `internal`.
pub(super) fn report_panics(metrics: Arc<Metrics>) {
    std::panic::set_hook(Box::new(move |panic| {
        tracing::error!("{}", panic.to_string().replace('\n', " "));
        metrics.faults[FaultKind::Panic].inc();
    }));
}

/// A tracing layer that rate-limits each of Muster's log statements separately, so that a flood of traffic
/// cannot flood the log. It also drops all logs from libraries, because they can contain headers and URLs,
/// which can contain keys.
struct LogRateLimit(RateLimiter<Identifier>);

impl<S: Subscriber> Layer<S> for LogRateLimit {
    fn register_callsite(
        &self,
        metadata: &'static Metadata<'static>,
    ) -> tracing::subscriber::Interest {
        use tracing::subscriber::Interest;
        if is_ours(metadata) { Interest::always() } else { Interest::never() }
    }

    fn enabled(&self, metadata: &Metadata<'_>, _: Context<'_, S>) -> bool {
        is_ours(metadata)
    }

    fn event_enabled(&self, event: &Event<'_>, _: Context<'_, S>) -> bool {
        self.0.spend(&event.metadata().callsite()).is_ok()
    }
}

fn is_ours(metadata: &Metadata<'_>) -> bool {
    metadata.target().starts_with("muster")
}
