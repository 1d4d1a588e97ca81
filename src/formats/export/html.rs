//! Writes the inspection report as one self-contained, printable HTML file, grouped by tower.

use std::collections::HashMap;
use std::io::Write;

use anyhow::Result;
use base64::prelude::{BASE64_STANDARD, Engine};
use maud::{DOCTYPE, Markup, PreEscaped, html};

use super::EvidenceReader;
use super::severity::Severity;
use crate::report::{FindingRow, FindingStatus, InspectionReport, PositionColumns, Recurrence, TowerRow};
use crate::types::{EvidenceImage, IncompleteReason, LocalizationMethod, ReviewStatus, TowerId, TowerStatus};

/// After this many bytes of JPEG data, thumbnails replace crops, so that a browser can still open the file.
const MAX_IMAGE_BYTES: usize = 40 << 20;
/// Context images are large, so a report with more findings than this omits them.
const MAX_FINDINGS_WITH_CONTEXT: usize = 60;
const CONTENT_SECURITY_POLICY: &str = "default-src 'none'; img-src data:; style-src 'unsafe-inline'";

/// The findings under one heading of the report.
struct TowerSection<'a> {
    /// `None` for the findings that are associated with no tower.
    tower_name: Option<&'a str>,
    /// `None` also for a tower of which only the name is known.
    tower: Option<&'a TowerRow<'a>>,
    findings: Vec<&'a FindingRow<'a>>,
}

/// Rejected findings are counted in the summary, but not listed. Repaired ones are listed apart, without images.
pub fn write_html(output: &mut dyn Write, report: &InspectionReport, read_evidence: EvidenceReader) -> Result<()> {
    let select_findings = |status: FindingStatus| {
        report.findings.iter().filter(move |summary| summary.review.status == status).map(FindingRow::from_summary)
    };
    let findings: Vec<_> = select_findings(FindingStatus::Open).collect();
    let repaired_findings: Vec<_> = select_findings(FindingStatus::Repaired).collect();
    let rejected_count = report.findings.len() - findings.len() - repaired_findings.len();
    let towers: Vec<_> = report.towers.iter().map(TowerRow::from_summary).collect();
    let includes_context = findings.len() <= MAX_FINDINGS_WITH_CONTEXT;
    let mut image_embedder = ImageEmbedder { read_evidence, embedded_bytes: 0, includes_context };

    let document = html! {
        (DOCTYPE)
        html lang="en" {
            head {
                meta charset="utf-8";
                meta http-equiv="Content-Security-Policy" content=(CONTENT_SECURITY_POLICY);
                meta name="viewport" content="width=device-width, initial-scale=1";
                title { "Insulator inspection report" }
                style { (PreEscaped(include_str!("report.css"))) }
            }
            body {
                h1 { "Insulator inspection report" }
                (render_summary(&findings, repaired_findings.len(), rejected_count, &towers))
                @for section in group_findings_by_tower(&findings, &towers) {
                    h2 {
                        @if let Some(name) = section.tower_name { "Tower " (name) } @else { "Without a tower" }
                        @if let Some(tower) = section.tower {
                            @if let Some(line) = tower.line { " (" (line) ")" }
                            " " small { (tower.format_coverage()) }
                        }
                    }
                    @for finding in section.findings {
                        article { (render_finding_details(finding)) (image_embedder.render_images(finding)?) }
                    }
                }
                @if !repaired_findings.is_empty() { (render_repaired_table(&repaired_findings)) }
                (render_tower_table("Towers to fly again", &towers, |tower| tower.needs_another_flight))
                (render_tower_table("Towers that only lack a string count", &towers, lacks_only_string_count))
                (render_tower_table("All towers", &towers, |_| true))
            }
        }
    };
    output.write_all(document.into_string().as_bytes())?;
    Ok(())
}

/// Returns the non-empty sections: first those of `towers`, then those of towers that only a finding refers to, then
/// the one for findings without a tower.
fn group_findings_by_tower<'a>(findings: &'a [FindingRow<'a>], towers: &'a [TowerRow<'a>]) -> Vec<TowerSection<'a>> {
    // The name identifies only a tower without a position.
    let make_key = |id: Option<TowerId>, name: Option<&'a str>| (id, name.filter(|_| id.is_none()));
    let mut findings_by_tower = HashMap::<_, Vec<_>>::new();
    for finding in findings {
        findings_by_tower.entry(make_key(finding.tower_id, finding.tower)).or_default().push(finding);
    }
    let mut sections = Vec::new();
    let mut add_section = |id: Option<TowerId>, tower_name: Option<&'a str>, tower: Option<&'a TowerRow<'a>>| {
        if let Some(findings) = findings_by_tower.remove(&make_key(id, tower_name)) {
            sections.push(TowerSection { tower_name, tower, findings });
        }
    };
    for tower in towers {
        add_section(Some(tower.id), Some(tower.name), Some(tower));
    }
    for finding in findings.iter().filter(|finding| finding.tower.is_some() || finding.tower_id.is_some()) {
        add_section(finding.tower_id, finding.tower, None);
    }
    add_section(None, None, None);
    sections
}

/// `findings` are the open findings.
fn render_summary(
    findings: &[FindingRow],
    repaired_count: usize,
    rejected_count: usize,
    towers: &[TowerRow],
) -> Markup {
    let confirmed_count = findings.iter().filter(|finding| is_confirmed(finding)).count();
    let tower_timestamps = towers.iter().filter_map(|tower| tower.utc);
    let timestamps = tower_timestamps.chain(findings.iter().filter_map(|finding| finding.utc));
    let time_range = timestamps.clone().min().zip(timestamps.max());
    let count_towers = |predicate: fn(&TowerRow) -> bool| towers.iter().filter(|tower| predicate(tower)).count();
    let no_defect_count = count_towers(|tower| tower.status == Some(TowerStatus::NoDefect));
    let checked_count = count_towers(|tower| tower.is_checked);
    let fly_again_count = count_towers(|tower| tower.needs_another_flight);
    let unknown_total_count = count_towers(lacks_only_string_count);
    let recurrence_counts = [Recurrence::New, Recurrence::SeenAgain, Recurrence::NotSeenAgain].map(|recurrence| {
        let count = findings.iter().filter(|finding| *finding.recurrence == recurrence).count();
        format!("{count} {}", recurrence.description())
    });
    html! {
        @if let Some((start, end)) = time_range {
            p { "Flown from " (start.strftime("%F %R")) " to " (end.strftime("%F %R")) " UTC" }
        }
        dl.totals {
            div.bad { dd { (confirmed_count) } dt { "defects confirmed" } }
            div.doubtful { dd { (findings.len() - confirmed_count) } dt { "not yet reviewed" } }
            div.faded { dd { (rejected_count) } dt { "rejected, and left out" } }
            @if repaired_count > 0 { div.faded { dd { (repaired_count) } dt { "repaired" } } }
            @if !towers.is_empty() {
                div.neutral { dd { (no_defect_count) " of " (towers.len()) } dt { "towers with no defect detected" } }
                @if checked_count > 0 { div.good { dd { (checked_count) } dt { "of them checked by a person" } } }
                div.doubtful { dd { (fly_again_count) } dt { "towers to fly again" } }
                @if unknown_total_count > 0 {
                    div.doubtful { dd { (unknown_total_count) } dt { "towers only lack a string count" } }
                }
            }
        }
        @if !findings.is_empty() { p { "Open findings: " (recurrence_counts.join(", ")) } }
    }
}

fn lacks_only_string_count(tower: &TowerRow) -> bool {
    tower.incomplete_reason == Some(IncompleteReason::UnknownStringCount)
}

fn is_confirmed(finding: &FindingRow) -> bool {
    finding.review_status == Some(ReviewStatus::Confirmed)
}

fn render_finding_details(finding: &FindingRow) -> Markup {
    html! {
        div {
            h3 {
                "Defect " (finding.number) ": " (finding.class_label) " "
                @if is_confirmed(finding) { span.bad { "confirmed" } } @else { span.doubtful { "not reviewed" } }
                " " span.neutral { (finding.recurrence.description()) }
                @if finding.is_reopened { " " span.bad { "reopened" } }
                @if finding.has_unreviewed_evidence { " " span.doubtful { "new evidence since it was rejected" } }
                @if !finding.conflicts.is_empty() { " " span.doubtful { "conflicting reviews" } }
            }
            dl {
                @if let Some(position) = &finding.position {
                    (render_position(position))
                } @else {
                    dt { "Position" } dd { "unknown" }
                }
                @if let Some(time) = finding.captured_at {
                    dt { "Seen" }
                    dd {
                        (time.local.strftime("%F %T"))
                        @match time.offset {
                            None => ", by the camera's clock",
                            Some(offset) if offset.is_zero() => " UTC",
                            Some(offset) => { " UTC" (offset) },
                        }
                    }
                }
                @if let Some(inspection) = finding.inspection { dt { "Inspection" } dd { (inspection) } }
                @if let Some(author) = finding.reviewed_by { dt { "Reviewed by" } dd { (author) } }
                dt { "Score" }
                dd {
                    (format!("{:.0}%", finding.score * 100.0))
                    @if let Some(system_id) = finding.drone { ", drone " (system_id) }
                }
                @if !finding.note.is_empty() { dt { "Note" } dd.note { (finding.note) } }
                @for duplicate_id in finding.possible_duplicates { dt { "May repeat" } dd.id { (duplicate_id) } }
                dt { "Id" } dd.id { (finding.id) }
            }
        }
    }
}

fn render_position(position: &PositionColumns) -> Markup {
    html! {
        dt { "Position" }
        dd { (format!("{:.7}, {:.7}", position.point.latitude_deg, position.point.longitude_deg)) }
        dt { "Within" }
        dd { (format!("{:.1} m, {}", position.error_m, describe_method(position.method))) }
        @if let Some(altitude_m) = position.altitude_msl_m {
            dt { "Altitude" } dd { (format!("{altitude_m:.1} m above sea level")) }
        }
        @if let Some(height_m) = position.height_above_home_m {
            dt { "Height" } dd { (format!("{height_m:.1} m above take-off")) }
        }
    }
}

fn render_repaired_table(findings: &[FindingRow]) -> Markup {
    html! {
        h2 { "Repaired" }
        table {
            tr { th { "Defect" } th { "Tower" } th { "Marked by" } th { "Date" } th { "Note" } }
            @for finding in findings {
                tr {
                    td { (finding.number) ": " (finding.class_label) }
                    td { (finding.tower.unwrap_or_default()) @if let Some(line) = finding.line { " (" (line) ")" } }
                    td { (finding.reviewed_by.unwrap_or_default()) }
                    td { @if let Some(time) = finding.reviewed_at { (time.strftime("%F")) } }
                    td.note { (finding.note) }
                }
            }
        }
    }
}

/// Lists the `towers` that satisfy `predicate`. Renders nothing if there are none.
fn render_tower_table(heading: &str, towers: &[TowerRow], predicate: fn(&TowerRow) -> bool) -> Markup {
    let selected_towers: Vec<_> = towers.iter().filter(|tower| predicate(tower)).collect();
    html! {
        @if !selected_towers.is_empty() {
            h2 { (heading) }
            table {
                tr { th { "Tower" } th { "Verdict" } th { "Defects" } th { "Coverage" } }
                @for tower in selected_towers {
                    tr {
                        td { (tower.format_label()) }
                        td {
                            span class=(Severity::from_tower(tower).style_name()) { (tower.status_description) }
                            @if let Some(check_text) = tower.format_check() { " " (check_text) }
                        }
                        td { (tower.defect_count) }
                        td { (tower.format_coverage()) }
                    }
                }
            }
        }
    }
}

/// The text that follows the error radius, as in "Within 3.0 m, triangulated".
fn describe_method(method: LocalizationMethod) -> &'static str {
    match method {
        LocalizationMethod::Camera => "of where the camera was",
        LocalizationMethod::StringLength => "by the string's length",
        LocalizationMethod::TowerList => "by the tower list",
        LocalizationMethod::Rangefinder => "by rangefinder",
        LocalizationMethod::Triangulated => "triangulated",
    }
}

/// Renders evidence images as `data:` URLs, and tracks their total size.
struct ImageEmbedder<'a> {
    read_evidence: EvidenceReader<'a>,
    /// The size of the JPEG data so far, before Base64 encoding.
    embedded_bytes: usize,
    includes_context: bool,
}

impl ImageEmbedder<'_> {
    /// Renders the crop, or the thumbnail as a fallback, and then the context image.
    fn render_images(&mut self, finding: &FindingRow) -> Result<Markup> {
        let crop = if self.embedded_bytes < MAX_IMAGE_BYTES { self.render_image(finding.crop)? } else { None };
        let thumbnail = if crop.is_none() { self.render_image(finding.thumbnail)? } else { None };
        let context = if self.includes_context { self.render_image(finding.context)? } else { None };
        Ok(html! { @for element in [crop, thumbnail, context].into_iter().flatten() { (element) } })
    }

    /// Returns `None` if there is no image or its file does not exist.
    fn render_image(&mut self, image: Option<&EvidenceImage>) -> Result<Option<Markup>> {
        let Some(image) = image else { return Ok(None) };
        let Some(jpeg) = (self.read_evidence)(image)? else { return Ok(None) };
        self.embedded_bytes += jpeg.len();
        let kind_name = image.kind.name();
        let jpeg_base64 = PreEscaped(BASE64_STANDARD.encode(jpeg));
        Ok(Some(html! { img class=(kind_name) alt=(kind_name) src={ "data:image/jpeg;base64," (jpeg_base64) }; }))
    }
}
