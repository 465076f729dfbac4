//! Logs, on standard error.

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
use crate::gate::Limiter;
use crate::metrics::{Fault, Metrics};
use crate::os;

pub(super) fn start(format: LogFormat) -> Result<()> {
    let asked = std::env::var("RUST_LOG").ok().filter(|levels| !levels.is_empty());
    let asked: Targets = asked.as_deref().unwrap_or("info").parse().context("RUST_LOG")?;
    // A misspelt level parses as another program's name, which alone would silence every error.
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
    let restraint = Restraint(Limiter::small(Rate::new(1, 32)));
    tracing_subscriber::registry().with(lines).with(levels).with(restraint).try_init()?;
    if !is_understood {
        tracing::warn!(
            "RUST_LOG is not one of error, warn, info, debug and trace, so it is ignored"
        );
    }
    Ok(())
}

/// Logs and counts every panic. Whoever catches one then only has to answer `internal`.
pub(super) fn report_panics(metrics: Arc<Metrics>) {
    std::panic::set_hook(Box::new(move |panic| {
        tracing::error!("{}", panic.to_string().replace('\n', " "));
        metrics.faults[Fault::Panic].inc();
    }));
}

/// Keeps out the libraries' own logs, which can hold headers and URLs and so keys, and limits
/// each of Muster's log statements, so that a flood of traffic is no flood of lines.
struct Restraint(Limiter<Identifier>);

impl<S: Subscriber> Layer<S> for Restraint {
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
