//! Plots the precision-recall curve of each class as SVG.

use std::io::Write;

use anyhow::Result;
use plotters::prelude::*;

use super::metrics::Metrics;
use super::precision_recall::CURVE_POINT_COUNT;

const PLOT_SIZE_PX: (u32, u32) = (720, 560);
const TITLE_FONT: (&str, i32) = ("sans-serif", 22);
const LABEL_FONT: (&str, i32) = ("sans-serif", 16);
const LEGEND_LINE_LENGTH_PX: i32 = 20;

pub fn write_plot(writer: &mut impl Write, metrics: &Metrics) -> Result<()> {
    let mut svg = String::new();
    draw_chart(SVGBackend::with_string(&mut svg, PLOT_SIZE_PX), metrics)?;
    Ok(writer.write_all(svg.as_bytes())?)
}

fn draw_chart(backend: SVGBackend, metrics: &Metrics) -> Result<()> {
    let drawing_area = backend.into_drawing_area();
    drawing_area.fill(&WHITE)?;
    let mut chart = ChartBuilder::on(&drawing_area)
        .caption("Precision and recall at IoU 0.5", TITLE_FONT)
        .margin(16)
        .x_label_area_size(44)
        .y_label_area_size(52)
        .build_cartesian_2d(0.0..1.0, 0.0..1.02)?;
    chart.configure_mesh().max_light_lines(0).label_style(LABEL_FONT).x_desc("Recall").y_desc("Precision").draw()?;
    let to_recall = |step: usize| step as f64 / (CURVE_POINT_COUNT - 1) as f64;
    for (index, class_metrics) in metrics.classes.iter().enumerate() {
        let style = Palette9999::pick(index).stroke_width(2);
        let points =
            class_metrics.precision_curve.iter().enumerate().map(|(step, &precision)| (to_recall(step), precision));
        chart
            .draw_series(LineSeries::new(points, style))?
            .label(format!("{}, AP50 {:.1}", class_metrics.class, class_metrics.ap50.unwrap_or_default()))
            .legend(move |(x, y)| PathElement::new([(x, y), (x + LEGEND_LINE_LENGTH_PX, y)], style));
    }
    chart
        .configure_series_labels()
        .position(SeriesLabelPosition::LowerLeft)
        .label_font(LABEL_FONT)
        .background_style(WHITE.mix(0.85))
        .draw()?;
    Ok(drawing_area.present()?)
}
