//! One tile of a matrix product, which a cube computes through shared memory.
//!
//! Each unit sums `D × A` values of the tile, which lie `SIDE` apart. What it needs of each factor at one level of the
//! depth is one vector in shared memory, since scalar loads from there would take longer than the multiplications.

use cubecl::prelude::*;

/// A cube is this many units wide and high, and takes this much of the depth at a time.
pub const SIDE: usize = 16;
/// With fewer cubes than this, smaller tiles keep more of a large GPU busy.
pub const ENOUGH_CUBES: usize = 128;

/// A grid of cubes has at most this many along each side.
pub const GRID: usize = 65_535;

/// A factor as one cube sees it. Its sides are the rows of a left factor, or the columns of a right one.
#[derive(CubeType)]
pub struct Strip {
    pub start: usize,
    pub side_step: usize,
    pub depth_step: usize,
    /// The cube's first side, and the number that the factor has.
    pub first: usize,
    pub sides: usize,
}

/// A grid of at least this many cubes, which a kernel tells apart by `CUBE_POS`.
pub fn grid(cubes: usize) -> CubeCount {
    CubeCount::Static(cubes.min(GRID) as u32, cubes.div_ceil(GRID) as u32, 1)
}

/// Shared memory for `SIDE` levels of a factor. The odd row length spreads a column over the memory's banks.
#[cube]
pub fn shared_tile<N: Size>() -> SharedMemory<Vector<f32, N>> {
    SharedMemory::<Vector<f32, N>>::new(comptime!(SIDE * (SIDE + 1)))
}

/// Where a shared tile has this level of the sides `side`, `side + SIDE` and so on.
#[cube]
pub fn place(level: usize, side: usize) -> usize {
    level * comptime!(SIDE + 1) + side
}

/// The level and the side that this unit loads, so that neighbouring units read neighbouring values.
#[cube]
pub fn share(along_depth: bool) -> (usize, usize) {
    let (y, x) = (UNIT_POS_Y as usize, UNIT_POS_X as usize);
    (select(along_depth, x, y), select(along_depth, y, x))
}

/// Copies `SIDE` levels of a factor to `tile`.
#[cube]
pub fn load<N: Size>(
    tile: &mut SharedMemory<Vector<f32, N>>,
    values: &Array<f32>,
    strip: &Strip,
    level: usize,
    depth: usize,
) {
    let (down, across) = share(strip.depth_step == 1);
    let mut loaded = Vector::<f32, N>::new(0.0f32);
    #[unroll]
    for part in 0..N::value() {
        let side = strip.first + part * SIDE + across;
        if side < strip.sides && level + down < depth {
            loaded[part] = values[strip.start + side * strip.side_step + (level + down) * strip.depth_step];
        }
    }
    tile[place(down, across)] = loaded;
}

/// A unit's sums before the first level: a vector for each of its rows.
#[cube]
pub fn no_sums<D: Size, A: Size>() -> Array<Vector<f32, A>> {
    let mut sums = Array::<Vector<f32, A>>::new(D::value());
    #[unroll]
    for row in 0..D::value() {
        sums[row] = Vector::<f32, A>::new(0.0f32);
    }
    sums
}

/// Waits until the cube has loaded both tiles, and adds their product to this unit's sums.
#[cube]
pub fn accumulate<D: Size, A: Size>(
    sums: &mut Array<Vector<f32, A>>,
    left_tile: &SharedMemory<Vector<f32, D>>,
    right_tile: &SharedMemory<Vector<f32, A>>,
) {
    sync_cube();
    // This is unrolled because software drivers end a shader after 65,535 loop iterations in all.
    #[unroll]
    for level in 0..SIDE {
        let left = left_tile[place(level, UNIT_POS_Y as usize)];
        let right = right_tile[place(level, UNIT_POS_X as usize)];
        #[unroll]
        for row in 0..D::value() {
            sums[row] += Vector::<f32, A>::new(left[row]) * right;
        }
    }
    sync_cube();
}

/// This unit's part of one tile of the product of two matrices.
#[cube]
pub fn tile<D: Size, A: Size>(
    left_tile: &mut SharedMemory<Vector<f32, D>>,
    right_tile: &mut SharedMemory<Vector<f32, A>>,
    left_values: &Array<f32>,
    right_values: &Array<f32>,
    left: &Strip,
    right: &Strip,
    depth: usize,
) -> Array<Vector<f32, A>> {
    let mut sums = no_sums::<D, A>();
    for block in 0..depth.div_ceil(SIDE) {
        load::<D>(left_tile, left_values, left, block * SIDE, depth);
        load::<A>(right_tile, right_values, right, block * SIDE, depth);
        accumulate::<D, A>(&mut sums, left_tile, right_tile);
    }
    sums
}
