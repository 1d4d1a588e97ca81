//! Logging to standard error, with `<N>` syslog priority prefixes if that is connected to the systemd journal.

use std::io::{self, IsTerminal};
use std::{env, fmt};

use tracing::{Event, Level, Subscriber};
use tracing_subscriber::EnvFilter;
use tracing_subscriber::fmt::format::Writer;
use tracing_subscriber::fmt::{FmtContext, FormatEvent, FormatFields};
use tracing_subscriber::registry::LookupSpan;

/// Installs the global subscriber. `default_filter` applies unless `PYLONWATCH_LOG` contains a valid filter.
pub fn init_logging(default_filter: &str) {
    let filter = EnvFilter::try_from_env("PYLONWATCH_LOG").unwrap_or_else(|_| EnvFilter::new(default_filter));
    let builder =
        tracing_subscriber::fmt().with_env_filter(filter).with_writer(io::stderr).with_ansi(io::stderr().is_terminal());
    if is_stderr_journal() {
        builder.event_format(JournalFormatter).init();
    } else {
        builder.with_target(false).without_time().init();
    }
}

/// Prints `error` and its causes on one line, even if a library's message has several. Bypasses the log filter.
pub fn print_error(error: &anyhow::Error) {
    let message = format!("{error:#}").lines().map(str::trim).collect::<Vec<_>>().join(" ");
    let prefix = if is_stderr_journal() { get_priority_prefix(Level::ERROR) } else { "" };
    eprintln!("{prefix}error: {message}");
}

/// systemd sets `JOURNAL_STREAM` to the `DEVICE:INODE` of the journal's stream. The value must be compared, because a
/// child process with a redirected standard error also inherits it.
fn is_stderr_journal() -> bool {
    let Ok(journal_stream) = env::var("JOURNAL_STREAM") else { return false };
    let Ok(stderr_stat) = rustix::fs::fstat(io::stderr()) else { return false };
    journal_stream == format!("{}:{}", stderr_stat.st_dev, stderr_stat.st_ino)
}

/// Returns the line prefix from which the journal takes the syslog priority; see sd-daemon(3).
fn get_priority_prefix(level: Level) -> &'static str {
    match level {
        Level::ERROR => "<3>",
        Level::WARN => "<4>",
        Level::INFO => "<6>",
        _ => "<7>",
    }
}

/// Formats an event as its priority prefix and its fields. The journal adds the timestamp.
struct JournalFormatter;

impl<S, Fields> FormatEvent<S, Fields> for JournalFormatter
where
    S: Subscriber + for<'a> LookupSpan<'a>,
    Fields: for<'a> FormatFields<'a> + 'static,
{
    fn format_event(
        &self,
        context: &FmtContext<'_, S, Fields>,
        mut writer: Writer<'_>,
        event: &Event<'_>,
    ) -> fmt::Result {
        writer.write_str(get_priority_prefix(*event.metadata().level()))?;
        context.format_fields(writer.by_ref(), event)?;
        writeln!(writer)
    }
}
