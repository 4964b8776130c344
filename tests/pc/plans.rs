//! What a step's plan holds, and leaves out.

use backburn::pc::{DirectFeedback, KppcNetworkConfig};

use crate::{RULES, common::*, trainer};

fn plan(direct: DirectFeedback, hidden: &[usize]) -> String {
    trainer::<B>(&KppcNetworkConfig::from_sizes(&[&[30], hidden, &[3]].concat()).with_direct(direct)).plan()
}

#[test]
fn the_number_of_stages_does_not_grow_with_depth_whatever_the_widths() {
    for direct in RULES {
        let stages = |depth: usize| {
            let hidden: Vec<usize> = [8, 200, 33].into_iter().cycle().take(depth).collect();
            plan(direct, &hidden).lines().filter(|line| line.starts_with("stage")).count()
        };
        assert!(stages(6) == stages(60) && stages(6) <= 9, "{direct}: {} and {}", stages(6), stages(60));
    }
}

/// Each product with a hidden layer's W, or for its gradient.
#[test]
fn a_primed_layer_takes_backprops_three_products_and_a_gated_one_six() {
    for (direct, expected) in [(DirectFeedback::Primed, 3), (DirectFeedback::Gated, 6)] {
        let plan = plan(direct, &[8; 4]);
        let operations = plan.lines().flat_map(|line| line.split(';'));
        assert_eq!(
            operations.filter(|own| own.contains(" W2") && !own.contains("adam") || own.contains("∇W2 ←")).count(),
            expected,
            "{plan}"
        );
    }
}

#[test]
fn errors_that_settling_has_not_reached_cost_nothing() {
    let plan = plan(DirectFeedback::None, &[8; 4]);
    assert!(plan.contains("e5 W4ᵀ") && !plan.contains("W3ᵀ") && plan.contains("∇W2 ← 0"), "{plan}");
}

#[test]
fn a_gradient_is_one_chain_with_its_update() {
    let plan = plan(DirectFeedback::Primed, &[8; 2]);
    assert!(plan.contains("∇W1 ← − 1/B a1ᵀ e2;  W1 ← adam(∇W1)\n"), "{plan}");
}
