use backburn::{
    batch::{Fill, Samples},
    gan::{coverage, frechet_distance, mmd},
};

use crate::{
    I,
    common::{assert_close, values},
};

fn line(points: &[f64]) -> Samples {
    Samples::new(points.to_vec(), &[1]).unwrap()
}

#[test]
fn coverage_of_a_worked_example() {
    let found = coverage(&line(&[-1.0, 0.0, 1.0, 12.0, 5.0]), &line(&[0.0, 10.0, 20.0, 30.0]), 1.0).unwrap();
    assert_eq!((found.modes, found.high_quality, found.spread), (2, 0.8, Some(1.0)));
    assert_close(&[found.reverse_kl.unwrap()], &[0.75 * 3f64.ln()], 1e-12, "the divergence");
    assert_eq!(coverage(&line(&[2.0; 3]), &line(&[0.0]), 1.0).unwrap().spread, Some(0.0));
    assert_eq!(coverage(&line(&[9.0]), &line(&[0.0]), 1.0).unwrap().reverse_kl, None);
}

#[test]
fn a_perfect_sampler_scores_the_mass_within_three_sigma() {
    let points = values(Fill::normal(0.1).tensor::<I, 1>([40_000], &Default::default()).unwrap());
    let found =
        coverage(&Samples::new(points, &[2]).unwrap(), &Samples::new(vec![0.0; 2], &[2]).unwrap(), 0.1).unwrap();
    assert_close(&[found.high_quality], &[1.0 - (-4.5f64).exp()], 0.003, "the share");
}

#[test]
fn mmd_of_a_worked_example() {
    // The reference's one squared distance is 1, so the kernel is exp(−d²).
    let kernel = |distance: f64| (-distance * distance).exp();
    let between = (2.0 * kernel(3.0) + kernel(2.0) + kernel(4.0)) / 4.0;
    assert_close(
        &[mmd(&line(&[3.0, 4.0]), &line(&[0.0, 1.0])).unwrap()],
        &[(2.0 * kernel(1.0) - 2.0 * between).sqrt()],
        1e-12,
        "the MMD",
    );
}

#[test]
fn uneven_modes_are_measured_against_their_weights() {
    let divergence = |weights: &[f64]| {
        backburn::gan::weighted_coverage(&line(&[0.0, 10.0, 10.0, 10.0]), &line(&[0.0, 10.0]), weights, 1.0)
    };
    let found = [[2.0, 6.0], [6.0, 2.0]].map(|weights| divergence(&weights).unwrap().reverse_kl.unwrap());
    assert_close(&found, &[0.0, 0.5 * 3f64.ln()], 1e-12, "the divergences");
    crate::common::assert_refused(divergence(&[1.0, 0.0]), &["weight is 0"]);
}

#[test]
fn the_frechet_distance_is_that_of_the_closed_form() {
    // Covariances of diag(2/3, 8/3) and diag(6, 2/3), and means 5 apart. The plane is turned into three dimensions, which
    // changes no distance and makes both covariances singular.
    let turned = |points: [[f64; 2]; 4]| {
        let turn = |[x, y]: [f64; 2]| [x + 2.0 * y, 2.0 * x + y, 2.0 * x - 2.0 * y].map(|value| value / 3.0);
        Samples::from_rows(&points.map(turn)).unwrap()
    };
    let left = turned([[1.0, 0.0], [-1.0, 0.0], [0.0, 2.0], [0.0, -2.0]]);
    let right = turned([[6.0, 4.0], [0.0, 4.0], [3.0, 5.0], [3.0, 3.0]]);
    let found = [frechet_distance(&left, &right).unwrap(), frechet_distance(&left, &left).unwrap()];
    assert_close(&found, &[25.0 + (4.0 + 1.0) * 2.0 / 3.0, 0.0], 1e-9, "the distances");
}

#[test]
fn the_frechet_distance_holds_for_covariances_that_do_not_commute() {
    // The covariances are 2/3 · [[1, 0], [0, 4]] and 2/3 · [[2, 1], [1, 1]]. For 2 × 2 matrices,
    // tr √M = √(tr M + 2 √det M), and their product has the trace (2/3)² · 6 and the determinant (2/3)⁴ · 4.
    let left = Samples::from_rows(&[[1.0, 0.0], [-1.0, 0.0], [0.0, 2.0], [0.0, -2.0]]).unwrap();
    let right = Samples::from_rows(&[[1.0, 1.0], [-1.0, -1.0], [1.0, 0.0], [-1.0, 0.0]]).unwrap();
    let expected = 2.0 / 3.0 * (5.0 + 3.0 - 2.0 * (6.0f64 + 2.0 * 2.0).sqrt());
    assert_close(&[frechet_distance(&left, &right).unwrap()], &[expected], 1e-12, "the distance");
}
