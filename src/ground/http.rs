//! The HTTP routes: the web UI's static files and its API. `docs/reference/http.md` describes them.

use std::fs::File;
use std::io::{BufWriter, Seek};
use std::sync::Arc;

use axum::body::Body;
use axum::extract::{DefaultBodyLimit, Path, Query, State};
use axum::http::{HeaderMap, StatusCode, Uri, header};
use axum::response::{IntoResponse, Response};
use axum::routing::{get, post, put};
use axum::{Json, Router};
use rust_embed::Embed;
use serde::Deserialize;
use tokio::task::spawn_blocking;
use tokio_util::io::ReaderStream;
use uuid::Uuid;

use super::AppState;
use super::finding_details::FindingDetails;
use super::reviews::{RequestError, ReviewUpdate, require_finding};
use super::state_polling::poll_state;
use super::tiles::TileSource;
use crate::config::{ExportFormat, ExportRows};
use crate::formats::export::{EmptyDatasetError, write_export};
use crate::store::Store;
use crate::types::{EVIDENCE_DIRECTORY, ReviewEvent};

const MAX_REVIEWS_BODY_BYTES: usize = 2 << 20;
const DOWNLOAD_CHUNK_BYTES: usize = 256 << 10;
/// The length of the prefix of a static file's SHA-256 hash that is its ETag.
const ETAG_HASH_BYTES: usize = 8;

#[derive(Embed)]
#[folder = "web"]
struct WebAssets;

type SharedAppState = State<Arc<AppState>>;
type ApiResult = Result<Response, ApiError>;

pub fn build_router() -> Router<Arc<AppState>> {
    Router::new()
        .route("/api/state", get(get_state))
        .route("/api/findings/{id}", get(get_finding))
        .route("/api/reviews", post(post_reviews).layer(DefaultBodyLimit::max(MAX_REVIEWS_BODY_BYTES)))
        .route("/api/review/{id}", put(put_review))
        .route("/export/{name}", get(download_export))
        .route(&format!("/{EVIDENCE_DIRECTORY}/{{name}}"), get(get_evidence_image))
        .route("/tiles/{zoom}/{column}/{row}", get(get_tile))
        .fallback(get(get_static_file))
}

/// An error of a handler, which becomes a plain-text response.
struct ApiError(anyhow::Error);

impl<E: Into<anyhow::Error>> From<E> for ApiError {
    fn from(error: E) -> Self {
        Self(error.into())
    }
}

impl IntoResponse for ApiError {
    fn into_response(self) -> Response {
        let status = match self.0.downcast_ref::<RequestError>() {
            Some(error) => error.status,
            None if self.0.is::<EmptyDatasetError>() => StatusCode::CONFLICT,
            None => StatusCode::INTERNAL_SERVER_ERROR,
        };
        (status, format!("{:#}", self.0)).into_response()
    }
}

#[derive(Deserialize)]
struct StateQuery {
    /// The `cursor` of the client's previous response.
    after: Option<String>,
}

async fn get_state(State(state): SharedAppState, Query(query): Query<StateQuery>) -> ApiResult {
    let response = poll_state(&state, query.after.as_deref()).await?;
    Ok(Json(response).into_response())
}

async fn get_finding(State(state): SharedAppState, Path(finding_id): Path<Uuid>) -> ApiResult {
    let load_summary =
        move || -> anyhow::Result<_> { Ok(require_finding(state.lock_refreshed_cache()?.index(), finding_id)?) };
    let summary = spawn_blocking(load_summary).await??;
    Ok(Json(FindingDetails::from_summary(&summary)).into_response())
}

async fn post_reviews(State(state): SharedAppState, Json(events): Json<Vec<ReviewEvent>>) -> ApiResult {
    state.save_reviews(move |_| Ok(events)).await?;
    Ok(StatusCode::NO_CONTENT.into_response())
}

async fn put_review(
    State(state): SharedAppState,
    Path(finding_id): Path<Uuid>,
    Json(update): Json<ReviewUpdate>,
) -> ApiResult {
    state.save_reviews(move |index| Ok(update.into_events(&require_finding(index, finding_id)?))).await?;
    Ok(StatusCode::NO_CONTENT.into_response())
}

async fn download_export(State(state): SharedAppState, Path(file_name): Path<String>) -> ApiResult {
    let (format, media_type) = match file_name.split_once('.') {
        Some(("findings" | "towers", "geojson")) => (ExportFormat::Geojson, "application/geo+json"),
        Some(("findings" | "towers", "csv")) => (ExportFormat::Csv, "text/csv; charset=utf-8"),
        Some(("findings" | "towers", "kml")) => (ExportFormat::Kml, "application/vnd.google-earth.kml+xml"),
        Some(("report", "html")) => (ExportFormat::Html, "text/html; charset=utf-8"),
        Some(("pois", "txt")) => (ExportFormat::Poi, "text/plain; charset=utf-8"),
        Some(("dataset", "zip")) => (ExportFormat::Yolo, "application/zip"),
        _ => return Ok(StatusCode::NOT_FOUND.into_response()),
    };
    let row_kind = if file_name.starts_with("towers") { ExportRows::Towers } else { ExportRows::Findings };
    let file = spawn_blocking(move || export_to_temp_file(&state, format, row_kind)).await??;
    let body = Body::from_stream(ReaderStream::with_capacity(tokio::fs::File::from(file), DOWNLOAD_CHUNK_BYTES));
    let disposition = format!("attachment; filename={file_name}");
    let headers = [(header::CONTENT_TYPE, media_type), (header::CONTENT_DISPOSITION, &disposition)];
    Ok((headers, body).into_response())
}

/// Writes the complete export before the response starts, so that a failure gives an error status instead of a
/// truncated download. It uses a file because a data set may not fit in memory.
fn export_to_temp_file(state: &AppState, format: ExportFormat, row_kind: ExportRows) -> anyhow::Result<File> {
    let store = Store::open(&state.data_dir)?;
    let mut file = tempfile::tempfile()?;
    let report = state.lock_refreshed_cache()?.index().build_report();
    write_export(&mut BufWriter::new(&file), format, row_kind, &report, &|image| store.read_jpeg(image))?;
    file.rewind()?;
    Ok(file)
}

async fn get_evidence_image(State(state): SharedAppState, Path(file_name): Path<String>) -> Response {
    if !is_evidence_file_name(&file_name) {
        return StatusCode::NOT_FOUND.into_response();
    }
    let path = state.data_dir.join(EVIDENCE_DIRECTORY).join(file_name);
    build_image_response("image/jpeg", tokio::fs::read(path).await.ok())
}

/// The restricted character set prevents path traversal.
fn is_evidence_file_name(file_name: &str) -> bool {
    file_name.strip_suffix(".jpg").is_some_and(|stem| stem.chars().all(|c| c.is_ascii_alphanumeric() || c == '-'))
}

async fn get_tile(State(state): SharedAppState, Path((zoom, column, row)): Path<(u8, u32, u32)>) -> ApiResult {
    let read_tile = move || -> anyhow::Result<Response> {
        let TileSource::File(mbtiles) = &state.tiles else { return Ok(StatusCode::NOT_FOUND.into_response()) };
        let tile = mbtiles.read_tile(zoom, column, row)?;
        Ok(build_image_response(mbtiles.media_type, tile))
    };
    Ok(spawn_blocking(read_tile).await??)
}

/// Responds with 404 if `image_bytes` is `None`.
fn build_image_response(media_type: &'static str, image_bytes: Option<Vec<u8>>) -> Response {
    let Some(image_bytes) = image_bytes else { return StatusCode::NOT_FOUND.into_response() };
    let headers = [(header::CONTENT_TYPE, media_type), (header::CACHE_CONTROL, "private, max-age=60")];
    (headers, image_bytes).into_response()
}

async fn get_static_file(uri: Uri, request_headers: HeaderMap) -> Response {
    let asset_path = if uri.path() == "/" { "index.html" } else { uri.path().trim_start_matches('/') };
    let Some(asset) = WebAssets::get(asset_path) else { return StatusCode::NOT_FOUND.into_response() };
    let etag = format!("\"{}\"", hex::encode(&asset.metadata.sha256_hash()[..ETAG_HASH_BYTES]));
    let headers =
        [(header::CONTENT_TYPE, asset.metadata.mimetype()), (header::ETAG, &etag), (header::CACHE_CONTROL, "no-cache")];
    let is_cached = request_headers.get(header::IF_NONE_MATCH).is_some_and(|client_etag| *client_etag == etag);
    if is_cached { (StatusCode::NOT_MODIFIED, headers).into_response() } else { (headers, asset.data).into_response() }
}
