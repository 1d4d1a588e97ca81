//! Tileable 2D value noise for procedural textures.

/// Returns smooth noise from 0 to 1 on a grid of unit cells. It repeats every `period` cells on both axes.
pub fn sample_value_noise(x: f32, y: f32, period: i32) -> f32 {
    let hash_corner = |column_offset: i32, row_offset: i32| {
        let column = (x.floor() as i32 + column_offset).rem_euclid(period) as u64;
        let row = (y.floor() as i32 + row_offset).rem_euclid(period) as u64;
        fastrand::Rng::with_seed(column << 32 | row).f32()
    };
    let x_weight = smoothstep(x - x.floor());
    let y_weight = smoothstep(y - y.floor());
    let [top, bottom] = [0, 1].map(|row_offset| {
        let left = hash_corner(0, row_offset);
        left + (hash_corner(1, row_offset) - left) * x_weight
    });
    top + (bottom - top) * y_weight
}

fn smoothstep(fraction: f32) -> f32 {
    fraction * fraction * (3.0 - 2.0 * fraction)
}
