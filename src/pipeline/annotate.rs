//! Writes copies of the input images and videos with their detections drawn on them (`--annotate`).

use std::path::{Path, PathBuf};

use anyhow::{Context, Result};

use super::DetectedFrame;
use crate::camera::Frame;
use crate::imaging::{Canvas, Colour, Resampler};
use crate::types::{ClassRole, Classes, MonotonicTime, Size};
use crate::video::VideoWriter;

const JPEG_QUALITY: u8 = 90;

pub struct Annotator {
    output_directory: PathBuf,
    classes: Classes,
    resampler: Resampler,
    current_video: Option<OutputVideo>,
}

struct OutputVideo {
    writer: VideoWriter,
    path: PathBuf,
    /// The input's size, rounded up to the even width and height that the encoder requires.
    size: Size,
    /// The capture time of the first frame.
    start_time: MonotonicTime,
}

impl Annotator {
    pub fn new(output_directory: &Path, classes: Classes) -> Result<Self> {
        std::fs::create_dir_all(output_directory).with_context(|| {
            format!("cannot create {}; give --annotate a writable directory", output_directory.display())
        })?;
        Ok(Self {
            output_directory: output_directory.to_owned(),
            classes,
            resampler: Resampler::default(),
            current_video: None,
        })
    }

    /// Writes a still image as a JPEG file, and appends a video frame to the MP4 file of its source.
    pub fn write_frame(&mut self, detected_frame: &DetectedFrame) -> Result<()> {
        if detected_frame.frame.index == 0 {
            self.finish_video()?;
        }
        if detected_frame.frame.still_path.is_some() {
            self.write_still_image(detected_frame)
        } else {
            self.write_video_frame(detected_frame)
        }
    }

    /// Completes the video that is being written, if there is one.
    pub fn finish_video(&mut self) -> Result<()> {
        let Some(video) = self.current_video.take() else { return Ok(()) };
        video.writer.finish().with_context(|| format_write_error(&video.path))
    }

    fn write_still_image(&mut self, detected_frame: &DetectedFrame) -> Result<()> {
        let frame = &detected_frame.frame;
        let path = self.find_unused_path(&frame.source_name, "jpg");
        let jpeg = self.draw_detections(detected_frame, frame.image.size())?.encode_jpeg(JPEG_QUALITY)?;
        std::fs::write(&path, jpeg).with_context(|| format_write_error(&path))
    }

    fn write_video_frame(&mut self, detected_frame: &DetectedFrame) -> Result<()> {
        let frame = &detected_frame.frame;
        let video = match self.current_video.take() {
            Some(video) => video,
            None => self.create_video(frame)?,
        };
        let rgba = self.draw_detections(detected_frame, video.size)?.image.into_raw();
        let timestamp_s = frame.captured_at - video.start_time;
        video.writer.write_frame(rgba, timestamp_s).with_context(|| format_write_error(&video.path))?;
        self.current_video = Some(video);
        Ok(())
    }

    fn create_video(&self, first_frame: &Frame) -> Result<OutputVideo> {
        let path = self.find_unused_path(&first_frame.source_name, "mp4");
        let input_size = first_frame.image.size();
        let size = Size::new(input_size.width.next_multiple_of(2), input_size.height.next_multiple_of(2));
        let writer = VideoWriter::create(&path, size).with_context(|| format_write_error(&path))?;
        Ok(OutputVideo { writer, path, size, start_time: first_frame.captured_at })
    }

    fn draw_detections(&mut self, detected_frame: &DetectedFrame, output_size: Size) -> Result<Canvas> {
        let image = &detected_frame.frame.image;
        let mut canvas = Canvas::new(&mut self.resampler, image, image.size().to_bbox(), output_size)?;
        // In reverse, so that the first detection is drawn on top.
        for detection in detected_frame.detections.iter().rev() {
            let class = &self.classes[detection.class];
            let colour = if class.role == ClassRole::Defect { Colour::RED } else { Colour::CYAN };
            let label = format!("{} {:.0}%", class.name, detection.score * 100.0);
            canvas.draw_box(detection.bbox, colour, &label);
        }
        Ok(canvas)
    }

    /// Names the output after its input, with a suffix `-2`, `-3`, ... if that file exists. Input names repeat: every
    /// directory of a memory card starts at DJI_0001.
    fn find_unused_path(&self, source_name: &str, extension: &str) -> PathBuf {
        let stem = Path::new(source_name).file_stem().unwrap_or_default().to_string_lossy();
        let mut path = self.output_directory.join(format!("{stem}.{extension}"));
        let mut suffix = 1u32;
        while path.exists() {
            suffix += 1;
            path = self.output_directory.join(format!("{stem}-{suffix}.{extension}"));
        }
        path
    }
}

fn format_write_error(path: &Path) -> String {
    format!("cannot write {}", path.display())
}
