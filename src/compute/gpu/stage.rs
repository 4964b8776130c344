//! One launch for a stage, whatever its layers' widths: each cube looks up its rectangle and its operations in a table.

use std::{ops::Range, sync::Arc};

use burn_cubecl::{CubeRuntime, tensor::CubeTensor};
use cubecl::prelude::*;

use super::{
    elementwise::{Rates, after_adam, after_sgd, evaluate},
    table::{ACROSS, ACTIVATE, CUBE, Numbers, PRODUCT, RECORD, SOFTMAX, SUM, SUM_ROWS, TERM, Table},
    tile::{SIDE, Strip, grid, place, shared_tile, tile},
    transfer::memory,
};
use crate::compute::Activation;

type Across = Const<ACROSS>;

/// Some stages of a program, with the numbers of this run.
#[derive(Clone, Debug)]
pub struct Launches {
    pub table: Arc<Table>,
    pub stages: Range<usize>,
    pub numbers: Arc<Numbers>,
}

#[cube]
fn word(table: &Array<u32>, at: usize) -> usize {
    table[at] as usize
}

/// `f(z)` and `f′(z)` of activation number `index`.
#[cube]
fn evaluate_any(z: f32, index: usize) -> (f32, f32) {
    let mut value = z;
    let mut slope = 1.0f32;
    #[unroll]
    for candidate in 1..comptime!(Activation::ALL.len()) {
        if index == candidate {
            let (candidate_value, candidate_slope) = evaluate(z, comptime!(Activation::ALL[candidate]));
            value = candidate_value;
            slope = candidate_slope;
        }
    }
    (value, slope)
}

#[cube]
#[allow(clippy::too_many_arguments)]
fn product<D: Size>(
    arena: &mut Array<f32>,
    table: &Array<u32>,
    numbers: &Array<f32>,
    left_tile: &mut SharedMemory<Vector<f32, D>>,
    right_tile: &mut SharedMemory<Vector<f32, Across>>,
    record: usize,
    top: usize,
    first: usize,
) {
    let (rows, columns, out) = (word(table, record + 1), word(table, record + 2), word(table, record + 3));
    let left = Strip {
        start: word(table, record + 6),
        side_step: word(table, record + 7),
        depth_step: word(table, record + 8),
        first: top,
        sides: rows,
    };
    let right = Strip {
        start: word(table, record + 9),
        side_step: word(table, record + 10),
        depth_step: word(table, record + 11),
        first,
        sides: columns,
    };
    let sums = tile::<D, Across>(left_tile, right_tile, arena, arena, &left, &right, word(table, record + 5));
    let (scale, onto, addend) = (numbers[word(table, record + 4)], word(table, record + 12), word(table, record + 13));
    #[unroll]
    for down in 0..D::value() {
        let line = sums[down];
        #[unroll]
        for across in 0..ACROSS {
            let (row, column) = (top + down * SIDE + UNIT_POS_Y as usize, first + across * SIDE + UNIT_POS_X as usize);
            if row < rows && column < columns {
                let mut value = scale * line[across];
                if onto > 0 {
                    value += arena[addend + select(onto == 1, row * columns + column, column)];
                }
                arena[out + row * columns + column] = value;
            }
        }
    }
}

/// Computes one value of an operation other than a product, a softmax or a sum of rows.
#[cube]
fn element(arena: &mut Array<f32>, table: &Array<u32>, numbers: &Array<f32>, record: usize, row: usize, column: usize) {
    let (code, columns) = (table[record], word(table, record + 2));
    let at = row * columns + column;
    let (out, first, second, third) =
        (word(table, record + 3) + at, word(table, record + 4), word(table, record + 5), word(table, record + 6));
    if code == SUM {
        let mut sum = 0.0f32;
        for index in 0..second {
            let term = first + index * TERM;
            let mut value = arena[word(table, term + 1) + at];
            if table[term + 2] == 1 {
                value *= arena[word(table, term + 3) + at];
            }
            sum += numbers[word(table, term)] * value;
        }
        arena[out] = sum;
    } else if code == ACTIVATE {
        let z = arena[first + at];
        let (value, exact_slope) = evaluate_any(z, second);
        if table[record + 7] == 1 {
            let mut slope = exact_slope;
            if third != second {
                let (_value, substitute) = evaluate_any(z, third);
                slope = substitute;
            }
            arena[word(table, record + 8) + at] = slope;
        }
        if table[record + 9] == 1 {
            arena[word(table, record + 10) + at] = value - arena[out];
        }
        arena[out] = value;
    } else {
        let rates = Rates {
            rate: numbers[first],
            penalty: numbers[first + 1],
            keep: numbers[first + 2],
            first_share: numbers[first + 3],
            second_share: numbers[first + 4],
            epsilon: numbers[first + 5],
            root_correction: numbers[first + 6],
        };
        if third == 1 {
            let (mean, square) = (word(table, record + 7) + at, word(table, record + 8) + at);
            let (value, new_mean, new_square) =
                after_adam(arena[out], arena[mean], arena[square], arena[second + at], &rates);
            arena[out] = value;
            arena[mean] = new_mean;
            arena[square] = new_square;
        } else {
            arena[out] = after_sgd(arena[out], arena[second + at], &rates);
        }
    }
}

/// Computes this unit's columns of one row of a softmax.
#[cube]
fn softmax(arena: &mut Array<f32>, table: &Array<u32>, record: usize, row: usize) {
    let columns = word(table, record + 2);
    let (out, logits) = (word(table, record + 3) + row * columns, word(table, record + 4) + row * columns);
    let mut top = arena[logits];
    for column in 1..columns {
        top = select(arena[logits + column] > top, arena[logits + column], top);
    }
    let mut sum = 0.0f32;
    for column in 0..columns {
        sum += f32::exp(arena[logits + column] - top);
    }
    for column in range_stepped(UNIT_POS_X as usize, columns, SIDE) {
        arena[out + column] = f32::exp(arena[logits + column] - top) / sum;
    }
}

/// Sums `SIDE` columns over all rows. Each row of units takes a share of the rows, and the first adds the shares up.
#[cube]
fn sum_rows(
    arena: &mut Array<f32>,
    table: &Array<u32>,
    numbers: &Array<f32>,
    shares: &mut SharedMemory<f32>,
    record: usize,
    first: usize,
) {
    let (columns, out, source) = (word(table, record + 2), word(table, record + 3), word(table, record + 5));
    let (y, x) = (UNIT_POS_Y as usize, UNIT_POS_X as usize);
    let mut share = 0.0f32;
    if first + x < columns {
        for row in range_stepped(y, word(table, record + 6), SIDE) {
            share += arena[source + row * columns + first + x];
        }
    }
    shares[place(y, x)] = share;
    sync_cube();
    if y == 0 && first + x < columns {
        let mut sum = 0.0f32;
        #[unroll]
        for row in 0..SIDE {
            sum += shares[place(row, x)];
        }
        arena[out + first + x] = numbers[word(table, record + 4)] * sum;
    }
    sync_cube();
}

#[cube(launch)]
fn run<D: Size>(arena: &mut Array<f32>, table: &Array<u32>, numbers: &Array<f32>, start: u32, cubes: u32) {
    let down = D::value();
    let mut left_tile = shared_tile::<D>();
    let mut right_tile = shared_tile::<Across>();
    let mut shares = SharedMemory::<f32>::new(comptime!(SIDE * (SIDE + 1)));
    if CUBE_POS < cubes as usize {
        let cube = start as usize + CUBE_POS * CUBE;
        let (top, first) = (word(table, cube + 2), word(table, cube + 3));
        for record in range_stepped(word(table, cube), word(table, cube + 1), RECORD) {
            let (code, rows, columns) = (table[record], word(table, record + 1), word(table, record + 2));
            let end = select(columns < word(table, cube + 4), columns, word(table, cube + 4));
            if code == PRODUCT {
                for column in range_stepped(first, end, comptime!(SIDE * ACROSS)) {
                    product::<D>(arena, table, numbers, &mut left_tile, &mut right_tile, record, top, column);
                }
            } else if code == SUM_ROWS {
                for column in range_stepped(first, end, SIDE) {
                    sum_rows(arena, table, numbers, &mut shares, record, column);
                }
            } else {
                let bottom = select(rows < top + SIDE * down, rows, top + SIDE * down);
                for row in range_stepped(top + UNIT_POS_Y as usize, bottom, SIDE) {
                    if code == SOFTMAX {
                        softmax(arena, table, record, row);
                    } else {
                        for column in range_stepped(first + UNIT_POS_X as usize, end, SIDE) {
                            element(arena, table, numbers, record, row, column);
                        }
                    }
                }
            }
            // In a launch by rows, the next operation reads what other units of the cube wrote.
            sync_storage();
        }
    }
}

pub fn launch<R: CubeRuntime>(arena: &CubeTensor<R>, Launches { table, stages, numbers }: &Launches) {
    let client = &arena.client;
    let words = table.uploaded.get_or_init(|| client.create_from_slice(u32::as_bytes(&table.words)));
    let rates = numbers.uploaded.get_or_init(|| client.create_from_slice(f32::as_bytes(&numbers.values)));
    for launch in table.launches[stages.clone()].iter().flatten() {
        // SAFETY: each handle was created above from a slice of exactly this length.
        let [words, rates] = unsafe {
            [
                ArrayArg::from_raw_parts(words.clone(), table.words.len()),
                ArrayArg::from_raw_parts(rates.clone(), numbers.values.len()),
            ]
        };
        let (cube, arena) = (CubeDim::new_2d(SIDE as u32, SIDE as u32), memory(arena));
        run::launch::<R>(
            client,
            grid(launch.cubes),
            cube,
            launch.down,
            arena,
            words,
            rates,
            launch.start as u32,
            launch.cubes as u32,
        );
    }
}
