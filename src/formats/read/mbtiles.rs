//! Reads raster map tiles from an MBTiles file, which is an SQLite database.

use std::path::Path;
use std::sync::Mutex;

use anyhow::{Context, Result};
use rusqlite::{Connection, OpenFlags, OptionalExtension};

pub struct MbTiles {
    connection: Mutex<Connection>,
    pub max_zoom: u8,
    /// The MIME type of the tiles.
    pub media_type: &'static str,
}

impl MbTiles {
    pub fn open(path: &Path) -> Result<Self> {
        Self::open_database(path).with_context(|| format!("cannot read the MBTiles file {}", path.display()))
    }

    fn open_database(path: &Path) -> Result<Self> {
        let connection = Connection::open_with_flags(path, OpenFlags::SQLITE_OPEN_READ_ONLY)?;
        // Many files omit the format and the zoom range from their metadata, so both are taken from a tile.
        let query = "SELECT zoom_level, tile_data FROM tiles ORDER BY zoom_level DESC LIMIT 1";
        let (max_zoom, tile_data): (u8, Vec<u8>) = connection
            .query_row(query, (), |row| Ok((row.get(0)?, row.get(1)?)))
            .optional()?
            .context("the file contains no tiles")?;
        let media_type = detect_media_type(&tile_data)
            .context("the tiles are not PNG, JPEG or WebP images; export the map as raster tiles")?;
        Ok(Self { connection: Mutex::new(connection), max_zoom, media_type })
    }

    /// `row` counts from the north (the XYZ scheme of web maps). The file counts from the south (the TMS scheme).
    pub fn read_tile(&self, zoom: u8, column: u32, row: u32) -> Result<Option<Vec<u8>>> {
        let query =
            "SELECT tile_data FROM tiles WHERE zoom_level = ?1 AND tile_column = ?2 AND tile_row = (1 << ?1) - 1 - ?3";
        let connection = self.connection.lock().expect("a panic ends the process");
        Ok(connection.query_row(query, (zoom, column, row), |result_row| result_row.get(0)).optional()?)
    }
}

/// Identifies an image format by the magic number in the first four bytes.
fn detect_media_type(tile_data: &[u8]) -> Option<&'static str> {
    match tile_data.first_chunk::<4>()? {
        b"\x89PNG" => Some("image/png"),
        [0xff, 0xd8, ..] => Some("image/jpeg"),
        b"RIFF" => Some("image/webp"),
        _ => None,
    }
}
